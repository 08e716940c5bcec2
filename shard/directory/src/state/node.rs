//! Subtrees never change once built, so any number of versions and threads can share one.

use std::sync::Arc;

use super::digest::{BUCKET_SIZE, Digest, Path, WIDTH};
use super::kind::Kind;

/// A subtree. It lies inside its parent, so hashing a branch reads no child's memory.
#[derive(Clone)]
pub(super) struct Node<K: Kind> {
    pub(super) digest: Digest,
    pub(super) body: Body<K>,
}

#[derive(Clone)]
pub(super) enum Body<K: Kind> {
    /// Sorted by key.
    Bucket(Arc<[K::Record]>),
    Branch(Arc<[Node<K>; WIDTH]>),
}

impl<K: Kind> Default for Node<K> {
    fn default() -> Self {
        Self { digest: Digest::EMPTY, body: Body::Bucket(Arc::default()) }
    }
}

impl<K: Kind> Node<K> {
    /// Sorts `records` and copies them into a bucket.
    pub(super) fn bucket(records: &mut [K::Record]) -> Self {
        if records.is_empty() {
            return Self::default();
        }
        records.sort_unstable_by_key(K::key);
        Self { digest: Digest::of_bucket::<K>(records), body: Body::Bucket(Arc::from(&*records)) }
    }

    /// The parent of `children`, which is a bucket again once removals have left it small enough.
    pub(super) fn above(children: [Self; WIDTH]) -> Self {
        let digest = Digest::of_branch(children.each_ref().map(|child| child.digest));
        if digest.leaves as usize <= BUCKET_SIZE {
            return Self::bucket(&mut children.iter().flat_map(Self::records).cloned().collect::<Vec<_>>());
        }
        Self { digest, body: Body::Branch(Arc::new(children)) }
    }

    /// Follows `key` from the top to its bucket, showing `visit` each branch and the turn taken there.
    pub(super) fn descend(&self, key: &K::Key, mut visit: impl FnMut(&[Self; WIDTH], usize)) -> &[K::Record] {
        let (mut node, mut depth, mut path) = (self, 0, None);
        loop {
            match &node.body {
                Body::Bucket(records) => return records,
                Body::Branch(children) => {
                    let turn = path.get_or_insert_with(|| Path::of::<K>(key)).turn(depth);
                    visit(children, turn);
                    (node, depth) = (&children[turn], depth + 1);
                }
            }
        }
    }

    pub(super) fn get(&self, key: &K::Key) -> Option<&K::Record> {
        self.descend(key, |_, _| {}).iter().find(|record| K::key(record) == *key)
    }

    /// From left to right and with their depths, the highest subtrees that are buckets or hold at most `leaves`.
    pub(super) fn cut(&self, leaves: u32) -> impl Iterator<Item = (u8, &Self)> {
        let mut pending = vec![(0, self)];
        std::iter::from_fn(move || {
            loop {
                let (depth, node) = pending.pop()?;
                match &node.body {
                    Body::Branch(children) if node.digest.leaves > leaves => {
                        pending.extend(children.iter().rev().map(|child| (depth + 1, child)));
                    }
                    _ => return Some((depth, node)),
                }
            }
        })
    }

    fn records(&self) -> impl Iterator<Item = &K::Record> {
        self.cut(0).flat_map(|(_, node)| match &node.body {
            Body::Bucket(records) => &records[..],
            Body::Branch(_) => unreachable!("a branch is never empty"),
        })
    }

    pub(super) fn leaves(&self) -> impl Iterator<Item = (K::Key, K::Value)> {
        self.records().map(|record| (K::key(record), K::value(record)))
    }
}
