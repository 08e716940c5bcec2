//! The memory that peers make this node hold: frames, send queues, gossip and yamux's buffers.
//!
//! Each buffer is charged to its peer's account. Preferred peers share one budget and strangers another, so no
//! stranger can take a seat holder's room. Past a budget, those that hold the most for the longest are disconnected.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};

use libp2p::PeerId;
use parking_lot::Mutex;
use sherd_primitives::{FastMap, FastSet};
use tokio::sync::Notify;

const STRANGERS_BYTES: usize = 96 << 20;
const PREFERRED_BYTES: usize = 256 << 20;
/// What each preferred peer may hold outside the budget. A message to a committee is charged to all, but stored once.
const PREFERRED_ALLOWANCE: usize = 8 << 20;
/// The accounts are added up each time that this much more has been charged.
const CHECK_EVERY_BYTES: usize = 2 << 20;
/// How much more a byte counts against a peer once it has been held for a while. An honest peer's buffers drain.
const LASTING_WEIGHT: usize = 4;

#[derive(Default)]
struct Growth {
    bytes: AtomicUsize,
    check_due: Notify,
}

/// What one peer holds, over all its connections.
pub(crate) struct Account {
    held: AtomicUsize,
    /// What it held at the last [`Budget::age`].
    held_before: AtomicUsize,
    preferred: AtomicBool,
    closed: AtomicBool,
    /// Gossip streams to the peer that have sent all there was. While there is one, no gossip is queued for it.
    pub(crate) drained_gossip_streams: AtomicUsize,
    growth: Arc<Growth>,
}

impl Account {
    pub(crate) fn is_preferred(&self) -> bool {
        self.preferred.load(Relaxed)
    }

    /// Whether the peer was evicted. Its connections then end at once.
    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    pub(crate) fn charge(self: &Arc<Self>, bytes: usize) -> Charge {
        let mut charge = Charge { account: self.clone(), bytes: 0 };
        charge.set(bytes);
        charge
    }
}

/// Bytes that count against an account until this is dropped.
pub(crate) struct Charge {
    account: Arc<Account>,
    bytes: usize,
}

impl Charge {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn set(&mut self, bytes: usize) {
        let (Account { held, growth, .. }, before) = (&*self.account, std::mem::replace(&mut self.bytes, bytes));
        if bytes < before {
            held.fetch_sub(before - bytes, Relaxed);
        } else if bytes > before {
            held.fetch_add(bytes - before, Relaxed);
            if growth.bytes.fetch_add(bytes - before, Relaxed) + (bytes - before) >= CHECK_EVERY_BYTES {
                growth.bytes.store(0, Relaxed);
                growth.check_due.notify_one();
            }
        }
    }

    pub(crate) fn add(&mut self, bytes: usize) {
        self.set(self.bytes + bytes);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[derive(Default)]
struct Accounts {
    open: FastMap<PeerId, Weak<Account>>,
    preferred: FastSet<PeerId>,
}

#[derive(Default)]
pub(crate) struct Budget {
    accounts: Mutex<Accounts>,
    growth: Arc<Growth>,
}

impl Budget {
    pub(crate) fn account(&self, peer: PeerId) -> Arc<Account> {
        let mut accounts = self.accounts.lock();
        accounts.open.get(&peer).and_then(Weak::upgrade).unwrap_or_else(|| {
            let account = Arc::new(Account {
                held: AtomicUsize::new(0),
                held_before: AtomicUsize::new(0),
                preferred: accounts.preferred.contains(&peer).into(),
                closed: false.into(),
                drained_gossip_streams: AtomicUsize::new(0),
                growth: self.growth.clone(),
            });
            accounts.open.insert(peer, Arc::downgrade(&account));
            account
        })
    }

    pub(crate) fn is_preferred(&self, peer: &PeerId) -> bool {
        self.accounts.lock().preferred.contains(peer)
    }

    pub(crate) fn preferred_count(&self) -> usize {
        self.accounts.lock().preferred.len()
    }

    pub(crate) fn set_preferred(&self, peers: FastSet<PeerId>) {
        let mut accounts = self.accounts.lock();
        for (peer, account) in &accounts.open {
            if let Some(account) = account.upgrade() {
                account.preferred.store(peers.contains(peer), Relaxed);
            }
        }
        accounts.preferred = peers;
    }

    /// Writes off what an evicted peer holds, which is about to be freed. If it returns, it has a new account.
    pub(crate) fn close(&self, peer: &PeerId) {
        if let Some(account) = self.accounts.lock().open.remove(peer).and_then(|account| account.upgrade()) {
            account.closed.store(true, Relaxed);
        }
    }

    /// Notes what each peer holds now, to tell later which bytes have lasted.
    pub(crate) fn age(&self) {
        let note = |account: Arc<Account>| account.held_before.store(account.held.load(Relaxed), Relaxed);
        self.accounts.lock().open.retain(|_, account| account.upgrade().map(note).is_some());
    }

    /// Returns when [`Self::overdrawn`] is worth a call.
    pub(crate) async fn check_due(&self) {
        self.growth.check_due.notified().await;
    }

    /// The peers to evict so that the rest fit.
    pub(crate) fn overdrawn(&self) -> Vec<PeerId> {
        let accounts = self.accounts.lock();
        let mut evicted = Vec::new();
        for (preferred, allowance, limit) in [(false, 0, STRANGERS_BYTES), (true, PREFERRED_ALLOWANCE, PREFERRED_BYTES)]
        {
            let open = accounts.open.iter().filter_map(|(&peer, account)| Some((peer, account.upgrade()?)));
            let holding = |(peer, account): (PeerId, Arc<Account>)| {
                let held = account.held.load(Relaxed);
                let weight = held + LASTING_WEIGHT * held.min(account.held_before.load(Relaxed));
                (peer, held.saturating_sub(allowance), weight)
            };
            let mut holdings: Vec<_> =
                open.filter(|(_, account)| account.is_preferred() == preferred).map(holding).collect();
            holdings.retain(|&(_, counted, _)| counted > 0);
            let mut total: usize = holdings.iter().map(|(_, counted, _)| counted).sum();
            if total > limit {
                holdings.sort_unstable_by_key(|&(.., weight)| Reverse(weight));
            }
            for (peer, counted, _) in holdings {
                if total > limit {
                    total -= counted;
                    evicted.push(peer);
                }
            }
        }
        evicted
    }
}

#[cfg(test)]
impl Account {
    pub(crate) fn held(&self) -> usize {
        self.held.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_class_answers_only_for_its_own_budget() {
        let (budget, [stranger, small, large]) = (Budget::default(), [(); 3].map(|()| PeerId::random()));
        budget.set_preferred([small, large].into_iter().collect());
        let _small = budget.account(small).charge(PREFERRED_ALLOWANCE);
        let mut heavy = budget.account(large).charge(PREFERRED_ALLOWANCE + PREFERRED_BYTES);
        let mut junk = budget.account(stranger).charge(STRANGERS_BYTES);
        assert_eq!(budget.overdrawn(), []);
        junk.add(1);
        assert_eq!(budget.overdrawn(), [stranger]);
        budget.close(&stranger);
        heavy.add(1);
        assert_eq!(budget.overdrawn(), [large]);
    }

    #[test]
    fn one_large_message_outlives_smaller_buffers_that_never_drain() {
        let (budget, honest) = (Budget::default(), PeerId::random());
        let _stuck: Vec<_> =
            (0..STRANGERS_BYTES >> 20).map(|_| budget.account(PeerId::random()).charge(1 << 20)).collect();
        budget.age();
        let _reply = budget.account(honest).charge(4 << 20);
        let evicted = budget.overdrawn();
        assert!(evicted.len() == 4 && !evicted.contains(&honest));
    }
}
