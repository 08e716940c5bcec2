//! The nodes that are not members, such as lookups, and have asked a member to keep them informed.

use std::collections::BTreeMap;

use sherd_primitives::{Millis, PeerId};

/// Each costs the leader one more copy of every block. Any others fetch blocks.
const MAX_WATCHERS: usize = 16;
/// How long one request lasts.
const LEASE: Millis = 2_000;

/// Each with the end of its lease.
#[derive(Default)]
pub(super) struct Watchers(BTreeMap<PeerId, Millis>);

impl Watchers {
    pub(super) fn renew(&mut self, now: Millis, peer: PeerId) {
        self.0.retain(|_, until| now < *until);
        if self.0.len() < MAX_WATCHERS || self.0.contains_key(&peer) {
            self.0.insert(peer, now + LEASE);
        }
    }

    pub(super) fn peers(&self, now: Millis) -> Vec<PeerId> {
        self.0.iter().filter(|(_, until)| now < **until).map(|(peer, _)| *peer).collect()
    }
}
