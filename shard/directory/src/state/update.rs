//! A block's changes take one walk, which copies and hashes each node on their paths once and no other node.
//!
//! Subtrees are independent, so a large walk is shared among the cores. The result does not depend on how.

use std::convert::Infallible;

use rayon::prelude::*;

use super::digest::{BUCKET_SIZE, MAX_DEPTH, Path, WIDTH};
use super::kind::Kind;
use super::node::{Body, Node};
use super::prefetch;

/// Fewer changes than this take one thread a few hundredths of a second, which is not worth waking others for.
pub(super) const SHARED_FROM: usize = 32_768;
/// A shared walk is cut into parts no larger than this, so that the cores finish together.
const PART: usize = 4_096;

/// Each leaf that an update wrote, once, in the tree's order.
pub(super) type Written<K> = Vec<(<K as Kind>::Key, <K as Kind>::Value)>;

/// The path of a changed key, and its index among the changes.
type Change = (Path, usize);

impl<K: Kind> Node<K> {
    /// This subtree, which lies `depth` branches below the top, with `leaves` set.
    pub(super) fn with(&self, depth: usize, leaves: &[(K::Key, K::Value)]) -> Self {
        let Ok((node, _)) = self.update(depth, leaves, |value, _| Ok::<_, Infallible>(value.clone()));
        node
    }

    /// See [`super::StateTree::update`].
    pub(super) fn update<T: Sync, E: Send>(
        &self,
        depth: usize,
        changes: &[(K::Key, T)],
        apply: impl Fn(&T, K::Value) -> Result<K::Value, E> + Sync,
    ) -> Result<(Self, Written<K>), E> {
        let locate = |(index, (key, _)): (usize, &(K::Key, T))| (Path::of::<K>(key), index);
        // Two keys may share a path, and each one's changes must still lie together.
        let order =
            |a: &Change, b: &Change| a.0.cmp(&b.0).then_with(|| (changes[a.1].0, a.1).cmp(&(changes[b.1].0, b.1)));
        let update = Update::<K, _, _> { changes, apply };
        if changes.len() < SHARED_FROM {
            let mut sorted: Vec<_> = changes.iter().enumerate().map(locate).collect();
            sorted.sort_unstable_by(order);
            return update.walk(self, depth, &sorted);
        }
        let mut sorted: Vec<_> = changes.par_iter().enumerate().map(locate).collect();
        sorted.par_sort_unstable_by(order);
        let (node, parts) = update.share(self, depth, &sorted)?;
        Ok((node, parts.concat()))
    }
}

struct Update<'a, K: Kind, T, F> {
    changes: &'a [(K::Key, T)],
    apply: F,
}

impl<K: Kind, T: Sync, E: Send, F: Fn(&T, K::Value) -> Result<K::Value, E> + Sync> Update<'_, K, T, F> {
    fn share(&self, node: &Node<K>, depth: usize, changes: &[Change]) -> Result<(Node<K>, Vec<Written<K>>), E> {
        let children = match &node.body {
            Body::Branch(children) if changes.len() > PART => children,
            _ => return self.walk(node, depth, changes).map(|(node, written)| (node, vec![written])),
        };
        let shares = children.par_iter().zip(split(changes, depth));
        // All finish before an error is picked, so it is the first in the tree's order whichever thread was quickest.
        let results: Vec<_> = shares.map(|(child, share)| self.share(child, depth + 1, share)).collect();
        let (children, parts): (Vec<_>, Vec<_>) = results.into_iter().collect::<Result<_, E>>()?;
        Ok((Node::above(std::array::from_fn(|turn| children[turn].clone())), parts.into_iter().flatten().collect()))
    }

    fn walk(&self, node: &Node<K>, depth: usize, changes: &[Change]) -> Result<(Node<K>, Written<K>), E> {
        let mut walk =
            Walk { update: self, written: Vec::with_capacity(changes.len()), kept: Vec::new(), added: Vec::new() };
        Ok((walk.rewrite(node, depth, changes, false)?, walk.written))
    }
}

/// One thread's part of an update.
struct Walk<'a, K: Kind, T, F> {
    update: &'a Update<'a, K, T, F>,
    written: Written<K>,
    /// Scratch space for one bucket: the leaves it had, and those it gains.
    kept: Vec<K::Record>,
    added: Vec<(Path, K::Record)>,
}

impl<K: Kind, T, E, F: Fn(&T, K::Value) -> Result<K::Value, E>> Walk<'_, K, T, F> {
    fn rewrite(&mut self, node: &Node<K>, depth: usize, changes: &[Change], mut fetched: bool) -> Result<Node<K>, E> {
        if changes.is_empty() {
            return Ok(node.clone());
        }
        let children = match &node.body {
            Body::Bucket(records) => return self.rewrite_bucket(records, depth, changes),
            Body::Branch(children) => children,
        };
        if !fetched && changes.len() <= prefetch::GROUP {
            prefetch::paths(node, depth, changes.iter().map(|&(path, _)| path));
            fetched = true;
        }
        let shares = split(changes, depth);
        let mut child = |turn: usize| self.rewrite(&children[turn], depth + 1, shares[turn], fetched);
        Ok(Node::above([child(0)?, child(1)?, child(2)?, child(3)?]))
    }

    fn rewrite_bucket(&mut self, records: &[K::Record], depth: usize, changes: &[Change]) -> Result<Node<K>, E> {
        let Self { update, written, kept, added } = self;
        records.clone_into(kept);
        added.clear();
        for own in changes.chunk_by(|a, b| a.0 == b.0 && update.changes[a.1].0 == update.changes[b.1].0) {
            let (path, key) = (own[0].0, update.changes[own[0].1].0);
            let held = kept.iter().position(|record| K::key(record) == key);
            let before = held.map(|at| K::value(&kept[at])).unwrap_or_default();
            let after = own.iter().try_fold(before, |value, &(_, at)| (update.apply)(&update.changes[at].1, value))?;
            match (held, K::pack(&key, &after)) {
                (Some(at), Some(record)) => kept[at] = record,
                (Some(at), None) => _ = kept.swap_remove(at),
                (None, record) => added.extend(record.map(|record| (path, record))),
            }
            written.push((key, after));
        }
        if kept.len() + added.len() <= BUCKET_SIZE {
            kept.extend(added.drain(..).map(|(_, record)| record));
            return Ok(Node::bucket(kept));
        }
        // Paths are not stored, so they are hashed again when a bucket splits.
        added.extend(kept.drain(..).map(|record| (Path::of::<K>(&K::key(&record)), record)));
        added.sort_unstable_by_key(|(path, _)| *path);
        Ok(build(added, depth, kept))
    }
}

/// Builds the subtree of records that are sorted by path.
fn build<K: Kind>(records: &[(Path, K::Record)], depth: usize, scratch: &mut Vec<K::Record>) -> Node<K> {
    if records.len() > BUCKET_SIZE && depth < MAX_DEPTH {
        return Node::above(split(records, depth).map(|share| build(share, depth + 1, scratch)));
    }
    scratch.clear();
    scratch.extend(records.iter().map(|(_, record)| record.clone()));
    Node::bucket(scratch)
}

/// Shares items that are sorted by path among the children of a branch.
fn split<T>(mut items: &[(Path, T)], depth: usize) -> [&[(Path, T)]; WIDTH] {
    std::array::from_fn(|turn| {
        let share;
        (share, items) = items.split_at(items.partition_point(|(path, _)| path.turn(depth) <= turn));
        share
    })
}
