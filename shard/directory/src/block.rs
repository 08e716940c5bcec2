//! The directory's block. Only a final block makes a transfer final.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sherd_consensus::raft::Position;
use sherd_consensus::{Block, Certificate, Certified, Evidence, Height, Origin};
use sherd_contracts::Leaves;
use sherd_primitives::{BlsSignature, Hash, Member, Millis, RulesVersion, extended};
use sherd_shard::{Delta, Microblock, MicroblockId};

use crate::{Approval, Attestations, CallSummary, Claim};

/// Above any real height, time or count. Refusing the rest keeps every sum of them from overflowing.
pub(crate) const MAX_COUNT: u64 = 1 << 56;

/// What a light client needs of a final block.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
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
    /// The root of all accounts, storage and code after it.
    pub state_root: Hash,
    /// The hash of all other state after it, the [`EpochState`](crate::EpochState).
    #[serde(rename = "agenda")]
    pub epoch_state: Hash,
    /// Whether it is the last block of its epoch.
    pub hands_over: bool,
    /// F7: the hash of the members that certify the next block.
    pub next_directory: Hash,
    /// U1: the rules that it was made under.
    #[serde(default)]
    pub rules: RulesVersion,
    /// Those of the next block. Only a hand-over changes them.
    #[serde(default)]
    pub next_rules: RulesVersion,
    /// R6: the hash of the last restart block before it.
    #[serde(default)]
    pub recovery: Option<Hash>,
    /// Whether it is one itself.
    #[serde(default)]
    pub restarts: bool,
    /// X5: what its calls did, if it has any.
    #[serde(default)]
    pub calls: Option<CallSummary>,
}

extended!(FinalHeader {
    height, epoch, parent, timestamp, origin, body, transfers, total_transfers, state_root, epoch_state, hands_over,
    next_directory
} + { rules, next_rules, recovery, restarts, calls });

impl FinalHeader {
    /// The block's hash.
    pub fn hash(&self) -> Hash {
        Hash::of("sherd/final-block", self)
    }

    /// Whether some chain could have it. A captured directory can certify any other.
    pub(crate) fn is_well_formed(&self) -> bool {
        [self.height, self.epoch, self.timestamp, self.total_transfers].iter().all(|&count| count < MAX_COUNT)
            && self.calls.is_none_or(|calls| calls.count <= self.transfers && calls.gas_used <= FinalBody::MAX_GAS)
            && (self.hands_over || !self.restarts)
            && (self.next_rules == self.rules || (self.hands_over && self.next_rules > self.rules))
    }

    /// Whether these are the changes that go with this block: its calls', unless it has none or they are too large.
    pub fn carries(&self, changes: Option<&Leaves>) -> bool {
        self.calls.filter(|calls| calls.carries_changes).map(|calls| calls.changes) == changes.map(Leaves::hash)
    }

    /// The recovery that the next block is under.
    pub fn next_recovery(&self) -> Option<Hash> {
        if self.restarts { Some(self.hash()) } else { self.recovery }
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
#[serde(remote = "Self")]
pub struct FinalBody {
    /// E4: the proposer's share of the beacon. BLS signatures are unique, so it has no choice of value.
    pub reveal: BlsSignature,
    /// Each shard's next run of microblocks, sorted. Their deltas travel apart from the block.
    pub microblocks: Vec<MicroblockId>,
    /// Solutions to record.
    pub claims: Vec<Claim>,
    /// Members that voted twice.
    pub evidence: Vec<Evidence>,
    /// U2: the latest rules that its proposer knows.
    pub signal: RulesVersion,
    /// V1, R2: the endorsements of its microblocks, and answers to accusations.
    pub attestations: Attestations,
    /// R2: the shards that an entry node says have stopped.
    pub accuses: Vec<u16>,
    /// Its proposer has waited for the answers to every accusation made up to this height.
    pub waited_for: Height,
    /// R5: approvals to record.
    pub approvals: Vec<Approval>,
    /// O5: its place in Raft's log.
    pub position: Option<Position>,
    /// F8: the microblocks that travel with it, in its order, each with a certificate that the directory has checked.
    pub carried: Vec<(MicroblockId, Certificate)>,
}

extended!(FinalBody { reveal, microblocks, claims, evidence } + { signal, attestations, accuses, waited_for, approvals, position, carried });

impl FinalBody {
    /// The most microblocks that one block merges.
    pub const MAX_MICROBLOCKS: usize = 256;
    /// The most transfers in them.
    pub const MAX_TRANSFERS: u32 = 98_304;
    /// The most [bytes](Delta::bytes) in their deltas, which implies that. A block with all its parts stays under 16 MiB.
    pub const MAX_BYTES: usize = Self::MAX_TRANSFERS as usize * Delta::TRANSFER_BYTES;
    /// X7: the most gas that their calls declare.
    pub const MAX_GAS: u64 = 2 * Delta::MAX_GAS;
    /// F8: the most bytes of microblocks that travel with one block.
    pub const MAX_CARRIED_BYTES: usize = 512 << 10;
    /// The most claims in one block.
    pub const MAX_CLAIMS: usize = 128;
    /// The most evidence in one block.
    pub const MAX_EVIDENCE: usize = 16;
    /// The most approvals in one block.
    pub const MAX_APPROVALS: usize = 16;

    /// Whether one block can merge that many microblocks, with that many bytes and that much gas in all.
    pub(crate) fn holds(microblocks: usize, bytes: usize, gas: u64) -> bool {
        microblocks <= Self::MAX_MICROBLOCKS && bytes <= Self::MAX_BYTES && gas <= Self::MAX_GAS
    }

    /// A body that holds nothing but what every block must.
    pub fn empty(reveal: BlsSignature, signal: RulesVersion) -> Self {
        let (microblocks, claims, evidence, attestations, accuses, approvals, position) = Default::default();
        Self {
            reveal,
            microblocks,
            claims,
            evidence,
            signal,
            attestations,
            accuses,
            waited_for: 0,
            approvals,
            position,
            carried: Vec::new(),
        }
    }

    /// The body of a block that nobody proposes: the first, or a restart.
    pub(crate) fn uncertified(rules: RulesVersion) -> Self {
        Self::empty(BlsSignature([0; 48]), rules)
    }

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

/// A final block with everything needed to apply it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FullBlock {
    /// The block.
    pub block: Arc<Certified<FinalBlock>>,
    /// Its microblocks, in its order.
    pub microblocks: Vec<Arc<Microblock>>,
    /// Its calls' net changes. Without them, applying it takes running the calls.
    pub changes: Option<Arc<Leaves>>,
}

impl FullBlock {
    /// A block with more transfers is served without its changes, which could take it past 16 MiB.
    pub const MAX_TRANSFERS_WITH_CHANGES: u32 = FinalBody::MAX_TRANSFERS / 2;
}
