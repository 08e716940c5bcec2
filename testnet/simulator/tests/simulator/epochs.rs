//! Mining, and the change from one epoch to the next.

use std::collections::BTreeSet;

use sherd_core::{Gossip, Message, MinerState};
use sherd_directory::Profile;

use super::*;

fn is_claim(packet: &Packet) -> bool {
    matches!(packet, Packet::Gossip(Gossip::Claim(_)) | Packet::Direct(Message::Claim(_)))
}

fn miner(world: &World, host: HostId) -> MinerState {
    world.node(host).status().miner
}

fn has_seat(world: &World, host: HostId) -> bool {
    !world.node(host).status().seats.is_empty()
}

/// Some delays leave the claim with every member just as the window closes. Leaders must then drop it, or every view
/// would fail on it.
#[test]
fn a_claim_wins_exactly_when_it_beats_the_deadline() {
    let mut outcomes = BTreeSet::new();
    for delay in (600..900).step_by(4) {
        let mut config = NetworkConfig::local(4, 1, 5);
        config.seating.min_shard_size = 4;
        let mut world = World::new(config);
        intercept_if(&mut world, PacketAction::Delay(delay), |from, _, packet| from == 8 && is_claim(packet));
        wait(&mut world, |world| world.node(8).ledger().epoch() == 1);
        assert_eq!(miner(&world, 8), if has_seat(&world, 8) { MinerState::Won } else { MinerState::Late });
        assert_eq!((view_changes(&world), world.referee().failures().len()), (0, 0));
        outcomes.insert(has_seat(&world, 8));
    }
    assert_eq!(outcomes.len(), 2);
}

#[test]
fn a_miner_says_why_it_lost_and_wins_a_later_epoch_by_itself() {
    let mut config = NetworkConfig::local(4, 1, 4);
    config.hosts.extend([HostSpec::miner(), HostSpec { hash_rate: 1, ..HostSpec::miner() }]);
    let mut world = seated(config);
    let losers: Vec<_> = (4..10).filter(|&host| !has_seat(&world, host)).collect();
    let reasons: Vec<_> = losers.iter().map(|&host| miner(&world, host)).collect();
    assert_eq!(reasons, [MinerState::Outranked, MinerState::NoSolution]);
    world.spec_mut(9).hash_rate = HostSpec::miner().hash_rate;
    members(&world, Group::Shard(0))[..2].iter().for_each(|&host| world.spec_mut(host).hash_rate = 0);
    losers.into_iter().for_each(|host| wait(&mut world, |world| has_seat(world, host)));
    finish(&mut world);
}

#[test]
fn members_that_saw_different_solutions_draw_one_roster() {
    let mut world = World::new(NetworkConfig { profile: Profile::Open, ..two_shards() });
    world.kill(3);
    // Each claim reaches one directory member, which is not heard relaying it.
    intercept_if(&mut world, PacketAction::Drop, |from, to, packet| is_claim(packet) && (from < 4 || to != from % 3));
    wait(&mut world, |world| world.ledger().epoch() == 1);
    let claims = world.referee().blocks().iter().filter(|block| !block.body.claims.is_empty());
    assert_eq!(claims.map(|block| block.header.origin.proposer).collect::<BTreeSet<_>>().len(), 3);
    world.start(3);
    load(&mut world, 500);
    finish(&mut world);
}

#[test]
fn with_too_few_solutions_the_directory_serves_as_the_shard() {
    let mut world = seated(two_shards());
    for miners in [2, 0] {
        let outside: Vec<_> = (0..12).filter(|host| !members(&world, Group::Directory).contains(host)).collect();
        (0..12).for_each(|host| world.spec_mut(host).hash_rate = 0);
        outside[..miners].iter().for_each(|&host| *world.spec_mut(host) = HostSpec::miner());
        let epoch = world.ledger().epoch();
        wait(&mut world, |world| world.ledger().epoch() > epoch);
        assert_eq!(members(&world, Group::Shard(0)), members(&world, Group::Directory));
        load(&mut world, 500);
        finish(&mut world);
    }
}

/// When a hand-over happens, and a host that it moves into a shard that it was not in.
fn hand_over(epoch: u64) -> (Millis, HostId) {
    let (mut world, mut before) = (World::new(two_shards()), Vec::new());
    while world.ledger().epoch() < epoch {
        assert!(world.now() < epoch * BOUND, "epoch {epoch} never began");
        before = members(&world, Group::Shard(0));
        world.run_for(1);
    }
    (world.now(), members(&world, Group::Shard(0)).into_iter().find(|host| !before.contains(host)).unwrap())
}

#[test]
fn a_node_restarted_at_the_hand_over_votes_in_its_new_shard() {
    for epoch in [1, 2] {
        let (time, mover) = hand_over(epoch);
        for moment in [time - 100, time - 5, time, time + 2, time + 4, time + 8, time + 30] {
            let mut world = World::new(two_shards());
            world.run_for(moment);
            world.reboot(mover, 150);
            wait(&mut world, |world| world.ledger().epoch() == epoch);
            let other = members(&world, Group::Shard(0)).into_iter().find(|&host| host != mover).unwrap();
            world.kill(other);
            world.run_for(300);
            let wallet = wallets_of(0).next().unwrap();
            world.pay(mover, wallet, 1);
            wait(&mut world, |world| nonce(world, wallet) == 1);
            assert_eq!((world.ledger().epoch(), world.referee().failures().len()), (epoch, 0));
        }
    }
}

/// Each member takes longer over a proposal than the first two views allow.
#[test]
fn a_slow_hand_over_block_ends_its_view_changes() {
    let mut world = World::new(two_shards());
    wait_for_phase(&mut world, EpochPhase::Announced);
    intercept_if(&mut world, PacketAction::Delay(900), |_, _, packet| {
        is_proposal(packet) && packet.committee().unwrap().epoch == 0
    });
    wait(&mut world, |world| world.ledger().epoch() == 1);
    assert!((1..=3).contains(&world.ledger().header().origin.view));
    finish(&mut world);
}

#[test]
fn transfers_cross_a_hand_over_that_replaces_their_whole_shard() {
    let mut world = seated(NetworkConfig::local(4, 1, 4));
    let old = members(&world, Group::Shard(0));
    old.iter().for_each(|&host| world.spec_mut(host).hash_rate = 0);
    let entry = (0..4).map(|_| world.add_host(HostSpec::miner())).last().unwrap();
    wait_for_phase(&mut world, EpochPhase::Announced);
    // The old shard certifies them, too late to be merged.
    intercept_if(&mut world, PacketAction::Delay(400), |_, _, packet| packet.microblock().is_some());
    let certified = certificates(&mut world, Group::Shard(0));
    (0..8).for_each(|wallet| world.pay(entry, wallet, 5));
    wait(&mut world, |world| world.ledger().epoch() == 2);
    assert!(!certified.borrow().is_empty() && world.ledger().header().total_transfers == 0);
    assert!(members(&world, Group::Shard(0)).iter().all(|host| !old.contains(host)));
    finish(&mut world);
    assert_eq!(world.ledger().header().total_transfers, 40);
}
