//! How the rest of the process talks to a running node.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use sherd_core::{Archive, Status, VisibleChain};
use sherd_directory::{Approval, Genesis};
use sherd_network::Network;
use sherd_primitives::{FastMap, Millis, PeerId, Transfer};
use sherd_shard::{PoolIndex, Rejection};
use sherd_storage::Database;
use tokio::sync::{mpsc, watch};

use crate::submissions::{self, Priority, Waiters};

const STUCK_AFTER: Duration = Duration::from_secs(4);

/// The node is shutting down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the node is shutting down; try again later or on another node")]
pub struct Unavailable;

/// What the node's threads and its handles all use.
pub(crate) struct Shared {
    pub(crate) genesis: Arc<Genesis>,
    pub(crate) database: Database,
    pub(crate) network: Network,
    /// Users whose transfers are between the protocol thread and the disk.
    pub(crate) waiting: Mutex<FastMap<u64, Waiters>>,
    /// The entry pool, as far as it is on disk.
    pub(crate) pool: RwLock<PoolIndex>,
    /// What the node said of itself after its last step, and when.
    pub(crate) status: Mutex<(Arc<Status>, Instant)>,
    /// When the disk thread last finished a step.
    pub(crate) saved_at: Mutex<Instant>,
    pub(crate) backlog: Arc<AtomicUsize>,
    pub(crate) nonces_tried: Arc<AtomicU64>,
    pub(crate) hash_rate: AtomicU64,
}

impl Shared {
    /// A peer's id, and where it was last seen.
    pub(crate) fn name(&self, peer: PeerId) -> String {
        self.network.address_of(peer).map_or_else(|| peer.to_string(), |address| format!("{peer} at {address}"))
    }
}

/// A way in to a running node. Cheap to clone. No read waits for the thread that votes, or runs on it.
#[derive(Clone)]
pub struct Handle {
    pub(crate) shared: Arc<Shared>,
    pub(crate) submissions: submissions::Sender,
    pub(crate) approvals: mpsc::Sender<Box<Approval>>,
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

    /// A peer in words that an operator can match to a machine.
    pub fn name(&self, peer: PeerId) -> String {
        self.shared.name(peer)
    }

    /// Offers checked transfers, in order. When this returns, the accepted ones would survive a power cut.
    pub async fn submit(
        &self,
        transfers: Vec<Transfer>,
        priority: Priority,
    ) -> Result<Vec<Result<(), Rejection>>, Unavailable> {
        self.submissions.submit(transfers, priority).await
    }

    /// Gives the node an approval to get recorded. Says whether there was room for it. A restart forgets it.
    #[must_use]
    pub fn approve(&self, approval: Approval) -> bool {
        self.approvals.try_send(Box::new(approval)).is_ok()
    }

    /// Where the caller of [`Handle::submit`] says how many transfers queue for it. See [`sherd_core::Event::Backlog`].
    pub fn backlog(&self) -> Arc<AtomicUsize> {
        self.shared.backlog.clone()
    }

    /// Looks at the pending and dropped transfers, all of which are on disk. The disk thread waits for `look`.
    ///
    /// A transfer that has left for being final is in [`Handle::archive`], and in any later [`VisibleChain::applied`].
    pub fn pool<T>(&self, look: impl FnOnce(&PoolIndex) -> T) -> T {
        look(&self.shared.pool.read())
    }

    /// How the node was doing at its last step.
    pub fn status(&self) -> Status {
        let (status, at) = self.shared.status.lock().clone();
        let age = |then: Millis| then + at.elapsed().as_millis() as Millis;
        Status {
            last_block_age: age(status.last_block_age),
            leader_age: status.leader_age.map(age),
            ..Status::clone(&status)
        }
    }

    /// Whether the protocol thread or the disk has stopped answering. Even an idle node takes a step each second.
    pub fn is_stuck(&self) -> bool {
        self.shared.saved_at.lock().elapsed() > STUCK_AFTER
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
