//! What happens before the clock starts. Senders are new in every run, so runs on one chain never collide.

use anyhow::{Context, ensure};
use sherd_primitives::{AccountKey, Address, Amount, Form};

use crate::contract::{Function, SLOTS_PER_FILL};
use crate::endpoint::Endpoint;
use crate::submit::Submitter;
use crate::workload::{Calls, Payees, Terms, Workload};
use crate::{CallLoad, Options, Progress, Recipients, loops, storage, throughput, verify};

/// A millionth of a coin.
const AMOUNT: Amount = Amount(1_000_000_000_000);
/// Keeps every sum of a run far inside 128 bits, whatever an endpoint quotes.
const MAX_PRICE: Amount = Amount::coins(1);
/// The same in every run, which lets one find the accounts that another made.
const EXISTING_SEED: u64 = 0;
const BATCH: usize = 100;
const WINDOW: usize = 20_000;
/// The gas of calls that are sent and not yet final.
const GAS_WINDOW: u64 = 1 << 30;

/// What a run sends while the clock runs.
pub(crate) struct Prepared {
    pub(crate) timed: Workload,
    pub(crate) loops: Option<Workload>,
}

/// Funds the senders, and makes the recipients and the contract that must exist.
pub(crate) fn prepare(
    endpoint: &Endpoint,
    funder: &AccountKey,
    options: &Options,
    progress: Progress,
) -> anyhow::Result<Prepared> {
    let setup = Setup { endpoint, funder, options, progress };
    if options.call.is_none() && options.slots == 0 && options.loops == 0 {
        return Ok(Prepared { timed: setup.transfers()?, loops: None });
    }
    let terms = ask_terms(endpoint, Form::Ethereum)?;
    let contract = setup.deploy(terms)?;
    let workload = |function, senders, count| Workload::of_calls(terms, Calls { contract, function }, senders, count);
    if options.slots > 0 {
        progress(format_args!("Filling {} storage slots", options.slots));
        let fills = workload(Function::Fill(options.slots), loops::SENDERS, options.slots.div_ceil(SLOTS_PER_FILL));
        setup.fund(&fills.senders, fills.cost_each())?;
        setup.finish(&fills, progress)?;
    }
    let loops = (options.loops > 0).then(|| workload(Function::Loop, loops::SENDERS, options.loops));
    loops.iter().try_for_each(|loops| setup.fund(&loops.senders, loops.cost_each()))?;
    let function = match options.call {
        None => return Ok(Prepared { timed: setup.transfers()?, loops }),
        Some(CallLoad::Transfer) => Function::Transfer,
        Some(CallLoad::Swap) => Function::Swap,
        Some(CallLoad::Compute) => Function::Compute,
    };
    let timed = Workload { payees: setup.payees()?, ..workload(function, options.senders, options.transfers) };
    Ok(Prepared { timed: setup.mint(timed, contract)?, loops })
}

struct Setup<'a> {
    endpoint: &'a Endpoint,
    funder: &'a AccountKey,
    options: &'a Options,
    progress: Progress<'a>,
}

impl Setup<'_> {
    fn payees(&self) -> anyhow::Result<Payees> {
        let seed = getrandom::u64().context("the operating system gave no randomness")?;
        Ok(match self.options.recipients {
            Recipients::Fresh => Payees::Derived { seed, count: self.options.transfers },
            Recipients::Hot => Payees::Derived { seed, count: 1 },
            Recipients::Existing(count) => Payees::Derived { seed: EXISTING_SEED, count },
        })
    }

    fn transfers(&self) -> anyhow::Result<Workload> {
        let Self { endpoint, options, progress, .. } = *self;
        let (terms, payees) = (ask_terms(endpoint, options.form)?, self.payees()?);
        let keys: Vec<_> = (0..options.senders.min(options.transfers)).map(|_| AccountKey::random()).collect();
        let senders: Vec<_> = keys.iter().map(|key| key.address(terms.form)).collect();
        let must_create = matches!(options.recipients, Recipients::Existing(_)) && !all_exist(endpoint, &payees)?;
        // In whole rounds, so that all senders start the timed run at one nonce.
        let rounds = if must_create { payees.len().div_ceil(keys.len()) } else { 0 };
        let each = (rounds + options.transfers.div_ceil(keys.len())) as u128 * (AMOUNT.0 + terms.max_fee(None));

        let count = rounds * keys.len();
        let workload = Workload { terms, keys, senders, first_nonce: 0, payees, amount: AMOUNT, count, calls: None };
        self.fund(&workload.senders, each)?;
        if must_create {
            let accounts = workload.payees.len();
            progress(format_args!("Making {accounts} accounts, which later runs on this chain will reuse"));
            self.finish(&workload, progress)?;
        }
        Ok(Workload { first_nonce: rounds as u64, count: options.transfers, ..workload })
    }

    /// Each run has a contract of its own, so it knows all that the storage should hold.
    fn deploy(&self, terms: Terms) -> anyhow::Result<Address> {
        let creation = |contract| Calls { contract, function: Function::Deploy };
        let unplaced = Workload::of_calls(terms, creation(Address([0; 20])), 1, 1);
        let contract = unplaced.sender(0).created_with(0);
        self.fund(&unplaced.senders, unplaced.cost_each())?;
        (self.progress)(format_args!("Deploying contract {contract}"));
        self.finish(&Workload { calls: Some(creation(contract)), ..unplaced }, &|_| {})?;
        Ok(contract)
    }

    /// Gives the senders of `timed` their coins, and with their first nonce their tokens.
    fn mint(&self, timed: Workload, contract: Address) -> anyhow::Result<Workload> {
        let (count, calls, each) = (timed.count, timed.calls, timed.cost_each());
        let mint = Some(Calls { contract, function: Function::Mint });
        let mints = Workload { count: timed.senders.len(), calls: mint, ..timed };
        self.fund(&mints.senders, each + mints.cost_each())?;
        self.finish(&mints, &|_| {})?;
        Ok(Workload { first_nonce: 1, count, calls, ..mints })
    }

    fn fund(&self, senders: &[Address], each: u128) -> anyhow::Result<()> {
        (self.progress)(format_args!("Funding {} senders", senders.len()));
        let funding = funding(self.endpoint, self.funder, senders, Amount(each))?;
        // On one connection, an interrupted run leaves no gap in the funder's nonces.
        let options = &Options { connections: 1, ..self.options.clone() };
        Setup { options, ..*self }.finish(&funding, &|_| {})
    }

    /// Makes `workload` final at full speed, whatever the timed run will do.
    fn finish(&self, workload: &Workload, progress: Progress) -> anyhow::Result<()> {
        let window = workload.calls.map_or(WINDOW, |calls| (GAS_WINDOW / calls.function.gas_limit()) as usize);
        let signed = workload.sign(BATCH.min(window / 4), progress);
        let options = Options { window: Some(window), rate: None, ..self.options.clone() };
        throughput::measure(&Submitter::new(self.endpoint, &signed, None)?, &options, progress)?;
        storage::check(self.endpoint, workload).map(drop)
    }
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

/// The transfers that give each of `senders` at least `each`.
fn funding(endpoint: &Endpoint, funder: &AccountKey, senders: &[Address], each: Amount) -> anyhow::Result<Workload> {
    let held = endpoint.balances(&[funder.ethereum_address(), funder.zilliqa_address()])?;
    let (form, held) = if held[0] >= held[1] { (Form::Ethereum, held[0]) } else { (Form::Zilliqa, held[1]) };
    let (terms, address, count) = (ask_terms(endpoint, form)?, funder.address(form), senders.len());
    let amount = Amount::from_qa(each.to_qa_ceil()).expect("the price and the count are bounded");
    let (held, needed) = (Amount(held), Amount(count as u128 * (amount.0 + terms.max_fee(None))));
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
        payees: Payees::Listed(senders.to_vec()),
        amount,
        count,
        calls: None,
    })
}
