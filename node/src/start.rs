//! Starting a node's threads, and stopping them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;
use std::{io, thread};

use sherd_core::{Action, BootError, Config, Node, StoreError};
use sherd_directory::{Genesis, Recovery};
use sherd_network::Multiaddr;
use sherd_primitives::{Address, Crypto, Hash, RealCrypto, RulesVersion};
use sherd_shard::{EntryPoolLimits, PoolIndex};
use sherd_storage::Database;
use tokio::sync::{mpsc, oneshot, watch};

use crate::departure::log_departure;
use crate::executor::{Executor, MAX_QUEUED_STEPS};
use crate::handle::Shared;
use crate::protocol::{Protocol, Stopwatch};
use crate::workers::Workers;
use crate::{Handle, Keys, submissions};

const MAX_QUEUED_APPROVALS: usize = 64;
/// A month of the default five-minute epochs. A node that joins an older network needs a lookup node or a checkpoint.
const KEEP_PROOFS: u64 = 8_640;
/// Fewer changes than this replay too quickly at start-up to be worth a new base.
const MIN_CHANGES_PER_BASE: u64 = 262_144;

/// Everything that an operator decides about a node.
pub struct Settings {
    /// Its data directory.
    pub data: PathBuf,
    /// Its network, already validated.
    pub genesis: Genesis,
    /// Its keys.
    pub keys: Keys,
    /// Where the seats it wins are paid, if not to [`Keys::reward_address`].
    pub reward_to: Option<Address>,
    /// How many threads mine. With none, it seeks no seat.
    pub mining_threads: usize,
    /// Whether it keeps and indexes every transfer.
    pub lookup: bool,
    /// How many past epochs it keeps if it is not a lookup.
    pub keep_epochs: Option<u64>,
    /// A block that its chain must contain.
    pub checkpoint: Option<Hash>,
    /// The restarts that its operator vouches for.
    pub recovery: Recovery,
    /// Where it listens for peers.
    pub listen: Vec<Multiaddr>,
    /// Where peers can reach it, if not there.
    pub external: Vec<Multiaddr>,
    /// Peers to start from.
    pub bootnodes: Vec<Multiaddr>,
    /// How many of its users' transfers it holds.
    pub limits: EntryPoolLimits,
}

/// Why a node did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// Its database cannot be opened or written.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// Its database does not fit the settings.
    #[error(transparent)]
    Boot(#[from] BootError),
    /// It cannot listen.
    #[error(transparent)]
    Network(#[from] sherd_network::Error),
    /// The system refused a thread.
    #[error("cannot start a thread: {0}")]
    Thread(#[from] io::Error),
}

/// Where a data directory keeps its database.
pub fn database_path(data: &Path) -> PathBuf {
    data.join("db")
}

/// A started node.
pub struct Running {
    handle: Handle,
    stop: watch::Sender<bool>,
    ended: oneshot::Receiver<Result<(), String>>,
}

impl Running {
    /// A way in to the node.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Runs until `signal` comes and all is on disk, or until the node fails, with the reason.
    ///
    /// The database closes when the last [`Handle`] is dropped.
    pub async fn run_until(mut self, signal: impl Future<Output = ()>) -> Result<(), String> {
        let ended = tokio::select! {
            ended = &mut self.ended => ended,
            () = signal => {
                log_departure(self.handle.visible().latest(), &self.handle.status());
                self.stop.send_replace(true);
                self.ended.await
            }
        };
        ended.unwrap_or_else(|_| Err("one of the node's threads failed".into()))
    }
}

/// Opens the database, joins the network and starts the node. Loading a large state blocks for a moment.
pub async fn start(settings: Settings) -> Result<Running, StartError> {
    let Settings {
        data,
        genesis,
        keys,
        reward_to,
        mining_threads,
        lookup,
        keep_epochs,
        checkpoint,
        recovery,
        listen,
        external,
        bootnodes,
        limits,
    } = settings;
    let genesis = Arc::new(genesis);
    let crypto: Arc<dyn Crypto> = Arc::new(RealCrypto::default());
    let stopwatch = Stopwatch(Instant::now());
    let database = Database::open(&database_path(&data))?;
    let config = Config {
        secret: keys.voting.clone(),
        transport: keys.transport,
        reward_to: reward_to.unwrap_or(keys.reward_address),
        mine: mining_threads > 0,
        lookup,
        keep_epochs,
        keep_proofs: KEEP_PROOFS,
        min_changes_per_base: MIN_CHANGES_PER_BASE,
        checkpoint,
        recovery: recovery.clone(),
        known_rules: RulesVersion::LATEST,
        limits,
    };
    let mut node = Node::boot(config, genesis.clone(), crypto, &database, stopwatch.read())?;
    let network = sherd_network::Config {
        secret: keys.transport,
        genesis: genesis.hash(),
        recovery: recovery.hash(),
        listen,
        external,
        bootnodes,
    };
    let (network, inbox) = sherd_network::start(network).await?;

    let first_actions = node.step(stopwatch.read(), []).persist(|writes, sync| database.write(writes, sync))?;
    let first_visible = first_actions
        .iter()
        .find_map(|action| if let Action::Show(visible) = action { Some(visible.clone()) } else { None });
    let (visible, visible_watcher) = watch::channel(first_visible.expect("a node's first step shows its chain"));
    let (waiting, backlog, nonces_tried, hash_rate) = Default::default();
    let (pool, status) = (PoolIndex::new(&limits).into(), (Arc::new(node.status()), Instant::now()).into());
    let saved_at = Instant::now().into();
    let shared = Arc::new(Shared {
        saved_at,
        genesis,
        database,
        network,
        waiting,
        pool,
        status,
        backlog,
        nonces_tried,
        hash_rate,
    });
    let (submission_sender, submissions) = submissions::channel();
    let (approval_sender, approvals) = mpsc::channel(MAX_QUEUED_APPROVALS);
    let (result_sender, results) = mpsc::unbounded_channel();
    let (steps, step_receiver) = std::sync::mpsc::sync_channel(MAX_QUEUED_STEPS);
    let (stop, stop_watcher) = watch::channel(false);
    let (end, ended) = oneshot::channel();

    let (workers, mut threads) = Workers::start(&shared, &result_sender, &stop)?;
    let mut executor =
        Executor { shared: shared.clone(), workers, results: result_sender, visible, mining_threads, miner: None };
    // Before any reader starts, so that none misses the transfers that the journal brought back.
    let started = executor.perform_all(first_actions);
    let protocol = Protocol {
        node,
        stopwatch,
        shared: shared.clone(),
        inbox,
        submissions,
        approvals,
        results,
        steps,
        stop: stop_watcher,
        tickets: 0,
    };
    let timers = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    threads.push(thread::Builder::new().name("protocol".into()).spawn(move || timers.block_on(protocol.run()))?);
    let (halt, users) = (stop.clone(), shared.clone());
    thread::Builder::new().name("disk".into()).spawn(move || {
        let outcome = started.and_then(|()| executor.run(&step_receiver));
        drop(step_receiver);
        halt.send_replace(true);
        // Unlike `any`, counting waits for every thread.
        let panicked = threads.into_iter().filter_map(|thread| thread.join().err()).count() > 0;
        users.waiting.lock().clear();
        drop(users);
        if !panicked {
            drop(end.send(outcome));
        }
    })?;
    let handle =
        Handle { shared, submissions: submission_sender, approvals: approval_sender, visible: visible_watcher };
    Ok(Running { handle, stop, ended })
}
