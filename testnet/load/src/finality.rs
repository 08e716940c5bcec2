//! Finds when each transfer became final, at little cost to the node. Only the height is polled, and nonces are read
//! when it has moved.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::ensure;
use sherd_primitives::FastMap;

use crate::Progress;
use crate::endpoint::READS_PER_REQUEST;
use crate::submit::Submitter;

/// A sample is too long by half of this on average.
const POLL_EVERY: Duration = Duration::from_millis(2);
/// Behind a load balancer, the nonces may lag the height.
const REREAD_AFTER: Duration = Duration::from_secs(1);
const REPORT_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Watcher<'a> {
    submitter: &'a Submitter<'a>,
    /// No transfer from this index on has been sent.
    sent: &'a AtomicUsize,
    /// Sherd's count of all transfers before the run.
    total_before: Option<u64>,
    /// Sent and not yet seen to be final, the oldest first.
    outstanding: Vec<usize>,
    final_count: usize,
}

impl<'a> Watcher<'a> {
    pub(crate) fn new(submitter: &'a Submitter<'a>, sent: &'a AtomicUsize) -> anyhow::Result<Self> {
        let total_before = submitter.endpoint.status()?.map(|status| status.total_transfers);
        Ok(Self { submitter, sent, total_before, outstanding: Vec::new(), final_count: 0 })
    }

    /// Follows the run to its end, and gives the time from `start` at which each transfer was final.
    pub(crate) fn watch(mut self, start: Instant, progress: Progress) -> anyhow::Result<Vec<Duration>> {
        let (total, patience) = (self.submitter.signed.workload.count, self.submitter.endpoint.patience);
        let mut finals = vec![Duration::ZERO; total];
        let (mut read_height, mut read_at, mut rose_at, mut reported_at) = (None, start, start, start);
        while self.final_count < total {
            thread::sleep(POLL_EVERY);
            self.submitter.check()?;
            if self.sent.load(Relaxed) == self.final_count {
                rose_at = Instant::now();
                continue;
            }
            let (height, seen_at) = (Some(self.height()?), Instant::now());
            if height == read_height && seen_at < read_at + REREAD_AFTER {
                continue;
            }
            let found = self.take_final()?;
            if !found.is_empty() {
                // The time to read the nonces is left out only if no later block can have changed them.
                let is_of_height = height != read_height && height == Some(self.height()?);
                rose_at = if is_of_height { seen_at } else { Instant::now() };
                found.into_iter().for_each(|index| finals[index] = rose_at - start);
            }
            (read_height, read_at) = (height, seen_at);

            let (count, waited) = (self.final_count, humantime::format_duration(patience));
            ensure!(
                seen_at - rose_at < patience,
                "{count} of {total} transfers are final, and no more came in {waited}"
            );
            if seen_at > reported_at + REPORT_EVERY {
                let (seconds, outstanding) = ((seen_at - start).as_secs(), self.outstanding.len());
                progress(format_args!("{seconds:>4} s: {count} of {total} final, {outstanding} under way"));
                reported_at = seen_at;
            }
        }
        Ok(finals)
    }

    fn height(&self) -> anyhow::Result<u64> {
        self.submitter.endpoint.number("eth_blockNumber", [(); 0])
    }

    /// Removes the outstanding transfers that their senders' nonces show to be final, and gives them.
    fn take_final(&mut self) -> anyhow::Result<Vec<usize>> {
        let (endpoint, workload) = (self.submitter.endpoint, self.submitter.signed.workload);
        self.outstanding.extend(self.final_count + self.outstanding.len()..self.sent.load(Relaxed));
        let (most, mut nonces, mut found) = (self.most_to_find()?, FastMap::default(), Vec::new());
        for indices in self.outstanding.chunks(READS_PER_REQUEST) {
            if found.len() as u64 >= most {
                break;
            }
            let mut senders: Vec<_> = indices.iter().map(|index| workload.sender(*index)).collect();
            senders.retain(|sender| !nonces.contains_key(sender));
            nonces.extend(senders.iter().copied().zip(endpoint.nonces(&senders)?));
            found.extend(indices.iter().filter(|index| nonces[&workload.sender(**index)] > workload.nonce(**index)));
        }
        self.outstanding.retain(|index| found.binary_search(index).is_err());
        self.final_count += found.len();
        Ok(found)
    }

    /// The chain's own count spares reading the newest senders, if they are many.
    fn most_to_find(&self) -> anyhow::Result<u64> {
        let Some(before) = self.total_before.filter(|_| self.outstanding.len() > READS_PER_REQUEST) else {
            return Ok(u64::MAX);
        };
        let total = self.submitter.endpoint.status()?.map_or(u64::MAX, |status| status.total_transfers);
        Ok(total.saturating_sub(before).saturating_sub(self.final_count as u64))
    }
}
