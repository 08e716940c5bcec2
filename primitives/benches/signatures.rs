//! What signatures cost, in microseconds of one core: `cargo bench -p sherd-primitives`.

use std::hint::black_box;
use std::time::Instant;

use bytes::Bytes;
use sherd_primitives::{
    AccountKey, Address, Amount, BlsSecret, Crypto, EthereumPrice, Form, Hash, RealCrypto, Transfer, TransferRules,
    Unchecked,
};

const RULES: TransferRules = TransferRules::new(909);
const RECIPIENT: Address = Address([7; 20]);
const AMOUNT: Amount = Amount::coins(1);

/// Prints the best of several runs, since other work on the machine only ever adds time.
fn report<T>(name: &str, items: usize, mut work: impl FnMut() -> T) {
    let time = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed()
    };
    let best = (0..15).map(time).min().expect("there is at least one run");
    println!("{name:<56}{:>9.2} µs", best.as_secs_f64() * 1e6 / items as f64);
}

fn report_each<I, T>(name: &str, inputs: &[I], work: impl Fn(&I) -> T) {
    report(name, inputs.len(), || inputs.iter().for_each(|input| drop(black_box(work(input)))));
}

fn single_checks(keys: &[AccountKey]) {
    let sign =
        |key: &AccountKey| key.sign_zilliqa(RECIPIENT, AMOUNT, 0, RULES.min_zilliqa_price, RULES.chain_id).unwrap();
    report_each("Zilliqa: sign", keys, sign);
    let signed: Vec<_> = keys.iter().map(sign).collect();
    report_each("Zilliqa: entry check", &signed, |signed| Transfer::from_zilliqa(signed, &RULES).unwrap());

    let price = EthereumPrice::Legacy(RULES.min_ethereum_price);
    let sign = |key: &AccountKey| key.sign_ethereum(RECIPIENT, AMOUNT, 0, price, RULES.eth_chain_id());
    report_each("Ethereum: sign", keys, sign);
    let signed: Vec<_> = keys.iter().map(sign).collect();
    report_each("Ethereum: entry check", &signed, |raw| Transfer::from_ethereum(raw, &RULES).unwrap());
    let unchecked: Vec<_> = signed.into_iter().map(Unchecked::Ethereum).collect();
    for size in [2, 8, keys.len()] {
        report(&format!("Ethereum: entry check among {size}"), size, || {
            Transfer::check_each(&unchecked[..size], &RULES)
        });
    }
}

fn batch_checks(form: Form, keys: &[AccountKey]) {
    let pay = |(key, nonce): (&AccountKey, u64)| key.pay(form, RECIPIENT, AMOUNT, nonce, &RULES).unwrap();
    let encoded: Vec<Bytes> = keys.iter().cycle().zip(0..16_384).map(|next| pay(next).bytes().clone()).collect();
    report_each(&format!("{form:?}: read"), &encoded[..500], |bytes| Transfer::read(bytes.clone(), &RULES).unwrap());
    for size in [1, 8, 32, 128, 512, 2_000, 4_000, 16_384] {
        let name = format!("{form:?}: each in a batch of {size} from {} senders", size.min(keys.len()));
        report(&name, size, || Transfer::check_all(&encoded[..size], &RULES).unwrap());
    }
}

fn votes() {
    let (crypto, secret, message) = (RealCrypto::default(), BlsSecret([1; 32]), Hash([2; 32]));
    let (key, signature) = (crypto.public_key(&secret), crypto.sign(&secret, &message));
    report("BLS: sign", 1, || crypto.sign(&secret, &message));
    report("BLS: verify, key seen before", 1, || assert!(crypto.verify_one(&key, &message, &signature)));
}

fn main() {
    let keys: Vec<_> = (0..2_000).map(|_| AccountKey::random()).collect();
    single_checks(&keys[..40]);
    batch_checks(Form::Zilliqa, &keys);
    batch_checks(Form::Ethereum, &keys);
    votes();
}
