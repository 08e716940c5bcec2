//! Where a transfer is. One that was pending is never unknown on its way to final.
//!
//! It can move from the pool to the index between two looks, so one found in neither is looked for in the index again.
//! Its block becomes visible later still, and until then it is pending.

use std::time::{Duration, UNIX_EPOCH};

use sherd_core::Location;
use sherd_directory::FinalHeader;
use sherd_primitives::{Hash, Transfer};
use sherd_shard::PoolStatus;

use super::final_transfer::FinalTransfer;
use super::reader::Chain;
use crate::jsonrpc::RpcError;
use crate::limits::INDEX_GRACE;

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
    /// Finds a transfer anywhere. A lookup with a gap in its history, or long behind on its index, cannot say that there
    /// is none. One that is briefly behind does, since wallets take that for "not yet" and an error for failure.
    pub(crate) fn find(&self, id: Hash) -> Result<Found, RpcError> {
        if let Some(found) = self.find_stored(id)? {
            return Ok(Some(found));
        }
        match self.node.pool(|pool| pool.find(&id).map(|(transfer, status)| (transfer.clone(), status))) {
            Some((transfer, status)) => Ok(Some((transfer, TransferState::Pooled(status)))),
            None => match self.find_stored(id)? {
                None => self.require_whole_index(INDEX_GRACE).map(|()| None),
                found => Ok(found),
            },
        }
    }

    /// Refuses to call a transfer absent while a lookup lacks blocks, or has not indexed one that is `grace` old.
    pub(crate) fn require_whole_index(&self, grace: Duration) -> Result<(), RpcError> {
        let first = self.visible.indexed_height + 1;
        let is_overdue = || {
            let made = Duration::from_millis(self.stored_block(first)?.block.header.timestamp);
            Ok::<_, RpcError>(UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(made) >= grace)
        };
        let lack = match self.gap() {
            Some(gap) => gap,
            None if self.may_miss_transfers() && is_overdue()? => {
                format!("is still indexing blocks {first} to {}", self.height())
            }
            None => return Ok(()),
        };
        Err(RpcError::unavailable(format!(
            "the outcome of this transfer is unknown here: this lookup node {lack}, and it may be in one of them; \
             try again later, or ask another lookup node, before you pay again"
        )))
    }

    fn may_miss_transfers(&self) -> bool {
        self.visible.lookup && (self.visible.first_height > 0 || self.visible.indexed_height < self.height())
    }

    /// Finds a final transfer, with its block and position. Only a doubt about the index makes it look at the pool.
    pub(crate) fn find_final(&self, id: Hash) -> Result<Option<(Transfer, Box<FinalHeader>, u32)>, RpcError> {
        let found = if self.may_miss_transfers() { self.find(id) } else { self.find_stored(id) };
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
