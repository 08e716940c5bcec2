//! Hands signed transfers to the endpoint. One that was acknowledged is never sent again: the node answers for it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use sherd_client::{Batch, Call, Fault, Rpc};
use sherd_primitives::Hash;

use crate::endpoint::{Endpoint, is_busy, is_overloaded};
use crate::workload::{Request, Signed};

/// How long refused transfers wait before they are offered again, unless a rate says when.
const REFUSAL_PAUSE: Duration = Duration::from_millis(50);

/// What either API answers to a transfer that it takes.
#[derive(Deserialize)]
#[serde(untagged)]
enum Receipt {
    Ethereum(Hash),
    Zilliqa {
        #[serde(rename = "TranID")]
        id: Hash,
    },
}

/// Transfers that are yet to be taken, encoded once however often they are refused.
struct Unsent {
    indices: Vec<usize>,
    calls: Vec<Call>,
    batch: Batch,
    refused_since: Option<Instant>,
}

impl Unsent {
    fn new(transfers: impl Iterator<Item = (usize, Call)>) -> Self {
        let (indices, calls): (_, Vec<_>) = transfers.unzip();
        Self { indices, batch: Batch::new(&calls), calls, refused_since: None }
    }
}

pub(crate) struct Submitter<'a> {
    pub(crate) endpoint: &'a Endpoint,
    pub(crate) signed: &'a Signed<'a>,
    record: Option<File>,
    next_request: AtomicUsize,
    /// By their first index, one for each thread that waits.
    waiting: Mutex<BTreeMap<usize, Unsent>>,
    offered: AtomicU64,
    refusals: AtomicU64,
    failure: OnceLock<anyhow::Error>,
}

impl<'a> Submitter<'a> {
    pub(crate) fn new(endpoint: &'a Endpoint, signed: &'a Signed, record: Option<&Path>) -> anyhow::Result<Self> {
        let open = |path: &Path| {
            let file = File::options().create(true).append(true).open(path);
            file.with_context(|| format!("cannot write {}", path.display()))
        };
        let record = record.map(open).transpose()?;
        let (next_request, waiting, offered, refusals, failure) = Default::default();
        Ok(Self { endpoint, signed, record, next_request, waiting, offered, refusals, failure })
    }

    /// Transfers sent so far, counting each retry.
    pub(crate) fn offered(&self) -> u64 {
        self.offered.load(Relaxed)
    }

    /// How many of those the endpoint had no room for.
    pub(crate) fn refusals(&self) -> u64 {
        self.refusals.load(Relaxed)
    }

    /// Passes requests to `send` in order, until none is left or the run has failed. Threads may share the work, each
    /// on a connection of its own.
    pub(crate) fn take_requests(&self, mut send: impl FnMut(&Rpc, &Request) -> anyhow::Result<()>) {
        let rpc = self.endpoint.rpc.with_own_connections();
        while let Some(request) = self.signed.requests.get(self.next_request.fetch_add(1, Relaxed)) {
            if let Err(error) = self.check().and_then(|()| send(&rpc, request)) {
                return self.fail(error);
            }
        }
    }

    /// Stops every thread of the run. The first cause is the one reported.
    pub(crate) fn fail(&self, error: anyhow::Error) {
        self.failure.get_or_init(|| error);
    }

    /// The run's failure, if it has failed.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        self.failure.get().map_or(Ok(()), |error| bail!("{error:#}"))
    }

    /// Offers a request's transfers until all are taken. `wait` runs before each offer, with its size and whether it
    /// is a retry.
    ///
    /// After a wait the earliest transfers go, whichever thread waited, as a wallet sends a refused transfer again
    /// before its next. So a request may be finished by another thread, and this one may finish that thread's.
    /// Gives the index of a transfer in the request that it finished.
    pub(crate) fn submit(&self, rpc: &Rpc, request: &Request, wait: impl Fn(usize, bool)) -> anyhow::Result<usize> {
        let mut unsent = Unsent::new(request.indices.clone().zip(self.signed.calls(request)));
        for attempt in 0.. {
            let size = unsent.calls.len();
            self.waiting.lock().insert(unsent.indices[0], unsent);
            wait(size, attempt > 0);
            (_, unsent) = self.waiting.lock().pop_first().expect("each thread takes as many as it leaves");

            let refusals = self.offer(rpc, &unsent.batch)?;
            let busy: Vec<_> = refusals.iter().map(|refusal| refusal.as_ref().filter(|fault| is_busy(fault))).collect();
            let others = unsent.indices.iter().zip(&refusals).zip(&busy).filter(|(_, busy)| busy.is_none());
            self.check_repeats(others.filter_map(|((index, refusal), _)| Some((*index, refusal.clone()?))).collect())?;
            let count = busy.iter().flatten().count();
            self.refusals.fetch_add(count as u64, Relaxed);
            let Some(fault) = busy.iter().flatten().next() else { break };
            if count < busy.len() {
                let all = unsent.indices.into_iter().zip(unsent.calls).zip(&busy);
                unsent = Unsent::new(all.filter_map(|(call, busy)| busy.and(Some(call))));
            }
            let refused_since = *unsent.refused_since.get_or_insert_with(Instant::now);
            ensure!(refused_since.elapsed() < self.endpoint.patience, "the endpoint keeps refusing transfers: {fault}");
            self.check()?;
        }
        Ok(unsent.indices[0])
    }

    /// Sends `batch` once, and gives each call's refusal.
    fn offer(&self, rpc: &Rpc, batch: &Batch) -> anyhow::Result<Vec<Option<Fault>>> {
        let Some(mut record) = self.record.as_ref() else {
            return Ok(self.post::<IgnoredAny>(rpc, batch)?.into_iter().map(Result::err).collect());
        };
        let outcomes = self.post(rpc, batch)?;
        let line = |(Receipt::Ethereum(id) | Receipt::Zilliqa { id }): &Receipt| format!("{id}\n");
        // One write appends all the lines, so threads do not mix theirs.
        let lines: String = outcomes.iter().flatten().map(line).collect();
        record.write_all(lines.as_bytes()).context("cannot record what was acknowledged")?;
        Ok(outcomes.into_iter().map(Result::err).collect())
    }

    fn post<T: serde::de::DeserializeOwned>(&self, rpc: &Rpc, batch: &Batch) -> anyhow::Result<Vec<Result<T, Fault>>> {
        let count = batch.len() as u64;
        Ok(self.endpoint.with_retries(|_| {
            self.offered.fetch_add(count, Relaxed);
            rpc.batch(batch).inspect_err(|error| {
                self.refusals.fetch_add(if is_overloaded(error) { count } else { 0 }, Relaxed);
            })
        })?)
    }

    /// A reply can be lost after its transfers were taken. Their repeats are then refused as known, or as spent.
    fn check_repeats(&self, mut refused: Vec<(usize, Fault)>) -> anyhow::Result<()> {
        refused.retain(|(_, fault)| !["already known", "already imported"].iter().any(|it| fault.message.contains(it)));
        let workload = self.signed.workload;
        let senders: Vec<_> = refused.iter().map(|(index, _)| workload.sender(*index)).collect();
        for ((index, fault), nonce) in refused.into_iter().zip(self.endpoint.nonces(&senders)?) {
            ensure!(nonce > workload.nonce(index), "the endpoint refused a transfer: {fault}");
        }
        Ok(())
    }
}

/// The `wait` for [`Submitter::submit`] when no rate is set.
pub(crate) fn pause_if_refused(_size: usize, refused: bool) {
    if refused {
        thread::sleep(REFUSAL_PAUSE);
    }
}

/// Sleeps unless `moment` has passed.
pub(crate) fn sleep_until(moment: Instant) {
    thread::sleep(moment.saturating_duration_since(Instant::now()));
}
