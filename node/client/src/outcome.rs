//! How a final call ended. A contract chooses some of this, so all of it is made safe to print as it is read.

use std::fmt::{self, Display};

use serde::{Deserialize, Deserializer, Serialize, de};
use sherd_primitives::{Address, Hash};

use crate::printable;

/// The `call` of a final transfer's status.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallOutcome {
    /// Unless it succeeded, it paid its fee and did nothing else.
    pub outcome: Ending,
    /// Why it did not succeed.
    #[serde(default, deserialize_with = "words")]
    pub reason: Option<String>,
    /// What it reverted with.
    pub revert_data: Option<Hex>,
    /// The gas that it paid for.
    pub gas_used: u64,
    /// The gas that it declared.
    pub gas_limit: u64,
    /// The contract that it deployed.
    pub created: Option<Address>,
    /// Its first logs.
    pub logs: Vec<Log>,
    /// How many it has in all.
    pub log_count: usize,
}

/// The ways in which a call ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    /// It took effect.
    Succeeded,
    /// The contract refused it.
    Reverted,
    /// It could not go on, as when its gas ran out.
    Failed,
}

/// An event of a contract.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Log {
    /// The contract.
    pub address: Address,
    /// Its indexed words.
    pub topics: Vec<Hash>,
    /// The rest.
    pub data: Hex,
}

/// Bytes in `0x` hex.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Hex(String);

impl<'de> Deserialize<'de> for Hex {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = const_hex::decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        Ok(Self(const_hex::encode_prefixed(bytes)))
    }
}

impl Display for Hex {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

fn words<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.as_deref().map(printable))
}

impl CallOutcome {
    /// What went wrong, in words that follow "the call", or `None` if it succeeded.
    pub fn failure(&self) -> Option<String> {
        match (self.outcome, &self.reason) {
            (Ending::Succeeded, _) => None,
            // The quotes show which words are the contract's.
            (Ending::Reverted, Some(reason)) => Some(format!("reverted: {reason:?}")),
            (Ending::Reverted, None) => Some("reverted".to_owned()),
            (Ending::Failed, Some(reason)) => Some(format!("failed: {reason}")),
            (Ending::Failed, None) => Some("failed".to_owned()),
        }
    }
}
