//! O1 to O5: networks whose members trust each other.

use std::sync::Arc;

use sherd_consensus::raft::{self, Body, Entry, Position};
use sherd_consensus::{Certificate, Phase};
use sherd_core::{Message, Sender};
use sherd_directory::{Change, Setting, TrustAnchor};
use sherd_primitives::{Address, Amount, Call, Hash, MultiSignature, RulesVersion};
use sherd_simulator::calls::Action;
use sherd_simulator::liars::forward_forgery;
use sherd_simulator::{HostSpec, Workload, run_seed};

use super::*;

/// A network that has a leader and has made a block. The host after its members is a lookup.
fn started(config: NetworkConfig) -> World {
    let mut world = World::new(config);
    world.pay(0, 0, 1);
    finish(&mut world);
    assert_eq!(nonce(&world, 0), 1);
    world
}

fn raft(members: usize) -> World {
    started(NetworkConfig::raft(members))
}

/// The member that leads in the highest term, and that term.
fn leading(world: &World) -> Option<(HostId, u32)> {
    let leads = |host: HostId| {
        let status = world.hosts()[host].node()?.status();
        status.seats.first().filter(|seat| seat.leader == Some(status.identity.peer_id)).map(|seat| (host, seat.view))
    };
    members(world, Group::Directory).into_iter().filter_map(leads).max_by_key(|(_, term)| *term)
}

fn leader(world: &World) -> HostId {
    leading(world).unwrap().0
}

fn shown(world: &World, host: HostId) -> u64 {
    world.hosts()[host].visible().unwrap().latest().height()
}

/// How long a transfer takes to show on the host that it is sent to.
fn time_to_final(world: &mut World, host: HostId) -> Millis {
    let (start, height) = (world.now(), shown(world, host));
    world.pay(host, 1, 1);
    while shown(world, host) == height {
        assert!(world.now() - start < BOUND);
        world.run_for(1);
    }
    world.now() - start
}

fn approve(world: &mut World, change: Change) {
    for member in members(world, Group::Directory) {
        world.submit_approval(leader(world), world.approval(member, change.clone()));
    }
}

/// Carries out a change under load.
fn govern(world: &mut World, change: Change) {
    let epoch = world.ledger().epoch();
    approve(world, change);
    load(world, 1_000);
    assert_eq!(world.ledger().epoch(), epoch + 1);
}

fn removal(world: &World, host: HostId) -> Change {
    Change::RemoveMember(world.hosts()[host].identity.peer_id)
}

#[test]
fn raft_seeds_pass_and_repeat() {
    for seed in 0..40 {
        let result = run_seed(seed, Workload::Raft);
        assert!(result.failures.is_empty(), "seed {seed}: {:?}", result.failures);
        assert!(seed >= 4 || result == run_seed(seed, Workload::Raft), "seed {seed} ran differently");
    }
}

#[test]
fn an_idle_raft_network_writes_nothing_and_is_not_halted() {
    let mut world = raft(3);
    load(&mut world, 6_000);
    finish(&mut world);
    world.run_for(1_000);
    let stored = |world: &World| world.hosts().iter().map(|host| host.disk.bytes()).collect::<Vec<_>>();
    let before = (world.ledger().height(), stored(&world), leading(&world));
    world.run_for(60_000);
    assert_eq!((world.ledger().height(), stored(&world), leading(&world)), before);
    assert_eq!((world.ledger().epoch(), world.ledger().epoch_state().phase), (0, EpochPhase::Settled));
    assert!((0..4).all(|host| world.node(host).status().problems.is_empty()));

    world.kill(0);
    world.kill(1);
    wait(&mut world, |world| (2..4).all(|host| !world.node(host).status().problems.is_empty()));
}

#[test]
fn a_raft_epoch_ends_with_the_first_block_after_its_time_and_costs_a_short_pause() {
    let mut config = NetworkConfig::raft(3);
    config.timing.epoch_ms = 2_000;
    config.hosts.iter_mut().for_each(|host| host.keep_epochs = Some(1));
    let mut world = started(config);
    let height = world.ledger().height();
    world.run_for(10_000);
    assert_eq!((world.ledger().height(), world.ledger().epoch()), (height, 0), "no block is made for it");
    time_to_final(&mut world, 3);
    assert_eq!((world.ledger().height(), world.ledger().epoch()), (height + 1, 1));
    assert!((0..3).all(|host| world.node(host).status().earned > Amount::ZERO));

    let slowest = |world: &mut World| {
        let end = world.ledger().epoch() + 3;
        (0..2_000).map_while(|_| (world.ledger().epoch() < end).then(|| time_to_final(world, 3))).max().unwrap()
    };
    let pause = slowest(&mut world);
    assert!(pause < 60, "{pause} ms");
    assert!(world.hosts()[0].visible().unwrap().first_height > height, "members prune");
    // The first member would have campaigned first.
    world.kill(0);
    time_to_final(&mut world, 3);
    let pause = slowest(&mut world);
    assert!(pause < 150, "{pause} ms");
    finish(&mut world);
}

#[test]
fn a_raft_leader_takes_more_gas_only_as_blocks_prove_quick() {
    let mut world = raft(3);
    world.call(3, 1, Address([7; 20]), &[Action::Send(Call::MAX_GAS); 15]);
    finish(&mut world);
    let calls = |height| world.hosts()[3].archive().block(height).unwrap().unwrap().block.header.transfers;
    assert_eq!((2..=world.ledger().height()).map(calls).collect::<Vec<_>>(), [1, 2, 4, 8]);
}

#[test]
fn a_raft_block_takes_one_check_of_each_transfer_and_no_pairing_by_a_member() {
    let mut world = raft(3);
    let usage = |world: &World| {
        let members = world.hosts()[..3].iter().map(|host| host.usage());
        members.fold((0, 0), |sum, usage| (sum.0 + usage.transfers, sum.1 + usage.pairings))
    };
    let before = usage(&world);
    (0..4).for_each(|host| world.pay(host, host, 5));
    finish(&mut world);
    assert_eq!(usage(&world), (before.0 + 5, before.1), "only the lookup's are checked");
}

#[test]
fn a_single_raft_member_is_its_own_lookup_and_checks_nothing_twice() {
    let mut config = NetworkConfig::raft(1);
    config.hosts = vec![HostSpec { lookup: true, ..config.hosts[0].clone() }];
    let mut world = started(config);
    assert!(time_to_final(&mut world, 0) <= 6);
    let usage = world.hosts()[0].usage();
    assert_eq!((usage.transfers, usage.pairings), (0, 0));
    world.reboot(0, 10);
    load(&mut world, 500);
    finish(&mut world);
}

#[test]
fn a_killed_raft_leader_costs_under_a_second_and_a_stopped_one_less() {
    let mut world = raft(3);
    for _ in 0..4 {
        let killed = leader(&world);
        world.kill(killed);
        assert!(time_to_final(&mut world, 3) < 1_000);
        world.start(killed);
        world.run_for(1_000);

        let (stopped, start) = (leader(&world), world.now());
        world.stop_cleanly(stopped);
        time_to_final(&mut world, 3);
        assert!(world.now() - start < 100);
        world.start(stopped);
        world.run_for(1_000);
    }
    finish(&mut world);
}

#[test]
fn a_raft_minority_shows_nothing_new_and_does_not_unseat_the_leader() {
    let mut world = raft(5);
    let (old, height) = (leader(&world), world.ledger().height());
    let minority = [old, (old + 1) % 5];
    world.partition(&minority);
    world.pay(old, 2, 1);
    world.run_for(3_000);
    load(&mut world, 3_000);
    assert!(world.ledger().height() > height);
    assert_eq!(minority.map(|host| shown(&world, host)), [height; 2]);
    let new = leading(&world);
    world.heal();
    load(&mut world, 2_000);
    finish(&mut world);
    assert_eq!(leading(&world), new);
}

#[test]
fn a_raft_block_outlasts_a_power_cut_of_every_member() {
    let mut world = raft(3);
    for _ in 0..12 {
        time_to_final(&mut world, 3);
        (0..3).for_each(|host| world.reboot(host, 10));
        world.run_for(20);
    }
    finish(&mut world);
}

#[test]
fn raft_grows_from_one_to_five_and_shrinks_to_three_without_its_leaders() {
    let mut world = raft(1);
    for _ in 0..4 {
        let newcomer = world.add_host(HostSpec::default());
        let change = Change::AddMember(Box::new(world.new_member(newcomer)));
        govern(&mut world, change);
    }
    assert_eq!(members(&world, Group::Directory), [0, 2, 3, 4, 5]);
    for _ in 0..2 {
        let change = removal(&world, leader(&world));
        govern(&mut world, change);
    }
    // Those that were removed keep running, as entry nodes too.
    let before = leading(&world);
    load(&mut world, 3_000);
    finish(&mut world);
    assert_eq!((leading(&world), world.ledger().committees().directory.weight()), (before, 3));
}

#[test]
fn an_idle_raft_network_adds_a_member_once_it_is_up_and_keeps_a_live_majority() {
    let mut world = raft(2);
    let newcomer = world.add_host(HostSpec::default());
    world.kill(newcomer);
    let change = Change::AddMember(Box::new(world.new_member(newcomer)));
    approve(&mut world, change);
    world.run_for(3_000);
    assert_eq!(world.ledger().epoch(), 0);
    world.start(newcomer);
    wait(&mut world, |world| world.ledger().epoch() == 1 && leading(world).is_some());

    world.kill(newcomer);
    world.run_for(2_000);
    let change = removal(&world, 0);
    approve(&mut world, change);
    world.run_for(3_000);
    assert_eq!(world.ledger().epoch(), 1, "one of the two that would be left is down");
    world.start(newcomer);
    wait(&mut world, |world| world.ledger().epoch() == 2);
}

#[test]
fn a_raft_removal_is_not_carried_by_a_smaller_electorate() {
    let mut world = raft(4);
    let [stays, second, first, dies] = std::array::from_fn(|at| (leader(&world) + at) % 4);
    for approver in [stays, dies] {
        world.submit_approval(stays, world.approval(approver, removal(&world, second)));
    }
    world.run_for(1_000);
    world.kill(dies);
    world.run_for(1_000);
    let change = removal(&world, first);
    govern(&mut world, change);
    world.run_for(3_000);
    assert_eq!(members(&world, Group::Directory).len(), 3, "two would be left, and one of them is down");
    time_to_final(&mut world, stays);
}

#[test]
fn a_raft_approval_after_an_idle_day_does_not_lapse_at_once() {
    let mut world = raft(3);
    (0..4).for_each(|host| world.skew_clock(host, 25 * 3_600_000));
    world.submit_approval(0, world.approval(0, removal(&world, 2)));
    world.run_for(1_000);
    assert_eq!(world.ledger().epoch_state().governance.motions.len(), 1);
}

#[test]
fn a_slow_raft_member_logs_no_block_beyond_the_next_which_is_all_that_a_recovery_adopts() {
    let mut world = raft(3);
    let (first, slow) = (leader(&world), (leader(&world) + 1) % 3);
    world.kill((first + 2) % 3);
    world.spec_mut(slow).costs.execute = 200_000;
    for _ in 0..200 {
        world.pay(first, 1, 1);
        world.run_for(10);
        assert!(world.ledger().height() <= world.node(slow).ledger().height() + 1);
    }
    finish(&mut world);
}

#[test]
fn a_raft_member_that_is_far_behind_syncs_and_votes_again() {
    let mut world = raft(3);
    let (behind, other) = ((leader(&world) + 1) % 3, (leader(&world) + 2) % 3);
    world.kill(behind);
    for _ in 0..300 {
        time_to_final(&mut world, 3);
    }
    world.start(behind);
    finish(&mut world);
    world.kill(other);
    assert!(time_to_final(&mut world, 3) < 1_000);
    finish(&mut world);
}

#[test]
fn a_node_catches_up_with_an_idle_raft_chain_whose_few_blocks_are_pruned() {
    let mut config = NetworkConfig::raft(1);
    config.hosts = vec![HostSpec { keep_epochs: Some(1), ..config.hosts[0].clone() }, HostSpec::default()];
    let mut world = started(config);
    world.kill(1);
    for epoch in 1..=2 {
        approve(&mut world, Change::Set(Setting::EpochReward(Amount::coins(epoch))));
        wait(&mut world, |world| world.ledger().epoch() == epoch && leading(world).is_some());
    }
    world.start(1);
    finish(&mut world);
}

#[test]
fn a_forgery_from_outside_raft_is_never_final() {
    let mut world = raft(3);
    let (forger, height) = (world.add_host(HostSpec::default()), world.ledger().height());
    world.run_for(500);
    forward_forgery(&mut world, forger, 3);
    world.run_for(2_000);
    assert_eq!((world.ledger().height(), world.node(leader(&world)).status().counters.forgeries), (height, 1));
    finish(&mut world);
}

#[test]
fn one_raft_member_and_nobody_else_proves_a_block() {
    let mut world = World::new(NetworkConfig::raft(3));
    let (genesis, directory) = (TrustAnchor::of(world.ledger()), world.ledger().committees().directory.clone());
    world.pay(0, 0, 1);
    finish(&mut world);
    let header = world.ledger().header().clone();
    let mut proves = |key: HostId, member: u16, block: Hash| {
        let vote = Certificate::blank().ballot(1, Phase::Commit, block).sign(&directory, &world.steal_key(key));
        let votes = MultiSignature { signers: directory.bitmap([member]), signature: vote.signature };
        genesis.check_final(&header, &Certificate { view: 0, votes }).is_ok()
    };
    assert!(proves(2, 2, header.hash()));
    assert!(!proves(3, 2, header.hash()) && !proves(2, 2, Hash::ZERO));
    assert!(genesis.check_final(&header, &Certificate::blank()).is_err());
}

#[test]
fn no_raft_message_panics_a_member() {
    let numbers = [0, 1, 2, 3, 4, 1 << 40, u64::MAX];
    for term in numbers {
        let mut world = raft(3);
        let committee = world.ledger().committees().directory.clone();
        for (a, b) in numbers.into_iter().flat_map(|a| numbers.map(|b| (a, b))) {
            let position = Position { term: a, index: b };
            let bodies = [
                Body::Append { after: position, entry: None, commit: b },
                Body::Append { after: position, entry: Some(Entry { term, block: None }), commit: u64::MAX },
                Body::Appended(b),
                Body::Mismatch { index: a, hint: b, hint_term: a },
                Body::Sync,
                Body::Heartbeat(b),
                Body::Campaign { is_pre_vote: a % 2 == 0, is_transfer: b % 2 == 0, last: position },
                Body::Vote { is_pre_vote: a % 2 == 0, is_granted: b % 2 == 0 },
                Body::TimeoutNow,
            ];
            for (body, from) in bodies.into_iter().flat_map(|body| (0..3).map(move |from| (body.clone(), from))) {
                let sender = Sender { committee: committee.id(), member: from };
                let message = Message::Raft(sender, RulesVersion::LATEST, raft::Message { term, body });
                let others = committee.peers().enumerate().filter(|(at, _)| *at != usize::from(from));
                world.dispatch(from.into(), &others.map(|(_, peer)| peer).collect::<Vec<_>>(), Packet::Direct(message));
            }
            world.run_for(10);
        }
        assert!((0..3).all(|host| world.hosts()[host].node().is_some()));
    }
}

#[test]
fn raft_upgrades_once_a_majority_knows_the_rules() {
    let (mut world, next) = (raft(3), RulesVersion(RulesVersion::LATEST.0 + 1));
    for (host, rules) in [(3, RulesVersion::LATEST), (0, RulesVersion::LATEST), (1, next)] {
        world.spec_mut(host).known_rules = next;
        world.reboot(host, 10);
        world.run_for(2_000);
        // The leader must know them too.
        if leader(&world) == 2 {
            world.stop_cleanly(2);
            world.start(2);
        }
        world.run_for(2_000);
        assert_eq!(world.ledger().rules(), rules);
    }
    wait(&mut world, |world| world.hosts()[2].stopped.is_some());
    time_to_final(&mut world, 3);
}

#[test]
fn a_raft_recovery_keeps_the_block_that_only_the_lost_leader_saw_committed() {
    let mut world = started(NetworkConfig { latency: Arc::new(|_, _| 5_000), ..NetworkConfig::raft(3) });
    let (lost, height) = (leader(&world), world.ledger().height());
    let survivor = (lost + 1) % 3;
    world.kill((lost + 2) % 3);
    world.kill(3);
    world.pay(lost, 4, 1);
    for _ in 0..100 {
        if world.ledger().height() == height {
            world.run_for(1);
        }
    }
    world.partition(&[lost]);
    world.kill(lost);
    world.kill(survivor);
    assert_eq!(world.hosts()[survivor].archive().head().unwrap().unwrap().height + 1, world.ledger().height());
    let recovery = world.write_recovery(survivor, &[survivor]);
    world.run_for(100);
    world.start(survivor);
    world.start(3);
    world.follow_recovery(&recovery);
    world.run_for(2_000);
    time_to_final(&mut world, 3);
    assert_eq!((nonce(&world, 4), members(&world, Group::Directory)), (1, vec![survivor]));
    finish(&mut world);
}
