//! A proof shows the whole bucket that an address leads to, so it proves absence in the same way as presence.

use serde::{Deserialize, Serialize};
use sherd_primitives::{Account, Address, Hash};

use super::StateTree;
use super::digest::{self, BUCKET_SIZE, Digest, MAX_DEPTH, Path, WIDTH};

/// Proves to anyone who knows a state root what an address holds, or that it has no account.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateProof {
    /// The children not taken at each branch, from the top down.
    pub(super) siblings: Vec<[Digest; WIDTH - 1]>,
    pub(super) bucket: Vec<(Address, Account)>,
}

/// Why a proof shows nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ProofError {
    /// It has more levels or accounts than any tree gives.
    #[error("the state proof is larger than any real one")]
    TooLarge,
    /// It was altered, or made for another address or root.
    #[error("the state proof does not lead from this address to the state root")]
    WrongRoot,
}

impl StateTree {
    /// Proves what [`Self::get`] returns for an address.
    pub fn prove(&self, address: &Address) -> StateProof {
        let mut siblings = Vec::new();
        let bucket = self.top.descend(Path::of(address), |children, turn| {
            siblings.push(std::array::from_fn(|at| children[at + usize::from(at >= turn)].digest));
        });
        StateProof { siblings, bucket: bucket.iter().map(digest::unpack).collect() }
    }
}

impl StateProof {
    /// The account at `address` in the state with this root, or `None` if that state has none.
    pub fn verify(&self, root: Hash, address: &Address) -> Result<Option<Account>, ProofError> {
        if self.siblings.len() > MAX_DEPTH || self.bucket.len() > BUCKET_SIZE {
            return Err(ProofError::TooLarge);
        }
        let path = Path::of(address);
        let records: Vec<_> = self.bucket.iter().map(|(address, account)| digest::pack(address, *account)).collect();
        let top = self.siblings.iter().enumerate().rfold(Digest::of_bucket(&records), |below, (depth, &[a, b, c])| {
            let mut children = [a, b, c, below];
            children[path.turn(depth)..].rotate_right(1);
            Digest::of_branch(children)
        });
        if top.root() != root {
            return Err(ProofError::WrongRoot);
        }
        Ok(self.bucket.iter().find(|(other, _)| other == address).map(|(_, account)| *account))
    }
}
