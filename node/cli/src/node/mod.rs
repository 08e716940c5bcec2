//! `sherd node`: one node, from its flags to a clean stop or an exit that names the cause.

mod join;
mod log;
mod options;
mod peers;
mod process;

use std::fs::DirBuilder;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, anyhow, ensure};
use sherd_directory::Profile;
use sherd_network::Multiaddr;
use sherd_node::{DEFAULT_PEER_PORT, DataLock, Endpoints, Keys, Settings};
use sherd_testnet::{DEFAULT_RPC_PORT, refuse_mining_flags};
use tokio::runtime::{Builder, Runtime};

use self::join::Joined;
use self::log::Log;
use self::options::{LogFormat, Options};
use self::peers::Peers;
use crate::{files, output, signals};

/// How long calls that are under way may hold up the exit.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(5);
const DELETION_POLL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A TOML file whose keys are the names of these flags. Flags win
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(Args { config, options: flags }: Args) -> anyhow::Result<()> {
    let file = config.as_deref().map(Options::read).transpose();
    let format = flags.log_format.or_else(|| file.as_ref().ok()?.as_ref()?.log_format);
    let log = Log::start(format.unwrap_or(LogFormat::Text), io::stderr()).context("cannot start the log")?;
    process::end_on_any_panic(log.clone());
    let outcome = log.subscribe().and(file).and_then(|file| run_node(file.into_iter().fold(flags, Options::or)));
    if let Err(error) = &outcome {
        log.fatal(&format!("{error:#}"));
    }
    log.flush();
    outcome.map_err(|_| output::Logged.into())
}

fn run_node(options: Options) -> anyhow::Result<()> {
    process::raise_file_limit().context("cannot raise the limit on open files")?;

    let data = options.data.clone().map_or_else(files::default_data, Ok)?;
    let joined = Joined::find(options.join.as_ref(), options.recovery.as_deref(), &data)?;
    refuse_mining_flags(joined.genesis.consensus, &[("--mine", options.mine == Some(true))])?;
    let claim = DirBuilder::new().recursive(true).mode(0o700).create(&data).and_then(|()| DataLock::take(&data));
    let mut lock = claim.with_context(|| format!("cannot use {}", data.display()))?;
    // Users get threads of their own, so that no flood of calls delays a vote on its way to the socket.
    let (network, users) = (runtime("network")?, runtime("http")?);
    let outcome = network.block_on(serve(options, &data, joined, &mut lock, &users));
    users.shutdown_timeout(SHUTDOWN_LIMIT);
    network.shutdown_timeout(SHUTDOWN_LIMIT);
    outcome.inspect(|()| tracing::info!("stopped"))
}

/// Where the node with this data directory would look for peers: its bootnodes, and those that it last met.
pub(crate) fn known_peers(data: &Path) -> anyhow::Result<Vec<Multiaddr>> {
    Ok([Joined::find(None, None, data)?.bootnodes()?, Peers::load(data).addresses].concat())
}

async fn serve(
    options: Options,
    data: &Path,
    joined: Joined,
    lock: &mut DataLock,
    users: &Runtime,
) -> anyhow::Result<()> {
    let stop = signals::stop_request()?;
    process::survive_oversized_writes()?;
    let host = options.rpc_host.unwrap_or(Ipv4Addr::LOCALHOST.into());
    let port = options.rpc_port.unwrap_or_else(|| default_port("JSON-RPC", host, DEFAULT_RPC_PORT));
    let listener = users.spawn(sherd_rpc::bind(SocketAddr::new(host, port))).await??;

    let key_folder = options.keys.clone().unwrap_or_else(|| data.to_owned());
    let mut settings = settings(options, data, &joined, Keys::load_or_create(&key_folder)?)?;
    let peers = Peers::load(data);
    settings.bootnodes.extend_from_slice(&peers.addresses);
    log_startup(&settings, &key_folder);
    let node = sherd_node::start(settings).await?;
    joined.remember(data)?;
    users.spawn(peers.follow(node.handle().network().clone()));
    let addresses: Vec<_> = node.handle().network().addresses().iter().map(Multiaddr::to_string).collect();
    let rpc = listener.address();
    users.spawn(listener.serve(node.handle().clone()));

    tracing::info!("peers can dial {}", addresses.join(", "));
    let reachable = if host.is_unspecified() { SocketAddr::from((Ipv4Addr::LOCALHOST, rpc.port())) } else { rpc };
    tracing::info!("serving JSON-RPC on {rpc}; follow this node with `sherd status --rpc http://{reachable}`");
    let endpoints = Endpoints { pid: std::process::id(), rpc: reachable, addresses };
    lock.announce(&endpoints).with_context(|| format!("cannot write to {}", data.display()))?;
    let stop_or_deletion = async {
        tokio::select! {
            () = stop => {}
            () = deletion(lock) => {}
        }
    };
    let outcome = node.run_until(stop_or_deletion).await;
    ensure!(!lock.is_deleted(), "the node stopped: its data directory, {}, was deleted", data.display());
    outcome.map_err(|cause| anyhow!("the node stopped: {cause}"))
}

/// Writes to deleted files succeed, so a node would go on voting with nothing saved and nobody able to find it.
async fn deletion(lock: &DataLock) {
    while !lock.is_deleted() {
        tokio::time::sleep(DELETION_POLL).await;
    }
}

fn settings(mut options: Options, data: &Path, joined: &Joined, keys: Keys) -> anyhow::Result<Settings> {
    if options.listen.is_empty() {
        // A local network's accounts have keys that everyone knows.
        let host = if joined.genesis.profile == Profile::Local { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED };
        let port = default_port("peer", host.into(), DEFAULT_PEER_PORT);
        options.listen.push(format!("/ip4/{host}/tcp/{port}").parse()?);
    }
    options.bootnode.extend(joined.bootnodes()?);
    Ok(Settings {
        data: data.to_owned(),
        genesis: joined.genesis.clone(),
        keys,
        reward_to: options.reward_to,
        mining_threads: if options.mine == Some(true) { options.threads.map_or_else(cores, usize::from) } else { 0 },
        lookup: options.lookup == Some(true),
        keep_epochs: options.keep_epochs,
        checkpoint: options.checkpoint,
        recovery: joined.recovery.clone(),
        listen: options.listen,
        external: options.external_address,
        bootnodes: options.bootnode,
        limits: Default::default(),
    })
}

/// Says what the node is about to do, and for whom.
fn log_startup(settings: &Settings, key_folder: &Path) {
    let Settings { data, genesis, keys, .. } = settings;
    tracing::info!("sherd {} as {}, with data in {}", env!("CARGO_PKG_VERSION"), keys.peer_id(), data.display());
    tracing::info!("on chain {} with genesis {}", genesis.transfers.chain_id, genesis.hash());
    if let Some(hash) = settings.recovery.hash() {
        tracing::info!("following the recovery {hash}, and meeting only peers that do too");
    }
    let key_file = key_folder.join(Keys::REWARD_FILE);
    let own_account = || format!("{}, whose key is in {}", keys.reward_address.to_bech32(), key_file.display());
    let payee = settings.reward_to.map_or_else(own_account, |address| address.to_bech32());
    match settings.mining_threads {
        _ if !genesis.consensus.has_mining() => {
            let kept = if settings.lookup { "every transfer" } else { "recent blocks" };
            tracing::info!("the members order this chain by {}; keeping {kept}", genesis.consensus);
        }
        0 if settings.lookup => tracing::info!("keeping every transfer, and not mining"),
        0 => tracing::info!("following the chain; add --mine to win seats"),
        1 => tracing::info!("mining on 1 thread; rewards go to {payee}"),
        threads => tracing::info!("mining on {threads} threads; rewards go to {payee}"),
    }
}

/// A second node on one machine steps aside from a port that nobody asked for.
fn default_port(purpose: &str, host: IpAddr, port: u16) -> u16 {
    if TcpListener::bind((host, port)).is_ok() {
        return port;
    }
    tracing::info!("the usual {purpose} port, {port}, is not free, so this node takes another");
    0
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// These threads only move bytes, so they are few: the cores are for checking signatures.
fn runtime(name: &str) -> io::Result<Runtime> {
    Builder::new_multi_thread().thread_name(name).worker_threads((cores() / 4).clamp(1, 4)).enable_all().build()
}
