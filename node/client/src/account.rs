//! What a sender asks a node before it signs.

use std::str::FromStr;

use serde::Serialize;
use sherd_primitives::{Address, Amount, Form};

use crate::{Rpc, RpcError};

impl Rpc {
    /// The chain id that Zilliqa's form signs.
    pub fn chain_id(&self) -> Result<u16, RpcError> {
        self.decimal("GetNetworkId")
    }

    /// The least that a unit of this form's gas costs.
    pub fn min_price(&self, form: Form) -> Result<Amount, RpcError> {
        match form {
            Form::Zilliqa => Amount::from_qa(self.decimal("GetMinimumGasPrice")?)
                .ok_or_else(|| self.unreadable("no account could pay its gas price")),
            Form::Ethereum => self.quantity("eth_gasPrice", ()).map(Amount),
        }
    }

    /// Whether the node is catching up, or has yet to reach a peer, so that its balances may be old.
    pub fn is_syncing(&self) -> Result<bool, RpcError> {
        match self.call::<serde_json::Value>("eth_syncing", ()) {
            // A proxy in front of a public node may offer only some methods.
            Err(error) if error.fault().is_some() => Ok(false),
            progress => Ok(progress?.is_object()),
        }
    }

    /// The final balance, to the wei.
    pub fn balance(&self, address: Address) -> Result<Amount, RpcError> {
        self.quantity("eth_getBalance", (address, "latest")).map(Amount)
    }

    /// The ledger's nonce for the next transfer, counting those that the node still holds.
    pub fn next_nonce(&self, address: Address) -> Result<u64, RpcError> {
        self.quantity("eth_getTransactionCount", (address, "pending"))
    }

    fn decimal<T: FromStr>(&self, method: &'static str) -> Result<T, RpcError> {
        self.call::<String>(method, ())?.parse().map_err(|_| self.not_a_number(method))
    }

    fn quantity<T: TryFrom<u128>>(&self, method: &'static str, params: impl Serialize) -> Result<T, RpcError> {
        parse_quantity(&self.call::<String>(method, params)?).ok_or_else(|| self.not_a_number(method))
    }

    fn not_a_number(&self, method: &str) -> RpcError {
        self.unreadable(format_args!("the result of {method} is not a number in range"))
    }
}

/// Reads a number as Ethereum's API writes it, in `0x` hex, if it fits `T`.
pub fn parse_quantity<T: TryFrom<u128>>(text: &str) -> Option<T> {
    u128::from_str_radix(text.strip_prefix("0x")?, 16).ok()?.try_into().ok()
}
