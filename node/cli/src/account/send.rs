//! `sherd send`: signs on this machine, submits, and succeeds only once the transfer is final and has paid.

use std::env;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use clap::ValueEnum;
use serde::de::IgnoredAny;
use serde_json::json;
use sherd_client::{Call, Fault, Rpc, RpcError, Stage, SubmitOptions, TransferStatus, WaitError, Wallets};
use sherd_primitives::{AccountKey, Address, Amount, Form, NoRoute, Refusal, Transfer, TransferRules};
use sherd_rpc::limits::MAX_PRICE_MULTIPLE;

use super::address;
use super::password::{PasswordOption, Secret};
use crate::output::{self, Format};
use crate::rpc_option::RpcOption;

pub(crate) const KEY_VARIABLE: &str = "SHERD_PRIVATE_KEY";
/// A node names the price, so without a bound a dishonest one could have the whole balance spent on the fee.
const MAX_UNASKED_FEE: Amount = Amount::coins(10);
/// Each lost race for a nonce means that another payment of the same key got through.
const MAX_NONCE_RACES: usize = 1_000;
/// With `all`, the amount depends on the gas, and a contract may make the gas depend on the amount.
const MAX_ESTIMATES: usize = 4;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The recipient, as zil1…, hex, a wallet's NAME, or NAME:ethereum for its Ethereum address
    to: String,
    /// How many coins, such as 1.5, or `all` for the balance less the fee
    #[arg(allow_negative_numbers = true)]
    amount: String,
    /// The wallet to spend from [default: the key in SHERD_PRIVATE_KEY]
    #[arg(long, value_name = "NAME")]
    from: Option<String>,
    #[command(flatten)]
    password: PasswordOption,
    /// Which of the key's two addresses to spend from
    #[arg(long, default_value = "zilliqa", ignore_case = true)]
    form: FormChoice,
    /// The nonce to sign. Zilliqa's form counts from 1 and Ethereum's from 0 [default: the next free one]
    #[arg(long, value_name = "N")]
    nonce: Option<u64>,
    /// The fee in coins. A higher one replaces a pending transfer with the same nonce [default: the minimum]
    #[arg(long, value_name = "COINS")]
    fee: Option<Amount>,
    /// Pay a --fee of more than 100 times the minimum, which is otherwise taken for a slip
    #[arg(long, requires = "fee")]
    allow_high_fee: bool,
    /// Return once the node has accepted the transfer
    #[arg(long)]
    no_wait: bool,
    /// How long to wait for the transfer to be final
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = crate::duration::parse)]
    timeout: Duration,
    #[command(flatten)]
    rpc: RpcOption,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum FormChoice {
    Zilliqa,
    Ethereum,
}

impl From<FormChoice> for Form {
    fn from(choice: FormChoice) -> Self {
        match choice {
            FormChoice::Zilliqa => Self::Zilliqa,
            FormChoice::Ethereum => Self::Ethereum,
        }
    }
}

pub(crate) fn key_from_environment() -> anyhow::Result<Option<AccountKey>> {
    let text = env::var_os(KEY_VARIABLE).filter(|text| !text.is_empty());
    text.map(|text| Secret::new(text.to_string_lossy().into_owned()).parse().context(KEY_VARIABLE)).transpose()
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let swapped = address::parse(&args.to).is_err() && args.amount.parse::<Address>().is_ok();
    ensure!(!swapped, "the recipient comes before the amount: `sherd send TO AMOUNT`");
    let to = address::parse(&args.to)?;
    let amount = (!args.amount.trim().eq_ignore_ascii_case("all")).then(|| args.amount.parse()).transpose()?;
    let (key, rpc) = (args.key()?, args.rpc.connect_synced()?);
    let options = SubmitOptions { allow_high_fee: args.allow_high_fee, require_free_nonce: args.nonce.is_none() };
    let transfer = submit(&rpc, &key, options, || args.sign(&rpc, &key, to, amount))?;
    let (id, amount, fee) = (transfer.id(), transfer.amount(), max_fee(&transfer));

    let follow = format!("sherd tx {id} --rpc {}", rpc.url());
    let mut told = None;
    let tell_of_delay = |status: &TransferStatus| {
        if status.is_delayed && told.replace(status.reason.clone()).as_ref() != Some(&status.reason) {
            output::note(format_args!("Transfer {id} is waiting: {}", status.reason));
        }
    };
    let status = match (!args.no_wait).then(|| rpc.follow_until_final(id, args.timeout, tell_of_delay)).transpose() {
        Ok(status) => status,
        Err(dropped @ WaitError::Dropped(_)) => bail!("transfer {id} {dropped}"),
        Err(late) => bail!("transfer {id} {late}; it may still apply, so check `{follow}` before you send again"),
    };
    let (height, terms, call) = status.map_or((None, None, None), |status| (status.height, status.terms, status.call));
    // A call pays only for the gas that it used.
    let fee = terms.filter(|_| call.is_some()).map_or(fee, |terms| terms.fee);
    if let Some(failure) = call.as_ref().and_then(|call| call.failure()) {
        bail!("transfer {id} paid a fee of {fee} and moved no coins, since its call {failure}");
    }
    ensure!(
        height.is_none() || call.is_some() || !transfer.is_always_call(),
        "transfer {id} is final, but the node does not say whether its call succeeded: ask a lookup node with `sherd tx`"
    );
    let (stage, outcome) = match height {
        Some(height) => (Stage::Final, format!("Final in block {height}")),
        None => (Stage::Pending, format!("Accepted, not final yet: follow it with `{follow}`")),
    };
    let json = json!({
        "id": id,
        "status": stage,
        "height": height,
        "from": transfer.sender(),
        "to": to,
        "amount": amount.to_string(),
        "fee": fee.to_string(),
        "nonce": transfer.nonce() + transfer.form().first_nonce(),
        "call": call,
    });
    let text = format!("Sent {amount} coins to {} for a fee of {fee}\nTransfer {id}\n{outcome}", args.to.trim());
    args.format.report(&json, text)
}

impl Args {
    fn key(&self) -> anyhow::Result<AccountKey> {
        if let Some(name) = &self.from {
            let wallet = Wallets::of_user()?.open(&name.parse()?)?;
            return Ok(wallet.unlock(&self.password.ask(&format!("Password of {}: ", wallet.name))?)?);
        }
        key_from_environment()?.with_context(|| format!("no key to sign with: give --from NAME, or set {KEY_VARIABLE}"))
    }

    /// With no `amount`, it signs for all that the account can send.
    fn sign(&self, rpc: &Rpc, key: &AccountKey, to: Address, amount: Option<Amount>) -> anyhow::Result<Transfer> {
        let form = Form::from(self.form);
        let nonce = match self.nonce {
            Some(nonce) => nonce.checked_sub(form.first_nonce()).ok_or(Refusal::ZeroNonce)?,
            None => rpc.next_nonce(key.address(form))?,
        };
        let (chain_id, least, mut gas) = (rpc.chain_id()?, rpc.min_price(form)?, form.gas());
        for _ in 0..MAX_ESTIMATES {
            let price = self.fee.map_or(least, |fee| Amount(fee.0 / u128::from(gas)));
            // A key pays the least that the rules ask, so these ask for our price.
            let rules = TransferRules { chain_id, min_zilliqa_price: price, min_ethereum_price: price };
            let pay = |value| {
                if gas == form.gas() {
                    return key.pay(form, to, value, nonce, &rules);
                }
                let (sender, to, data, access_list) = (key.address(form), Some(to), Default::default(), Vec::new());
                let call = sherd_primitives::Call {
                    sender,
                    nonce,
                    to,
                    value,
                    gas_limit: gas,
                    gas_price: price,
                    data,
                    access_list,
                };
                Transfer::from_ethereum(&key.sign_call(&call, rules.eth_chain_id()), &rules)
            };
            let transfer = match amount {
                Some(amount) => pay(amount)?,
                None => pay(spendable(rpc, &pay(Amount::ZERO)?)?)?,
            };
            let needed = needed_gas(rpc, key, &transfer)?;
            if needed > gas {
                gas = needed;
                continue;
            }
            let fee = max_fee(&transfer);
            ensure!(
                self.allow_high_fee || least.checked_mul(MAX_PRICE_MULTIPLE).is_none_or(|cap| price <= cap),
                "a fee of {} coins is over {MAX_PRICE_MULTIPLE} times the minimum: lower --fee, or add --allow-high-fee",
                self.fee.unwrap_or(fee)
            );
            ensure!(
                self.fee.is_some() || fee <= MAX_UNASKED_FEE,
                "the node asks a fee of {fee} coins: give --fee {fee} to pay it"
            );
            return Ok(transfer);
        }
        bail!("the contract needs more gas at each estimate, and nothing was sent: name an amount")
    }
}

/// The fee if all of its gas is used, as a plain transfer's is.
fn max_fee(transfer: &Transfer) -> Amount {
    Amount(transfer.upfront().0 - transfer.amount().0)
}

/// More than a plain transfer's only if the recipient has code, which the node then tries.
fn needed_gas(rpc: &Rpc, key: &AccountKey, transfer: &Transfer) -> anyhow::Result<u64> {
    if transfer.form() == Form::Zilliqa {
        return Ok(transfer.gas_limit());
    }
    rpc.payment_gas(transfer.sender(), transfer.recipient(), transfer.amount()).map_err(|error| match error.fault() {
        Some(fault) => low_balance(fault, rpc, key, transfer)
            .unwrap_or_else(|| anyhow!("nothing was sent, since a trial of the payment failed: {fault}")),
        None => error.into(),
    })
}

/// The most that `empty`, a transfer of nothing, could carry. Zilliqa's form moves whole Qa only.
fn spendable(rpc: &Rpc, empty: &Transfer) -> anyhow::Result<Amount> {
    let (sender, fee) = (empty.sender(), empty.upfront());
    let held = rpc.balance(sender)?;
    let rest = held.checked_sub(fee).and_then(|rest| match empty.form() {
        Form::Zilliqa => Amount::from_qa(rest.to_qa()),
        Form::Ethereum => Some(rest),
    });
    rest.filter(|rest| *rest > Amount::ZERO).with_context(|| {
        format!("{sender} holds {held} coins, and the fee of {fee} leaves nothing to send: check --form and --from")
    })
}

/// Submits what `sign` makes, and signs again whenever another payment takes the nonce that had to be free.
fn submit(
    rpc: &Rpc,
    key: &AccountKey,
    options: SubmitOptions,
    sign: impl Fn() -> anyhow::Result<Transfer>,
) -> anyhow::Result<Transfer> {
    for _ in 0..MAX_NONCE_RACES {
        let transfer = sign()?;
        match rpc.send::<IgnoredAny>(&Call::submit_with(&transfer, options)) {
            Ok(_) => return Ok(transfer),
            Err(error) if options.require_free_nonce && error.is_nonce_taken() => {}
            Err(error) => return Err(explain(error, rpc, key, &transfer)),
        }
    }
    bail!("other payments of this key took each nonce first, and nothing was sent: try again")
}

/// Puts a failed submission in the sender's terms. The node's own words are made for wallets, which match on them.
fn explain(error: RpcError, rpc: &Rpc, key: &AccountKey, transfer: &Transfer) -> anyhow::Error {
    let Some(fault) = error.fault() else {
        let id = transfer.id();
        return anyhow!("{error}; it may have taken the transfer, so check `sherd tx {id}` before you send again");
    };
    if fault.message.contains(&NoRoute::ZilliqaToContract.to_string()) {
        return anyhow!("the recipient is a contract, which Zilliqa's form cannot run: add --form ethereum");
    }
    let explanation = low_fee(rpc, transfer).or_else(|| low_balance(fault, rpc, key, transfer));
    explanation.unwrap_or_else(|| error.into())
}

fn low_fee(rpc: &Rpc, transfer: &Transfer) -> Option<anyhow::Error> {
    let (form, fee) = (transfer.form(), max_fee(transfer));
    let least = rpc.min_price(form).ok()?.checked_mul(transfer.gas_limit())?;
    (fee < least).then(|| anyhow!("the fee is below the minimum of {least} coins: raise --fee, or leave it out"))
}

fn low_balance(fault: &Fault, rpc: &Rpc, key: &AccountKey, transfer: &Transfer) -> Option<anyhow::Error> {
    let (sender, needed) = (transfer.sender(), transfer.upfront());
    let held = rpc.balance(sender).ok()?;
    if held >= needed {
        // Only the node knows what the sender's pending transfers cost.
        return fault.message.contains("insufficient funds").then(|| {
            anyhow!("{sender} holds {held} coins, too few for this and its pending transfers: fund it or send less")
        });
    }
    let (other, flag) = match transfer.form() {
        Form::Zilliqa => (key.ethereum_address(), "--form ethereum"),
        Form::Ethereum => (key.zilliqa_address(), "--form zilliqa"),
    };
    let advice = match rpc.balance(other) {
        Ok(elsewhere) if elsewhere >= needed => format!("the key's other address holds {elsewhere}, so add {flag}"),
        _ => "fund it or send less".to_owned(),
    };
    Some(anyhow!("{sender} holds {held} coins and needs {needed} with the fee: {advice}"))
}
