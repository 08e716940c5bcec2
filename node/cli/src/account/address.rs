//! An address on the command line, where a wallet's name may stand for it.

use anyhow::bail;
use sherd_client::{WalletError, Wallets};
use sherd_primitives::{Address, Form};

/// Reads an address, `NAME` for a wallet's Zilliqa address, or `NAME:ethereum` for its other one.
pub(crate) fn parse(text: &str) -> anyhow::Result<Address> {
    let not_an_address = match text.parse() {
        Ok(address) => return Ok(address),
        Err(error) => error,
    };
    let (name, form) = text.trim().strip_suffix(":ethereum").map_or((text, Form::Zilliqa), |it| (it, Form::Ethereum));
    let (Ok(name), Ok(wallets)) = (name.parse(), Wallets::of_user()) else { bail!(not_an_address) };
    match (wallets.open(&name), form) {
        (Ok(wallet), Form::Zilliqa) => Ok(wallet.zilliqa_address),
        (Ok(wallet), Form::Ethereum) => Ok(wallet.ethereum_address),
        (Err(WalletError::Missing(..)), _) => bail!("{not_an_address}; no wallet has that name either"),
        (Err(error), _) => bail!(error),
    }
}
