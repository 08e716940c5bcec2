//! What a transfer must satisfy whatever the state of its account (S2), and the reasons for refusing one.

use serde::{Deserialize, Serialize};

use crate::{Address, Amount, Call, Transfer};

/// The two ways to sign a transfer. They share one ledger, but a key has a different address under each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    /// Protobuf, signed with EC-Schnorr.
    Zilliqa,
    /// RLP, signed with ECDSA.
    Ethereum,
}

impl Form {
    /// The gas that a plain transfer uses.
    pub const fn gas(self) -> u64 {
        match self {
            Self::Zilliqa => 50,
            Self::Ethereum => 21_000,
        }
    }

    /// The nonce that a sender writes in its first transfer. The ledger counts from 0 for both.
    pub const fn first_nonce(self) -> u64 {
        match self {
            Self::Zilliqa => 1,
            Self::Ethereum => 0,
        }
    }
}

/// A chain's settings for transfers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TransferRules {
    /// The id that Zilliqa's form signs.
    pub chain_id: u16,
    /// The least that a unit of Zilliqa's gas costs.
    pub min_zilliqa_price: Amount,
    /// The least that a unit of Ethereum's gas costs. It is also the base fee.
    pub min_ethereum_price: Amount,
}

impl TransferRules {
    /// The default prices, which make either form cost about a tenth of a coin.
    pub const fn new(chain_id: u16) -> Self {
        Self {
            chain_id,
            min_zilliqa_price: Amount(2_000_000_000_000_000),
            min_ethereum_price: Amount(4_761_904_800_000),
        }
    }

    /// The id that Ethereum's form signs.
    pub const fn eth_chain_id(&self) -> u64 {
        self.chain_id as u64 + 0x8000
    }

    /// The least that a unit of this form's gas costs.
    pub const fn min_price(&self, form: Form) -> Amount {
        match form {
            Form::Zilliqa => self.min_zilliqa_price,
            Form::Ethereum => self.min_ethereum_price,
        }
    }
}

/// Why a transfer can never apply on this chain.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say what each variant and field means")]
pub enum Refusal {
    #[error("the bytes are not the canonical encoding of a signed transfer")]
    Malformed,
    #[error("the transfer takes {size} bytes with its hints, and the limit is {}", Transfer::MAX_BYTES)]
    TooLarge { size: usize },
    #[error("transaction type {0} is not supported: send a legacy, EIP-2930 or EIP-1559 transfer")]
    UnsupportedType(u8),
    #[error("the low half of the version is {0}, and must be 1")]
    UnsupportedVersion(u16),
    #[error("the transfer is signed for chain {signed}, and this is chain {expected}")]
    WrongChain { signed: u64, expected: u64 },
    #[error("the signature names no chain: sign with a chain id (EIP-155)")]
    Unprotected,
    #[error("contract calls are not supported in Zilliqa's form: leave the data out, or use Ethereum's form")]
    ContractCall,
    #[error("contract creation is not supported in Zilliqa's form: leave the code out, or use Ethereum's form")]
    ContractCreation,
    #[error("max initcode size exceeded: code size {size}, limit {}", Call::MAX_INIT_CODE)]
    InitCodeTooLarge { size: usize },
    #[error("the recipient is the zero address, where the coins would be lost")]
    ZeroRecipient,
    #[error("the gas limit is {limit}, and this transfer needs {needed}")]
    GasLimitTooLow { limit: u64, needed: u64 },
    #[error("the gas price is {} wei, and the minimum is {} wei", offered.0, minimum.0)]
    PriceTooLow { offered: Amount, minimum: Amount },
    #[error("the priority fee is higher than the maximum fee")]
    TipAboveMaxFee,
    #[error("the amount and the gas come to more than any account can hold")]
    Overflow,
    #[error("Zilliqa's form moves whole Qa only: use at most 12 decimal places")]
    FractionOfQa,
    #[error("the nonce is 0, and Zilliqa's form counts from 1")]
    ZeroNonce,
    #[error("the nonce is the last one that 64 bits can hold")]
    NonceTooHigh,
    #[error("the signature does not verify")]
    BadSignature,
    #[error("a hint is not a point that fits its signature")]
    BadHints,
}

/// How much of a transfer's route its own bytes decide (X2).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    /// It has no data and pays for no more than a plain transfer's gas.
    Bare,
    /// It has no data, but gas to run code with.
    SpareGas,
    /// It has data, or creates a contract.
    WithData,
}

/// What a transfer of either form offers. Prices are per gas, and the nonce is the ledger's.
pub(super) struct Offer {
    pub(super) form: Form,
    pub(super) shape: Shape,
    pub(super) recipient: Option<Address>,
    pub(super) amount: Amount,
    pub(super) nonce: u64,
    pub(super) gas_limit: u64,
    /// What it uses as a plain transfer.
    pub(super) plain_gas: u64,
    /// What it uses at least.
    pub(super) intrinsic_gas: u64,
    pub(super) max_price: Amount,
    pub(super) price: Amount,
    pub(super) call_bytes: usize,
}

/// An offer that the rules admit. Its sums are known to fit.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Terms {
    pub(super) form: Form,
    pub(super) shape: Shape,
    pub(super) recipient: Option<Address>,
    pub(super) amount: Amount,
    pub(super) nonce: u64,
    pub(super) gas_limit: u64,
    pub(super) price: Amount,
    pub(super) fee: Amount,
    pub(super) cost: Amount,
    pub(super) upfront: Amount,
    pub(super) call_bytes: usize,
}

impl Offer {
    pub(super) fn admit(self, rules: &TransferRules) -> Result<Terms, Refusal> {
        let Self { form, shape, recipient, amount, nonce, gas_limit, max_price, price, call_bytes, .. } = self;
        if max_price < rules.min_price(form) {
            return Err(Refusal::PriceTooLow { offered: max_price, minimum: rules.min_price(form) });
        }
        if gas_limit < self.intrinsic_gas {
            return Err(Refusal::GasLimitTooLow { limit: gas_limit, needed: self.intrinsic_gas });
        }
        if recipient == Some(Address::ZERO) {
            return Err(Refusal::ZeroRecipient);
        }
        if nonce == u64::MAX {
            return Err(Refusal::NonceTooHigh);
        }
        let with_gas = |price: Amount, gas| price.checked_mul(gas)?.checked_add(amount);
        let upfront = with_gas(max_price, gas_limit).ok_or(Refusal::Overflow)?;
        let most_gas = if shape == Shape::Bare { self.plain_gas } else { gas_limit };
        let cost = with_gas(price, most_gas).ok_or(Refusal::Overflow)?;
        let fee = price.checked_mul(self.plain_gas).ok_or(Refusal::Overflow)?;
        Ok(Terms { form, shape, recipient, amount, nonce, gas_limit, price, fee, cost, upfront, call_bytes })
    }
}
