//! A network is ready when the shards asked for exist and the directory has merged a microblock from each.
//! A Raft network is ready when it has a leader.

use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use sherd_client::Rpc;

use crate::{ChainStatus, Folder, Launcher, Layout, RosterStatus};

const POLL: Duration = Duration::from_millis(100);
const LEADER_POLL: Duration = Duration::from_millis(10);
/// On top of the wait for one more mining window.
const LIMIT: Duration = Duration::from_secs(60);
/// If the next window is further off than this, a live chain with too few shards has to do.
const LONGEST_WAIT_FOR_SEATS: Duration = Duration::from_secs(120);

/// Waits for the network just started in `folder`. `tell` gets the reason if that will take a while.
pub fn await_ready(folder: &Folder, launcher: &Launcher, tell: impl Fn(&str)) -> anyhow::Result<()> {
    let manifest = folder.load()?;
    let (rpc, Layout { consensus, shards: wanted, epoch_ms, .. }) = (manifest.connect()?, manifest.layout);
    if !consensus.has_idle_blocks() {
        return await_leader(folder, launcher, &rpc);
    }
    let epoch = Duration::from_millis(epoch_ms);
    let deadline = Instant::now() + LIMIT + epoch.min(LONGEST_WAIT_FOR_SEATS);
    let (mut first_height, mut told) = (None, false);
    while Instant::now() < deadline {
        launcher.pause(POLL)?;
        let logs = folder.logs();
        ensure!(folder.load()?.running().next().is_some(), "every node has stopped; see {}", logs.display());
        let Some((status, shards)) = read_status(&rpc) else { continue };
        // A resumed node shows its old chain at once, so a new block is the first sign of life.
        let is_live = status.height > *first_height.get_or_insert(status.height) && !status.syncing;
        let (has_enough, has_drawn) = (shards >= wanted.into(), status.epoch > 0);
        if is_live && has_drawn && !has_enough && !std::mem::replace(&mut told, true) {
            tell(&format!("Miners fill {shards} of {wanted} shards so far. The others get their seats next epoch."));
        }
        let is_settled = has_enough || (has_drawn && epoch > LONGEST_WAIT_FOR_SEATS);
        if is_live && is_settled && status.shards.iter().all(|shard| shard.height > 0) {
            return Ok(());
        }
    }
    bail!("the network did not get {wanted} shards running in time; see the logs in {}", folder.logs().display())
}

fn await_leader(folder: &Folder, launcher: &Launcher, rpc: &Rpc) -> anyhow::Result<()> {
    let (deadline, logs) = (Instant::now() + LIMIT, folder.logs());
    while !ChainStatus::read(rpc).is_ok_and(|status| status.leader.is_some() && !status.syncing) {
        ensure!(folder.load()?.running().next().is_some(), "every node has stopped; see {}", logs.display());
        ensure!(Instant::now() < deadline, "the members elected no leader in time; see the logs in {}", logs.display());
        launcher.pause(LEADER_POLL)?;
    }
    Ok(())
}

fn read_status(rpc: &Rpc) -> Option<(ChainStatus, usize)> {
    let status = ChainStatus::read(rpc).ok()?;
    let shards = RosterStatus::read(rpc, status.epoch).ok()?.miner_shards().len();
    Some((status, shards))
}
