//! `sherd govern`: signs for a change with a node's identity, and waits until the chain has recorded it.

mod setting;
mod state;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use clap::Subcommand;
use serde_json::json;
use sherd_client::{Rpc, RpcError};
use sherd_directory::{Approval, Change};
use sherd_node::Keys;
use sherd_primitives::{Hash, PeerId, RealCrypto, Signer};

use self::state::State;
use crate::output::Format;
use crate::rpc_option::RpcOption;
use crate::{files, identity};

const POLL: Duration = Duration::from_millis(200);
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Approve making a node a permanent member
    AddMember {
        /// The output of that node's `sherd identity`
        file: PathBuf,
        #[command(flatten)]
        approver: Approver,
    },
    /// Approve removing a member
    RemoveMember {
        /// That node, as `sherd govern list` names it
        peer_id: PeerId,
        #[command(flatten)]
        approver: Approver,
    },
    /// Approve a new value for a setting
    Set {
        /// One of epoch-reward and epoch or, except with raft, shards, shard-size and endorsement
        name: String,
        /// As that flag of `sherd genesis` takes it
        value: String,
        #[command(flatten)]
        approver: Approver,
    },
    /// Show the members, the settings, and the changes that wait for approval
    List {
        #[command(flatten)]
        rpc: RpcOption,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Args)]
struct Approver {
    /// The directory with the keys of the member that approves. Its node may be running [default: ~/.sherd/node]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    rpc: RpcOption,
    #[command(flatten)]
    format: Format,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    match args.command {
        Command::AddMember { file, approver } => {
            approve(Change::AddMember(Box::new(identity::read_member(&file)?)), approver)
        }
        Command::RemoveMember { peer_id, approver } => approve(Change::RemoveMember(peer_id), approver),
        Command::Set { name, value, approver } => approve(Change::Set(setting::parse(&name, &value)?), approver),
        Command::List { rpc, format } => {
            let state = State::read(&rpc.connect())?;
            format.report(&state, &state)
        }
    }
}

fn approve(change: Change, Approver { data, rpc, format }: Approver) -> anyhow::Result<()> {
    let (data, rpc) = (data.map_or_else(files::default_data, Ok)?, rpc.connect());
    ensure!(data.join(Keys::FILE).exists(), "{} holds no keys; give the --data of a member's node", data.display());
    let keys = Keys::load(&data)?;
    let (me, signer) = (keys.peer_id(), Signer::new(Arc::new(RealCrypto::default()), keys.voting));
    let mut state = State::read(&rpc)?;
    let domain = domain(&data, &state, &rpc)?;

    let (began, mut was_taken) = (Instant::now(), false);
    let mut refused: Option<(u64, RpcError)> = None;
    loop {
        let report = |stage, motion, text| {
            format.report(&json!({ "change": change, "stage": stage, "motion": motion }), format!("{change}: {text}"))
        };
        if let Some(motion) = state.motions.iter().find(|it| it.change == change && it.approved.contains(&me)) {
            return report(if motion.carried { "carried" } else { "waiting" }, Some(motion), state.progress(motion));
        }
        if state.enacted.as_ref() == Some(&change) {
            return report("carried", None, State::CARRIED.to_owned());
        }
        if was_taken && state.reflects(&change) {
            return report("in_effect", None, "carried, and in effect".to_owned());
        }
        // A refusal stands unless the chain moved on while the approval was on its way.
        if let Some((_, refusal)) = refused.take().filter(|(counter, _)| *counter == state.counter) {
            bail!(refusal);
        }
        ensure!(
            began.elapsed() < TIMEOUT,
            "no block has recorded the approval in a minute; see in `sherd status` whether members are missing, then run this again"
        );
        // Signing anew each time follows the counter, and outlasts a node that has dropped the approval.
        match rpc.call::<bool>("sherd_approve", [Approval::new(domain, state.counter, change.clone(), &signer)]) {
            Ok(_) => was_taken = true,
            Err(error) if error.fault().is_some() => refused = Some((state.counter, error)),
            Err(error) => return Err(error.into()),
        }
        thread::sleep(POLL);
        state = State::read(&rpc)?;
    }
}

/// What the signature must cover. A folder that holds only keys has to take the node's word for it.
fn domain(data: &Path, state: &State, rpc: &Rpc) -> anyhow::Result<Hash> {
    let (path, shown, url) = (data.join(files::GENESIS), data.display(), rpc.url());
    if !path.exists() {
        return Ok(state.domain);
    }
    let genesis = files::read_genesis(&path)?;
    let (ours, theirs) = (genesis.hash(), state.genesis_hash);
    ensure!(
        ours == theirs,
        "the node at {url} follows the network with genesis {theirs}, but {shown} belongs to {ours}; give another --rpc"
    );
    let domain = files::remembered_recovery(data, &genesis)?.hash().unwrap_or(ours);
    let name = |hash| if hash == ours { "no recovery".to_owned() } else { format!("the recovery {hash}") };
    ensure!(
        domain == state.domain,
        "the node at {url} follows {}, but {shown} follows {}; give both nodes the same --recovery",
        name(state.domain),
        name(domain)
    );
    Ok(domain)
}
