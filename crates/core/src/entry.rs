//! S3: the node as users' way in. It journals what it accepts, and sends it on until the final chain spends it.

use std::collections::BTreeMap;

use bytes::Bytes;
use sherd_directory::Ledger;
use sherd_primitives::{Hash, Millis, Transfer};
use sherd_shard::{Admission, Batch, DropReason, Outbox, OutboxLimits, Parcel, Rejection, Routes, VerifiedMicroblock};

use crate::disk::key;
use crate::effects::Effects;
use crate::{Action, Archive, Message, StoreError, Table, Write};

const REVIEW_EVERY: Millis = 250;
/// How long each sender's preferred owner lasts, in chain time.
const OWNER_TERM: Millis = 30_000;
/// Under load, transfers gather this long at most before they are sent, so that messages are fewer and larger.
pub const MAX_LINGER: Millis = 40;

pub(crate) struct Entry {
    outbox: Outbox,
    next_page: u64,
    dispatched_at: Millis,
    review_at: Millis,
}

impl Entry {
    /// Takes up the journal where the last run left it.
    pub(crate) fn load(
        now: Millis,
        ledger: &Ledger,
        archive: Archive,
        limits: OutboxLimits,
    ) -> Result<Self, StoreError> {
        let genesis = ledger.genesis();
        // Long enough for a shard to rest and to replace a dead leader, which is no fault of the owner's.
        let mut outbox = Outbox::new(limits, 2 * genesis.timing.view_timeout_ms + 1_500);
        outbox.reshard(ledger.committees().shards.len());
        let mut drops = BTreeMap::new();
        archive.each(Table::Drops, &[], |_, (bytes, reason): (Bytes, DropReason)| {
            drops.extend(Transfer::read(bytes, &genesis.transfers).map(|transfer| (transfer.id(), (transfer, reason))));
            true
        })?;
        let mut next_page = 0;
        archive.each(Table::Journal, &[], |page, encoded: Vec<Bytes>| {
            let page = key::leading_number(page).unwrap_or(next_page);
            outbox.open_page(page);
            for transfer in encoded.into_iter().filter_map(|bytes| Transfer::read(bytes, &genesis.transfers).ok()) {
                if !drops.contains_key(&transfer.id()) {
                    outbox.restore(now, &transfer, ledger.account(&transfer.sender()), page);
                }
            }
            next_page = page + 1;
            true
        })?;
        drops.into_values().for_each(|(transfer, reason)| outbox.restore_drop(transfer, reason));
        Ok(Self { outbox, next_page, dispatched_at: 0, review_at: 0 })
    }

    pub(crate) fn outbox(&self) -> &Outbox {
        &self.outbox
    }

    pub(crate) fn submit(
        &mut self,
        fx: &mut Effects,
        ledger: &Ledger,
        syncing: bool,
        ticket: u64,
        transfers: &[Transfer],
    ) {
        let mut fresh = Vec::new();
        let mut admit = |transfer: &Transfer| {
            if syncing {
                return Err(Rejection::Syncing);
            }
            if self.outbox.accept(fx.now, transfer, ledger.account(&transfer.sender()), self.next_page)?
                == Admission::New
            {
                fresh.push(transfer.bytes().clone());
            }
            Ok(())
        };
        let answers: Vec<_> = transfers.iter().map(&mut admit).collect();
        if !fresh.is_empty() {
            fx.write_synced(Write::put(Table::Journal, key::number(self.next_page), &fresh));
            self.next_page += 1;
        }
        fx.counters.accepted += fresh.len() as u64;
        fx.counters.refused += answers.iter().filter(|answer| answer.is_err()).count() as u64;
        self.save_drops(fx);
        fx.act(Action::Answer(ticket, answers));
    }

    fn save_drops(&mut self, fx: &mut Effects) {
        for (id, drop) in self.outbox.changed_drops() {
            fx.write_synced(match drop {
                Some((transfer, reason)) => Write::put(Table::Drops, id.0.into(), &(transfer.bytes(), reason)),
                None => Write::Delete(Table::Drops, id.0.into()),
            });
        }
    }

    /// Settles the transfers whose nonces `merged` spent, and returns their ids. The bodies will show which did it.
    pub(crate) fn settle(&mut self, now: Millis, merged: &[VerifiedMicroblock]) -> Vec<Hash> {
        let mut spent = Vec::new();
        if !self.outbox.is_empty() {
            for debit in merged.iter().flat_map(|microblock| &microblock.delta.debits) {
                self.outbox.settle(now, debit.address, debit.new_nonce, &mut spent);
            }
        }
        spent
    }

    /// After a snapshot there is no block to show which transfer spent a nonce. A lookup node can tell.
    pub(crate) fn skip_to(&mut self, now: Millis, ledger: &Ledger) {
        let mut spent = Vec::new();
        for sender in self.outbox.senders() {
            self.outbox.settle(now, sender, ledger.account(&sender).nonce, &mut spent);
        }
        spent.iter().for_each(|id| self.resolve(id, false));
    }

    pub(crate) fn resolve(&mut self, id: &Hash, lost: bool) {
        self.outbox.resolve(id, lost);
    }

    pub(crate) fn begin_epoch(&mut self, ledger: &Ledger) {
        self.outbox.reshard(ledger.committees().shards.len());
    }

    pub(crate) fn advance(&mut self, fx: &mut Effects, ledger: &Ledger) {
        let review = !self.outbox.is_empty() && fx.reached(self.review_at);
        let linger = MAX_LINGER.min(self.outbox.in_flight() as Millis / 32);
        if review || (self.outbox.can_dispatch() && fx.reached(self.dispatched_at + linger)) {
            let shards = &ledger.committees().shards;
            // With few of a shard connected, the rest are more likely not dialled yet than dead.
            let reach = |shard: &std::sync::Arc<sherd_primitives::Committee>| {
                let known = fx.reaches_quorum(shard);
                shard.peers().map(|peer| !known || fx.reaches(&peer)).collect()
            };
            let reachable: Vec<_> = shards.iter().map(reach).collect();
            let routes = Routes { reachable: &reachable, rotation: ledger.agenda().time / OWNER_TERM };
            if review {
                self.review_at = fx.now + REVIEW_EVERY;
                fx.reached(self.review_at);
                self.outbox.review(fx.now, &routes, |address| ledger.account(address));
            }
            for Parcel { shard, owner, transfers } in self.outbox.dispatch(fx.now, &routes) {
                let shard = &shards[usize::from(shard)];
                for part in transfers.chunks(Batch::MAX_TRANSFERS) {
                    let message =
                        Message::Forward { committee: shard.id(), base: ledger.height(), batch: Batch::pack(part) };
                    fx.send(shard.member(owner).map(|member| member.identity.peer_id), message);
                }
                self.dispatched_at = fx.now;
            }
        }
        self.save_drops(fx);
        fx.write_all(
            self.outbox.finished_pages().into_iter().map(|page| Write::Delete(Table::Journal, key::number(page))),
        );
    }
}
