//! The entry pool's running totals against a recount, under random use.

use std::collections::{BTreeMap, BTreeSet};

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sherd_primitives::*;
use sherd_shard::*;

use crate::entry_pool::{Indexed, OWNER_TIMEOUT, SMALL, finalise, pool_status};
use crate::*;

const NONCES: u64 = 24;

struct Model {
    entry_pool: Indexed,
    rng: ChaCha8Rng,
    now: Millis,
    shards: usize,
    accounts: BTreeMap<Address, Account>,
    /// The transfers that should be pending, by the page that each has to itself.
    journal: BTreeMap<u64, Transfer>,
    /// The pages whose transfers have been dispatched.
    sent: BTreeSet<u64>,
}

impl Model {
    fn run_of(&self, sender: Address) -> Vec<&Transfer> {
        let at = |nonce| self.journal.values().rfind(|held| (held.sender(), held.nonce()) == (sender, nonce));
        (self.accounts[&sender].nonce..NONCES).map_while(at).collect()
    }

    /// Nonces behind a gap. An outbid transfer that was sent shares its nonce, and takes the room of a runnable one.
    fn gapped_of(&self, sender: Address) -> usize {
        let own = self.journal.values().filter(|held| held.sender() == sender);
        own.map(Transfer::nonce).collect::<BTreeSet<_>>().len() - self.run_of(sender).len()
    }

    /// Whether `transfer` extends its run, and pays more than the end of another's whose nonce no shard has.
    fn displaces(&self, transfer: &Transfer) -> bool {
        let place = |it: &Transfer| (it.sender(), it.nonce());
        let was_sent = |last: &Transfer| {
            self.journal.iter().any(|(page, it)| place(it) == place(last) && self.sent.contains(page))
        };
        let others = self.accounts.keys().filter(|&&sender| sender != transfer.sender());
        let mut ends = others.filter_map(|&sender| self.run_of(sender).pop());
        transfer.nonce() == self.accounts[&transfer.sender()].nonce + self.run_of(transfer.sender()).len() as u64
            && ends.any(|last| last.fee() < transfer.fee() && !was_sent(last))
    }

    /// What the entry pool should answer, worked out from nothing but the journal.
    fn expected(&self, transfer: &Transfer) -> Result<Admission, Rejection> {
        let (sender, nonce) = (transfer.sender(), transfer.nonce());
        let (Account { balance, nonce: next }, run) = (self.accounts[&sender], self.run_of(sender));
        let own: Vec<_> = self.journal.values().filter(|held| held.sender() == sender).collect();
        let others = run.iter().filter(|held| held.nonce() != nonce);
        let needed = Amount(others.map(|held| held.cost().0).sum::<u128>() + transfer.upfront().0);
        let gapped: usize = self.accounts.keys().map(|&sender| self.gapped_of(sender)).sum();
        let (sender_full, pool_full) = if nonce == next + run.len() as u64 {
            (run.len() >= SMALL.runnable_per_sender, self.journal.len() - gapped >= SMALL.runnable)
        } else {
            (self.gapped_of(sender) >= SMALL.gapped_per_sender, gapped >= SMALL.gapped)
        };
        match own.iter().rfind(|held| held.nonce() == nonce) {
            _ if own.contains(&transfer) => Ok(Admission::Known),
            _ if nonce < next => Err(Rejection::NonceSpent { next }),
            _ if balance < needed => Err(Rejection::InsufficientFunds { balance, needed }),
            Some(held) if transfer.fee() <= held.fee() => Err(Rejection::Underpriced { pending_fee: held.fee() }),
            None if sender_full => Err(Rejection::SenderFull),
            None if pool_full && !self.displaces(transfer) => Err(Rejection::PoolFull),
            _ => Ok(Admission::New),
        }
    }

    fn dispatch(&mut self, reachable: &[Vec<bool>]) -> usize {
        let most_unsent = self.entry_pool.most_unsent();
        let dispatches = self.entry_pool.dispatch(
            self.now,
            &Routes { reachable: reachable.to_vec(), rotation: self.now / 30_000, spread: 0, leaders: Vec::new() },
        );
        assert!(dispatches.iter().all(|dispatch| !dispatch.transfers.is_empty()));
        let to_shards = dispatches.chunk_by(|a, b| a.shard == b.shard);
        let counts = to_shards.map(|forwards| forwards.iter().map(|forward| forward.transfers.len()).sum());
        assert_eq!(counts.max().unwrap_or(0), most_unsent);
        let sent: Vec<_> = dispatches.iter().flat_map(|dispatch| &dispatch.transfers).collect();
        assert!(sent.iter().all(|transfer| self.run_of(transfer.sender()).contains(transfer)));
        let runnable: usize = self.accounts.keys().map(|&sender| self.run_of(sender).len()).sum();
        assert_eq!((self.entry_pool.in_flight(), self.entry_pool.can_dispatch()), (runnable, false));
        self.sent.extend(self.journal.iter().filter(|(_, held)| sent.contains(held)).map(|(page, _)| page));
        sent.len()
    }

    fn step(&mut self, page: u64, transfers: &[Transfer]) {
        let sender = transfers.choose(&mut self.rng).unwrap().sender();
        let account = self.accounts[&sender];
        let reachable: Vec<Vec<_>> = (0..self.shards).map(|_| self.rng.random::<[bool; 3]>().into()).collect();
        match self.rng.random_range(0..20) {
            0..12 => {
                let nonce = (account.nonce + self.rng.random_range(0..7)).saturating_sub(1);
                let bids: Vec<_> = transfers.iter().filter(|it| (it.sender(), it.nonce()) == (sender, nonce)).collect();
                let Some(&transfer) = bids.choose(&mut self.rng) else { return };
                let answer = self.expected(transfer);
                assert_eq!(self.entry_pool.accept(self.now, transfer, account, page), answer);
                self.journal.extend((answer == Ok(Admission::New)).then(|| (page, transfer.clone())));
            }
            12..15 => drop(self.dispatch(&reachable)),
            15..17 => {
                self.now += self.rng.random_range(0..SMALL.gap_wait / 2);
                self.entry_pool.review(
                    self.now,
                    &Routes { reachable, rotation: 0, spread: 0, leaders: Vec::new() },
                    &senders(|at| Some(self.accounts[at])),
                );
            }
            17..19 => {
                let nonce = account.nonce + self.rng.random_range(0..4);
                self.accounts.insert(sender, Account { balance: Amount::coins(self.rng.random_range(0..12)), nonce });
                finalise(&mut self.entry_pool, self.now, sender, nonce, &[]);
            }
            _ => {
                self.shards = self.rng.random_range(1..4);
                self.entry_pool.reshard(self.shards);
                assert_eq!(self.dispatch(&vec![vec![true]; self.shards]), self.entry_pool.in_flight());
            }
        }
    }

    /// Nothing leaves without a reason, and every page is finished exactly when its transfer leaves.
    fn recount(&mut self) {
        for page in self.entry_pool.finished_pages() {
            let gone = self.journal.remove(&page).unwrap();
            assert!(matches!(pool_status(&mut self.entry_pool, &gone), Some(PoolStatus::Dropped(_))));
        }
        assert_eq!(self.entry_pool.len(), self.journal.len());
        for held in self.journal.values() {
            let runnable = self.run_of(held.sender()).iter().any(|it| it.nonce() == held.nonce());
            assert_eq!(
                pool_status(&mut self.entry_pool, held),
                Some(if runnable { PoolStatus::Pending } else { PoolStatus::Gapped })
            );
        }
        let senders: BTreeSet<_> = self.journal.values().map(Transfer::sender).collect();
        assert!(senders.into_iter().eq(self.entry_pool.senders()));
    }
}

#[test]
fn the_entry_pool_agrees_with_a_recount_after_every_random_operation() {
    let bids = |sender| (0..NONCES).flat_map(move |nonce| (1..4).map(move |price| bid(sender, nonce, price)));
    let transfers: Vec<_> = (0..3).flat_map(bids).collect();
    for seed in 0..300 {
        println!("seed {seed}");
        let mut model = Model {
            entry_pool: Indexed::new(SMALL, OWNER_TIMEOUT),
            rng: ChaCha8Rng::seed_from_u64(seed),
            now: 0,
            shards: 1,
            accounts: transfers.iter().map(|transfer| (transfer.sender(), RICH)).collect(),
            journal: BTreeMap::new(),
            sent: BTreeSet::new(),
        };
        for page in 0..400 {
            model.step(page, &transfers);
            model.recount();
        }
    }
}
