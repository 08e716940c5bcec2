//! Times transfers one by one. Each counts from when it was due, so a stall also shows in those that it held up.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use parking_lot::Mutex;

use crate::submit::{Submitter, pause_if_refused, sleep_until};
use crate::workload::Request;
use crate::{Latency, Measurement, Options, Progress};

/// A sample is too long by half of this on average.
const POLL_EVERY: Duration = Duration::from_millis(4);
const REPORT_EVERY: usize = 20;

pub(crate) fn measure(submitter: &Submitter, options: &Options, progress: Progress) -> anyhow::Result<Measurement> {
    let rate = f64::from(options.rate.context("timing single transfers needs a rate")?);
    let (start, total, samples) = (Instant::now(), submitter.signed.requests.len(), Mutex::new(Vec::new()));
    let time = |request: &Request| {
        // A steady beat could fall in step with the chain's own.
        let jitter = f64::from(getrandom::u32()?) / f64::from(u32::MAX) * request.indices.len() as f64;
        let due = start + Duration::from_secs_f64((request.indices.start as f64 + jitter) / rate);
        sleep_until(due);
        submitter.submit(request, pause_if_refused)?;
        wait_until_final(submitter, request)?;
        let (sample, mut samples) = (due.elapsed(), samples.lock());
        samples.push(sample);
        if samples.len().is_multiple_of(REPORT_EVERY) {
            progress(format_args!("{} of {total} timed, the last in {} ms", samples.len(), sample.as_millis()));
        }
        Ok(())
    };
    thread::scope(|scope| (0..options.connections).for_each(|_| drop(scope.spawn(|| submitter.take_requests(time)))));
    submitter.check()?;
    let (seconds, latency) = (start.elapsed().as_secs_f64(), Some(percentiles(samples.into_inner())));
    Ok(Measurement { seconds, sending_seconds: seconds, tenths_tps: Vec::new(), latency })
}

pub(crate) fn wait_until_final(submitter: &Submitter, request: &Request) -> anyhow::Result<()> {
    let (endpoint, workload, sent_at) = (submitter.endpoint, submitter.signed.workload, Instant::now());
    for index in request.indices.clone() {
        while endpoint.nonces(&[workload.sender(index)])?[0] <= workload.nonce(index) {
            let waited = humantime::format_duration(endpoint.patience);
            ensure!(sent_at.elapsed() < endpoint.patience, "a transfer was accepted, and is not final after {waited}");
            submitter.check()?;
            thread::sleep(POLL_EVERY);
        }
    }
    Ok(())
}

fn percentiles(mut samples: Vec<Duration>) -> Latency {
    samples.sort_unstable();
    let rank = |percent: usize| 1000.0 * samples[(samples.len() * percent).div_ceil(100) - 1].as_secs_f64();
    Latency { p50_ms: rank(50), p90_ms: rank(90), p99_ms: rank(99), max_ms: rank(100) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_samples_by_nearest_rank() {
        let Latency { p50_ms, p90_ms, p99_ms, max_ms } = percentiles((1..=50).rev().map(Duration::from_secs).collect());
        assert_eq!([p50_ms, p90_ms, p99_ms, max_ms], [25_000.0, 45_000.0, 50_000.0, 50_000.0]);
    }
}
