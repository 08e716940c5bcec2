//! S4: transfers that reached their owner before their turn. Here the nonces of several entry nodes meet.
//!
//! Parking is only a short cut. An entry node sends each transfer again when its turn comes, so any may be forgotten.

use std::collections::{BTreeMap, BTreeSet};

use sherd_primitives::{Account, Address, Amount, FastMap, FastSet, Millis, Transfer};

/// How far past its sender's next nonce a transfer may be parked.
pub(crate) const PARK_AHEAD: u64 = 1_024;
/// How long a transfer stays parked. Its entry node sends it anew when the owner changes, which is sooner.
pub(crate) const PARK_FOR: Millis = 45_000;
const MAX_PARKED: usize = 16_384;
/// A larger transfer waits at its entry node.
const MAX_PARKED_BYTES: usize = 4_096;
const SWEEP_EVERY: Millis = 1_000;

/// One sender's highest bid for each nonce, with the time at which it is forgotten.
#[derive(Default)]
struct Bids {
    by_nonce: BTreeMap<u64, (Transfer, Millis)>,
    cost: Amount,
}

impl Bids {
    fn remove(&mut self, nonce: u64) -> Option<(Transfer, Millis)> {
        let (transfer, until) = self.by_nonce.remove(&nonce)?;
        self.cost = self.cost.checked_sub(transfer.cost()).unwrap_or_default();
        Some((transfer, until))
    }
}

/// The transfers that one owner holds behind gaps. No other member checks or stores them.
#[derive(Default)]
pub struct Parking {
    senders: FastMap<Address, Bids>,
    by_count: BTreeSet<(usize, Address)>,
    count: usize,
    /// Senders whose gaps may have closed.
    woken: FastSet<Address>,
    sweep_at: Millis,
}

impl Parking {
    /// How many transfers are parked.
    pub fn parked(&self) -> usize {
        self.count
    }

    /// Notes transfers that another owner sealed, since they may close gaps.
    pub fn wake(&mut self, sealed: &[Transfer]) {
        if self.count > 0 {
            self.woken.extend(sealed.iter().map(Transfer::sender).filter(|sender| self.senders.contains_key(sender)));
        }
    }

    /// Forgets what is no longer early now that `nonce` is the sender's next. Its entry node may drop it as unfunded.
    pub fn settle(&mut self, sender: Address, nonce: u64) {
        while self.take_first(sender, nonce.saturating_add(1)).is_some() {}
    }

    pub(crate) fn take_woken(&mut self) -> FastSet<Address> {
        std::mem::take(&mut self.woken)
    }

    pub(crate) fn has(&self, sender: &Address) -> bool {
        self.count > 0 && self.senders.contains_key(sender)
    }

    /// Holds a transfer that is ahead of `account`, if the balance covers it along with the sender's others.
    pub(crate) fn park(&mut self, now: Millis, transfer: &Transfer, account: Account) {
        let nonce = transfer.nonce();
        if nonce <= account.nonce || nonce - account.nonce >= PARK_AHEAD || transfer.bytes().len() > MAX_PARKED_BYTES {
            return;
        }
        self.edit(transfer.sender(), |bids| {
            let rival = bids.by_nonce.get(&nonce).map(|(rival, _)| rival);
            let wins = rival.is_none_or(|rival| transfer.fee() > rival.fee() || transfer.id() == rival.id());
            let others = bids.cost.checked_sub(rival.map_or(Amount::ZERO, Transfer::cost)).unwrap_or_default();
            if let Some(cost) = others.checked_add(transfer.cost()).filter(|&cost| wins && cost <= account.balance) {
                bids.by_nonce.insert(nonce, (transfer.clone(), now + PARK_FOR));
                bids.cost = cost;
            }
        });
        // The sender with most gives way, so that a few cannot shut out the rest.
        if let Some(&(_, sender)) = self.by_count.last().filter(|_| self.count > MAX_PARKED) {
            self.edit(sender, |bids| bids.remove(*bids.by_nonce.last_key_value()?.0));
        }
    }

    /// Removes the sender's lowest nonce if it is below `end`, with the time until which it may be used.
    pub(crate) fn take_first(&mut self, sender: Address, end: u64) -> Option<(Transfer, Millis)> {
        let first = *self.senders.get(&sender)?.by_nonce.range(..end).next()?.0;
        self.edit(sender, |bids| bids.remove(first))
    }

    /// Now and then, forgets what has been parked too long.
    pub(crate) fn sweep(&mut self, now: Millis) {
        if now < self.sweep_at {
            return;
        }
        self.sweep_at = now + SWEEP_EVERY;
        let all = self.senders.values().flat_map(|bids| bids.by_nonce.values());
        let old: Vec<_> = all.filter(|(_, until)| *until <= now).map(|(it, _)| (it.sender(), it.nonce())).collect();
        for (sender, nonce) in old {
            self.edit(sender, |bids| bids.remove(nonce));
        }
    }

    /// Changes one sender's bids, and keeps the counts in step.
    fn edit<T>(&mut self, sender: Address, change: impl FnOnce(&mut Bids) -> T) -> T {
        let bids = self.senders.entry(sender).or_default();
        let before = bids.by_nonce.len();
        let result = change(bids);
        let after = bids.by_nonce.len();
        self.count = self.count + after - before;
        self.by_count.remove(&(before, sender));
        if after == 0 {
            self.senders.remove(&sender);
        } else {
            self.by_count.insert((after, sender));
        }
        result
    }
}
