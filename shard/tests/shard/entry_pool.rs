//! S3: an entry node can say where each transfer that it accepted stands.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use sherd_primitives::*;
use sherd_shard::*;

use crate::*;

pub(crate) const OWNER_TIMEOUT: Millis = 1_000;
pub(crate) const SMALL: EntryPoolLimits =
    EntryPoolLimits { runnable: 6, runnable_per_sender: 4, gapped: 5, gapped_per_sender: 3, gap_wait: 60_000 };

/// An entry pool with its readers' index.
pub(crate) struct Indexed(EntryPool, PoolIndex);

impl Indexed {
    pub(crate) fn new(limits: EntryPoolLimits, timeout: Millis) -> Self {
        Self(EntryPool::new(limits, timeout), PoolIndex::new(&limits))
    }

    pub(crate) fn index(&mut self) -> &PoolIndex {
        self.0.take_update().into_iter().for_each(|update| self.1.apply(update));
        &self.1
    }
}

impl std::ops::Deref for Indexed {
    type Target = EntryPool;

    fn deref(&self) -> &EntryPool {
        &self.0
    }
}

impl std::ops::DerefMut for Indexed {
    fn deref_mut(&mut self) -> &mut EntryPool {
        &mut self.0
    }
}

pub(crate) fn default_pool() -> Indexed {
    Indexed::new(EntryPoolLimits::default(), OWNER_TIMEOUT)
}

pub(crate) fn offer(entry_pool: &mut EntryPool, transfer: &Transfer) -> Result<Admission, Rejection> {
    entry_pool.accept(0, transfer, RICH, 0)
}

/// Settles `sender` up to `nonce`, where `winners` are the transfers that became final.
pub(crate) fn finalise(entry_pool: &mut EntryPool, now: Millis, sender: Address, nonce: u64, winners: &[Transfer]) {
    let mut spent = Vec::new();
    entry_pool.settle(now, sender, nonce, &mut spent);
    spent.iter().for_each(|id| entry_pool.resolve(id, winners.iter().all(|winner| winner.id() != *id)));
}

pub(crate) fn pool_status(entry_pool: &mut Indexed, transfer: &Transfer) -> Option<PoolStatus> {
    entry_pool.index().find(&transfer.id()).map(|(_, pool_status)| pool_status)
}

fn sent(entry_pool: &mut Indexed) -> Vec<Transfer> {
    let dispatches =
        entry_pool.dispatch(0, &Routes { reachable: vec![vec![true]], rotation: 0, spread: 0, leaders: Vec::new() });
    dispatches.into_iter().flat_map(|dispatch| dispatch.transfers).collect()
}

fn review(entry_pool: &mut EntryPool, now: Millis, account: Account) {
    entry_pool.review(
        now,
        &Routes { reachable: vec![vec![true]], rotation: 0, spread: 0, leaders: Vec::new() },
        &senders(|_| Some(account)),
    );
}

#[test]
fn nonces_leave_in_order_whatever_order_they_came_in() {
    let run: Vec<_> = (0..100).map(|nonce| pay(0, nonce)).collect();
    for seed in 0..20 {
        let (mut entry_pool, mut shuffled, mut out) = (default_pool(), run.clone(), Vec::new());
        shuffled.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        for transfer in &shuffled {
            assert_eq!(offer(&mut entry_pool, transfer), Ok(Admission::New));
            out.extend(sent(&mut entry_pool));
        }
        assert!(out == run, "seed {seed}");
    }
}

#[test]
fn a_burst_shuffled_over_three_nodes_applies_in_order_and_one_of_a_pair_wins() {
    let mut burst: Vec<_> = (0..100).map(|nonce| pay(0, nonce)).collect();
    burst.shuffle(&mut ChaCha8Rng::seed_from_u64(0));
    let mut nodes = [default_pool(), default_pool(), default_pool()];
    (0..).zip(&burst).for_each(|(at, transfer)| assert!(offer(&mut nodes[at % 3], transfer).is_ok()));
    let pair = [burst[0].clone(), bid(0, burst[0].nonce(), 2)];
    offer(&mut nodes[1], &pair[1]).unwrap();

    let (mut pool, mut account, mut applied) = (BatchPool::default(), RICH, Vec::new());
    for _ in 0..100 {
        let forwards = nodes.iter_mut().map(sent).filter(|transfers| !transfers.is_empty());
        forwards.for_each(|transfers| pool.insert(0, checked(&transfers), 0));
        let (selections, delta) = pool.snapshot().select(&senders(|_| Some(account)), CallRoom::default());
        for Selection { batch, applied: marks } in &selections {
            applied.extend(marks.iter().map(|at| pool.get(batch).unwrap().transfers[at].clone()));
        }
        pool.retire(&selections);
        account = delta.effect_on(&address(0), account);
        nodes.iter_mut().for_each(|node| finalise(node, 0, address(0), account.nonce, &applied));
    }
    assert!(applied.iter().map(Transfer::nonce).eq(0..100));
    assert!(nodes.iter().all(|node| node.is_empty()));
    // The lower bid can win, by leaving its node together with the nonce before it.
    let loser = pair.iter().position(|transfer| !applied.contains(transfer)).unwrap();
    assert_eq!(pool_status(&mut nodes[loser], &pair[loser]), Some(PoolStatus::Dropped(DropReason::NonceSpent)));
    assert_eq!(pool_status(&mut nodes[1 - loser], &pair[1 - loser]), None);
}

#[test]
fn far_nonces_and_runnable_ones_fill_separate_room() {
    let mut entry_pool = Indexed::new(SMALL, OWNER_TIMEOUT);
    let mut fill = |sender, from: u64| {
        (0..100)
            .find_map(|at| offer(&mut entry_pool, &pay(sender, from + at)).err().map(|rejection| (at, rejection)))
            .expect("a small pool refuses one of 100 transfers")
    };
    assert_eq!(fill(0, 1 << 40), (3, Rejection::SenderFull));
    assert_eq!(fill(1, 1 << 40), (2, Rejection::PoolFull));
    assert_eq!(fill(0, 0), (4, Rejection::SenderFull));
    assert_eq!(fill(1, 0), (2, Rejection::PoolFull));
    assert_eq!(sent(&mut entry_pool).len(), 6);

    assert_eq!(offer(&mut entry_pool, &bid(1, 0, 2)), Ok(Admission::New), "a replacement needs no room");
    finalise(&mut entry_pool, 0, address(1), 1, &[]);
    assert_eq!(offer(&mut entry_pool, &pay(1, 2)), Ok(Admission::New));
}

#[test]
fn a_valid_transfer_is_pending_until_final_and_a_repeat_is_not_sent_twice() {
    let (mut entry_pool, transfers) = (default_pool(), [pay(0, 0)]);
    assert_eq!(pool_status(&mut entry_pool, &transfers[0]), None);
    assert_eq!(offer(&mut entry_pool, &transfers[0]), Ok(Admission::New));
    assert_eq!(sent(&mut entry_pool), transfers);
    assert_eq!(offer(&mut entry_pool, &transfers[0]), Ok(Admission::Known));
    assert_eq!(sent(&mut entry_pool), []);

    let mut spent = Vec::new();
    entry_pool.settle(0, address(0), 1, &mut spent);
    assert_eq!(
        pool_status(&mut entry_pool, &transfers[0]),
        Some(PoolStatus::Pending),
        "a rival may have spent the nonce"
    );
    entry_pool.resolve(&spent[0], false);
    assert_eq!(pool_status(&mut entry_pool, &transfers[0]), None);
    let repeat = entry_pool.accept(0, &transfers[0], Account { nonce: 1, ..RICH }, 1);
    assert_eq!(repeat, Err(Rejection::NonceSpent { next: 1 }));
}

#[test]
fn funds_must_cover_the_pending_run_too() {
    let (mut entry_pool, cost) = (default_pool(), pay(0, 0).cost());
    let account = Account { balance: Amount::coins(2), nonce: 0 };
    entry_pool.accept(0, &pay(0, 0), account, 0).unwrap();
    let unfunded = Rejection::InsufficientFunds { balance: account.balance, needed: cost.saturating_add(cost) };
    assert_eq!(entry_pool.accept(0, &pay(0, 1), account, 0), Err(unfunded));
    assert_eq!(entry_pool.accept(0, &bid(0, 0, 10), account, 0), Ok(Admission::New), "what it replaces is not counted");
}

#[test]
fn a_transfer_that_expired_says_so_and_is_accepted_anew() {
    let (mut entry_pool, gapped, runnable) = (Indexed::new(SMALL, OWNER_TIMEOUT), pay(0, 2), pay(0, 0));
    offer(&mut entry_pool, &gapped).unwrap();
    offer(&mut entry_pool, &runnable).unwrap();
    review(&mut entry_pool, SMALL.gap_wait - 1, RICH);
    assert_eq!(pool_status(&mut entry_pool, &gapped), Some(PoolStatus::Gapped));
    review(&mut entry_pool, SMALL.gap_wait, RICH);
    assert_eq!(pool_status(&mut entry_pool, &gapped), Some(PoolStatus::Dropped(DropReason::Expired)));
    assert_eq!(pool_status(&mut entry_pool, &runnable), Some(PoolStatus::Pending));
    assert_eq!(offer(&mut entry_pool, &gapped), Ok(Admission::New));
    assert_eq!(pool_status(&mut entry_pool, &gapped), Some(PoolStatus::Gapped));
}

#[test]
fn a_transfer_that_can_no_longer_be_paid_is_dropped_and_those_behind_it_wait() {
    let (mut entry_pool, run) = (default_pool(), [pay(0, 0), pay(0, 1)]);
    run.iter().for_each(|transfer| assert!(offer(&mut entry_pool, transfer).is_ok()));
    sent(&mut entry_pool);
    review(&mut entry_pool, OWNER_TIMEOUT, Account::default());
    let expected = [PoolStatus::Dropped(DropReason::InsufficientFunds), PoolStatus::Gapped];
    assert_eq!(run.each_ref().map(|transfer| pool_status(&mut entry_pool, transfer)), expected.map(Some));
    assert_eq!(
        (sent(&mut entry_pool).len(), entry_pool.in_flight(), entry_pool.index().next_nonce(&address(0))),
        (0, 0, Some(0))
    );
}

#[test]
fn a_nonce_goes_to_a_higher_bid_but_only_so_often() {
    let (mut entry_pool, first) = (default_pool(), bid(0, 0, 2));
    offer(&mut entry_pool, &first).unwrap();
    sent(&mut entry_pool);
    let underpriced = Err(Rejection::Underpriced { pending_fee: first.fee() });
    assert_eq!(offer(&mut entry_pool, &bid(0, 0, 1)), underpriced);
    assert_eq!(offer(&mut entry_pool, &transfer(&key(0), PAYEE, 5, 0, 2)), underpriced);
    for higher in (3..19).map(|price| bid(0, 0, price)) {
        offer(&mut entry_pool, &higher).unwrap();
        assert_eq!(sent(&mut entry_pool), [higher]);
    }
    assert_eq!(offer(&mut entry_pool, &bid(0, 0, 99)), Err(Rejection::ReplacedTooOften));
    assert_eq!(pool_status(&mut entry_pool, &first), Some(PoolStatus::Pending), "a shard has it, so it may still win");
    finalise(&mut entry_pool, 0, address(0), 1, &[bid(0, 0, 18)]);
    assert_eq!(
        (pool_status(&mut entry_pool, &first), entry_pool.len()),
        (Some(PoolStatus::Dropped(DropReason::Outbid)), 0)
    );
}

#[test]
fn an_outbid_transfer_that_wins_after_all_is_not_reported_as_dropped() {
    let (mut entry_pool, low, high) = (default_pool(), [bid(0, 0, 1)], bid(0, 0, 2));
    offer(&mut entry_pool, &low[0]).unwrap();
    sent(&mut entry_pool);
    offer(&mut entry_pool, &high).unwrap();
    finalise(&mut entry_pool, 0, address(0), 1, &low);
    assert_eq!(pool_status(&mut entry_pool, &low[0]), None);
    assert_eq!(pool_status(&mut entry_pool, &high), Some(PoolStatus::Dropped(DropReason::NonceSpent)));
}

#[test]
fn a_journal_page_is_finished_once_when_its_last_transfer_leaves() {
    let mut entry_pool = default_pool();
    for (transfer, page) in [(pay(0, 0), 0), (pay(0, 1), 0), (pay(1, 0), 1), (bid(1, 0, 2), 2)] {
        entry_pool.accept(0, &transfer, RICH, page).unwrap();
    }
    assert_eq!(entry_pool.finished_pages(), [1]);
    finalise(&mut entry_pool, 0, address(0), 1, &[]);
    assert!(entry_pool.finished_pages().is_empty());
    finalise(&mut entry_pool, 0, address(0), 2, &[]);
    assert_eq!(entry_pool.finished_pages(), [0]);
    assert!(entry_pool.finished_pages().is_empty());
}

#[test]
fn the_journal_comes_back_past_any_limit_without_what_was_spent_or_repeated() {
    let mut entry_pool = Indexed::new(SMALL, OWNER_TIMEOUT);
    let run: Vec<_> = (2..12).map(|nonce| bid(0, nonce, 2)).collect();
    for (page, transfers) in (0..).zip([&[pay(0, 0), pay(0, 1)][..], &[pay(0, 2)], &run, &run[..1]]) {
        entry_pool.open_page(page);
        transfers.iter().for_each(|transfer| entry_pool.restore(0, transfer, Account { nonce: 2, ..RICH }, page));
    }
    assert_eq!(entry_pool.finished_pages(), [0, 3]);
    assert_eq!(sent(&mut entry_pool), run);
}

#[test]
fn an_unfunded_transfer_is_dropped_however_often_the_committees_change() {
    let (mut entry_pool, run) = (default_pool(), [0, 1].map(|nonce| transfer(&key(0), PAYEE, 8, nonce, 1)));
    for transfer in run.iter().rev() {
        entry_pool.accept(0, transfer, Account { balance: Amount::coins(10), nonce: 0 }, 0).unwrap();
    }
    sent(&mut entry_pool);
    finalise(&mut entry_pool, OWNER_TIMEOUT, address(0), 1, &run[..1]);
    let routes = Routes { reachable: vec![vec![true]], rotation: 0, spread: 0, leaders: Vec::new() };
    for quarter in 1..=4 {
        assert_eq!(pool_status(&mut entry_pool, &run[1]), Some(PoolStatus::Pending), "funds may be on their way");
        let now = OWNER_TIMEOUT + quarter * OWNER_TIMEOUT / 4;
        entry_pool.reshard(1);
        entry_pool.dispatch(now, &routes);
        review(&mut entry_pool, now, Account { balance: Amount::coins(1), nonce: 1 });
    }
    assert_eq!(pool_status(&mut entry_pool, &run[1]), Some(PoolStatus::Dropped(DropReason::InsufficientFunds)));
    assert!(entry_pool.is_empty());
}

#[test]
fn a_full_pool_displaces_the_cheapest_end_of_a_run_that_no_shard_has() {
    let mut entry_pool = Indexed::new(SMALL, OWNER_TIMEOUT);
    [pay(0, 0), pay(0, 1)].iter().for_each(|transfer| assert!(offer(&mut entry_pool, transfer).is_ok()));
    sent(&mut entry_pool);
    entry_pool.reshard(1);
    let waiting = [bid(1, 0, 2), bid(1, 1, 20), bid(2, 0, 30), bid(2, 1, 30)];
    waiting.iter().for_each(|transfer| assert!(offer(&mut entry_pool, transfer).is_ok()));

    assert_eq!(offer(&mut entry_pool, &bid(3, 0, 21)), Err(Rejection::PoolFull), "under a tenth more");
    assert_eq!(offer(&mut entry_pool, &bid(1, 2, 25)), Err(Rejection::PoolFull), "it would open its own gap");
    for (nonce, displaced) in (0..).zip([&waiting[1], &waiting[0]]) {
        assert_eq!(offer(&mut entry_pool, &bid(3, nonce, 22)), Ok(Admission::New));
        assert_eq!(pool_status(&mut entry_pool, displaced), Some(PoolStatus::Dropped(DropReason::Displaced)));
        assert_eq!(entry_pool.len(), SMALL.runnable);
    }
    assert_eq!(sent(&mut entry_pool).len(), SMALL.runnable);
    assert_eq!(offer(&mut entry_pool, &bid(4, 0, 99)), Err(Rejection::PoolFull), "a shard may pay any of them");
}

#[test]
fn an_old_drop_stays_saved_until_its_journal_page_goes_or_it_is_accepted_anew() {
    let mut entry_pool = Indexed::new(EntryPoolLimits { gap_wait: 0, ..Default::default() }, OWNER_TIMEOUT);
    let erased = |entry_pool: &mut Indexed| -> Vec<_> {
        entry_pool.changed_drops().filter_map(|(id, saved)| saved.is_none().then_some(id)).collect()
    };
    let old = [pay(0, 5), pay(0, 6)];
    old.iter().chain([&pay(0, 0)]).for_each(|transfer| assert!(offer(&mut entry_pool, transfer).is_ok()));
    review(&mut entry_pool, 0, RICH);
    assert_eq!(erased(&mut entry_pool), []);
    for run in MANY_TRANSFERS.chunks(1_000) {
        run[1..].iter().for_each(|gapped| assert!(entry_pool.accept(0, gapped, RICH, 1).is_ok()));
        review(&mut entry_pool, 0, RICH);
        assert!(erased(&mut entry_pool).iter().all(|id| old.iter().all(|it| it.id() != *id)));
    }
    assert_eq!(pool_status(&mut entry_pool, &old[0]), None, "newer drops have taken its room");

    entry_pool.accept(0, &old[1], RICH, 2).unwrap();
    assert_eq!(erased(&mut entry_pool), [old[1].id()]);
    assert_eq!(entry_pool.finished_pages(), [1]);
    assert!(!erased(&mut entry_pool).contains(&old[0].id()));
    finalise(&mut entry_pool, 0, address(0), 1, &[pay(0, 0)]);
    assert_eq!(entry_pool.finished_pages(), [0]);
    assert_eq!(erased(&mut entry_pool), [old[0].id()]);
}
