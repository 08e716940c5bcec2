//! A block's changes take one walk, which copies and hashes each node on their paths once and no other node.

use sherd_primitives::{Account, Address};

use super::digest::{self, BUCKET_SIZE, MAX_DEPTH, Path, Record, WIDTH};
use super::node::{Body, Node};
use super::prefetch;

impl Node {
    /// The subtree of these accounts that belongs `depth` branches below the top.
    pub(super) fn from_accounts(accounts: &[(Address, Account)], depth: usize) -> Node {
        Node::default().update(depth, accounts, |index, _| accounts[index].1)
    }

    /// See [`super::StateTree::update`].
    pub(super) fn update<T>(
        &self,
        depth: usize,
        changes: &[(Address, T)],
        apply: impl FnMut(usize, Option<Account>) -> Account,
    ) -> Node {
        let mut sorted: Vec<_> = changes.iter().map(|(address, _)| Path::of(address)).zip(0..).collect();
        sorted.sort_unstable();
        let mut walk = Walk { changes, apply, kept: Vec::new(), added: Vec::new() };
        walk.rewrite(self, depth, &sorted, false)
    }
}

/// The path of a changed address, and its index among the changes.
type Change = (Path, usize);

struct Walk<'a, T, F> {
    changes: &'a [(Address, T)],
    apply: F,
    /// Scratch space for one bucket: the accounts it had, and those it gains.
    kept: Vec<Record>,
    added: Vec<(Path, Record)>,
}

impl<T, F: FnMut(usize, Option<Account>) -> Account> Walk<'_, T, F> {
    fn rewrite(&mut self, node: &Node, depth: usize, changes: &[Change], mut fetched: bool) -> Node {
        if changes.is_empty() {
            return node.clone();
        }
        match &node.body {
            Body::Bucket(records) => self.rewrite_bucket(records, depth, changes),
            Body::Branch(children) => {
                if !fetched && changes.len() <= prefetch::GROUP {
                    prefetch::paths(node, depth, changes.iter().map(|&(path, _)| path));
                    fetched = true;
                }
                let shares = split(changes, depth);
                Node::branch(std::array::from_fn(|turn| {
                    self.rewrite(&children[turn], depth + 1, shares[turn], fetched)
                }))
            }
        }
    }

    fn rewrite_bucket(&mut self, records: &[Record], depth: usize, changes: &[Change]) -> Node {
        let Self { kept, added, .. } = self;
        records.clone_into(kept);
        added.clear();
        for &(path, index) in changes {
            let address = &self.changes[index].0;
            let just_added = added.iter_mut().rev().take_while(|(other, _)| *other == path).map(|(_, record)| record);
            match kept.iter_mut().chain(just_added).find(|record| digest::is_of(record, address)) {
                Some(record) => *record = digest::pack(address, (self.apply)(index, Some(digest::unpack(record).1))),
                None => added.push((path, digest::pack(address, (self.apply)(index, None)))),
            }
        }
        if kept.len() + added.len() <= BUCKET_SIZE {
            kept.extend(added.iter().map(|(_, record)| record));
            return Node::bucket(kept);
        }
        // Paths are not stored, so they are hashed again when a bucket splits.
        added.extend(kept.iter().map(|record| (Path::of(&digest::unpack(record).0), *record)));
        added.sort_unstable_by_key(|(path, _)| *path);
        build(added, depth, kept)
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
