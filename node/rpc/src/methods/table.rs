//! The table of methods. Dispatch and `rpc.discover` both read it, so the document cannot drift from what is served.

use serde_json::{Value, json};
use sherd_primitives::{FastMap, Form};

use crate::chain::Chain;
use crate::envelope::{Answer, reply};
use crate::ethereum::Subscriptions;
use crate::fault::{Fault, code};
use crate::params::Params;
use crate::{ethereum, page, proofs, sherd, zilliqa};

/// Each API's tables of methods.
const FAMILIES: &[&[&[Method]]] =
    &[zilliqa::METHODS, ethereum::METHODS, page::METHODS, &[sherd::METHODS, proofs::METHODS, &[DISCOVER]]];

const DISCOVER: Method = Method {
    name: "rpc.discover",
    summary: "This OpenRPC document.",
    params: &[],
    result: "object",
    run: Run::Blocking(|_, _| reply(document())),
};

pub(crate) type Query = fn(&Chain, &Params) -> Answer;
pub(crate) type Change = fn(&mut Subscriptions, &Params) -> Answer;

/// Where and how a method runs.
#[derive(Clone, Copy)]
pub(crate) enum Run {
    /// It reads a little memory, so it runs on the connection's own task.
    Instant(Query),
    /// It may wait for the disk or the node, so it runs on a reader thread.
    Blocking(Query),
    /// Blocking with parameters that pass the test, and otherwise instant.
    BlockingIf(fn(&Params) -> bool, Query),
    /// It offers a transfer, along with all others in its batch.
    Submit(Form),
    /// It changes a WebSocket's subscriptions.
    Subscription(Change),
}

pub(crate) struct Method {
    pub(crate) name: &'static str,
    pub(crate) summary: &'static str,
    pub(crate) params: &'static [Param],
    /// The JSON types that the result may have, with `|` between them.
    pub(crate) result: &'static str,
    pub(crate) run: Run,
}

pub(crate) struct Param {
    pub(crate) name: &'static str,
    /// JSON types, as in [`Method::result`].
    types: &'static str,
    description: &'static str,
    required: bool,
}

impl Param {
    pub(crate) const ADDRESS: Self = Self::new("address", "string", "Hex in any case, with or without 0x, or bech32.");
    pub(crate) const ID: Self = Self::new("id", "string", "A transfer's id: 64 hex digits, with or without 0x.");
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

fn all() -> impl Iterator<Item = &'static Method> {
    FAMILIES.iter().copied().flatten().copied().flatten()
}

/// The methods by name.
pub(crate) struct Methods(FastMap<&'static str, &'static Method>);

impl Methods {
    pub(crate) fn new() -> Self {
        Self(all().map(|method| (method.name, method)).collect())
    }

    pub(crate) fn find(&self, name: &str) -> Result<&'static Method, Fault> {
        self.0.get(name).copied().ok_or_else(|| Fault::new(code::NO_METHOD, why_missing(name)))
    }
}

fn why_missing(name: &str) -> String {
    if let Some(method) = all().find(|method| method.name.eq_ignore_ascii_case(name.trim())) {
        format!("method not found: the name is spelled {}", method.name)
    } else if name.contains("Contract") || name == "GetStateProof" {
        "contracts are not supported: this chain carries plain transfers only".into()
    } else if name == "eth_sendTransaction" || name.starts_with("eth_sign") || name.starts_with("personal_") {
        "a node holds no keys: sign in a wallet, and call eth_sendRawTransaction".into()
    } else {
        "method not found: rpc.discover lists those that exist".into()
    }
}

fn document() -> Value {
    let schema = |types: &str| json!({ "type": types.split('|').collect::<Vec<_>>() });
    let param = |param: &Param| {
        let Param { name, types, description, required } = param;
        json!({ "name": name, "description": description, "required": required, "schema": schema(types) })
    };
    let method = |method: &Method| {
        json!({
            "name": method.name,
            "summary": method.summary,
            "paramStructure": "by-position",
            "params": method.params.iter().map(param).collect::<Value>(),
            "result": { "name": "result", "schema": schema(method.result) },
        })
    };
    json!({
        "openrpc": "1.3.2",
        "info": { "title": "sherd", "version": env!("CARGO_PKG_VERSION") },
        "methods": all().map(method).collect::<Value>(),
    })
}
