//! The state root's format. Buckets, branches and the root hash under different keys, so none passes for another.

use serde::{Deserialize, Serialize};
use sherd_primitives::{Account, Address, Amount, Hash};

/// Children of a branch.
pub(super) const WIDTH: usize = 4;

/// The most accounts in a bucket.
pub(super) const BUCKET_SIZE: usize = 8;

/// The most branches above a bucket. Overfilling a bucket this deep takes nine positions that agree in 128 bits.
pub(super) const MAX_DEPTH: usize = 64;

/// The way from the top of the tree to an address: the first 128 bits of its position.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Path(u128);

impl Path {
    pub(super) fn of(address: &Address) -> Self {
        Self(u128::from_be_bytes(field(&address.position().0, 0)))
    }

    /// Which child to take at a branch that has `depth` branches above it.
    pub(super) fn turn(self, depth: usize) -> usize {
        (self.0 << (2 * depth) >> 126) as usize
    }
}

/// An account as it is both kept and hashed: address, balance and nonce, big-endian. Records sort by address.
pub(super) type Record = [u8; 44];

pub(super) fn pack(address: &Address, account: Account) -> Record {
    let mut record = [0; _];
    record[..20].copy_from_slice(&address.0);
    record[20..36].copy_from_slice(&account.balance.0.to_be_bytes());
    record[36..].copy_from_slice(&account.nonce.to_be_bytes());
    record
}

pub(super) fn unpack(record: &Record) -> (Address, Account) {
    let balance = Amount(u128::from_be_bytes(field(record, 20)));
    (address_of(record), Account { balance, nonce: u64::from_be_bytes(field(record, 36)) })
}

pub(super) fn address_of(record: &Record) -> Address {
    Address(field(record, 0))
}

pub(super) fn is_of(record: &Record, address: &Address) -> bool {
    address_of(record) == *address
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    *bytes[at..].first_chunk().expect("fields lie inside their array")
}

/// What a parent commits to about a subtree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Digest {
    pub(super) hash: Hash,
    pub(super) accounts: u32,
}

impl Digest {
    pub(super) const EMPTY: Self = Self { hash: Hash::ZERO, accounts: 0 };

    pub(super) fn of_bucket(records: &[Record]) -> Self {
        if records.is_empty() {
            return Self::EMPTY;
        }
        Self { hash: Hash::of_bytes("sherd/state/bucket", records.as_flattened()), accounts: records.len() as u32 }
    }

    pub(super) fn of_branch(children: [Self; WIDTH]) -> Self {
        // The counts go in the second half of the key, where they cost no third block.
        let mut key = [0; blake3::KEY_LEN];
        key[..16].copy_from_slice(b"sherd/state/node");
        key[16..].copy_from_slice(children.map(|child| child.accounts.to_be_bytes()).as_flattened());
        let hash = blake3::keyed_hash(&key, children.map(|child| child.hash.0).as_flattened());
        let accounts = children.iter().fold(0, |sum, child| child.accounts.saturating_add(sum));
        Self { hash: Hash(hash.into()), accounts }
    }

    /// The state root of a tree with this at its top.
    pub(super) fn root(&self) -> Hash {
        Hash::of("sherd/state/root", self)
    }
}
