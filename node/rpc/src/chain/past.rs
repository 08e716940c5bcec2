//! Past states, an address's entries, the blocks with certain logs, and what each epoch paid.

use std::ops::RangeInclusive;

use sherd_consensus::Height;
use sherd_contracts::State;
use sherd_core::{EpochRecord, History, HistoryCursor, HistoryEntry, HistoryError, PastState};
use sherd_primitives::{Account, Address, Hash};

use super::Chain;
use crate::jsonrpc::RpcError;
use crate::limits::HISTORY_PAGE;

/// On a reader thread only.
impl Chain<'_> {
    /// The state after a block that is visible.
    pub(crate) fn state_at(&self, height: Height) -> Result<Box<dyn State + '_>, RpcError> {
        if let Some(recent) = self.visible.state_at(height) {
            return Ok(Box::new(recent));
        }
        if !self.visible.lookup || height > self.height() {
            return Err(RpcError::unavailable(format!(
                "the state at that block is not kept; ask for block {} or later, or ask a lookup node",
                self.visible.oldest_state()
            )));
        }
        let what = format!("the state at block {height}");
        Ok(Box::new(self.read_index(&what, 0..=height, || PastState::at(self.archive(), self.latest(), height))?))
    }

    /// An account after a block that is visible.
    pub(crate) fn account_at(&self, address: Address, height: Height) -> Result<Account, RpcError> {
        self.state_at(height)?.account(&address).map_err(|error| RpcError::unavailable(error.0))
    }

    /// A page of an address's history from a visible place back, and the place of the next.
    pub(crate) fn history_page(
        &self,
        address: Address,
        from: HistoryCursor,
    ) -> Result<(Vec<HistoryEntry>, Option<HistoryCursor>), RpcError> {
        let history = History { archive: self.archive(), genesis: self.node.genesis(), address };
        self.read_index("the history of addresses", 0..=from.height, || history.page(from, HISTORY_PAGE))
    }

    /// The first `limit` visible blocks among `heights` that may hold a matching log. An empty list matches anything.
    pub(crate) fn log_blocks(
        &self,
        addresses: &[Address],
        topics: &[Vec<Hash>],
        heights: RangeInclusive<Height>,
        limit: usize,
    ) -> Result<Vec<Height>, RpcError> {
        let heights = *heights.start()..=self.height().min(*heights.end());
        self.read_index("logs", heights.clone(), || self.archive().log_blocks(addresses, topics, heights, limit))
    }

    /// The record of the hand-over that ended an epoch, or `None` if it has not ended.
    pub(crate) fn hand_over(&self, epoch: u64) -> Result<Option<EpochRecord>, RpcError> {
        match self.epoch(epoch.saturating_add(1))? {
            Some(record) if self.lacks_payouts(&record) => {
                Err(self.not_kept(format_args!("the payouts of epoch {epoch}")))
            }
            record => Ok(record),
        }
    }

    /// A snapshot brings an epoch's record without them.
    pub(crate) fn lacks_payouts(&self, record: &EpochRecord) -> bool {
        record.payouts.is_empty() && record.start < self.visible.first_height
    }

    /// Reads `what` from the history index, which takes every block in `needs`.
    fn read_index<T>(
        &self,
        what: &str,
        needs: RangeInclusive<Height>,
        read: impl FnOnce() -> Result<T, HistoryError>,
    ) -> Result<T, RpcError> {
        if !self.visible.lookup || self.visible.gaps.overlap(&needs) {
            return Err(self.not_kept(what));
        }
        read().map_err(|error| match error {
            HistoryError::Store(error) => error.into(),
            HistoryError::TooWide(_) => RpcError::limit(error.to_string()),
            // The index goes no further than the first gap.
            HistoryError::Unindexed(_) if self.gap().is_some() => self.not_kept(what),
            HistoryError::Unindexed(height) => RpcError::unavailable(format!(
                "this lookup node is still indexing its history, at block {height} of {}; try again later, or ask another",
                self.height()
            )),
        })
    }
}
