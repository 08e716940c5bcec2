//! What a node that is stopped tells its operator: the seats that it leaves, and what follows.

use sherd_core::Status;
use sherd_directory::Ledger;
use sherd_primitives::{Committee, Group, PeerId};

/// Logs a line for each committee that the node sits in.
pub(crate) fn log_departure(ledger: &Ledger, status: &Status) {
    for committee in ledger.committees().all() {
        let Some(own) = committee.index_of(&status.identity.key) else { continue };
        let (group, seats) = (committee.id().group, committee.weigh([own]));
        let keeps_quorum = keeps_quorum(ledger, committee, &status.peers);
        if !ledger.consensus().has_mining() {
            return log_named_member(keeps_quorum);
        }
        let (name, outcome) = match group {
            // The directory's line says it all.
            Group::Shard(shard) if ledger.epoch_state().directory_serves(shard) => continue,
            Group::Shard(_) if keeps_quorum => (group.to_string(), "The shard goes on, and time away earns nothing"),
            Group::Shard(_) => (group.to_string(), "The shard may stall, and then its absent members are replaced"),
            Group::Directory => ("the directory".into(), directory_outcome(ledger, status, keeps_quorum)),
        };
        tracing::warn!("this node leaves {seats} seat{} in {name}. {outcome}", if seats == 1 { "" } else { "s" });
    }
}

fn log_named_member(keeps_quorum: bool) {
    if keeps_quorum {
        tracing::warn!("this member stops. The chain goes on with one less to spare, until it is back or is removed");
    } else {
        tracing::warn!(
            "this member stops. It reaches no majority without itself, so the chain halts until one is back"
        );
    }
}

/// Whether the other members that this node is connected to are a quorum.
fn keeps_quorum(ledger: &Ledger, committee: &Committee, peers: &[PeerId]) -> bool {
    let gone = (0..).zip(committee.peers()).filter(|(_, peer)| !peers.contains(peer)).map(|(at, _)| at);
    committee.weigh(gone) <= ledger.consensus().tolerance(committee.weight())
}

fn directory_outcome(ledger: &Ledger, status: &Status, keeps_quorum: bool) -> &'static str {
    let seats = &ledger.epoch_state().roster.directory;
    if !keeps_quorum {
        "The members that it reaches are no quorum without it, so the chain halts until enough of them are back"
    } else if seats.iter().any(|seat| seat.permanent && seat.identity.key == status.identity.key) {
        "The chain goes on with less to spare. Permanent seats wait for it, or for `sherd govern remove-member`"
    } else {
        "The chain goes on. A quick restart costs nothing; otherwise it loses its place at a hand-over"
    }
}
