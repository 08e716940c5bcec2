//! Times a whole workload, from the first request until every sender's nonce shows its last transfer.
//!
//! Reading thousands of nonces would itself load the node. So the chain's own count of transfers steers the window,
//! and the nonces are read only when that count says the run is over, or stands still.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::ensure;
use parking_lot::Mutex;
use sherd_client::Rpc;

use crate::endpoint::{Endpoint, Quantity};
use crate::submit::{Submitter, pause_if_refused, sleep_until};
use crate::workload::Request;
use crate::{Measurement, Options, Progress};

const POLL_EVERY: Duration = Duration::from_millis(20);
const RECOUNT_AFTER: Duration = Duration::from_secs(3);
const REPORT_EVERY: Duration = Duration::from_secs(1);
/// A fixed rate makes up for a delay this long at most, so that an outage is not followed by a flood.
const MAX_CATCH_UP: Duration = Duration::from_millis(250);

pub(crate) fn measure(submitter: &Submitter, options: &Options, progress: Progress) -> anyhow::Result<Measurement> {
    let mut counter = Counter::start(submitter.endpoint)?;
    let start = Instant::now();
    let run = Run { submitter, options, start, finals: 0.into(), next_offer: Mutex::new(start) };
    let (history, sending) = thread::scope(|scope| {
        let connection = || {
            submitter.take_requests(|rpc, request| run.send(rpc, request));
            start.elapsed()
        };
        let connections: Vec<_> = (0..options.connections).map(|_| scope.spawn(connection)).collect();
        let history = run.watch(&mut counter, progress).map_err(|error| submitter.fail(error));
        (history, connections.into_iter().map(|thread| thread.join().expect("sending does not panic")).max())
    });
    submitter.check()?;
    let history = history.expect("a failure to watch fails the run");
    Ok(Measurement {
        seconds: history.last().map_or(0.0, |(seconds, _)| *seconds),
        sending_seconds: sending.unwrap_or_default().as_secs_f64(),
        tenths_tps: tenths(&history),
        latency: None,
        answer_latency: None,
        read_latency: None,
        samples: Vec::new(),
    })
}

struct Run<'a> {
    submitter: &'a Submitter<'a>,
    options: &'a Options,
    start: Instant,
    finals: AtomicUsize,
    next_offer: Mutex<Instant>,
}

impl Run<'_> {
    fn send(&self, rpc: &Rpc, request: &Request) -> anyhow::Result<()> {
        while request.indices.start
            >= self.finals.load(Relaxed).saturating_add(self.options.window.unwrap_or(usize::MAX))
        {
            self.submitter.check()?;
            thread::sleep(POLL_EVERY / 2);
        }
        match self.options.rate {
            Some(rate) => self.submitter.submit(rpc, request, |count, _| self.keep_pace(rate, count)),
            None => self.submitter.submit(rpc, request, pause_if_refused),
        }
        .map(drop)
    }

    fn keep_pace(&self, rate: u32, count: usize) {
        let mut next_offer = self.next_offer.lock();
        let due = (*next_offer).max(Instant::now() - MAX_CATCH_UP);
        *next_offer = due + Duration::from_secs(count as u64) / rate;
        drop(next_offer);
        sleep_until(due);
    }

    /// Follows the run to its end, and gives the seconds at which the number of final transfers rose, with that number.
    fn watch(&self, counter: &mut Counter, progress: Progress) -> anyhow::Result<Vec<(f64, usize)>> {
        let (total, patience) = (self.submitter.signed.workload.count, self.options.patience);
        let (mut history, mut finals) = (vec![(0.0, 0)], 0);
        let (mut rose_at, mut counted_at, mut reported) = (self.start, self.start, (self.start, 0));
        while finals < total {
            thread::sleep(POLL_EVERY);
            self.submitter.check()?;
            let before = finals;
            finals = counter.advance()?.saturating_add(before);
            let mut now = Instant::now();
            if finals >= total || now > rose_at.max(counted_at) + RECOUNT_AFTER {
                let estimate = std::mem::replace(&mut finals, self.count_nonces()?);
                counted_at = Instant::now();
                // The time to read the nonces is left out only if the chain shows that they were there before.
                if finals != estimate || (finals == total && counter.advance()? > 0) {
                    now = counted_at;
                }
            }
            self.finals.store(finals, Relaxed);
            if finals > before {
                history.retain(|(_, earlier)| *earlier < finals);
                history.push(((now - self.start).as_secs_f64(), finals));
                rose_at = now;
            }
            let waited = humantime::format_duration(patience);
            ensure!(now - rose_at < patience, "{finals} of {total} transfers are final, and no more came in {waited}");
            if now > reported.0 + REPORT_EVERY {
                let rate = finals.saturating_sub(reported.1) as f64 / (now - reported.0).as_secs_f64();
                let (seconds, refusals) = ((now - self.start).as_secs(), self.submitter.refusals());
                progress(format_args!(
                    "{seconds:>4} s: {finals} of {total} final, {rate:.0} a second, {refusals} refusals"
                ));
                reported = (now, finals);
            }
        }
        Ok(history)
    }

    fn count_nonces(&self) -> anyhow::Result<usize> {
        let workload = self.submitter.signed.workload;
        let nonces = self.submitter.endpoint.nonces(&workload.senders)?.into_iter().enumerate();
        Ok(nonces
            .map(|(at, nonce)| nonce.saturating_sub(workload.first_nonce).min(workload.sent_by(at)) as usize)
            .sum())
    }
}

/// Counts the chain's transfers, whoever sent them.
struct Counter<'a> {
    endpoint: &'a Endpoint,
    /// Sherd's running total, or another chain's height.
    mark: u64,
}

impl<'a> Counter<'a> {
    fn start(endpoint: &'a Endpoint) -> anyhow::Result<Self> {
        Ok(Self { endpoint, mark: Self::read_mark(endpoint)? })
    }

    fn read_mark(endpoint: &Endpoint) -> anyhow::Result<u64> {
        match endpoint.status()? {
            Some(status) => Ok(status.total_transfers),
            None => endpoint.number("eth_blockNumber", [(); 0]),
        }
    }

    /// How many came since the last call.
    fn advance(&mut self) -> anyhow::Result<usize> {
        let before = self.mark;
        // A restarted node may be a few blocks back for a moment.
        self.mark = Self::read_mark(self.endpoint)?.max(before);
        if self.endpoint.is_sherd {
            return Ok((self.mark - before) as usize);
        }
        let count = |height: u64| {
            let method = "eth_getBlockTransactionCountByNumber";
            let count: Option<Quantity<u32>> = self.endpoint.call(method, [format!("{:#x}", height + 1)])?;
            Ok(count.map_or(0, |Quantity(count)| count as usize))
        };
        (before..self.mark).map(count).sum()
    }
}

/// The rate in each tenth of the transfers. A block's transfers count as spread over the time since the one before.
fn tenths(history: &[(f64, usize)]) -> Vec<f64> {
    let total = history.last().map_or(0, |(_, finals)| *finals) as f64;
    let reached = |tenth: u8| {
        let goal = total * f64::from(tenth) / 10.0;
        let step = history.partition_point(|(_, finals)| (*finals as f64) < goal).max(1);
        let ((from, below), (to, above)) = (history[step - 1], history[step]);
        from + (to - from) * (goal - below as f64) / (above - below) as f64
    };
    (0..10).map(|tenth| total / 10.0 / (reached(tenth + 1) - reached(tenth))).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_run_that_slows_down_shows_it_in_its_tenths() {
        let tenths = super::tenths(&[(0.0, 0), (1.0, 500), (3.0, 900), (7.0, 1000)]);
        let rounded: Vec<_> = tenths.iter().map(|rate| rate.round() as u32).collect();
        assert_eq!(rounded, [500, 500, 500, 500, 500, 200, 200, 200, 200, 25]);
    }
}
