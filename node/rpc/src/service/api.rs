//! What all connections share.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Instant;

use sherd_consensus::Height;
use sherd_node::{Handle, Priority};
use tokio::sync::{Mutex, Semaphore, watch};

use super::priority::Priorities;
use super::queue::SubmitQueue;
use super::shared_check::SharedCheck;
use super::thread_pool::{Background, ThreadPool};
use crate::chain::{Accepted, Chain, Filters};
use crate::jsonrpc::{Answer, RpcError, code};
use crate::limits::{MAX_SLOW_QUERIES, MAX_UNREAD_BYTES};
use crate::methods::block_cache::BlockCache;
use crate::methods::table::Methods;

/// Readers mostly wait, for the disk, so there are more of them than cores.
const READERS: usize = 8;
/// About a third of the share that a voting thread gets of a busy core.
const NICENESS: i32 = 5;
/// About a tenth of it.
const WORKER_NICENESS: i32 = 10;

pub(crate) struct Api {
    pub(crate) node: Handle,
    pub(crate) methods: Methods,
    pub(crate) priorities: Priorities,
    /// Runs connections while they bring bulk work.
    pub(crate) background: Background,
    /// Check signatures.
    pub(crate) checkers: ThreadPool,
    pub(crate) shared_check: SharedCheck,
    readers: ThreadPool,
    /// Run slow queries.
    workers: ThreadPool,
    /// A permit for each slow query that may wait or run.
    slow_queries: Semaphore,
    filters: Filters,
    pub(crate) accepted: watch::Sender<Accepted>,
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
            priorities: Priorities::new(Instant::now()),
            background: Background::new("rpc-bulk", cores.div_ceil(2), NICENESS),
            checkers: ThreadPool::new("rpc-checker", cores, NICENESS),
            shared_check: SharedCheck::default(),
            readers: ThreadPool::new("rpc-reader", READERS, NICENESS),
            workers: ThreadPool::new("rpc-worker", (cores / 2).max(2), WORKER_NICENESS),
            slow_queries: Semaphore::new(MAX_SLOW_QUERIES),
            filters: Filters::default(),
            accepted: watch::Sender::default(),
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
        Chain {
            node: &self.node,
            visible: self.node.visible(),
            start_height: self.start_height,
            filters: &self.filters,
            accepted: &self.accepted,
            is_on_worker: false,
        }
    }

    /// Runs `query` on a reader thread, and again on a worker if it asks for one.
    pub(crate) async fn query(
        self: &Arc<Self>,
        priority: Priority,
        query: impl Fn(&Chain) -> Answer + Send + 'static,
    ) -> Answer {
        let (answer, query) = self.read(priority, move |chain| (query(chain), query)).await;
        if !answer.as_ref().is_err_and(|error| error.code == code::NEEDS_WORKER) {
            return answer;
        }
        let Ok(_permit) = self.slow_queries.try_acquire() else {
            return Err(RpcError::limit(format!(
                "the node is busy with {MAX_SLOW_QUERIES} calls, traces and searches; try again shortly"
            )));
        };
        let api = self.clone();
        self.workers.run(priority, move || query(&Chain { is_on_worker: true, ..api.chain() })).await
    }

    /// Runs `query` on a thread where it may wait for the disk.
    pub(crate) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        priority: Priority,
        query: impl FnOnce(&Chain) -> T + Send + 'static,
    ) -> T {
        let api = self.clone();
        self.readers.run(priority, move || query(&api.chain())).await
    }
}
