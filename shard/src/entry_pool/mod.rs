//! S3: an entry node answers for each transfer it accepts, until the final chain spends its nonce.
//!
//! This file admits and settles transfers. `dispatch.rs` and `gapped.rs` send them to their shards.

mod dispatch;
mod drops;
mod gapped;
mod index;
mod load;
mod outcome;
mod queue;

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use sherd_primitives::{Account, Address, Amount, FastMap, FastSet, Hash, Histogram, Millis, Transfer};

use self::dispatch::Dispatcher;
pub use self::dispatch::{Forward, OWNERS_PER_ENTRY, Routes};
use self::drops::Drops;
pub use self::index::{PoolIndex, PoolUpdate};
use self::load::call_room;
pub use self::outcome::{Admission, DropReason, PoolStatus, Rejection};
use self::queue::{Queue, Slot};

/// How often one nonce may be outbid.
const MAX_REPLACEMENTS: usize = 16;
/// How much more a transfer pays to displace another. The two forms' lowest fees differ a little, and must not.
const DISPLACING_PERCENT: u128 = 10;

/// A sender with fewer transfers than this here may still add a call when calls have used their share.
const FEW_TRANSFERS: usize = 16;

/// What an entry node holds at most. Runnable and gapped transfers have separate room, so neither displaces the other.
#[derive(Debug, Clone, Copy)]
pub struct EntryPoolLimits {
    /// Transfers with no nonce missing before them.
    pub runnable: usize,
    /// Of those, from one sender.
    pub runnable_per_sender: usize,
    /// Transfers behind a missing nonce.
    pub gapped: usize,
    /// Of those, from one sender.
    pub gapped_per_sender: usize,
    /// How long a transfer waits behind a gap.
    pub gap_wait: Millis,
}

impl Default for EntryPoolLimits {
    fn default() -> Self {
        Self {
            runnable: 131_072,
            runnable_per_sender: 32_768,
            gapped: 32_768,
            gapped_per_sender: 4_096,
            gap_wait: 600_000,
        }
    }
}

/// The transfers that an entry node has accepted.
pub struct EntryPool {
    limits: EntryPoolLimits,
    queues: FastMap<Address, Queue>,
    /// Also holds those whose nonce is spent, until it is known by which transfer.
    by_id: FastMap<Hash, Transfer>,
    /// Those of the spent that had been outbid here.
    outbid: FastSet<Hash>,
    gapped: usize,
    /// The [`call_room`] that all of `by_id` take.
    calls: usize,
    /// The senders that may have gapped transfers to send.
    to_park: BTreeSet<Address>,
    /// The senders whose last runnable transfer can give way in a full pool, by its fee.
    displaceable: BTreeSet<(Amount, Address)>,
    /// How many transfers of each journal page are still held.
    pages: BTreeMap<u64, usize>,
    drops: Drops,
    dispatcher: Dispatcher,
    times_to_final: Histogram,
    /// The transfers, and the ends of senders' runs, that have changed since the last [`PoolUpdate`].
    changed_ids: Vec<Hash>,
    changed_runs: Vec<(Address, Option<u64>)>,
}

impl EntryPool {
    /// An empty entry pool, which sends a transfer again after at least `patience`.
    pub fn new(limits: EntryPoolLimits, patience: Millis) -> Self {
        Self {
            limits,
            queues: FastMap::default(),
            by_id: FastMap::default(),
            outbid: FastSet::default(),
            gapped: 0,
            calls: 0,
            to_park: BTreeSet::new(),
            displaceable: BTreeSet::new(),
            pages: BTreeMap::new(),
            drops: Drops::default(),
            dispatcher: Dispatcher::new(patience),
            times_to_final: Histogram::default(),
            changed_ids: Vec::new(),
            changed_runs: Vec::new(),
        }
    }

    /// Takes a transfer whose sender's final state is `account`. A new one belongs on journal page `page`.
    pub fn accept(
        &mut self,
        now: Millis,
        transfer: &Transfer,
        account: Account,
        page: u64,
    ) -> Result<Admission, Rejection> {
        if self.by_id.contains_key(&transfer.id()) {
            return Ok(Admission::Known);
        }
        let sender = transfer.sender();
        let gives_way =
            self.admit(transfer, account, self.queues.get(&sender).unwrap_or(&Queue::new(account.nonce)))?;
        if let Some(slot) = gives_way.and_then(|other| self.edit(other, Queue::displace)?) {
            self.give_up(slot, DropReason::Displaced);
        }
        self.hold(now, transfer, account, page, false);
        Ok(Admission::New)
    }

    /// Takes a transfer back from the journal. It was promised, so no limit applies; only a spent nonce drops it.
    pub fn restore(&mut self, now: Millis, transfer: &Transfer, account: Account, page: u64) {
        if transfer.nonce() >= account.nonce && !self.by_id.contains_key(&transfer.id()) {
            self.hold(now, transfer, account, page, true);
        }
    }

    fn hold(&mut self, now: Millis, transfer: &Transfer, account: Account, page: u64, sent: bool) {
        let sender = transfer.sender();
        self.queues.entry(sender).or_insert_with(|| Queue::new(account.nonce));
        let slot = Slot {
            transfer: transfer.clone(),
            page,
            accepted_at: now,
            sent,
            parked_in: None,
            replacements: 0,
            rivals: Vec::new(),
        };
        if let Some(Some(loser)) = self.edit(sender, |queue| queue.insert(slot)) {
            self.give_up(loser, DropReason::Outbid);
        }
        self.note_gapped(sender);
        *self.pages.entry(page).or_default() += 1;
        self.drops.forget(&transfer.id());
        self.calls += call_room(transfer);
        self.by_id.insert(transfer.id(), transfer.clone());
        self.changed_ids.push(transfer.id());
    }

    /// Returns the sender that must make room, if one must.
    fn admit(&self, transfer: &Transfer, account: Account, queue: &Queue) -> Result<Option<Address>, Rejection> {
        if transfer.nonce() < account.nonce {
            return Err(Rejection::NonceSpent { next: account.nonce });
        }
        let needed = queue.reserved_apart_from(transfer.nonce()).saturating_add(transfer.upfront());
        if account.balance < needed {
            return Err(Rejection::InsufficientFunds { balance: account.balance, needed });
        }
        // X7: calls leave room for plain transfers, and the busiest senders leave some for other callers.
        let eighths = match transfer.nonce().cmp(&queue.run_end()) {
            Ordering::Less => 8,
            Ordering::Equal if queue.runnable() + queue.gapped() < FEW_TRANSFERS => 7,
            Ordering::Equal => 6,
            // One behind a gap may never pay.
            Ordering::Greater => 2,
        };
        if call_room(transfer) > 0
            && self.calls + call_room(transfer) > self.limits.runnable.saturating_mul(eighths) / 8
        {
            return Err(Rejection::PoolFull);
        }
        let (own, own_limit, all, limit) = match queue.slot(transfer.nonce()) {
            Some(rival) if transfer.fee() <= rival.transfer.fee() => {
                return Err(Rejection::Underpriced { pending_fee: rival.transfer.fee() });
            }
            Some(rival) if rival.replacements >= MAX_REPLACEMENTS => return Err(Rejection::ReplacedTooOften),
            Some(_) => return Ok(None),
            None if transfer.nonce() == queue.run_end() => {
                (queue.runnable(), self.limits.runnable_per_sender, self.len() - self.gapped, self.limits.runnable)
            }
            None => (queue.gapped(), self.limits.gapped_per_sender, self.gapped, self.limits.gapped),
        };
        match (own < own_limit, all < limit) {
            (false, _) => Err(Rejection::SenderFull),
            (_, true) => Ok(None),
            // A fee behind a gap may never be paid, so it buys no room.
            _ if transfer.nonce() != queue.run_end() => Err(Rejection::PoolFull),
            _ => self.displaced_by(transfer).map(Some).ok_or(Rejection::PoolFull),
        }
    }

    /// The other sender with the cheapest displaceable transfer, if `transfer` pays enough more.
    fn displaced_by(&self, transfer: &Transfer) -> Option<Address> {
        let &(fee, sender) = self.displaceable.iter().find(|(_, sender)| *sender != transfer.sender())?;
        let premium = transfer.fee().0.checked_sub(fee.0)?;
        (premium > 0 && premium >= fee.0 / 100 * DISPLACING_PERCENT).then_some(sender)
    }

    /// Changes one sender's queue, and keeps every total in step with it.
    fn edit<T>(&mut self, sender: Address, change: impl FnOnce(&mut Queue) -> T) -> Option<T> {
        let queue = self.queues.get_mut(&sender)?;
        let run_end = |queue: &Queue| (!queue.is_empty()).then(|| queue.run_end());
        let (gapped, counts, old_end) = (queue.gapped(), queue.counts(), run_end(queue));
        let old_fee = queue.displaceable_fee();
        let result = change(queue);
        let new_fee = queue.displaceable_fee();
        if new_fee != old_fee {
            if let Some(fee) = old_fee {
                self.displaceable.remove(&(fee, sender));
            }
            self.displaceable.extend(new_fee.map(|fee| (fee, sender)));
        }
        if run_end(queue) != old_end {
            self.changed_runs.push((sender, run_end(queue)));
        }
        self.gapped = self.gapped + queue.gapped() - gapped;
        self.dispatcher.track(sender, queue, counts);
        if queue.is_empty() {
            self.queues.remove(&sender);
            self.to_park.remove(&sender);
        }
        Some(result)
    }

    /// Notes that the final chain has taken `sender` to `nonce`, and adds the ids that may have done it to `spent`.
    ///
    /// They stay pending until [`EntryPool::resolve`] says which did.
    pub fn settle(&mut self, now: Millis, sender: Address, nonce: u64, spent: &mut Vec<Hash>) {
        let Some((slots, waited)) = self.edit(sender, |queue| queue.advance(now, nonce)) else { return };
        self.dispatcher.note_wait(waited);
        self.note_gapped(sender);
        for slot in slots {
            self.times_to_final.record(now.saturating_sub(slot.accepted_at));
            self.release(slot.page);
            spent.push(slot.transfer.id());
            for rival in slot.rivals {
                self.release(rival.page);
                self.outbid.insert(rival.transfer.id());
                spent.push(rival.transfer.id());
            }
        }
    }

    /// How long transfers took from being accepted until the final chain spent their nonces.
    pub fn times_to_final(&self) -> Histogram {
        self.times_to_final
    }

    /// A transfer that is pending, or settled and not yet resolved.
    pub fn get(&self, id: &Hash) -> Option<&Transfer> {
        self.by_id.get(id)
    }

    /// Forgets a settled transfer. If it is known to have lost its nonce to another, its sender can still learn that.
    pub fn resolve(&mut self, id: &Hash, lost: bool) {
        let reason = if self.outbid.remove(id) { DropReason::Outbid } else { DropReason::NonceSpent };
        if let Some(transfer) = self.remove(id).filter(|_| lost) {
            self.changed_ids.extend(self.drops.remember(transfer, reason, None, &self.pages));
        }
        self.changed_ids.push(*id);
    }

    /// Drops what waited too long behind a gap, and a next transfer that has an `obstacle`.
    fn expire(
        &mut self,
        now: Millis,
        rotation: u64,
        sender: Address,
        obstacle: impl Fn(&Transfer) -> Option<DropReason>,
    ) {
        let gap_wait = self.limits.gap_wait;
        for (slot, reason) in
            self.edit(sender, |queue| queue.expire(now, rotation, gap_wait, obstacle)).unwrap_or_default()
        {
            self.give_up(slot, reason);
        }
    }

    fn remove(&mut self, id: &Hash) -> Option<Transfer> {
        self.by_id.remove(id).inspect(|transfer| self.calls -= call_room(transfer))
    }

    fn give_up(&mut self, slot: Slot, reason: DropReason) {
        self.release(slot.page);
        self.remove(&slot.transfer.id());
        self.changed_ids.push(slot.transfer.id());
        self.changed_ids.extend(self.drops.remember(slot.transfer, reason, Some(slot.page), &self.pages));
        slot.rivals.into_iter().for_each(|rival| self.give_up(rival, DropReason::Outbid));
    }

    /// The drops to save, and with `None` those to erase. Saved, they keep the journal from bringing a transfer back.
    pub fn changed_drops(&mut self) -> impl Iterator<Item = (Hash, Option<&(Transfer, DropReason)>)> {
        self.drops.take_unsaved()
    }

    /// Takes back a saved drop, with the journal page that still lists it, if one does.
    pub fn restore_drop(&mut self, transfer: Transfer, reason: DropReason, page: Option<u64>) {
        self.changed_ids.push(transfer.id());
        self.drops.restore(transfer, reason, page);
    }

    fn release(&mut self, page: u64) {
        self.pages.entry(page).and_modify(|held| *held -= 1);
    }

    /// Starts counting a journal page that was read from disk, so that it is deleted even if none of it is accepted.
    pub fn open_page(&mut self, page: u64) {
        self.pages.entry(page).or_default();
    }

    /// The journal pages that can be deleted, each once.
    pub fn finished_pages(&mut self) -> Vec<u64> {
        let finished = self.pages.extract_if(.., |_, held| *held == 0).map(|(page, _)| page);
        finished.inspect(|&page| self.drops.finish_page(page)).collect()
    }

    /// How many transfers are not yet known to be final or dropped.
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    /// Whether nothing is pending.
    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// Whether any pending transfer is from `sender`.
    pub fn has_sender(&self, sender: &Address) -> bool {
        self.queues.contains_key(sender)
    }

    /// Every sender with pending transfers, sorted.
    pub fn senders(&self) -> Vec<Address> {
        let mut senders: Vec<_> = self.queues.keys().copied().collect();
        senders.sort_unstable();
        senders
    }

    /// What readers have yet to be told, if anything.
    pub fn take_update(&mut self) -> Option<PoolUpdate> {
        let run_ends = std::mem::take(&mut self.changed_runs);
        let entry = |id: Hash| {
            let dropped = || self.drops.get(&id).map(|(transfer, reason)| (transfer.clone(), Some(*reason)));
            (id, self.by_id.get(&id).map(|transfer| (transfer.clone(), None)).or_else(dropped))
        };
        let transfers: Vec<_> = self.changed_ids.iter().copied().map(entry).collect();
        self.changed_ids.clear();
        let room = self.limits.runnable.saturating_sub(self.len() - self.gapped);
        (!transfers.is_empty() || !run_ends.is_empty()).then_some(PoolUpdate { transfers, run_ends, room })
    }
}
