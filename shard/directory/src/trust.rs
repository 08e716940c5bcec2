//! Whether a block is final. Sync, snapshots, the audit and the light client all ask [`TrustAnchor::check_final`].
//!
//! F7: genesis and one header per epoch prove today's directory, and so any header that it certifies. Keys that once
//! held a quorum can forge a different history from their epoch on. Starting from a checkpoint, a recent block hash
//! from someone trusted, shuts that out.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sherd_consensus::{Certificate, Certified, Consensus, Height};
use sherd_primitives::{Committee, CommitteeId, Crypto, Hash, Member, RulesVersion, SignatureError};

use crate::{FinalBlock, FinalHeader, Ledger, Recovery, RecoveryError};

/// A header and the members of the directory that follows it. With a hand-over's header, it links two epochs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EpochProof {
    /// The header, with its certificate.
    pub header: Certified<FinalHeader>,
    /// The members that [`FinalHeader::next_directory`] commits to.
    pub directory: Vec<Member>,
}

impl EpochProof {
    /// The proof of a block, which `directory` follows.
    pub fn new(Certified { block, certificate }: &Certified<FinalBlock>, directory: Vec<Member>) -> Self {
        Self { header: Certified { block: block.header.clone(), certificate: certificate.clone() }, directory }
    }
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
    /// R6: it is the old directory's, from above the last block of a recovery.
    #[error("the recovery that was given replaces this block")]
    Superseded,
    /// R6: it is a restart that no recovery given vouches for.
    #[error(
        "the chain was restarted by the recovery {0}, which only its operators can vouch for; \
         if you trust them, get its file from them and pass it with --recovery"
    )]
    UnknownRecovery(Hash),
    /// No chain has such a header, or it does not commit to the body that came with it.
    #[error("the block is malformed")]
    Malformed,
    /// The members are not the ones that the header commits to.
    #[error("the committee is not the one that the header commits to")]
    WrongCommittee,
    /// The header is not the checkpoint's.
    #[error("the header is not the checkpoint's")]
    WrongCheckpoint,
}

/// One trusted block and the directory after it.
#[derive(Clone)]
pub struct TrustAnchor {
    height: Height,
    hash: Hash,
    rules: RulesVersion,
    consensus: Consensus,
    genesis: Hash,
    recovery: Recovery,
    directory: Arc<Committee>,
    /// The directory that handed over to it, if that is known.
    outgoing: Option<Arc<Committee>>,
    crypto: Arc<dyn Crypto>,
}

impl TrustAnchor {
    /// Trusts a ledger's last block, such as block 0.
    pub fn of(ledger: &Ledger) -> Self {
        Self {
            height: ledger.height(),
            hash: ledger.hash(),
            rules: ledger.rules(),
            consensus: ledger.consensus(),
            genesis: ledger.genesis_hash(),
            recovery: ledger.recovery().clone(),
            directory: ledger.committees().directory.clone(),
            outgoing: None,
            crypto: ledger.crypto().clone(),
        }
    }

    /// The epoch whose directory is known.
    pub fn epoch(&self) -> u64 {
        self.directory.id().epoch
    }

    /// The rules of that epoch. Whoever does not know them can go no further (U2).
    pub fn rules(&self) -> RulesVersion {
        self.rules
    }

    /// The height of the trusted block.
    pub fn height(&self) -> Height {
        self.height
    }

    /// Checks that a header is the trusted one, or a later one that the known directory certified or a recovery names.
    pub fn check_final(&self, header: &FinalHeader, certificate: &Certificate) -> Result<(), TrustError> {
        let hash = header.hash();
        if hash != self.hash && (header.epoch != self.epoch() || header.height <= self.height) {
            return Err(TrustError::OutOfSequence);
        }
        if !header.is_well_formed() || (hash != self.hash && !self.could_precede(header)) {
            return Err(TrustError::Malformed);
        }
        if self.recovery.vouches_for(hash) {
            return Ok(());
        }
        if header.restarts && hash != self.hash {
            return Err(TrustError::UnknownRecovery(hash));
        }
        if self.recovery.after(self.height).is_some_and(|restart| header.height + 1 >= restart.header.height) {
            return Err(TrustError::Superseded);
        }
        // The trusted block's certificate is stored, served and built on, so it too is checked wherever that can be done.
        let mut known = std::iter::once(&self.directory).chain(&self.outgoing);
        match known.find(|directory| directory.id().epoch == header.epoch && header.height > 0) {
            Some(directory) => Ok(self.consensus.check_decided(directory, certificate, header.height, hash)?),
            None => Ok(()),
        }
    }

    fn could_precede(&self, header: &FinalHeader) -> bool {
        header.rules == self.rules
            && header.recovery.unwrap_or(self.genesis) == self.directory.domain()
            && (header.hands_over || header.next_directory == FinalHeader::directory_hash(self.directory.members()))
    }

    /// The same for a whole block.
    pub fn check_block(&self, Certified { block, certificate }: &Certified<FinalBlock>) -> Result<(), TrustError> {
        if block.header.body != block.body.hash() {
            return Err(TrustError::Malformed);
        }
        self.check_final(&block.header, certificate)
    }

    /// Moves on to the next epoch, given the proof of this one's hand-over.
    pub fn advance(&mut self, proof: &EpochProof) -> Result<(), TrustError> {
        if proof.header.block.next_epoch() != self.epoch() + 1 {
            return Err(TrustError::OutOfSequence);
        }
        self.check_final(&proof.header.block, &proof.header.certificate)?;
        let outgoing = self.directory.clone();
        self.adopt(proof)?;
        self.outgoing = Some(outgoing);
        Ok(())
    }

    /// Moves to the block whose hash is `checkpoint`, on that hash alone.
    pub fn jump(&mut self, checkpoint: Hash, proof: &EpochProof) -> Result<(), TrustError> {
        if proof.header.block.hash() != checkpoint || !proof.header.block.is_well_formed() {
            return Err(TrustError::WrongCheckpoint);
        }
        self.recovery.admits(&proof.header.block).map_err(|error| match error {
            RecoveryError::Missing(hash) => TrustError::UnknownRecovery(hash),
            _ => TrustError::Superseded,
        })?;
        self.adopt(proof)
    }

    fn adopt(&mut self, proof: &EpochProof) -> Result<(), TrustError> {
        let header = &proof.header.block;
        if header.next_directory != FinalHeader::directory_hash(&proof.directory) {
            return Err(TrustError::WrongCommittee);
        }
        let (id, domain) =
            (CommitteeId::directory(header.next_epoch()), header.next_recovery().unwrap_or(self.genesis));
        self.directory =
            Arc::new(Committee::new(domain, header.next_rules, id, proof.directory.clone(), self.crypto.clone()));
        (self.height, self.hash, self.rules) = (header.height, header.hash(), header.next_rules);
        Ok(())
    }
}
