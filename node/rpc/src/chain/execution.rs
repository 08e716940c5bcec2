//! What it takes to run a call in a final block, or after one.

use std::sync::Arc;

use sherd_consensus::Height;
use sherd_contracts::{Code, Environment, Slot, State, Unreadable};
use sherd_directory::{Calls, FinalBlock, Payout};
use sherd_primitives::{Account, Address, Call, Hash};
use sherd_shard::Microblock;

use super::Chain;
use crate::jsonrpc::RpcError;

/// X4: the state that a block's first call ran on. It is the parent's, with the block's deltas and payouts.
pub(crate) struct BeforeCalls<'a> {
    parent: Box<dyn State + 'a>,
    parent_hash: (Slot, Hash),
    microblocks: Vec<Arc<Microblock>>,
    payouts: Vec<Payout>,
}

impl BeforeCalls<'_> {
    /// The block's calls, each with its position.
    pub(crate) fn calls(&self) -> impl Iterator<Item = (u32, &Call)> {
        Calls::of(self.microblocks.iter().map(|microblock| &**microblock))
    }
}

impl State for BeforeCalls<'_> {
    fn account(&self, address: &Address) -> Result<Account, Unreadable> {
        let before = self.parent.account(address)?;
        let mut account = self.microblocks.iter().fold(before, |account, it| it.delta.effect_on(address, account));
        for payout in self.payouts.iter().filter(|payout| payout.to == *address) {
            account.balance = account.balance.saturating_add(payout.amount);
        }
        Ok(account)
    }

    fn code(&self, address: &Address) -> Result<Option<Code>, Unreadable> {
        self.parent.code(address)
    }

    fn slot(&self, slot: &Slot) -> Result<Hash, Unreadable> {
        if *slot == self.parent_hash.0 { Ok(self.parent_hash.1) } else { self.parent.slot(slot) }
    }

    fn block_hash(&self, height: Height) -> Result<Hash, Unreadable> {
        let (slot, hash) = self.parent_hash;
        if Slot::of_block_hash(height) == slot { Ok(hash) } else { self.parent.block_hash(height) }
    }
}

/// On a reader thread only.
impl Chain<'_> {
    /// What a call sees of `block`.
    pub(crate) fn environment(&self, FinalBlock { header, body }: &FinalBlock) -> Result<Environment, RpcError> {
        Ok(body.environment(*self.rules(), header.height, header.timestamp, self.proposer(header)?.reward_to))
    }

    pub(crate) fn before_calls(&self, block: &FinalBlock) -> Result<BeforeCalls<'_>, RpcError> {
        let (header, parent) = (&block.header, block.header.height.saturating_sub(1));
        Ok(BeforeCalls {
            parent: self.state_at(parent)?,
            parent_hash: (Slot::of_block_hash(parent), header.parent),
            microblocks: self.microblocks(block)?,
            payouts: match header.hands_over {
                true => self.hand_over(header.epoch)?.map(|record| record.payouts).unwrap_or_default(),
                false => Vec::new(),
            },
        })
    }
}
