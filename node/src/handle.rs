//! How the rest of the process talks to a running node.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use sherd_core::{Archive, Node, Status, VisibleChain};
use sherd_directory::Genesis;
use sherd_network::Network;
use sherd_primitives::{FastMap, Transfer};
use sherd_shard::Rejection;
use sherd_storage::Database;
use tokio::sync::{mpsc, oneshot, watch};

pub(crate) type Answers = Vec<Result<(), Rejection>>;

/// The node is shutting down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the node is shutting down; try again later or on another node")]
pub struct Unavailable;

pub(crate) enum Command {
    Submit(Vec<Transfer>, oneshot::Sender<Answers>),
    Inspect(Box<dyn FnOnce(&Node) + Send>),
}

/// What the node's threads and its handles all use.
pub(crate) struct Shared {
    pub(crate) genesis: Arc<Genesis>,
    pub(crate) database: Database,
    pub(crate) network: Network,
    /// Users whose transfers are between the protocol thread and the disk.
    pub(crate) waiting: Mutex<FastMap<u64, oneshot::Sender<Answers>>>,
    pub(crate) backlog: Arc<AtomicBool>,
    pub(crate) nonces_tried: Arc<AtomicU64>,
    pub(crate) hash_rate: AtomicU64,
}

/// A way in to a running node. Cheap to clone.
#[derive(Clone)]
pub struct Handle {
    pub(crate) shared: Arc<Shared>,
    pub(crate) commands: mpsc::Sender<Command>,
    pub(crate) visible: watch::Receiver<Arc<VisibleChain>>,
}

impl Handle {
    /// The network's genesis.
    pub fn genesis(&self) -> &Arc<Genesis> {
        &self.shared.genesis
    }

    /// The chain as readers may see it now. Holding one keeps its past states in memory.
    pub fn visible(&self) -> Arc<VisibleChain> {
        self.visible.borrow().clone()
    }

    /// Changes with each [`Handle::visible`]. A slow watcher skips some.
    pub fn watch(&self) -> watch::Receiver<Arc<VisibleChain>> {
        self.visible.clone()
    }

    /// The stored chain. Reads block on the disk, and may run ahead of [`Handle::visible`].
    pub fn archive(&self) -> Archive<'_> {
        Archive(&self.shared.database)
    }

    /// The network, for its addresses and figures.
    pub fn network(&self) -> &Network {
        &self.shared.network
    }

    /// Offers checked transfers, in order. When this returns, the accepted ones would survive a power cut.
    pub async fn submit(&self, transfers: Vec<Transfer>) -> Result<Vec<Result<(), Rejection>>, Unavailable> {
        let (answer, answered) = oneshot::channel();
        self.commands.send(Command::Submit(transfers, answer)).await.map_err(|_| Unavailable)?;
        answered.await.map_err(|_| Unavailable)
    }

    /// A flag for the caller of [`Handle::submit`] to hold up while transfers queue for it. See [`sherd_core::Event::Backlog`].
    pub fn backlog(&self) -> Arc<AtomicBool> {
        self.shared.backlog.clone()
    }

    /// Waits until all that [`Handle::inspect`] has seen so far is stored. An answer queues behind every earlier step.
    pub async fn flush(&self) -> Result<(), Unavailable> {
        self.submit(Vec::new()).await.map(drop)
    }

    /// Looks at the node between two steps. `look` runs on the thread that votes, so it must be quick.
    pub async fn inspect<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Node) -> T + Send + 'static,
    ) -> Result<T, Unavailable> {
        let (answer, answered) = oneshot::channel();
        let command = Command::Inspect(Box::new(move |node| drop(answer.send(look(node)))));
        self.commands.send(command).await.map_err(|_| Unavailable)?;
        answered.await.map_err(|_| Unavailable)
    }

    /// How the node is doing.
    pub async fn status(&self) -> Result<Status, Unavailable> {
        self.inspect(Node::status).await
    }

    /// Nonces tried since the start.
    pub fn nonces_tried(&self) -> u64 {
        self.shared.nonces_tried.load(Ordering::Relaxed)
    }

    /// Nonces per second over the last whole mining window, or 0 before the first.
    pub fn hash_rate(&self) -> u64 {
        self.shared.hash_rate.load(Ordering::Relaxed)
    }
}
