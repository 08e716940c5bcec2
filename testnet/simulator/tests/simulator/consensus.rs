//! Leaders, quorums, clocks and the order of messages.

use std::collections::BTreeSet;

use rand::RngExt;
use sherd_consensus::{Block, Message as Consensus, Phase};
use sherd_core::{Gossip, Message, Reply, Sender};
use sherd_primitives::{CommitteeId, Hash};
use sherd_shard::Batch;
use sherd_simulator::liars::{BadLeader, Censor, DoubleVoter, Flaw, Mute, SilentLeader};

use super::*;

#[test]
fn blocks_resume_after_an_hour_without_a_quorum() {
    let mut world = seated(long_epoch(NetworkConfig { hosts: NetworkConfig::local(7, 0, 4).hosts, ..two_shards() }));
    intercept_if(&mut world, PacketAction::Drop, |_, _, packet| is_proposal(packet));
    for host in 0..3 {
        wait(&mut world, |world| world.node(host).status().seats[0].view as usize > host);
        world.cut_power(host);
    }
    world.heal();
    world.run_for(3_600_000);
    let (height, longest_view) = (world.ledger().height(), 8 * world.ledger().timing().view_timeout_ms);
    world.start(0);
    assert!(world.node(0).status().seats[0].view < world.node(6).status().seats[0].view);
    // Two members are still away, so two more views may have no leader.
    assert!(world.run_until(4 * longest_view, |world| world.ledger().height() > height));
    for host in 1..3 {
        world.start(host);
        load(&mut world, 1_000);
    }
    finish(&mut world);
}

#[test]
fn a_height_outlasts_three_bad_leaders_in_a_row() {
    for group in [Group::Directory, Group::Shard(0)] {
        let mut world = seated(long_epoch(NetworkConfig::local(10, 1, 10)));
        let [first, second, third] = [0, 1, 2].map(|view| leader(&world, group, view));
        world.corrupt(first, Box::new(SilentLeader));
        world.corrupt(second, Box::new(BadLeader(Flaw::WrongResult)));
        world.corrupt(third, Box::new(BadLeader(Flaw::FromTheFuture)));
        let certified = certificates(&mut world, group);
        load(&mut world, 500);
        finish(&mut world);
        assert_eq!(certified.borrow()[0].view, 3);
    }
}

#[test]
fn a_key_that_runs_twice_forks_nothing_and_is_named() {
    for seed in 0..10 {
        let mut world = World::new(NetworkConfig { seed, ..NetworkConfig::local(4, 0, 4) });
        let twin = world.add_twin(0);
        world.skew_clock(twin, 7);
        for _ in 0..6 {
            let ally = world.rng().random_range(1..4);
            world.partition(&[twin, ally]);
            load(&mut world, 500);
            world.heal();
        }
        let names_it = |world: &World| world.ledger().epoch_state().forfeited == [world.hosts()[0].identity.key];
        wait(&mut world, names_it);
        finish(&mut world);
    }
}

#[test]
fn early_messages_wait_for_their_turn_and_cost_no_view() {
    let mut world = World::new(two_shards());
    intercept_if(&mut world, PacketAction::Delay(40), |_, to, packet| to % 4 == 1 && is_proposal(packet));
    intercept_if(&mut world, PacketAction::Delay(60), |_, _, packet| packet.microblock().is_some());
    intercept_if(&mut world, PacketAction::Delay(50), |_, to, packet| {
        to % 2 == 0 && matches!(packet, Packet::Gossip(Gossip::Block(..)))
    });
    let holds = |world: &World| (0..12).any(|host| world.node(host).status().held_bytes > 0);
    let held = (0..600).filter(|turn| {
        if turn % 10 == 0 {
            world.pay(turn / 10 % 12, turn / 10 % 8, 2);
        }
        world.run_for(10);
        holds(&world)
    });
    assert!(held.count() > 0, "no message came early");
    finish(&mut world);
    assert_eq!((world.ledger().epoch(), view_changes(&world)), (2, 0));
}

#[test]
fn nobody_votes_for_batches_that_it_lacks() {
    let mut world = seated(long_epoch(NetworkConfig::local(4, 1, 4)));
    let starved = members(&world, Group::Shard(0))[0];
    intercept_if(&mut world, PacketAction::Drop, move |from, to, packet| match packet {
        Packet::Direct(Message::Batch(..) | Message::Forward { .. }) => to == starved || from == starved,
        _ => to == starved && matches!(packet, Packet::Direct(Message::Reply(Reply::Batches(_)))),
    });
    let loaded = record(&mut world, |_, _, packet| match packet {
        Packet::Direct(Message::Shard(_, Consensus::Proposal(it))) if it.block.transfers() > 0 => Some(it.block.hash()),
        _ => None,
    });
    let votes = record(&mut world, move |from, _, packet| match packet.pbft() {
        Some(PbftMessage::Vote(ballot)) if from == starved => Some(ballot.block),
        _ => None,
    });
    for wallet in 0..8 {
        world.pay(leader(&world, Group::Directory, 0), wallet, 2);
        world.run_for(200);
    }
    finish(&mut world);
    assert!(!loaded.borrow().is_empty() && votes.borrow().iter().all(|block| !loaded.borrow().contains(block)));
}

#[test]
fn the_holding_area_is_capped_for_each_sender_and_strangers_take_no_room_from_seat_holders() {
    let mut world = seated(long_epoch(two_shards()));
    let strangers: Vec<_> = (0..6).map(|_| world.add_host(HostSpec::default())).collect();
    let (victim, committee) = (members(&world, Group::Shard(0))[0], world.ledger().committees().shards[0].id());
    let victim_id = [world.hosts()[victim].identity.peer_id];
    let far = Message::Forward { committee, base: u64::MAX, batch: Batch(vec![0; 500_000].into()) };
    world.corrupt(strangers[0], Box::new(Censor));
    world.dispatch(strangers[0], &victim_id, Packet::Direct(far));
    world.run_for(20);
    assert_eq!(world.node(victim).status().held_bytes, 0, "a forward for a far height does not wait");

    let sender = Sender { committee: CommitteeId { epoch: 2, ..committee }, member: 0 };
    let early = Packet::Direct(Message::Offer(sender, vec![Hash::ZERO; 30_000]));
    let seated: Vec<_> = (0..12).filter(|&host| host != victim).collect();
    for (senders, cap) in [(&strangers[..1], 8 << 20), (&strangers[1..], 16 << 20), (&seated[..], 48 << 20)] {
        senders.iter().for_each(|&host| (0..12).for_each(|_| world.dispatch(host, &victim_id, early.clone())));
        world.run_for(20);
        assert!((cap - (2 << 20)..=cap).contains(&world.node(victim).status().held_bytes));
    }
    finish(&mut world);
}

#[test]
fn wrong_clocks_neither_stop_the_chain_nor_move_its_time() {
    let mut world = seated(long_epoch(NetworkConfig::local(10, 0, 4)));
    world.skew_clock(0, 30_000);
    world.skew_clock(1, -30_000);
    world.corrupt(2, Box::new(BadLeader(Flaw::FromTheFuture)));
    for _ in 0..30 {
        load(&mut world, 200);
        assert!(world.ledger().header().timestamp <= world.unix() && world.ledger().epoch_state().time <= world.now());
    }
    finish(&mut world);
    let warnings =
        [0, 1, 3].map(|host| world.node(host).status().clock_skew.map(|skew| (skew + 500).div_euclid(1_000)));
    assert_eq!(warnings, [Some(30), Some(-30), None]);
}

/// With another member away, no certificate can do without this one.
#[test]
fn a_member_votes_and_leads_after_a_quick_restart_and_after_a_long_quiet() {
    let mut world = seated(long_epoch(NetworkConfig::local(4, 0, 4)));
    world.kill(3);
    for quiet in [0, 120_000] {
        world.reboot(0, 10);
        world.run_for(quiet + 20);
        let height = world.ledger().height() as usize;
        load(&mut world, 1_500);
        finish(&mut world);
        assert!(world.referee().blocks()[height + 1..].iter().any(|block| block.header.origin.proposer == 0));
    }
}

#[test]
fn a_commit_shown_only_to_a_member_without_the_block_stalls_nothing() {
    let mut world = seated(long_epoch(NetworkConfig::local(4, 1, 4)));
    let ([hoarder, witness], height) =
        ([0, 1].map(|view| leader(&world, Group::Directory, view)), world.ledger().height() + 1);
    intercept_if(&mut world, PacketAction::Drop, move |from, to, packet| match packet.pbft() {
        _ if from != hoarder => false,
        Some(PbftMessage::Proposal(ballot)) if ballot.height == height => to == witness,
        Some(PbftMessage::Certificate(ballot)) if ballot.height == height => {
            ballot.phase == Phase::Commit && to != witness
        }
        _ => true,
    });
    wait(&mut world, |world| world.ledger().height() > height);
    assert_eq!(world.referee().blocks()[height as usize].header.origin.view, 0);
    finish(&mut world);
}

#[test]
fn a_double_vote_forfeits_the_epochs_reward() {
    let mut world = World::new(NetworkConfig::local(4, 0, 4));
    world.corrupt(2, Box::new(DoubleVoter));
    wait(&mut world, |world| world.ledger().epoch() == 1);
    finish(&mut world);
    let paid: BTreeSet<_> = world.referee().payouts().iter().map(|(_, payout)| payout.key).collect();
    assert_eq!(paid, [0, 1, 3].map(|host| world.hosts()[host].identity.key).into());
}

#[test]
fn a_dead_leader_costs_one_timeout_and_is_then_passed_over() {
    let mut world = seated(long_epoch(NetworkConfig::local(4, 1, 4)));
    let (dead, height) = (leader(&world, Group::Directory, 0), world.ledger().height());
    world.corrupt(dead, Box::new(Mute));
    let deadline = world.now() + BOUND;
    while world.ledger().height() < height + 40 {
        assert!(world.now() < deadline, "40 blocks took more than {BOUND} ms");
        load(&mut world, 100);
    }
    let blocks = &world.referee().blocks()[height as usize..];
    assert_eq!(blocks.iter().filter(|block| block.header.origin.view > 0).count(), 1);
    finish(&mut world);
}
