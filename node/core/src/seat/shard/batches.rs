//! S4: how batches reach a member's pool. Each is checked first, and each member fills only its own share.

use sherd_directory::Ledger;
use sherd_primitives::{FastMap, Hash, MemberIndex, PeerId, Transfer};
use sherd_shard::pace::ENTRY_WINDOW;
use sherd_shard::{Batch, CheckedBatch, MicroHeader, OWNERS_PER_ENTRY, Selection};

use super::ShardApp;
use super::check_queue::{CheckedBatches, Unchecked};
use super::vouching::Duty;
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
        self.enqueue(fx, peer, source, digest, batch, false);
    }

    pub(crate) fn on_vouch(&mut self, member: MemberIndex, digests: &[Hash]) {
        self.vouching.on_vouch(member, digests);
    }

    pub(crate) fn on_offer(&mut self, fx: &Effects, peer: PeerId, member: MemberIndex, digests: &[Hash]) {
        if self.wanted.0.is_empty() && self.has_room_for(member) && !self.vouching.has_named_a_forgery(member) {
            self.want(fx, digests.iter().take(MicroHeader::MAX_BATCHES).copied(), member, peer);
        }
    }

    pub(crate) fn on_fetched(&mut self, fx: &mut Effects, peer: PeerId, batches: &FastMap<Hash, Batch>) {
        let (digests, source) = std::mem::take(&mut self.wanted);
        let (found, missing): (Vec<_>, Vec<_>) = digests.into_iter().partition(|digest| batches.contains_key(digest));
        // A node serves what it is asked for unchecked, so the member that named a bad batch is the one to blame.
        let namer = self.committee.members()[usize::from(source)].identity.peer_id;
        found.iter().for_each(|digest| self.enqueue(fx, namer, source, Some(*digest), batches[digest].clone(), true));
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

    fn enqueue(
        &mut self,
        fx: &mut Effects,
        peer: PeerId,
        source: MemberIndex,
        digest: Option<Hash>,
        batch: Batch,
        is_fetched: bool,
    ) {
        let Some(transfers) = batch.unpack().map(|parts| batch.slots(parts.len())) else {
            return fx.penalize(peer, "sent a malformed batch");
        };
        // A proposal may go past its leader's share, but no further than the marks that its size limit counts.
        let names_it = |selection: &Selection| Some(selection.batch) == digest && selection.applied.fits(transfers);
        let welcome = self.has_room_for(source) || self.awaited.iter().any(names_it);
        if welcome && !digest.is_some_and(|digest| self.holds(&digest)) {
            let duty = match digest {
                Some(_) if !is_fetched => self.vouching.duty(fx, &self.committee, self.me, source, transfers),
                _ => Duty::Check,
            };
            // A member may name a batch that it only read, since others vouched for it.
            let answers_for_it = !is_fetched || !self.vouching.covers(transfers);
            let (arrived_at, ahead) = (fx.now, self.checks.waiting());
            self.checks.push(Unchecked {
                batch,
                digest,
                source,
                peer,
                answers_for_it,
                transfers,
                duty,
                arrived_at,
                ahead,
            });
        }
    }

    pub(crate) fn on_checked(&mut self, fx: &mut Effects, ledger: &Ledger, checked: CheckedBatches) {
        self.checks.on_checked(&checked);
        let (mut forwarded, mut vouched) = (Vec::new(), Vec::new());
        for (unchecked, transfers) in checked.batches {
            fx.counters.checked += if unchecked.duty == Duty::Rely { 0 } else { unchecked.transfers as u64 };
            match (transfers, unchecked.digest) {
                (None, _) if unchecked.answers_for_it => fx.penalize(unchecked.peer, "sent a forged transfer"),
                (None, _) => self.vouching.note_forgery(unchecked.source),
                (Some(transfers), Some(digest)) => {
                    vouched.extend((unchecked.duty == Duty::Vouch).then_some(digest));
                    self.parking.wake(&transfers);
                    self.keep(fx, &unchecked.batch, CheckedBatch { digest, transfers }, unchecked.source);
                }
                (Some(transfers), None) => forwarded.extend(transfers),
            }
        }
        if !vouched.is_empty() {
            fx.send(self.others(fx), Message::Vouch(self.sender(), vouched));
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
