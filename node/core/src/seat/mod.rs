//! A node's seats: each joins a PBFT replica to the blocks of one committee.

mod directory;
mod intake;
mod pacing;
mod shard;

use serde::Serialize;
use sherd_consensus::{Block, Certificate, Evidence, Output, Replica};
use sherd_primitives::{Hash, PeerId};

pub(crate) use self::directory::{Decided, DirectorySeat};
pub use self::intake::{CHECK_AFTER, FULL_JOB, SEAL_AFTER};
pub(crate) use self::intake::{CheckBatches, CheckedBatches};
pub use self::pacing::{AMPLE_BLOCK, pace, shards_have_had_turns};
pub(crate) use self::shard::ShardSeat;
use crate::disk::key;
use crate::effects::Effects;
use crate::{Message, SeatStatus, Sender, Table, Write};

/// A verified commit certificate, and the peer that it came from.
struct Decision {
    block: Hash,
    certificate: Certificate,
    from: PeerId,
}

/// Saves what the replica promised, sends what it said, and returns what it decided.
fn drain<B: Block + Serialize>(
    fx: &mut Effects,
    replica: &mut Replica<B>,
    wrap: fn(Sender, sherd_consensus::Message<B>) -> Message,
    evidence: &mut Vec<Evidence>,
) -> Option<Decision> {
    let committee = replica.committee().clone();
    let peer = |member| committee.members()[usize::from(member)].identity.peer_id;
    let mut decision = None;
    for output in
        replica.drain(|record| fx.write_synced(Write::put(Table::Votes, key::committee(committee.id()), record)))
    {
        match output {
            Output::Send(to, message) => fx.send(to.into_iter().map(peer), wrap(sender(replica), message)),
            Output::Decided { block, certificate, from } => {
                decision = Some(Decision { block, certificate, from: peer(from) })
            }
            Output::Evidence(found) => evidence.push(*found),
            Output::Misbehaved(member, why) => fx.penalize(peer(member), why),
        }
    }
    replica.wake_at().map(|time| fx.reached(time));
    decision
}

fn sender<B: Block>(replica: &Replica<B>) -> Sender {
    Sender { committee: replica.committee().id(), member: replica.me() }
}

fn status<B: Block>(replica: &Replica<B>) -> SeatStatus {
    let (committee, members) = (replica.committee(), replica.committee().members());
    SeatStatus {
        group: committee.id().group,
        seats: members[usize::from(replica.me())].seats,
        height: replica.height(),
        view: replica.view(),
        leader: members[usize::from(replica.leader())].identity.peer_id,
    }
}

/// Whether a message could be used at another time, and if so when.
pub(crate) enum Arrival {
    /// It was used, or never can be.
    Handled,
    /// It is for a later height.
    Early,
}

/// Hands a consensus message to its replica, or answers one for a finished height (C4).
fn deliver<B: Block>(
    fx: &mut Effects,
    replica: &mut Replica<B>,
    peer: PeerId,
    sender: Sender,
    message: &sherd_consensus::Message<B>,
) -> Arrival {
    use sherd_consensus::Message::{Proposal, Report};
    if !sender.is(peer, replica.committee()) {
        fx.penalize(peer, "spoke for a seat that is not its own");
    } else if message.height() > replica.height() {
        return Arrival::Early;
    } else if message.height() == replica.height() {
        replica.receive(fx.now, sender.member, message.clone());
    } else if matches!(message, Proposal(_) | Report(_)) {
        // Votes that merely missed their quorum are normal, and need no answer.
        fx.send([peer], Message::Ahead(sender.committee, replica.height()));
    }
    Arrival::Handled
}
