//! How Ethereum's methods name a block.

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use sherd_consensus::Height;
use sherd_directory::{FinalBlock, Ledger};
use sherd_primitives::Hash;

use crate::chain::Chain;
use crate::jsonrpc::{Number, Param, RpcError, code};

pub(super) const BLOCK: Param = Param::new(
    "block",
    "string|integer|object",
    "A height, a block hash, or latest, safe, finalized, pending or earliest.",
);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Tag {
    #[default]
    Latest,
    /// The latest block, but a nonce also counts the pool.
    Pending,
    Height(Height),
    Hash(Hash),
}

impl Tag {
    fn read(value: &Value) -> Option<Self> {
        match value {
            Value::Number(height) => height.as_u64().map(Self::Height),
            // EIP-1898.
            Value::Object(fields) => Self::read(fields.get("blockHash").or(fields.get("blockNumber"))?),
            Value::String(text) => match text.trim().to_ascii_lowercase().as_str() {
                "latest" | "safe" | "finalized" => Some(Self::Latest),
                "pending" => Some(Self::Pending),
                "earliest" => Some(Self::Height(0)),
                text => text.parse().ok().map(Self::Hash).or_else(|| Number::parse(text).map(Self::Height)),
            },
            _ => None,
        }
    }

    /// The block, or `None` if the node knows of no such block.
    pub(super) fn block(self, chain: &Chain) -> Result<Option<FinalBlock>, RpcError> {
        let height = match self {
            Self::Latest | Self::Pending => Some(chain.height()),
            Self::Height(height) => Some(height),
            Self::Hash(hash) => chain.archive().height_of(&hash)?,
        };
        Ok(height.map_or(Ok(None), |height| chain.block(height))?.map(|certified| certified.block))
    }

    /// The state after the block. Only recent ones are kept, on any node.
    pub(super) fn state<'a>(self, chain: &'a Chain) -> Result<&'a Ledger, RpcError> {
        let kept = || (0..=chain.height()).rev().map_while(|height| chain.visible.at(height));
        let state = match self {
            Self::Latest | Self::Pending => Some(chain.latest()),
            Self::Height(height) if height > chain.height() => {
                let message = format!("header not found: the latest block is {}", chain.height());
                return Err(RpcError::new(code::REFUSED, message));
            }
            Self::Height(height) => chain.visible.at(height),
            Self::Hash(hash) => kept().find(|ledger| ledger.hash() == hash),
        };
        state.ok_or_else(|| {
            let oldest = kept().last().map_or(chain.height(), Ledger::height);
            RpcError::unavailable(format!("the state at that block is not kept; ask for block {oldest} or later"))
        })
    }
}

impl<'de> Deserialize<'de> for Tag {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let expected = || de::Error::custom("expected a height, a block hash, or a tag such as latest");
        Self::read(&Value::deserialize(deserializer)?).ok_or_else(expected)
    }
}
