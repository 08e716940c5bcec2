//! What a sender asks a node before it signs.

use std::str::FromStr;

use alloy_primitives::U256;
use serde::Serialize;
use serde_json::json;
use sherd_primitives::{Address, Amount, Form, Hash};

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

    /// One word of a contract's final storage.
    pub fn storage(&self, address: Address, key: Hash) -> Result<Hash, RpcError> {
        self.call("eth_getStorageAt", (address, key, "latest"))
    }

    /// The gas that a payment in Ethereum's form needs: 21,000, unless it runs code. It fails if that code does.
    pub fn payment_gas(&self, from: Address, to: Address, amount: Amount) -> Result<u64, RpcError> {
        self.quantity("eth_estimateGas", [json!({ "from": from, "to": to, "value": format!("{:#x}", amount.0) })])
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

/// Reads the key of a storage slot: a number below 2^256, in decimal or in `0x` hex.
pub fn parse_slot_key(text: &str) -> Option<Hash> {
    let (digits, radix) = text.strip_prefix("0x").map_or((text, 10), |digits| (digits, 16));
    let is_number = !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix));
    U256::from_str_radix(digits, radix.into()).ok().filter(|_| is_number).map(|key| Hash(key.to_be_bytes()))
}

/// Reads a number as Ethereum's API writes it, in `0x` hex, if it fits `T`.
pub fn parse_quantity<T: TryFrom<u128>>(text: &str) -> Option<T> {
    u128::from_str_radix(text.strip_prefix("0x")?, 16).ok()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_key_is_decimal_or_hex_and_fits_a_word() {
        assert_eq!(parse_slot_key("16"), Some(Hash(U256::from(16).to_be_bytes())));
        assert_eq!(parse_slot_key("0x10"), parse_slot_key("16"));
        for text in ["", "0x", "ff", "-1", "1_0", &format!("0x1{:064}", 0)] {
            assert_eq!(parse_slot_key(text), None, "{text}");
        }
    }
}
