//! JSON-RPC requests, encoded apart from sending so that a load generator can prepare them before its clock starts.

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use sherd_primitives::{Signed, Transfer, ZilliqaTransfer};

/// A method and its parameters.
#[derive(Debug, Clone)]
pub struct Call {
    method: &'static str,
    params: Box<RawValue>,
}

#[derive(Serialize)]
struct Request<'a> {
    jsonrpc: &'static str,
    id: usize,
    method: &'static str,
    #[serde(skip_serializing_if = "is_null")]
    params: &'a RawValue,
}

fn is_null(params: &&RawValue) -> bool {
    params.get() == "null"
}

/// What a sender asks of the entry node, beside the transfer.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SubmitOptions {
    /// A price far above the minimum is meant.
    pub allow_high_fee: bool,
    /// The transfer must be a new payment, and neither a repeat nor a replacement.
    pub require_free_nonce: bool,
}

impl Call {
    /// `params` is an array or a tuple, or `()` for none.
    pub fn new(method: &'static str, params: impl Serialize) -> Self {
        Self { method, params: to_raw_value(&params).expect("parameters are plain data") }
    }

    /// Submits a transfer in Zilliqa's form.
    pub fn zilliqa(transfer: &ZilliqaTransfer) -> Self {
        Self::new("CreateTransaction", [transfer])
    }

    /// Submits a raw Ethereum transaction.
    pub fn ethereum(raw: &[u8]) -> Self {
        Self::new("eth_sendRawTransaction", [const_hex::encode_prefixed(raw)])
    }

    /// Submits a transfer through the API of its form.
    pub fn submit(transfer: &Transfer) -> Self {
        match transfer.details().signed {
            Signed::Zilliqa(signed) => Self::zilliqa(&signed),
            Signed::Ethereum(signed) => Self::ethereum(&signed.raw),
        }
    }

    /// The same, with options.
    pub fn submit_with(transfer: &Transfer, options: SubmitOptions) -> Self {
        match transfer.details().signed {
            Signed::Zilliqa(signed) => Self::new("CreateTransaction", (signed, options)),
            Signed::Ethereum(signed) => {
                Self::new("eth_sendRawTransaction", (const_hex::encode_prefixed(signed.raw), options))
            }
        }
    }

    fn request(&self, id: usize) -> Request<'_> {
        Request { jsonrpc: "2.0", id, method: self.method, params: &self.params }
    }

    /// The HTTP body that makes this call alone.
    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(&self.request(0)).expect("a request is plain data")
    }
}

/// Calls encoded as one HTTP body. Each has its position for its id.
#[derive(Debug, Clone)]
pub struct Batch {
    pub(crate) body: Vec<u8>,
    len: usize,
}

impl Batch {
    /// Encodes `calls`.
    pub fn new(calls: &[Call]) -> Self {
        let requests: Vec<_> = calls.iter().enumerate().map(|(id, call)| call.request(id)).collect();
        Self { body: serde_json::to_vec(&requests).expect("requests are plain data"), len: calls.len() }
    }

    /// How many calls it holds.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}
