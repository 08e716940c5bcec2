//! S3: the node as users' way in. It journals what it accepts, and sends it on until the final chain spends it.

use std::collections::BTreeMap;

use bytes::Bytes;
use sherd_directory::Ledger;
use sherd_primitives::{Committee, Hash, Millis, Transfer};
use sherd_shard::{
    Admission, Batch, DropReason, EntryPool, EntryPoolLimits, Forward, Rejection, Routes, VerifiedMicroblock,
};

use crate::disk::key;
use crate::effects::Effects;
use crate::seat::AMPLE_BLOCK;
use crate::{Action, Archive, Message, StoreError, Table, Write};

const REVIEW_EVERY: Millis = 250;
/// How long each sender's preferred owner lasts, in chain time.
const OWNER_TERM: Millis = 30_000;
/// Under load, transfers gather this long at most before they are sent, so that messages are fewer and larger.
pub const MAX_LINGER: Millis = 40;
/// S7: while this machine has a backlog, they gather for this long each, up to a limit or an ample microblock.
/// Rounds that would compete with the backlog are then few, and all shards take theirs together.
const HOLD_PER_TRANSFER: Millis = 64;
const MAX_HOLD: Millis = 2_000;
/// A backlog counts as lasting through a pause this long, in which its clients send their next requests.
const BACKLOG_PAUSE: Millis = 2 * MAX_LINGER;

pub(crate) struct Entry {
    entry_pool: EntryPool,
    next_page: u64,
    dispatched_at: Millis,
    review_at: Millis,
    backlog_until: Millis,
    /// When the oldest of the transfers that could be sent became ready.
    ready_since: Option<Millis>,
}

impl Entry {
    /// Takes up the journal where the last run left it.
    pub(crate) fn load(
        now: Millis,
        ledger: &Ledger,
        archive: Archive,
        limits: EntryPoolLimits,
    ) -> Result<Self, StoreError> {
        let genesis = ledger.genesis();
        // Long enough for a shard to rest and to replace a dead leader, which is no fault of the owner's.
        let mut entry_pool = EntryPool::new(limits, 2 * genesis.timing.view_timeout_ms + 1_500);
        entry_pool.reshard(ledger.committees().shards.len());
        let mut drops = BTreeMap::new();
        archive.each(Table::Drops, &[], |_, (bytes, reason): (Bytes, DropReason)| {
            drops.extend(Transfer::read(bytes, &genesis.transfers).map(|transfer| (transfer.id(), (transfer, reason))));
            true
        })?;
        let mut next_page = 0;
        archive.each(Table::Journal, &[], |page, encoded: Vec<Bytes>| {
            let page = key::leading_number(page).unwrap_or(next_page);
            entry_pool.open_page(page);
            for transfer in encoded.into_iter().filter_map(|bytes| Transfer::read(bytes, &genesis.transfers).ok()) {
                if !drops.contains_key(&transfer.id()) {
                    entry_pool.restore(now, &transfer, ledger.account(&transfer.sender()), page);
                }
            }
            next_page = page + 1;
            true
        })?;
        drops.into_values().for_each(|(transfer, reason)| entry_pool.restore_drop(transfer, reason));
        Ok(Self { entry_pool, next_page, dispatched_at: 0, review_at: 0, backlog_until: 0, ready_since: None })
    }

    pub(crate) fn entry_pool(&self) -> &EntryPool {
        &self.entry_pool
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
            if self.entry_pool.accept(fx.now, transfer, ledger.account(&transfer.sender()), self.next_page)?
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

    pub(crate) fn on_backlog(&mut self, now: Millis) {
        self.backlog_until = now + BACKLOG_PAUSE;
    }

    fn save_drops(&mut self, fx: &mut Effects) {
        for (id, drop) in self.entry_pool.changed_drops() {
            fx.write_synced(match drop {
                Some((transfer, reason)) => Write::put(Table::Drops, id.0.into(), &(transfer.bytes(), reason)),
                None => Write::Delete(Table::Drops, id.0.into()),
            });
        }
    }

    /// Settles the transfers whose nonces `merged` spent, and returns their ids. The bodies will show which did it.
    pub(crate) fn settle(&mut self, now: Millis, merged: &[VerifiedMicroblock]) -> Vec<Hash> {
        let mut spent = Vec::new();
        if !self.entry_pool.is_empty() {
            for debit in merged.iter().flat_map(|microblock| &microblock.delta.debits) {
                self.entry_pool.settle(now, debit.address, debit.new_nonce, &mut spent);
            }
        }
        spent
    }

    /// After a snapshot there is no block to show which transfer spent a nonce. A lookup node can tell.
    pub(crate) fn skip_to(&mut self, now: Millis, ledger: &Ledger) {
        let mut spent = Vec::new();
        for sender in self.entry_pool.senders() {
            self.entry_pool.settle(now, sender, ledger.account(&sender).nonce, &mut spent);
        }
        spent.iter().for_each(|id| self.resolve(id, false));
    }

    pub(crate) fn resolve(&mut self, id: &Hash, lost: bool) {
        self.entry_pool.resolve(id, lost);
    }

    pub(crate) fn begin_epoch(&mut self, ledger: &Ledger) {
        self.entry_pool.reshard(ledger.committees().shards.len());
    }

    pub(crate) fn advance(&mut self, fx: &mut Effects, ledger: &Ledger) {
        if !self.entry_pool.is_empty() && fx.reached(self.review_at) {
            self.review_at = fx.now + REVIEW_EVERY;
            fx.reached(self.review_at);
            self.entry_pool.review(fx.now, &routes(fx, ledger), |address| ledger.account(address));
        }
        if self.send_at(fx.now, ledger).is_some_and(|time| fx.reached(time)) {
            for Forward { shard, owner, transfers } in self.entry_pool.dispatch(fx.now, &routes(fx, ledger)) {
                let shard = &ledger.committees().shards[usize::from(shard)];
                for part in transfers.chunks(Batch::MAX_TRANSFERS) {
                    let message =
                        Message::Forward { committee: shard.id(), base: ledger.height(), batch: Batch::pack(part) };
                    fx.send(shard.member(owner).map(|member| member.identity.peer_id), message);
                }
            }
            (self.dispatched_at, self.ready_since) = (fx.now, None);
        }
        self.save_drops(fx);
        fx.write_all(
            self.entry_pool.finished_pages().into_iter().map(|page| Write::Delete(Table::Journal, key::number(page))),
        );
    }

    /// When to send what is ready, if anything is.
    fn send_at(&mut self, now: Millis, ledger: &Ledger) -> Option<Millis> {
        self.ready_since = self.entry_pool.can_dispatch().then(|| self.ready_since.unwrap_or(now));
        // What is still unmerged at a hand-over starts again, so a hold must leave most of an epoch.
        let longest = MAX_HOLD.min(ledger.genesis().timing.epoch_ms / 4);
        let hold = match self.entry_pool.most_unsent() {
            AMPLE_BLOCK.. => 0,
            unsent => longest.min(HOLD_PER_TRANSFER * unsent as Millis),
        };
        let linger = MAX_LINGER.min(self.entry_pool.in_flight() as Millis / 32);
        Some(self.backlog_until.min(self.ready_since? + hold).max(self.dispatched_at + linger))
    }
}

fn routes(fx: &Effects, ledger: &Ledger) -> Routes {
    let members = |shard: &Committee| {
        // With few of a shard connected, the rest are more likely not dialled yet than dead.
        let known = fx.reaches_quorum(shard);
        shard.peers().map(|peer| !known || fx.reaches(&peer)).collect()
    };
    Routes {
        reachable: ledger.committees().shards.iter().map(|shard| members(shard)).collect(),
        rotation: ledger.epoch_state().time / OWNER_TERM,
        spread: u16::from_be_bytes([fx.me.0[0], fx.me.0[1]]),
    }
}
