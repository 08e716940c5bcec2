//! The users of every run. Their transfers are really signed and really checked, once per process.

use std::sync::LazyLock;

use bytes::Bytes;
use parking_lot::RwLock;
use sherd_primitives::{AccountKey, Address, Amount, Call, FastMap, Form, Hash, Refusal, Transfer, TransferRules};

/// The rules of every simulated chain.
pub const RULES: TransferRules = TransferRules::new(7);
/// Wallets pay the first this many wallets, whether or not those began with coins.
pub const PAYEES: usize = 12;

pub(crate) type Memo<K, V> = LazyLock<RwLock<FastMap<K, V>>>;

static KEYS: Memo<usize, AccountKey> = LazyLock::new(RwLock::default);
static SIGNED: Memo<(usize, u64, u64), Transfer> = LazyLock::new(RwLock::default);
static CALLS: Memo<Hash, Transfer> = LazyLock::new(RwLock::default);
static CHECKED: Memo<Bytes, Result<Transfer, Refusal>> = LazyLock::new(RwLock::default);

pub(crate) fn memoize<K: Clone + Eq + std::hash::Hash, V: Clone>(
    memo: &Memo<K, V>,
    key: &K,
    make: impl FnOnce() -> V,
) -> V {
    let known = memo.read().get(key).cloned();
    known.unwrap_or_else(|| {
        let value = make();
        memo.write().insert(key.clone(), value.clone());
        value
    })
}

fn key(wallet: usize) -> AccountKey {
    let secret = || Hash::of("simulator/wallet", &(wallet as u64)).0;
    memoize(&KEYS, &wallet, || AccountKey::from_bytes(secret()).expect("nearly every hash is a key"))
}

fn form(wallet: usize) -> Form {
    if wallet.is_multiple_of(2) { Form::Zilliqa } else { Form::Ethereum }
}

/// A wallet's account.
pub fn address(wallet: usize) -> Address {
    key(wallet).address(form(wallet))
}

/// A wallet's transfer with this nonce.
pub fn transfer(wallet: usize, nonce: u64) -> Transfer {
    variant(wallet, nonce, 0)
}

/// Variants share a nonce and a fee, and differ in amount.
pub fn variant(wallet: usize, nonce: u64, variant: u64) -> Transfer {
    memoize(&SIGNED, &(wallet, nonce, variant), || {
        let to = address((wallet + 5 * nonce as usize + 1) % PAYEES);
        let amount = Amount::coins(1 + nonce % 7 + variant);
        let transfer = key(wallet).pay(form(wallet), to, amount, nonce, &RULES).expect("the terms are valid");
        CHECKED.write().insert(transfer.bytes().clone(), Ok(transfer.clone()));
        transfer
    })
}

/// Signs the call of a wallet that uses Ethereum's form.
pub fn sign(wallet: usize, call: &Call) -> Transfer {
    memoize(&CALLS, &Hash::of("simulator/call", call), || {
        let signed = key(wallet).sign_call(call, RULES.eth_chain_id());
        let transfer = Transfer::from_ethereum(&signed, &RULES).expect("the terms are valid");
        CHECKED.write().insert(transfer.bytes().clone(), Ok(transfer.clone()));
        transfer
    })
}

/// A Zilliqa wallet's payment to itself, at `times` the lowest price.
pub fn cancel(wallet: usize, nonce: u64, times: u64) -> Transfer {
    let price = RULES.min_zilliqa_price.checked_mul(times).expect("the price fits");
    let signed = key(wallet).sign_zilliqa(address(wallet), Amount::coins(1), nonce, price, RULES.chain_id);
    signed.and_then(|signed| Transfer::from_zilliqa(&signed, &RULES)).expect("the terms are valid")
}

/// The real check of one hinted transfer.
pub(crate) fn check(encoded: &Bytes) -> Result<Transfer, Refusal> {
    memoize(&CHECKED, encoded, || Ok(Transfer::check_all(std::slice::from_ref(encoded), &RULES)?.remove(0)))
}
