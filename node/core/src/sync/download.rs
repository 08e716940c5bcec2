//! Downloading a proven snapshot's chunks from many peers. Each chunk is checked alone and stored as it comes, so a
//! liar costs one chunk, and a restart costs none.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sherd_consensus::Height;
use sherd_directory::{Chunk, StateTree};
use sherd_primitives::{Account, Address, Millis, PeerId};

use crate::disk::key;
use crate::effects::Effects;
use crate::{Archive, Request, SnapshotOffer, StoreError, Table, Write};

const MAX_UNDER_WAY: usize = 8;
const TIMEOUT: Millis = 5_000;

/// A job that checks one chunk: the one that a peer sent, or else the one on disk.
pub(crate) struct CheckChunk {
    offer: Arc<SnapshotOffer>,
    index: u32,
    peer: Option<PeerId>,
    accounts: Option<Vec<(Address, Account)>>,
}

impl CheckChunk {
    pub(crate) fn peer(&self) -> Option<PeerId> {
        self.peer
    }

    pub(crate) fn run(&mut self, archive: Archive) -> Result<Option<(Chunk, Write)>, StoreError> {
        let key = key::chunk(self.offer.block.block.header.height, self.index);
        let accounts = match self.accounts.take() {
            Some(accounts) => Some(accounts),
            None => archive.read(Table::Base, &key)?,
        };
        Ok(accounts.and_then(|accounts| {
            let write = Write::put(Table::Base, key, &accounts);
            Some((self.offer.outline.check(self.index, accounts)?, write))
        }))
    }
}

pub(super) struct Download {
    pub(super) offer: Arc<SnapshotOffer>,
    offerer: PeerId,
    /// Chunks from here on have not been looked for on disk.
    unexamined: u32,
    wanted: BTreeSet<u32>,
    asked: BTreeMap<u32, (PeerId, Millis)>,
    checking: usize,
    chunks: BTreeMap<u32, Chunk>,
    unhelpful: BTreeSet<PeerId>,
    turn: usize,
}

impl Download {
    pub(super) fn new(offer: Arc<SnapshotOffer>, offerer: PeerId) -> Self {
        let (wanted, asked, chunks, unhelpful) = Default::default();
        Self { offer, offerer, unexamined: 0, wanted, asked, checking: 0, chunks, unhelpful, turn: 0 }
    }

    pub(super) fn height(&self) -> Height {
        self.offer.block.block.header.height
    }

    /// Chunks held, and chunks in all.
    pub(super) fn progress(&self) -> (u32, u32) {
        (self.chunks.len() as u32, self.offer.outline.chunks())
    }

    /// Asks for more. Returns false when no peer is left that might serve this snapshot.
    pub(super) fn advance(&mut self, fx: &mut Effects) -> bool {
        for (index, (peer, _)) in self.asked.extract_if(.., |_, (peer, until)| fx.reached(*until) || !fx.reaches(peer))
        {
            self.unhelpful.insert(peer);
            self.wanted.insert(index);
        }
        let mut helpers: Vec<_> = fx.peers.difference(&self.unhelpful).copied().collect();
        // The one peer known to answer goes first, or every new download could wait out the same silent one.
        helpers.sort_by_key(|peer| *peer != self.offerer);
        while self.asked.len() + self.checking < MAX_UNDER_WAY {
            if !helpers.is_empty()
                && let Some(index) = self.wanted.pop_first()
            {
                let peer = helpers[self.turn % helpers.len()];
                self.turn += 1;
                self.asked.insert(index, (peer, fx.now + TIMEOUT));
                fx.reached(fx.now + TIMEOUT);
                fx.ask(peer, Request::Chunk(self.height(), index));
            } else if self.unexamined < self.offer.outline.chunks() {
                self.check(fx, self.unexamined, None, None);
                self.unexamined += 1;
            } else {
                break;
            }
        }
        !helpers.is_empty() || self.checking > 0 || self.wanted.is_empty()
    }

    fn check(&mut self, fx: &mut Effects, index: u32, peer: Option<PeerId>, accounts: Option<Vec<(Address, Account)>>) {
        self.checking += 1;
        fx.run(CheckChunk { offer: self.offer.clone(), index, peer, accounts });
    }

    pub(super) fn on_chunk(
        &mut self,
        fx: &mut Effects,
        peer: PeerId,
        height: Height,
        index: u32,
        accounts: Option<Vec<(Address, Account)>>,
    ) {
        if height != self.height() || self.asked.get(&index).is_none_or(|(asked, _)| *asked != peer) {
            return;
        }
        self.asked.remove(&index);
        if accounts.is_some() {
            return self.check(fx, index, Some(peer), accounts);
        }
        self.unhelpful.insert(peer);
        self.wanted.insert(index);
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
        self.checking = self.checking.saturating_sub(1);
        let Some((chunk, write)) = found else {
            if let Some(liar) = job.peer {
                fx.penalize(liar, "sent a forged snapshot chunk");
                self.unhelpful.insert(liar);
            }
            self.wanted.insert(job.index);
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
