//! O3: a node that is not one of Raft's members.

use bytes::Bytes;
use sherd_core::Message;
use sherd_shard::Batch;

use crate::{HostId, Packet, World, wallets};

/// Has `host` send every member a wallet's next transfer, with one wrong bit in its signature.
pub fn forward_forgery(world: &mut World, host: HostId, wallet: usize) {
    let ledger = world.ledger().clone();
    let mut batch =
        Batch::pack(&[wallets::variant(wallet, ledger.account(&wallets::address(wallet)).nonce, 100)]).0.to_vec();
    *batch.last_mut().expect("a transfer has bytes") ^= 1;
    let range = &ledger.committees().shards[0];
    let forward = Message::Forward { committee: range.id(), base: ledger.height(), batch: Batch(Bytes::from(batch)) };
    world.steal_key(host);
    world.dispatch(host, &range.peers().collect::<Vec<_>>(), Packet::Direct(forward));
}
