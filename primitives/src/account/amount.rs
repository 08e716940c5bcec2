//! Amounts are whole numbers of wei, 10⁻¹⁸ of a coin. Nothing here wraps, and nothing rounds unless it says so (S2).

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const DECIMALS: usize = 18;
const WEI_PER_COIN: u128 = 10_u128.pow(DECIMALS as u32);
const WEI_PER_QA: u128 = 1_000_000;

/// A number of wei. People read and type it in coins; JSON holds it as a decimal string of wei.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Amount(pub u128);

/// Text that is not an exact number of coins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum AmountError {
    /// Not digits with at most one point.
    #[error("an amount is a plain number of coins, such as 1.5")]
    Malformed,
    /// A comma groups thousands in some countries and starts the fraction in others.
    #[error("a comma in an amount is ambiguous: write 1000 for a thousand, or 1.5 for one and a half")]
    Comma,
    /// Finer than one wei.
    #[error("an amount has at most 18 decimal places")]
    TooPrecise,
    /// Over 128 bits of wei.
    #[error("this amount is more than the ledger can hold")]
    TooLarge,
}

impl Amount {
    /// Nothing.
    pub const ZERO: Self = Self(0);

    /// Whole coins.
    pub const fn coins(coins: u64) -> Self {
        Self(coins as u128 * WEI_PER_COIN)
    }

    /// Converts from Zilliqa's unit, 10⁻¹² of a coin, unless the result overflows.
    pub fn from_qa(qa: u128) -> Option<Self> {
        qa.checked_mul(WEI_PER_QA).map(Self)
    }

    /// Whole Qa, rounded down.
    pub fn to_qa(self) -> u128 {
        self.0 / WEI_PER_QA
    }

    /// Whole Qa, rounded up.
    pub fn to_qa_ceil(self) -> u128 {
        self.0.div_ceil(WEI_PER_QA)
    }

    /// Qa, if this is a whole number of them.
    pub fn to_exact_qa(self) -> Option<u128> {
        self.0.is_multiple_of(WEI_PER_QA).then(|| self.to_qa())
    }

    /// The sum, unless it overflows.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.0.checked_add(other.0).map(Self)
    }

    /// The difference, unless it is negative.
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.0.checked_sub(other.0).map(Self)
    }

    /// The product, unless it overflows.
    pub fn checked_mul(self, times: u64) -> Option<Self> {
        self.0.checked_mul(times.into()).map(Self)
    }

    /// The sum, or the largest amount.
    pub fn saturating_add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let text = format!("{}.{:0DECIMALS$}", self.0 / WEI_PER_COIN, self.0 % WEI_PER_COIN);
        formatter.pad_integral(true, "", text.trim_end_matches('0').trim_end_matches('.'))
    }
}

impl FromStr for Amount {
    type Err = AmountError;

    fn from_str(text: &str) -> Result<Self, AmountError> {
        if text.contains(',') {
            return Err(AmountError::Comma);
        }
        let text = text.trim();
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let digits = [whole, fraction].concat();
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(AmountError::Malformed);
        }
        let fraction = fraction.trim_end_matches('0');
        if fraction.len() > DECIMALS {
            return Err(AmountError::TooPrecise);
        }
        format!("{whole}{fraction:0<DECIMALS$}").parse().map(Self).map_err(|_| AmountError::TooLarge)
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(&self.0) } else { self.0.serialize(serializer) }
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            let wei = String::deserialize(deserializer)?.trim().parse();
            wei.map(Self).map_err(|_| de::Error::custom("expected a whole number of wei below 2^128, as a string"))
        } else {
            u128::deserialize(deserializer).map(Self)
        }
    }
}
