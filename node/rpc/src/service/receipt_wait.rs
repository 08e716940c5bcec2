//! Where an idle chain makes no blocks, a request for a receipt waits for the transfer that is on its way.
//!
//! After a `null`, clients such as ethers ask again only when they see a new block. If the transfer's own block came
//! before they began to look, they would wait for ever.

use std::sync::Arc;

use sherd_core::VisibleChain;
use sherd_primitives::Hash;
use sherd_shard::PoolStatus;
use tokio::time::{Instant, timeout_at};

use super::api::Api;

/// Waits until the transfer shows as final, if it is about to. Says whether to look for it again.
pub(super) async fn await_final(api: &Api, id: Hash, deadline: Instant) -> bool {
    if api.node.genesis().consensus.has_idle_blocks() || Instant::now() >= deadline {
        return false;
    }
    let pending = api.node.pool(|pool| match pool.find(&id) {
        Some((transfer, PoolStatus::Pending)) => Some((transfer.sender(), transfer.nonce())),
        _ => None,
    });
    // One that has left the pool may be in a block that is applied, and not shown yet.
    let applied = api.node.visible().applied.height();
    let is_shown = |chain: &Arc<VisibleChain>| match pending {
        Some((sender, nonce)) => chain.latest().account(&sender).nonce > nonce,
        None => chain.latest().height() >= applied,
    };
    timeout_at(deadline, api.node.watch().wait_for(is_shown)).await.is_ok()
}
