//! Real nodes, each behind a server. One founder decides alone, and two halt when either stops.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Value, json};
use sherd_client::{Batch, Call, Fault, Rpc, Stage};
use sherd_directory::{Allocation, Genesis, Profile, Seating, Timing};
use sherd_node::{Handle, Keys, Settings};
use sherd_pow::Difficulty;
use sherd_primitives::{AccountKey, Address, Amount, Form, Hash, RealCrypto, Transfer, TransferRules};
use sherd_shard::EntryPoolLimits;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

pub(crate) const RULES: TransferRules = TransferRules::new(909);
pub(crate) const FUNDS: Amount = Amount::coins(100_000_000);
pub(crate) const PAYEE: Address = Address([7; 20]);
/// The bound on every wait. Only a test that fails reaches it.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(60);
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
const FUNDED_KEYS: u8 = 4;

/// Keys 1 to 4 are funded under both of their addresses.
pub(crate) fn key(index: u8) -> AccountKey {
    AccountKey::from_bytes([index; 32]).unwrap()
}

/// One coin to [`PAYEE`].
pub(crate) fn pay(from: u8, form: Form, nonce: u64) -> Transfer {
    key(from).pay(form, PAYEE, Amount::coins(1), nonce, &RULES).unwrap()
}

pub(crate) fn plain(id: Hash) -> String {
    const_hex::encode(id.0)
}

pub(crate) fn hex(number: impl std::fmt::LowerHex) -> Value {
    format!("{number:#x}").into()
}

#[track_caller]
pub(crate) fn until<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(start.elapsed() < TIMEOUT, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub(crate) struct Plan {
    /// Whether each node is a lookup. The first ones are the founders.
    pub(crate) lookups: Vec<bool>,
    pub(crate) founders: usize,
    pub(crate) also_funded: Vec<Address>,
    pub(crate) limits: EntryPoolLimits,
    pub(crate) keep_epochs: Option<u64>,
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            lookups: vec![true],
            founders: 1,
            also_funded: Vec::new(),
            limits: Default::default(),
            keep_epochs: None,
        }
    }
}

impl Plan {
    fn genesis(&self, keys: &[Keys]) -> Genesis {
        let own = (1..=FUNDED_KEYS).flat_map(|at| [key(at).zilliqa_address(), key(at).ethereum_address()]);
        let difficulty = Difficulty(1 << 10);
        Genesis {
            consensus: Default::default(),
            contracts: Vec::new(),
            version: Genesis::VERSION,
            profile: Profile::Local,
            created_ms: std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64,
            transfers: RULES,
            timing: Timing { idle_block_ms: 100, ..Timing::for_epoch(2_000, Profile::Local) },
            seating: Seating {
                min_shard_size: 4,
                max_shards: 1,
                wanted_seats: 4,
                max_seats: 4,
                first_difficulty: difficulty,
                min_difficulty: difficulty,
            },
            endorsement: None,
            open_seats: None,
            epoch_reward: Amount::coins(10),
            founders: keys.iter().map(|keys| keys.founder(Arc::new(RealCrypto::default()), None)).collect(),
            accounts: own
                .chain(self.also_funded.clone())
                .map(|address| Allocation { address, balance: FUNDS })
                .collect(),
            bootnodes: Vec::new(),
        }
    }

    fn start_node(&self, genesis: &Genesis, nodes: &[Node], folder: TempDir, keys: Keys, lookup: bool) -> Node {
        let settings = Settings {
            data: folder.path().to_owned(),
            genesis: genesis.clone(),
            keys,
            reward_to: None,
            mining_threads: 0,
            lookup,
            keep_epochs: self.keep_epochs,
            checkpoint: None,
            recovery: Default::default(),
            listen: vec!["/ip4/127.0.0.1/tcp/0".parse().unwrap()],
            external: Vec::new(),
            bootnodes: nodes.iter().flat_map(|node| node.handle.network().addresses()).collect(),
            limits: self.limits,
        };
        Node::start(settings, folder)
    }

    /// Starts a lookup node beside running `nodes`.
    pub(crate) fn add_lookup(&self, nodes: &[Node]) -> Node {
        let folder = TempDir::new().unwrap();
        let keys = Keys::load_or_create(folder.path()).unwrap();
        self.start_node(nodes[0].handle.genesis(), nodes, folder, keys, true)
    }

    pub(crate) fn start(self) -> Vec<Node> {
        let folders: Vec<_> = self.lookups.iter().map(|_| TempDir::new().unwrap()).collect();
        let keys: Vec<_> = folders.iter().map(|folder| Keys::load_or_create(folder.path()).unwrap()).collect();
        let (genesis, mut nodes) = (self.genesis(&keys[..self.founders]), Vec::<Node>::new());
        for ((folder, keys), &lookup) in folders.into_iter().zip(keys).zip(&self.lookups) {
            nodes.push(self.start_node(&genesis, &nodes, folder, keys, lookup));
        }
        for node in &nodes {
            until("the chain moves", || (node.height() > 0 && node.ask("eth_syncing", ()) == false).then_some(()));
        }
        nodes
    }
}

/// A lookup node that decides alone.
pub(crate) fn solo() -> Node {
    Plan::default().start().remove(0)
}

/// A lookup node whose chain has halted, so that what it accepts stays pending.
pub(crate) fn halted(limits: EntryPoolLimits) -> Node {
    let mut nodes = Plan { lookups: vec![true; 2], founders: 2, limits, ..Plan::default() }.start();
    nodes.truncate(1);
    nodes.remove(0)
}

pub(crate) struct Node {
    pub(crate) address: std::net::SocketAddr,
    pub(crate) rpc: Rpc,
    pub(crate) handle: Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
    pub(crate) folder: TempDir,
}

impl Node {
    fn start(settings: Settings, folder: TempDir) -> Self {
        let running = RUNTIME.block_on(sherd_node::start(settings)).unwrap();
        let listener = RUNTIME.block_on(sherd_rpc::bind(([127, 0, 0, 1], 0).into())).unwrap();
        let (handle, address, (stop, stopped)) = (running.handle().clone(), listener.address(), oneshot::channel());
        let server = listener.serve(handle.clone());
        let signal = async {
            tokio::select! {
                () = server => {}
                _ = stopped => {}
            }
        };
        let task = RUNTIME.spawn(async { running.run_until(signal).await.unwrap() });
        let rpc = Rpc::new(format!("http://{address}").parse().unwrap());
        until("the node listens", || handle.network().addresses().pop());
        Self { address, rpc, handle, running: Some((stop, task)), folder }
    }

    #[track_caller]
    pub(crate) fn ask(&self, method: &'static str, params: impl Serialize) -> Value {
        self.rpc.call(method, params).unwrap_or_else(|error| panic!("{method}: {error}"))
    }

    #[track_caller]
    pub(crate) fn refusal(&self, method: &'static str, params: impl Serialize) -> Fault {
        self.rpc.call::<Value>(method, params).expect_err(method).fault().unwrap().clone()
    }

    pub(crate) fn post(&self, body: &str) -> Value {
        serde_json::from_slice(&self.rpc.post(body.as_bytes()).unwrap()).unwrap()
    }

    pub(crate) fn height(&self) -> u64 {
        self.handle.visible().latest().height()
    }

    pub(crate) fn reach_epoch(&self, epoch: u64) {
        until("the epoch begins", || (self.handle.visible().latest().epoch() >= epoch).then_some(()));
    }

    /// Submits transfers in one batch.
    pub(crate) fn submit(&self, transfers: &[Transfer]) -> Vec<Result<Value, Fault>> {
        self.rpc.batch(&Batch::new(&transfers.iter().map(Call::submit).collect::<Vec<_>>())).unwrap()
    }

    #[track_caller]
    pub(crate) fn accept(&self, transfers: &[Transfer]) {
        for (transfer, outcome) in transfers.iter().zip(self.submit(transfers)) {
            let expected = match transfer.form() {
                Form::Zilliqa => json!({ "Info": "Non-contract txn, sent to shard", "TranID": plain(transfer.id()) }),
                Form::Ethereum => json!(transfer.id()),
            };
            assert_eq!(outcome, Ok(expected));
        }
    }

    /// Makes transfers final, and gives the height of the last.
    #[track_caller]
    pub(crate) fn settle(&self, transfers: &[Transfer]) -> u64 {
        self.accept(transfers);
        let height = |transfer: &Transfer| self.rpc.wait_until_final(transfer.id(), TIMEOUT).unwrap().height.unwrap();
        transfers.iter().map(height).last().unwrap()
    }

    pub(crate) fn stage(&self, transfer: &Transfer) -> Option<Stage> {
        self.rpc.transfer_status(transfer.id()).unwrap().map(|status| status.stage)
    }
}

impl Node {
    /// Stops it. Its handle still reads its disk.
    pub(crate) fn stop(&mut self) {
        let Some((stop, task)) = self.running.take() else { return };
        drop(stop);
        assert!(RUNTIME.block_on(task).is_ok() || std::thread::panicking(), "the node failed");
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.stop();
    }
}
