//! Which blocks may hold a log, by its address and topics.
//!
//! Most topics occur once, so a key for each would cost a key for each log. They share 256 buckets for each place in a
//! log, and a run writes one record for each bucket. A contract has a bucket to itself.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use sherd_consensus::Height;
use sherd_contracts::Log;
use sherd_primitives::{Address, Hash};

use super::{HistoryError, MAX_TAIL_BLOCKS};
use crate::{Archive, StoreError, Table};

const MAX_TOPICS: usize = 4;
/// How many postings one search may read: about a second's work. A seek and a record each count as some more.
const MAX_POSTINGS_READ: usize = 1 << 26;
const SEEK_COST: usize = 1_024;
const RECORD_COST: usize = 32;
/// How many heights of one criterion are read with one seek.
const READ_AHEAD: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Bucket {
    AnyLog,
    Contract(Address),
    Topic { place: u8, hash: u8 },
}

impl Bucket {
    /// A record is filed under its last height, so a seek finds the first that reaches `height`.
    pub(super) fn key(&self, height: Height) -> Vec<u8> {
        let mut key = match *self {
            Self::AnyLog => vec![0],
            Self::Contract(address) => [&[1][..], &address.0].concat(),
            Self::Topic { place, hash } => vec![2, place, hash],
        };
        key.extend(height.to_be_bytes());
        key
    }
}

/// Something that a log can be found by.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Criterion {
    pub(super) bucket: Bucket,
    /// Tells it from nearly all others in its bucket.
    pub(super) fingerprint: u32,
}

/// A criterion that occurs in a block. A record is a list of these, in order.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Posting {
    pub(super) height: Height,
    pub(super) fingerprint: u32,
}

impl Criterion {
    const ANY_LOG: Self = Self { bucket: Bucket::AnyLog, fingerprint: 0 };

    fn contract(address: &Address) -> Self {
        Self { bucket: Bucket::Contract(*address), fingerprint: 0 }
    }

    fn topic(place: u8, topic: &Hash) -> Self {
        let [hash, a, b, c, d, ..] = Hash::of_bytes("sherd/topic", &topic.0).0;
        Self { bucket: Bucket::Topic { place, hash }, fingerprint: u32::from_be_bytes([a, b, c, d]) }
    }

    pub(super) fn all_of(log: &Log) -> impl Iterator<Item = Self> {
        let topics = log.topics.iter().zip(0..).map(|(topic, place)| Self::topic(place, topic));
        [Self::ANY_LOG, Self::contract(&log.address)].into_iter().chain(topics)
    }
}

/// The heights at which one criterion occurs, read as they are needed.
struct Occurrences {
    criterion: Criterion,
    ahead: VecDeque<Height>,
    is_read: bool,
}

struct Search<'a> {
    archive: Archive<'a>,
    /// The first height that is not searched.
    end: Height,
    budget: usize,
}

impl Search<'_> {
    /// The first occurrence from `from` on, or else the end. `from` never falls from one call to the next.
    fn next(&mut self, of: &mut Occurrences, from: Height) -> Result<Height, HistoryError> {
        of.ahead.drain(..of.ahead.partition_point(|height| *height < from));
        if of.ahead.is_empty() && !of.is_read {
            let (archive, range, mut cost) = (self.archive, from..self.end, SEEK_COST);
            archive.each_posting_list(of.criterion.bucket, from, |postings| {
                let found = postings.iter().filter(|it| it.fingerprint == of.criterion.fingerprint).map(|it| it.height);
                of.ahead.extend(found.filter(|height| range.contains(height)));
                cost += RECORD_COST + postings.len();
                let may_go_on = postings.last().is_some_and(|last| last.height < range.end);
                may_go_on && of.ahead.len() < READ_AHEAD && cost <= self.budget
            })?;
            self.budget = self.budget.checked_sub(cost).ok_or(HistoryError::TooWide(from))?;
            of.is_read = of.ahead.len() < READ_AHEAD;
        }
        Ok(of.ahead.front().copied().unwrap_or(self.end))
    }

    /// The first `limit` heights from `from` on at which some criterion of every group occurs.
    fn run(
        &mut self,
        groups: Vec<Vec<Criterion>>,
        mut from: Height,
        limit: usize,
    ) -> Result<Vec<Height>, HistoryError> {
        let unread = |criterion| Occurrences { criterion, ahead: VecDeque::new(), is_read: false };
        let mut groups: Vec<Vec<_>> =
            groups.into_iter().map(|criteria| criteria.into_iter().map(unread).collect()).collect();
        let mut found = Vec::new();
        while from < self.end && found.len() < limit {
            let candidate = from;
            for group in &mut groups {
                if from < self.end {
                    self.budget = self.budget.checked_sub(group.len()).ok_or(HistoryError::TooWide(from))?;
                    let end = self.end;
                    from = group.iter_mut().try_fold(end, |first, of| self.next(of, from).map(|it| it.min(first)))?;
                }
            }
            if from == candidate {
                found.push(from);
                from += 1;
            }
        }
        Ok(found)
    }
}

impl Archive<'_> {
    /// Visits a bucket's records from the first that reaches `from`, until `visit` returns false.
    pub(super) fn each_posting_list(
        &self,
        bucket: Bucket,
        from: Height,
        mut visit: impl FnMut(Vec<Posting>) -> bool,
    ) -> Result<(), StoreError> {
        let start = bucket.key(from);
        let prefix = &start[..start.len() - size_of::<Height>()];
        self.each(Table::LogIndex, &start, |key, postings| key.starts_with(prefix) && visit(postings))
    }

    /// On a lookup, the first `limit` of `heights` whose blocks may hold a log from one of `addresses` with one of
    /// `topics` in each place. An empty list matches anything.
    pub fn log_blocks(
        &self,
        addresses: &[Address],
        topics: &[Vec<Hash>],
        heights: RangeInclusive<Height>,
        limit: usize,
    ) -> Result<Vec<Height>, HistoryError> {
        if topics.iter().skip(MAX_TOPICS).any(|any_of| !any_of.is_empty()) {
            return Ok(Vec::new());
        }
        let places = topics.iter().take(MAX_TOPICS).zip(0..);
        let mut groups = vec![addresses.iter().map(Criterion::contract).collect::<Vec<_>>()];
        groups
            .extend(places.map(|(any_of, place)| any_of.iter().map(|topic| Criterion::topic(place, topic)).collect()));
        groups.retain(|criteria| !criteria.is_empty());
        if groups.is_empty() {
            groups.push(vec![Criterion::ANY_LOG]);
        }
        let (first, last) = heights.into_inner();
        let end = self.history_end()?.min(last.saturating_add(1));
        let mut found = Search { archive: *self, end, budget: MAX_POSTINGS_READ }.run(groups, first, limit)?;

        // After the last run, any block with calls may.
        let tail = first.max(end);
        for height in tail..=last {
            if found.len() == limit {
                break;
            }
            let block = self.block(height)?.filter(|_| height - tail <= MAX_TAIL_BLOCKS);
            found.extend(block.ok_or(HistoryError::Unindexed(end))?.block.header.calls.map(|_| height));
        }
        Ok(found)
    }
}
