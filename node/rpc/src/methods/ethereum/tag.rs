//! How Ethereum's methods name a block.

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use sherd_consensus::Height;
use sherd_directory::FinalBlock;
use sherd_primitives::{Account, Address, Hash};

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

    /// The height of a block that must exist. Only a hash has to wait for the disk.
    pub(super) fn height(self, chain: &Chain) -> Result<Height, RpcError> {
        let height = match self {
            Self::Latest | Self::Pending => chain.height(),
            Self::Height(height) => height,
            Self::Hash(hash) => match chain.archive().height_of(&hash)? {
                Some(height) => height,
                None if chain.visible.lookup && chain.gap().is_none() => {
                    return Err(RpcError::new(code::REFUSED, format!("header for hash not found: {hash}")));
                }
                None => return Err(chain.not_kept(format_args!("a block with hash {hash}"))),
            },
        };
        if height > chain.height() {
            let message = format!("header not found: the latest block is {}", chain.height());
            return Err(RpcError::new(code::REFUSED, message));
        }
        Ok(height)
    }

    /// An account after the block. Only the latest can be read without waiting for the disk.
    pub(super) fn account(self, chain: &Chain, address: Address) -> Result<Account, RpcError> {
        match self {
            Self::Latest | Self::Pending => Ok(chain.latest().account(&address)),
            _ => chain.account_at(address, self.height(chain)?),
        }
    }
}

impl<'de> Deserialize<'de> for Tag {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let expected = || de::Error::custom("expected a height, a block hash, or a tag such as latest");
        Self::read(&Value::deserialize(deserializer)?).ok_or_else(expected)
    }
}
