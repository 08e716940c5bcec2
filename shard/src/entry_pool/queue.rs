//! One sender's transfers at an entry node, by nonce.
//!
//! ```text
//! spent │ in flight │ not yet sent │ gap │ gapped
//!     nonce       unsent        run_end
//! ```

use std::collections::BTreeMap;

use sherd_primitives::{Amount, MemberIndex, Millis, Transfer};

use super::DropReason;
use super::load::{Lane, UNIT_WEIGHT, call_weight};
use crate::parking::PARK_AHEAD;

/// These outlast the parking of a transfer, and its way to a final block.
const ROTATIONS_TO_EXPIRE: u64 = 4;

pub(super) struct Slot {
    pub(super) transfer: Transfer,
    pub(super) page: u64,
    pub(super) accepted_at: Millis,
    /// Whether a shard may have it.
    pub(super) sent: bool,
    /// The rotation in which it was last sent to be parked.
    pub(super) parked_in: Option<u64>,
    /// How many transfers had this nonce before it.
    pub(super) replacements: usize,
    /// Those of them that a shard may have. Any can still win, so they stay pending until the nonce is spent.
    pub(super) rivals: Vec<Slot>,
}

impl Slot {
    /// Whether it has waited too long behind a gap. One that was parked may have paid in blocks that this node has yet
    /// to see, so the chain must have moved on as well.
    fn has_expired(&self, now: Millis, rotation: u64, gap_wait: Millis) -> bool {
        now >= self.accepted_at + gap_wait && self.parked_in.is_none_or(|then| rotation >= then + ROTATIONS_TO_EXPIRE)
    }
}

/// How many runnable transfers have been sent, and how many have not.
#[derive(Default, Clone, Copy, PartialEq, Eq)]
pub(super) struct Counts {
    pub(super) in_flight: usize,
    pub(super) unsent: usize,
    /// The weight of the calls in flight.
    pub(super) calls: u64,
}

pub(super) struct Queue {
    slots: BTreeMap<u64, Slot>,
    nonce: u64,
    unsent: u64,
    run_end: u64,
    /// The weight of the calls in flight.
    calls: u64,
    /// The cost of the run.
    reserved: Amount,
    /// The member that has the transfers in flight, or failed with them.
    pub(super) owner: Option<MemberIndex>,
    /// The member that was last sent gapped transfers, and the rotation then.
    pub(super) parked_with: Option<(MemberIndex, u64)>,
    /// Owners that failed since the last progress.
    pub(super) failures: u32,
    /// When the transfers in flight were sent, or last made progress.
    waiting_since: Millis,
    /// When the account last spent a nonce. Sending again does not reset it.
    advanced_at: Millis,
    /// Where the dispatcher has this sender in line: by the lane and fee of its next transfer.
    pub(super) in_line: Option<(Lane, Amount)>,
}

impl Queue {
    pub(super) fn new(nonce: u64) -> Self {
        Self {
            slots: BTreeMap::new(),
            nonce,
            unsent: nonce,
            run_end: nonce,
            calls: 0,
            reserved: Amount::ZERO,
            owner: None,
            parked_with: None,
            failures: 0,
            waiting_since: 0,
            advanced_at: 0,
            in_line: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub(super) fn run_end(&self) -> u64 {
        self.run_end
    }

    pub(super) fn runnable(&self) -> usize {
        (self.run_end - self.nonce) as usize
    }

    pub(super) fn gapped(&self) -> usize {
        self.slots.len() - self.runnable()
    }

    pub(super) fn in_flight(&self) -> usize {
        (self.unsent - self.nonce) as usize
    }

    pub(super) fn counts(&self) -> Counts {
        Counts { in_flight: self.in_flight(), unsent: self.runnable() - self.in_flight(), calls: self.calls }
    }

    pub(super) fn slot(&self, nonce: u64) -> Option<&Slot> {
        self.slots.get(&nonce)
    }

    /// The next transfer to send, if there is one.
    pub(super) fn next_unsent(&self) -> Option<&Transfer> {
        (self.unsent < self.run_end).then(|| &self.slots[&self.unsent].transfer)
    }

    /// How long the transfers in flight have gone without progress.
    pub(super) fn waited(&self, now: Millis) -> Option<Millis> {
        (self.in_flight() > 0).then(|| now.saturating_sub(self.waiting_since))
    }

    /// The next transfer, if it was sent and its turn came at least `wait` ago.
    pub(super) fn overdue(&self, now: Millis, wait: Millis) -> Option<&Transfer> {
        let next = self.slot(self.nonce).filter(|next| next.sent)?;
        (now >= self.advanced_at.max(next.accepted_at) + wait).then_some(&next.transfer)
    }

    /// The fee of the run's last transfer, if no shard may have its nonce. Only then is a drop sure to cost nothing.
    pub(super) fn displaceable_fee(&self) -> Option<Amount> {
        let last = (self.unsent < self.run_end).then(|| &self.slots[&(self.run_end - 1)])?;
        (!last.sent && last.rivals.is_empty()).then(|| last.transfer.fee())
    }

    /// Removes the run's last transfer, if it is displaceable.
    pub(super) fn displace(&mut self) -> Option<Slot> {
        self.displaceable_fee()?;
        self.reserved = self.reserved_apart_from(self.run_end - 1);
        self.run_end -= 1;
        self.slots.remove(&self.run_end)
    }

    /// What the run costs without the transfer at `nonce`.
    pub(super) fn reserved_apart_from(&self, nonce: u64) -> Amount {
        let own = self.slot(nonce).filter(|_| nonce < self.run_end).map_or(Amount::ZERO, |slot| slot.transfer.cost());
        self.reserved.checked_sub(own).unwrap_or_default()
    }

    /// Adds a transfer, and returns the one it outbids if that can no longer win.
    pub(super) fn insert(&mut self, mut slot: Slot) -> Option<Slot> {
        let nonce = slot.transfer.nonce();
        if nonce < self.run_end {
            self.reserved = self.reserved_apart_from(nonce).saturating_add(slot.transfer.cost());
            self.recall_from(nonce);
        }
        let mut loser = self.slots.remove(&nonce);
        if let Some(loser) = &mut loser {
            (slot.replacements, slot.rivals) = (loser.replacements + 1, std::mem::take(&mut loser.rivals));
        }
        slot.rivals.extend(loser.take_if(|loser| loser.sent));
        self.slots.insert(nonce, slot);
        self.extend_run();
        loser
    }

    fn extend_run(&mut self) {
        while let Some(slot) = self.slots.get(&self.run_end) {
            self.reserved = self.reserved.saturating_add(slot.transfer.cost());
            self.run_end += 1;
        }
    }

    /// Takes transfers of one lane to send, until they count as `limit`.
    pub(super) fn take_unsent(&mut self, now: Millis, lane: Lane, limit: u64, into: &mut Vec<Transfer>) {
        if self.in_flight() == 0 {
            self.waiting_since = now;
        }
        let mut taken = 0;
        for (_, slot) in self.slots.range_mut(self.unsent..self.run_end) {
            if taken >= limit * UNIT_WEIGHT || Lane::of(&slot.transfer) != lane {
                break;
            }
            let weight = call_weight(&slot.transfer);
            (taken, self.calls, self.unsent) = (taken + weight.max(UNIT_WEIGHT), self.calls + weight, self.unsent + 1);
            slot.sent = true;
            into.push(slot.transfer.clone());
        }
    }

    /// Takes the gapped transfers that `owner` lacks and would park, of those younger than `max_age`.
    pub(super) fn take_gapped(
        &mut self,
        now: Millis,
        max_age: Millis,
        owner: (MemberIndex, u64),
        into: &mut Vec<Transfer>,
    ) {
        let is_new_owner = self.parked_with.replace(owner) != Some(owner);
        let end = self.nonce.saturating_add(PARK_AHEAD).max(self.run_end);
        for (_, slot) in self.slots.range_mut(self.run_end..end) {
            if (is_new_owner || slot.parked_in.is_none()) && now < slot.accepted_at + max_age {
                (slot.sent, slot.parked_in) = (true, Some(owner.1));
                into.push(slot.transfer.clone());
            }
        }
    }

    /// Counts the transfers in flight as not sent.
    pub(super) fn recall(&mut self) {
        (self.unsent, self.calls) = (self.nonce, 0);
    }

    /// The same for those from `nonce` on.
    fn recall_from(&mut self, nonce: u64) {
        let first = self.unsent.min(nonce);
        self.calls -= self.slots.range(first..self.unsent).map(|(_, slot)| call_weight(&slot.transfer)).sum::<u64>();
        self.unsent = first;
    }

    /// Removes the transfers below the account's new `nonce`. Also says how long they took, if one owner handled them.
    pub(super) fn advance(&mut self, now: Millis, nonce: u64) -> (Vec<Slot>, Option<Millis>) {
        if nonce <= self.nonce {
            return (Vec::new(), None);
        }
        let waited = self.waited(now).filter(|_| self.failures == 0);
        let mut spent = Vec::new();
        while let Some(first) = self.slots.first_entry().filter(|first| *first.key() < nonce) {
            let slot = first.remove();
            self.calls -= if slot.transfer.nonce() < self.unsent { call_weight(&slot.transfer) } else { 0 };
            self.reserved = self.reserved.checked_sub(slot.transfer.cost()).unwrap_or_default();
            spent.push(slot);
        }
        (self.nonce, self.unsent, self.run_end) = (nonce, self.unsent.max(nonce), self.run_end.max(nonce));
        (self.failures, self.waiting_since, self.advanced_at) = (0, now, now);
        self.extend_run();
        (spent, waited)
    }

    /// Whether [`Queue::expire`] could find a gapped transfer to drop.
    pub(super) fn has_expired(&self, now: Millis, rotation: u64, gap_wait: Millis) -> bool {
        self.gapped() > 0 && self.slots.range(self.run_end..).any(|(_, slot)| slot.has_expired(now, rotation, gap_wait))
    }

    /// Removes gapped transfers that are too old, and the next transfer if it has an `obstacle`.
    pub(super) fn expire(
        &mut self,
        now: Millis,
        rotation: u64,
        gap_wait: Millis,
        obstacle: impl Fn(&Transfer) -> Option<DropReason>,
    ) -> Vec<(Slot, DropReason)> {
        let old = self.slots.extract_if(self.run_end.., |_, slot| slot.has_expired(now, rotation, gap_wait));
        let mut dropped: Vec<_> = old.map(|(_, slot)| (slot, DropReason::Expired)).collect();
        if let Some(reason) = self.slot(self.nonce).and_then(|next| obstacle(&next.transfer)) {
            dropped.extend(self.slots.remove(&self.nonce).map(|slot| (slot, reason)));
            self.recall();
            // An owner may have parked those behind it, so their wait starts now.
            self.slots
                .range_mut(..self.run_end)
                .filter(|(_, slot)| slot.sent)
                .for_each(|(_, slot)| slot.accepted_at = now);
            (self.run_end, self.reserved) = (self.nonce, Amount::ZERO);
        }
        dropped
    }
}
