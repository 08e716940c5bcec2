//! Liars that wait for their turn to lead.

use rand::RngExt;
use sherd_consensus::{Ballot, Block, Message as Consensus, Origin, Phase, Proposal};
use sherd_core::{Message, Sender};
use sherd_directory::{FinalBlock, FinalBody};
use sherd_primitives::{Hash, Millis, PeerId};
use sherd_shard::{Delta, MicroHeader};

use super::{Context, Liar};
use crate::{Packet, PbftMessage};

const DAY: Millis = 86_400_000;

/// How a block that a liar makes up differs from an honest one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    /// It is valid, and merely not the block that its node chose.
    None,
    /// It commits to a state that executing it does not give.
    WrongResult,
    /// It is stamped a day ahead, or builds on a final block that does not exist.
    FromTheFuture,
    /// A microblock builds on block 0, where no contract was deployed yet.
    FallingBase,
}

/// An empty block in place of the one in `packet`, if that is a proposal, signed and with the same proof of its view.
pub(super) fn counter_proposal(ctx: &Context, packet: &Packet, flaw: Flaw) -> Option<Message> {
    match packet {
        Packet::Direct(Message::Directory(sender, Consensus::Proposal(proposal))) => {
            let (ledger, header) = (ctx.ledger, &proposal.block.header);
            let reveal = ctx.signer.sign(&ledger.reveal_digest());
            let body = FinalBody::empty(reveal, sherd_primitives::RulesVersion::LATEST);
            let timestamp = header.timestamp + if flaw == Flaw::FromTheFuture { DAY } else { 1 };
            let made = ledger.extend(origin(*sender, proposal), timestamp, body, Vec::new()).ok()?;
            let mut block: FinalBlock = Some(made.block).filter(|block| block.header.height == header.height)?;
            if flaw == Flaw::WrongResult {
                block.header.state_root = Hash::ZERO;
            }
            Some(Message::Directory(*sender, propose(ctx, *sender, proposal, block)?))
        }
        Packet::Direct(Message::Shard(sender, Consensus::Proposal(proposal))) => {
            // It needs another base only if it would otherwise be the same block, and that one may be too old (X2).
            let is_same = proposal.block.selections.is_empty() && proposal.block.origin == origin(*sender, proposal);
            let block = MicroHeader {
                base: match flaw {
                    Flaw::FromTheFuture => u64::MAX,
                    Flaw::FallingBase => 0,
                    Flaw::None | Flaw::WrongResult => proposal.block.base.saturating_sub(is_same.into()),
                },
                origin: origin(*sender, proposal),
                selections: Vec::new(),
                delta: if flaw == Flaw::WrongResult { Hash::ZERO } else { Delta::default().hash() },
                ..proposal.block
            };
            Some(Message::Shard(*sender, propose(ctx, *sender, proposal, block)?))
        }
        _ => None,
    }
}

fn origin<B>(sender: Sender, proposal: &Proposal<B>) -> Origin {
    Origin { proposer: sender.member, view: proposal.view, attendance: None }
}

pub(super) fn propose<B: Block>(ctx: &Context, sender: Sender, real: &Proposal<B>, block: B) -> Option<Consensus<B>> {
    let Proposal { height, view, .. } = *real;
    let ballot = Ballot { height, view, phase: Phase::Prepare, block: block.hash() };
    let signature = ballot.sign(ctx.ledger.committees().get(sender.committee)?, &ctx.signer).signature;
    Some(Consensus::Proposal(Box::new(Proposal { height, view, block, signature, opening: real.opening.clone() })))
}

/// Votes, but never proposes.
#[derive(Debug)]
pub struct SilentLeader;

impl Liar for SilentLeader {
    fn on_send(&mut self, _: &mut Context, _: &[PeerId], packet: &Packet) -> bool {
        !matches!(packet.pbft(), Some(PbftMessage::Proposal(_)))
    }
}

/// Proposes only flawed blocks.
#[derive(Debug)]
pub struct BadLeader(pub Flaw);

impl Liar for BadLeader {
    fn on_send(&mut self, ctx: &mut Context, to: &[PeerId], packet: &Packet) -> bool {
        counter_proposal(ctx, packet, self.0).map(|flawed| ctx.send(to, flawed)).is_none()
    }
}

/// Proposes two valid blocks. Each member gets one, the other, or both.
#[derive(Debug)]
pub struct Equivocator;

impl Liar for Equivocator {
    fn on_send(&mut self, ctx: &mut Context, to: &[PeerId], packet: &Packet) -> bool {
        let Some(rival) = counter_proposal(ctx, packet, Flaw::None) else { return true };
        for &peer in to {
            let choice = ctx.rng.random_range(0..3);
            if choice != 0 {
                ctx.lies.push((vec![peer], packet.clone()));
            }
            if choice != 1 {
                ctx.send(&[peer], rival.clone());
            }
        }
        false
    }
}

/// After a view change, proposes a new block whatever the reports say.
#[derive(Debug)]
pub struct LockBreaker;

impl Liar for LockBreaker {
    fn on_send(&mut self, ctx: &mut Context, to: &[PeerId], packet: &Packet) -> bool {
        !matches!(packet.pbft(), Some(PbftMessage::Proposal(ballot)) if ballot.view > 0)
            || BadLeader(Flaw::None).on_send(ctx, to, packet)
    }
}

/// Gets its blocks committed, and then tells one member at most.
#[derive(Debug)]
pub struct Hoarder;

impl Liar for Hoarder {
    fn on_send(&mut self, ctx: &mut Context, to: &[PeerId], packet: &Packet) -> bool {
        if matches!(packet.pbft(), Some(PbftMessage::Certificate(ballot)) if ballot.phase == Phase::Commit) {
            if let Some(witness) = to.get(ctx.rng.random_range(0..2 * to.len())) {
                ctx.lies.push((vec![*witness], packet.clone()));
            }
            return false;
        }
        !packet.shows_a_decision()
    }
}
