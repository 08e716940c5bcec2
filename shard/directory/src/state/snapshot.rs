//! A state travels as an outline and chunks, each of which is checked alone, so a lying peer wastes one download.
//!
//! The chunks are the highest subtrees of at most [`Kind::MAX_CHUNK`] leaves. The root commits to every count, so only
//! one outline matches it, and keys ground into one corner of the tree cannot swell a chunk.

use std::iter::Peekable;

use serde::{Deserialize, Serialize};
use sherd_contracts::Leaves;
use sherd_primitives::Hash;

use super::StateTree;
use super::digest::{Digest, MAX_DEPTH, WIDTH};
use super::kind::{Accounts, Contracts, Kind, Slots};
use super::node::Node;

const MAX_CHUNKS: [u32; 3] = [Accounts::MAX_CHUNK, Slots::MAX_CHUNK, Contracts::MAX_CHUNK];

/// How a state is cut into chunks. Trust nothing it says until it [`matches`](Self::matches) a trusted root.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outline {
    /// Those of the accounts, the slots and the code, each from left to right.
    pub(super) parts: [Vec<Part>; 3],
}

/// Where a chunk hangs and what it must hash to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Part {
    pub(super) depth: u8,
    pub(super) digest: Digest,
}

/// Leaves that an outline vouched for, already built into their subtree. A clone copies nothing.
#[derive(Debug, Clone)]
pub struct Chunk(StateTree);

impl<K: Kind> Node<K> {
    pub(super) fn parts(&self, leaves: u32) -> Vec<Part> {
        self.cut(leaves).map(|(depth, node)| Part { depth, digest: node.digest }).collect()
    }

    fn chunk(&self, (subtree, part): (usize, Part)) -> Vec<(K::Key, K::Value)> {
        let found = self.cut(K::MAX_CHUNK).find(|(_, node)| subtree == K::SUBTREE && node.digest == part.digest);
        found.map(|(_, node)| node.leaves().collect()).unwrap_or_default()
    }
}

impl StateTree {
    /// How this version is cut into chunks.
    pub fn outline(&self) -> Outline {
        let [accounts, slots, contracts] = MAX_CHUNKS;
        Outline { parts: [self.accounts.parts(accounts), self.slots.parts(slots), self.contracts.parts(contracts)] }
    }

    /// The leaves of one of an outline's chunks, or none if this version does not have that very chunk.
    pub fn chunk(&self, outline: &Outline, index: u32) -> Leaves {
        let Some(part) = outline.part(index) else { return Leaves::default() };
        let (accounts, slots) = (self.accounts.chunk(part), self.slots.chunk(part));
        Leaves { accounts, slots, contracts: self.contracts.chunk(part) }
    }
}

impl Outline {
    /// Each part, with the subtree that it is in.
    fn all(&self) -> impl Iterator<Item = (usize, Part)> + '_ {
        self.parts.iter().enumerate().flat_map(|(subtree, parts)| parts.iter().map(move |part| (subtree, *part)))
    }

    fn part(&self, index: u32) -> Option<(usize, Part)> {
        self.all().nth(index as usize)
    }

    /// Whether this is the outline of the state with that root.
    pub fn matches(&self, root: Hash) -> bool {
        let top = |subtree: usize| {
            self.join(subtree, self.parts[subtree].iter().map(|part| part.digest), Digest::of_branch, |it| *it)
        };
        matches!([0, 1, 2].map(top), [Some(a), Some(b), Some(c)] if Digest::root([a, b, c]) == root)
    }

    /// The number of chunks: one at least for each subtree, in an outline that matches a root.
    pub fn chunks(&self) -> u32 {
        self.parts.iter().map(Vec::len).sum::<usize>() as u32
    }

    /// The number of accounts in all chunks together.
    pub fn accounts(&self) -> u64 {
        self.parts[Accounts::SUBTREE].iter().map(|part| u64::from(part.digest.leaves)).sum()
    }

    /// Builds a chunk, if these are exactly its leaves, in any order.
    pub fn check(&self, index: u32, leaves: &Leaves) -> Option<Chunk> {
        let (subtree, part) = self.part(index)?;
        if !part.is_in_bounds(subtree) || leaves.len() != part.digest.leaves as usize {
            return None;
        }
        let chunk = StateTree::default().with_below(part.depth.into(), leaves);
        (chunk.tops()[subtree] == part.digest).then_some(Chunk(chunk))
    }

    /// The whole state, if these are all of its chunks in order. Only the branches above them are hashed.
    pub fn assemble(&self, chunks: Vec<Chunk>) -> Option<StateTree> {
        let fits = |(Chunk(chunk), (subtree, part)): (&Chunk, (usize, Part))| chunk.tops()[subtree] == part.digest;
        if chunks.len() != self.chunks() as usize || !chunks.iter().zip(self.all()).all(fits) {
            return None;
        }
        let mut chunks = chunks.into_iter().map(|Chunk(chunk)| chunk);
        Some(StateTree {
            accounts: self.top(chunks.by_ref().map(|chunk| chunk.accounts))?,
            slots: self.top(chunks.by_ref().map(|chunk| chunk.slots))?,
            contracts: self.top(chunks.map(|chunk| chunk.contracts))?,
        })
    }

    fn top<K: Kind>(&self, nodes: impl Iterator<Item = Node<K>>) -> Option<Node<K>> {
        self.join(K::SUBTREE, nodes, Node::above, |node| node.digest)
    }

    /// Joins one item for each of a subtree's parts up to its top, if their depths describe exactly one tree.
    fn join<T>(
        &self,
        subtree: usize,
        items: impl Iterator<Item = T>,
        above: impl Fn([T; WIDTH]) -> T,
        digest: impl Fn(&T) -> Digest,
    ) -> Option<T> {
        fn from<T>(
            depth: u8,
            rest: &mut Peekable<impl Iterator<Item = (u8, T)>>,
            parent: &impl Fn([T; WIDTH]) -> Option<T>,
        ) -> Option<T> {
            if rest.peek()?.0 <= depth {
                return rest.next().filter(|(at, _)| *at == depth).map(|(_, item)| item);
            }
            let mut child = || from(depth + 1, rest, parent);
            parent([child()?, child()?, child()?, child()?])
        }

        let parts = &self.parts[subtree];
        if !parts.iter().all(|part| part.is_in_bounds(subtree)) {
            return None;
        }
        let parent = |children| Some(above(children)).filter(|parent| digest(parent).leaves > MAX_CHUNKS[subtree]);
        let mut rest = parts.iter().map(|part| part.depth).zip(items).peekable();
        from(0, &mut rest, &parent).filter(|_| rest.next().is_none())
    }
}

impl Part {
    fn is_in_bounds(&self, subtree: usize) -> bool {
        usize::from(self.depth) <= MAX_DEPTH && self.digest.leaves <= MAX_CHUNKS[subtree]
    }
}
