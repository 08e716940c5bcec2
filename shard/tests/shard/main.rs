//! A transfer's path from the entry pool to a microblock, with real signatures.

mod batches;
mod calls;
mod chain;
mod deltas;
mod dispatch;
mod entry_pool;
mod entry_pool_calls;
mod entry_pool_model;
mod parking;
mod pool;

use std::sync::LazyLock;

use sherd_primitives::*;
use sherd_shard::{Accounts, Batch, CheckedBatch, FinalState};

const RULES: TransferRules = TransferRules::new(909);
const RICH: Account = Account { balance: Amount::coins(1_000_000), nonce: 0 };
const PAYEE: Address = Address([0xee; 20]);

/// A contract from height 3 on.
const CONTRACT: Address = Address([0xcc; 20]);

/// A final chain at height 5, with these accounts.
struct Finalised<F>(F);

impl<F: Fn(&Address) -> Account> FinalState for Finalised<F> {
    fn height(&self) -> u64 {
        5
    }

    fn account(&self, address: &Address) -> Account {
        self.0(address)
    }

    fn had_code(&self, address: &Address, height: u64) -> bool {
        *address == CONTRACT && height >= 3
    }
}

fn senders<'a>(sender: impl Fn(&Address) -> Option<Account> + 'a) -> Accounts<'a> {
    static FINALISED: Finalised<fn(&Address) -> Account> = Finalised(|_| RICH);
    Accounts::new(sender, &FINALISED, RulesVersion::LATEST, 5)
}

fn key(seed: u8) -> AccountKey {
    AccountKey::from_bytes([seed + 1; 32]).unwrap()
}

fn address(seed: u8) -> Address {
    key(seed).zilliqa_address()
}

/// A transfer at `bid` times the minimum price. Its fee is `bid` tenths of a coin.
fn transfer(from: &AccountKey, to: Address, coins: u64, nonce: u64, bid: u64) -> Transfer {
    let price = RULES.min_zilliqa_price.checked_mul(bid).unwrap();
    let signed = from.sign_zilliqa(to, Amount::coins(coins), nonce, price, RULES.chain_id).unwrap();
    Transfer::from_zilliqa(&signed, &RULES).unwrap()
}

fn bid(from: u8, nonce: u64, bid: u64) -> Transfer {
    transfer(&key(from), PAYEE, 1, nonce, bid)
}

fn pay(from: u8, nonce: u64) -> Transfer {
    bid(from, nonce, 1)
}

fn checked(transfers: &[Transfer]) -> CheckedBatch {
    CheckedBatch { digest: Batch::pack(transfers).digest(), transfers: transfers.to_vec() }
}

/// The first 1,000 transfers of each of senders 100 to 125: more than a microblock or a window holds.
static MANY_TRANSFERS: LazyLock<Vec<Transfer>> = LazyLock::new(|| {
    let run = |key: AccountKey| (0..1_000).map(move |nonce| transfer(&key, PAYEE, 1, nonce, 1));
    (100..126).map(key).flat_map(run).collect()
});
