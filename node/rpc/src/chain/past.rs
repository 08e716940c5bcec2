//! An address's past, and what each epoch paid.

use sherd_consensus::Height;
use sherd_contracts::State;
use sherd_core::{EpochRecord, History, HistoryCursor, HistoryEntry, HistoryError};
use sherd_primitives::{Account, Address};

use super::Chain;
use crate::jsonrpc::RpcError;
use crate::limits::HISTORY_PAGE;

/// On a reader thread only.
impl Chain<'_> {
    /// The state after a block that is visible.
    pub(crate) fn state_at(&self, height: Height) -> Result<Box<dyn State + '_>, RpcError> {
        let state = self.visible.state_at(height).ok_or_else(|| {
            RpcError::unavailable(format!(
                "the state at that block is not kept; ask for block {} or later, or ask a lookup node",
                self.visible.oldest_state()
            ))
        })?;
        Ok(Box::new(state))
    }

    /// An account after a block that is visible.
    pub(crate) fn account_at(&self, address: Address, height: Height) -> Result<Account, RpcError> {
        if self.visible.lookup && height < self.visible.oldest_state() {
            return self.history(address).account(height).map_err(|it| self.explain(it));
        }
        self.state_at(height)?.account(&address).map_err(|error| RpcError::unavailable(error.0))
    }

    /// A page of an address's history from a visible place back, and the place of the next.
    pub(crate) fn history_page(
        &self,
        address: Address,
        from: HistoryCursor,
    ) -> Result<(Vec<HistoryEntry>, Option<HistoryCursor>), RpcError> {
        if !self.visible.lookup {
            return Err(self.not_kept("the history of addresses"));
        }
        self.history(address).page(from, HISTORY_PAGE).map_err(|error| self.explain(error))
    }

    /// The record of the hand-over that ended an epoch, or `None` if it has not ended.
    pub(crate) fn hand_over(&self, epoch: u64) -> Result<Option<EpochRecord>, RpcError> {
        match self.epoch(epoch.saturating_add(1))? {
            Some(record) if record.payouts.is_empty() && record.start < self.visible.first_height => {
                Err(self.not_kept(format_args!("the payouts of epoch {epoch}")))
            }
            record => Ok(record),
        }
    }

    fn history(&self, address: Address) -> History<'_> {
        History { archive: self.archive(), genesis: self.node.genesis(), address }
    }

    fn explain(&self, error: HistoryError) -> RpcError {
        let first = self.visible.first_height;
        match error {
            HistoryError::Store(error) => error.into(),
            HistoryError::Unindexed(height) if height < first => RpcError::unavailable(format!(
                "this lookup node lacks blocks below {first}, so an address's past is unknown here; ask another"
            )),
            HistoryError::Unindexed(height) => RpcError::unavailable(format!(
                "this lookup node is still indexing addresses, at block {height} of {}; try again later, or ask another",
                self.height()
            )),
        }
    }
}
