//! Liars on the path of a transfer.

use std::sync::Arc;

use bytes::Bytes;
use rand::RngExt;
use sherd_core::{Gossip, Message, Reply, Sender};
use sherd_primitives::{Amount, PeerId};
use sherd_shard::{Batch, Microblock};

use super::{Context, Liar, forged_batch};
use crate::{Packet, wallets};

/// Throws away the transfers that entry nodes ask it to seal.
#[derive(Debug)]
pub struct Censor;

impl Liar for Censor {
    fn on_receive(&mut self, _: &mut Context, _: PeerId, packet: &Packet) -> bool {
        !matches!(packet, Packet::Direct(Message::Forward { .. }))
    }
}

/// Gives its batches to a few members, serves nobody, and publishes its microblocks with the wrong delta.
#[derive(Debug)]
pub struct Withholder;

impl Liar for Withholder {
    fn on_send(&mut self, ctx: &mut Context, to: &[PeerId], packet: &Packet) -> bool {
        match packet {
            Packet::Direct(Message::Batch(..)) => {
                let few = to.iter().filter(|_| ctx.rng.random_bool(0.3));
                ctx.lies.extend(few.map(|peer| (vec![*peer], packet.clone())));
            }
            Packet::Direct(Message::Offer(..) | Message::Reply(Reply::Batches(_) | Reply::Microblocks(_))) => {}
            Packet::Gossip(Gossip::Microblock(real)) => {
                ctx.lies.push((Vec::new(), Packet::Gossip(Gossip::Microblock(with_wrong_delta(real)))));
            }
            Packet::Direct(Message::Microblock(real)) => ctx.send(to, Message::Microblock(with_wrong_delta(real))),
            _ => return true,
        }
        false
    }
}

pub(super) fn with_wrong_delta(microblock: &Microblock) -> Arc<Microblock> {
    let mut doctored = microblock.clone();
    doctored.delta.fees.0 += Amount::coins(1).0;
    Arc::new(doctored)
}

/// Offers shards transfers that would apply next, but for one wrong bit in a signature or a hint.
#[derive(Debug)]
pub struct TransferForger;

impl Liar for TransferForger {
    fn on_receive(&mut self, ctx: &mut Context, _: PeerId, packet: &Packet) -> bool {
        if !matches!(packet, Packet::Gossip(Gossip::Block(..))) || ctx.rng.random() {
            return true;
        }
        let (ledger, wallet) = (ctx.ledger, ctx.rng.random_range(0..wallets::PAYEES));
        let (victim, shards) = (wallets::address(wallet), &ledger.committees().shards);
        let shard = &shards[usize::from(victim.shard(shards.len()))];
        let mut batch = Batch::pack(&[wallets::variant(wallet, ledger.account(&victim).nonce, 100)]).0.to_vec();
        // The key's y, the nonce point's y, and the end of the signature.
        let at = [50, 80, batch.len() - 1][ctx.rng.random_range(0..3)];
        batch[at] ^= 1;
        // S9: some are large enough for members to rely on vouchers.
        let batch = if ctx.rng.random_bool(0.2) { forged_batch(ledger, wallet, 40) } else { Batch(Bytes::from(batch)) };
        let message = match shard.index_of(&ctx.signer.key()) {
            Some(member) => Message::Batch(Sender { committee: shard.id(), member }, batch),
            None => Message::Forward { committee: shard.id(), base: ledger.height(), batch },
        };
        ctx.send(&shard.peers().collect::<Vec<_>>(), message);
        true
    }
}
