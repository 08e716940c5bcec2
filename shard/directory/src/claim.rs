//! E1, E2: a seat is one solved puzzle, and a claim asks for the seats of one key.

use serde::{Deserialize, Serialize};
use sherd_pow::{Difficulty, Puzzle};
use sherd_primitives::{
    Address, BlsKey, BlsSignature, Crypto, Hash, Identity, PeerId, PeerSignature, RulesVersion, Signer, extended,
};

use crate::Founder;

/// Solutions that a miner wants recorded. The signature also proves that it holds the key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Claim {
    /// The epoch in which it was mined. Its seats are in the next.
    pub epoch: u64,
    /// Whose puzzle was solved.
    pub identity: Identity,
    /// The solutions, rising.
    pub nonces: Vec<u64>,
    /// Over the challenge, the identity, the nonces and the signal.
    pub signature: BlsSignature,
    /// U2: the latest rules that the miner knows.
    pub signal: RulesVersion,
    /// By the identity's peer id, over [`Identity::binding_digest`].
    pub binding: Option<PeerSignature>,
}

extended!(Claim { epoch, identity, nonces, signature } + { signal, binding });

impl Claim {
    /// The most solutions in one claim. A miner with more sends several.
    pub const MAX_NONCES: usize = 256;
}

/// Why a claim wins nothing. No honest node passes such a claim on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ClaimError {
    /// Of another epoch, empty, too long, or with a nonce twice.
    #[error("the claim is malformed")]
    Malformed,
    /// A nonce does not solve this identity's puzzle.
    #[error("the claim lacks the work")]
    NoWork,
    /// The key did not sign it.
    #[error("the claim is not signed by its key")]
    Forged,
    /// Its peer id did not agree to it.
    #[error("the claim is not signed by its peer id")]
    Unbound,
}

/// A node's keys, ready to sign for seats.
#[derive(Clone)]
pub struct Claimant {
    /// Who it is.
    pub identity: Identity,
    /// See [`Claim::binding`].
    pub binding: PeerSignature,
    /// The latest rules that it knows.
    pub signal: RulesVersion,
    /// Its voting key.
    pub signer: Signer,
}

impl Claimant {
    /// From a node's two secrets.
    pub fn new(signer: Signer, transport: [u8; 32], reward_to: Address, signal: RulesVersion) -> Self {
        let identity = Identity { key: signer.key(), peer_id: PeerId::of_secret(transport), reward_to };
        Self { identity, binding: PeerSignature::new(transport, &identity.binding_digest()), signal, signer }
    }

    /// As a genesis lists it, with one seat that is not permanent.
    pub fn founder(&self) -> Founder {
        let possession = self.signer.sign(&self.identity.possession_digest());
        Founder { identity: self.identity, possession, binding: Some(self.binding), seats: 1, permanent: false }
    }
}

/// What one mining window asks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Challenge {
    /// The network, or its latest recovery.
    pub domain: Hash,
    /// The rules of the epoch.
    pub rules: RulesVersion,
    /// The epoch of the window.
    pub epoch: u64,
    /// The beacon that opened it (E4).
    pub seed: Hash,
    /// How hard a solution is.
    pub difficulty: Difficulty,
}

impl Challenge {
    /// One miner's puzzle.
    pub fn puzzle(&self, identity: &Identity) -> Puzzle {
        Puzzle::new(self.domain, self.epoch, self.seed, identity)
    }

    /// Signs for up to [`Claim::MAX_NONCES`] rising `nonces`.
    pub fn claim(&self, claimant: &Claimant, nonces: Vec<u64>) -> Claim {
        let &Claimant { identity, binding, signal, ref signer } = claimant;
        let signature = signer.sign(&self.digest(&identity, &nonces, signal));
        Claim { epoch: self.epoch, identity, nonces, signature, signal, binding: Some(binding) }
    }

    /// Checks the work, which is cheap and so comes before [`Challenge::check_signature`].
    pub fn check_work(&self, claim: &Claim) -> Result<Vec<Solution>, ClaimError> {
        let Claim { epoch, identity, nonces, .. } = claim;
        if *epoch != self.epoch
            || !(1..=Claim::MAX_NONCES).contains(&nonces.len())
            || !nonces.is_sorted_by(|a, b| a < b)
        {
            return Err(ClaimError::Malformed);
        }
        let puzzle = self.puzzle(identity);
        let solve = |&nonce: &u64| {
            let score = puzzle.score(nonce).filter(|&score| self.difficulty.admits(score))?;
            Some(Solution { score, nonce, identity: *identity })
        };
        nonces.iter().map(solve).collect::<Option<_>>().ok_or(ClaimError::NoWork)
    }

    /// Checks that the claim's key and its peer id both signed it.
    pub fn check_signature(&self, claim: &Claim, crypto: &dyn Crypto) -> Result<(), ClaimError> {
        let is_bound = |binding| crypto.verify_binding(&claim.identity, binding);
        if !claim.binding.as_ref().map_or(!self.rules.binds_peer_ids(), is_bound) {
            return Err(ClaimError::Unbound);
        }
        let digest = self.digest(&claim.identity, &claim.nonces, claim.signal);
        if crypto.verify_one(&claim.identity.key, &digest, &claim.signature) { Ok(()) } else { Err(ClaimError::Forged) }
    }

    fn digest(&self, identity: &Identity, nonces: &[u64], signal: RulesVersion) -> Hash {
        let unsignalled = Hash::of("sherd/claim", &(self.domain, self.epoch, self.seed, identity, nonces));
        if signal == RulesVersion::V1 { unsignalled } else { Hash::of("sherd/claim/signal", &(unsignalled, signal)) }
    }
}

/// One solved puzzle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Solution {
    /// Lower is better.
    pub score: u64,
    /// The nonce that gave it.
    pub nonce: u64,
    /// Whose puzzle it solves.
    pub identity: Identity,
}

impl Solution {
    fn rank(&self) -> (u64, u64, &BlsKey) {
        (self.score, self.nonce, &self.identity.key)
    }
}

/// The best solutions of one window, best first.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Solutions(Vec<Solution>);

impl Solutions {
    /// The solutions, best first.
    pub fn as_slice(&self) -> &[Solution] {
        &self.0
    }

    /// How many are one key's.
    pub fn won_by(&self, key: &BlsKey) -> usize {
        self.0.iter().filter(|solution| solution.identity.key == *key).count()
    }

    /// Where a solution would go, unless it is recorded already or not among the best `capacity`.
    pub(crate) fn place(&self, solution: &Solution, capacity: usize) -> Option<usize> {
        self.0.binary_search_by_key(&solution.rank(), Solution::rank).err().filter(|&at| at < capacity)
    }

    pub(crate) fn insert(&mut self, at: usize, solution: Solution, capacity: usize) {
        self.0.insert(at, solution);
        self.0.truncate(capacity);
    }
}
