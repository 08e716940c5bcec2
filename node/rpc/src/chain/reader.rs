//! The chain as one query sees it. Nothing above the latest visible block is shown, though the disk may be ahead.
//!
//! What a node does not keep is an error that says where to ask, and never an empty or a newer value.

use std::ops::Range;
use std::sync::Arc;

use sherd_consensus::{Certified, Height};
use sherd_core::{Archive, EpochRecord, Status, VisibleChain};
use sherd_directory::{FinalBlock, FinalHeader, Ledger, Roster};
use sherd_node::Handle;
use sherd_primitives::{Address, Amount, Identity, Member, Transfer, TransferRules};
use sherd_shard::{MicroHeader, Microblock};
use tokio::sync::watch;

use super::filters::{Accepted, Filters};
use crate::jsonrpc::{RpcError, code};
use crate::limits::MAX_BODIES;

/// Reading all of a block with more transfers, or with calls of more gas, is slow work.
const LARGE_BLOCK_TRANSFERS: u32 = 2_048;
const LARGE_BLOCK_GAS: u64 = 10_000_000;

pub(crate) struct Chain<'a> {
    pub(crate) node: &'a Handle,
    pub(crate) visible: Arc<VisibleChain>,
    /// The height when the node began to serve.
    pub(crate) start_height: Height,
    pub(crate) filters: &'a Filters,
    pub(crate) accepted: &'a watch::Sender<Accepted>,
    /// Whether the query is on a thread for slow work.
    pub(crate) is_on_worker: bool,
}

/// What memory holds, for any thread.
impl Chain<'_> {
    pub(crate) fn latest(&self) -> &Ledger {
        self.visible.latest()
    }

    pub(crate) fn height(&self) -> Height {
        self.latest().height()
    }

    pub(crate) fn rules(&self) -> &TransferRules {
        &self.node.genesis().transfers
    }

    /// Whether the node is behind, or cannot tell: it has no peer and no block since its start, and others make blocks.
    pub(crate) fn is_syncing(&self, status: &Status) -> bool {
        let is_us = |member: &Member| member.identity.peer_id == status.identity.peer_id;
        let decides_alone = self.latest().committees().directory.members().iter().all(is_us);
        status.syncing || (status.peers.is_empty() && self.height() == self.start_height && !decides_alone)
    }

    /// The first nonce that no final or pending transfer has.
    pub(crate) fn next_nonce(&self, address: Address) -> u64 {
        // The pool follows the node's own ledger, which may be ahead of the visible chain.
        let pooled = self.node.pool(|pool| pool.next_nonce(&address)).unwrap_or(0);
        pooled.max(self.node.visible().applied.account(&address).nonce)
    }

    /// All coins, the unpaid pot included.
    pub(crate) fn supply(&self) -> Amount {
        self.latest().supply()
    }

    /// Each shard's members and term: those who sit now if `roster` is this epoch's, and otherwise as they were drawn.
    pub(crate) fn shards(&self, roster: &Roster) -> Vec<(Vec<Member>, u32)> {
        if roster.epoch != self.latest().epoch() {
            return roster.serving_shards().into_iter().map(|members| (members, 0)).collect();
        }
        self.latest().committees().shards.iter().map(|shard| (shard.members().to_vec(), shard.id().term)).collect()
    }

    /// The history that a lookup lacks until another supplies it, in words.
    pub(crate) fn gap(&self) -> Option<String> {
        self.visible.gaps.first().map(|_| format!("skipped {} with a snapshot", self.visible.gaps))
    }

    pub(crate) fn not_kept(&self, what: impl std::fmt::Display) -> RpcError {
        RpcError::unavailable(if let Some(gap) = self.gap() {
            format!("this lookup node lacks {what}, and {gap}; ask another")
        } else if self.visible.lookup {
            format!("this lookup node has yet to fetch {what}; try again later, or ask another")
        } else {
            format!("this node does not keep {what}; ask a lookup node")
        })
    }
}

/// What must be waited for, on a reader thread only.
impl Chain<'_> {
    pub(crate) fn archive(&self) -> Archive<'_> {
        self.node.archive()
    }

    /// Comes before slow work. On a reader thread it fails, and the query then starts again on a worker, so that
    /// quick reads never wait behind it.
    pub(crate) fn require_worker(&self) -> Result<(), RpcError> {
        if self.is_on_worker { Ok(()) } else { Err(RpcError::new(code::NEEDS_WORKER, "the query is slow")) }
    }

    pub(crate) fn require_worker_if_large(&self, header: &FinalHeader) -> Result<(), RpcError> {
        let gas = header.calls.map_or(0, |calls| calls.gas_used);
        if header.transfers > LARGE_BLOCK_TRANSFERS || gas > LARGE_BLOCK_GAS { self.require_worker() } else { Ok(()) }
    }

    /// A block, or `None` if the chain is not that long.
    pub(crate) fn block(&self, height: Height) -> Result<Option<Certified<FinalBlock>>, RpcError> {
        (height <= self.height()).then(|| self.stored_block(height)).transpose()
    }

    /// A block that is known to exist.
    pub(crate) fn stored_block(&self, height: Height) -> Result<Certified<FinalBlock>, RpcError> {
        self.archive().block(height)?.ok_or_else(|| self.not_kept(format_args!("block {height}")))
    }

    pub(crate) fn micro_headers(&self, block: &FinalBlock) -> Result<Vec<Certified<MicroHeader>>, RpcError> {
        self.archive().micro_headers(block)?.ok_or_else(|| self.lacks("microblocks", block))
    }

    /// The microblocks with their deltas.
    pub(crate) fn microblocks(&self, block: &FinalBlock) -> Result<Vec<Arc<Microblock>>, RpcError> {
        let read =
            |id| self.archive().microblock(block.header.epoch, id)?.ok_or_else(|| self.lacks("microblocks", block));
        block.body.microblocks.iter().map(read).collect()
    }

    fn lacks(&self, part: &str, block: &FinalBlock) -> RpcError {
        self.not_kept(format_args!("the {part} of block {}", block.header.height))
    }

    /// Those of a block's transfers that are at `positions`.
    pub(crate) fn transfers(&self, block: &FinalBlock, positions: Range<u32>) -> Result<Vec<Transfer>, RpcError> {
        if positions.start >= block.header.transfers {
            return Ok(Vec::new());
        }
        self.archive().transfers(block, positions, self.rules())?.ok_or_else(|| self.lacks("transfers", block))
    }

    pub(crate) fn all_transfers(&self, block: &FinalBlock) -> Result<Vec<Transfer>, RpcError> {
        self.transfers(block, 0..block.header.transfers)
    }

    /// All of a block's transfers, if they are few enough to be shown whole in one result.
    pub(crate) fn all_bodies(&self, block: &FinalBlock) -> Result<Vec<Transfer>, RpcError> {
        match block.header.transfers {
            ..=MAX_BODIES => self.all_transfers(block),
            count => Err(RpcError::limit(format!(
                "the block has {count} transfers, and a result holds {MAX_BODIES}; page with GetTxnBodiesForTxBlockEx"
            ))),
        }
    }

    /// How an epoch began, or `None` if it has not.
    pub(crate) fn epoch(&self, epoch: u64) -> Result<Option<EpochRecord>, RpcError> {
        (epoch <= self.latest().epoch()).then(|| self.stored_epoch(epoch)).transpose()
    }

    /// An epoch that is known to have begun.
    pub(crate) fn stored_epoch(&self, epoch: u64) -> Result<EpochRecord, RpcError> {
        self.archive().epoch(epoch)?.ok_or_else(|| self.not_kept(format_args!("epoch {epoch}")))
    }

    /// The committees of an epoch that has begun or is announced.
    pub(crate) fn roster(&self, epoch: u64) -> Result<Arc<Roster>, RpcError> {
        let epoch_state = self.latest().epoch_state();
        if let Some(roster) =
            [&epoch_state.roster].into_iter().chain(&epoch_state.next_roster).find(|it| it.epoch == epoch)
        {
            return Ok(roster.clone());
        }
        let future =
            || RpcError::params(format!("epoch {epoch} has no roster yet; this is epoch {}", epoch_state.epoch()));
        Ok(self.epoch(epoch)?.ok_or_else(future)?.roster)
    }

    /// Who proposed a block. For block 0, which nobody did, it is the first founder.
    pub(crate) fn proposer(&self, header: &FinalHeader) -> Result<Identity, RpcError> {
        let members = self.roster(header.epoch)?.directory_members();
        let member = members.get(usize::from(header.origin.proposer));
        member.map(|member| member.identity).ok_or_else(|| self.not_kept("the block's proposer"))
    }
}
