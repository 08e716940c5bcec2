//! S3: an entry node can say where each transfer that it accepted stands.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use sherd_primitives::*;
use sherd_shard::*;

use crate::*;

pub(crate) const PATIENCE: Millis = 1_000;
pub(crate) const SMALL: OutboxLimits =
    OutboxLimits { runnable: 6, runnable_per_sender: 4, gapped: 5, gapped_per_sender: 3, gap_wait: 60_000 };

pub(crate) fn roomy() -> Outbox {
    Outbox::new(OutboxLimits::default(), PATIENCE)
}

pub(crate) fn offer(outbox: &mut Outbox, transfer: &Transfer) -> Result<Admission, Rejection> {
    outbox.accept(0, transfer, RICH, 0)
}

/// Settles `sender` up to `nonce`, where `winners` are the transfers that became final.
pub(crate) fn finalise(outbox: &mut Outbox, now: Millis, sender: Address, nonce: u64, winners: &[Transfer]) {
    let mut spent = Vec::new();
    outbox.settle(now, sender, nonce, &mut spent);
    spent.iter().for_each(|id| outbox.resolve(id, winners.iter().all(|winner| winner.id() != *id)));
}

pub(crate) fn standing(outbox: &Outbox, transfer: &Transfer) -> Option<Standing> {
    outbox.find(&transfer.id()).map(|(_, standing)| standing)
}

fn sent(outbox: &mut Outbox) -> Vec<Transfer> {
    let dispatches = outbox.dispatch(0, &Routes { reachable: vec![vec![true]], rotation: 0, spread: 0 });
    dispatches.into_iter().flat_map(|dispatch| dispatch.transfers).collect()
}

fn review(outbox: &mut Outbox, now: Millis, account: Account) {
    outbox.review(now, &Routes { reachable: vec![vec![true]], rotation: 0, spread: 0 }, |_| account);
}

#[test]
fn scenario_23_nonces_leave_in_order_whatever_order_they_came_in() {
    let run: Vec<_> = (0..100).map(|nonce| pay(0, nonce)).collect();
    for seed in 0..20 {
        let (mut outbox, mut shuffled, mut out) = (roomy(), run.clone(), Vec::new());
        shuffled.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        for transfer in &shuffled {
            assert_eq!(offer(&mut outbox, transfer), Ok(Admission::New));
            out.extend(sent(&mut outbox));
        }
        assert!(out == run, "seed {seed}");
    }
}

#[test]
fn scenario_23_a_burst_shuffled_over_three_nodes_applies_in_order_and_one_of_a_pair_wins() {
    let mut burst: Vec<_> = (0..100).map(|nonce| pay(0, nonce)).collect();
    burst.shuffle(&mut ChaCha8Rng::seed_from_u64(0));
    let mut nodes = [roomy(), roomy(), roomy()];
    (0..).zip(&burst).for_each(|(at, transfer)| assert!(offer(&mut nodes[at % 3], transfer).is_ok()));
    let pair = [burst[0].clone(), bid(0, burst[0].nonce(), 2)];
    offer(&mut nodes[1], &pair[1]).unwrap();

    let (mut pool, mut account, mut applied) = (Pool::default(), RICH, Vec::new());
    for _ in 0..100 {
        let parcels = nodes.iter_mut().map(sent).filter(|transfers| !transfers.is_empty());
        parcels.for_each(|transfers| pool.insert(0, checked(&transfers), 0));
        let (selections, delta) = pool.select(|_| Some(account));
        for Selection { batch, applied: marks } in &selections {
            applied.extend(marks.iter().map(|at| pool.get(batch).unwrap().transfers[at].clone()));
        }
        pool.retire(&selections);
        account = delta.effect_on(&address(0), account);
        nodes.iter_mut().for_each(|node| finalise(node, 0, address(0), account.nonce, &applied));
    }
    assert!(applied.iter().map(Transfer::nonce).eq(0..100));
    assert!(nodes.iter().all(Outbox::is_empty));
    // The lower bid can win, by leaving its node together with the nonce before it.
    let loser = pair.iter().position(|transfer| !applied.contains(transfer)).unwrap();
    assert_eq!(standing(&nodes[loser], &pair[loser]), Some(Standing::Dropped(DropReason::NonceSpent)));
    assert_eq!(standing(&nodes[1 - loser], &pair[1 - loser]), None);
}

#[test]
fn scenario_23_far_nonces_and_runnable_ones_fill_separate_room() {
    let mut outbox = Outbox::new(SMALL, PATIENCE);
    let mut fill = |sender, from: u64| {
        (0..).find_map(|at| offer(&mut outbox, &pay(sender, from + at)).err().map(|rejection| (at, rejection))).unwrap()
    };
    assert_eq!(fill(0, 1 << 40), (3, Rejection::SenderFull));
    assert_eq!(fill(1, 1 << 40), (2, Rejection::PoolFull));
    assert_eq!(fill(0, 0), (4, Rejection::SenderFull));
    assert_eq!(fill(1, 0), (2, Rejection::PoolFull));
    assert_eq!(sent(&mut outbox).len(), 6);

    assert_eq!(offer(&mut outbox, &bid(1, 0, 2)), Ok(Admission::New), "a replacement needs no room");
    finalise(&mut outbox, 0, address(1), 1, &[]);
    assert_eq!(offer(&mut outbox, &pay(1, 2)), Ok(Admission::New));
}

#[test]
fn scenario_24_a_valid_transfer_is_pending_until_final_and_a_repeat_is_not_sent_twice() {
    let (mut outbox, transfers) = (roomy(), [pay(0, 0)]);
    assert_eq!(standing(&outbox, &transfers[0]), None);
    assert_eq!(offer(&mut outbox, &transfers[0]), Ok(Admission::New));
    assert_eq!(sent(&mut outbox), transfers);
    assert_eq!(offer(&mut outbox, &transfers[0]), Ok(Admission::Known));
    assert_eq!(sent(&mut outbox), []);

    let mut spent = Vec::new();
    outbox.settle(0, address(0), 1, &mut spent);
    assert_eq!(standing(&outbox, &transfers[0]), Some(Standing::Pending), "a rival may have spent the nonce");
    outbox.resolve(&spent[0], false);
    assert_eq!(standing(&outbox, &transfers[0]), None);
    let repeat = outbox.accept(0, &transfers[0], Account { nonce: 1, ..RICH }, 1);
    assert_eq!(repeat, Err(Rejection::NonceSpent { next: 1 }));
}

#[test]
fn scenario_24_funds_must_cover_the_pending_run_too() {
    let (mut outbox, cost) = (roomy(), pay(0, 0).cost());
    let account = Account { balance: Amount::coins(2), nonce: 0 };
    outbox.accept(0, &pay(0, 0), account, 0).unwrap();
    let unfunded = Rejection::InsufficientFunds { balance: account.balance, needed: cost.saturating_add(cost) };
    assert_eq!(outbox.accept(0, &pay(0, 1), account, 0), Err(unfunded));
    assert_eq!(outbox.accept(0, &bid(0, 0, 10), account, 0), Ok(Admission::New), "what it replaces is not counted");
}

#[test]
fn scenario_24_a_transfer_that_expired_says_so_and_is_accepted_anew() {
    let (mut outbox, gapped, runnable) = (Outbox::new(SMALL, PATIENCE), pay(0, 2), pay(0, 0));
    offer(&mut outbox, &gapped).unwrap();
    offer(&mut outbox, &runnable).unwrap();
    review(&mut outbox, SMALL.gap_wait - 1, RICH);
    assert_eq!(standing(&outbox, &gapped), Some(Standing::Gapped));
    review(&mut outbox, SMALL.gap_wait, RICH);
    assert_eq!(standing(&outbox, &gapped), Some(Standing::Dropped(DropReason::Expired)));
    assert_eq!(standing(&outbox, &runnable), Some(Standing::Pending));
    assert_eq!(offer(&mut outbox, &gapped), Ok(Admission::New));
    assert_eq!(standing(&outbox, &gapped), Some(Standing::Gapped));
}

#[test]
fn a_transfer_that_can_no_longer_be_paid_is_dropped_and_those_behind_it_wait() {
    let (mut outbox, run) = (roomy(), [pay(0, 0), pay(0, 1)]);
    run.iter().for_each(|transfer| assert!(offer(&mut outbox, transfer).is_ok()));
    sent(&mut outbox);
    review(&mut outbox, PATIENCE, Account::default());
    let expected = [Standing::Dropped(DropReason::InsufficientFunds), Standing::Gapped];
    assert_eq!(run.each_ref().map(|transfer| standing(&outbox, transfer)), expected.map(Some));
    assert_eq!((sent(&mut outbox).len(), outbox.in_flight(), outbox.next_nonce(&address(0))), (0, 0, Some(0)));
}

#[test]
fn a_nonce_goes_to_a_higher_bid_but_only_so_often() {
    let (mut outbox, first) = (roomy(), bid(0, 0, 2));
    offer(&mut outbox, &first).unwrap();
    sent(&mut outbox);
    let underpriced = Err(Rejection::Underpriced { pending_fee: first.fee() });
    assert_eq!(offer(&mut outbox, &bid(0, 0, 1)), underpriced);
    assert_eq!(offer(&mut outbox, &transfer(&key(0), PAYEE, 5, 0, 2)), underpriced);
    for higher in (3..19).map(|price| bid(0, 0, price)) {
        offer(&mut outbox, &higher).unwrap();
        assert_eq!(sent(&mut outbox), [higher]);
    }
    assert_eq!(offer(&mut outbox, &bid(0, 0, 99)), Err(Rejection::ReplacedTooOften));
    assert_eq!(standing(&outbox, &first), Some(Standing::Pending), "a shard has it, so it may still win");
    finalise(&mut outbox, 0, address(0), 1, &[bid(0, 0, 18)]);
    assert_eq!((standing(&outbox, &first), outbox.len()), (Some(Standing::Dropped(DropReason::Outbid)), 0));
}

#[test]
fn an_outbid_transfer_that_wins_after_all_is_not_reported_as_dropped() {
    let (mut outbox, low, high) = (roomy(), [bid(0, 0, 1)], bid(0, 0, 2));
    offer(&mut outbox, &low[0]).unwrap();
    sent(&mut outbox);
    offer(&mut outbox, &high).unwrap();
    finalise(&mut outbox, 0, address(0), 1, &low);
    assert_eq!(standing(&outbox, &low[0]), None);
    assert_eq!(standing(&outbox, &high), Some(Standing::Dropped(DropReason::NonceSpent)));
}

#[test]
fn a_journal_page_is_finished_once_when_its_last_transfer_leaves() {
    let mut outbox = roomy();
    for (transfer, page) in [(pay(0, 0), 0), (pay(0, 1), 0), (pay(1, 0), 1), (bid(1, 0, 2), 2)] {
        outbox.accept(0, &transfer, RICH, page).unwrap();
    }
    assert_eq!(outbox.finished_pages(), [1]);
    finalise(&mut outbox, 0, address(0), 1, &[]);
    assert!(outbox.finished_pages().is_empty());
    finalise(&mut outbox, 0, address(0), 2, &[]);
    assert_eq!(outbox.finished_pages(), [0]);
    assert!(outbox.finished_pages().is_empty());
}

#[test]
fn the_journal_comes_back_past_any_limit_without_what_was_spent_or_repeated() {
    let mut outbox = Outbox::new(SMALL, PATIENCE);
    let run: Vec<_> = (2..12).map(|nonce| bid(0, nonce, 2)).collect();
    for (page, transfers) in (0..).zip([&[pay(0, 0), pay(0, 1)][..], &[pay(0, 2)], &run, &run[..1]]) {
        outbox.open_page(page);
        transfers.iter().for_each(|transfer| outbox.restore(0, transfer, Account { nonce: 2, ..RICH }, page));
    }
    assert_eq!(outbox.finished_pages(), [0, 3]);
    assert_eq!(sent(&mut outbox), run);
}
