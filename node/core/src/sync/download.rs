//! Downloading a proven snapshot's chunks from many peers. Each chunk is checked alone and stored as it comes, so a
//! liar costs one chunk, and a restart costs none.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sherd_consensus::Height;
use sherd_contracts::Leaves;
use sherd_directory::{Chunk, StateTree};
use sherd_primitives::{Millis, PeerId};

use super::Progress;
use crate::disk::key;
use crate::effects::{Effects, earliest};
use crate::fetch::Fetch;
use crate::job::JobResult;
use crate::{Archive, JobKind, Request, SnapshotOffer, StoreError, Table, Write};

const MAX_UNDER_WAY: usize = 8;
const TIMEOUT: Millis = 5_000;
/// The chunks of a small state: one each for accounts, storage and code.
const FROM_OFFERER: u32 = 3;

/// A job that checks one chunk: the one that a peer sent, or else the one on disk.
pub(crate) struct CheckChunk {
    offer: Arc<SnapshotOffer>,
    index: u32,
    peer: Option<PeerId>,
    leaves: Option<Leaves>,
}

impl CheckChunk {
    pub(crate) fn peer(&self) -> Option<PeerId> {
        self.peer
    }

    fn run(&mut self, archive: Archive) -> Result<Option<(Chunk, Write)>, StoreError> {
        let key = key::chunk(self.offer.block.block.header.height, self.index);
        let leaves = match self.leaves.take() {
            Some(leaves) => Some(leaves),
            None => archive.read(Table::Base, &key)?,
        };
        Ok(leaves.and_then(|leaves| {
            let write = Write::put(Table::Base, key, &leaves);
            Some((self.offer.outline.check(self.index, &leaves)?, write))
        }))
    }
}

pub(super) struct Download {
    pub(super) offer: Arc<SnapshotOffer>,
    offerer: PeerId,
    /// Chunks from here on have not been looked for on disk.
    unexamined: u32,
    /// The chunks that are not on disk, each with its fetch.
    wanted: BTreeMap<u32, Fetch>,
    checking: usize,
    chunks: BTreeMap<u32, Chunk>,
    unhelpful: BTreeSet<PeerId>,
}

impl Download {
    pub(super) fn new(offer: Arc<SnapshotOffer>, offerer: PeerId) -> Self {
        let (wanted, chunks, unhelpful) = Default::default();
        Self { offer, offerer, unexamined: 0, wanted, checking: 0, chunks, unhelpful }
    }

    pub(super) fn height(&self) -> Height {
        self.offer.block.block.header.height
    }

    /// Chunks held, and chunks in all.
    pub(super) fn progress(&self) -> (u32, u32) {
        (self.chunks.len() as u32, self.offer.outline.chunks())
    }

    /// Asks for more, and gives up when no peer is left that might serve this snapshot.
    pub(super) fn advance(&mut self, fx: &mut Effects) -> Progress {
        while self.wanted.len() + self.checking < MAX_UNDER_WAY && self.unexamined < self.offer.outline.chunks() {
            self.check(fx, self.unexamined, None, None);
            self.unexamined += 1;
        }
        let height = self.height();
        for (&index, fetch) in &mut self.wanted {
            // A peer that has not answered in time, or has answered that it cannot help, is not asked again.
            if let Some(peer) = fetch.last_asked().filter(|peer| fetch.is_due(fx.now) || !fx.reaches(peer)) {
                self.unhelpful.insert(peer);
                fetch.skip(fx.now);
            }
            let helpers = |fx: &Effects| {
                let mut helpers: Vec<_> = fx.peers.difference(&self.unhelpful).copied().collect();
                let first = index as usize % helpers.len().max(1);
                helpers.rotate_left(first);
                helpers
            };
            if let Some(peer) = fetch.poll(fx, helpers) {
                fx.ask(peer, Request::Chunk(height, index));
            }
        }
        if self.checking == 0 && fx.peers.is_subset(&self.unhelpful) {
            return Progress::GaveUp;
        }
        Progress::Going(earliest(self.wanted.values().map(Fetch::due)))
    }

    fn check(&mut self, fx: &mut Effects, index: u32, peer: Option<PeerId>, leaves: Option<Leaves>) {
        self.checking += 1;
        let mut job = CheckChunk { offer: self.offer.clone(), index, peer, leaves };
        fx.run(JobKind::Read, move |archive| job.run(archive).map(|chunk| JobResult::ChunkChecked(job, chunk)));
    }

    pub(super) fn on_chunk(
        &mut self,
        fx: &mut Effects,
        peer: PeerId,
        height: Height,
        index: u32,
        leaves: Option<Leaves>,
    ) {
        let is_ours = height == self.height();
        let Some(fetch) = self.wanted.get_mut(&index).filter(|fetch| is_ours && fetch.last_asked() == Some(peer))
        else {
            return;
        };
        if leaves.is_none() {
            return fetch.skip(fx.now);
        }
        self.wanted.remove(&index);
        self.check(fx, index, Some(peer), leaves);
    }

    /// Returns the whole state with the last chunk.
    pub(super) fn on_checked(
        &mut self,
        fx: &mut Effects,
        job: &CheckChunk,
        found: Option<(Chunk, Write)>,
    ) -> Option<StateTree> {
        if !Arc::ptr_eq(&job.offer, &self.offer) {
            return None;
        }
        self.checking -= 1;
        let Some((chunk, write)) = found else {
            if let Some(liar) = job.peer {
                fx.penalize(liar, "sent a forged snapshot chunk");
                self.unhelpful.insert(liar);
            }
            // The one peer known to answer goes first, or every new download could wait out the same silent one.
            let first =
                Some(self.offerer).filter(|offerer| job.index < FROM_OFFERER && !self.unhelpful.contains(offerer));
            self.wanted.entry(job.index).or_insert(Fetch::with_timeout(TIMEOUT)).want(fx.now, first);
            return None;
        };
        fx.write_all(job.peer.map(|_| write));
        self.chunks.insert(job.index, chunk);
        let (held, all) = self.progress();
        if held * 10 / all > (held - 1) * 10 / all {
            tracing::info!("snapshot: {held} of {all} chunks");
        }
        (held == all).then(|| self.offer.outline.assemble(self.chunks.values().cloned().collect()))?
    }
}
