//! The accounts of every local testnet. Anyone can derive their keys, so no other network may fund them.

use anyhow::ensure;
use serde::{Deserialize, Serialize};
use sherd_directory::Allocation;
use sherd_primitives::{AccountKey, Address, Amount, FastSet, Hash};

const COUNT: u8 = 10;

/// The keys at `m/44'/60'/0'/0/N` of the phrase `test test … junk`, which anvil and Hardhat fund too.
const PHRASE_KEYS: [&str; 10] = [
    "ac0974bec39a17e36ba4a6b4d238ff944bacb478cbed5efcae784d7bf4f2ff80",
    "59c6995e998f97a5a0044966f0945389dc9e86dae88c7a8412f4603b6b78690d",
    "5de4111afa1a4b94908f83103eb1f1706367c2e68ca870fc3fb9a804cdab365a",
    "7c852118294e51e653712a81e05800f419141751be58f605c371e15141b007a6",
    "47e179ec197488593b187f80a00eb0da91f1b9d0b13f8733639f19c30a34926a",
    "8b3a350cf5c34c9194ca85829a2df0ec3153be0318b5e2d3348e872092edffba",
    "92db14e403b83dfe3df233f83dfa3a0d7096f21ca9b0d6d6b8d88b2b4ec1564e",
    "4bbbf85ce3377467afe5d46f804f221813b2bb87f24d81f60f1fcdbf7cbf4356",
    "dbda1821b80551c9d65939329250298aa3472ba22feea921c0cf5d620ea67b97",
    "2a871d0798f97d79848a013d4936a73bf4cc922c825d33c1cf7073dff6d409c6",
];

/// The keys that `network.json` lists.
pub(crate) fn well_known_keys() -> impl Iterator<Item = AccountKey> {
    let key = |number| AccountKey::from_bytes(Hash::of("sherd/testnet/account", &number).0);
    (0..COUNT).map(move |number| key(number).expect("these ten hashes are valid keys"))
}

/// Both addresses of each of those keys, and of the phrase's.
pub(crate) fn well_known_addresses() -> impl Iterator<Item = Address> {
    let phrase_keys = PHRASE_KEYS.map(|key| key.parse::<AccountKey>().expect("these ten are valid keys"));
    well_known_keys().chain(phrase_keys).flat_map(|key| [key.zilliqa_address(), key.ethereum_address()])
}

/// The first balances of a local testnet. One that is `asked` for takes the place of a well-known account's.
pub(crate) fn allocations(asked: &[Allocation]) -> anyhow::Result<Vec<Allocation>> {
    let mut named = FastSet::default();
    for Allocation { address, .. } in asked {
        ensure!(named.insert(*address), "--account names {address} twice");
    }
    let others = well_known_addresses().filter(|address| !named.contains(address));
    Ok(others.map(|address| Allocation { address, balance: FundedAccount::BALANCE }).chain(asked.to_vec()).collect())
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
