//! A state as the calls so far have left it. It reads each leaf once, and keeps it with its first value.

use std::collections::hash_map::Entry;

use revm::Database;
use revm::bytecode::Bytecode;
use revm::primitives::{B256, U256};
use revm::state::{AccountInfo, EvmState};
use sherd_primitives::{Account, Address, Amount, FastMap, Hash};

use crate::{Changes, Code, Contract, Slot, State, Unreadable};

pub(crate) struct Cached<T> {
    before: T,
    pub(crate) now: T,
}

pub(crate) struct Overlay<'a> {
    base: &'a dyn State,
    accounts: FastMap<Address, Cached<(Account, Option<Code>)>>,
    slots: FastMap<Slot, Cached<Hash>>,
    /// `BLOCKHASH` costs little gas, and in a past state it reads a block from the disk.
    block_hashes: FastMap<u64, Cached<Hash>>,
}

fn cached<K, T: Clone>(
    entry: Entry<'_, K, Cached<T>>,
    read: impl FnOnce() -> Result<T, Unreadable>,
) -> Result<&mut T, Unreadable> {
    Ok(match entry {
        Entry::Occupied(entry) => &mut entry.into_mut().now,
        Entry::Vacant(entry) => &mut entry.insert(read().map(|now| Cached { before: now.clone(), now })?).now,
    })
}

/// No balance can exceed the supply, which fits.
pub(crate) fn amount(wei: U256) -> Amount {
    Amount(wei.saturating_to())
}

pub(crate) fn address(address: revm::primitives::Address) -> Address {
    Address(address.into_array())
}

impl<'a> Overlay<'a> {
    pub(crate) fn new(base: &'a dyn State) -> Self {
        Self { base, accounts: FastMap::default(), slots: FastMap::default(), block_hashes: FastMap::default() }
    }

    pub(crate) fn account(&mut self, address: Address) -> Result<&mut (Account, Option<Code>), Unreadable> {
        cached(self.accounts.entry(address), || Ok((self.base.account(&address)?, self.base.code(&address)?)))
    }

    fn slot(&mut self, address: Address, key: U256) -> Result<&mut Hash, Unreadable> {
        let slot = Slot { address, key: Hash(key.to_be_bytes()) };
        cached(self.slots.entry(slot), || self.base.slot(&slot))
    }

    /// Takes in what one call wrote.
    pub(crate) fn commit(&mut self, written: EvmState) -> Result<(), Unreadable> {
        for (at, new) in written.into_iter().filter(|(_, account)| account.is_touched()) {
            let (account, code) = self.account(address(at))?;
            // Only a contract that the same call created can be destroyed, so it has no older code or storage.
            if new.is_selfdestructed() {
                *account = Account::default();
                continue;
            }
            *account = Account { balance: amount(new.info.balance), nonce: new.info.nonce };
            if let Some(created) = new.info.code.as_ref().filter(|code| new.is_created() && !code.is_empty()) {
                // A copy, since the code may be a small part of the call's memory.
                *code = Some(Code::new(created.original_byte_slice().to_vec().into()));
            }
            for (key, slot) in new.changed_storage_slots() {
                *self.slot(address(at), *key)? = Hash(slot.present_value.to_be_bytes());
            }
        }
        Ok(())
    }

    /// The net changes, as those of the block at `height`.
    pub(crate) fn into_changes(self, height: u64) -> Changes {
        let mut changes = Changes::default();
        for (address, Cached { before: (before, old_code), now: (now, code) }) in self.accounts {
            if before != now {
                changes.before.accounts.push((address, before));
                changes.after.accounts.push((address, now));
            }
            let created = code.filter(|_| old_code.is_none());
            changes.after.contracts.extend(created.map(|code| (address, Contract { code, since: height })));
        }
        for (slot, Cached { before, now }) in self.slots.into_iter().filter(|(_, it)| it.before != it.now) {
            changes.before.slots.push((slot, before));
            changes.after.slots.push((slot, now));
        }
        changes.before.sort();
        changes.after.sort();
        changes
    }
}

impl Database for Overlay<'_> {
    type Error = Unreadable;

    fn basic(&mut self, at: revm::primitives::Address) -> Result<Option<AccountInfo>, Unreadable> {
        let (account, code) = self.account(address(at))?;
        let (balance, nonce) = (U256::from(account.balance.0), account.nonce);
        Ok(match code.as_ref().map(Code::analysed) {
            Some((hash, code)) => Some(AccountInfo::new(balance, nonce, *hash, code.clone())),
            None => (*account != Account::default()).then(|| AccountInfo::from_balance(balance).with_nonce(nonce)),
        })
    }

    fn code_by_hash(&mut self, hash: B256) -> Result<Bytecode, Unreadable> {
        Err(Unreadable(format!("the code with hash {hash} was not loaded with its account")))
    }

    fn storage(&mut self, at: revm::primitives::Address, key: U256) -> Result<U256, Unreadable> {
        Ok(U256::from_be_bytes(self.slot(address(at), key)?.0))
    }

    fn block_hash(&mut self, height: u64) -> Result<B256, Unreadable> {
        Ok(cached(self.block_hashes.entry(height), || self.base.block_hash(height))?.0.into())
    }
}
