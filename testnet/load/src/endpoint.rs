//! Questions for the endpoint under load. Each is asked again while the node is busy or restarting.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use alloy_primitives::U256;
use anyhow::Context;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize};
use sherd_client::{Batch, Call, Fault, Rpc, RpcError, RpcFailure, parse_quantity};
use sherd_primitives::{Address, Amount, Hash, PeerId};

const RETRY_PAUSE: Duration = Duration::from_millis(50);
pub(crate) const READS_PER_REQUEST: usize = 100;

/// The part of `sherd_status` that a run needs.
#[derive(Deserialize)]
pub(crate) struct Status {
    pub(crate) peer_id: PeerId,
    pub(crate) consensus: Option<String>,
    pub(crate) endorsement: Option<String>,
    pub(crate) rules: Option<u64>,
    pub(crate) miner: Miner,
    pub(crate) height: u64,
    pub(crate) epoch: u64,
    pub(crate) total_transfers: u64,
    pub(crate) view_changes: u64,
    pub(crate) bytes_in: u64,
    pub(crate) bytes_out: u64,
    pub(crate) pot: Amount,
    pub(crate) supply: Amount,
}

impl Status {
    /// A Raft network has neither shards nor views.
    pub(crate) fn has_shards(&self) -> bool {
        self.consensus.as_deref() != Some("raft")
    }
}

#[derive(Deserialize)]
pub(crate) struct Miner {
    pub(crate) reward_to: Address,
}

/// A number in Ethereum's hex.
pub(crate) struct Quantity<T>(pub(crate) T);

impl<'de, T: TryFrom<u128>> Deserialize<'de> for Quantity<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_quantity(&String::deserialize(deserializer)?).map(Self).ok_or(de::Error::custom("expected a hex number"))
    }
}

/// Whether a refusal is worth a retry. Endpoints share no code for that, so their words must tell.
pub(crate) fn is_busy(fault: &Fault) -> bool {
    let message = fault.message.to_lowercase();
    ["try again", "full", "busy", "too many", "rate limit"].iter().any(|words| message.contains(words))
}

/// Whether a node turned a whole request away for lack of room.
pub(crate) fn is_overloaded(error: &RpcError) -> bool {
    matches!(error.failure, RpcFailure::Status(429 | 503)) || error.fault().is_some_and(is_busy)
}

pub(crate) struct Endpoint {
    pub(crate) rpc: Rpc,
    pub(crate) patience: Duration,
    pub(crate) is_sherd: bool,
    away: AtomicBool,
    outages: AtomicU64,
}

impl Endpoint {
    /// Fails at once if nothing answers, since that is more likely a wrong URL than a restart.
    pub(crate) fn open(rpc: Rpc, patience: Duration) -> anyhow::Result<Self> {
        let is_sherd = match rpc.call::<Status>("sherd_status", [(); 0]) {
            Ok(_) => true,
            Err(error) if error.fault().is_some() => false,
            Err(error) => return Err(error.into()),
        };
        Ok(Self { rpc, patience, is_sherd, away: false.into(), outages: 0.into() })
    }

    /// Repeats `request` until the node answers it, or patience runs out.
    pub(crate) fn with_retries<T>(&self, mut request: impl FnMut(&Rpc) -> Result<T, RpcError>) -> Result<T, RpcError> {
        let start = Instant::now();
        loop {
            let outcome = request(&self.rpc);
            let failure = outcome.as_ref().err();
            let away = failure
                .is_some_and(|error| matches!(error.failure, RpcFailure::Unreachable { .. } | RpcFailure::Timeout));
            if self.away.swap(away, Relaxed) != away && away {
                self.outages.fetch_add(1, Relaxed);
            }
            if !(away || failure.is_some_and(is_overloaded)) || start.elapsed() > self.patience {
                return outcome;
            }
            thread::sleep(RETRY_PAUSE);
        }
    }

    /// How often the node stopped answering.
    pub(crate) fn outages(&self) -> u64 {
        self.outages.load(Relaxed)
    }

    pub(crate) fn call<T: DeserializeOwned>(&self, method: &'static str, params: impl Serialize) -> anyhow::Result<T> {
        let call = Call::new(method, params);
        self.with_retries(|rpc| rpc.send(&call)).context(method)
    }

    /// `None` if the endpoint refuses the method, which takes no parameters.
    pub(crate) fn call_if_served<T: DeserializeOwned>(&self, method: &'static str) -> anyhow::Result<Option<T>> {
        match self.with_retries(|rpc| rpc.call(method, [(); 0])) {
            Err(error) if error.fault().is_some() => Ok(None),
            outcome => outcome.context(method),
        }
    }

    pub(crate) fn number<T: TryFrom<u128>>(&self, method: &'static str, params: impl Serialize) -> anyhow::Result<T> {
        self.call(method, params).map(|Quantity(number)| number)
    }

    /// `None` if the endpoint is not sherd's.
    pub(crate) fn status(&self) -> anyhow::Result<Option<Status>> {
        self.is_sherd.then(|| self.call("sherd_status", ())).transpose()
    }

    pub(crate) fn nonces(&self, accounts: &[Address]) -> anyhow::Result<Vec<u64>> {
        self.read_each("eth_getTransactionCount", accounts)
    }

    pub(crate) fn balances(&self, accounts: &[Address]) -> anyhow::Result<Vec<u128>> {
        self.read_each("eth_getBalance", accounts)
    }

    pub(crate) fn storage(&self, contract: Address, slots: &[U256]) -> anyhow::Result<Vec<U256>> {
        let words = self.ask_each("eth_getStorageAt", slots, |slot| (contract, Hash(slot.to_be_bytes()), "latest"))?;
        Ok(words.into_iter().map(|Hash(word)| U256::from_be_bytes(word)).collect())
    }

    fn read_each<T: TryFrom<u128>>(&self, method: &'static str, accounts: &[Address]) -> anyhow::Result<Vec<T>> {
        let numbers = self.ask_each(method, accounts, |account| (*account, "latest"))?;
        Ok(numbers.into_iter().map(|Quantity(number)| number).collect())
    }

    fn ask_each<K, P: Serialize, T: DeserializeOwned>(
        &self,
        method: &'static str,
        keys: &[K],
        params: impl Fn(&K) -> P,
    ) -> anyhow::Result<Vec<T>> {
        let mut answers = Vec::with_capacity(keys.len());
        for keys in keys.chunks(READS_PER_REQUEST) {
            let batch = Batch::new(&keys.iter().map(|key| Call::new(method, params(key))).collect::<Vec<_>>());
            for outcome in self.with_retries(|rpc| rpc.batch(&batch)).context(method)? {
                answers.push(outcome.context(method)?);
            }
        }
        Ok(answers)
    }
}
