//! The table of methods. Dispatch and `rpc.discover` both read it, so the document cannot drift from what is served.

use serde_json::{Value, json};
use sherd_primitives::FastMap;

use super::definition::{Method, Run};
use super::{ethereum, sherd, zilliqa};
use crate::jsonrpc::{Param, RpcError, code, reply};

/// Each API's tables of methods.
const FAMILIES: &[&[&[Method]]] = &[zilliqa::METHODS, ethereum::METHODS, sherd::METHODS, &[&[DISCOVER]]];

const DISCOVER: Method = Method {
    name: "rpc.discover",
    summary: "This OpenRPC document.",
    params: &[],
    result: "object",
    run: Run::Blocking(|_, _| reply(document())),
};

fn all() -> impl Iterator<Item = &'static Method> {
    FAMILIES.iter().copied().flatten().copied().flatten()
}

/// The methods by name.
pub(crate) struct Methods(FastMap<&'static str, &'static Method>);

impl Methods {
    pub(crate) fn new() -> Self {
        Self(all().map(|method| (method.name, method)).collect())
    }

    pub(crate) fn find(&self, name: &str) -> Result<&'static Method, RpcError> {
        self.0.get(name).copied().ok_or_else(|| RpcError::new(code::NO_METHOD, why_missing(name)))
    }
}

fn why_missing(name: &str) -> String {
    if let Some(method) = all().find(|method| method.name.eq_ignore_ascii_case(name.trim())) {
        format!("method not found: the name is spelled {}", method.name)
    } else if name == "eth_getProof" || name == "GetStateProof" {
        "this chain's state tree has proofs of its own: call sherd_getProof".into()
    } else if name.contains("Contract") {
        "Scilla contracts are not supported: this chain runs Ethereum's, through eth_call and eth_getCode".into()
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
