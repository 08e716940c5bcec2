//! What all connections share.

use std::num::NonZero;
use std::sync::Arc;

use sherd_consensus::Height;
use sherd_node::Handle;
use tokio::sync::{Mutex, Semaphore};

use super::queue::SubmitQueue;
use super::thread_pool::ThreadPool;
use crate::chain::Chain;
use crate::limits::MAX_UNREAD_BYTES;
use crate::methods::block_cache::BlockCache;
use crate::methods::table::Methods;

/// Readers mostly wait, for the disk, so there are more of them than cores.
const READERS: usize = 8;

pub(crate) struct Api {
    pub(crate) node: Handle,
    pub(crate) methods: Methods,
    /// Check signatures.
    pub(crate) checkers: ThreadPool,
    readers: ThreadPool,
    pub(crate) submit_queue: SubmitQueue,
    /// Held from finding a nonce free until the pool has the transfer that takes it.
    pub(crate) free_nonce_turn: Mutex<()>,
    start_height: Height,
    /// A permit for each byte of large replies that may await their readers.
    pub(crate) unread: Arc<Semaphore>,
    pub(crate) block_cache: BlockCache,
}

impl Api {
    pub(crate) fn new(node: Handle) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            methods: Methods::new(),
            checkers: ThreadPool::new("rpc-checker", cores),
            readers: ThreadPool::new("rpc-reader", READERS),
            submit_queue: SubmitQueue::new(cores, node.backlog()),
            free_nonce_turn: Mutex::default(),
            start_height: node.visible().latest().height(),
            unread: Arc::new(Semaphore::new(MAX_UNREAD_BYTES)),
            block_cache: BlockCache::default(),
            node,
        }
    }

    /// The chain as it is now.
    pub(crate) fn chain(&self) -> Chain<'_> {
        Chain { node: &self.node, visible: self.node.visible(), start_height: self.start_height }
    }

    /// Runs `query` on a thread where it may wait for the disk.
    pub(crate) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        query: impl FnOnce(&Chain) -> T + Send + 'static,
    ) -> T {
        let api = self.clone();
        self.readers.run(move || query(&api.chain())).await
    }
}
