//! Joining late, and catching up.

use sherd_core::{Message, Reply, Request};
use sherd_primitives::Hash;
use sherd_simulator::liars::SyncLiar;

use super::*;

const LIARS: [SyncLiar; 3] = [SyncLiar::Boaster, SyncLiar::Deaf, SyncLiar::Forger];

/// Adds a peer for each way of lying. They hold no seats, so every epoch can tolerate them.
fn add_liars(world: &mut World) -> [HostId; 3] {
    LIARS.map(|liar| {
        let host = world.add_host(HostSpec::default());
        world.corrupt(host, Box::new(liar));
        host
    })
}

/// Adds a host that at first hears only from `peers`.
fn join_among(world: &mut World, spec: HostSpec, peers: &[HostId]) -> HostId {
    let joiner = world.add_host(spec);
    world.partition(&[peers, &[joiner]].concat());
    world.run_for(3_000);
    world.heal();
    joiner
}

/// A chain far enough on for a new node to prefer a snapshot, whose state takes four chunks.
fn large_chain() -> World {
    let mut world = seated(long_epoch(NetworkConfig { idle_accounts: 17_000, ..NetworkConfig::local(4, 0, 4) }));
    load(&mut world, 4_000);
    world
}

fn used_a_snapshot(world: &World, host: HostId) -> bool {
    world.hosts()[host].visible().unwrap().first_height > 0
}

/// It catches up by replaying blocks, or by snapshot where honest peers have pruned.
#[test]
fn a_late_joiner_gets_past_unhelpful_peers_and_wins_a_seat() {
    for lookup in [true, false] {
        let mut config = NetworkConfig::local(4, 1, 4);
        config.hosts.iter_mut().for_each(|host| host.keep_epochs = (!lookup).then_some(2));
        let mut world = World::new(config);
        let liars = add_liars(&mut world);
        load(&mut world, 18_500);
        assert_eq!(world.ledger().epoch(), 5);
        let joiner = join_among(&mut world, HostSpec { lookup, ..HostSpec::miner() }, &liars);
        assert!(world.node(joiner).ledger().height() == 0 && world.hosts()[liars[2]].penalties > 0);
        finish(&mut world);
        assert_eq!(used_a_snapshot(&world, joiner), !lookup);
        wait(&mut world, |world| !world.node(joiner).status().seats.is_empty());
    }
}

#[test]
fn an_interrupted_snapshot_resumes_where_it_stopped() {
    let mut world = large_chain();
    let is_late_chunk = |packet: &Packet| matches!(packet, Packet::Direct(Message::Reply(Reply::Chunk(_, 2.., _))));
    intercept_if(&mut world, PacketAction::Drop, move |_, _, packet| is_late_chunk(packet));
    let joiner = world.add_host(HostSpec::default());
    wait(&mut world, |world| world.node(joiner).status().snapshot_progress == Some((2, 6)));
    world.kill(joiner);
    world.heal();
    let asked = record(&mut world, |_, _, packet| match packet {
        Packet::Direct(Message::Request(Request::Chunk(_, index))) => Some(*index),
        _ => None,
    });
    world.start(joiner);
    finish(&mut world);
    asked.borrow_mut().sort_unstable();
    assert!(used_a_snapshot(&world, joiner) && *asked.borrow() == [2, 3, 4, 5]);
}

/// Which peers are asked for chunks depends on their order, so each lies in turn.
#[test]
fn forged_chunks_cost_a_snapshot_only_time() {
    let penalties = [0, 1, 2, 3].map(|liar| {
        let mut world = large_chain();
        world.corrupt(liar, Box::new(SyncLiar::Forger));
        // The liar is heard only once the download has begun.
        intercept_if(&mut world, PacketAction::Drop, move |_, to, packet| {
            let Packet::Direct(Message::Request(request)) = packet else { return false };
            to == liar && !matches!(request, Request::Chunk(..))
        });
        let joiner = world.add_host(HostSpec::default());
        finish(&mut world);
        assert!(used_a_snapshot(&world, joiner));
        world.hosts()[liar].penalties
    });
    assert!(penalties.iter().any(|&count| count > 0), "no liar was asked for a chunk");
}

#[test]
fn a_right_checkpoint_leads_to_the_tip() {
    let mut world = seated(NetworkConfig::local(4, 1, 4));
    let liars = add_liars(&mut world);
    load(&mut world, 5_000);
    let spec = HostSpec { checkpoint: Some(world.ledger().hash()), ..HostSpec::default() };
    let joiner = join_among(&mut world, spec.clone(), &liars);
    finish(&mut world);
    assert_eq!(world.hosts()[joiner].archive().head().unwrap().unwrap().checkpoint, spec.checkpoint);
}

#[test]
fn a_wrong_checkpoint_admits_no_block() {
    let mut world = seated(NetworkConfig::local(4, 1, 4));
    let joiner = world.add_host(HostSpec { checkpoint: Some(Hash([7; 32])), ..HostSpec::default() });
    load(&mut world, 10_000);
    let status = world.node(joiner).status();
    assert!(status.height == 0 && status.syncing && world.referee().failures().is_empty());
}

#[test]
fn lookups_take_a_snapshot_when_nobody_has_the_blocks() {
    let mut config = NetworkConfig::local(4, 1, 4);
    config.hosts.iter_mut().for_each(|host| host.keep_epochs = Some(1));
    let mut world = World::new(config);
    load(&mut world, 10_000);
    let lookups = [(); 2].map(|()| world.add_host(HostSpec::lookup()));
    finish(&mut world);
    assert!(lookups.iter().all(|&lookup| used_a_snapshot(&world, lookup)));
}

/// A network that has pruned what its two lookups missed. The first is up to date, and both are off.
pub(super) fn lookup_outage() -> (World, [HostId; 2]) {
    let mut config = NetworkConfig::local(4, 1, 4);
    config.hosts.iter_mut().for_each(|host| host.keep_epochs = Some(1));
    let mut world = World::new(config);
    let lookups = [(); 2].map(|()| world.add_host(HostSpec::lookup()));
    load(&mut world, 1_000);
    finish(&mut world);
    world.kill(lookups[1]);
    world.run_for(16_000);
    world.kill(lookups[0]);
    (world, lookups)
}

#[test]
fn a_lookup_waits_for_another_that_connects_late() {
    let (mut world, [complete, behind]) = lookup_outage();
    world.start(behind);
    world.run_for(3_500);
    world.start(complete);
    finish(&mut world);
    assert!(!used_a_snapshot(&world, behind));
}

#[test]
fn a_lookup_fills_the_gap_that_an_outage_left() {
    let mut world = seated(two_shards());
    let lookup = world.add_host(HostSpec::lookup());
    load(&mut world, 1_000);
    finish(&mut world);
    world.cut_power(lookup);
    load(&mut world, 9_000);
    world.start(lookup);
    finish(&mut world);
    let height = world.ledger().height();
    wait(&mut world, |world| world.hosts()[lookup].visible().unwrap().indexed_height >= height);
    let transfers = (0..8).flat_map(|wallet| (0..nonce(&world, wallet)).map(move |at| wallets::transfer(wallet, at)));
    let located =
        transfers.map(|it| (world.hosts()[lookup].archive().locate(&it.id()), world.referee().location(&it.id())));
    assert!(located.inspect(|(found, truth)| assert_eq!(*found, Ok(*truth))).count() > 150);
}

#[test]
fn a_new_lookup_finds_the_one_other_lookup_among_many_peers_that_have_pruned() {
    let mut config = NetworkConfig::local(4, 4, 7);
    config.hosts.iter_mut().for_each(|host| host.keep_epochs = Some(1));
    config.hosts.push(HostSpec::lookup());
    let mut world = World::new(config);
    load(&mut world, 10_000);
    let (lookup, height) = (world.add_host(HostSpec::lookup()), world.ledger().height());
    assert!(world.run_until(15_000, |world| {
        world.hosts()[lookup].visible().is_some_and(|chain| chain.indexed_height >= height)
    }));
    assert!(!used_a_snapshot(&world, lookup));
}

#[test]
fn members_keep_only_recent_proofs_and_a_newcomer_gets_the_rest_from_a_lookup() {
    let mut config = two_shards();
    config.hosts.iter_mut().for_each(|host| (host.keep_epochs, host.keep_proofs) = (Some(1), Some(2)));
    config.hosts.push(HostSpec::lookup());
    let mut world = World::new(config);
    assert!(world.run_until(4 * BOUND, |world| world.node(0).ledger().epoch() == 6));
    let proofs = |from| world.hosts()[0].archive().epoch_proofs(from).unwrap().len();
    assert_eq!([proofs(3), proofs(4)], [0, 2]);
    let newcomer = world.add_host(HostSpec::default());
    assert!(world.run_until(4 * BOUND, |world| world.node(newcomer).ledger().epoch() >= 6));
    finish(&mut world);
}
