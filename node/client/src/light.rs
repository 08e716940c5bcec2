//! F7: a light client. It believes a genesis, a checkpoint if it is given one, and nothing that the node merely says.
//!
//! A node can still serve a header that is true and old, so every result carries the header's time.

use std::sync::Arc;

use serde::Deserialize;
use sherd_consensus::Certified;
use sherd_contracts::Slot;
use sherd_directory::{
    EpochProof, FinalHeader, Genesis, Ledger, ProofError, Recovery, RecoveryError, SlotProof, StateProof, TrustAnchor,
    TrustError,
};
use sherd_primitives::{Account, Address, Hash, RealCrypto, RulesVersion, UnknownRules};

use crate::{Rpc, RpcError};

/// Proves accounts and storage through one node. It keeps the epochs that it has checked, so later proofs cost one call.
pub struct LightClient {
    rpc: Rpc,
    genesis_hash: Hash,
    trust: TrustAnchor,
}

/// What an address held after one final block.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProvenAccount {
    /// `None` if it had no account.
    pub account: Option<Account>,
    /// That block's header.
    pub header: FinalHeader,
}

/// What a storage slot held after one final block.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProvenSlot {
    /// Zero if it was not set.
    pub value: Hash,
    /// That block's header.
    pub header: FinalHeader,
}

/// Why nothing is proven.
#[derive(Debug, thiserror::Error)]
pub enum VerifyError {
    /// The node gave no answer to check.
    #[error(transparent)]
    Rpc(#[from] RpcError),
    /// It says that it follows another genesis.
    #[error("the node follows the network with genesis {0}, not the one given; check the file and the URL")]
    OtherNetwork(Hash),
    /// It gave something else for the checkpoint.
    #[error("the node's answer for the checkpoint is false: {0}; ask another node")]
    Checkpoint(TrustError),
    /// Its latest header comes before the trusted block.
    #[error("the node's header {0} is older than the trusted block {1}; ask a node that is up to date")]
    Behind(u64, u64),
    /// It did not give this epoch's hand-over.
    #[error("the node gave no proof of how epoch {0} ended; ask a lookup node")]
    MissingEpoch(u64),
    /// It gave a false hand-over for this epoch.
    #[error("the node's proof of how epoch {0} ended is false: {1}; ask another node")]
    Epoch(u64, TrustError),
    /// The chain has moved on to rules that this release lacks.
    #[error(transparent)]
    Rules(#[from] UnknownRules),
    /// The node's chain and the recovery given, or the lack of one, part ways.
    #[error(transparent)]
    Recovery(TrustError),
    /// The directory did not certify its header.
    #[error("the node's latest header is false: {0}; ask another node")]
    Header(TrustError),
    /// Its proof is not of this address under that header.
    #[error("the node's proof is false: {0}; ask another node")]
    Proof(#[from] ProofError),
    /// The account that it states is not the one that it proves.
    #[error("the node states a balance or nonce that its own proof contradicts; ask another node")]
    Account,
    /// It left out the slot that was asked for.
    #[error("the node gave no proof of the slot; ask a node of a later release")]
    MissingSlot,
    /// The word that it states is not the one that it proves.
    #[error("the node states a value that its own proof contradicts; ask another node")]
    Slot,
}

impl VerifyError {
    /// Blames the node with `blame`, unless it may be honest and follow another recovery than this client.
    fn of(error: TrustError, blame: impl FnOnce(TrustError) -> Self) -> Self {
        match error {
            TrustError::UnknownRecovery(_) | TrustError::Superseded => Self::Recovery(error),
            _ => blame(error),
        }
    }
}

/// The result of `sherd_getProof`.
#[derive(Deserialize)]
struct Claimed {
    genesis_hash: Hash,
    account: Option<Account>,
    proof: StateProof,
    header: Certified<FinalHeader>,
    slot: Option<ClaimedSlot>,
}

#[derive(Deserialize)]
struct ClaimedSlot {
    value: Hash,
    proof: SlotProof,
}

fn found(genesis: Genesis) -> Ledger {
    Ledger::found(Arc::new(genesis), Arc::new(RealCrypto::default())).ledger
}

impl LightClient {
    /// Starts from block 0 of a validated genesis.
    pub fn new(rpc: Rpc, genesis: Genesis) -> Self {
        Self::at(rpc, &found(genesis))
    }

    /// The same, for a user who also trusts the restarts in `recovery` (R6).
    pub fn following(rpc: Rpc, genesis: Genesis, recovery: Recovery) -> Result<Self, RecoveryError> {
        Ok(Self::at(rpc, &found(genesis).following(recovery)?))
    }

    fn at(rpc: Rpc, ledger: &Ledger) -> Self {
        Self { rpc, genesis_hash: ledger.genesis_hash(), trust: TrustAnchor::of(ledger) }
    }

    /// Moves on to the block with this hash, and accepts no history without it.
    pub fn trust_checkpoint(&mut self, checkpoint: Hash) -> Result<(), VerifyError> {
        let proof = self.rpc.call("sherd_getCheckpoint", [checkpoint])?;
        self.trust.jump(checkpoint, &proof).map_err(|error| VerifyError::of(error, VerifyError::Checkpoint))?;
        Ok(self.trust.rules().require(RulesVersion::LATEST)?)
    }

    /// Proves what `address` holds, or that it has no account, at the node's latest block.
    pub fn account(&mut self, address: Address) -> Result<ProvenAccount, VerifyError> {
        let claimed: Claimed = self.rpc.call("sherd_getProof", [address])?;
        self.check_header(&claimed)?;
        let account = claimed.proof.verify(claimed.header.block.state_root, &address)?;
        if account != claimed.account {
            return Err(VerifyError::Account);
        }
        Ok(ProvenAccount { account, header: claimed.header.block })
    }

    /// Proves the word under `key` in the storage of `address`, at the node's latest block.
    pub fn slot(&mut self, address: Address, key: Hash) -> Result<ProvenSlot, VerifyError> {
        let claimed: Claimed = self.rpc.call("sherd_getProof", (address, key))?;
        self.check_header(&claimed)?;
        let (slot, header) = (claimed.slot.ok_or(VerifyError::MissingSlot)?, claimed.header.block);
        let value = slot.proof.verify(header.state_root, &Slot { address, key })?.unwrap_or(Hash::ZERO);
        if value != slot.value {
            return Err(VerifyError::Slot);
        }
        Ok(ProvenSlot { value, header })
    }

    fn check_header(&mut self, claimed: &Claimed) -> Result<(), VerifyError> {
        // This only explains an honest mistake. Every certificate signs the genesis hash.
        if claimed.genesis_hash != self.genesis_hash {
            return Err(VerifyError::OtherNetwork(claimed.genesis_hash));
        }
        let header = &claimed.header.block;
        if header.height < self.trust.height() {
            return Err(VerifyError::Behind(header.height, self.trust.height()));
        }
        self.reach(header.epoch)?;
        let checked = self.trust.check_final(header, &claimed.header.certificate);
        checked.map_err(|error| VerifyError::of(error, VerifyError::Header))
    }

    /// Follows hand-overs up to `epoch`. Each must be certified, so a liar cannot keep this going.
    fn reach(&mut self, epoch: u64) -> Result<(), VerifyError> {
        while self.trust.epoch() < epoch {
            let first = self.trust.epoch();
            let page: Vec<EpochProof> = self.rpc.call("sherd_getEpochProofs", [first])?;
            if page.is_empty() {
                return Err(VerifyError::MissingEpoch(first));
            }
            for (ended, proof) in (first..epoch).zip(&page) {
                let blame = |error| VerifyError::Epoch(ended, error);
                self.trust.advance(proof).map_err(|error| VerifyError::of(error, blame))?;
                self.trust.rules().require(RulesVersion::LATEST)?;
            }
        }
        Ok(())
    }
}
