//! Endless loops, which fill the blocks while something else is timed.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

use crate::endpoint::Endpoint;
use crate::submit::{Submitter, pause_if_refused};
use crate::workload::{Request, Workload, round_robin_share};
use crate::{Progress, verify};

/// Enough to reach every shard of a small network.
pub(crate) const SENDERS: usize = 16;
/// The most that are sent and not yet final: twice what fits a block.
const WINDOW: usize = 64;
const POLL_EVERY: Duration = Duration::from_millis(4);

/// Transactions that became final, and what they paid.
#[derive(Clone, Copy, Default)]
pub(crate) struct Paid {
    pub(crate) count: usize,
    pub(crate) fees: u128,
}

/// Sends `loops` for as long as `timed` runs, and then checks that each one used up its gas.
pub(crate) fn beside<T>(
    endpoint: &Endpoint,
    loops: &Workload,
    progress: Progress,
    timed: impl FnOnce() -> anyhow::Result<T>,
) -> anyhow::Result<(T, Paid)> {
    let (signed, before) = (loops.sign(1, &|_| {}), endpoint.balances(&loops.senders)?);
    let (submitter, is_over) = (Submitter::new(endpoint, &signed, None)?, AtomicBool::new(false));
    let send = || {
        let mut sent = 0;
        while sent < loops.count && !is_over.load(Relaxed) {
            if let Some(earlier) = sent.checked_sub(WINDOW) {
                wait_until_final(&submitter, &signed.requests[earlier])?;
            }
            submitter.submit(&submitter.endpoint.rpc, &signed.requests[sent], pause_if_refused)?;
            sent += 1;
        }
        let unfinished = &signed.requests[sent.saturating_sub(WINDOW)..sent];
        unfinished.iter().try_for_each(|request| wait_until_final(&submitter, request))?;
        ensure!(is_over.load(Relaxed), "all {sent} ended before the timed run did: allow more");
        Ok(sent)
    };
    progress(format_args!("Starting endless loops"));
    let (outcome, count) = thread::scope(|scope| {
        let sender = scope.spawn(|| send().inspect_err(|error| submitter.fail(anyhow::anyhow!("{error:#}"))));
        let outcome = wait_until_final(&submitter, &signed.requests[0]).and_then(|()| timed());
        is_over.store(true, Relaxed);
        (outcome, sender.join().expect("sending does not panic"))
    });
    let (count, outcome) = (count.context("endless loops")?, outcome?);
    for (place, balance) in endpoint.balances(&loops.senders)?.into_iter().enumerate() {
        let spent = u128::from(round_robin_share(count, loops.senders.len(), place)) * loops.max_fee();
        verify::expect_balance("looping sender", &loops.senders[place], balance, before[place].checked_sub(spent))?;
    }
    Ok((outcome, Paid { count, fees: count as u128 * loops.max_fee() }))
}

fn wait_until_final(submitter: &Submitter, request: &Request) -> anyhow::Result<()> {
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
