//! S4: how batches reach a member's pool. Each is checked first, and each member fills only its own share.

use sherd_directory::Ledger;
use sherd_primitives::{FastMap, Hash, MemberIndex, PeerId, Transfer};
use sherd_shard::pace::ENTRY_WINDOW;
use sherd_shard::{Batch, CheckedBatch, MicroHeader, OWNERS_PER_ENTRY, Selection};

use super::ShardApp;
use super::check_queue::{CheckedBatches, Unchecked};
use crate::effects::Effects;
use crate::fetch::GRACE;
use crate::{Message, Write};

/// The most transfers that a member holds, checked or not. Members get equal shares of it.
const POOL_TRANSFERS: usize = 262_144;
const MIN_SHARE: usize = 2_048;
const _: () =
    assert!(OWNERS_PER_ENTRY * MIN_SHARE > ENTRY_WINDOW, "an entry node's owners must hold all that it sends");

impl ShardApp {
    /// Takes a batch that member `source` sealed or, with no source, transfers that an entry node wants sealed.
    pub(crate) fn on_batch(&mut self, fx: &mut Effects, peer: PeerId, source: Option<MemberIndex>, batch: Batch) {
        let digest = source.map(|_| batch.digest());
        let source = source.unwrap_or(self.me);
        while digest.is_none() && !self.has_room_for(source) && self.checks.evict_for(peer) {}
        self.enqueue(fx, peer, source, digest, batch);
    }

    pub(crate) fn on_offer(&mut self, fx: &Effects, peer: PeerId, member: MemberIndex, digests: &[Hash]) {
        if self.wanted.0.is_empty() && self.has_room_for(member) {
            self.want(fx, digests.iter().take(MicroHeader::MAX_BATCHES).copied(), member, peer);
        }
    }

    pub(crate) fn on_fetched(&mut self, fx: &mut Effects, peer: PeerId, batches: &FastMap<Hash, Batch>) {
        let (digests, source) = std::mem::take(&mut self.wanted);
        let (found, missing): (Vec<_>, Vec<_>) = digests.into_iter().partition(|digest| batches.contains_key(digest));
        // A node serves what it is asked for unchecked, so the member that named a bad batch is the one to blame.
        let namer = self.committee.members()[usize::from(source)].identity.peer_id;
        found.iter().for_each(|digest| self.enqueue(fx, namer, source, Some(*digest), batches[digest].clone()));
        if found.iter().any(|digest| self.holds(digest)) {
            self.fetch.clear();
        }
        self.want(fx, missing, source, peer);
    }

    fn has_room_for(&self, source: MemberIndex) -> bool {
        self.pool.load(source) + self.checks.load(source)
            < MIN_SHARE.max(POOL_TRANSFERS / self.committee.members().len())
    }

    fn holds(&self, digest: &Hash) -> bool {
        self.pool.get(digest).is_some() || self.checks.has(digest)
    }

    pub(super) fn want(
        &mut self,
        fx: &Effects,
        digests: impl IntoIterator<Item = Hash>,
        member: MemberIndex,
        peer: PeerId,
    ) {
        self.wanted = (digests.into_iter().filter(|digest| !self.holds(digest)).collect(), member);
        if self.wanted.0.is_empty() { self.fetch.clear() } else { self.fetch.want(fx.now + GRACE, Some(peer)) }
    }

    fn enqueue(&mut self, fx: &mut Effects, peer: PeerId, source: MemberIndex, digest: Option<Hash>, batch: Batch) {
        let Some(transfers) = batch.unpack().map(|parts| batch.slots(parts.len())) else {
            return fx.penalize(peer, "sent a malformed batch");
        };
        // A proposal may go past its leader's share, but no further than the marks that its size limit counts.
        let names_it = |selection: &Selection| Some(selection.batch) == digest && selection.applied.fits(transfers);
        let welcome = self.has_room_for(source) || self.awaited.iter().any(names_it);
        if welcome && !digest.is_some_and(|digest| self.holds(&digest)) {
            self.checks.push(fx.now, Unchecked { batch, digest, source, peer, transfers });
        }
    }

    pub(crate) fn on_checked(&mut self, fx: &mut Effects, ledger: &Ledger, checked: CheckedBatches) {
        self.checks.on_checked(fx.now, &checked);
        let mut forwarded = Vec::new();
        for (Unchecked { batch, digest, source, peer, transfers: count }, transfers) in checked.batches {
            fx.counters.checked += count as u64;
            match (transfers, digest) {
                (None, _) => fx.penalize(peer, "sent a forged transfer"),
                (Some(transfers), Some(digest)) => {
                    self.parking.wake(&transfers);
                    self.keep(fx, &batch, CheckedBatch { digest, transfers }, source);
                }
                (Some(transfers), None) => forwarded.extend(transfers),
            }
        }
        self.seal(fx, ledger, forwarded);
    }

    fn seal(&mut self, fx: &mut Effects, ledger: &Ledger, forwarded: Vec<Transfer>) {
        let transfers = self.pool.screen(fx.now, forwarded, &mut self.parking, &self.chain.accounts(ledger));
        for part in Batch::split(&transfers) {
            let batch = Batch::pack(part);
            self.keep(fx, &batch, CheckedBatch { digest: batch.digest(), transfers: part.to_vec() }, self.me);
            fx.send(self.others(fx), Message::Batch(self.sender(), batch));
        }
    }

    /// The batch is written before any vote that names it, so the vote's sync covers it too (C6).
    fn keep(&mut self, fx: &mut Effects, batch: &Batch, checked: CheckedBatch, source: MemberIndex) {
        fx.write(Write::batch(self.committee.id().epoch, &checked.digest, batch));
        self.pool.insert(fx.now, checked, source);
        self.runnable = self.runnable.map(|known| known.filter(|&runnable| runnable));
    }

    pub(super) fn others(&self, fx: &Effects) -> Vec<PeerId> {
        self.committee.peers().filter(|peer| *peer != fx.me).collect()
    }
}
