//! X6: the three kinds of leaves. Each kind has a subtree of its own, so that storage never deepens an account's path.

use std::fmt::Debug;

use sherd_contracts::{Contract, Slot};
use sherd_primitives::{Account, Address, Amount, Hash};

/// How one kind of leaf is kept and hashed.
pub trait Kind: Clone + Debug + Eq + 'static {
    /// What names a leaf.
    type Key: Copy + Ord + Debug + Send + Sync;
    /// What it holds.
    type Value: Clone + Default + Eq + Debug + Send + Sync;
    /// Both, as a bucket keeps them.
    type Record: Clone + Send + Sync;
    /// Which of the root's subtrees holds them.
    const SUBTREE: usize;
    /// The most in one chunk of a snapshot. Those of a large state hold from a quarter of this to all of it.
    const MAX_CHUNK: u32;

    /// Where a key lies in the subtree.
    fn position(key: &Self::Key) -> Hash;

    /// `None` for a value that the state leaves out.
    fn pack(key: &Self::Key, value: &Self::Value) -> Option<Self::Record>;

    /// A record's key.
    fn key(record: &Self::Record) -> Self::Key;

    /// A record's value.
    fn value(record: &Self::Record) -> Self::Value;

    /// The hash of a bucket that is not empty.
    fn hash(bucket: &[Self::Record]) -> Hash;
}

pub(super) fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    *bytes[at..].first_chunk().expect("fields lie inside their array")
}

/// A record is an address, a balance and a nonce, big-endian. An account stays even when it is empty.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Accounts {}

impl Kind for Accounts {
    type Key = Address;
    type Value = Account;
    type Record = [u8; 44];
    const SUBTREE: usize = 0;
    const MAX_CHUNK: u32 = 16_384;

    fn position(address: &Address) -> Hash {
        address.position()
    }

    fn pack(address: &Address, account: &Account) -> Option<Self::Record> {
        let mut record = [0; _];
        record[..20].copy_from_slice(&address.0);
        record[20..36].copy_from_slice(&account.balance.0.to_be_bytes());
        record[36..].copy_from_slice(&account.nonce.to_be_bytes());
        Some(record)
    }

    fn key(record: &Self::Record) -> Address {
        Address(field(record, 0))
    }

    fn value(record: &Self::Record) -> Account {
        Account {
            balance: Amount(u128::from_be_bytes(field(record, 20))),
            nonce: u64::from_be_bytes(field(record, 36)),
        }
    }

    fn hash(bucket: &[Self::Record]) -> Hash {
        Hash::of_bytes("sherd/state/bucket", bucket.as_flattened())
    }
}

/// A record is an address, a key and a word that is not zero.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Slots {}

fn slot_record(slot: &Slot, word: &Hash) -> [u8; 84] {
    let mut record = [0; _];
    record[..20].copy_from_slice(&slot.address.0);
    record[20..52].copy_from_slice(&slot.key.0);
    record[52..].copy_from_slice(&word.0);
    record
}

impl Kind for Slots {
    type Key = Slot;
    type Value = Hash;
    type Record = [u8; 84];
    const SUBTREE: usize = 1;
    const MAX_CHUNK: u32 = 16_384;

    fn position(slot: &Slot) -> Hash {
        Hash(blake3::hash(&slot_record(slot, &Hash::ZERO)[..52]).into())
    }

    fn pack(slot: &Slot, word: &Hash) -> Option<Self::Record> {
        (*word != Hash::ZERO).then(|| slot_record(slot, word))
    }

    fn key(record: &Self::Record) -> Slot {
        Slot { address: Address(field(record, 0)), key: Hash(field(record, 20)) }
    }

    fn value(record: &Self::Record) -> Hash {
        Hash(field(record, 52))
    }

    fn hash(bucket: &[Self::Record]) -> Hash {
        Hash::of_bytes("sherd/state/slots", bucket.as_flattened())
    }
}

/// A record is an address and its code.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Contracts {}

impl Kind for Contracts {
    type Key = Address;
    type Value = Contract;
    type Record = (Address, Contract);
    const SUBTREE: usize = 2;
    const MAX_CHUNK: u32 = 128;

    fn position(address: &Address) -> Hash {
        address.position()
    }

    fn pack(address: &Address, contract: &Contract) -> Option<Self::Record> {
        (!contract.code.bytes().is_empty()).then(|| (*address, contract.clone()))
    }

    fn key(record: &Self::Record) -> Address {
        record.0
    }

    fn value(record: &Self::Record) -> Contract {
        record.1.clone()
    }

    fn hash(bucket: &[Self::Record]) -> Hash {
        Hash::of("sherd/state/code", &bucket)
    }
}
