//! X4, X5: after merging its deltas, a final block runs their calls. A node that need not see them run applies the net
//! changes that the block commits to.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sherd_consensus::Height;
use sherd_contracts::{Changes, Environment, Leaves, Machine, Receipt, Slot};
use sherd_primitives::{Address, Amount, BlsSignature, Call, Form, Hash, Millis, TransferRules};
use sherd_shard::{Microblock, VerifiedMicroblock};

use crate::{BlockError, FinalBody, StateTree, Transition};

/// What a header says of its block's calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallSummary {
    /// How many of its transfers are calls.
    pub count: u32,
    /// The gas that they used.
    pub gas_used: u64,
    /// The hash of each one's success, gas and logs.
    pub receipts: Hash,
    /// The hash of their net changes.
    pub changes: Hash,
    /// Whether the changes travel with the block. If not, every node runs the calls.
    pub carries_changes: bool,
}

impl CallSummary {
    /// X5: the most changes that travel, by [`Leaves::bytes`]. More would not fit in gossip.
    pub const MAX_CARRIED_BYTES: usize = 3 << 19;
}

/// A call's receipt, and its place in its block.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockReceipt {
    /// Its place among all the block's transfers.
    pub position: u32,
    /// The gas of those up to and with it, counting 21,000 for each plain one.
    pub cumulative_gas: u64,
    /// How many logs came before its own.
    pub first_log: u32,
    /// What it did.
    pub receipt: Receipt,
}

/// What a block's calls did.
#[derive(Debug, Clone, Default)]
pub struct Calls {
    /// Their net changes, sorted.
    pub changes: Arc<Leaves>,
    /// The same accounts and slots as they were before the first call.
    pub overwritten: Leaves,
    /// Empty if the changes were applied without running anything.
    pub receipts: Vec<BlockReceipt>,
}

impl FinalBody {
    /// The gas limit that Ethereum's tools and contracts see: that of a block's calls and plain transfers together.
    pub const GAS_LIMIT: u64 = Self::MAX_GAS + Self::MAX_TRANSFERS as u64 * Form::Ethereum.gas();

    /// What calls see of the block with this body. `coinbase` is its proposer's reward address.
    pub fn environment(
        &self,
        rules: TransferRules,
        height: Height,
        timestamp: Millis,
        coinbase: Address,
    ) -> Environment {
        let BlsSignature(reveal) = &self.reveal;
        let randomness = Hash::of_bytes("sherd/randomness", reveal);
        Environment { rules, height, timestamp, coinbase, randomness, gas_limit: Self::GAS_LIMIT }
    }
}

impl Transition {
    /// The changes that travel with its block.
    pub fn carried_changes(&self) -> Option<Arc<Leaves>> {
        self.block.header.calls.filter(|calls| calls.carries_changes).map(|_| self.calls.changes.clone())
    }
}

impl Calls {
    /// The calls of a block that merges `microblocks`, in its order, each with its place among all the transfers.
    pub fn of<'a>(microblocks: impl IntoIterator<Item = &'a Microblock>) -> impl Iterator<Item = (u32, &'a Call)> {
        let mut next = 0_u32;
        microblocks.into_iter().flat_map(move |microblock| {
            let first = next;
            next = microblock.header.transfers().saturating_add(next);
            microblock.delta.calls.iter().map(move |(place, call)| (first.saturating_add(*place), call))
        })
    }

    /// Runs them on `state`, which has the deltas merged.
    pub(crate) fn run(
        state: &StateTree,
        block: &Environment,
        microblocks: &[VerifiedMicroblock],
    ) -> (Self, CallSummary) {
        let (mut machine, mut receipts, mut gas_used, mut logs) = (Machine::new(state, block), Vec::new(), 0, 0);
        for (position, call) in Self::of(microblocks.iter().map(|microblock| &**microblock)) {
            let receipt = machine.run(call).expect("a state in memory is always readable");
            let (first_log, plain) = (logs, u64::from(position) - receipts.len() as u64);
            (gas_used, logs) = (gas_used + receipt.gas_used, logs + receipt.logs.len() as u32);
            let cumulative_gas = gas_used + plain * Form::Ethereum.gas();
            receipts.push(BlockReceipt { position, cumulative_gas, first_log, receipt });
        }
        let Changes { before, after } = machine.finish();
        let committed = receipts.iter().map(|it| (it.receipt.succeeded(), it.receipt.gas_used, &it.receipt.logs));
        let summary = CallSummary {
            count: receipts.len() as u32,
            gas_used,
            receipts: Hash::of("sherd/receipts", &committed.collect::<Vec<_>>()),
            changes: after.hash(),
            carries_changes: after.bytes() <= CallSummary::MAX_CARRIED_BYTES,
        };
        (Self { changes: Arc::new(after), overwritten: before, receipts }, summary)
    }

    /// Takes the directory's word for what the calls of the block at `height` changed in `state`.
    pub(crate) fn adopt(state: &StateTree, height: Height, changes: Arc<Leaves>) -> Result<Self, BlockError> {
        let is_new = |(address, contract): &(Address, sherd_contracts::Contract)| {
            contract.since == height && state.contract(address).is_none()
        };
        if !changes.is_sorted() || !changes.contracts.iter().all(is_new) {
            return Err(BlockError::Broken("its calls' changes are malformed"));
        }
        let overwritten = Leaves {
            accounts: changes.accounts.iter().map(|(at, _)| (*at, state.get(at).unwrap_or_default())).collect(),
            slots: changes.slots.iter().map(|(slot, _)| (*slot, state.slot(slot))).collect(),
            contracts: Vec::new(),
        };
        Ok(Self { changes, overwritten, receipts: Vec::new() })
    }

    /// What the pot gets: all that was debited for the calls and that they left in no account. `None` if they minted.
    pub(crate) fn fees(&self, microblocks: &[VerifiedMicroblock]) -> Option<Amount> {
        let total =
            |leaves: &Leaves| leaves.accounts.iter().try_fold(Amount::ZERO, |sum, (_, it)| sum.checked_add(it.balance));
        let mut calls = microblocks.iter().flat_map(|microblock| &microblock.delta.calls);
        let held = calls.try_fold(total(&self.overwritten)?, |sum, (_, call)| sum.checked_add(call.cost()?))?;
        held.checked_sub(total(&self.changes)?)
    }
}

/// X1: what each block writes before its calls, so that they can read the last 256 hashes.
pub(crate) fn block_hash_leaf(height: Height, hash: Hash) -> Leaves {
    Leaves { slots: vec![(Slot::of_block_hash(height), hash)], ..Leaves::default() }
}
