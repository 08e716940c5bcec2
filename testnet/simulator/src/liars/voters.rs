//! Liars that tamper with votes, reports and proofs.

use rand::RngExt;
use sherd_consensus::{Ballot, Block, Lock, Message as Consensus, Report, ViewProof, Vote};
use sherd_core::Message;
use sherd_primitives::{Committee, Hash, PeerId};

use super::leaders::{Flaw, counter_proposal};
use super::{Context, Liar};
use crate::Packet;

/// Says nothing at all, like a dead member whose connections stay open.
#[derive(Debug)]
pub struct Mute;

impl Liar for Mute {
    fn on_send(&mut self, _: &mut Context, _: &[PeerId], _: &Packet) -> bool {
        false
    }
}

/// Follows each vote with another for a block that does not exist.
#[derive(Debug)]
pub struct DoubleVoter;

impl Liar for DoubleVoter {
    fn on_send(&mut self, ctx: &mut Context, to: &[PeerId], packet: &Packet) -> bool {
        let Packet::Direct(mut message) = packet.clone() else { return true };
        if let Message::Directory(sender, Consensus::Vote(vote)) | Message::Shard(sender, Consensus::Vote(vote)) =
            &mut message
            && let Some(committee) = ctx.ledger.committees().get(sender.committee)
        {
            *vote = Ballot { block: Hash::ZERO, ..vote.ballot }.sign(committee, &ctx.signer);
            ctx.send(to, message);
        }
        true
    }
}

/// Forges signatures and certificates, proves views that nobody asked for, and strips prepared blocks from proofs.
#[derive(Debug)]
pub struct ProofForger;

impl Liar for ProofForger {
    fn on_send(&mut self, ctx: &mut Context, to: &[PeerId], packet: &Packet) -> bool {
        let committee = packet.committee().and_then(|id| ctx.ledger.committees().get(id));
        let (Packet::Direct(real), Some(committee), true) = (packet, committee, ctx.rng.random_bool(0.4)) else {
            return true;
        };
        let forged = match counter_proposal(ctx, packet, Flaw::None).unwrap_or_else(|| real.clone()) {
            Message::Directory(sender, message) => Message::Directory(sender, forge(ctx, committee, message)),
            Message::Shard(sender, message) => Message::Shard(sender, forge(ctx, committee, message)),
            _ => return true,
        };
        let everyone: Vec<_> = committee.peers().collect();
        let to_all = ctx.rng.random();
        ctx.send(if to_all { &everyone } else { to }, forged);
        false
    }
}

fn forge<B: Block>(ctx: &mut Context, committee: &Committee, mut message: Consensus<B>) -> Consensus<B> {
    let height = message.height();
    let report_for = |view| ctx.signer.sign(&Report::<B>::digest(committee, height, view, Lock::None));
    let lone_signer_proof = |view| {
        let claims = vec![(Lock::None, committee.bitmap(committee.indices()))];
        ViewProof { view, claims, signature: report_for(view), highest: None }
    };
    match &mut message {
        Consensus::Proposal(proposal) => match &mut proposal.opening {
            Some(proof) if proof.highest.is_some() && ctx.rng.random() => proof.highest = None,
            Some(proof) => *proof = lone_signer_proof(proof.view),
            None => {
                proposal.view += committee.members().len() as u32;
                proposal.opening = Some(lone_signer_proof(proposal.view));
            }
        },
        Consensus::Vote(Vote { signature, .. }) | Consensus::LateVote(Vote { signature, .. }) if ctx.rng.random() => {
            *signature = report_for(0);
        }
        Consensus::Vote(Vote { ballot, .. }) | Consensus::LateVote(Vote { ballot, .. }) => {
            let view = [ballot.view + 1, u32::MAX][ctx.rng.random_range(0..2)];
            let opening = ctx.rng.random::<bool>().then(|| lone_signer_proof(view));
            let report = Report { height, view, prepared: None, block: None, signature: report_for(view), opening };
            return Consensus::Report(Box::new(report));
        }
        Consensus::Certificate { block, .. } => *block = Hash::ZERO,
        Consensus::Report(report) => match &mut report.prepared {
            Some(prepared) if ctx.rng.random() => prepared.certificate.view = report.view - 1,
            Some(_) => (report.prepared, report.block, report.signature) = (None, None, report_for(report.view)),
            None => report.signature = report_for(0),
        },
    }
    message
}
