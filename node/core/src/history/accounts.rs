//! The record of one account in one run: its versions, oldest first.

use serde::{Deserialize, Serialize};
use sherd_consensus::Height;
use sherd_primitives::{Account, Address, Amount};
use sherd_shard::Debit;

use crate::disk::key;
use crate::{Archive, StoreError, Table};

/// An account as one block left it, and why.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct AccountVersion {
    pub(super) height: Height,
    pub(super) account: Account,
    /// Its payouts together, or in block 0 its allocation.
    pub(super) reward: Amount,
    /// Where the transfers that concern it are in the block, in order.
    pub(super) positions: Vec<u32>,
}

/// One thing that a block did to an account.
pub(super) enum Update<'a> {
    Debit(&'a Debit),
    Credit(Amount),
    Reward(Amount),
    AfterCalls(Account),
    /// It sent or received the transfer at this position, or that call moved its coins.
    Party(u32),
}

impl Update<'_> {
    /// Adds this update by the block at `height` to the versions of an account, which was `account` before it.
    pub(super) fn record(self, versions: &mut Vec<AccountVersion>, height: Height, account: Account) {
        let version = match versions.last_mut() {
            Some(version) if version.height == height => version,
            _ => versions.push_mut(AccountVersion { height, account, reward: Amount::ZERO, positions: Vec::new() }),
        };
        match self {
            Self::Debit(debit) => {
                let balance = Amount(account.balance.0.saturating_sub(debit.amount.0));
                version.account = Account { balance, nonce: debit.new_nonce };
            }
            Self::Credit(amount) => version.account.balance = account.balance.saturating_add(amount),
            Self::Reward(amount) => {
                version.account.balance = account.balance.saturating_add(amount);
                version.reward = version.reward.saturating_add(amount);
            }
            Self::AfterCalls(account) => version.account = account,
            Self::Party(position) if version.positions.last() == Some(&position) => {}
            Self::Party(position) => version.positions.push(position),
        }
    }
}

impl Archive<'_> {
    /// Visits an account's recorded versions below the height `end`, newest first, until `visit` returns false.
    pub(super) fn each_version(
        &self,
        address: &Address,
        end: Height,
        mut visit: impl FnMut(AccountVersion) -> bool,
    ) -> Result<(), StoreError> {
        let Some(last) = end.checked_sub(1) else { return Ok(()) };
        self.each(Table::History, &key::newest_first(address, last), |key, versions: Vec<AccountVersion>| {
            key.starts_with(&address.0) && versions.into_iter().rev().filter(|it| it.height < end).all(&mut visit)
        })
    }

    /// The last of them.
    pub(super) fn last_version(&self, address: &Address, end: Height) -> Result<Option<AccountVersion>, StoreError> {
        let mut last = None;
        self.each_version(address, end, |version| {
            last = Some(version);
            false
        })?;
        Ok(last)
    }

    /// An account before the block at `end`, up to which the index must reach.
    pub(super) fn recorded_account(&self, address: &Address, end: Height) -> Result<Account, StoreError> {
        Ok(self.last_version(address, end)?.map(|version| version.account).unwrap_or_default())
    }
}
