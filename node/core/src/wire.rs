//! Everything that nodes say to each other.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sherd_consensus::{Certified, Evidence, Height, View, raft};
use sherd_contracts::Leaves;
use sherd_directory::{Approval, Claim, EpochProof, EpochState, FinalBlock, FullBlock, Outline, Statement};
use sherd_primitives::{BlsKey, BlsSignature, Committee, CommitteeId, Hash, MemberIndex, PeerId, RulesVersion};
use sherd_shard::{Batch, MicroHeader, Microblock, MicroblockId};

use crate::LoggedBlock;

/// A seat, mostly the one that a message is sent from. That counts only if it comes from that member's peer id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sender {
    /// The committee.
    pub committee: CommitteeId,
    /// The member. One node may hold several keys' seats, so the peer id alone does not say which.
    pub member: MemberIndex,
}

impl Sender {
    pub(crate) fn is(&self, peer: PeerId, committee: &Committee) -> bool {
        self.committee == committee.id()
            && committee.member(self.member).is_some_and(|member| member.identity.peer_id == peer)
    }
}

/// A message for one peer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Message {
    /// The directory's consensus.
    Directory(Sender, sherd_consensus::Message<FinalBlock>),
    /// A shard's consensus.
    Shard(Sender, sherd_consensus::Message<MicroHeader>),
    /// A batch that its owner has checked and sealed.
    Batch(Sender, Batch),
    /// The batches that a member holds while no microblock comes, in case others missed them.
    Offer(Sender, Vec<Hash>),
    /// Transfers from an entry node to their owner.
    Forward {
        /// The senders' shard.
        committee: CommitteeId,
        /// The final height at which the entry node found them funded.
        base: Height,
        /// The transfers.
        batch: Batch,
    },
    /// A claim that gossip did not get recorded.
    Claim(Box<Claim>),
    /// "I hold this committee's blocks below this height." The answer to a message for a finished height.
    Ahead(CommitteeId, Height),
    /// A fetch.
    Request(Request),
    /// Its answer. It proves itself, so it is counted against the requests made but not matched to one.
    Reply(Reply),
    /// A header that a shard's leader has just proposed, for its endorsers (V3).
    Proposed(Sender, Box<MicroHeader>),
    /// A batch that such a header names, from its owner.
    Body(Sender, Batch),
    /// One member's signature on a statement, for members of the directory.
    Attest(Sender, Statement, BlsSignature),
    /// From an entry node to the directory's next leaders: this shard has had its transfers too long (R2).
    Overdue(CommitteeId),
    /// From a directory member: "The block at this height accuses this seat, which your key holds. Answer."
    Accused(Sender, BlsKey, Height),
    /// For the directory's next leaders to record (R5).
    Approval(Box<Approval>),
    /// Raft's consensus, with the latest rules that the sender knows (U2).
    Raft(Sender, RulesVersion, raft::Message<LoggedBlock>),
    /// To Raft's members from another node: "If you lead, say so, and send me the next blocks."
    Watch(CommitteeId),
    /// "I lead in this term, and hold the blocks below this height."
    Leading(Sender, View, Height),
    /// From that leader to those who watch.
    Committed(Sender, Certified<LoggedBlock>),
    /// A small microblock, from its leader to the directory (F8).
    Microblock(Arc<Microblock>),
    /// From a shard's leader to the directory's: "The microblock at this height is being voted on" (S7).
    Proposing(Sender, Height),
    /// "I have checked the signatures in these batches" (S9).
    Vouch(Sender, Vec<Hash>),
}

impl Message {
    /// The committee whose work it is part of.
    pub fn committee(&self) -> Option<CommitteeId> {
        match self {
            Self::Directory(sender, _)
            | Self::Shard(sender, _)
            | Self::Batch(sender, _)
            | Self::Offer(sender, _)
            | Self::Vouch(sender, _)
            | Self::Proposing(sender, _)
            | Self::Proposed(sender, _)
            | Self::Body(sender, _)
            | Self::Raft(sender, ..)
            | Self::Leading(sender, ..)
            | Self::Committed(sender, _)
            | Self::Attest(sender, ..) => Some(sender.committee),
            Self::Forward { committee, .. } | Self::Overdue(committee) | Self::Watch(committee) => Some(*committee),
            Self::Claim(_)
            | Self::Microblock(_)
            | Self::Accused(..)
            | Self::Approval(_)
            | Self::Ahead(..)
            | Self::Request(_)
            | Self::Reply(_) => None,
        }
    }

    /// Whether it is small and must not wait behind bulk data.
    pub fn is_urgent(&self) -> bool {
        match self {
            // An empty append keeps its place too. If it overtook an entry, it would be refused and that sent again.
            Self::Raft(.., message) => !matches!(message.body, raft::Body::Append { .. }),
            Self::Batch(..) | Self::Body(..) | Self::Forward { .. } | Self::Reply(_) | Self::Committed(..) => false,
            _ => true,
        }
    }
}

/// A message for every node. It is checked before it is relayed, and can also be fetched or sent directly.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Gossip {
    /// A final block, with the microblocks (F8) and the changes (X5) that it carries.
    Block(Arc<Certified<FinalBlock>>, Vec<Arc<Microblock>>, Option<Arc<Leaves>>),
    /// Any other microblock.
    Microblock(Arc<Microblock>),
    /// A miner's solutions.
    Claim(Box<Claim>),
    /// A double vote.
    Evidence(Box<Evidence>),
}

/// What one node may ask of another.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// Final blocks from this height on.
    Blocks(Height),
    /// One shard's microblocks.
    Microblocks {
        /// The epoch.
        epoch: u64,
        /// The shard.
        shard: u16,
        /// Its term.
        term: u32,
        /// The first height wanted.
        from: Height,
    },
    /// Batches of one epoch, by digest.
    Batches(u64, Vec<Hash>),
    /// Hand-over proofs from this epoch's on.
    EpochProofs(u64),
    /// The header with this hash, and the directory after it.
    Checkpoint(Hash),
    /// A snapshot at this height or later.
    Snapshot(Height),
    /// One chunk of the snapshot at a height.
    Chunk(Height, u32),
    /// The last final block that the peer prepared, for a recovery to adopt (R6).
    Prepared,
    /// Microblocks of one epoch, by id. A captured shard could fill a reply by height with their rivals.
    Named(u64, Vec<MicroblockId>),
}

/// As much of what was asked for as the peer has, and as fits.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Reply {
    /// Consecutive final blocks.
    Blocks {
        /// The lowest height that the peer says it can serve.
        first: Height,
        /// The height it says it has.
        tip: Height,
        /// The blocks.
        blocks: Vec<FullBlock>,
    },
    /// Microblocks, by rising height.
    Microblocks(Vec<Arc<Microblock>>),
    /// Batches.
    Batches(Vec<Batch>),
    /// Consecutive hand-over proofs.
    EpochProofs(Vec<EpochProof>),
    /// The checkpoint's header.
    Checkpoint(Option<Box<EpochProof>>),
    /// A snapshot that the peer will serve.
    Snapshot(Option<Arc<SnapshotOffer>>),
    /// A chunk, or `None` if the peer lacks that snapshot.
    Chunk(Height, u32, Option<Leaves>),
    /// A final block with its prepare certificate.
    Prepared(Option<FullBlock>),
}

impl Reply {
    /// The most blocks or microblocks in one reply. The receiver checks a certificate for each, on the thread that votes.
    pub(crate) const MAX_BLOCKS: usize = 64;
    /// The most epoch proofs.
    pub(crate) const MAX_PROOFS: usize = 256;

    pub(crate) fn is_bounded(&self) -> bool {
        match self {
            Self::Blocks { blocks, .. } => blocks.len() <= Self::MAX_BLOCKS,
            Self::Microblocks(microblocks) => microblocks.len() <= Self::MAX_BLOCKS,
            Self::Batches(batches) => batches.len() <= MicroHeader::MAX_BATCHES,
            Self::EpochProofs(proofs) => proofs.len() <= Self::MAX_PROOFS,
            Self::Checkpoint(_) | Self::Snapshot(_) | Self::Chunk(..) | Self::Prepared(_) => true,
        }
    }
}

/// The state at one block, less its tree, whose leaves come in chunks.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SnapshotOffer {
    /// The block.
    pub block: Certified<FinalBlock>,
    /// The epoch state that its header commits to.
    pub epoch_state: EpochState,
    /// The hashes of the chunks, which its state root commits to.
    pub outline: Outline,
}
