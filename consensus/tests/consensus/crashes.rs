//! C6: a member that loses power keeps every promise it made.

use sherd_consensus::*;

use crate::harness::*;

/// The harness fails the test if the victim signs two blocks in one view.
#[test]
fn a_power_cut_at_any_step_leads_to_no_conflicting_vote() {
    const MAX_STEPS: usize = 100;
    let mut cuts = 0;
    for (first_leader_is_dead, victim_at) in [(false, 0), (false, 1), (true, 1), (true, 2)] {
        for record_reaches_disk in [false, true] {
            for steps in 0..=MAX_STEPS {
                let mut net = Net::of(4);
                let (leader, victim) = (net.leader(0), net.leader(victim_at));
                if first_leader_is_dead {
                    net.stop(leader);
                }
                net.node(victim).power_cut = Some(PowerCut { steps, record_reaches_disk });
                net.want_block();
                net.run(TIMEOUT, all);
                if net.running().contains(&victim) {
                    break;
                }
                assert!(steps < MAX_STEPS, "the victim still sends after {MAX_STEPS} steps");
                cuts += 1;
                net.restart(victim);
                let rival = net.new_block(0);
                net.inject(victim, leader, net.proposal(0, &rival, None));
                net.finish();
                assert!(net.blamed.is_empty());
            }
        }
    }
    assert!(cuts >= 24, "only {cuts} steps were tried");
}

#[test]
fn a_restarted_leader_proposes_the_same_block() {
    let mut net = Net::of(4);
    net.want_block();
    net.queue.clear();
    net.restart(net.leader(0));
    assert_eq!(net.finish(), net.blocks[0]);
    assert_eq!((net.blocks.len(), net.now), (1, 0));
}

#[test]
fn a_restarted_member_repeats_its_vote_and_ignores_a_rival() {
    let mut net = Net::of(4);
    let ([leader, member], block, rival) = (net.leaders(), net.new_block(0), net.new_block(0));
    net.inject(member, leader, net.proposal(0, &block, None));
    net.restart(member);
    net.inject(member, leader, net.proposal(0, &rival, None));
    assert_eq!(net.votes_of(member), [net.ballot(0, Phase::Prepare, &block); 2]);
}

#[test]
fn a_prepared_block_survives_everyone_losing_power() {
    let mut net = Net::of(4);
    net.want_block();
    net.deliver(|envelope| !envelope.certifies(Phase::Commit));
    (0..4).for_each(|node| net.stop(node));
    net.leaders::<4>()[1..].iter().for_each(|&node| net.restart(node));
    assert_eq!(net.finish(), net.blocks[0]);
    assert_eq!(net.blocks.len(), 1);
}

#[test]
fn a_restarted_member_resumes_in_the_view_it_reported() {
    let mut net = Net::of(4);
    let [leader, member] = net.leaders();
    net.stop(leader);
    net.want_block();
    net.run(TIMEOUT, |_| false);
    net.restart(member);
    assert_eq!(net.replica(member).view(), 1);
    assert!(matches!(&net.queue[0].message, Message::Report(report) if report.view == 1));

    let late = net.new_block(0);
    net.inject(member, leader, net.proposal(0, &late, None));
    assert_eq!(net.votes_of(member), []);
}

#[test]
fn a_member_whose_chain_is_behind_its_record_does_not_vote_on_old_heights() {
    let mut net = Net::of(4);
    let first = net.schedule.clone();
    net.finish();
    net.next_height();
    net.finish();

    net.schedule = first;
    let ([leader, member], rival) = (net.leaders(), net.new_block(0));
    net.restart(member);
    net.history.clear();
    net.inject(member, leader, net.proposal(0, &rival, None));
    assert!(net.history.is_empty());
}
