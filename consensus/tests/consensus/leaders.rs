//! C2, C5 and E7: who leads, what a round costs, and who is seen to take part.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sherd_consensus::*;
use sherd_primitives::*;

use crate::harness::*;

#[test]
fn a_round_takes_five_messages_per_follower() {
    for size in [1, 4, 10, 31] {
        let mut net = Net::of(size);
        net.finish();
        assert_eq!(net.history.len(), 5 * (size - 1));
    }
}

/// Adds a block from the first leader that is not `dead`, and returns its origin.
fn add_block(schedule: &mut LeaderSchedule, committee: &Committee, dead: &[MemberIndex]) -> Origin {
    let mut views = committee.indices().map(View::from);
    let view = views.find(|&view| !dead.contains(&schedule.leader(committee, view))).expect("a live member leads");
    let origin = Origin { proposer: schedule.leader(committee, view), view, attendance: None };
    schedule.advance(committee, Hash::ZERO, &origin);
    origin
}

#[test]
fn in_every_round_of_heights_each_member_leads_once_per_seat() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for size in (1..=20).cycle().take(100) {
        let weights: Vec<_> = (0..size).map(|_| rng.random_range(1..10)).collect();
        let committee = committee(&weights);
        let (mut schedule, mut turns) = (LeaderSchedule::new(&committee, rng.random_range(0..1 << 60)), vec![0; size]);
        (0..committee.weight())
            .for_each(|_| turns[usize::from(add_block(&mut schedule, &committee, &[]).proposer)] += 1);
        assert_eq!(turns, weights);
    }
}

#[test]
fn a_key_with_f_seats_leads_no_long_stretch() {
    for others in 2..32 {
        let heavy = (3 * others - 1) / 2;
        let committee = committee(&[vec![heavy as u32], vec![3; others]].concat());
        assert_eq!(committee.tolerance(), heavy as u64);
        let mut schedule = LeaderSchedule::new(&committee, 1);
        let leaders: Vec<_> = (0..500).map(|_| add_block(&mut schedule, &committee, &[]).proposer).collect();
        assert!(!leaders.windows(3).any(|run| run == [0; 3]), "with {others} others");
    }
}

#[test]
fn every_member_leads_one_of_any_n_views() {
    let committee = committee(&[5, 1, 2, 1, 1]);
    let mut schedule = LeaderSchedule::new(&committee, 1);
    for _ in 0..20 {
        add_block(&mut schedule, &committee, &[2]);
        let mut leaders: Vec<_> = (3..8).map(|view| schedule.leader(&committee, view)).collect();
        leaders.sort_unstable();
        assert_eq!(leaders, [0, 1, 2, 3, 4]);
    }
}

#[test]
fn dead_members_cost_a_timeout_now_and_then_and_lead_again_once_back() {
    let committee = committee(&[1; 7]);
    let mut schedule = LeaderSchedule::new(&committee, 1);
    let timeouts: View = (0..2_000).map(|_| add_block(&mut schedule, &committee, &[2, 5]).view).sum();
    assert!((2..=12).contains(&timeouts), "{timeouts} timeouts");
    assert!((0..2_100).any(|_| add_block(&mut schedule, &committee, &[]).proposer == 2));
}

#[test]
fn no_more_than_f_weight_is_ever_benched() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for weights in [&[1, 1, 1][..], &[1; 7], &[5, 4, 3, 2, 1], &[9, 1, 1, 1]] {
        let committee = committee(weights);
        let (mut schedule, mut most) = (LeaderSchedule::new(&committee, 1), 0);
        for _ in 0..500 {
            let view = rng.random_range(0..8);
            let origin = Origin { proposer: schedule.leader(&committee, view), view, attendance: None };
            schedule.advance(&committee, Hash::ZERO, &origin);
            most = most.max(committee.weigh(committee.indices().filter(|&member| schedule.is_benched(member))));
        }
        assert_eq!(most, committee.tolerance(), "weights {weights:?}");
    }
}

/// A committee at height 2, and the member that missed the first certificate. It does not lead.
fn with_a_slow_member() -> (Net, MemberIndex) {
    let mut net = Net::of(4);
    let mut next = net.schedule.clone();
    let first = add_block(&mut next, &net.committee, &[]).proposer;
    let slow = (0..4).find(|&member| member != first && member != next.leader(&net.committee, 0)).unwrap();
    net.want_block();
    net.deliver(|envelope| envelope.from != slow);
    net.next_height();
    (net, slow)
}

#[test]
fn a_member_too_slow_for_every_quorum_is_seen_through_its_late_vote() {
    let (mut net, slow) = with_a_slow_member();
    net.deliver(all);
    net.want_block();
    net.deliver(|envelope| envelope.from != slow);
    assert!(!net.schedule.has_seen(slow));
    net.next_height();
    assert!((0..4).all(|member| net.schedule.has_seen(member)));

    assert!(net.queue.is_empty(), "one late vote an epoch is enough");
    assert_eq!(net.finish().origin.attendance, None, "and so is one proof of attendance");
}

#[test]
fn a_forged_late_vote_earns_nothing_and_spoils_no_block() {
    let (mut net, slow) = with_a_slow_member();
    let Message::LateVote(vote) = net.queue.pop_front().unwrap().message else { panic!("no late vote was sent") };
    let forged = vote.ballot.sign(&net.committee, signer(9));
    net.inject(net.leader(0), slow, Message::LateVote(forged));
    assert_eq!(net.finish().origin.view, 0);
    assert_eq!(net.blamed, [(slow, "forged a late vote")]);
    net.next_height();
    assert_eq!((0..4).filter(|&member| !net.schedule.has_seen(member)).collect::<Vec<_>>(), [slow]);
}

/// How many views pass, at worst over many heights, before a member that is not `dead` leads.
fn longest_wait(committee: &Committee, dead: std::ops::Range<MemberIndex>) -> usize {
    assert!(committee.weigh(dead.clone()) <= committee.tolerance());
    let wait = |height| {
        let schedule = LeaderSchedule::new(committee, height);
        (0..).take(dead.len()).take_while(|&view| dead.contains(&schedule.leader(committee, view))).count()
    };
    (1..=2 * committee.weight()).map(wait).max().unwrap()
}

#[test]
fn a_run_of_dead_one_seat_members_costs_two_views_at_most() {
    assert_eq!(longest_wait(&committee(&[vec![10; 4], vec![1; 19]].concat()), 4..23), 1);
    for first in [0, 7, 21] {
        assert!(longest_wait(&committee(&[1; 31]), first..first + 10) <= 2);
    }
}

#[test]
fn after_the_first_view_a_leader_that_is_not_connected_gets_a_quarter_of_a_timeout() {
    let mut net = Net::of(7);
    let [first, second, third] = net.leaders();
    [first, second].into_iter().for_each(|node| net.stop(node));
    net.want_block();
    let deadline_if = |net: &mut Net, is_connected| {
        let now = net.now;
        net.replica(third).note_leader(now, is_connected, 0);
        net.replica(third).wake_at().unwrap() - now
    };
    assert_eq!(deadline_if(&mut net, false), TIMEOUT);
    net.run(TIMEOUT, all);
    assert_eq!((net.replica(third).view(), deadline_if(&mut net, false)), (1, TIMEOUT / 4));
    assert!(deadline_if(&mut net, true) > TIMEOUT / 4);
}

/// A seat that names the next leader's node gets its copy delivered there.
#[test]
fn the_next_leader_blames_nobody_for_a_report_without_its_block() {
    let mut net = Net::of(4);
    let ([_, leader, honest], block) = (net.leaders(), net.new_block(0));
    let prepared = certificate(&net.committee, net.ballot(0, Phase::Prepare, &block), &[0, 1, 2]);
    let report = net.report(honest, 1, Some(Prepared { block: block.hash(), certificate: prepared }));
    net.inject(leader, honest, Message::Report(Box::new(Report { block: None, ..report })));
    assert_eq!(net.blamed, []);
}
