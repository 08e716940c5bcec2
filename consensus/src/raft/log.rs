//! The log in memory. The library sees only terms and indexes; the blocks stay here, shared and never encoded for it.

use std::collections::VecDeque;

use ::raft::{GetEntriesContext, RaftState, Storage, StorageError, eraftpb};
use serde::{Deserialize, Serialize};
use sherd_primitives::MemberIndex;

use crate::Block;

/// How much of what the chain already holds is kept for members that lag. Those further behind use ordinary sync.
const KEPT_ENTRIES: u64 = 256;
const KEPT_BYTES: usize = 32 << 20;
/// Above any real term or index. Refusing the rest keeps the library's sums from overflowing.
pub(super) const MAX_COUNT: u64 = 1 << 56;

/// A place in the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The term of the leader that put an entry there.
    pub term: u64,
    /// Counts entries.
    pub index: u64,
}

impl Position {
    /// What each epoch's log follows. The library gives term 0 and index 0 meanings of their own.
    pub const START: Self = Self { term: 1, index: 1 };

    /// Whether a log could have it.
    pub fn is_well_formed(&self) -> bool {
        (1..MAX_COUNT).contains(&self.term) && (1..MAX_COUNT).contains(&self.index)
    }
}

/// A block that can be a log entry. It is cheap to clone.
pub trait Logged: Block {
    /// O5: the place that it was built for.
    fn position(&self) -> Option<Position>;

    /// About how much memory it takes.
    fn bytes(&self) -> usize;
}

/// One entry of the log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry<B> {
    /// The term of the leader that made it.
    pub term: u64,
    /// `None` in a leader's first entry, which commits those that it inherited.
    pub block: Option<B>,
}

/// A member's latest term, and its vote in that term.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TermVote {
    /// The term.
    pub term: u64,
    /// The member that it voted for.
    pub vote: Option<MemberIndex>,
}

/// The library's name for a member. It takes 0 for nobody.
pub(super) fn id_of(member: MemberIndex) -> u64 {
    u64::from(member) + 1
}

pub(super) fn member_of(id: u64) -> Option<MemberIndex> {
    id.checked_sub(1)?.try_into().ok()
}

pub(super) struct Log<B> {
    pub(super) members: MemberIndex,
    pub(super) vote: TermVote,
    /// What the first entry follows. It is committed.
    pub(super) base: Position,
    pub(super) entries: VecDeque<Entry<B>>,
}

impl<B: Logged> Log<B> {
    pub(super) fn last(&self) -> u64 {
        self.base.index + self.entries.len() as u64
    }

    pub(super) fn get(&self, index: u64) -> Option<&Entry<B>> {
        self.entries.get(usize::try_from(index.checked_sub(self.base.index + 1)?).ok()?)
    }

    /// Puts `entry` at `index`, and drops whatever was there or after.
    pub(super) fn put(&mut self, index: u64, entry: Entry<B>) {
        self.entries.truncate((index - self.base.index - 1) as usize);
        self.entries.push_back(entry);
    }

    /// Forgets old entries, but none after `applied`.
    pub(super) fn compact(&mut self, applied: u64) {
        let bytes = |entry: &Entry<B>| entry.block.as_ref().map_or(0, B::bytes);
        let mut held: usize = self.entries.iter().map(bytes).sum();
        while self.base.index < applied
            && (applied - self.base.index > KEPT_ENTRIES || held > KEPT_BYTES)
            && let Some(entry) = self.entries.pop_front()
        {
            held -= bytes(&entry);
            self.base = Position { term: entry.term, index: self.base.index + 1 };
        }
    }
}

pub(super) fn bare_entry(index: u64, term: u64) -> eraftpb::Entry {
    eraftpb::Entry { index, term, ..Default::default() }
}

impl<B: Logged> Storage for Log<B> {
    fn initial_state(&self) -> ::raft::Result<RaftState> {
        let TermVote { term, vote } = self.vote;
        let (vote, commit) = (vote.map_or(::raft::INVALID_ID, id_of), self.base.index);
        let members = eraftpb::ConfState { voters: (0..self.members).map(id_of).collect(), ..Default::default() };
        Ok(RaftState::new(eraftpb::HardState { term, vote, commit, ..Default::default() }, members))
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max_size: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> ::raft::Result<Vec<eraftpb::Entry>> {
        let bare = (low..high).map(|index| Some(bare_entry(index, self.get(index)?.term)));
        let mut entries = bare.collect::<Option<Vec<_>>>().ok_or(StorageError::Compacted)?;
        ::raft::util::limit_size(&mut entries, max_size.into());
        Ok(entries)
    }

    fn term(&self, index: u64) -> ::raft::Result<u64> {
        let term = if index == self.base.index { Some(self.base.term) } else { self.get(index).map(|it| it.term) };
        Ok(term.ok_or(StorageError::Compacted)?)
    }

    fn first_index(&self) -> ::raft::Result<u64> {
        Ok(self.base.index + 1)
    }

    fn last_index(&self) -> ::raft::Result<u64> {
        Ok(self.last())
    }

    /// O5: the chain is the snapshot, so this one is empty, and travels as [`Body::Sync`](super::Body::Sync).
    fn snapshot(&self, _: u64, _: u64) -> ::raft::Result<eraftpb::Snapshot> {
        let mut snapshot = eraftpb::Snapshot::default();
        (snapshot.mut_metadata().index, snapshot.mut_metadata().term) = (self.base.index, self.base.term);
        Ok(snapshot)
    }
}
