//! C8: every member's vote in view 0 decides a block, and nothing less does.

use std::collections::BTreeSet;

use sherd_consensus::Phase;
use sherd_primitives::RulesVersion;
use sherd_simulator::liars::{ClaimSplitter, HastyLeader, LockBreaker, RivalReporter, Shortcut};

use super::*;

const GROUPS: [Group; 2] = [Group::Directory, Group::Shard(0)];

fn is_in(packet: &Packet, group: Group) -> bool {
    packet.committee().is_some_and(|id| id.group == group)
}

/// A leader has every vote, tells `witnesses` members, and then they all fall silent. `meddle` is called then,
/// with the next leader.
///
/// Returns the view in which the rest decide the same block.
fn view_after_a_hidden_decision(group: Group, witnesses: u32, meddle: impl FnOnce(&mut World, HostId)) -> u32 {
    let mut world = seated(long_epoch(NetworkConfig::local(7, 1, 7)));
    let entry = add_lookup(&mut world);
    wait_for_block(&mut world);
    let (decider, next) = (leader(&world, group, 0), leader(&world, group, 1));
    let silent: Vec<_> = (0..witnesses).map(|at| leader(&world, group, 6 - at)).chain([decider]).collect();
    let height = match group {
        Group::Directory => world.ledger().height() + 1,
        Group::Shard(shard) => world.ledger().next_microblock(shard).unwrap().0,
    };
    let certified = certificates(&mut world, group);
    intercept_if(&mut world, PacketAction::Drop, move |from, to, packet| match packet.pbft() {
        _ if !silent.contains(&from) || silent.contains(&to) => false,
        Some(PbftMessage::Proposal(ballot)) => ballot.height > height,
        pbft => pbft.is_some() || packet.shows_a_decision(),
    });
    world.pay(entry, 0, 1);
    wait(&mut world, |_| !certified.borrow().is_empty());
    meddle(&mut world, next);
    let again = || certified.borrow().iter().copied().find(|it| it.phase == Phase::Commit && it.view > 0);
    wait(&mut world, |_| again().is_some());
    let (first, again) = (certified.borrow()[0], again().unwrap());
    assert_eq!((first.height, first.view, first.phase), (height, 0, Phase::Commit), "it skipped the commit phase");
    assert_eq!((again.height, again.block), (height, first.block));
    world.heal();
    finish(&mut world);
    again.view
}

#[test]
fn a_unanimous_block_outlasts_a_leader_that_tells_one_member_or_nobody() {
    for (group, witnesses) in GROUPS.into_iter().flat_map(|group| [(group, 0), (group, 1)]) {
        assert_eq!(view_after_a_hidden_decision(group, witnesses, |_, _| {}), 1);
    }
}

#[test]
fn a_unanimous_block_outlasts_a_power_cut_after_each_vote_or_report() {
    for group in GROUPS {
        view_after_a_hidden_decision(group, 0, |world, _| {
            members(world, group).into_iter().for_each(|host| world.reboot(host, 10));
        });
        view_after_a_hidden_decision(group, 0, |world, _| {
            let mut cut = BTreeSet::new();
            world.intercept(move |from, _, packet| {
                let is_report = is_in(packet, group) && matches!(packet.pbft(), Some(PbftMessage::Report { .. }));
                if is_report && cut.insert(from) { PacketAction::CutPower(10) } else { PacketAction::Pass }
            });
        });
    }
}

#[test]
fn a_leader_that_proposes_a_new_block_instead_loses_its_view() {
    for group in GROUPS {
        assert_eq!(view_after_a_hidden_decision(group, 0, |world, next| world.corrupt(next, Box::new(LockBreaker))), 2);
    }
}

#[test]
fn a_leader_that_splits_a_claim_into_groups_loses_its_view() {
    for group in GROUPS {
        assert_eq!(
            view_after_a_hidden_decision(group, 0, |world, next| world.corrupt(next, Box::new(ClaimSplitter))),
            2
        );
    }
}

/// With two members silent, the liar's report is in every proof.
#[test]
fn a_rival_that_only_f_voted_for_binds_no_leader() {
    for group in GROUPS {
        let lie = |world: &mut World, _| world.corrupt(leader(world, group, 3), Box::new(RivalReporter));
        assert_eq!(view_after_a_hidden_decision(group, 1, lie), 1);
    }
}

#[test]
fn prepare_votes_decide_nothing_without_every_member_or_after_view_0() {
    for (shortcut, view) in [(Shortcut::Quorum, 0), (Shortcut::LaterView, 1)] {
        for group in GROUPS {
            let mut world = seated(long_epoch(NetworkConfig::local(4, 1, 4)));
            wait_for_block(&mut world);
            let liar = leader(&world, group, view);
            world.corrupt(liar, Box::new(HastyLeader::new(shortcut)));
            intercept_if(&mut world, PacketAction::Drop, move |_, _, packet| {
                is_in(packet, group) && matches!(packet.pbft(), Some(PbftMessage::Proposal(it)) if it.view < view)
            });
            load(&mut world, 1_000);
            world.heal();
            finish(&mut world);
            assert!(world.hosts()[liar].penalties > 0, "{shortcut:?} in {group:?}");
        }
    }
}

#[test]
fn only_a_small_and_complete_committee_under_the_second_rules_skips_the_commit_phase() {
    let (first, second) = (RulesVersion::V1, RulesVersion::V2);
    for (size, dead, rules, skips) in [
        (4, 0, second, true),
        (32, 0, second, true),
        (33, 0, second, false),
        (4, 1, second, false),
        (4, 0, first, false),
    ] {
        let mut config = NetworkConfig { first_rules: rules, ..long_epoch(NetworkConfig::local(size, 0, 4)) };
        config.hosts.iter_mut().for_each(|host| host.known_rules = rules);
        let mut world = seated(config);
        (0..dead).for_each(|host| world.kill(host));
        let certified = certificates(&mut world, Group::Directory);
        load(&mut world, 500);
        finish(&mut world);
        assert_eq!(certified.borrow().iter().all(|it| it.phase == Phase::Commit), skips, "{size}, {dead}, {rules:?}");
    }
}
