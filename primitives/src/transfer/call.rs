//! X2: a transfer is *plain*, and its shard settles it, or it is a *call*, which the directory runs.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::rules::Shape;
use super::{Body, Hinted, Transfer};
use crate::{Address, Amount, Form, Hash, RulesVersion};

/// What EIP-2930 charges for each entry of an access list.
const GAS_PER_ADDRESS: u64 = 2_400;
const GAS_PER_STORAGE_KEY: u64 = 1_900;
/// What data costs by EIP-2028, and at least by EIP-7623. A zero byte is one token, and any other is four.
const GAS_PER_TOKEN: u64 = 4;
const FLOOR_PER_TOKEN: u64 = 10;
/// What a creation adds, and by EIP-3860 each 32 bytes of its code.
const GAS_PER_CREATION: u64 = 32_000;
const GAS_PER_CODE_WORD: u64 = 2;

/// The gas of an access list whose entries have these numbers of storage keys.
pub fn access_list_gas(keys: impl Iterator<Item = usize>) -> u64 {
    keys.map(|keys| GAS_PER_ADDRESS + GAS_PER_STORAGE_KEY * keys as u64).sum()
}

/// The least gas limit for a transaction with `data`, which without it would use `plain`.
pub(super) fn intrinsic_gas(plain: u64, data: &[u8], creates: bool) -> u64 {
    let tokens: u64 = data.iter().map(|&byte| if byte == 0 { 1 } else { 4 }).sum();
    let creation = if creates { GAS_PER_CREATION + GAS_PER_CODE_WORD * data.len().div_ceil(32) as u64 } else { 0 };
    (plain + GAS_PER_TOKEN * tokens + creation).max(Form::Ethereum.gas() + FLOOR_PER_TOKEN * tokens)
}

/// What a call with this much data and such an access list takes in a delta. The formula is a rule, which limits blocks.
pub(super) fn call_bytes(data: usize, keys: impl Iterator<Item = usize>) -> usize {
    112 + data + keys.map(|keys| 28 + 32 * keys).sum::<usize>()
}

/// All that running a call takes. The signature stays with its shard and its endorsers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// The account that pays.
    pub sender: Address,
    /// The nonce that it spends.
    pub nonce: u64,
    /// `None` creates a contract.
    pub to: Option<Address>,
    /// The coins that it sends along.
    pub value: Amount,
    /// The most gas that it may use.
    pub gas_limit: u64,
    /// What it pays for a unit.
    pub gas_price: Amount,
    /// Its input, or a creation's code.
    pub data: Bytes,
    /// The addresses and storage keys that it pays for in advance (EIP-2930).
    pub access_list: Vec<(Address, Vec<Hash>)>,
}

impl Call {
    /// The most gas that one may declare, as in EIP-7825.
    pub const MAX_GAS: u64 = 1 << 24;
    /// The longest code of a creation, as in EIP-3860.
    pub const MAX_INIT_CODE: usize = 49_152;

    /// X3: the most that it can cost its sender, value included.
    pub fn cost(&self) -> Option<Amount> {
        self.gas_price.checked_mul(self.gas_limit)?.checked_add(self.value)
    }

    /// At least the length of its encoding.
    pub fn bytes(&self) -> usize {
        call_bytes(self.data.len(), self.access_list.iter().map(|(_, keys)| keys.len()))
    }
}

/// How a transfer takes effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// As a debit, a credit and a fee.
    Plain,
    /// As a debit of its greatest cost, and a [`Call`].
    Call,
}

/// Why a well-formed transfer has no route on the chain as it stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum NoRoute {
    /// The epoch's rules run no calls.
    #[error("contracts need rules version 2, to which this chain moves at its next hand-over; try again then")]
    NoContracts,
    /// Zilliqa's form cannot pay for running code.
    #[error("the recipient is a contract, which Zilliqa's form cannot run: send to it in Ethereum's form")]
    ZilliqaToContract,
    /// It declares this much gas. Clients match on the opening words.
    #[error("transaction gas limit too high (cap: {cap}, tx: {0})", cap = Call::MAX_GAS)]
    TooMuchGas(u64),
    /// Only its code can debit a contract, as in EIP-3607. Clients match on the opening words.
    #[error("sender not an eoa: its address has code")]
    SenderHasCode,
}

impl Transfer {
    /// Its route under `rules`. `has_code` is asked about the recipient only if that decides.
    pub fn route(&self, rules: RulesVersion, has_code: impl FnOnce(&Address) -> bool) -> Result<Route, NoRoute> {
        let terms = &self.0.terms;
        if !rules.has_contracts() {
            return if terms.shape == Shape::WithData { Err(NoRoute::NoContracts) } else { Ok(Route::Plain) };
        }
        let is_plain = terms.shape == Shape::Bare && !self.recipient().is_precompile() && !has_code(&self.recipient());
        match terms.form {
            _ if is_plain => Ok(Route::Plain),
            Form::Zilliqa => Err(NoRoute::ZilliqaToContract),
            Form::Ethereum if terms.gas_limit > Call::MAX_GAS => Err(NoRoute::TooMuchGas(terms.gas_limit)),
            Form::Ethereum => Ok(Route::Call),
        }
    }

    /// Whether it is a call whoever its recipient is, under rules that have calls.
    pub fn is_always_call(&self) -> bool {
        self.0.terms.shape != Shape::Bare
    }

    /// Whether it creates a contract, which is then its [`Transfer::recipient`].
    pub fn creates(&self) -> bool {
        self.0.terms.recipient.is_none()
    }

    /// The gas that it declares, in the units of its form.
    pub fn gas_limit(&self) -> u64 {
        self.0.terms.gas_limit
    }

    /// What [`Call::bytes`] would give.
    pub fn call_bytes(&self) -> usize {
        self.0.terms.call_bytes
    }

    /// Decodes it as a call. `None` for Zilliqa's form.
    pub fn to_call(&self) -> Option<Call> {
        let Body::Ethereum(body) = Body::decode(&Hinted::decode(self.bytes()).ok()?).ok()? else { return None };
        Some(Call {
            sender: self.sender(),
            nonce: self.nonce(),
            to: self.0.terms.recipient,
            value: self.amount(),
            gas_limit: self.gas_limit(),
            gas_price: self.price(),
            data: body.transaction.input().0.clone(),
            access_list: body.access_list().unwrap_or_default(),
        })
    }
}
