//! The accounts of every local testnet. Anyone can derive their keys, so no other network may fund them.

use serde::{Deserialize, Serialize};
use sherd_primitives::{AccountKey, Address, Amount, Hash};

const COUNT: u8 = 10;

/// The keys of a local testnet's accounts.
pub(crate) fn well_known_keys() -> impl Iterator<Item = AccountKey> {
    let key = |number| AccountKey::from_bytes(Hash::of("sherd/testnet/account", &number).0);
    (0..COUNT).map(move |number| key(number).expect("these ten hashes are valid keys"))
}

/// Both addresses of each.
pub(crate) fn well_known_addresses() -> impl Iterator<Item = Address> {
    well_known_keys().flat_map(|key| [key.zilliqa_address(), key.ethereum_address()])
}

/// An account as `network.json` lists it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FundedAccount {
    /// Its key.
    pub private_key: Hash,
    /// Its address in Zilliqa's form.
    pub address: Address,
    /// The same address in bech32.
    pub bech32: String,
    /// Its address in Ethereum's form.
    pub eth_address: Address,
}

impl FundedAccount {
    /// What each of its two addresses starts with.
    pub const BALANCE: Amount = Amount::coins(100_000_000);

    pub(crate) fn of(key: AccountKey) -> Self {
        let address = key.zilliqa_address();
        Self {
            private_key: Hash(key.to_bytes()),
            address,
            bech32: address.to_bech32(),
            eth_address: key.ethereum_address(),
        }
    }
}
