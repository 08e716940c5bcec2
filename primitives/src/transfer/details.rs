//! The parts of a transfer that only the APIs show. They are decoded on demand, so a pooled transfer stays small.

use alloy_consensus::transaction::to_eip155_value;
use bytes::Bytes;

use super::{Body, Hinted, Transfer};
use crate::{Address, Amount, Form, Hash, ZilliqaTransfer};

/// How many units of Ethereum's gas one of Zilliqa's is worth.
const GAS_RATIO: u64 = Form::Ethereum.gas() / Form::Zilliqa.gas();

/// Everything about a transfer that its getters leave out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Details {
    /// The sender's key, compressed.
    pub public_key: [u8; 33],
    /// r, then s.
    pub signature: [u8; 64],
    /// Gas in the units of the transfer's own form.
    pub gas: Gas,
    /// What is particular to the form.
    pub signed: Signed,
}

/// What a transfer reserves and pays.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Gas {
    /// The units that the balance must cover.
    pub limit: u64,
    /// The units that a plain transfer is charged. A call's are in its receipt.
    pub used: u64,
    /// The most that the sender offered for a unit.
    pub max_price: Amount,
    /// What it pays for a unit.
    pub price: Amount,
}

/// A transfer as its sender submitted it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Signed {
    /// Through `CreateTransaction`.
    Zilliqa(ZilliqaTransfer),
    /// Through `eth_sendRawTransaction`.
    Ethereum(EthereumTransfer),
}

/// The fields that only Ethereum's form has.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EthereumTransfer {
    /// The signed transaction.
    pub raw: Bytes,
    /// 0 for legacy, 1 for EIP-2930, 2 for EIP-1559.
    pub kind: u8,
    /// Whether the nonce point's y is odd.
    pub y_parity: bool,
    /// The parity, which in a legacy transaction also carries the chain id.
    pub v: u128,
    /// The priority fee per gas, under EIP-1559.
    pub tip: Option<Amount>,
    /// The addresses and storage keys that it pays for in advance. A legacy transaction has no list.
    pub access_list: Option<Vec<(Address, Vec<Hash>)>>,
    /// Its input, or a creation's code.
    pub data: Bytes,
}

impl Details {
    pub(super) fn of(transfer: &Transfer) -> Self {
        let hinted = Hinted::decode(transfer.bytes()).expect("a transfer was decoded when it was made");
        let public_key = hinted.key.compressed();
        let gas = |limit, used: u64, max_price: Option<Amount>| {
            let price = transfer.price();
            Gas { limit, used, max_price: max_price.unwrap_or(price), price }
        };
        match Body::decode(&hinted).expect("a transfer was decoded when it was made") {
            Body::Zilliqa(body) => {
                let signed = body.into_signed();
                let gas = gas(signed.gas_limit, Form::Zilliqa.gas(), None);
                Self { public_key, signature: signed.signature, gas, signed: Signed::Zilliqa(signed) }
            }
            Body::Ethereum(body) => {
                let (transaction, y_parity) = (&body.transaction, body.signature.v());
                let [signature @ .., _] = body.signature.as_bytes();
                let kind = transaction.ty();
                let signed = EthereumTransfer {
                    raw: transfer.bytes().slice_ref(hinted.body),
                    kind,
                    y_parity,
                    v: if kind == 0 { to_eip155_value(y_parity, transaction.chain_id()) } else { y_parity.into() },
                    tip: transaction.max_priority_fee_per_gas().map(Amount),
                    access_list: body.access_list(),
                    data: transaction.input().0.clone(),
                };
                let gas = gas(transaction.gas_limit(), body.plain_gas(), Some(Amount(transaction.max_fee_per_gas())));
                Self { public_key, signature, gas, signed: Signed::Ethereum(signed) }
            }
        }
    }

    /// Gas in the units of `api`. From the other form, units round up and prices round down, so their product is
    /// close to the fee and not always equal to it.
    pub fn gas_in(&self, api: Form) -> Gas {
        let (limit, used) = match (&self.signed, api) {
            (Signed::Zilliqa(_), Form::Zilliqa) | (Signed::Ethereum(_), Form::Ethereum) => return self.gas,
            (Signed::Zilliqa(_), _) => (self.gas.limit.saturating_mul(GAS_RATIO), self.gas.used * GAS_RATIO),
            (Signed::Ethereum(_), _) => (self.gas.limit.div_ceil(GAS_RATIO), self.gas.used.div_ceil(GAS_RATIO)),
        };
        let convert = |price: Amount| Amount(price.0.saturating_mul(self.gas.used.into()) / u128::from(used));
        Gas { limit, used, max_price: convert(self.gas.max_price), price: convert(self.gas.price) }
    }
}
