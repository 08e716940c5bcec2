//! A call's parameters. They go by position, and surplus ones are ignored because zilliqa-js sends some.

use std::fmt::Display;

use alloy_primitives::U256;
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;
use sherd_primitives::{Address, Hash};

use super::envelope::Text;
use super::error::RpcError;

/// A parameter as a method declares it.
pub(crate) struct Param {
    pub(crate) name: &'static str,
    /// The JSON types that it may have, with `|` between them.
    pub(crate) types: &'static str,
    pub(crate) description: &'static str,
    pub(crate) required: bool,
}

impl Param {
    pub(crate) const ADDRESS: Self = Self::new("address", "string", "Hex in any case, with or without 0x, or bech32.");
    pub(crate) const ID: Self = Self::new("id", "string", "A transfer's id: 64 hex digits, with or without 0x.");
    pub(crate) const SLOT: Self = Self::new("slot", "string", "A storage key: up to 64 hex digits.");
    pub(crate) const HEIGHT: Self = Self::number("height", "A final block's height.");
    pub(crate) const EPOCH: Self = Self::number("epoch", "An epoch's number.");

    pub(crate) const fn new(name: &'static str, types: &'static str, description: &'static str) -> Self {
        Self { name, types, description, required: true }
    }

    pub(crate) const fn number(name: &'static str, description: &'static str) -> Self {
        Self::new(name, "integer|string", description)
    }

    pub(crate) const fn optional(self) -> Self {
        Self { required: false, ..self }
    }
}

/// The values of one call.
pub(crate) struct Params<'a> {
    declared: &'static [Param],
    values: Vec<&'a RawValue>,
}

impl<'a> Params<'a> {
    pub(crate) fn parse(declared: &'static [Param], params: &'a RawValue) -> Result<Self, RpcError> {
        let values: Option<Vec<_>> =
            serde_json::from_str(params.get()).map_err(|_| RpcError::params("params must be an array, in order"))?;
        Ok(Self { declared, values: values.unwrap_or_default() })
    }

    /// The parameter at `index`, unless it is absent or null.
    pub(crate) fn optional<T: Deserialize<'a>>(&self, index: usize) -> Result<Option<T>, RpcError> {
        let Some(value) = self.values.get(index) else { return Ok(None) };
        serde_json::from_str(value.get()).map_err(|error| {
            let text = error.to_string();
            // The position is within the parameter, and would mislead.
            self.invalid(index, text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause))
        })
    }

    pub(crate) fn required<T: Deserialize<'a>>(&self, index: usize) -> Result<T, RpcError> {
        self.optional(index)?.ok_or_else(|| self.invalid(index, "it is missing"))
    }

    /// An address in any spelling. Capitals are not tested, since a mistyped query costs nothing.
    pub(crate) fn address(&self, index: usize) -> Result<Address, RpcError> {
        Address::parse_lenient(&self.required::<Text>(index)?.0).map_err(|error| self.invalid(index, error))
    }

    /// A storage key, whose leading zeros may be left out.
    pub(crate) fn slot(&self, index: usize) -> Result<Option<Hash>, RpcError> {
        let Some(Text(text)) = self.optional(index)? else { return Ok(None) };
        let digits = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")).unwrap_or(&text);
        let is_hex = digits.len() <= 64 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        let key = U256::from_str_radix(digits, 16).ok().filter(|_| is_hex);
        key.map(|key| Some(Hash(key.to_be_bytes()))).ok_or_else(|| self.invalid(index, "expected up to 64 hex digits"))
    }

    pub(crate) fn invalid(&self, index: usize, cause: impl Display) -> RpcError {
        RpcError::params(format!("parameter {} ({}): {cause}", index + 1, self.declared[index].name))
    }
}

/// A whole number, written as a JSON number, a decimal string or a `0x` hex string.
#[derive(Clone, Copy)]
pub(crate) struct Number(pub(crate) u64);

impl Number {
    pub(crate) fn parse(text: &str) -> Option<u64> {
        let text = text.trim();
        match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => text.parse().ok(),
        }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = <&RawValue>::deserialize(deserializer)?.get();
        let number = Self::parse(written.trim_matches('"'));
        number.map(Self).ok_or_else(|| de::Error::custom("expected a whole number below 2^64"))
    }
}
