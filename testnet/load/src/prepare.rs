//! What happens before the clock starts. Senders are new in every run, so runs on one chain never collide.

use anyhow::{Context, ensure};
use sherd_primitives::{AccountKey, Amount, Form};

use crate::endpoint::Endpoint;
use crate::submit::Submitter;
use crate::workload::{Payees, Terms, Workload};
use crate::{Options, Progress, Recipients, throughput, verify};

/// A millionth of a coin.
const AMOUNT: Amount = Amount(1_000_000_000_000);
/// Keeps every sum of a run far inside 128 bits, whatever an endpoint quotes.
const MAX_PRICE: Amount = Amount::coins(1);
/// The same in every run, which lets one find the accounts that another made.
const EXISTING_SEED: u64 = 0;
const BATCH: usize = 100;
const WINDOW: usize = 20_000;

/// Funds the senders, makes the recipients that must exist, and gives the transfers to time.
pub(crate) fn prepare(
    endpoint: &Endpoint,
    funder: &AccountKey,
    options: &Options,
    progress: Progress,
) -> anyhow::Result<Workload> {
    let terms = ask_terms(endpoint, options.form)?;
    let keys: Vec<_> = (0..options.senders.min(options.transfers)).map(|_| AccountKey::random()).collect();
    let senders: Vec<_> = keys.iter().map(|key| key.address(terms.form)).collect();
    let seed = getrandom::u64().context("the operating system gave no randomness")?;
    let payees = match options.recipients {
        Recipients::Fresh => Payees::Derived { seed, count: options.transfers },
        Recipients::Hot => Payees::Derived { seed, count: 1 },
        Recipients::Existing(count) => Payees::Derived { seed: EXISTING_SEED, count },
    };
    let must_create = matches!(options.recipients, Recipients::Existing(_)) && !all_exist(endpoint, &payees)?;
    // In whole rounds, so that all senders start the timed run at one nonce.
    let rounds = if must_create { payees.len().div_ceil(keys.len()) } else { 0 };
    let each = (rounds + options.transfers.div_ceil(keys.len())) as u128 * (AMOUNT.0 + terms.fee());

    let count = rounds * keys.len();
    let workload = Workload { terms, keys, senders, first_nonce: 0, payees, amount: AMOUNT, count };
    progress(format_args!("Funding {} senders", workload.senders.len()));
    let funding = funding(endpoint, funder, &workload, Amount(each))?;
    // On one connection, an interrupted run leaves no gap in the funder's nonces.
    finish(endpoint, &funding, &Options { connections: 1, ..options.clone() }, &|_| {})?;
    if must_create {
        progress(format_args!("Making {} accounts, which later runs on this chain will reuse", workload.payees.len()));
        finish(endpoint, &workload, options, progress)?;
    }
    Ok(Workload { first_nonce: rounds as u64, count: options.transfers, ..workload })
}

fn ask_terms(endpoint: &Endpoint, form: Form) -> anyhow::Result<Terms> {
    ensure!(endpoint.is_sherd || form == Form::Ethereum, "this is not a sherd node: use Ethereum's form");
    let chain_id = match form {
        Form::Zilliqa => endpoint.with_retries(|rpc| rpc.chain_id())?.into(),
        Form::Ethereum => endpoint.number("eth_chainId", [(); 0])?,
    };
    let quote = endpoint.with_retries(|rpc| rpc.min_price(form))?;
    ensure!(quote <= MAX_PRICE, "the endpoint asks {quote} coins for a unit of gas, which is too much to pay");
    // Sherd's price is fixed. Another chain's may rise under the load.
    Ok(Terms { form, chain_id, price: if endpoint.is_sherd { quote } else { Amount(2 * quote.0) } })
}

fn all_exist(endpoint: &Endpoint, payees: &Payees) -> anyhow::Result<bool> {
    let sample: Vec<_> = verify::sample(payees.len()).map(|place| payees.of(place)).collect();
    Ok(!endpoint.balances(&sample)?.contains(&0))
}

/// The transfers that give each of `workload`'s senders at least `each`.
fn funding(endpoint: &Endpoint, funder: &AccountKey, workload: &Workload, each: Amount) -> anyhow::Result<Workload> {
    let held = endpoint.balances(&[funder.ethereum_address(), funder.zilliqa_address()])?;
    let (form, held) = if held[0] >= held[1] { (Form::Ethereum, held[0]) } else { (Form::Zilliqa, held[1]) };
    let (terms, address, count) = (ask_terms(endpoint, form)?, funder.address(form), workload.senders.len());
    let amount = Amount::from_qa(each.to_qa_ceil()).expect("the price and the count are bounded");
    let (held, needed) = (Amount(held), Amount(count as u128 * (amount.0 + terms.fee())));
    ensure!(
        held >= needed,
        "this run needs {needed} coins and {address} holds {held}: fund it, or send fewer transfers"
    );
    let first_nonce = endpoint.with_retries(|rpc| rpc.next_nonce(address))?;
    ensure!(
        first_nonce.checked_add(count as u64).is_some(),
        "the endpoint says that {address} is at nonce {first_nonce}, which leaves too few to fund {count} senders"
    );
    Ok(Workload {
        terms,
        keys: vec![funder.clone()],
        senders: vec![address],
        first_nonce,
        payees: Payees::Listed(workload.senders.clone()),
        amount,
        count,
    })
}

/// Makes `workload` final at full speed, whatever the timed run will do.
fn finish(endpoint: &Endpoint, workload: &Workload, options: &Options, progress: Progress) -> anyhow::Result<()> {
    let signed = workload.sign(BATCH, progress);
    let options = Options { window: WINDOW, rate: None, ..options.clone() };
    throughput::measure(&Submitter::new(endpoint, &signed, None)?, &options, progress).map(drop)
}
