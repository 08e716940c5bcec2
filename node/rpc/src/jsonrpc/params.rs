//! A call's parameters. They go by position, and surplus ones are ignored because zilliqa-js sends some.

use std::fmt::Display;

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;
use sherd_primitives::Address;

use crate::envelope::Text;
use crate::fault::Fault;
use crate::methods::Method;

pub(crate) struct Params<'a> {
    method: &'static Method,
    values: Vec<&'a RawValue>,
}

impl<'a> Params<'a> {
    pub(crate) fn parse(method: &'static Method, params: &'a RawValue) -> Result<Self, Fault> {
        let values: Option<Vec<_>> =
            serde_json::from_str(params.get()).map_err(|_| Fault::params("params must be an array, in order"))?;
        Ok(Self { method, values: values.unwrap_or_default() })
    }

    /// The parameter at `index`, unless it is absent or null.
    pub(crate) fn optional<T: Deserialize<'a>>(&self, index: usize) -> Result<Option<T>, Fault> {
        let Some(value) = self.values.get(index) else { return Ok(None) };
        serde_json::from_str(value.get()).map_err(|error| {
            let text = error.to_string();
            // The position is within the parameter, and would mislead.
            self.invalid(index, text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause))
        })
    }

    pub(crate) fn required<T: Deserialize<'a>>(&self, index: usize) -> Result<T, Fault> {
        self.optional(index)?.ok_or_else(|| self.invalid(index, "it is missing"))
    }

    /// An address in any spelling. Capitals are not tested, since a mistyped query costs nothing.
    pub(crate) fn address(&self, index: usize) -> Result<Address, Fault> {
        Address::parse_lenient(&self.required::<Text>(index)?.0).map_err(|error| self.invalid(index, error))
    }

    pub(crate) fn invalid(&self, index: usize, cause: impl Display) -> Fault {
        Fault::params(format!("parameter {} ({}): {cause}", index + 1, self.method.params[index].name))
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
