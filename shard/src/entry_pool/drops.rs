//! The last transfers that an entry node gave up, kept so that their senders can learn why.

use std::collections::VecDeque;

use sherd_primitives::{FastMap, Hash, Transfer};

use super::DropReason;

/// How many dropped transfers keep their reason.
const REMEMBERED_DROPS: usize = 16_384;

#[derive(Default)]
pub(super) struct Drops {
    by_id: FastMap<Hash, (Transfer, DropReason)>,
    /// Oldest first.
    order: VecDeque<Hash>,
    /// Ids that have come or gone since the last save.
    unsaved: Vec<Hash>,
}

impl Drops {
    pub(super) fn get(&self, id: &Hash) -> Option<&(Transfer, DropReason)> {
        self.by_id.get(id)
    }

    /// Returns the id of an old drop that made room for this one.
    pub(super) fn remember(&mut self, transfer: Transfer, reason: DropReason) -> Option<Hash> {
        self.unsaved.push(transfer.id());
        self.restore(transfer, reason);
        let is_over = self.order.len() > REMEMBERED_DROPS;
        self.order.pop_front_if(|_| is_over).inspect(|oldest| self.forget(oldest))
    }

    /// Adds a drop that is on disk already.
    pub(super) fn restore(&mut self, transfer: Transfer, reason: DropReason) {
        self.order.push_back(transfer.id());
        self.by_id.insert(transfer.id(), (transfer, reason));
    }

    pub(super) fn forget(&mut self, id: &Hash) {
        if self.by_id.remove(id).is_some() {
            self.unsaved.push(*id);
        }
    }

    pub(super) fn take_unsaved(&mut self) -> impl Iterator<Item = (Hash, Option<&(Transfer, DropReason)>)> {
        self.unsaved.drain(..).map(|id| (id, self.by_id.get(&id)))
    }
}
