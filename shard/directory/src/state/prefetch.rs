//! Cache misses are taken many at a time. Nothing here changes a result.
//!
//! Copying a path raises the reference count of every sibling along it, and the processor waits for each
//! such change before it starts the next. Plain reads overlap, so the same memory is read first, a level at a time.

use std::hint::black_box;
use std::sync::Arc;

use super::digest::Path;
use super::node::{Body, Node};

/// The most paths to read together. Their nodes must stay in the processor's nearer caches until they are used.
pub(super) const GROUP: usize = 128;

/// Reads what rewriting these paths will touch, from a node that has `depth` branches above it.
pub(super) fn paths(top: &Node, mut depth: usize, paths: impl Iterator<Item = Path>) {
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

fn references(body: &Body) -> usize {
    match body {
        Body::Bucket(records) => Arc::strong_count(records),
        Body::Branch(children) => Arc::strong_count(children),
    }
}

fn read_contents(body: &Body) {
    black_box(match body {
        Body::Bucket(records) => records.iter().fold(0, |bits, [.., last]| bits ^ u32::from(*last)),
        Body::Branch(children) => children.iter().fold(0, |bits, child| bits ^ child.digest.accounts),
    });
}
