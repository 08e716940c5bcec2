//! A state travels as an outline and chunks, each of which is checked alone, so a lying peer wastes one download.
//!
//! The chunks are the highest subtrees of at most [`Outline::MAX_CHUNK_ACCOUNTS`]. The root commits to every count, so
//! only one outline matches it, and addresses ground into one corner of the tree cannot swell a chunk.

use std::fmt;

use serde::{Deserialize, Serialize};
use sherd_primitives::{Account, Address, Hash};

use super::StateTree;
use super::digest::{Digest, MAX_DEPTH};
use super::node::Node;

/// How a state is cut into chunks. Trust nothing it says until it [`matches`](Self::matches) a trusted root.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outline {
    /// From left to right.
    pub(super) parts: Vec<Part>,
}

/// Where a chunk hangs and what it must hash to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Part {
    pub(super) depth: u8,
    pub(super) digest: Digest,
}

/// Accounts that an outline vouched for, already built into their subtree. A clone copies nothing.
#[derive(Clone)]
pub struct Chunk(Node);

impl StateTree {
    /// How this version is cut into chunks.
    pub fn outline(&self) -> Outline {
        let parts = self.top.cut(Outline::MAX_CHUNK_ACCOUNTS).map(|(depth, node)| Part { depth, digest: node.digest });
        Outline { parts: parts.collect() }
    }

    /// The accounts of one of an outline's chunks, or none if this version does not have that very chunk.
    pub fn chunk(&self, outline: &Outline, index: u32) -> Vec<(Address, Account)> {
        let wanted = outline.chunk_hash(index);
        let found = self.top.cut(Outline::MAX_CHUNK_ACCOUNTS).find(|(_, node)| Some(node.digest.hash) == wanted);
        found.map(|(_, node)| node.accounts().collect()).unwrap_or_default()
    }
}

impl Outline {
    /// The most accounts in a chunk. Those of a large state hold from a quarter of this to all of it.
    pub const MAX_CHUNK_ACCOUNTS: u32 = 16_384;

    /// Whether this is the outline of the state with that root.
    pub fn matches(&self, root: Hash) -> bool {
        let digests = self.parts.iter().map(|part| part.digest);
        let top = self.join(digests, |children| {
            Some(Digest::of_branch(children)).filter(|parent| parent.accounts > Self::MAX_CHUNK_ACCOUNTS)
        });
        top.is_some_and(|top| top.root() == root)
    }

    /// The number of chunks: one at least, in an outline that matches a root.
    pub fn chunks(&self) -> u32 {
        self.parts.len() as u32
    }

    /// The number of accounts in all chunks together.
    pub fn accounts(&self) -> u64 {
        self.parts.iter().map(|part| u64::from(part.digest.accounts)).sum()
    }

    /// The hash of a chunk. Equal hashes mean equal accounts, so a chunk may serve a newer outline too.
    pub fn chunk_hash(&self, index: u32) -> Option<Hash> {
        self.parts.get(index as usize).map(|part| part.digest.hash)
    }

    /// Builds a chunk, if these are exactly its accounts, in any order.
    pub fn check(&self, index: u32, accounts: Vec<(Address, Account)>) -> Option<Chunk> {
        let part = self.parts.get(index as usize)?;
        if !part.is_in_bounds() || accounts.len() != part.digest.accounts as usize {
            return None;
        }
        let node = Node::default().with(part.depth.into(), &accounts);
        (node.digest == part.digest).then_some(Chunk(node))
    }

    /// The whole state, if these are all of its chunks in order. Only the branches above them are hashed.
    pub fn assemble(&self, chunks: Vec<Chunk>) -> Option<StateTree> {
        if !chunks.iter().map(|chunk| chunk.0.digest).eq(self.parts.iter().map(|part| part.digest)) {
            return None;
        }
        let top = self.join(chunks.into_iter().map(|chunk| chunk.0), |children| {
            Some(Node::branch(children)).filter(|parent| parent.digest.accounts > Self::MAX_CHUNK_ACCOUNTS)
        })?;
        Some(StateTree { top })
    }

    /// Joins one item for each part up to the top, if the parts' depths describe exactly one tree.
    fn join<T>(&self, items: impl Iterator<Item = T>, parent: impl Fn([T; 4]) -> Option<T>) -> Option<T> {
        fn subtree<T>(
            depth: u8,
            rest: &mut std::iter::Peekable<impl Iterator<Item = (u8, T)>>,
            parent: &impl Fn([T; 4]) -> Option<T>,
        ) -> Option<T> {
            if rest.peek()?.0 <= depth {
                return rest.next().filter(|(at, _)| *at == depth).map(|(_, item)| item);
            }
            let mut child = || subtree(depth + 1, rest, parent);
            parent([child()?, child()?, child()?, child()?])
        }

        if !self.parts.iter().all(Part::is_in_bounds) {
            return None;
        }
        let mut rest = self.parts.iter().map(|part| part.depth).zip(items).peekable();
        subtree(0, &mut rest, &parent).filter(|_| rest.next().is_none())
    }
}

impl Part {
    fn is_in_bounds(&self) -> bool {
        usize::from(self.depth) <= MAX_DEPTH && self.digest.accounts <= Outline::MAX_CHUNK_ACCOUNTS
    }
}

impl Chunk {
    /// What [`Outline::chunk_hash`] gives for this chunk.
    pub fn hash(&self) -> Hash {
        self.0.digest.hash
    }

    /// Its accounts.
    pub fn accounts(&self) -> impl Iterator<Item = (Address, Account)> + '_ {
        self.0.accounts()
    }
}

impl fmt::Debug for Chunk {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.digest.fmt(formatter)
    }
}
