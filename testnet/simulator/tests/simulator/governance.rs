//! R5, R6: founders change the network, and restart it.

use std::sync::Arc;

use sherd_consensus::{Certified, Phase};
use sherd_core::{Reply, Survey};
use sherd_directory::{Change, FullBlock, Recovery, Setting};
use sherd_primitives::Amount;

use super::*;

fn founded() -> World {
    let mut config = long_epoch(two_shards());
    config.hosts[..4].iter_mut().for_each(|founder| founder.permanent = true);
    seated(config)
}

fn approve(world: &mut World, hosts: &[HostId], change: &Change) {
    hosts.iter().for_each(|&host| world.submit_approval(host, world.approval(host, change.clone())));
}

#[test]
fn a_minority_or_a_replay_changes_nothing() {
    let mut world = founded();
    let reward = |coins| Change::Set(Setting::EpochReward(Amount::coins(coins)));
    let first: Vec<_> = (0..3).map(|host| world.approval(host, reward(7))).collect();
    approve(&mut world, &[0, 1, 5], &reward(7));
    load(&mut world, 4_000);
    assert_eq!(world.ledger().epoch(), 1);
    for (approvers, coins) in [(&[2][..], 7), (&[1, 2, 3], 9)] {
        approve(&mut world, approvers, &reward(coins));
        wait(&mut world, |world| world.ledger().settings().epoch_reward == Amount::coins(coins));
    }
    // A node that lacks the last hand-over would refuse them as pointless.
    finish(&mut world);
    first.into_iter().for_each(|approval| world.submit_approval(5, approval));
    load(&mut world, 4_000);
    finish(&mut world);
    assert_eq!((world.ledger().epoch(), world.ledger().settings().epoch_reward), (3, Amount::coins(9)));
}

#[test]
fn a_dead_founder_is_replaced_by_a_node_that_has_caught_up() {
    let mut world = founded();
    assert!(world.depart(3));
    let newcomer = world.add_host(HostSpec::default());
    world.kill(newcomer);
    let add = Change::AddMember(Box::new(world.new_member(newcomer)));
    approve(&mut world, &[0, 1, 2], &add);
    load(&mut world, 4_000);
    assert_eq!(world.ledger().epoch(), 1);
    world.start(newcomer);
    wait(&mut world, |world| members(world, Group::Directory).contains(&newcomer));
    let remove = Change::RemoveMember(world.hosts()[3].identity.peer_id);
    approve(&mut world, &[0, 1, 2], &remove);
    wait(&mut world, |world| members(world, Group::Directory) == [0, 1, 2, newcomer]);
    assert!(world.depart(0));
    load(&mut world, 1_000);
    finish(&mut world);
}

#[test]
fn a_recovery_keeps_the_block_that_its_survivor_prepared() {
    let mut world = founded();
    load(&mut world, 1_000);
    finish(&mut world);
    // With a member away, blocks take both phases.
    world.kill(0);
    let is_commit = |packet: &Packet| matches!(packet.pbft(), Some(PbftMessage::Vote(it)) if it.phase == Phase::Commit);
    intercept_if(&mut world, PacketAction::Drop, move |from, _, packet| from < 4 && is_commit(packet));
    world.pay(5, 0, 1);
    world.run_for(1_000);
    (0..3).for_each(|host| world.kill(host));
    world.heal();
    world.run_for(1_000);
    let (height, recovery) = (world.ledger().height(), world.write_recovery(3, &[3, 4, 5, 6]));
    let restart = recovery.last().unwrap().clone();
    world.follow_recovery(&recovery);
    wait(&mut world, |world| world.ledger().epoch() == 3);
    let Certified { block: adopted, certificate } = &*restart.adopted.expect("host 3 prepared a block").block;
    assert!(!certificate.is_blank());
    assert_eq!(world.referee().blocks()[height as usize + 1], *adopted);
    assert_eq!(members(&world, Group::Directory), [3, 4, 5, 6]);
    for spec in [HostSpec::lookup(), HostSpec::default()] {
        world.add_host(HostSpec { recovery: recovery.clone(), ..spec });
    }
    load(&mut world, 1_000);
    finish(&mut world);
}

/// Returns a member that has voted for a block with a payment, which is final only on its leader. The rest are dead.
fn lose_a_unanimous_block(world: &mut World) -> (HostId, FullBlock) {
    wait_for_block(world);
    let ([decider, survivor], height) =
        ([0, 1].map(|view| leader(world, Group::Directory, view)), world.ledger().height() + 1);
    intercept_if(world, PacketAction::Drop, move |from, _, packet| from == decider && packet.shows_a_decision());
    world.pay(5, 0, 1);
    wait(world, |world| world.ledger().height() == height);
    (0..4).filter(|&host| host != survivor).for_each(|host| world.kill(host));
    world.heal();
    assert_eq!((nonce(world, 0), world.node(survivor).ledger().height()), (1, height - 1));
    (survivor, world.hosts()[decider].archive().full_block(height).unwrap().unwrap())
}

#[test]
fn a_recovery_keeps_a_final_block_that_its_survivor_only_voted_for() {
    for wait_before_stopping in [0, 2_000] {
        let mut world = founded();
        let (survivor, lost) = lose_a_unanimous_block(&mut world);
        world.run_for(wait_before_stopping);
        let recovery = world.write_recovery(survivor, &[survivor, 4, 5, 6]);
        let adopted = recovery.last().unwrap().adopted.clone().expect("it voted for a block");
        assert_eq!(*adopted.block, Certified::by_nobody(lost.block.block.clone()));
        world.follow_recovery(&recovery);
        wait(&mut world, |world| world.ledger().epoch() == 3);
        world.add_host(HostSpec { recovery, ..HostSpec::lookup() });
        load(&mut world, 1_000);
        finish(&mut world);
    }
}

/// No quorum has checked the certificates in such a block (F8).
#[test]
fn a_recovery_takes_no_forged_microblock_on_one_members_word() {
    let mut world = founded();
    let (member, real) = lose_a_unanimous_block(&mut world);
    let is_adopted = |added_views: u32| {
        let (mut block, mut microblocks) = (real.block.block.clone(), real.microblocks.clone());
        block.body.carried[0].1.view += added_views;
        Arc::make_mut(&mut microblocks[0]).certificate.view += added_views;
        block.header.body = block.body.hash();
        let offered = FullBlock { block: Arc::new(Certified::by_nobody(block)), microblocks, changes: None };
        let (genesis, crypto) = (world.ledger().genesis().clone(), world.ledger().crypto().clone());
        let mut survey =
            Survey::open(world.hosts()[4].archive(), genesis, Recovery::default(), crypto).unwrap().unwrap();
        survey.on_reply(world.hosts()[member].identity.peer_id, Reply::Prepared(Some(offered)));
        let founders = (4..8).map(|host| world.new_member(host)).collect();
        survey.conclude(founders, world.unix()).unwrap().last().unwrap().adopted.is_some()
    };
    assert_eq!([0, 1].map(is_adopted), [true, false]);
}
