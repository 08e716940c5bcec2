//! Hands signed transfers to the endpoint. One that was acknowledged is never sent again: the node answers for it.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use sherd_client::{Batch, Call, Fault};
use sherd_primitives::Hash;

use crate::endpoint::{Endpoint, is_busy, is_overloaded};
use crate::workload::{Request, Signed};

/// How long refused transfers wait before they are offered again, unless a rate says when.
pub(crate) const REFUSAL_PAUSE: Duration = Duration::from_millis(50);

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

pub(crate) struct Submitter<'a> {
    pub(crate) endpoint: &'a Endpoint,
    pub(crate) signed: &'a Signed<'a>,
    record: Option<File>,
    next_request: AtomicUsize,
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
        let (record, failure) = (record.map(open).transpose()?, OnceLock::new());
        Ok(Self { endpoint, signed, record, next_request: 0.into(), offered: 0.into(), refusals: 0.into(), failure })
    }

    /// Transfers sent so far, counting each retry.
    pub(crate) fn offered(&self) -> u64 {
        self.offered.load(Relaxed)
    }

    /// How many of those the endpoint had no room for.
    pub(crate) fn refusals(&self) -> u64 {
        self.refusals.load(Relaxed)
    }

    /// Passes requests to `send` in order, until none is left or the run has failed. Threads may share the work.
    pub(crate) fn take_requests(&self, mut send: impl FnMut(&Request) -> anyhow::Result<()>) {
        while let Some(request) = self.signed.requests.get(self.next_request.fetch_add(1, Relaxed)) {
            if let Err(error) = self.check().and_then(|()| send(request)) {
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

    /// Offers a request's transfers until all are taken. `wait` runs before each retry, with their number.
    pub(crate) fn submit(&self, request: &Request, wait: impl Fn(usize)) -> anyhow::Result<()> {
        let (mut indices, mut calls): (Vec<_>, _) = (request.indices.clone().collect(), self.signed.calls(request));
        let mut last_taken = Instant::now();
        loop {
            let (mut again, mut doubtful, mut busy) = (Vec::new(), Vec::new(), None);
            let offered = calls.len();
            for (refusal, (index, call)) in self.offer(&calls)?.into_iter().zip(indices.into_iter().zip(calls)) {
                match refusal {
                    Some(fault) if is_busy(&fault) => {
                        again.push((index, call));
                        busy = Some(fault);
                    }
                    Some(fault) => doubtful.push((index, fault)),
                    None => {}
                }
            }
            self.excuse(doubtful)?;
            let Some(fault) = busy else { return Ok(()) };
            self.refusals.fetch_add(again.len() as u64, Relaxed);
            if again.len() < offered {
                last_taken = Instant::now();
            }
            ensure!(last_taken.elapsed() < self.endpoint.patience, "the endpoint keeps refusing transfers: {fault}");
            self.check()?;
            wait(again.len());
            (indices, calls) = again.into_iter().unzip();
        }
    }

    /// Sends `calls` once, and gives each one's refusal.
    fn offer(&self, calls: &[Call]) -> anyhow::Result<Vec<Option<Fault>>> {
        let Some(mut record) = self.record.as_ref() else {
            return Ok(self.post::<IgnoredAny>(calls)?.into_iter().map(Result::err).collect());
        };
        let outcomes = self.post(calls)?;
        let line = |(Receipt::Ethereum(id) | Receipt::Zilliqa { id }): &Receipt| format!("{id}\n");
        // One write appends all the lines, so threads do not mix theirs.
        let lines: String = outcomes.iter().flatten().map(line).collect();
        record.write_all(lines.as_bytes()).context("cannot record what was acknowledged")?;
        Ok(outcomes.into_iter().map(Result::err).collect())
    }

    fn post<T: serde::de::DeserializeOwned>(&self, calls: &[Call]) -> anyhow::Result<Vec<Result<T, Fault>>> {
        let (batch, count) = (Batch::new(calls), calls.len() as u64);
        Ok(self.endpoint.patiently(|rpc| {
            self.offered.fetch_add(count, Relaxed);
            rpc.batch(&batch).inspect_err(|error| {
                self.refusals.fetch_add(if is_overloaded(error) { count } else { 0 }, Relaxed);
            })
        })?)
    }

    /// A reply can be lost after its transfers were taken. Their repeats are then refused as known, or as spent.
    fn excuse(&self, mut refused: Vec<(usize, Fault)>) -> anyhow::Result<()> {
        refused.retain(|(_, fault)| !["already known", "already imported"].iter().any(|it| fault.message.contains(it)));
        let workload = self.signed.workload;
        let senders: Vec<_> = refused.iter().map(|(index, _)| workload.sender(*index)).collect();
        for ((index, fault), nonce) in refused.into_iter().zip(self.endpoint.nonces(&senders)?) {
            ensure!(nonce > workload.nonce(index), "the endpoint refused a transfer: {fault}");
        }
        Ok(())
    }
}

/// Sleeps unless `moment` has passed.
pub(crate) fn sleep_until(moment: Instant) {
    thread::sleep(moment.saturating_duration_since(Instant::now()));
}
