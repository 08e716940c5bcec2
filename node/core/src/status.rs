//! What a node says of itself.

use sherd_consensus::{Height, View};
use sherd_primitives::{Amount, Group, Histogram, Identity, Millis, PeerId};

use crate::{MinerState, Problem};

/// Running totals since the node started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counters {
    /// Transfers accepted from users.
    pub accepted: u64,
    /// Well-signed transfers refused.
    pub refused: u64,
    /// Transfers whose signatures were checked in batches.
    pub checked: u64,
    /// Transfers whose signatures were checked to endorse them (V2).
    pub endorsed: u64,
    /// Final blocks and merged microblocks that needed more than one view.
    pub view_changes: u64,
    /// Messages that no honest peer would send.
    pub forgeries: u64,
}

/// How long rounds took in this node's seats, from the proposal to the next height.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RoundTimes {
    /// In the directory, or among Raft's members.
    pub directory: Histogram,
    /// In any shard.
    pub shards: Histogram,
}

impl RoundTimes {
    pub(crate) fn record(&mut self, group: Group, round: Millis) {
        if group == Group::Directory { &mut self.directory } else { &mut self.shards }.record(round);
    }
}

/// One committee that this node sits in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SeatStatus {
    /// The committee.
    pub group: Group,
    /// This node's weight in it.
    pub seats: u32,
    /// The height being decided.
    pub height: Height,
    /// The view it is in, or asks for, or Raft's term.
    pub view: View,
    /// That view's leader. Raft has none during an election.
    pub leader: Option<PeerId>,
}

/// A node at one moment.
#[derive(Debug, Clone)]
pub struct Status {
    /// Its keys and reward address.
    pub identity: Identity,
    /// The last final block it applied.
    pub height: Height,
    /// How long ago that was, or since the start if it has applied none.
    pub last_block_age: Millis,
    /// Raft's leader, while there are signs that it still leads.
    pub leader: Option<PeerId>,
    /// How long ago Raft's leader last showed that this chain is the latest. An idle Raft network makes no blocks.
    pub leader_age: Option<Millis>,
    /// Whether it knows itself to be well behind.
    pub syncing: bool,
    /// Chunks held and chunks in all, while it downloads a snapshot.
    pub snapshot_progress: Option<(u32, u32)>,
    /// The connected peers.
    pub peers: Vec<PeerId>,
    /// Its seats this epoch.
    pub seats: Vec<SeatStatus>,
    /// What its miner is doing, or why it won nothing.
    pub miner: MinerState,
    /// What its key was paid, in the blocks that it applied.
    pub earned: Amount,
    /// Transfers it accepted that are not final yet.
    pub entry_pending: usize,
    /// Transfers in its shards' pools.
    pub shard_pending: usize,
    /// Bytes of messages that came early.
    pub held_bytes: usize,
    /// How far its clock is ahead of the chain's, when that is too far to be delay.
    pub clock_skew: Option<i64>,
    /// What is wrong with the network, the worst first.
    pub problems: Vec<Problem>,
    /// Totals.
    pub counters: Counters,
    /// Its rounds.
    pub round_times: RoundTimes,
    /// How long the transfers that it accepted took to be final.
    pub times_to_final: Histogram,
}
