//! Cache misses are taken many at a time. Nothing here changes a result.
//!
//! Copying a path raises the reference count of every sibling along it, and the processor waits for each
//! such change before it starts the next. Plain reads overlap, so the same memory is read first, a level at a time.

use std::hint::black_box;
use std::sync::Arc;

use super::digest::Path;
use super::kind::Kind;
use super::node::{Body, Node};

/// The most paths to read together. Their nodes must stay in the processor's nearer caches until they are used.
pub(super) const GROUP: usize = 128;

/// Reads what rewriting these paths will touch, from a node that has `depth` branches above it.
pub(super) fn paths<K: Kind>(top: &Node<K>, mut depth: usize, paths: impl Iterator<Item = Path>) {
    let mut reached: Vec<_> = paths.map(|path| (path, top)).collect();
    while !reached.is_empty() {
        reached.iter().for_each(|(_, node)| read_contents(&node.body));
        reached.retain_mut(|(path, node)| {
            let Body::Branch(children) = &node.body else { return false };
            black_box(children.iter().map(|child| references(&child.body)).sum::<usize>());
            *node = &children[path.turn(depth)];
            true
        });
        depth += 1;
    }
}

fn references<K: Kind>(body: &Body<K>) -> usize {
    match body {
        Body::Bucket(records) => Arc::strong_count(records),
        Body::Branch(children) => Arc::strong_count(children),
    }
}

fn read_contents<K: Kind>(body: &Body<K>) {
    match body {
        Body::Bucket(records) => records.iter().for_each(|record| _ = black_box(K::key(record))),
        Body::Branch(children) => _ = black_box(children.iter().fold(0, |bits, child| bits ^ child.digest.leaves)),
    }
}
