//! Times requests in an open loop: each is sent when it is due, whatever became of those before it. Each counts from
//! when it was due, so a stall also shows in those that it held up.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;
use sherd_client::Rpc;

use crate::finality::Watcher;
use crate::submit::{Submitter, pause_if_refused, sleep_until};
use crate::workload::Request;
use crate::{Latency, Measurement, Options, Progress, Sample};

pub(crate) fn measure(submitter: &Submitter, options: &Options, progress: Progress) -> anyhow::Result<Measurement> {
    let rate = f64::from(options.rate.context("timing single transfers needs a rate")?);
    let requests = &submitter.signed.requests;
    let due = requests.iter().map(|request| due_after(request.indices.start, request.indices.len(), rate));
    let due = due.collect::<anyhow::Result<Vec<_>>>()?;
    let answered = vec![OnceLock::new(); requests.len()];
    let (sent, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let watcher = Watcher::new(submitter, &sent)?;

    // Threads take time to start, which is no fault of the network's.
    let start = Instant::now() + Duration::from_millis(50);
    let send = |rpc: &Rpc, request: &Request| {
        sleep_until(start + due[request.indices.start / options.batch]);
        sent.fetch_max(request.indices.end, Relaxed);
        let taken = submitter.submit(rpc, request, pause_if_refused)?;
        answered[taken / options.batch].get_or_init(|| start.elapsed());
        Ok(())
    };
    let fail = |error| submitter.fail(error);
    let (finals, reads) = thread::scope(|scope| {
        (0..options.connections).for_each(|_| drop(scope.spawn(|| submitter.take_requests(send))));
        let reader = options.reads.map(|rate| {
            let is_over = &is_over;
            scope.spawn(move || time_reads(submitter, rate, start, is_over).map_err(fail))
        });
        let finals = watcher.watch(start, progress).map_err(fail);
        is_over.store(true, Relaxed);
        (finals, reader.and_then(|reader| reader.join().expect("reading does not panic").ok()))
    });
    submitter.check()?;
    let finals = finals.expect("a failure to watch fails the run");

    let sample = |((due, answered), finals): ((Duration, OnceLock<Duration>), &[Duration])| Sample {
        due,
        to_answer: answered.into_inner().expect("every request was taken").saturating_sub(due),
        to_final: finals.iter().max().expect("no request is empty").saturating_sub(due),
    };
    let samples: Vec<_> = due.into_iter().zip(answered).zip(finals.chunks(options.batch)).map(sample).collect();
    let last = |wait: fn(&Sample) -> Duration| samples.iter().map(|sample| sample.due + wait(sample)).max();
    Ok(Measurement {
        seconds: last(|sample| sample.to_final).unwrap_or_default().as_secs_f64(),
        sending_seconds: last(|sample| sample.to_answer).unwrap_or_default().as_secs_f64(),
        tenths_tps: Vec::new(),
        latency: percentiles(samples.iter().map(|sample| sample.to_final).collect()),
        answer_latency: percentiles(samples.iter().map(|sample| sample.to_answer).collect()),
        read_latency: reads.and_then(percentiles),
        samples,
    })
}

/// A random moment within `count` turns from `first`, since a steady beat could fall in step with the chain's own.
fn due_after(first: usize, count: usize, rate: f64) -> anyhow::Result<Duration> {
    let jitter = f64::from(getrandom::u32()?) / f64::from(u32::MAX) * count as f64;
    Ok(Duration::from_secs_f64((first as f64 + jitter) / rate))
}

/// Reads balances and nonces in turn, as a wallet does: one at a time, so each counts from when it was asked.
fn time_reads(submitter: &Submitter, rate: u32, start: Instant, is_over: &AtomicBool) -> anyhow::Result<Vec<Duration>> {
    let mut waits = Vec::new();
    loop {
        let turn = waits.len();
        sleep_until(start + due_after(turn, 1, rate.into())?);
        let (method, asked_at) = (["eth_getBalance", "eth_getTransactionCount"][turn % 2], Instant::now());
        submitter.endpoint.number::<u128>(method, (submitter.signed.workload.sender(turn), "latest"))?;
        waits.push(asked_at.elapsed());
        if is_over.load(Relaxed) {
            return Ok(waits);
        }
    }
}

fn percentiles(mut waits: Vec<Duration>) -> Option<Latency> {
    waits.sort_unstable();
    let rank = |percent: usize| 1000.0 * waits[(waits.len() * percent).div_ceil(100) - 1].as_secs_f64();
    (!waits.is_empty()).then(|| Latency { p50_ms: rank(50), p90_ms: rank(90), p99_ms: rank(99), max_ms: rank(100) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_samples_by_nearest_rank() {
        let Latency { p50_ms, p90_ms, p99_ms, max_ms } =
            percentiles((1..=50).rev().map(Duration::from_secs).collect()).unwrap();
        assert_eq!([p50_ms, p90_ms, p99_ms, max_ms], [25_000.0, 45_000.0, 50_000.0, 50_000.0]);
    }
}
