//! S9: shard members that vouch wrongly, or not at all.

use sherd_core::{Message, Reply, Sender};
use sherd_directory::Ledger;
use sherd_primitives::PeerId;
use sherd_shard::Batch;

use super::{Context, Liar};
use crate::{Packet, wallets};

/// A wallet's next `count` transfers, with one wrong bit in the last one's signature.
pub fn forged_batch(ledger: &Ledger, wallet: usize, count: usize) -> Batch {
    let nonces = (ledger.account(&wallets::address(wallet)).nonce..).take(count);
    let mut bytes =
        Batch::pack(&nonces.map(|nonce| wallets::variant(wallet, nonce, 100)).collect::<Vec<_>>()).0.to_vec();
    *bytes.last_mut().expect("it ends with a signature") ^= 1;
    Batch(bytes.into())
}

/// How a member vouches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Voucher {
    /// Never.
    Silent,
    /// For every batch that it is sent, unchecked.
    Blind,
}

impl Liar for Voucher {
    fn on_send(&mut self, _: &mut Context, _: &[PeerId], packet: &Packet) -> bool {
        !matches!(packet, Packet::Direct(Message::Vouch(..)))
    }

    fn on_receive(&mut self, ctx: &mut Context, _: PeerId, packet: &Packet) -> bool {
        if let (Self::Blind, Packet::Direct(Message::Batch(owner, batch))) = (*self, packet)
            && let Some(shard) = ctx.ledger.committees().get(owner.committee)
            && let Some(member) = shard.index_of(&ctx.signer.key())
        {
            ctx.send(
                &shard.peers().collect::<Vec<_>>(),
                Message::Vouch(Sender { member, ..*owner }, vec![batch.digest()]),
            );
        }
        true
    }
}

/// Answers every request for batches with this one.
#[derive(Debug)]
pub struct BatchServer(pub Batch);

impl Liar for BatchServer {
    fn on_send(&mut self, ctx: &mut Context, to: &[PeerId], packet: &Packet) -> bool {
        let Packet::Direct(Message::Reply(Reply::Batches(_))) = packet else { return true };
        ctx.send(to, Message::Reply(Reply::Batches(vec![self.0.clone()])));
        false
    }
}
