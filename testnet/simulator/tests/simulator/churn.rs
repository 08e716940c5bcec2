//! R1 to R4: members that leave, and liars that would use that.

use sherd_consensus::Message as Consensus;
use sherd_core::{Message, Notice, Problem};
use sherd_directory::Statement;
use sherd_simulator::liars::{AnswerOmitter, Attack, attack_shard, certify_in_old_term};

use super::*;

fn term(world: &World, shard: usize) -> u32 {
    world.ledger().committees().shards[shard].id().term
}

fn count(world: &World, host: HostId, is_it: impl Fn(&Notice) -> bool) -> usize {
    world.hosts()[host].notices.iter().filter(|notice| is_it(notice)).count()
}

#[test]
fn successors_take_the_seats_of_those_that_stop() {
    for lost in [2, 4] {
        let mut world = seated(long_epoch(two_shards()));
        world.guard_seats();
        let (before, others) = (members(&world, Group::Shard(0)), members(&world, Group::Shard(1)));
        let (entry, wallet, start) = (members(&world, Group::Directory)[0], wallets_of(0).next().unwrap(), world.now());
        before[..lost].iter().for_each(|&host| assert!(world.depart(host)));
        world.pay(entry, wallet, 3);
        wait(&mut world, |world| nonce(world, wallet) == 3);
        // The entry node's complaint must come before the directory would notice by itself.
        assert!(world.now() - start < world.ledger().timing().idle_microblock_ms(), "{} ms", world.now() - start);
        finish(&mut world);
        let after = members(&world, Group::Shard(0));
        assert_eq!((world.ledger().epoch(), term(&world, 0), term(&world, 1), after.len()), (1, 1, 0, 4));
        assert!(after.iter().all(|host| before[lost..].contains(host) || others.contains(host)));
        assert_eq!(count(&world, entry, |notice| matches!(notice, Notice::Accused { .. })), 1);
        assert_eq!(count(&world, entry, |it| matches!(it, Notice::Replaced { absent, .. } if absent.len() == lost)), 1);
    }
}

#[test]
fn a_shard_that_makes_progress_is_left_alone_and_an_idle_network_stays_quiet() {
    let mut world = seated(long_epoch(two_shards()));
    assert!(world.depart(members(&world, Group::Shard(0))[0]));
    load(&mut world, 3_000);
    let (height, idle) = (world.ledger().height(), world.ledger().timing().idle_block_ms);
    world.run_for(20 * idle);
    finish(&mut world);
    assert!(term(&world, 0) == 0 && world.ledger().height() - height < 40);
}

#[test]
fn false_complaints_raise_no_alarm() {
    let mut world = seated(long_epoch(two_shards()));
    let (stranger, committees) = (world.add_host(HostSpec::default()), world.ledger().committees());
    let (directory, shard): (Vec<_>, _) = (committees.directory.peers().collect(), committees.shards[0].id());
    for _ in 0..100 {
        world.dispatch(stranger, &directory, Packet::Direct(Message::Overdue(shard)));
        world.run_for(50);
    }
    assert!(world.referee().blocks().iter().any(|block| block.body.accuses == [0]));
    assert_eq!((term(&world, 0), &world.hosts()[0].notices[..]), (0, &[][..]));
}

#[test]
fn the_directory_serves_a_range_when_nobody_is_left() {
    let mut world = seated(long_epoch(NetworkConfig::local(4, 1, 4)));
    members(&world, Group::Shard(0)).into_iter().for_each(|host| assert!(world.depart(host)));
    world.pay(members(&world, Group::Directory)[0], 0, 3);
    finish(&mut world);
    assert!(world.ledger().epoch() == 1 && world.ledger().epoch_state().directory_serves(0));
}

#[test]
fn members_that_only_answer_cannot_hold_a_range() {
    let mut world = seated(long_epoch(two_shards()));
    world.guard_seats();
    let idlers = members(&world, Group::Shard(0))[..2].to_vec();
    intercept_if(&mut world, PacketAction::Drop, move |from, _, packet| {
        idlers.contains(&from) && packet.pbft().is_some()
    });
    world.pay(members(&world, Group::Directory)[0], wallets_of(0).next().unwrap(), 3);
    finish(&mut world);
    assert!(world.ledger().epoch() == 1 && world.ledger().epoch_state().directory_serves(0));
}

/// Proposals that record answers are lost, so the liar's block is the first that could give a verdict.
#[test]
fn a_leader_that_omits_answers_evicts_nobody() {
    for liar in 0..4 {
        let mut world = seated(long_epoch(two_shards()));
        world.guard_seats();
        world.corrupt(members(&world, Group::Directory)[liar], Box::new(AnswerOmitter));
        members(&world, Group::Shard(0))[..2].iter().for_each(|&host| assert!(world.depart(host)));
        intercept_if(&mut world, PacketAction::Drop, |_, _, packet| {
            let Packet::Direct(Message::Directory(_, Consensus::Proposal(proposal))) = packet else { return false };
            proposal.block.body.attestations.signers.iter().any(|(it, _)| matches!(it, Statement::Answers { .. }))
        });
        wait(&mut world, |world| {
            let mut blocks = world.referee().blocks().iter();
            blocks.any(|block| usize::from(block.header.origin.proposer) == liar && block.body.waited_for > 0)
        });
        world.heal();
        wait(&mut world, |world| term(world, 0) == 1);
        load(&mut world, 1_000);
        finish(&mut world);
    }
}

#[test]
fn a_term_that_has_ended_certifies_in_vain() {
    let mut world = seated(long_epoch(two_shards()));
    let (old, cut_off) = (world.ledger().committees().shards[0].clone(), members(&world, Group::Shard(0)));
    let (entry, wallet) = (members(&world, Group::Directory)[0], wallets_of(0).next().unwrap());
    world.partition(&cut_off);
    let certified = certificates(&mut world, Group::Shard(0));
    world.submit(cut_off[0], vec![wallets::variant(wallet, 0, 1)]);
    world.pay(entry, wallet, 1);
    wait(&mut world, |world| !certified.borrow().is_empty() && term(world, 0) == 1);
    wait(&mut world, |world| nonce(world, wallet) == 1);
    world.heal();
    finish(&mut world);
    let forged = certify_in_old_term(&mut world, &old, cut_off[0]).unwrap();
    load(&mut world, 1_000);
    finish(&mut world);
    assert!(world.referee().location(&wallets::transfer(wallet, 0).id()).is_some());
    assert!(world.referee().blocks().iter().flat_map(|block| &block.body.microblocks).all(|id| id.hash != forged));
}

/// The theft is the shard's first microblock, so it has the parent that the next term starts from.
#[test]
fn what_a_term_left_unmerged_is_void() {
    let mut world = World::new(long_epoch(NetworkConfig::local(4, 1, 4)));
    intercept_if(&mut world, PacketAction::Drop, |_, _, packet| {
        packet.pbft().is_some()
            && packet.committee().is_some_and(|id| (id.epoch, id.group, id.term) == (1, Group::Shard(0), 0))
    });
    wait(&mut world, |world| world.ledger().epoch() == 1);
    world.run_for(200);
    attack_shard(&mut world, 0, Attack::WithholdBodies).unwrap();
    world.pay(members(&world, Group::Directory)[0], 0, 3);
    finish(&mut world);
    assert!(world.ledger().epoch_state().directory_serves(0) && nonce(&world, 0) == 3);
}

#[test]
fn directory_members_that_die_one_at_a_time_never_add_up_to_a_halt() {
    for config in [long_epoch(two_shards()), two_shards()] {
        let mut world = seated(config);
        world.guard_seats();
        for _ in 0..5 {
            wait_for_phase(&mut world, EpochPhase::Settled);
            load(&mut world, 500);
            let newest = *members(&world, Group::Directory).last().unwrap();
            assert!(world.depart(newest));
            world.add_host(HostSpec::miner());
            wait(&mut world, |world| !members(world, Group::Directory).contains(&newest));
        }
        finish(&mut world);
    }
}

#[test]
fn a_rolling_restart_costs_no_seat() {
    let mut world = seated(long_epoch(two_shards()));
    for host in 0..12 {
        world.reboot(host, 500);
        load(&mut world, 800);
    }
    finish(&mut world);
    assert_eq!((world.ledger().epoch(), term(&world, 0), term(&world, 1)), (1, 0, 0));
}

#[test]
fn a_halt_is_logged_once_with_who_is_missing_and_so_is_its_end() {
    let mut world = seated(long_epoch(two_shards()));
    let directory = members(&world, Group::Directory);
    directory[..2].iter().for_each(|&host| world.kill(host));
    world.run_for(10_000);
    let dead: Vec<_> = directory[..2].iter().map(|&host| world.hosts()[host].identity.peer_id).collect();
    let problems = world.node(directory[2]).status().problems;
    assert!(matches!(&problems[..], [Problem::Halted { missing, lacking: 1, .. }] if *missing == dead), "{problems:?}");
    world.start(directory[0]);
    finish(&mut world);
    assert_eq!(count(&world, directory[2], |notice| matches!(notice, Notice::Began(Problem::Halted { .. }))), 1);
    assert_eq!(count(&world, directory[2], |notice| matches!(notice, Notice::Resumed { .. })), 1);
}
