//! S7, S8, C4: how soon work is passed on, to whom, and how long a leader gets.

use std::cell::Cell;
use std::sync::Arc;

use sherd_core::Message;
use sherd_simulator::{Costs, LinkFaults};

use super::*;

/// Two idle shards, and a lookup that is their entry node.
fn with_entry(config: NetworkConfig) -> (World, HostId) {
    let mut world = seated(long_epoch(NetworkConfig { wallets: 32, ..config }));
    let entry = add_lookup(&mut world);
    (world, entry)
}

fn shown_transfers(world: &World, host: HostId) -> u64 {
    world.hosts()[host].visible().unwrap().latest().header().total_transfers
}

/// To the shard's leader, its proposal, the votes, to the directory, its proposal, the votes, and the final block.
#[test]
fn a_transfer_is_visible_at_its_entry_node_after_seven_one_way_delays() {
    const DELAY: Millis = 10;
    let (mut world, entry) = with_entry(NetworkConfig { latency: Arc::new(|_, _| 1_000 * DELAY), ..two_shards() });
    world.set_link_faults(LinkFaults { jitter: 0, ..LinkFaults::default() });
    let free = Costs {
        overhead: 0,
        sign: 0,
        pairing: 0,
        check_transfer: 0,
        apply_transfer_ns: 0,
        execute: 0,
        sync: 0,
        ..Costs::default()
    };
    (0..=entry).for_each(|host| world.spec_mut(host).costs = free);
    for wallet in 0..8 {
        wait_for_block(&mut world);
        world.pay(entry, wallet, 1);
        let shown = [7 * DELAY - 1, 1].map(|duration| {
            world.run_for(duration);
            shown_transfers(&world, entry)
        });
        assert_eq!(shown, [wallet as u64, wallet as u64 + 1]);
    }
    finish(&mut world);
}

/// One shard is a little slower, so the directory has to wait for it.
#[test]
fn each_load_of_an_entry_node_takes_one_microblock_in_each_shard_and_one_final_block() {
    let (mut world, entry) = with_entry(two_shards());
    intercept_if(&mut world, PacketAction::Delay(4), |_, _, packet| {
        matches!(packet.pbft(), Some(PbftMessage::Vote(_)))
            && packet.committee().is_some_and(|id| id.group == Group::Shard(1))
    });
    let forwards =
        record(&mut world, |_, _, packet| matches!(packet, Packet::Direct(Message::Forward { .. })).then_some(()));
    let (height, wallets) = (world.ledger().height() as usize, [0, 1].map(|shard| wallets_of(shard).next().unwrap()));
    for nonce in 0..500 {
        world.submit(entry, wallets.map(|wallet| wallets::transfer(wallet, nonce)).into());
        world.run_for(3);
    }
    finish(&mut world);
    let blocks: Vec<_> = world.referee().blocks()[height + 1..].iter().filter(|it| it.header.transfers > 0).collect();
    let (loads, microblocks) =
        (forwards.borrow().len() / 2, blocks.iter().map(|it| it.body.microblocks.len()).sum::<usize>());
    let is_near = |count: usize| 10 * count.abs_diff(loads) <= loads;
    assert!(
        loads > 30 && is_near(microblocks / 2) && is_near(blocks.len()),
        "{loads}, {microblocks}, {}",
        blocks.len()
    );
}

/// More loads under way would only add rounds to machines that are short of time.
#[test]
fn an_entry_node_sends_less_often_when_rounds_queue() {
    let (mut world, entry) = with_entry(NetworkConfig::local(4, 1, 4));
    world.pay(entry, 0, 1);
    finish(&mut world);
    (0..world.hosts().len()).for_each(|host| world.spec_mut(host).costs.execute = 50_000);
    let loads =
        record(&mut world, |_, _, packet| matches!(packet, Packet::Direct(Message::Forward { .. })).then_some(()));
    for turn in 0..400 {
        world.pay(entry, turn % 32, 1);
        world.run_for(10);
    }
    assert!(loads.borrow().len() < 25, "{} loads in four seconds", loads.borrow().len());
    finish(&mut world);
}

#[test]
fn a_small_load_goes_to_the_next_leader() {
    let (mut world, entry) = with_entry(two_shards());
    let owners =
        record(&mut world, |_, to, packet| matches!(packet, Packet::Direct(Message::Forward { .. })).then_some(to));
    for count in 1..=8 {
        let next = leader(&world, Group::Shard(0), 0);
        wallets_of(0).take(4).for_each(|wallet| world.pay(entry, wallet, 1));
        wait(&mut world, |world| shown_transfers(world, entry) == 4 * count);
        assert_eq!(owners.take(), [next]);
    }
}

#[test]
fn a_lookup_does_not_fetch_back_the_batches_that_it_sent() {
    let (mut world, entry) = with_entry(two_shards());
    let fetchers = fetchers(&mut world);
    for count in 1..=8 {
        (0..8).for_each(|wallet| world.pay(entry, wallet, 5));
        wait(&mut world, |world| shown_transfers(world, entry) == 40 * count);
    }
    finish(&mut world);
    assert_eq!(*fetchers.borrow(), [0; 0]);
}

/// A directory whose rounds have grown, little by little, to 500 ms, with a view timeout of 300. Returns its reports.
fn slowed_down() -> (World, Record<()>) {
    let mut world = seated(long_epoch(NetworkConfig::local(4, 0, 4)));
    let reports =
        record(&mut world, |_, _, packet| matches!(packet.pbft(), Some(PbftMessage::Report { .. })).then_some(()));
    let delay = Rc::new(Cell::new(0));
    let reader = delay.clone();
    world.intercept(move |_, _, _| PacketAction::Delay(reader.get()));
    for millis in (10..=250).step_by(10) {
        delay.set(millis);
        load(&mut world, 1_000);
    }
    (world, reports)
}

#[test]
fn rounds_that_grow_past_the_timeout_cost_no_view() {
    let (mut world, reports) = slowed_down();
    finish(&mut world);
    assert_eq!(reports.borrow().len(), 0);
}

#[test]
fn a_sudden_load_after_quick_rounds_costs_no_view() {
    let (mut world, entry) = with_entry(NetworkConfig::local(4, 1, 4));
    let reports =
        record(&mut world, |_, _, packet| matches!(packet.pbft(), Some(PbftMessage::Report { .. })).then_some(()));
    wait_for_block(&mut world);
    world.run_for(50);
    (0..8).for_each(|wallet| world.pay(entry, wallet, 1_000));
    // The leader builds the block, and then the others judge it.
    let (directory, timeout) = (members(&world, Group::Directory), world.ledger().timing().view_timeout_ms);
    directory.iter().for_each(|&host| world.spec_mut(host).costs.execute = timeout * 700);
    wait(&mut world, |world| nonce(world, 0) > 0);
    assert_eq!(reports.borrow().len(), 0);
}

#[test]
fn however_slow_its_rounds_a_leader_gets_four_timeouts_at_most() {
    let (mut world, reports) = slowed_down();
    let is_vote = |packet: &Packet| matches!(packet.pbft(), Some(PbftMessage::Vote(_)));
    intercept_if(&mut world, PacketAction::Drop, move |_, _, packet| is_vote(packet));
    let votes = record(&mut world, move |_, _, packet| is_vote(packet).then_some(()));
    wait(&mut world, |_| !votes.borrow().is_empty());
    let limit = 4 * world.ledger().timing().view_timeout_ms;
    assert!(world.run_until(limit + 20, |_| !reports.borrow().is_empty()));
    world.heal();
    finish(&mut world);
}
