//! What all connections share.

use std::num::NonZero;
use std::sync::Arc;

use sherd_node::Handle;
use tokio::sync::Semaphore;

use crate::chain::Chain;
use crate::crowd::Crowd;
use crate::limits::MAX_UNREAD_BYTES;
use crate::methods::Methods;
use crate::news::Newsstand;
use crate::threads::Threads;

/// Readers mostly wait, for the disk or for the protocol thread, so there are more of them than cores.
const READERS: usize = 8;

pub(crate) struct Api {
    pub(crate) node: Handle,
    pub(crate) methods: Methods,
    /// Check signatures.
    pub(crate) checkers: Threads,
    readers: Threads,
    pub(crate) crowd: Crowd,
    /// A permit for each byte of large replies that may await their readers.
    pub(crate) unread: Arc<Semaphore>,
    pub(crate) newsstand: Newsstand,
}

impl Api {
    pub(crate) fn new(node: Handle) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            methods: Methods::new(),
            checkers: Threads::new("rpc-checker", cores),
            readers: Threads::new("rpc-reader", READERS),
            crowd: Crowd::new(cores, node.backlog()),
            unread: Arc::new(Semaphore::new(MAX_UNREAD_BYTES)),
            newsstand: Newsstand::default(),
            node,
        }
    }

    /// The chain as it is now.
    pub(crate) fn chain(&self) -> Chain<'_> {
        Chain { api: self, visible: self.node.visible() }
    }

    /// Runs `query` on a thread where it may wait for the disk or the node.
    pub(crate) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        query: impl FnOnce(&Chain) -> T + Send + 'static,
    ) -> T {
        let api = self.clone();
        self.readers.run(move || query(&api.chain())).await
    }
}
