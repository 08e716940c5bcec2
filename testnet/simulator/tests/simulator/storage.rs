//! Power cuts and full disks.

use sherd_simulator::liars::Equivocator;

use super::*;

/// Syncs take 8 ms, so the cuts fall before, during and after each write of a round.
#[test]
fn a_power_cut_at_any_moment_of_a_round_never_yields_a_second_vote() {
    let mut repeated = 0;
    for moment in 0..80 {
        let mut config = long_epoch(NetworkConfig { seed: moment, ..NetworkConfig::local(4, 0, 4) });
        config.hosts.iter_mut().for_each(|host| host.costs.sync = 8_000);
        let mut world = seated(config);
        let [liar, victim] = [0, 1].map(|view| leader(&world, Group::Directory, view));
        world.corrupt(liar, Box::new(Equivocator));
        let votes = record(&mut world, move |from, _, packet| match packet.pbft() {
            Some(PbftMessage::Vote(ballot)) if from == victim => Some(ballot),
            _ => None,
        });
        let proposals = record(&mut world, move |from, _, packet| (from == liar && is_proposal(packet)).then_some(()));
        let deadline = world.now() + BOUND;
        while proposals.borrow().is_empty() {
            assert!(world.now() < deadline, "the leader never proposed");
            world.run_for(1);
        }
        world.run_for(moment);
        let before = votes.take();
        world.reboot(victim, 1);
        load(&mut world, 500);
        finish(&mut world);
        repeated += usize::from(votes.borrow().iter().any(|vote| before.contains(vote)));
    }
    assert!(repeated > 0);
}

/// A node that starts has checked its state and epoch state against its last block.
#[test]
fn a_store_reopens_at_one_height_whatever_writes_it_lost() {
    let mut config = two_shards();
    config.hosts.push(sherd_simulator::HostSpec::lookup());
    let mut world = World::new(config);
    for round in 0..150 {
        let host = [12, round % 12][round % 2];
        world.pay((round + 5) % 12, round % 8, 2);
        world.run_for(20 + round as Millis % 37);
        world.cut_power(host);
        world.start(host);
        let (archive, ledger) = (world.hosts()[host].archive(), world.node(host).ledger());
        assert_eq!(archive.head().unwrap().map_or(0, |head| head.height), ledger.height());
        assert!(ledger.height() == 0 || archive.full_block(ledger.height()).unwrap().is_some());
        assert!(archive.block(ledger.height() + 1).unwrap().is_none());
    }
    assert!(world.hosts()[12].archive().head().unwrap().unwrap().base_height > 0, "new bases were written meanwhile");
    finish(&mut world);
}

#[test]
fn a_full_disk_stops_a_node_before_it_votes_and_loses_no_chain() {
    let mut world = seated(long_epoch(NetworkConfig::local(4, 0, 4)));
    let height = world.node(0).ledger().height();
    world.set_disk_full(0, true);
    let sent = record(&mut world, |from, _, packet| packet.pbft().filter(|_| from == 0));
    load(&mut world, 1_000);
    assert!(world.hosts()[0].stopped.as_ref().unwrap().contains("disk is full") && sent.borrow().is_empty());
    world.set_disk_full(0, false);
    world.start(0);
    assert_eq!(world.node(0).ledger().height(), height);
    finish(&mut world);
}

#[test]
fn accepted_transfers_survive_a_power_cut_of_every_node() {
    let mut world = seated(two_shards());
    world.partition(&[5]);
    (0..8).for_each(|wallet| world.pay(5, wallet, 10));
    world.run_for(5);
    (0..12).for_each(|host| world.reboot(host, 100));
    world.heal();
    finish(&mut world);
    assert_eq!(world.ledger().header().total_transfers, 80);
}

#[test]
fn a_pruning_node_levels_off_while_a_lookup_grows() {
    let mut config = NetworkConfig::local(4, 0, 4);
    config.hosts[0].keep_epochs = Some(2);
    config.hosts.push(sherd_simulator::HostSpec::lookup());
    let mut world = World::new(config);
    let [early, late] = [16_000, 32_000].map(|duration| {
        load(&mut world, duration);
        [0, 4].map(|host| world.hosts()[host].disk.bytes())
    });
    finish(&mut world);
    assert!(late[0] < early[0] * 5 / 4 && late[1] > early[1] * 5 / 2, "{early:?} grew to {late:?}");
}
