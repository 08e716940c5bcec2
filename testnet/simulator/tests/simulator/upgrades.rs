//! U1 to U4: the chain changes its rules without stopping, and never behind a node's back.

use sherd_core::Head;
use sherd_primitives::RulesVersion;

use crate::*;

const V3: RulesVersion = RulesVersion(3);
const NEEDS_V3: &str = "the chain continues under rules version 3, and this release knows up to version 2";

fn upgrade(world: &mut World, host: HostId) {
    world.spec_mut(host).known_rules = V3;
    world.kill(host);
    world.after(100, move |world| world.start(host));
}

fn head(world: &World, host: HostId) -> Head {
    world.hosts()[host].archive().head().unwrap().unwrap()
}

fn switch_height(world: &World) -> u64 {
    world.referee().blocks().iter().find(|block| block.header.next_rules == V3).unwrap().header.height
}

#[test]
fn nodes_upgrade_one_at_a_time_under_load_and_the_last_one_is_told_to() {
    let mut world = seated(two_shards());
    let laggard = world.add_host(HostSpec::lookup());
    let mut switched_after = None;
    for host in 0..laggard {
        upgrade(&mut world, host);
        for _ in 0..30 {
            let (height, rules) = (world.ledger().height(), world.ledger().rules());
            world.pay((host + 1) % laggard, host % 8, 2);
            assert!(world.run_until(2_000, |world| world.ledger().height() > height), "the chain never stops");
            if world.ledger().rules() > rules {
                let directory = members(&world, Group::Directory);
                assert!(directory.iter().filter(|&&member| member <= host).count() >= 3, "{directory:?} after {host}");
                switched_after = Some(host);
                // Those that have stopped are upgraded at once, as their operators would.
                world.run_for(300);
                (host + 1..laggard).for_each(|host| upgrade(&mut world, host));
            }
        }
        if switched_after.is_some() {
            break;
        }
    }
    assert!(world.run_until(BOUND, |world| world.ledger().rules() == V3));
    wait(&mut world, |world| world.hosts()[laggard].stopped.is_some());
    assert!(world.hosts()[laggard].stopped.as_ref().unwrap().starts_with(NEEDS_V3));
    assert_eq!(head(&world, laggard).height, switch_height(&world) - 1, "it stores nothing that it cannot follow");

    upgrade(&mut world, laggard);
    load(&mut world, 2_000);
    finish(&mut world);
    assert_eq!(world.node(laggard).ledger().rules(), V3);
}

#[test]
fn signals_short_of_a_quorum_change_nothing() {
    let mut world = seated(two_shards());
    // They are half of the directory at most, wherever rotation takes them.
    members(&world, Group::Directory)[2..].iter().for_each(|&host| upgrade(&mut world, host));
    load(&mut world, 20_000);
    finish(&mut world);
    assert!(world.ledger().epoch() > 4);
    assert_eq!(world.ledger().rules(), RulesVersion::V2);
}

#[test]
fn a_node_that_missed_the_switch_learns_of_it_from_the_hand_overs() {
    let mut config = two_shards();
    config.hosts.iter_mut().for_each(|host| (host.keep_epochs, host.known_rules) = (Some(1), V3));
    let mut world = World::new(config);
    assert!(world.run_until(4 * BOUND, |world| world.ledger().epoch() == 5));
    assert_eq!(world.ledger().rules(), V3);
    let newcomer = world.add_host(HostSpec::default());
    wait(&mut world, |world| world.hosts()[newcomer].stopped.is_some());
    assert!(world.hosts()[newcomer].stopped.as_ref().unwrap().starts_with(NEEDS_V3));
    assert_eq!(head(&world, newcomer).height, 0);
}

#[test]
fn a_chain_under_the_first_rules_switches_at_its_next_hand_over_and_is_synced_across_that() {
    let mut world = World::new(NetworkConfig { first_rules: RulesVersion::V1, ..two_shards() });
    load(&mut world, 6_000);
    let blocks = world.referee().blocks();
    assert!(blocks.iter().all(|block| (block.header.rules == RulesVersion::V1) == (block.header.epoch == 0)));
    assert!(blocks.iter().any(|block| block.header.epoch == 0 && block.header.transfers > 0));
    let (lookup, by_snapshot) = (world.add_host(HostSpec::lookup()), world.add_host(HostSpec::default()));
    finish(&mut world);
    assert_eq!(head(&world, lookup).first_height, 0);
    assert_eq!(world.node(by_snapshot).ledger().rules(), RulesVersion::V2);
}
