//! The JSON object that `CreateTransaction` takes, for the client that writes it and the node that reads it.

use std::borrow::Cow;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::ZilliqaTransfer;
use crate::fixed_bytes::parse_hex;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "the fields of a transfer")]
struct Request<'a> {
    version: u32,
    nonce: u64,
    #[serde(borrow)]
    to_addr: Cow<'a, str>,
    #[serde(borrow)]
    amount: Cow<'a, str>,
    #[serde(borrow)]
    pub_key: Cow<'a, str>,
    #[serde(borrow)]
    gas_price: Cow<'a, str>,
    #[serde(borrow)]
    gas_limit: Cow<'a, str>,
    /// Empty from zilliqa-js and null from pyzil, as is `data`.
    code: Option<String>,
    data: Option<String>,
    #[serde(borrow)]
    signature: Cow<'a, str>,
    /// Not signed, and meaningful for contract calls only.
    priority: Option<bool>,
}

impl Serialize for ZilliqaTransfer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let request = Request {
            version: self.version,
            nonce: self.nonce,
            to_addr: self.to.to_zilliqa_checksum().into(),
            amount: self.amount_qa.to_string().into(),
            pub_key: const_hex::encode(self.public_key).into(),
            gas_price: self.gas_price_qa.to_string().into(),
            gas_limit: self.gas_limit.to_string().into(),
            code: Some(self.code.clone()),
            data: Some(self.data.clone()),
            signature: const_hex::encode(self.signature).into(),
            priority: Some(false),
        };
        request.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ZilliqaTransfer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let request = Request::deserialize(deserializer)?;
        Ok(Self {
            version: request.version,
            nonce: request.nonce,
            to: field("toAddr", request.to_addr.parse())?,
            amount_qa: number("amount", &request.amount)?,
            gas_price_qa: number("gasPrice", &request.gas_price)?,
            gas_limit: number("gasLimit", &request.gas_limit)?,
            code: request.code.unwrap_or_default(),
            data: request.data.unwrap_or_default(),
            public_key: field("pubKey", parse_hex(&request.pub_key))?,
            signature: field("signature", parse_hex(&request.signature))?,
        })
    }
}

fn field<T, E: de::Error>(name: &str, parsed: Result<T, impl std::fmt::Display>) -> Result<T, E> {
    parsed.map_err(|error| E::custom(format_args!("{name}: {error}")))
}

fn number<T: FromStr, E: de::Error>(name: &str, text: &str) -> Result<T, E> {
    let bits = 8 * size_of::<T>();
    field(name, text.trim().parse().map_err(|_| format!("expected a whole decimal number below 2^{bits}")))
}
