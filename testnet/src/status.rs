//! What the launcher reads from a running node.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sherd_client::{Rpc, RpcError};
use sherd_directory::EpochPhase;
use sherd_primitives::PeerId;

/// A frozen node must not freeze the commands that watch it.
pub(crate) const POLL_TIMEOUT: Duration = Duration::from_secs(3);

/// The part of `sherd_status` that describes the chain.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ChainStatus {
    /// The last final block.
    pub height: u64,
    /// The epoch.
    pub epoch: u64,
    /// The part of it that the chain is in.
    pub phase: EpochPhase,
    /// Whether the node is still catching up.
    pub syncing: bool,
    /// Final transfers since genesis.
    pub total_transfers: u64,
    /// The age of the last final block.
    pub last_block_age_ms: u64,
    /// Raft's leader, while the node hears of one.
    #[serde(default)]
    pub leader: Option<PeerId>,
    /// The committees that make microblocks.
    pub shards: Vec<ShardStatus>,
    /// What is wrong now.
    pub problems: Vec<ProblemStatus>,
}

/// Something that a node finds wrong.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProblemStatus {
    /// Its name, such as `halted`.
    pub kind: String,
    /// What it is, and what would end it.
    pub message: String,
    /// The members that it is about.
    pub missing: Vec<PeerId>,
}

/// How far one shard is merged in this epoch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ShardStatus {
    /// Its index.
    pub shard: u16,
    /// Its last merged microblock, or 0.
    pub height: u64,
    /// Its merged transfers.
    pub transfers: u64,
    /// Who proposes its next microblock.
    pub leader: PeerId,
}

/// The result of `sherd_getRoster`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RosterStatus {
    /// The epoch.
    pub epoch: u64,
    /// The directory's members.
    pub directory: Vec<RosterMember>,
    /// Each shard's members, after any replacement.
    pub shards: Vec<Vec<RosterMember>>,
    /// Each shard's term: how often its members were replaced this epoch.
    pub terms: Vec<u32>,
    /// Whether there are too few miners for a shard of their own.
    pub directory_serves_as_shard: bool,
}

/// A member of a committee.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RosterMember {
    /// Who it is.
    pub peer_id: PeerId,
    /// Its weight.
    pub seats: u32,
}

impl ChainStatus {
    /// Asks a node.
    pub fn read(rpc: &Rpc) -> Result<Self, RpcError> {
        rpc.call("sherd_status", ())
    }
}

impl RosterStatus {
    /// Asks a node for those of an epoch.
    pub fn read(rpc: &Rpc, epoch: u64) -> Result<Self, RpcError> {
        rpc.call("sherd_getRoster", [epoch])
    }

    /// The shards that miners fill.
    pub fn miner_shards(&self) -> &[Vec<RosterMember>] {
        if self.directory_serves_as_shard { &[] } else { &self.shards }
    }
}
