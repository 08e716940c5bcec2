//! F7: genesis and one header per epoch prove today's directory, and so any header that it certifies.
//!
//! Keys that once held a quorum can forge a different history from their epoch on. Starting from a checkpoint, a recent
//! block hash from someone trusted, shuts that out.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sherd_consensus::{Certified, Height, Phase};
use sherd_primitives::{Committee, CommitteeId, Crypto, Group, Hash, Member, SignatureError};

use crate::{FinalHeader, Ledger};

/// A header and the members of the directory that follows it. With a hand-over's header, it links two epochs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EpochProof {
    /// The header, with its certificate.
    pub header: Certified<FinalHeader>,
    /// The members that [`FinalHeader::next_directory`] commits to.
    pub directory: Vec<Member>,
}

/// Why a header is not proven.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum TrustError {
    /// It is not of the epoch that has been reached, or is older than what is trusted.
    #[error("the header does not follow the trusted one")]
    OutOfSequence,
    /// Its certificate is not the directory's.
    #[error("the header's certificate is invalid: {0}")]
    Uncertified(#[from] SignatureError),
    /// The members are not the ones that the header commits to.
    #[error("the committee is not the one that the header commits to")]
    WrongCommittee,
    /// The header is not the checkpoint's.
    #[error("the header is not the checkpoint's")]
    WrongCheckpoint,
}

/// One trusted block and the directory after it.
#[derive(Clone)]
pub struct Trust {
    height: Height,
    hash: Hash,
    directory: Arc<Committee>,
    /// The directory that handed over to it, if that is known.
    outgoing: Option<Arc<Committee>>,
    crypto: Arc<dyn Crypto>,
}

impl Trust {
    /// Trusts a ledger's last block, such as block 0.
    pub fn of(ledger: &Ledger) -> Self {
        let directory = ledger.committees().directory.clone();
        Self {
            height: ledger.height(),
            hash: ledger.hash(),
            directory,
            outgoing: None,
            crypto: ledger.crypto().clone(),
        }
    }

    /// The epoch whose directory is known.
    pub fn epoch(&self) -> u64 {
        self.directory.id().epoch
    }

    /// The height of the trusted block.
    pub fn height(&self) -> Height {
        self.height
    }

    /// Checks that a header is the trusted one, or a later one that the known directory certified.
    pub fn verify(&self, certified: &Certified<FinalHeader>) -> Result<(), TrustError> {
        let (header, hash) = (&certified.block, certified.block.hash());
        if hash != self.hash && (header.epoch != self.epoch() || header.height <= self.height) {
            return Err(TrustError::OutOfSequence);
        }
        // The trusted block's certificate is stored, served and built on, so it too is checked wherever that can be done.
        let mut known = std::iter::once(&self.directory).chain(&self.outgoing);
        match known.find(|directory| directory.id().epoch == header.epoch && header.height > 0) {
            Some(directory) => Ok(certified.certificate.verify(directory, header.height, Phase::Commit, hash)?),
            None => Ok(()),
        }
    }

    /// Moves on to the next epoch, given the proof of this one's hand-over.
    pub fn advance(&mut self, proof: &EpochProof) -> Result<(), TrustError> {
        if proof.header.block.next_epoch() != self.epoch() + 1 {
            return Err(TrustError::OutOfSequence);
        }
        self.verify(&proof.header)?;
        let outgoing = self.directory.clone();
        self.adopt(proof)?;
        self.outgoing = Some(outgoing);
        Ok(())
    }

    /// Moves to the block whose hash is `checkpoint`, on that hash alone.
    pub fn jump(&mut self, checkpoint: Hash, proof: &EpochProof) -> Result<(), TrustError> {
        if proof.header.block.hash() != checkpoint {
            return Err(TrustError::WrongCheckpoint);
        }
        self.adopt(proof)
    }

    fn adopt(&mut self, proof: &EpochProof) -> Result<(), TrustError> {
        let header = &proof.header.block;
        if header.next_directory != FinalHeader::directory_hash(&proof.directory) {
            return Err(TrustError::WrongCommittee);
        }
        let id = CommitteeId { epoch: header.next_epoch(), group: Group::Directory };
        self.directory =
            Arc::new(Committee::new(self.directory.genesis(), id, proof.directory.clone(), self.crypto.clone()));
        (self.height, self.hash) = (header.height, header.hash());
        Ok(())
    }
}
