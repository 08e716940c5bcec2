//! V1 to V5: no shard can take a coin that its owner did not give.

use sherd_core::Message;
use sherd_directory::EndorsementPolicy;
use sherd_primitives::Amount;
use sherd_simulator::liars::{Attack, Impersonator, LyingEndorser, SilentEndorser, attack_shard};
use sherd_simulator::{Check, HostSpec, Workload, run_seed};

use crate::*;

#[test]
fn hostile_shards_steal_under_the_shard_policy_and_never_under_the_default() {
    for seed in 0..10 {
        let failures = |policy| run_seed(seed, Workload::CapturedShards(policy)).failures;
        assert_eq!(failures(EndorsementPolicy::Directory), [].into(), "seed {seed}");
        let caught = failures(EndorsementPolicy::Shard);
        assert!(caught.contains_key(&Check::Forgery) || caught.contains_key(&Check::Books), "seed {seed}: {caught:?}");
    }
}

#[test]
fn a_thieving_shard_and_a_blind_endorser_cost_no_coin_no_view_and_no_delay_elsewhere() {
    for &attack in Attack::THEFTS {
        let mut world = seated(long_epoch(two_shards()));
        let (directory, other) = (members(&world, Group::Directory), wallets_of(1).next().unwrap());
        world.corrupt(directory[0], Box::new(LyingEndorser::Blind));
        let forged = attack_shard(&mut world, 0, attack).unwrap();
        for count in 1..=10 {
            world.pay(directory[1], other, 1);
            assert!(world.run_until(100, |world| nonce(world, other) == count), "{attack:?}");
            world.run_for(200);
        }
        finish(&mut world);
        let blocks = world.referee().blocks();
        assert!(
            blocks.iter().flat_map(|block| &block.body.microblocks).all(|merged| merged.hash != forged),
            "{attack:?}"
        );
        assert!(blocks.iter().all(|block| block.header.origin.view == 0), "{attack:?}");
        assert_eq!(world.ledger().account(&Attack::BENEFICIARY).balance, Amount::ZERO);
    }
}

#[test]
fn a_lookup_stops_with_the_evidence_of_a_theft() {
    for attack in [Attack::ForgeDebit, Attack::InventCredit] {
        let mut config = NetworkConfig { endorsement: EndorsementPolicy::Shard, ..long_epoch(two_shards()) };
        config.hosts.push(HostSpec::lookup());
        let (lookup, mut world) = (config.hosts.len() - 1, seated(config));
        let forged = attack_shard(&mut world, 0, attack).unwrap();
        wait(&mut world, |world| {
            let shown = world.hosts()[lookup].visible().map_or(0, |chain| chain.latest().header().total_transfers);
            assert_eq!(shown, 0, "it served the theft");
            world.hosts()[lookup].stopped.is_some()
        });
        assert!(world.hosts()[lookup].stopped.as_ref().unwrap().contains(&forged.to_string()));
    }
}

#[test]
fn each_endorser_checks_its_share_of_the_signatures_and_fetches_nothing() {
    for (size, most_percent) in [(4, 60), (13, 40)] {
        let mut world = seated(long_epoch(NetworkConfig::local(size, 2, 4)));
        let directory = members(&world, Group::Directory);
        let (asking, entry) = (directory.clone(), members(&world, Group::Shard(0))[0]);
        let fetches = record(&mut world, move |from, _, packet| {
            (asking.contains(&from) && matches!(packet, Packet::Direct(Message::Request(_)))).then_some(())
        });
        for wallet in (0..8).cycle().take(400) {
            world.pay(entry, wallet, 2);
            world.run_for(50);
        }
        finish(&mut world);
        let checked: Vec<_> = directory.iter().map(|&host| world.node(host).status().counters.endorsed).collect();
        assert!(checked.iter().all(|&count| count > 0 && 100 * count <= most_percent * 800), "{checked:?} of 800");
        assert_eq!(fetches.borrow().len(), 0);
    }
}

#[test]
fn others_step_in_for_a_silent_or_lying_endorser_and_no_leader_fails() {
    let liars: [fn(&mut World, HostId); 2] = [
        |world, host| world.corrupt(host, Box::new(SilentEndorser)),
        |world, host| world.corrupt(host, Box::new(LyingEndorser::Erratic)),
    ];
    for corrupt in liars {
        let mut world = seated(long_epoch(two_shards()));
        let liar = members(&world, Group::Directory)[1];
        corrupt(&mut world, liar);
        load(&mut world, 5_000);
        finish(&mut world);
        assert!(world.hosts()[liar].lies > 0 && world.ledger().header().total_transfers > 60);
        assert_eq!(view_changes(&world), 0);
    }
}

#[test]
fn a_dead_endorser_is_passed_over_at_once_and_costs_no_shard_a_view() {
    let mut world = seated(long_epoch(two_shards()));
    let (directory, wallet) = (members(&world, Group::Directory), wallets_of(0).next().unwrap());
    world.kill(directory[0]);
    // As a leader it costs the directory one view, with or without endorsement.
    wait(&mut world, |world| view_changes(world) == 1);
    for count in 1..=12 {
        world.pay(directory[1], wallet, 1);
        assert!(world.run_until(100, |world| nonce(world, wallet) == count));
    }
    assert_eq!(view_changes(&world), 1);
}

#[test]
fn no_seat_is_won_in_another_nodes_name() {
    let mut world = World::new(NetworkConfig::local(4, 1, 7));
    world.corrupt(10, Box::new(Impersonator));
    load(&mut world, 6_000);
    finish(&mut world);
    assert!(world.hosts()[10].lies > 0 && world.hosts()[10].penalties > 0);
}
