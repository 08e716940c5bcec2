//! What one stored block did to each account.

use serde::{Deserialize, Serialize};
use sherd_consensus::Height;
use sherd_directory::{FinalHeader, FullBlock, Genesis};
use sherd_primitives::{Account, Address, Amount, Transfer};
use sherd_shard::Debit;

use crate::{Archive, StoreError};

/// One block's effect on one account. A record is a list of these, oldest first.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Change {
    pub(super) height: Height,
    /// The account after the block.
    pub(super) account: Account,
    /// Its payouts together, or in block 0 its allocation.
    pub(super) reward: Amount,
    /// Where its transfers are in the block, in order.
    pub(super) positions: Vec<u32>,
}

/// One part of a change.
pub(super) enum Step<'a> {
    Debit(&'a Debit),
    Credit(Amount),
    Reward(Amount),
    Transfer(u32),
}

impl Step<'_> {
    /// Adds this step of the block at `height` to the changes of an account, which held `account` before the step.
    pub(super) fn record(self, changes: &mut Vec<Change>, height: Height, account: Account) {
        let change = match changes.last_mut() {
            Some(change) if change.height == height => change,
            _ => changes.push_mut(Change { height, account, reward: Amount::ZERO, positions: Vec::new() }),
        };
        match self {
            Self::Debit(debit) => {
                let balance = Amount(account.balance.0.saturating_sub(debit.amount.0));
                change.account = Account { balance, nonce: debit.new_nonce };
            }
            Self::Credit(amount) => change.account.balance = account.balance.saturating_add(amount),
            Self::Reward(amount) => {
                change.account.balance = account.balance.saturating_add(amount);
                change.reward = change.reward.saturating_add(amount);
            }
            // A transfer to oneself is one entry.
            Self::Transfer(position) if change.positions.last() == Some(&position) => {}
            Self::Transfer(position) => change.positions.push(position),
        }
    }
}

pub(super) struct StoredBlock {
    full: FullBlock,
    rewards: Vec<(Address, Amount)>,
}

impl StoredBlock {
    pub(super) fn read(archive: Archive, genesis: &Genesis, height: Height) -> Result<Option<Self>, StoreError> {
        let Some(full) = archive.full_block(height)? else { return Ok(None) };
        let header = &full.block.block.header;
        let rewards = if height == 0 {
            genesis.accounts.iter().map(|funded| (funded.address, funded.balance)).collect()
        } else if header.hands_over {
            let Some(record) = archive.epoch(header.next_epoch())? else { return Ok(None) };
            record.payouts.iter().map(|payout| (payout.to, payout.amount)).collect()
        } else {
            Vec::new()
        };
        Ok(Some(Self { full, rewards }))
    }

    pub(super) fn header(&self) -> &FinalHeader {
        &self.full.block.block.header
    }

    pub(super) fn transfers(&self, archive: Archive, genesis: &Genesis) -> Result<Option<Vec<Transfer>>, StoreError> {
        archive.transfers(&self.full.block.block, 0..self.header().transfers, &genesis.transfers)
    }

    /// All its steps, in an order that overdraws nobody. Balances need no `transfers`.
    pub(super) fn steps<'a>(&'a self, transfers: &'a [Transfer]) -> impl Iterator<Item = (Address, Step<'a>)> {
        let deltas = self.full.microblocks.iter().map(|microblock| &microblock.delta).flat_map(|delta| {
            let debits = delta.debits.iter().map(|debit| (debit.address, Step::Debit(debit)));
            debits.chain(delta.credits.iter().map(|credit| (credit.address, Step::Credit(credit.amount))))
        });
        let rewards = self.rewards.iter().map(|&(address, amount)| (address, Step::Reward(amount)));
        let parties = transfers.iter().zip(0..).flat_map(|(transfer, position)| {
            [transfer.sender(), transfer.recipient()].map(|address| (address, Step::Transfer(position)))
        });
        deltas.chain(rewards).chain(parties)
    }
}
