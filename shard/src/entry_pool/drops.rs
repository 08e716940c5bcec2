//! The last transfers that an entry node gave up, kept so that their senders can learn why.
//!
//! A saved drop also keeps the journal from bringing its transfer back, so it stays on disk as long as its page does.

use std::collections::{BTreeMap, VecDeque};

use sherd_primitives::{FastMap, FastSet, Hash, Transfer};

use super::DropReason;
use super::load::kibibytes;

/// How many dropped transfers keep their reason. A large one counts once for each KiB.
const REMEMBERED_DROPS: usize = 16_384;

#[derive(Default)]
pub(super) struct Drops {
    by_id: FastMap<Hash, (Transfer, DropReason)>,
    /// Oldest first, each with the journal page that could bring it back, and its size.
    order: VecDeque<(Hash, Option<u64>, usize)>,
    size: usize,
    /// Drops that are only on disk, and the pages that they wait for.
    on_disk: FastSet<Hash>,
    by_page: BTreeMap<u64, Vec<Hash>>,
    /// Ids that have come or gone since the last save.
    unsaved: Vec<Hash>,
}

impl Drops {
    pub(super) fn get(&self, id: &Hash) -> Option<&(Transfer, DropReason)> {
        self.by_id.get(id)
    }

    /// Returns the ids of old drops that made room for this one. `pages` are those of the journal.
    pub(super) fn remember(
        &mut self,
        transfer: Transfer,
        reason: DropReason,
        page: Option<u64>,
        pages: &BTreeMap<u64, usize>,
    ) -> Vec<Hash> {
        self.unsaved.push(transfer.id());
        self.restore(transfer, reason, page);
        std::iter::from_fn(|| self.evict(pages)).collect()
    }

    fn evict(&mut self, pages: &BTreeMap<u64, usize>) -> Option<Hash> {
        let (oldest, page, size) = self.order.pop_front_if(|_| self.size > REMEMBERED_DROPS)?;
        self.size -= size;
        match page.filter(|page| pages.contains_key(page)) {
            Some(page) if self.by_id.remove(&oldest).is_some() => {
                self.on_disk.insert(oldest);
                self.by_page.entry(page).or_default().push(oldest);
            }
            _ => self.unsaved.extend(self.by_id.remove(&oldest).map(|_| oldest)),
        }
        Some(oldest)
    }

    /// Erases the drops that were kept only for a page that is now deleted.
    pub(super) fn finish_page(&mut self, page: u64) {
        let ids = self.by_page.remove(&page).into_iter().flatten();
        self.unsaved.extend(ids.filter(|id| self.on_disk.remove(id)));
    }

    /// Adds a drop that is on disk already.
    pub(super) fn restore(&mut self, transfer: Transfer, reason: DropReason, page: Option<u64>) {
        self.size += kibibytes(&transfer);
        self.order.push_back((transfer.id(), page, kibibytes(&transfer)));
        self.by_id.insert(transfer.id(), (transfer, reason));
    }

    pub(super) fn forget(&mut self, id: &Hash) {
        if self.by_id.remove(id).is_some() || self.on_disk.remove(id) {
            self.unsaved.push(*id);
        }
    }

    pub(super) fn take_unsaved(&mut self) -> impl Iterator<Item = (Hash, Option<&(Transfer, DropReason)>)> {
        self.unsaved.drain(..).map(|id| (id, self.by_id.get(&id)))
    }
}
