//! C8: liars that would decide a block with too little, or undo one that every member voted for.

use std::collections::BTreeMap;

use sherd_consensus::{Ballot, Block, Certificate, Lock, Message as Consensus, Phase, Prepared, Report, Vote};
use sherd_core::{Message, Sender};
use sherd_primitives::{BlsSignature, Committee, Hash, MemberIndex, PeerId};

use super::leaders::{Flaw, counter_proposal};
use super::{Context, Liar};
use crate::Packet;

/// Prepare votes that decide nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shortcut {
    /// Those of a bare quorum.
    Quorum,
    /// Everyone's, after view 0.
    LaterView,
}

/// A leader that passes off prepare votes as a commit certificate.
#[derive(Debug)]
pub struct HastyLeader {
    shortcut: Shortcut,
    /// By the digest of their ballot.
    votes: BTreeMap<Hash, BTreeMap<MemberIndex, BlsSignature>>,
}

impl HastyLeader {
    /// One that takes this shortcut.
    pub fn new(shortcut: Shortcut) -> Self {
        Self { shortcut, votes: BTreeMap::new() }
    }

    fn certify<B>(
        &mut self,
        ctx: &Context,
        committee: &Committee,
        voters: [MemberIndex; 2],
        vote: &Vote,
    ) -> Option<Consensus<B>> {
        let ballot @ Ballot { height, view, phase: Phase::Prepare, block } = vote.ballot else { return None };
        let votes = self.votes.entry(ballot.digest(committee)).or_default();
        votes.extend(voters.into_iter().zip([vote.signature, ballot.sign(committee, &ctx.signer).signature]));
        let weight = committee.weigh(votes.keys().copied());
        let is_due = match self.shortcut {
            Shortcut::Quorum => (committee.quorum()..committee.weight()).contains(&weight),
            Shortcut::LaterView => view > 0 && weight == committee.weight(),
        };
        let votes = is_due.then(|| Vec::from_iter(votes.clone()))?;
        let certificate = Certificate::assemble(committee, ballot, None, &votes).ok()?;
        Some(Consensus::Certificate { height, phase: Phase::Commit, block, certificate })
    }
}

impl Liar for HastyLeader {
    fn on_receive(&mut self, ctx: &mut Context, _: PeerId, packet: &Packet) -> bool {
        if let Packet::Direct(message) = packet
            && let Message::Directory(from, Consensus::Vote(vote)) | Message::Shard(from, Consensus::Vote(vote)) =
                message
            && let Some(committee) = ctx.ledger.committees().get(from.committee)
            && let Some(member) = committee.index_of(&ctx.signer.key())
        {
            let (me, voters) = (Sender { member, ..*from }, [from.member, member]);
            let lie = match message {
                Message::Directory(..) => {
                    self.certify(ctx, committee, voters, vote).map(|it| Message::Directory(me, it))
                }
                _ => self.certify(ctx, committee, voters, vote).map(|it| Message::Shard(me, it)),
            };
            lie.into_iter().for_each(|lie| ctx.send(&committee.peers().collect::<Vec<_>>(), lie));
        }
        true
    }
}

/// After a view change, proposes a new block. Its proof is real, with each reporter in a group of its own.
#[derive(Debug)]
pub struct ClaimSplitter;

impl Liar for ClaimSplitter {
    fn on_send(&mut self, ctx: &mut Context, to: &[PeerId], packet: &Packet) -> bool {
        let Some(mut lie) = counter_proposal(ctx, packet, Flaw::None) else { return true };
        let (sender, opening) = match &mut lie {
            Message::Directory(sender, Consensus::Proposal(proposal)) => (sender, &mut proposal.opening),
            Message::Shard(sender, Consensus::Proposal(proposal)) => (sender, &mut proposal.opening),
            _ => return true,
        };
        let (Some(proof), Some(committee)) = (opening, ctx.ledger.committees().get(sender.committee)) else {
            return true;
        };
        let reporters = proof.claims.iter().flat_map(|(lock, members)| members.iter().map(move |at| (*lock, at)));
        proof.claims = reporters.map(|(lock, at)| (lock, committee.bitmap([at as MemberIndex]))).collect();
        ctx.send(to, lie);
        false
    }
}

/// Tells each new leader that it voted for a rival of its real block, whose hash is lower.
#[derive(Debug)]
pub struct RivalReporter;

impl Liar for RivalReporter {
    fn on_send(&mut self, ctx: &mut Context, to: &[PeerId], packet: &Packet) -> bool {
        let lie = match packet {
            Packet::Direct(Message::Directory(sender, Consensus::Report(real))) => {
                report_rival(ctx, *sender, real, |block| block.header.timestamp += 1)
                    .map(|it| Message::Directory(*sender, it))
            }
            Packet::Direct(Message::Shard(sender, Consensus::Report(real))) => {
                report_rival(ctx, *sender, real, |block| block.base += 1).map(|it| Message::Shard(*sender, it))
            }
            _ => None,
        };
        lie.map(|lie| ctx.send(to, lie)).is_none()
    }
}

fn report_rival<B: Block>(ctx: &Context, sender: Sender, real: &Report<B>, vary: fn(&mut B)) -> Option<Consensus<B>> {
    let (committee, mut rival) = (ctx.ledger.committees().get(sender.committee)?, real.block.clone()?);
    let mut hashes = (0..1_000).map(|_| {
        vary(&mut rival);
        rival.hash()
    });
    let block = hashes.find(|hash| Some(*hash) < real.lock().block())?;
    let signature = ctx.signer.sign(&Report::<B>::digest(committee, real.height, real.view, Lock::Voted(block)));
    let prepared = Some(Prepared { block, certificate: Certificate::blank() });
    Some(Consensus::Report(Box::new(Report { prepared, block: Some(rival), signature, ..real.clone() })))
}
