//! What subscribers are sent for a block. Each part is computed once, however many of them ask for it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use sherd_consensus::Height;
use sherd_primitives::Transfer;

use crate::chain::{Chain, FinalTransfer};
use crate::jsonrpc::{Answer, RpcError};

/// Subscribers that are within this many blocks of each other share their work.
const SHARED_BLOCKS: usize = 4;

#[derive(Default)]
pub(crate) struct CachedBlock {
    pub(crate) height: Height,
    transfers: OnceLock<Result<Vec<Transfer>, RpcError>>,
    settled: OnceLock<Result<Vec<FinalTransfer>, RpcError>>,
    /// The value of `NewBlock`, set by the first subscriber to need it.
    pub(super) zilliqa_block: OnceLock<Answer>,
    /// The same for `newHeads`.
    pub(super) ethereum_head: OnceLock<Answer>,
}

impl CachedBlock {
    pub(crate) fn transfers(&self, chain: &Chain) -> Result<&[Transfer], &RpcError> {
        self.transfers.get_or_init(|| chain.all_transfers(&chain.stored_block(self.height)?.block)).as_deref()
    }

    /// The same with what each did.
    pub(crate) fn final_transfers(&self, chain: &Chain) -> Result<&[FinalTransfer], &RpcError> {
        let transfers = self.transfers(chain)?;
        let read = || chain.with_receipts(&chain.stored_block(self.height)?.block.header, 0, transfers.to_vec());
        self.settled.get_or_init(read).as_deref()
    }
}

/// The last few blocks.
#[derive(Default)]
pub(crate) struct BlockCache(Mutex<BTreeMap<Height, Arc<CachedBlock>>>);

impl BlockCache {
    pub(crate) fn entry(&self, height: Height) -> Arc<CachedBlock> {
        let mut recent = self.0.lock();
        let cached =
            recent.entry(height).or_insert_with(|| Arc::new(CachedBlock { height, ..CachedBlock::default() })).clone();
        if recent.len() > SHARED_BLOCKS {
            recent.pop_first();
        }
        cached
    }
}
