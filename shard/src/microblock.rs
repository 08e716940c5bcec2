//! A shard's block: which transfers of which batches apply, and the delta they make.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sherd_consensus::{Block, Certificate, Height, Origin, Phase};
use sherd_primitives::{Bitmap, Committee, CommitteeId, Group, Hash, SignatureError, extended};

use crate::{Batch, Delta, DeltaError};

/// The transfers of one batch that apply. The rest stay pending.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    /// The batch's digest.
    pub batch: Hash,
    /// Positions in that batch.
    pub applied: Bitmap,
}

impl Selection {
    /// Whether these could be the marks of a batch with that many transfers and [slots](Batch::slots).
    pub fn fits(&self, transfers: usize, slots: usize) -> bool {
        self.applied.fits(slots) && !(transfers..slots).any(|at| self.applied.contains(at))
    }
}

/// What a shard votes on. Batch digests and marks fix the applied transfers, signatures included, and their order.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct MicroHeader {
    /// The epoch of the shard.
    pub epoch: u64,
    /// The shard's index.
    pub shard: u16,
    /// Counts from 1 in each epoch.
    pub height: Height,
    /// The microblock before, or for a term's first, the final block that began the epoch.
    pub parent: Hash,
    /// The final height that the proposer had. It says who has code (X2), and a member that is behind it catches up first.
    pub base: Height,
    /// Who proposed it.
    pub origin: Origin,
    /// The transfers, in the order they apply.
    pub selections: Vec<Selection>,
    /// The hash of the delta.
    pub delta: Hash,
    /// The shard's term (R3).
    pub term: u32,
}

extended!(MicroHeader { epoch, shard, height, parent, base, origin, selections, delta } + { term });

impl MicroHeader {
    /// The most transfers that one microblock applies. Its delta then takes up to 1.4 MB.
    pub const MAX_TRANSFERS: usize = 16_384;
    /// The most batches that one microblock draws on.
    pub const MAX_BATCHES: usize = 2_048;
    /// The most transfers, applied or not, in those batches. Members and lookup nodes must fetch them all.
    pub const MAX_NAMED: usize = 4 * Self::MAX_TRANSFERS;

    /// How a final block names it.
    pub fn id(&self) -> MicroblockId {
        MicroblockId { shard: self.shard, height: self.height, hash: self.hash() }
    }

    /// How many transfers it applies.
    pub fn transfers(&self) -> u32 {
        self.selections.iter().map(|selection| selection.applied.count() as u32).sum()
    }

    /// The committee that must certify it.
    pub fn committee(&self) -> CommitteeId {
        CommitteeId { epoch: self.epoch, group: Group::Shard(self.shard), term: self.term }
    }

    /// Whether it is within every size limit.
    pub fn is_bounded(&self, members: usize) -> bool {
        let named = |selection: &Selection| selection.applied.capacity();
        self.selections.len() <= Self::MAX_BATCHES
            && self
                .selections
                .iter()
                .all(|selection| selection.applied.count() > 0 && named(selection) <= Batch::MAX_TRANSFERS)
            && self.selections.iter().map(named).sum::<usize>() <= Self::MAX_NAMED
            && self.transfers() as usize <= Self::MAX_TRANSFERS
            && self.origin.attendance.as_ref().is_none_or(|certificate| certificate.votes.signers.fits(members))
    }
}

impl Block for MicroHeader {
    fn hash(&self) -> Hash {
        Hash::of("sherd/microblock", self)
    }

    fn origin(&self) -> &Origin {
        &self.origin
    }
}

/// How a final block names a microblock of its own epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MicroblockId {
    /// The shard's index.
    pub shard: u16,
    /// The height in that shard.
    pub height: Height,
    /// The header's hash.
    pub hash: Hash,
}

/// A microblock as it is sent and stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Microblock {
    /// What was voted on.
    pub header: MicroHeader,
    /// The shard's commit certificate.
    pub certificate: Certificate,
    /// The effect on the ledger.
    pub delta: Delta,
}

/// Why a microblock is refused. No honest node passes such a microblock on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum MicroblockError {
    /// Past a limit, of another committee, or with a delta that is not the header's.
    #[error("the microblock is malformed")]
    Malformed,
    /// The shard did not certify it.
    #[error(transparent)]
    Uncertified(#[from] SignatureError),
    /// Its delta breaks F2.
    #[error(transparent)]
    Delta(#[from] DeltaError),
}

/// A microblock that its shard certified, with a delta that passes [`Delta::check`]. Cheap to clone.
#[derive(Debug, Clone)]
pub struct VerifiedMicroblock {
    id: MicroblockId,
    transfers: u32,
    bytes: usize,
    gas: u64,
    microblock: Arc<Microblock>,
}

impl VerifiedMicroblock {
    /// Checks a microblock of `committee`, which is one of `shards`.
    pub fn verify(microblock: Arc<Microblock>, committee: &Committee, shards: usize) -> Result<Self, MicroblockError> {
        let verified = Self::verify_contents(microblock, committee, shards)?;
        verified.certificate.verify(committee, verified.id.height, Phase::Commit, verified.id.hash)?;
        Ok(verified)
    }

    /// The same but for its certificate, where a final block stands for that.
    pub fn verify_contents(
        microblock: Arc<Microblock>,
        committee: &Committee,
        shards: usize,
    ) -> Result<Self, MicroblockError> {
        let Microblock { header, delta, .. } = &*microblock;
        let is_bounded = header.is_bounded(committee.members().len());
        if header.committee() != committee.id() || !is_bounded || delta.hash() != header.delta {
            return Err(MicroblockError::Malformed);
        }
        delta.check(header.shard, shards, header.transfers())?;
        Ok(Self::trusted(microblock))
    }

    /// For a microblock that this node executed itself, or verified before it stored it.
    pub fn trusted(microblock: Arc<Microblock>) -> Self {
        let header = &microblock.header;
        let (transfers, delta) = (header.transfers(), &microblock.delta);
        Self { id: header.id(), transfers, bytes: delta.bytes(transfers), gas: delta.gas(), microblock }
    }

    /// Its name.
    pub fn id(&self) -> MicroblockId {
        self.id
    }

    /// How many transfers it applies.
    pub fn transfers(&self) -> u32 {
        self.transfers
    }

    /// See [`Delta::bytes`].
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The gas that its calls declare.
    pub fn gas(&self) -> u64 {
        self.gas
    }

    /// The form to send.
    pub fn shared(&self) -> Arc<Microblock> {
        self.microblock.clone()
    }
}

impl Deref for VerifiedMicroblock {
    type Target = Microblock;

    fn deref(&self) -> &Microblock {
        &self.microblock
    }
}
