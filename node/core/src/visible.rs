//! What readers see of the chain. Nonces, receipts and blocks appear together, so a block waits for its index.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use sherd_consensus::Height;
use sherd_directory::Ledger;
use sherd_primitives::Millis;

use crate::effects::{Effects, Wake};
use crate::indexer::Indexer;
use crate::{Action, Head};

/// How long a block waits for bodies that are slow to come.
const MAX_WAIT: Millis = 2_000;
const MAX_WAITING: usize = 32;
/// Past states are kept for this many blocks, as long as those changed no more than `MAX_RECENT_CHANGES` accounts.
const MAX_RECENT: usize = 128;
const MAX_RECENT_CHANGES: usize = 16_384;

/// An immutable picture of the chain, safe to read from any thread. All that it names is on disk.
pub struct VisibleChain {
    /// Consecutive, oldest first, and never empty.
    recent: Vec<Ledger>,
    /// The state that the node itself has reached, which may be ahead. Its entry pool follows this one.
    pub applied: Ledger,
    /// Whether this node indexes every transfer.
    pub lookup: bool,
    /// The oldest block from which every block is stored with its microblocks.
    pub first_height: Height,
    /// Every block from `first_height` to here is indexed. Later ones may be too.
    pub indexed_height: Height,
}

impl VisibleChain {
    /// The latest state.
    pub fn latest(&self) -> &Ledger {
        &self.recent[self.recent.len() - 1]
    }

    /// The state after the block at `height`, if it is recent enough to be kept.
    pub fn at(&self, height: Height) -> Option<&Ledger> {
        self.recent.get(usize::try_from(height.checked_sub(self.recent[0].height())?).ok()?)
    }
}

impl fmt::Debug for VisibleChain {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "VisibleChain at {}", self.latest().height())
    }
}

#[derive(Default)]
pub(crate) struct Visibility {
    /// Each with the number of accounts that its block changed.
    shown: VecDeque<(Ledger, usize)>,
    waiting: VecDeque<(Ledger, usize, Millis)>,
    published: Option<[Height; 3]>,
}

impl Visibility {
    pub(crate) fn starting_at(ledger: &Ledger) -> Self {
        Self { shown: [(ledger.clone(), 0)].into(), ..Self::default() }
    }

    pub(crate) fn push(&mut self, now: Millis, ledger: &Ledger, changed: usize) {
        self.waiting.push_back((ledger.clone(), changed, now + MAX_WAIT));
    }

    pub(crate) fn advance(&mut self, fx: &mut Effects, applied: &Ledger, head: &Head, indexer: &Indexer) -> Wake {
        while let Some((ledger, changed, deadline)) = self.waiting.front()
            && (indexer.is_indexed(ledger.height()) || self.waiting.len() > MAX_WAITING || *deadline <= fx.now)
        {
            self.shown.push_back((ledger.clone(), *changed));
            self.waiting.pop_front();
        }
        let height = head.height - self.waiting.len() as Height;
        assert_eq!(self.shown.back().map(|(ledger, _)| ledger.height()), Some(height), "blocks are shown in order");
        let indexed_height = indexer.indexed_height(height).min(height);
        let heights = [head.height, height, indexed_height];
        if self.published.replace(heights) != Some(heights) {
            self.publish(fx, applied, head, indexed_height);
        }
        self.waiting.front().map(|(.., deadline)| *deadline)
    }

    fn publish(&mut self, fx: &mut Effects, applied: &Ledger, head: &Head, indexed_height: Height) {
        let changes =
            |shown: &VecDeque<(Ledger, usize)>| shown.iter().skip(1).map(|(_, changed)| changed).sum::<usize>();
        while self.shown.len() > MAX_RECENT || (self.shown.len() > 2 && changes(&self.shown) > MAX_RECENT_CHANGES) {
            self.shown.pop_front();
        }
        let recent = self.shown.iter().map(|(ledger, _)| ledger.clone()).collect();
        fx.act(Action::Show(Arc::new(VisibleChain {
            recent,
            applied: applied.clone(),
            lookup: head.lookup,
            first_height: head.first_height,
            indexed_height,
        })));
    }
}
