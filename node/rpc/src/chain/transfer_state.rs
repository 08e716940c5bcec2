//! Where a transfer is. One that was pending is never unknown on its way to final.
//!
//! It can move from the pool to the index between two looks, so one found in neither is looked for in the index again.
//! Its block becomes visible later still, and until then it is pending.

use sherd_core::Location;
use sherd_directory::FinalHeader;
use sherd_primitives::{Hash, Transfer};
use sherd_shard::PoolStatus;

use super::final_transfer::FinalTransfer;
use super::reader::Chain;
use crate::jsonrpc::RpcError;

pub(crate) enum TransferState {
    /// In this block, at this position.
    Final(Box<FinalHeader>, u32),
    /// In a final block that readers are not shown yet.
    NotYetVisible,
    /// In this node's pool, or lately dropped from it.
    Pooled(PoolStatus),
}

pub(crate) type Found = Option<(Transfer, TransferState)>;

impl Chain<'_> {
    /// Finds a transfer anywhere. A lookup with a gap in its history cannot say that there is none.
    pub(crate) fn find(&self, id: Hash) -> Result<Found, RpcError> {
        if let Some(found) = self.find_stored(id)? {
            return Ok(Some(found));
        }
        match self.node.pool(|pool| pool.find(&id).map(|(transfer, status)| (transfer.clone(), status))) {
            Some((transfer, status)) => Ok(Some((transfer, TransferState::Pooled(status)))),
            None => match (self.find_stored(id)?, self.gap()) {
                (None, Some(gap)) => Err(RpcError::unavailable(format!(
                    "the outcome of this transfer is unknown here: this lookup node {gap}, and it may be in one of \
                     them; ask another lookup node before you pay again"
                ))),
                (found, _) => Ok(found),
            },
        }
    }

    /// Finds a final transfer, with its block and position. Only a gap in the history makes it look at the pool.
    pub(crate) fn find_final(&self, id: Hash) -> Result<Option<(Transfer, Box<FinalHeader>, u32)>, RpcError> {
        let found = if self.gap().is_some() { self.find(id) } else { self.find_stored(id) };
        Ok(match found? {
            Some((transfer, TransferState::Final(header, position))) => Some((transfer, header, position)),
            _ => None,
        })
    }

    /// What a transfer that was found did, if it is final.
    pub(crate) fn settled(
        &self,
        transfer: &Transfer,
        state: &TransferState,
    ) -> Result<Option<FinalTransfer>, RpcError> {
        let TransferState::Final(header, position) = state else { return Ok(None) };
        self.final_transfer(transfer.clone(), header, *position).map(Some)
    }

    fn find_stored(&self, id: Hash) -> Result<Found, RpcError> {
        let Some(Location { height, position }) = self.archive().locate(&id)? else { return Ok(None) };
        let block = self.stored_block(height)?.block;
        let transfer = self.transfers(&block, position..position + 1)?.pop();
        let shown = height <= self.height();
        let state =
            if shown { TransferState::Final(Box::new(block.header), position) } else { TransferState::NotYetVisible };
        Ok(transfer.map(|transfer| (transfer, state)))
    }
}
