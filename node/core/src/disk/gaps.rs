//! The blocks that a lookup skipped with snapshots, and has yet to fetch.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use sherd_consensus::Height;

use super::{Archive, Head, StoreError, Table, Write, key};

/// Each gap's first and last height, oldest first. A gap's last block is stored, but not what it merges.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gaps(Vec<(Height, Height)>);

impl Gaps {
    /// The oldest.
    pub fn first(&self) -> Option<RangeInclusive<Height>> {
        self.0.first().map(|&(first, last)| first..=last)
    }

    /// Whether any of `heights` is in one.
    pub fn overlap(&self, heights: &RangeInclusive<Height>) -> bool {
        self.0.iter().any(|(first, last)| first <= heights.end() && heights.start() <= last)
    }

    pub(crate) fn add(&mut self, skipped: RangeInclusive<Height>) {
        self.0.push(skipped.into_inner());
    }

    /// Notes that the oldest is filled up to `height`.
    pub(crate) fn fill(&mut self, height: Height) {
        self.0.retain(|(_, last)| *last > height);
        if let Some((first, _)) = self.0.first_mut() {
            *first = (height + 1).max(*first);
        }
    }

    pub(crate) fn save(&self) -> Write {
        Write::put(Table::Meta, key::GAPS.into(), self)
    }
}

impl fmt::Display for Gaps {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let ranges: Vec<_> = self.0.iter().map(|(first, last)| format!("{first} to {last}")).collect();
        write!(formatter, "blocks {}", ranges.join(" and "))
    }
}

impl Archive<'_> {
    /// What a lookup lacks. Other nodes have no gaps: they keep nothing from before a snapshot.
    pub fn gaps(&self, head: &Head) -> Result<Gaps, StoreError> {
        let Some(last) = head.first_height.checked_sub(1).filter(|_| head.lookup) else { return Ok(Gaps::default()) };
        if let Some(gaps) = self.read(Table::Meta, key::GAPS)? {
            return Ok(gaps);
        }
        // Format 1 has no such record.
        let (mut gaps, mut next) = (Gaps::default(), 0);
        self.0.scan(Table::Blocks, &[], &mut |key, _| {
            let height = key::leading_number(key).unwrap_or(last);
            if height > next || height == last {
                gaps.add(next..=height);
            }
            next = height + 1;
            height < last
        })?;
        Ok(gaps)
    }
}
