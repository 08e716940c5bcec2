//! Everything that changes a local network. Each change is in `network.json` before the next command gets the lock.

use std::ffi::OsString;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde::de::IgnoredAny;
use sherd_client::Call;
use sherd_directory::{Allocation, Genesis};
use sherd_node::Keys;
use sherd_primitives::{AccountKey, Address, Amount, Crypto, Form, Hash, RealCrypto, TransferRules};

use crate::accounts::{allocations, well_known_keys};
use crate::layout::MAX_NODES;
use crate::process::{self, Stop};
use crate::{DEFAULT_RPC_PORT, Folder, FundedAccount, Launcher, Layout, Manifest, NodeEntry, UpOptions};

const LOOKUP: &str = "lookup";
/// How many nodes a starting one dials, and how many the manifest offers to outsiders.
const BOOTNODES: usize = 16;
const FUND_LIMIT: Duration = Duration::from_secs(60);

/// A local network that no other command changes until this is dropped.
pub struct Testnet {
    folder: Folder,
    manifest: Manifest,
    _lock: File,
}

impl Testnet {
    /// Opens the network in `folder`.
    pub fn open(folder: &Folder) -> anyhow::Result<Self> {
        let lock = folder.lock()?;
        Ok(Self { folder: folder.clone(), manifest: folder.load()?, _lock: lock })
    }

    /// Makes a network in `folder`, or opens the one that is there if it is stopped and fits `options`.
    pub fn prepare(folder: &Folder, options: &UpOptions) -> anyhow::Result<Self> {
        let accounts = allocations(&options.accounts)?;
        if !folder.has_network() {
            // What can be refused is refused before anything is written.
            Layout::new(options)?;
            check_rpc_port(options.rpc_port.unwrap_or(DEFAULT_RPC_PORT))?;
        }
        folder.adopt()?;
        let lock = folder.lock()?;
        let mut manifest =
            if folder.has_network() { folder.load()? } else { create(folder, Layout::new(options)?, accounts)? };
        let path = folder.path().display();
        if let Some((made, given)) = manifest.layout.conflict(options) {
            bail!(
                "the testnet in {path} was made with {made}, not {given}; drop the flag, give another --dir, \
                 or delete it with `sherd testnet reset`"
            );
        }
        check_accounts(folder, &options.accounts)?;
        ensure!(
            manifest.running().next().is_none(),
            "the testnet in {path} is already running; see it with `sherd testnet status`, revive a node with \
             `start`, or stop it with `down`"
        );
        manifest.rpc_port = options.rpc_port.unwrap_or(manifest.rpc_port);
        Ok(Self { folder: folder.clone(), manifest, _lock: lock })
    }

    /// Starts every node, or leaves none running.
    ///
    /// The founders come last. Their first block opens the first mining window, which no miner should miss.
    pub fn start_all(&mut self, launcher: &Launcher) -> anyhow::Result<()> {
        let mut order: Vec<_> = (0..self.manifest.nodes.len()).collect();
        order.sort_by_key(|&at| (!self.manifest.nodes[at].lookup, at < self.manifest.layout.directory_size.into()));
        let started = order.into_iter().try_for_each(|at| self.launch(at, launcher));
        if started.is_err() {
            stop_all(&self.folder)?;
        }
        started
    }

    /// Starts a node, unless it runs already.
    pub fn start(&mut self, name: &str, launcher: &Launcher) -> anyhow::Result<&NodeEntry> {
        let at = self.manifest.find(name)?;
        if self.manifest.nodes[at].pid.is_none() {
            self.launch(at, launcher)?;
        }
        self.folder.save(&self.manifest)?;
        Ok(&self.manifest.nodes[at])
    }

    /// Stops a node, if it runs.
    pub fn stop(&mut self, name: &str, how: Stop) -> anyhow::Result<&NodeEntry> {
        let at = self.manifest.find(name)?;
        process::stop(&self.folder, &[self.manifest.nodes[at].name.clone()], how)?;
        self.manifest.nodes[at].pid = None;
        self.folder.save(&self.manifest)?;
        Ok(&self.manifest.nodes[at])
    }

    /// Starts a new node. A miner seeks a seat in the next window, and a named member must be voted in.
    pub fn add_node(&mut self, launcher: &Launcher) -> anyhow::Result<&NodeEntry> {
        self.manifest.connect()?;
        let number = self.manifest.nodes.len();
        ensure!(number < MAX_NODES as usize, "a local network has at most {MAX_NODES} nodes");
        let name = format!("node-{number}");
        self.manifest.nodes.push(new_node(&self.folder, &name)?.0);
        self.start(&name, launcher)
    }

    /// Pays from the last funded account. Returns the transfer's id, and its block once it is final.
    pub fn fund(self, to: Address, amount: Amount) -> anyhow::Result<(Hash, Option<u64>)> {
        let faucet = self.manifest.accounts.last().context("network.json lists no account")?;
        let (key, rpc) = (AccountKey::from_bytes(faucet.private_key.0)?, self.manifest.connect()?);
        let rules = TransferRules::new(self.manifest.chain_id);
        let transfer = key.pay(Form::Zilliqa, to, amount, rpc.next_nonce(faucet.address)?, &rules)?;
        let held = rpc.balance(faucet.address)?;
        ensure!(held >= transfer.upfront(), "the funding account holds {held} coins; ask for less");
        rpc.send::<IgnoredAny>(&Call::submit(&transfer))?;
        // The nonce is taken, so the next command may have the lock.
        drop(self);
        let id = transfer.id();
        let status = rpc.wait_until_final(id, FUND_LIMIT).map_err(|late| anyhow::anyhow!("transfer {id} {late}"))?;
        Ok((id, status.height))
    }

    /// What the network was made with.
    pub fn layout(&self) -> Layout {
        self.manifest.layout
    }

    /// Writes down which nodes still run.
    pub fn refresh(self) -> anyhow::Result<Manifest> {
        self.folder.save(&self.manifest)?;
        Ok(self.manifest)
    }

    /// Stops every node and keeps the data. Returns how many ran.
    pub fn down(folder: &Folder) -> anyhow::Result<usize> {
        let _lock = folder.lock()?;
        stop_all(folder)
    }

    /// Stops every node and deletes the network.
    pub fn reset(folder: &Folder) -> anyhow::Result<()> {
        let _lock = folder.lock()?;
        process::stop(folder, &folder.node_names()?, Stop::Kill)?;
        folder.erase().with_context(|| format!("cannot delete the testnet in {}", folder.path().display()))
    }

    fn launch(&mut self, at: usize, launcher: &Launcher) -> anyhow::Result<()> {
        let endpoints =
            launcher.start(&self.folder, &self.manifest.nodes[at], self.flags(&self.manifest.nodes[at])?)?;
        let Manifest { nodes, rpc, bootnodes, .. } = &mut self.manifest;
        let node = &mut nodes[at];
        // A node whose folder was deleted comes back with new keys.
        node.peer_id = Keys::load_or_create(&node.data)?.peer_id();
        node.pid = Some(endpoints.pid.cast_signed());
        node.rpc = Some(format!("http://{}", endpoints.rpc));
        node.address = endpoints.addresses.into_iter().next();
        if node.lookup {
            rpc.clone_from(&node.rpc);
        }
        *bootnodes = nodes.iter().filter_map(|node| node.address.clone()).take(BOOTNODES).collect();
        self.folder.save(&self.manifest)
    }

    fn flags(&self, node: &NodeEntry) -> anyhow::Result<Vec<OsString>> {
        let rpc_port = match self.manifest.rpc_port {
            port @ 1.. if node.lookup => check_rpc_port(port)?,
            _ => same_port_or_any(node.rpc.as_ref().and_then(|url| url.rsplit(':').next())),
        };
        let peer_port = same_port_or_any(node.address.as_ref().and_then(|address| address.split('/').nth(4)));
        let mut flags = vec![format!("--rpc-port={rpc_port}"), format!("--listen=/ip4/127.0.0.1/tcp/{peer_port}")];
        let role: &[&str] = match (node.lookup, self.manifest.layout.consensus.has_mining()) {
            (true, _) => &["--lookup"],
            (false, true) => &["--mine", "--threads=1"],
            (false, false) => &[],
        };
        flags.extend(role.iter().map(ToString::to_string));
        // Only running nodes are named: a stopped one's port may be another network's by now.
        let peers = self.manifest.running().filter_map(|peer| peer.address.as_ref());
        flags.extend(peers.take(BOOTNODES).map(|address| format!("--bootnode={address}")));
        let paths = ["--data".into(), node.data.clone().into(), "--join".into(), self.manifest.genesis.clone().into()];
        Ok(paths.into_iter().chain(flags.into_iter().map(OsString::from)).collect())
    }
}

fn create(folder: &Folder, layout: Layout, accounts: Vec<Allocation>) -> anyhow::Result<Manifest> {
    let names = (1..=layout.other_nodes()).map(|number| format!("node-{number}")).chain([LOOKUP.to_owned()]);
    let (nodes, keys): (Vec<_>, Vec<_>) = names.map(|name| new_node(folder, &name)).collect::<anyhow::Result<_>>()?;
    let crypto: Arc<dyn Crypto> = Arc::new(RealCrypto::default());
    let founders = keys[..layout.directory_size.into()].iter().map(|keys| keys.founder(crypto.clone(), None));
    let genesis = layout.genesis(founders.collect(), accounts)?;
    genesis.validate(&*crypto)?;
    let manifest = Manifest {
        version: Manifest::VERSION,
        chain_id: genesis.transfers.chain_id,
        eth_chain_id: genesis.transfers.eth_chain_id(),
        rpc: None,
        rpc_port: DEFAULT_RPC_PORT,
        genesis: folder.genesis(),
        bootnodes: Vec::new(),
        layout,
        accounts: well_known_keys().map(FundedAccount::of).collect(),
        nodes,
    };
    folder.save_genesis(&genesis.to_json())?;
    folder.save(&manifest)?;
    Ok(manifest)
}

/// A network that is resumed must have started with the accounts that are `asked` for.
fn check_accounts(folder: &Folder, asked: &[Allocation]) -> anyhow::Result<()> {
    if asked.is_empty() {
        return Ok(());
    }
    let genesis: Genesis = serde_json::from_slice(&fs::read(folder.genesis())?)?;
    if let Some(Allocation { address, balance }) = asked.iter().find(|account| !genesis.accounts.contains(account)) {
        bail!(
            "the testnet in {} was made without --account {address}={balance}; drop the flag and use \
             `sherd testnet fund`, or delete it with `sherd testnet reset`",
            folder.path().display()
        );
    }
    Ok(())
}

fn new_node(folder: &Folder, name: &str) -> anyhow::Result<(NodeEntry, Keys)> {
    let (data, log) = (folder.data_of(name), folder.log_of(name));
    let keys = Keys::load_or_create(&data)?;
    let (peer_id, lookup) = (keys.peer_id(), name == LOOKUP);
    Ok((NodeEntry { name: name.to_owned(), peer_id, lookup, pid: None, rpc: None, address: None, data, log }, keys))
}

/// Works from the folders, so that a damaged manifest leaves no process behind.
fn stop_all(folder: &Folder) -> anyhow::Result<usize> {
    let stopped = process::stop(folder, &folder.node_names()?, Stop::Cleanly)?;
    if let Ok(manifest) = folder.load() {
        folder.save(&manifest)?;
    }
    Ok(stopped)
}

fn check_rpc_port(port: u16) -> anyhow::Result<u16> {
    match TcpListener::bind((Ipv4Addr::LOCALHOST, port)) {
        Ok(_) => Ok(port),
        Err(cause) => bail!("cannot serve JSON-RPC on port {port} ({cause}); free it, or give another --rpc-port"),
    }
}

/// A node keeps its ports across restarts, for the scripts and outside nodes that know them, unless they were taken.
fn same_port_or_any(port: Option<&str>) -> u16 {
    let is_free = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
    port.and_then(|port| port.parse().ok()).filter(is_free).unwrap_or(0)
}
