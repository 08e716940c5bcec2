//! A block's changes take one walk, which copies and hashes each node on their paths once and no other node.
//!
//! Subtrees are independent, so a large walk is shared among the cores. The result does not depend on how.

use std::convert::Infallible;

use rayon::prelude::*;
use sherd_primitives::{Account, Address};

use super::digest::{self, BUCKET_SIZE, MAX_DEPTH, Path, Record, WIDTH};
use super::node::{Body, Node};
use super::prefetch;

/// Fewer changes than this take one thread a few hundredths of a second, which is not worth waking others for.
pub(super) const SHARED_FROM: usize = 32_768;
/// A shared walk is cut into parts no larger than this, so that the cores finish together.
const PART: usize = 4_096;

/// Each account that an update wrote, once, in the tree's order.
pub(super) type Written = Vec<(Address, Account)>;

/// The path of a changed address, and its index among the changes.
type Change = (Path, usize);

impl Node {
    /// This subtree, which lies `depth` branches below the top, with `accounts` set.
    pub(super) fn with(&self, depth: usize, accounts: &[(Address, Account)]) -> Node {
        let Ok((node, _)) = self.update(depth, accounts, |account, _| Ok::<_, Infallible>(*account));
        node
    }

    /// See [`super::StateTree::update`].
    pub(super) fn update<T: Sync, E: Send>(
        &self,
        depth: usize,
        changes: &[(Address, T)],
        apply: impl Fn(&T, Account) -> Result<Account, E> + Sync,
    ) -> Result<(Node, Written), E> {
        let locate = |(index, (address, _)): (usize, &(Address, T))| (Path::of(address), index);
        // Two addresses may share a path, and each one's changes must still lie together.
        let order =
            |a: &Change, b: &Change| a.0.cmp(&b.0).then_with(|| (changes[a.1].0, a.1).cmp(&(changes[b.1].0, b.1)));
        let update = Update { changes, apply };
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

struct Update<'a, T, F> {
    changes: &'a [(Address, T)],
    apply: F,
}

impl<T: Sync, E: Send, F: Fn(&T, Account) -> Result<Account, E> + Sync> Update<'_, T, F> {
    fn share(&self, node: &Node, depth: usize, changes: &[Change]) -> Result<(Node, Vec<Written>), E> {
        let children = match &node.body {
            Body::Branch(children) if changes.len() > PART => children,
            _ => return self.walk(node, depth, changes).map(|(node, written)| (node, vec![written])),
        };
        let shares = children.par_iter().zip(split(changes, depth));
        // All finish before an error is picked, so it is the first in the tree's order whichever thread was quickest.
        let results: Vec<_> = shares.map(|(child, share)| self.share(child, depth + 1, share)).collect();
        let (children, parts): (Vec<_>, Vec<_>) = results.into_iter().collect::<Result<_, E>>()?;
        Ok((Node::branch(std::array::from_fn(|turn| children[turn].clone())), parts.into_iter().flatten().collect()))
    }

    fn walk(&self, node: &Node, depth: usize, changes: &[Change]) -> Result<(Node, Written), E> {
        let mut walk =
            Walk { update: self, written: Vec::with_capacity(changes.len()), kept: Vec::new(), added: Vec::new() };
        Ok((walk.rewrite(node, depth, changes, false)?, walk.written))
    }
}

/// One thread's part of an update.
struct Walk<'a, T, F> {
    update: &'a Update<'a, T, F>,
    written: Written,
    /// Scratch space for one bucket: the accounts it had, and those it gains.
    kept: Vec<Record>,
    added: Vec<(Path, Record)>,
}

impl<T, E, F: Fn(&T, Account) -> Result<Account, E>> Walk<'_, T, F> {
    fn rewrite(&mut self, node: &Node, depth: usize, changes: &[Change], mut fetched: bool) -> Result<Node, E> {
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
        Ok(Node::branch([child(0)?, child(1)?, child(2)?, child(3)?]))
    }

    fn rewrite_bucket(&mut self, records: &[Record], depth: usize, changes: &[Change]) -> Result<Node, E> {
        let Self { update, written, kept, added } = self;
        records.clone_into(kept);
        added.clear();
        for &(path, index) in changes {
            let (address, change) = &update.changes[index];
            let just_added = added.last_mut().map(|(_, record)| record);
            let held = kept.iter_mut().chain(just_added).find(|record| digest::is_of(record, address));
            let before = held.as_ref().map_or_else(Account::default, |record| digest::unpack(record).1);
            let after = (update.apply)(change, before)?;
            match held {
                Some(record) => *record = digest::pack(address, after),
                None => added.push((path, digest::pack(address, after))),
            }
            written.pop_if(|(last, _)| last == address);
            written.push((*address, after));
        }
        if kept.len() + added.len() <= BUCKET_SIZE {
            kept.extend(added.iter().map(|(_, record)| record));
            return Ok(Node::bucket(kept));
        }
        // Paths are not stored, so they are hashed again when a bucket splits.
        added.extend(kept.iter().map(|record| (Path::of(&digest::address_of(record)), *record)));
        added.sort_unstable_by_key(|(path, _)| *path);
        Ok(build(added, depth, kept))
    }
}

/// Builds the subtree of records that are sorted by path.
fn build(records: &[(Path, Record)], depth: usize, scratch: &mut Vec<Record>) -> Node {
    if records.len() > BUCKET_SIZE && depth < MAX_DEPTH {
        return Node::branch(split(records, depth).map(|share| build(share, depth + 1, scratch)));
    }
    scratch.clear();
    scratch.extend(records.iter().map(|(_, record)| record));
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
