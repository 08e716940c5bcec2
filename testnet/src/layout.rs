//! The shape of a local network, and the genesis that gives it that shape. Once made, it never changes.

use std::time::Duration;

use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};
use sherd_directory::{Allocation, Consensus, EndorsementPolicy, Founder, Genesis, Profile, Seating, Timing};
use sherd_pow::Difficulty;
use sherd_primitives::{Amount, Millis, TransferRules};

use crate::create2_factory;

/// The most processes in one local network.
pub(crate) const MAX_NODES: u32 = 128;
pub(crate) const CHAIN_ID: u16 = 909;
/// A few milliseconds of one core, so that every miner wins its seat even on a busy machine.
const DIFFICULTY: Difficulty = Difficulty(50_000);
const EPOCH_REWARD: Amount = Amount::coins(1_000);

/// What the user asked for. The rest is as it was, or the default for a new network.
#[derive(Debug, Clone, Default)]
pub struct UpOptions {
    /// More accounts that start with coins.
    pub accounts: Vec<Allocation>,
    /// See [`Layout::consensus`].
    pub consensus: Option<Consensus>,
    /// See [`Layout::shards`].
    pub shards: Option<u16>,
    /// See [`Layout::shard_size`].
    pub shard_size: Option<u16>,
    /// See [`Layout::directory_size`].
    pub directory_size: Option<u16>,
    /// See [`Layout::epoch_ms`].
    pub epoch: Option<Duration>,
    /// See [`Layout::endorsement`].
    pub endorsement: Option<EndorsementPolicy>,
    /// The lookup node's port, or 0 for any. Unlike the rest, it may change from run to run.
    pub rpc_port: Option<u16>,
}

/// The sizes and pace of a local network.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Layout {
    /// How its blocks are ordered.
    #[serde(default)]
    pub consensus: Consensus,
    /// How many shards its first miners fill. With none, the directory is the only shard.
    pub shards: u16,
    /// The fewest seats in a shard.
    pub shard_size: u16,
    /// The seats in the directory.
    pub directory_size: u16,
    /// From one hand-over to the next.
    pub epoch_ms: Millis,
    /// Who must vouch for a microblock.
    #[serde(default)]
    pub endorsement: EndorsementPolicy,
}

impl Layout {
    pub(crate) fn new(options: &UpOptions) -> anyhow::Result<Self> {
        let consensus = options.consensus.unwrap_or_default();
        let given = [
            ("--shards", options.shards.is_some_and(|shards| shards > 0)),
            ("--shard-size", options.shard_size.is_some()),
            ("--endorsement", options.endorsement.is_some()),
        ];
        refuse_mining_flags(consensus, &given)?;
        // Raft's hand-overs have nothing to show, and each costs an election.
        let (shards, directory_size, epoch_minutes) = if consensus.has_mining() { (2, 4, 1) } else { (0, 3, 5) };
        let layout = Self {
            consensus,
            shards: options.shards.unwrap_or(shards),
            shard_size: options.shard_size.unwrap_or(4),
            directory_size: options.directory_size.unwrap_or(directory_size),
            epoch_ms: epoch_ms(options.epoch.unwrap_or(Duration::from_mins(epoch_minutes)))?,
            endorsement: options.endorsement.unwrap_or_default(),
        };
        ensure!(u64::from(layout.shards) <= Genesis::MAX_SHARDS, "--shards must be at most {}", Genesis::MAX_SHARDS);
        ensure!((1..MAX_NODES).contains(&layout.shard_size.into()), "--shard-size must be from 1 to {}", MAX_NODES - 1);
        ensure!(layout.directory_size > 0, "--directory-size must be at least 1");
        let nodes = layout.miners() + 1;
        ensure!(
            nodes <= MAX_NODES,
            "that takes {nodes} processes, and a local network has at most {MAX_NODES}; ask for {}",
            if consensus.has_mining() { "fewer or smaller shards" } else { "fewer members" }
        );
        Ok(layout)
    }

    /// Founders included, since directory members rotate into shards.
    pub(crate) fn miners(&self) -> u32 {
        u32::from(self.directory_size) + u32::from(self.shards) * u32::from(self.shard_size)
    }

    /// How many nodes it starts with beside the lookup. O1: a single Raft member is the lookup itself.
    pub(crate) fn other_nodes(&self) -> u32 {
        if self.consensus.has_mining() || self.directory_size > 1 { self.miners() } else { 0 }
    }

    /// The first option that this network cannot meet: the flag that made it, and the one given now.
    pub(crate) fn conflict(&self, options: &UpOptions) -> Option<(String, String)> {
        fn differs<T: PartialEq + ToString>(flag: &str, made: T, given: Option<T>) -> Option<(String, String)> {
            given
                .filter(|given| *given != made)
                .map(|given| (format!("{flag} {}", made.to_string()), given.to_string()))
        }
        let epoch = humantime::Duration::from(Duration::from_millis(self.epoch_ms));
        differs("--consensus", self.consensus, options.consensus)
            .or_else(|| differs("--shards", self.shards, options.shards))
            .or_else(|| differs("--shard-size", self.shard_size, options.shard_size))
            .or_else(|| differs("--directory-size", self.directory_size, options.directory_size))
            .or_else(|| differs("--epoch", epoch, options.epoch.map(Into::into)))
            .or_else(|| differs("--endorsement", self.endorsement, options.endorsement))
    }

    pub(crate) fn genesis(&self, founders: Vec<Founder>, accounts: Vec<Allocation>) -> anyhow::Result<Genesis> {
        let has_mining = self.consensus.has_mining();
        Ok(Genesis {
            version: Genesis::VERSION,
            consensus: self.consensus,
            profile: Profile::Local,
            created_ms: crate::now_ms()?,
            transfers: TransferRules::new(CHAIN_ID),
            timing: Timing::for_epoch(self.epoch_ms, Profile::Local),
            // There is room for every miner that can be added, so the shard count follows the miners.
            seating: Seating {
                min_shard_size: self.shard_size.into(),
                max_shards: Genesis::MAX_SHARDS as u16,
                wanted_seats: MAX_NODES,
                max_seats: MAX_NODES,
                first_difficulty: DIFFICULTY,
                min_difficulty: DIFFICULTY,
            },
            endorsement: Some(self.endorsement),
            open_seats: None,
            epoch_reward: if has_mining { EPOCH_REWARD } else { Amount::ZERO },
            founders: founders.into_iter().map(|founder| Founder { permanent: !has_mining, ..founder }).collect(),
            contracts: vec![create2_factory::deployment()],
            accounts,
            bootnodes: Vec::new(),
        })
    }
}

/// Refuses the first of `flags` that was given, if the network has neither mining nor shards.
pub fn refuse_mining_flags(consensus: Consensus, flags: &[(&str, bool)]) -> anyhow::Result<()> {
    match flags.iter().find(|(_, is_given)| *is_given && !consensus.has_mining()) {
        Some((flag, _)) => bail!("a {consensus} network has no mining and no shards; drop {flag}"),
        None => Ok(()),
    }
}

/// Checks the `--epoch` of a new network.
pub(crate) fn epoch_ms(epoch: Duration) -> anyhow::Result<Millis> {
    let allowed = Duration::from_secs(2)..=Duration::from_hours(30 * 24);
    ensure!(allowed.contains(&epoch), "--epoch must be from 2s to 30d");
    Ok(epoch.as_millis().try_into()?)
}
