//! Peers that are no help to a node that is catching up.

use std::sync::Arc;

use sherd_core::{Message, Reply};
use sherd_primitives::{Hash, PeerId};

use super::{Context, Liar};
use crate::Packet;

/// How a peer answers fetches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SyncLiar {
    /// It claims a huge height and to have pruned all below, and keeps telling peers that it is ahead.
    Boaster,
    /// It never answers.
    Deaf,
    /// It changes something in every answer.
    Forger,
}

impl Liar for SyncLiar {
    fn on_send(&mut self, ctx: &mut Context, to: &[PeerId], packet: &Packet) -> bool {
        let Packet::Direct(Message::Reply(reply)) = packet else { return true };
        match self {
            Self::Boaster => {
                let boast = Reply::Blocks { first: u64::MAX - 1, tip: u64::MAX, blocks: Vec::new() };
                ctx.send(to, Message::Reply(boast));
            }
            Self::Deaf => {}
            Self::Forger => ctx.send(to, Message::Reply(doctor(reply.clone()))),
        }
        false
    }

    fn on_receive(&mut self, ctx: &mut Context, from: PeerId, packet: &Packet) -> bool {
        if *self == Self::Boaster && matches!(packet, Packet::Direct(Message::Request(_)) | Packet::Gossip(_)) {
            ctx.send(&[from], Message::Ahead(ctx.ledger.committees().directory.id(), u64::MAX));
        }
        true
    }
}

fn doctor(mut reply: Reply) -> Reply {
    match &mut reply {
        Reply::Blocks { blocks, .. } => {
            blocks.iter_mut().for_each(|full| Arc::make_mut(&mut full.block).block.header.state_root = Hash::ZERO);
        }
        Reply::Microblocks(microblocks) => microblocks.iter_mut().for_each(|it| Arc::make_mut(it).header.base ^= 1),
        Reply::Batches(batches) => batches.iter_mut().for_each(|batch| batch.0 = batch.0.slice(1..)),
        Reply::EpochProofs(proofs) => proofs.iter_mut().for_each(|proof| proof.directory.truncate(1)),
        Reply::Checkpoint(proof) => proof.iter_mut().for_each(|proof| proof.header.block.height += 1),
        Reply::Snapshot(offer) => offer.iter_mut().for_each(|it| Arc::make_mut(it).block.block.header.height += 1),
        Reply::Prepared(block) => block.iter_mut().for_each(|it| Arc::make_mut(&mut it.block).certificate.view += 1),
        Reply::Chunk(_, _, Some(leaves)) => {
            leaves.accounts.iter_mut().for_each(|(_, account)| account.balance.0 += 1);
            leaves.slots.iter_mut().for_each(|(_, word)| word.0[0] ^= 1);
            leaves.contracts.iter_mut().for_each(|(_, contract)| contract.since += 1);
        }
        Reply::Chunk(..) => {}
    }
    reply
}
