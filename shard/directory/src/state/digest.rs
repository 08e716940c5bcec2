//! The state root's format. Buckets, branches and the root hash under different keys, so none passes for another.

use serde::{Deserialize, Serialize};
use sherd_primitives::Hash;

use super::kind::{Kind, field};

/// Children of a branch.
pub(super) const WIDTH: usize = 4;

/// The most leaves in a bucket.
pub(super) const BUCKET_SIZE: usize = 8;

/// The most branches above a bucket. Overfilling a bucket this deep takes nine positions that agree in 128 bits.
pub(super) const MAX_DEPTH: usize = 64;

/// The way from the top of the tree to a leaf: the first 128 bits of its position.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Path(u128);

impl Path {
    pub(super) fn of<K: Kind>(key: &K::Key) -> Self {
        Self(u128::from_be_bytes(field(&K::position(key).0, 0)))
    }

    /// Which child to take at a branch that has `depth` branches above it.
    pub(super) fn turn(self, depth: usize) -> usize {
        (self.0 << (2 * depth) >> 126) as usize
    }
}

/// What a parent commits to about a subtree.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Digest {
    pub(super) hash: Hash,
    #[serde(rename = "accounts")]
    pub(super) leaves: u32,
}

impl Digest {
    pub(super) const EMPTY: Self = Self { hash: Hash::ZERO, leaves: 0 };

    pub(super) fn of_bucket<K: Kind>(records: &[K::Record]) -> Self {
        if records.is_empty() {
            return Self::EMPTY;
        }
        Self { hash: K::hash(records), leaves: records.len() as u32 }
    }

    pub(super) fn of_branch(children: [Self; WIDTH]) -> Self {
        // The counts go in the second half of the key, where they cost no third block.
        let mut key = [0; blake3::KEY_LEN];
        key[..16].copy_from_slice(b"sherd/state/node");
        key[16..].copy_from_slice(children.map(|child| child.leaves.to_be_bytes()).as_flattened());
        let hash = blake3::keyed_hash(&key, children.map(|child| child.hash.0).as_flattened());
        let leaves = children.iter().fold(0, |sum, child| child.leaves.saturating_add(sum));
        Self { hash: Hash(hash.into()), leaves }
    }

    /// The state root above the tops of the three subtrees. With accounts alone, it is as under the first rules.
    pub(super) fn root(tops: [Self; 3]) -> Hash {
        match tops {
            [accounts, Self::EMPTY, Self::EMPTY] => Hash::of("sherd/state/root", &accounts),
            _ => Hash::of("sherd/state/roots", &tops),
        }
    }
}
