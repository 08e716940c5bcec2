//! `sherd send`: signs on this machine, submits, and succeeds only once the transfer is final.

use std::env;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use clap::ValueEnum;
use serde::de::IgnoredAny;
use serde_json::json;
use sherd_client::{Call, Fault, Rpc, RpcError, Stage, TransferStatus, WaitError, Wallets};
use sherd_primitives::{AccountKey, Address, Amount, Form, Refusal, Transfer, TransferRules};

use super::password::{PasswordOption, Secret};
use crate::output::{self, Format};
use crate::rpc_option::RpcOption;

pub(crate) const KEY_VARIABLE: &str = "SHERD_PRIVATE_KEY";
/// A node names the price, so without a bound a dishonest one could have the whole balance spent on the fee.
const MAX_UNASKED_FEE: Amount = Amount::coins(10);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The recipient, as zil1… or hex
    to: String,
    /// How many coins, such as 1.5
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
    let swapped = args.to.parse::<Address>().is_err() && args.amount.parse::<Address>().is_ok();
    ensure!(!swapped, "the recipient comes before the amount: `sherd send TO AMOUNT`");
    let (to, amount): (Address, Amount) = (args.to.parse()?, args.amount.parse()?);
    let (key, rpc) = (args.key()?, args.rpc.connect());
    let transfer = args.sign(&rpc, &key, to, amount)?;
    let (id, fee) = (transfer.id(), transfer.fee());
    rpc.send::<IgnoredAny>(&Call::submit(&transfer)).map_err(|error| explain(error, &rpc, &key, &transfer))?;

    let follow = format!("sherd tx {id} --rpc {}", rpc.url());
    let mut told = None;
    let tell_of_delay = |status: &TransferStatus| {
        if status.is_delayed && told.replace(status.reason.clone()).as_ref() != Some(&status.reason) {
            output::note(format_args!("Transfer {id} is waiting: {}", status.reason));
        }
    };
    let height = match (!args.no_wait).then(|| rpc.follow_until_final(id, args.timeout, tell_of_delay)).transpose() {
        Ok(status) => status.and_then(|status| status.height),
        Err(dropped @ WaitError::Dropped(_)) => bail!("transfer {id} {dropped}"),
        Err(late) => bail!("transfer {id} {late}; it may still apply, so check `{follow}` before you send again"),
    };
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

    fn sign(&self, rpc: &Rpc, key: &AccountKey, to: Address, amount: Amount) -> anyhow::Result<Transfer> {
        let form = Form::from(self.form);
        let price = match self.fee {
            Some(fee) => Amount(fee.0 / u128::from(form.gas())),
            None => rpc.min_price(form)?,
        };
        let nonce = match self.nonce {
            Some(nonce) => nonce.checked_sub(form.first_nonce()).ok_or(Refusal::ZeroNonce)?,
            None => rpc.next_nonce(key.address(form))?,
        };
        // A key pays the least that the rules ask, so these ask for our price.
        let rules = TransferRules { chain_id: rpc.chain_id()?, min_zilliqa_price: price, min_ethereum_price: price };
        let transfer = key.pay(form, to, amount, nonce, &rules)?;
        let fee = transfer.fee();
        ensure!(
            self.fee.is_some() || fee <= MAX_UNASKED_FEE,
            "the node asks a fee of {fee} coins: give --fee {fee} to pay it"
        );
        Ok(transfer)
    }
}

/// Puts a failed submission in the sender's terms. The node's own words are made for wallets, which match on them.
fn explain(error: RpcError, rpc: &Rpc, key: &AccountKey, transfer: &Transfer) -> anyhow::Error {
    let Some(fault) = error.fault() else {
        let id = transfer.id();
        return anyhow!("{error}; it may have taken the transfer, so check `sherd tx {id}` before you send again");
    };
    let explanation = low_fee(rpc, transfer).or_else(|| low_balance(fault, rpc, key, transfer));
    explanation.unwrap_or_else(|| error.into())
}

fn low_fee(rpc: &Rpc, transfer: &Transfer) -> Option<anyhow::Error> {
    let (form, fee) = (transfer.form(), transfer.fee());
    let least = rpc.min_price(form).ok()?.checked_mul(form.gas())?;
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
