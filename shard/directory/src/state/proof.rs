//! A proof shows the whole bucket that a key leads to, so it proves absence in the same way as presence.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sherd_contracts::Slot;
use sherd_primitives::{Address, Hash};

use super::StateTree;
use super::digest::{BUCKET_SIZE, Digest, MAX_DEPTH, Path, WIDTH};
use super::kind::{Accounts, Kind, Slots};
use super::node::Node;

/// Proves to anyone who knows a state root what one leaf holds, or that there is none.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(bound = "K::Key: Serialize + DeserializeOwned, K::Value: Serialize + DeserializeOwned")]
pub struct Proof<K: Kind> {
    /// The children not taken at each branch, from the top down.
    pub(super) siblings: Vec<[Digest; WIDTH - 1]>,
    pub(super) bucket: Vec<(K::Key, K::Value)>,
    /// The tops of the root's two other subtrees.
    #[serde(default)]
    pub(super) subtrees: [Digest; 2],
}

/// The proof of an account.
pub type StateProof = Proof<Accounts>;
/// The proof of a word of storage.
pub type SlotProof = Proof<Slots>;

/// Why a proof shows nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ProofError {
    /// It has more levels or leaves than any tree gives.
    #[error("the state proof is larger than any real one")]
    TooLarge,
    /// It was altered, or made for another key or root.
    #[error("the state proof does not lead from this address to the state root")]
    WrongRoot,
}

/// All of `digests` but the one at `taken`.
fn others<const N: usize>(digests: impl Fn(usize) -> Digest, taken: usize) -> [Digest; N] {
    std::array::from_fn(|at| digests(at + usize::from(at >= taken)))
}

impl StateTree {
    /// Proves what [`Self::get`] returns for an address.
    pub fn prove(&self, address: &Address) -> StateProof {
        self.prove_in(&self.accounts, address)
    }

    /// Proves what [`Self::slot`] returns.
    pub fn prove_slot(&self, slot: &Slot) -> SlotProof {
        self.prove_in(&self.slots, slot)
    }

    fn prove_in<K: Kind>(&self, top: &Node<K>, key: &K::Key) -> Proof<K> {
        let mut siblings = Vec::new();
        let bucket = top.descend(key, |children, turn| siblings.push(others(|at| children[at].digest, turn)));
        let bucket = bucket.iter().map(|record| (K::key(record), K::value(record))).collect();
        Proof { siblings, bucket, subtrees: others(|at| self.tops()[at], K::SUBTREE) }
    }
}

impl<K: Kind> Proof<K> {
    /// The value under `key` in the state with this root, or `None` if that state has none.
    pub fn verify(&self, root: Hash, key: &K::Key) -> Result<Option<K::Value>, ProofError> {
        if self.siblings.len() > MAX_DEPTH || self.bucket.len() > BUCKET_SIZE {
            return Err(ProofError::TooLarge);
        }
        let records: Option<Vec<_>> = self.bucket.iter().map(|(key, value)| K::pack(key, value)).collect();
        let (path, bucket) = (Path::of::<K>(key), Digest::of_bucket::<K>(&records.ok_or(ProofError::WrongRoot)?));
        let top = self.siblings.iter().enumerate().rfold(bucket, |below, (depth, &[a, b, c])| {
            let mut children = [a, b, c, below];
            children[path.turn(depth)..].rotate_right(1);
            Digest::of_branch(children)
        });
        let mut tops = [self.subtrees[0], self.subtrees[1], top];
        tops[K::SUBTREE..].rotate_right(1);
        if Digest::root(tops) != root {
            return Err(ProofError::WrongRoot);
        }
        Ok(self.bucket.iter().find(|(other, _)| other == key).map(|(_, value)| value.clone()))
    }
}
