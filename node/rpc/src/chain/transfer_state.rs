//! Where a transfer is. One that was pending is never unknown on its way to final.
//!
//! The pool lets go of a final transfer a moment before the index has it, and its block becomes visible later still.
//! So a transfer found nowhere is looked for again once the disk has caught up, and one above the visible chain is
//! pending.

use futures::executor::block_on;
use sherd_core::Location;
use sherd_directory::FinalHeader;
use sherd_primitives::{Hash, Transfer};
use sherd_shard::PoolStatus;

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
    /// Finds a transfer anywhere.
    pub(crate) fn find(&self, id: Hash) -> Result<Found, RpcError> {
        if let Some(found) = self.find_stored(id)? {
            return Ok(Some(found));
        }
        let pooled = self.inspect(move |node| {
            node.entry_pool()
                .find(&id)
                .map(|(transfer, pool_status)| (transfer.clone(), TransferState::Pooled(pool_status)))
        })?;
        if pooled.is_some() {
            return Ok(pooled);
        }
        block_on(self.node.flush())?;
        self.find_stored(id)
    }

    /// Finds a final transfer, with its block and position, and leaves the pool alone.
    pub(crate) fn find_final(&self, id: Hash) -> Result<Option<(Transfer, Box<FinalHeader>, u32)>, RpcError> {
        Ok(match self.find_stored(id)? {
            Some((transfer, TransferState::Final(header, position))) => Some((transfer, header, position)),
            _ => None,
        })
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
