//! The directory's block. Only a final block makes a transfer final.

use serde::{Deserialize, Serialize};
use sherd_consensus::{Block, Evidence, Height, Origin};
use sherd_primitives::{BlsSignature, Hash, Member, Millis};
use sherd_shard::MicroblockId;

use crate::Claim;

/// What a light client needs of a final block.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FinalHeader {
    /// Counts from 0, the genesis block, across all epochs.
    pub height: Height,
    /// The epoch whose directory certifies it.
    pub epoch: u64,
    /// The block before, or for block 0 the genesis hash.
    pub parent: Hash,
    /// Unix time by its proposer's clock.
    pub timestamp: Millis,
    /// Who proposed it.
    pub origin: Origin,
    /// The hash of the body.
    pub body: Hash,
    /// How many transfers it makes final.
    pub transfers: u32,
    /// How many transfers are final with it.
    pub total_transfers: u64,
    /// The root of all accounts after it.
    pub state_root: Hash,
    /// The hash of all other state after it, the [`EpochState`](crate::Agenda).
    #[serde(rename = "agenda")]
    pub epoch_state: Hash,
    /// Whether it is the last block of its epoch.
    pub hands_over: bool,
    /// F7: the hash of the members that certify the next block.
    pub next_directory: Hash,
}

impl FinalHeader {
    /// The block's hash.
    pub fn hash(&self) -> Hash {
        Hash::of("sherd/final-block", self)
    }

    /// The epoch of the next block.
    pub fn next_epoch(&self) -> u64 {
        self.epoch.saturating_add(self.hands_over.into())
    }

    /// What [`FinalHeader::next_directory`] holds for these members.
    pub fn directory_hash(members: &[Member]) -> Hash {
        Hash::of("sherd/directory", &members)
    }
}

/// What a proposer chose to put in a final block.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FinalBody {
    /// E4: the proposer's share of the beacon. BLS signatures are unique, so it has no choice of value.
    pub reveal: BlsSignature,
    /// Each shard's next run of microblocks, sorted. Their deltas travel apart from the block.
    pub microblocks: Vec<MicroblockId>,
    /// Solutions to record.
    pub claims: Vec<Claim>,
    /// Members that voted twice.
    pub evidence: Vec<Evidence>,
}

impl FinalBody {
    /// The most microblocks that one block merges.
    pub const MAX_MICROBLOCKS: usize = 256;
    /// The most transfers in them. A block with all its microblocks then stays under 16 MiB.
    pub const MAX_TRANSFERS: u32 = 98_304;
    /// The most claims in one block.
    pub const MAX_CLAIMS: usize = 128;
    /// The most evidence in one block.
    pub const MAX_EVIDENCE: usize = 16;

    /// What the header commits to.
    pub fn hash(&self) -> Hash {
        Hash::of("sherd/final-body", self)
    }
}

/// A header and its body.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FinalBlock {
    /// What is hashed and certified.
    pub header: FinalHeader,
    /// What it holds.
    pub body: FinalBody,
}

impl Block for FinalBlock {
    fn hash(&self) -> Hash {
        // A swapped body must not pass for the block that a certificate names.
        if self.header.body == self.body.hash() { self.header.hash() } else { Hash::of("sherd/mismatched", self) }
    }

    fn origin(&self) -> &Origin {
        &self.header.origin
    }
}
