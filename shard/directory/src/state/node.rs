//! Subtrees never change once built, so any number of versions and threads can share one.

use std::sync::Arc;

use sherd_primitives::{Account, Address};

use super::digest::{self, Digest, Path, Record, WIDTH};

/// A subtree. It lies inside its parent, so hashing a branch reads no child's memory.
#[derive(Clone)]
pub(super) struct Node {
    pub(super) digest: Digest,
    pub(super) body: Body,
}

#[derive(Clone)]
pub(super) enum Body {
    /// Sorted by address.
    Bucket(Arc<[Record]>),
    Branch(Arc<[Node; WIDTH]>),
}

impl Default for Node {
    fn default() -> Self {
        Self { digest: Digest::EMPTY, body: Body::Bucket(Arc::default()) }
    }
}

impl Node {
    /// Sorts `records` and copies them into a bucket.
    pub(super) fn bucket(records: &mut [Record]) -> Self {
        if records.is_empty() {
            return Self::default();
        }
        records.sort_unstable_by_key(digest::address_of);
        Self { digest: Digest::of_bucket(records), body: Body::Bucket(Arc::from(&*records)) }
    }

    pub(super) fn branch(children: [Node; WIDTH]) -> Self {
        let digest = Digest::of_branch(children.each_ref().map(|child| child.digest));
        Self { digest, body: Body::Branch(Arc::new(children)) }
    }

    /// Follows `path` from the top to its bucket, showing `visit` each branch and the turn taken there.
    pub(super) fn descend(&self, path: Path, mut visit: impl FnMut(&[Node; WIDTH], usize)) -> &[Record] {
        let (mut node, mut depth) = (self, 0);
        loop {
            match &node.body {
                Body::Bucket(records) => return records,
                Body::Branch(children) => {
                    let turn = path.turn(depth);
                    visit(children, turn);
                    (node, depth) = (&children[turn], depth + 1);
                }
            }
        }
    }

    /// From left to right and with their depths, the highest subtrees that are buckets or hold at most `accounts`.
    pub(super) fn cut(&self, accounts: u32) -> impl Iterator<Item = (u8, &Node)> {
        let mut pending = vec![(0, self)];
        std::iter::from_fn(move || {
            loop {
                let (depth, node) = pending.pop()?;
                match &node.body {
                    Body::Branch(children) if node.digest.accounts > accounts => {
                        pending.extend(children.iter().rev().map(|child| (depth + 1, child)));
                    }
                    _ => return Some((depth, node)),
                }
            }
        })
    }

    pub(super) fn accounts(&self) -> impl Iterator<Item = (Address, Account)> + '_ {
        let buckets = self.cut(0).map(|(_, node)| match &node.body {
            Body::Bucket(records) => &records[..],
            Body::Branch(_) => unreachable!("a branch is never empty"),
        });
        buckets.flatten().map(digest::unpack)
    }
}
