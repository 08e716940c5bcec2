//! What to load, and how.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use sherd_client::Rpc;
use sherd_primitives::{AccountKey, Form};

/// The network under load.
pub struct Target {
    /// Where transfers are sent: a sherd node, or any endpoint with Ethereum's methods.
    pub rpc: Rpc,
    /// Pays for the run, from the richer of its two addresses.
    pub funder: AccountKey,
    /// The network's running nodes, if they are on this machine.
    pub nodes: Vec<Node>,
}

/// A running node on this machine.
pub struct Node {
    /// What the report calls it.
    pub name: String,
    /// Its process.
    pub pid: u32,
    /// Its own endpoint.
    pub rpc: Rpc,
}

/// Who is paid.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Recipients {
    /// Each transfer makes a new account.
    Fresh,
    /// All pay one account.
    Hot,
    /// They pay this many accounts in turn. These are made before the clock starts, and later runs use them again.
    Existing(usize),
}

/// A function of the run's own contract.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CallLoad {
    /// Moves a token, and logs it.
    Transfer,
    /// Trades with one pool, whose reserves every call changes.
    Swap,
    /// Hashes a word 1,000 times.
    Compute,
}

/// The shape of a run. Every count but `slots` and `loops` is at least 1.
#[derive(Debug, Clone, Serialize)]
pub struct Options {
    /// How many transfers to time.
    pub transfers: usize,
    /// How many accounts send them, in turn.
    pub senders: usize,
    /// How they are signed.
    pub form: Form,
    /// Who is paid.
    pub recipients: Recipients,
    /// Time calls in place of plain transfers.
    pub call: Option<CallLoad>,
    /// How many storage slots the contract is given before the clock starts.
    pub slots: usize,
    /// The most endless loops to send while the clock runs.
    pub loops: usize,
    /// Transfers in one request.
    pub batch: usize,
    /// Requests under way at once.
    pub connections: usize,
    /// The most transfers that are sent and not yet final, if there is a limit.
    pub window: Option<usize>,
    /// Transfers offered each second, retries included. Without it, only the window holds them back.
    pub rate: Option<u32>,
    /// Time each request from when it was due until it is final, in place of the whole.
    pub latency: bool,
    /// Reads of a balance or a nonce to time each second, while latency is measured.
    pub reads: Option<u32>,
    /// How long the endpoint may be away, or make nothing final, before the run fails.
    #[serde(skip)]
    pub patience: Duration,
    /// A file that gains the id of every transfer that the endpoint acknowledges.
    #[serde(skip)]
    pub record: Option<PathBuf>,
}
