//! O3: a node that is not one of Raft's members.

use sherd_core::Message;

use super::forged_batch;
use crate::{HostId, Packet, World};

/// Has `host` send every member a wallet's next transfer, with one wrong bit in its signature.
pub fn forward_forgery(world: &mut World, host: HostId, wallet: usize) {
    let ledger = world.ledger().clone();
    let range = &ledger.committees().shards[0];
    let forward =
        Message::Forward { committee: range.id(), base: ledger.height(), batch: forged_batch(&ledger, wallet, 1) };
    world.steal_key(host);
    world.dispatch(host, &range.peers().collect::<Vec<_>>(), Packet::Direct(forward));
}
