//! JSON-RPC errors. Each message names the cause, and the fix where there is one.

use serde::Serialize;
use sherd_contracts::{CallError, Unreadable};
use sherd_core::StoreError;
use sherd_node::Unavailable;

/// The codes of JSON-RPC itself, of Ethereum's EIP-1474, and of Zilliqa.
pub(crate) mod code {
    pub(crate) const PARSE: i32 = -32700;
    pub(crate) const INVALID_REQUEST: i32 = -32600;
    pub(crate) const NO_METHOD: i32 = -32601;
    pub(crate) const INVALID_PARAMS: i32 = -32602;
    pub(crate) const INTERNAL: i32 = -32603;

    pub(crate) const REVERTED: i32 = 3;
    pub(crate) const REFUSED: i32 = -32000;
    pub(crate) const UNAVAILABLE: i32 = -32002;
    pub(crate) const LIMIT: i32 = -32005;

    pub(crate) const MISCELLANEOUS: i32 = -1;
    pub(crate) const ADDRESS: i32 = -5;
    pub(crate) const PARAMETER: i32 = -8;
    pub(crate) const NOT_FOUND: i32 = -20;
    pub(crate) const UNVERIFIED: i32 = -26;
    pub(crate) const STARTING: i32 = -28;

    /// Never sent: see `Chain::require_worker`.
    pub(crate) const NEEDS_WORKER: i32 = i32::MIN;
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct RpcError {
    pub(crate) code: i32,
    pub(crate) message: String,
    /// What a call reverted with, in hex.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) data: Option<String>,
}

impl RpcError {
    /// About what it adds to a reply.
    pub(crate) fn bytes(&self) -> usize {
        self.message.len() + self.data.as_ref().map_or(0, String::len)
    }

    pub(crate) fn new(code: i32, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), data: None }
    }

    pub(crate) fn request(message: impl ToString) -> Self {
        Self::new(code::INVALID_REQUEST, message)
    }

    pub(crate) fn params(message: impl ToString) -> Self {
        Self::new(code::INVALID_PARAMS, message)
    }

    pub(crate) fn limit(message: impl ToString) -> Self {
        Self::new(code::LIMIT, message)
    }

    /// The thing asked for exists, and this node cannot give it.
    pub(crate) fn unavailable(message: impl ToString) -> Self {
        Self::new(code::UNAVAILABLE, message)
    }
}

impl From<StoreError> for RpcError {
    fn from(error: StoreError) -> Self {
        // The cause may name files, which are the operator's business only.
        tracing::warn!("an RPC query failed: {error}");
        Self::new(code::INTERNAL, "the node cannot read its database; ask another node")
    }
}

impl From<Unreadable> for RpcError {
    fn from(error: Unreadable) -> Self {
        Self::unavailable(error)
    }
}

impl From<CallError> for RpcError {
    fn from(error: CallError) -> Self {
        match &error {
            CallError::Reverted(data) => {
                Self { data: Some(const_hex::encode_prefixed(data)), ..Self::new(code::REVERTED, &error) }
            }
            CallError::Failed(_) | CallError::NeedsMoreGas(_) => Self::new(code::REFUSED, error),
            CallError::Unreadable(_) => Self::unavailable(error),
            CallError::TraceTooLarge(_) => Self::limit(error),
        }
    }
}

impl From<Unavailable> for RpcError {
    fn from(error: Unavailable) -> Self {
        Self::unavailable(error)
    }
}
