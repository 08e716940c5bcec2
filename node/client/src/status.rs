//! Where a transfer is. Only the node's word that it is in a final block counts, and a final call may have failed.

use std::fmt::Display;
use std::str::FromStr;
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Deserializer, Serialize, de};
use sherd_primitives::{Address, Amount, Hash};

use crate::{CallOutcome, Rpc, RpcError, printable};

/// Zilliqa's error code for an id that the node does not know.
const NOT_FOUND: i64 = -20;
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// One question gets the time that is left, within these bounds.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(10);

/// How far a transfer has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// It may still become final.
    Pending,
    /// It is in a final block.
    Final,
    /// The node gave it up, and it cost nothing.
    Dropped,
}

/// What a node knows of a transfer of either form.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TransferStatus {
    /// How far it has come.
    pub stage: Stage,
    /// Why it is there, in words that are safe to print.
    pub reason: String,
    /// Whether that reason is a stalled shard or a halted chain.
    pub is_delayed: bool,
    /// The final block that holds it.
    pub height: Option<u64>,
    /// Who pays.
    pub sender: Address,
    /// Who is paid.
    pub recipient: Address,
    /// What was signed, if the node adds it to Zilliqa's fields.
    pub terms: Option<Terms>,
    /// How it ended, if it is a final call.
    pub call: Option<CallOutcome>,
}

/// A transfer's exact amounts and its nonce.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub struct Terms {
    /// What is paid.
    #[serde(rename = "amountWei")]
    pub amount: Amount,
    /// What it costs once it is final.
    #[serde(rename = "feeWei")]
    pub fee: Amount,
    /// The nonce as its own form counts it.
    #[serde(rename = "signedNonce")]
    pub nonce: u64,
}

/// A transfer that did not become final while we waited.
#[derive(Debug, thiserror::Error)]
pub enum WaitError {
    /// With the reason.
    #[error("was dropped: {0}")]
    Dropped(String),
    /// With the last thing that we learned. It may still become final.
    #[error("is not final yet: {0}")]
    TimedOut(String),
}

/// The result of `GetTransactionStatus`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    modification_state: u8,
    status: u8,
    /// Not in Zilliqa's API, whose codes have no room for some causes.
    reason: String,
    problem: Option<String>,
    #[serde(deserialize_with = "from_text")]
    epoch_updated: u64,
    sender_addr: Address,
    to_addr: Address,
    call: Option<CallOutcome>,
    #[serde(flatten)]
    terms: Option<Terms>,
}

fn from_text<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(deserializer: D) -> Result<T, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
}

impl From<Reply> for TransferStatus {
    fn from(reply: Reply) -> Self {
        let stage = match (reply.modification_state, reply.status) {
            (2, 3) => Stage::Final,
            (2, _) => Stage::Dropped,
            _ => Stage::Pending,
        };
        Self {
            stage,
            reason: printable(&reply.reason),
            is_delayed: reply.problem.is_some(),
            height: (stage == Stage::Final).then_some(reply.epoch_updated),
            sender: reply.sender_addr,
            recipient: reply.to_addr,
            terms: reply.terms,
            call: reply.call,
        }
    }
}

impl Rpc {
    /// Where a transfer is, or `None` if the node does not know it.
    pub fn transfer_status(&self, id: Hash) -> Result<Option<TransferStatus>, RpcError> {
        match self.call::<Reply>("GetTransactionStatus", [const_hex::encode(id.0)]) {
            Ok(reply) => Ok(Some(reply.into())),
            Err(error) if error.fault().is_some_and(|fault| fault.code == NOT_FOUND) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Asks until the transfer is final or dropped. It outlasts a failing node, which keeps its transfers over a restart.
    pub fn wait_until_final(&self, id: Hash, timeout: Duration) -> Result<TransferStatus, WaitError> {
        self.follow_until_final(id, timeout, |_| ())
    }

    /// The same, showing each answer to `on_pending` while the transfer is pending.
    pub fn follow_until_final(
        &self,
        id: Hash,
        timeout: Duration,
        mut on_pending: impl FnMut(&TransferStatus),
    ) -> Result<TransferStatus, WaitError> {
        let start = Instant::now();
        let left = || timeout.saturating_sub(start.elapsed());
        loop {
            let rpc = self.with_timeout(left().clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT));
            let last_news = match rpc.transfer_status(id) {
                Ok(Some(status)) => match status.stage {
                    Stage::Final => return Ok(status),
                    Stage::Dropped => return Err(WaitError::Dropped(status.reason)),
                    Stage::Pending => {
                        on_pending(&status);
                        status.reason
                    }
                },
                Ok(None) => "the node does not know it".to_owned(),
                Err(error) => error.to_string(),
            };
            if left().is_zero() {
                return Err(WaitError::TimedOut(last_news));
            }
            // Pausing for a tenth of the time so far adds at most a tenth to the wait.
            thread::sleep((start.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE).min(left()));
        }
    }
}
