//! The certified microblocks of this epoch that no final block has merged yet.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

use sherd_consensus::Height;
use sherd_directory::Ledger;
use sherd_primitives::{CommitteeId, Hash, PeerId};
use sherd_shard::{Microblock, MicroblockId, ShardChain, VerifiedMicroblock};

use crate::effects::{Effects, Internal, Wake, earliest};
use crate::fetch::{Fetch, GRACE};
use crate::{Archive, Request, StoreError, Verdict, Write};

/// How far past the merged height microblocks are kept. It allows for this node being a few final blocks behind.
const WINDOW: Height = 4 * ShardChain::MAX_LEAD as Height;
/// Only a captured shard certifies rivals at one height. More are kept only if a proposal names them.
const MAX_RIVALS: usize = 2;

pub(crate) struct Microblocks {
    known: BTreeMap<MicroblockId, VerifiedMicroblock>,
    fetches: Vec<Fetch>,
    /// What the directory's current proposal names and this node lacks.
    named: Vec<MicroblockId>,
}

/// R3: what an earlier term left unmerged is void.
fn is_current(ledger: &Ledger, microblock: &Microblock) -> bool {
    ledger.committees().serves(microblock.header.committee())
}

impl Microblocks {
    pub(crate) fn new(ledger: &Ledger) -> Self {
        let fetches = ledger.committees().shards.iter().map(|_| Fetch::default()).collect();
        Self { known: BTreeMap::new(), fetches, named: Vec::new() }
    }

    pub(crate) fn load(ledger: &Ledger, archive: Archive) -> Result<Self, StoreError> {
        let mut microblocks = Self::new(ledger);
        for (shard, tip) in (0..).zip(&ledger.epoch_state().shards) {
            for id in archive.microblock_ids(ledger.epoch(), shard, tip.schedule.height(), usize::MAX)? {
                let stored = archive.microblock(ledger.epoch(), &id)?.filter(|it| is_current(ledger, it));
                microblocks.known.extend(stored.map(|microblock| (id, VerifiedMicroblock::trusted(microblock))));
            }
        }
        Ok(microblocks)
    }

    pub(crate) fn get(&self, id: &MicroblockId) -> Option<&VerifiedMicroblock> {
        self.known.get(id)
    }

    /// All of `ids`, if all are here.
    pub(crate) fn get_all(&self, ids: &[MicroblockId]) -> Option<Vec<VerifiedMicroblock>> {
        ids.iter().map(|id| self.get(id).cloned()).collect()
    }

    fn at(&self, shard: u16, height: Height) -> impl Iterator<Item = &VerifiedMicroblock> {
        let from = self.known.range(MicroblockId { shard, height, hash: Hash::ZERO }..);
        from.take_while(move |(id, _)| (id.shard, id.height) == (shard, height)).map(|(_, microblock)| microblock)
    }

    /// The microblock at `height` whose parent is `parent`.
    pub(crate) fn child(&self, shard: u16, (height, parent): (Height, Hash)) -> Option<&VerifiedMicroblock> {
        self.at(shard, height).find(|microblock| microblock.header.parent == parent)
    }

    /// The unbroken run that follows what `ledger` has merged of a shard.
    pub(crate) fn chain(&self, ledger: &Ledger, shard: u16) -> impl Iterator<Item = &VerifiedMicroblock> {
        let first = ledger.next_microblock(shard).and_then(|next| self.child(shard, next));
        std::iter::successors(first, move |last| self.child(shard, (last.header.height + 1, last.id().hash)))
    }

    /// The first height that [`Microblocks::chain`] lacks.
    pub(crate) fn next_height(&self, ledger: &Ledger, shard: u16) -> Height {
        ledger.next_microblock(shard).map_or(0, |(height, _)| height) + self.chain(ledger, shard).count() as Height
    }

    /// Checks and keeps a microblock from a peer. `None` means that it is too early to tell.
    pub(crate) fn receive(
        &mut self,
        fx: &mut Effects,
        ledger: &Ledger,
        peer: PeerId,
        microblock: &Arc<Microblock>,
    ) -> Option<Verdict> {
        let header = &microblock.header;
        if header.epoch != ledger.epoch() {
            return (header.epoch < ledger.epoch()).then_some(Verdict::Ignore);
        }
        let shards = &ledger.committees().shards;
        let (Some(committee), Some((next, _))) =
            (shards.get(usize::from(header.shard)), ledger.next_microblock(header.shard))
        else {
            return Some(Verdict::Reject);
        };
        if header.term < committee.id().term {
            return Some(Verdict::Ignore);
        }
        if header.term > committee.id().term || header.height >= next + WINDOW {
            return None;
        }
        let id = header.id();
        if let Some(known) = self.get(&id) {
            return Some(if **known == **microblock { Verdict::Accept } else { Verdict::Ignore });
        }
        if header.height < next || (self.at(id.shard, id.height).count() >= MAX_RIVALS && !self.named.contains(&id)) {
            return Some(Verdict::Ignore);
        }
        let Ok(verified) = VerifiedMicroblock::verify(microblock.clone(), committee, shards.len()) else {
            return Some(Verdict::Reject);
        };
        self.insert(fx, ledger, verified);
        if self.next_height(ledger, id.shard) < id.height {
            self.want(fx, id.shard, peer);
        }
        Some(Verdict::Accept)
    }

    /// Stores a microblock, so that it can be served and any proposal that names it can be made again (C6).
    pub(crate) fn insert(&mut self, fx: &mut Effects, ledger: &Ledger, microblock: VerifiedMicroblock) {
        let id = microblock.id();
        if is_current(ledger, &microblock)
            && let Entry::Vacant(place) = self.known.entry(id)
        {
            fx.write_all(Write::microblock(place.insert(microblock)));
            self.fetches[usize::from(id.shard)].clear();
            self.named.retain(|named| *named != id);
            fx.tell(Internal::ChainGrew);
        }
    }

    /// Notes that `peer` seems to have more of a shard's chain.
    pub(crate) fn want(&mut self, fx: &Effects, shard: u16, peer: PeerId) {
        if let Some(fetch) = self.fetches.get_mut(usize::from(shard)) {
            fetch.want(fx.now + GRACE, Some(peer));
        }
    }

    /// Notes that a proposal from `peer` names `ids`.
    pub(crate) fn want_named(&mut self, fx: &Effects, ids: &[MicroblockId], peer: PeerId) {
        self.named = ids.iter().filter(|id| !self.known.contains_key(id)).copied().collect();
        self.named.clone().iter().for_each(|id| self.want(fx, id.shard, peer));
    }

    /// Asks for whatever is overdue.
    pub(crate) fn advance(&mut self, fx: &mut Effects, ledger: &Ledger) -> Wake {
        let committees = ledger.committees();
        for (shard, committee) in (0..).zip(&committees.shards) {
            let holders = |fx: &Effects| {
                committee.peers().chain(committees.directory.peers()).filter(|peer| *peer != fx.me).collect()
            };
            if let Some(peer) = self.fetches[usize::from(shard)].poll(fx, holders) {
                let named: Vec<_> = self.named.iter().filter(|id| id.shard == shard).copied().collect();
                let (CommitteeId { epoch, term, .. }, from) = (committee.id(), self.next_height(ledger, shard));
                let request = if named.is_empty() {
                    Request::Microblocks { epoch, shard, term, from }
                } else {
                    Request::Named(epoch, named)
                };
                fx.ask(peer, request);
            }
        }
        earliest(self.fetches.iter().map(Fetch::due))
    }

    /// Forgets what the last final block of the same epoch merged, or made void.
    pub(crate) fn forget_merged(&mut self, ledger: &Ledger, merged: &[VerifiedMicroblock]) {
        self.known.retain(|id, microblock| {
            is_current(ledger, microblock)
                && ledger.next_microblock(id.shard).is_some_and(|(next, _)| id.height >= next)
        });
        self.named.clear();
        merged.iter().for_each(|microblock| self.fetches[usize::from(microblock.header.shard)].clear());
    }
}
