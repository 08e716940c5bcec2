//! S4: a missing nonce may be at another entry node. So gapped transfers go to an owner that all pick alike, to be parked.

use std::collections::BTreeMap;

use sherd_primitives::{Address, Millis};

use super::{EntryPool, Forward, Routes};
use crate::parking::PARK_FOR;

/// No transfer is sent this close to its expiry, so that every owner has forgotten it when it is reported dropped.
const QUIET_BEFORE_EXPIRY: Millis = 3 * PARK_FOR;

impl EntryPool {
    /// How many senders may have transfers for [`EntryPool::dispatch_gapped`].
    pub fn senders_to_park(&self) -> usize {
        self.to_park.len()
    }

    /// Takes the gapped transfers that their owner has not been sent. They take no room in the window.
    pub fn dispatch_gapped(&mut self, now: Millis, routes: &Routes) -> Vec<Forward> {
        let mut forwards = BTreeMap::<_, Vec<_>>::new();
        let max_age = self.limits.gap_wait.saturating_sub(QUIET_BEFORE_EXPIRY);
        for sender in std::mem::take(&mut self.to_park) {
            let Some((shard, owner)) = self.dispatcher.common_owner(now, &sender, routes) else { continue };
            let forward = forwards.entry((shard, owner)).or_default();
            self.edit(sender, |queue| queue.take_gapped(now, max_age, (owner, routes.rotation), forward));
        }
        forwards.retain(|_, transfers| !transfers.is_empty());
        forwards.into_iter().map(|((shard, owner), transfers)| Forward { shard, owner, transfers }).collect()
    }

    /// Notes that a sender's gapped transfers, or the nonces that are near enough to park, have changed.
    pub(super) fn note_gapped(&mut self, sender: Address) {
        if self.gapped > 0 && self.queues.get(&sender).is_some_and(|queue| queue.gapped() > 0) {
            self.to_park.insert(sender);
        }
    }

    /// Finds the senders whose gapped transfers are not with their present owner.
    pub(super) fn review_gapped(&mut self, now: Millis, routes: &Routes) {
        for (sender, queue) in self.queues.iter().filter(|(_, queue)| queue.gapped() > 0) {
            let owner = self.dispatcher.common_owner(now, sender, routes);
            if queue.parked_with != owner.map(|(_, owner)| (owner, routes.rotation)) {
                self.to_park.insert(*sender);
            }
        }
    }
}
