//! S3: the node as users' way in. It journals what it accepts, and sends it on until the final chain spends it.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use sherd_consensus::Height;
use sherd_directory::{Calls, Ledger};
use sherd_primitives::{Committee, CommitteeId, FastMap, Hash, Histogram, Millis, Transfer};
use sherd_shard::pace::SendPace;
use sherd_shard::{
    Accounts, Admission, Batch, DropReason, EntryPool, EntryPoolLimits, Forward, MicroHeader, Microblock, Rejection,
    Routes, VerifiedMicroblock,
};

use crate::disk::key;
use crate::effects::{Effects, Wake, earliest};
use crate::{Action, Archive, Message, StoreError, Table, Write};

const REVIEW_EVERY: Millis = 250;
/// How long each sender's preferred owner lasts, in chain time.
const OWNER_TERM: Millis = 30_000;
/// The bytes of sent batches that are kept, in case a microblock names them.
const MAX_SENT_BYTES: usize = 32 << 20;

/// S8: an owner mostly seals a batch just as it was sent, and then its entry node need not fetch it back.
#[derive(Default)]
struct SentBatches {
    by_digest: FastMap<Hash, Batch>,
    /// Oldest first, with their sizes.
    order: VecDeque<(Hash, usize)>,
    bytes: usize,
}

impl SentBatches {
    fn keep(&mut self, batch: &Batch) {
        let (digest, bytes) = (batch.digest(), batch.0.len());
        self.by_digest.insert(digest, batch.clone());
        self.order.push_back((digest, bytes));
        self.bytes += bytes;
        while self.bytes > MAX_SENT_BYTES
            && let Some((oldest, bytes)) = self.order.pop_front()
        {
            self.by_digest.remove(&oldest);
            self.bytes -= bytes;
        }
    }
}

pub(crate) struct Entry {
    pool: EntryPool,
    next_page: u64,
    pace: SendPace,
    sent: SentBatches,
    review_at: Millis,
    /// The shards that hold some of its transfers, each with its next height and when to complain if that stands.
    awaited: BTreeMap<CommitteeId, (Height, Millis)>,
    /// The height at the last complaint. A halted directory can act on none, so it is not sent more.
    complained_on: Height,
    /// For the submissions of this step, by ticket.
    answers: Vec<(u64, Vec<Result<(), Rejection>>)>,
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
        // Long enough for a shard to replace a dead leader, which is no fault of the owner's.
        let mut pool = EntryPool::new(limits, 2 * ledger.timing().view_timeout_ms + 1_500);
        pool.reshard(ledger.committees().shards.len());
        let mut drops = BTreeMap::new();
        archive.each(Table::Drops, &[], |_, (bytes, reason): (Bytes, DropReason)| {
            drops.extend(
                Transfer::read(bytes, &genesis.transfers).map(|transfer| (transfer.id(), (transfer, reason, None))),
            );
            true
        })?;
        let mut next_page = 0;
        archive.each(Table::Journal, &[], |page, encoded: Vec<Bytes>| {
            let page = key::leading_number(page).unwrap_or(next_page);
            pool.open_page(page);
            for transfer in encoded.into_iter().filter_map(|bytes| Transfer::read(bytes, &genesis.transfers).ok()) {
                match drops.get_mut(&transfer.id()) {
                    Some((_, _, listed_on)) => *listed_on = Some(page),
                    None => pool.restore(now, &transfer, ledger.account(&transfer.sender()), page),
                }
            }
            next_page = page + 1;
            true
        })?;
        drops.into_values().for_each(|(transfer, reason, page)| pool.restore_drop(transfer, reason, page));
        let (pace, sent, awaited, answers) = Default::default();
        Ok(Self { pool, next_page, pace, sent, review_at: 0, awaited, complained_on: 0, answers })
    }

    /// How many transfers are not yet known to be final or dropped.
    pub(crate) fn pending(&self) -> usize {
        self.pool.len()
    }

    pub(crate) fn times_to_final(&self) -> Histogram {
        self.pool.times_to_final()
    }

    /// Whether one of the calls in `microblocks` may be this node's to answer for, which takes its receipt.
    pub(crate) fn awaits_a_call<'a>(&self, microblocks: impl IntoIterator<Item = &'a Microblock>) -> bool {
        !self.pool.is_empty() && Calls::of(microblocks).any(|(_, call)| self.pool.has_sender(&call.sender))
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
            ledger.route(transfer)?;
            if self.pool.accept(fx.now, transfer, ledger.account(&transfer.sender()), self.next_page)? == Admission::New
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
        self.answers.push((ticket, answers));
    }

    pub(crate) fn on_backlog(&mut self, now: Millis, depth: usize) {
        self.pace.note_backlog(now, depth);
    }

    /// Settles the transfers whose nonces `merged` spent, and returns them. The bodies will show which did it.
    pub(crate) fn settle(&mut self, fx: &mut Effects, merged: &[VerifiedMicroblock]) -> Vec<Transfer> {
        let (now, mut spent) = (fx.now, Vec::new());
        if self.pool.is_empty() {
            self.sent = SentBatches::default();
        } else {
            for MicroHeader { epoch, selections, .. } in merged.iter().map(|microblock| &microblock.header) {
                let sent = selections.iter().filter_map(|selection| self.sent.by_digest.remove_entry(&selection.batch));
                fx.write_all(sent.map(|(digest, batch)| Write::batch(*epoch, &digest, &batch)));
            }
            for debit in merged.iter().flat_map(|microblock| &microblock.delta.debits) {
                self.pool.settle(now, debit.address, debit.new_nonce, &mut spent);
            }
        }
        spent.iter().filter_map(|id| self.pool.get(id).cloned()).collect()
    }

    /// After a snapshot there is no block to show which transfer spent a nonce. A lookup node can tell.
    pub(crate) fn skip_to(&mut self, now: Millis, ledger: &Ledger) {
        let mut spent = Vec::new();
        for sender in self.pool.senders() {
            self.pool.settle(now, sender, ledger.account(&sender).nonce, &mut spent);
        }
        spent.iter().for_each(|id| self.resolve(id, false));
    }

    pub(crate) fn resolve(&mut self, id: &Hash, lost: bool) {
        self.pool.resolve(id, lost);
    }

    /// Sends everything again, since new committees have none of it.
    pub(crate) fn reshard(&mut self, ledger: &Ledger) {
        self.pool.reshard(ledger.committees().shards.len());
    }

    /// Sends what is due, saves what changed, and answers users. A node that is `syncing` knows no current shard.
    pub(crate) fn advance(&mut self, fx: &mut Effects, ledger: &Ledger, syncing: bool) -> Wake {
        let wake = if syncing {
            None
        } else {
            earliest([self.review(fx, ledger), self.send(fx, ledger), self.complain(fx, ledger)])
        };
        for (id, drop) in self.pool.changed_drops() {
            fx.write_synced(match drop {
                Some((transfer, reason)) => Write::put(Table::Drops, id.0.into(), &(transfer.bytes(), reason)),
                None => Write::Delete(Table::Drops, id.0.into()),
            });
        }
        fx.write_all(
            self.pool.finished_pages().into_iter().map(|page| Write::Delete(Table::Journal, key::number(page))),
        );
        self.pool.take_update().into_iter().for_each(|update| fx.act(Action::ShowPool(update)));
        self.answers.drain(..).for_each(|(ticket, answers)| fx.act(Action::Answer(ticket, answers)));
        wake
    }

    fn review(&mut self, fx: &Effects, ledger: &Ledger) -> Wake {
        if !self.pool.is_empty() && self.review_at <= fx.now {
            self.review_at = fx.now + REVIEW_EVERY;
            let accounts =
                Accounts::new(|sender| Some(ledger.account(sender)), ledger, ledger.rules(), ledger.oldest_base());
            self.pool.review(fx.now, &routes(fx, ledger), &accounts);
        }
        (!self.pool.is_empty()).then_some(self.review_at)
    }

    /// R2: an idle shard rarely speaks, so the directory learns of a stop from those who wait for it.
    fn complain(&mut self, fx: &mut Effects, ledger: &Ledger) -> Wake {
        let (patience, may_complain) = (ledger.timing().idle_block_ms, self.complained_on < ledger.height());
        let shards = &ledger.committees().shards;
        self.awaited.retain(|id, _| (0..).zip(shards).any(|(shard, it)| it.id() == *id && self.pool.awaits(shard)));
        for (shard, committee) in (0..).zip(shards).filter(|(shard, _)| self.pool.awaits(*shard)) {
            let (id, next) = (committee.id(), ledger.epoch_state().shards[usize::from(shard)].schedule.height());
            let awaited = self.awaited.entry(id).or_insert((next, fx.now + patience));
            if awaited.0 != next {
                *awaited = (next, fx.now + patience);
            }
            let due = awaited.1;
            if due <= fx.now && may_complain && ledger.may_accuse(shard) {
                fx.send_to_leaders(ledger, Message::Overdue(id));
                self.complained_on = ledger.height();
            }
        }
        self.awaited.values().map(|(_, due)| *due).filter(|&due| due > fx.now).min()
    }

    fn send(&mut self, fx: &mut Effects, ledger: &Ledger) -> Wake {
        let gapped = self.pool.senders_to_park();
        let ready = (self.pool.can_dispatch() || gapped > 0).then(|| self.pool.most_unsent().max(gapped));
        let send_at = self.pace.send_at(fx.now, ready, self.pool.in_flight(), ledger.timing().epoch_ms);
        if !fx.is_due(send_at) {
            return send_at;
        }
        let routes = routes(fx, ledger);
        let mut forwards = self.pool.dispatch(fx.now, &routes);
        forwards.extend(self.pool.dispatch_gapped(fx.now, &routes));
        for Forward { shard, owner, mut transfers } in forwards {
            let shard = &ledger.committees().shards[usize::from(shard)];
            let owner = fx.leader.map(|leader| leader.peer).or(shard.member(owner).map(|it| it.identity.peer_id));
            // The order in which the owner will seal them.
            transfers.sort_by_key(Transfer::nonce);
            for batch in Batch::split(&transfers).map(Batch::pack) {
                // Members store the batches that they vote on, and Raft's blocks come with theirs.
                if fx.leader.is_none() && !shard.peers().any(|member| member == fx.me) {
                    self.sent.keep(&batch);
                }
                fx.send(owner, Message::Forward { committee: shard.id(), base: ledger.height(), batch });
            }
        }
        self.pace.note_sent(fx.now, self.pool.in_flight());
        None
    }
}

fn routes(fx: &Effects, ledger: &Ledger) -> Routes {
    // O3: a lasting leader is the only owner.
    let members = |shard: &Committee| match fx.leader {
        Some(leader) => vec![fx.reaches(&leader.peer)],
        None => shard.indices().map(fx.is_up(shard)).collect(),
    };
    let tips = ledger.committees().shards.iter().zip(&ledger.epoch_state().shards);
    Routes {
        leaders: tips.map(|(shard, tip)| tip.schedule.leader(shard, 0)).collect(),
        reachable: ledger.committees().shards.iter().map(|shard| members(shard)).collect(),
        rotation: ledger.epoch_state().time / OWNER_TERM,
        spread: u16::from_be_bytes([fx.me.0[0], fx.me.0[1]]),
    }
}
