//! Full blocks, floods and bursts.

use std::collections::BTreeSet;
use std::sync::Arc;

use rand::seq::SliceRandom;
use sherd_consensus::{Message as Consensus, Phase};
use sherd_core::{Gossip, Message};
use sherd_directory::{Profile, Timing};
use sherd_shard::{MicroHeader, Rejection};

use super::*;

/// Every message goes through the codec, and one too large for its lane fails the run.
#[test]
fn full_microblocks_and_their_view_changes_fit_the_transport() {
    let mut config = long_epoch(NetworkConfig { encode: true, wallets: 32, ..two_shards() });
    // With one worker, batches reach the pool in nonce order, and all can apply at once.
    config.hosts.iter_mut().for_each(|host| (host.costs.check_transfer, host.costs.workers) = (1, 1));
    let mut world = seated(config);
    let entry = members(&world, Group::Directory)[0];
    let sizes = record(&mut world, |_, _, packet| match packet {
        Packet::Direct(Message::Shard(_, Consensus::Report(report))) => {
            report.block.as_ref().map(MicroHeader::transfers)
        }
        _ => None,
    });
    // Pools fill during view 0. Blocks are prepared in view 1, carried by reports, and committed in view 2.
    intercept_if(&mut world, PacketAction::Drop, |_, _, packet| {
        packet.committee().is_some_and(|committee| committee.group != Group::Directory)
            && match packet.pbft() {
                Some(PbftMessage::Proposal(ballot)) => ballot.view == 0,
                Some(PbftMessage::Vote(ballot)) => ballot.view == 1 && ballot.phase == Phase::Commit,
                _ => false,
            }
    });
    (0..2).flat_map(|shard| wallets_of(shard).take(4)).for_each(|wallet| world.pay(entry, wallet, 4_200));
    finish(&mut world);
    assert_eq!(sizes.borrow().iter().max(), Some(&(MicroHeader::MAX_TRANSFERS as u32)));

    let (joiner, height) = (world.add_host(HostSpec::lookup()), world.ledger().height());
    wait(&mut world, |world| world.hosts()[joiner].visible().is_some_and(|chain| chain.indexed_height >= height));
    finish(&mut world);
    let largest = world.hosts().iter().map(|host| host.sent.largest).max().unwrap();
    assert!((1 << 20..=(2 << 20) + 4_096).contains(&largest), "the largest reply took {largest} bytes");
}

/// A member checks 200 transfers a second, and 2,000 are offered.
#[test]
fn a_flood_is_refused_while_blocks_keep_coming() {
    let mut config = long_epoch(NetworkConfig::local(4, 1, 4));
    for host in &mut config.hosts {
        (host.costs.check_transfer, host.limits.runnable, host.limits.gapped) = (5_000, 100, 0);
    }
    let mut world = seated(config);
    let (directory, shard) = (members(&world, Group::Directory), members(&world, Group::Shard(0)));
    let (entry, slow_reader, spammer) = (directory[0], directory[1], directory[2]);
    world.spec_mut(shard[0]).costs.overhead = 20_000;
    intercept_if(&mut world, PacketAction::Delay(500), move |_, to, _| to == slow_reader);
    world.steal_key(spammer);
    let is_junk =
        |packet: &Packet| matches!(packet, Packet::Gossip(Gossip::Block(it, ..)) if it.block.header.timestamp == 0);
    let junk_senders = record(&mut world, move |from, _, packet| is_junk(packet).then_some(from));

    for turn in 0..100 {
        let mut junk = world.hosts()[spammer].archive().block(world.node(spammer).ledger().height()).unwrap().unwrap();
        (junk.block.header.height, junk.block.header.timestamp) = (junk.block.header.height + 3, 0);
        world.dispatch(spammer, &[], Packet::Gossip(Gossip::Block(Arc::new(junk), Vec::new(), None)));
        world.pay(entry, turn % 8, 100);
        world.run_for(50);
        let status = world.node(entry).status();
        assert!(status.entry_pending <= 100 && status.last_block_age < 1_500, "{status:?}");
    }
    assert!(world.referee().refusals().iter().filter(|(_, why)| *why == Rejection::PoolFull).count() > 5_000);
    assert!(junk_senders.borrow().iter().all(|&host| host == spammer) && world.hosts()[spammer].penalties > 0);
    assert!(world.ledger().header().total_transfers >= 200);
    finish(&mut world);
    let before = nonce(&world, 0);
    world.pay(entry, 0, 1);
    assert!(world.run_until(1_000, |world| nonce(world, 0) > before));
}

#[test]
fn a_sparse_network_on_slow_links_finds_its_committees() {
    let mut config = NetworkConfig { encode: true, discovery: Some(2), ..NetworkConfig::local(7, 3, 7) };
    config.hosts.iter_mut().for_each(|host| host.costs.uplink = Some(1_000_000));
    config.latency = Arc::new(|from, to| 2_000 + 500 * from.abs_diff(to) as u64);
    let mut world = seated(config);
    load(&mut world, 5_000);
    finish(&mut world);
    assert_eq!((world.ledger().epoch(), world.ledger().committees().shards.len()), (2, 3));
    // Every shard's members dial the directory, so only the directory is connected to all.
    let sparse = (0..28).filter(|&host| world.node(host).status().peers.len() < 20).count();
    assert!(sparse >= 18 && world.hosts().iter().all(|host| host.sent.bytes > 0), "{sparse}");
}

#[test]
fn a_shuffled_burst_applies_in_order_and_far_nonces_displace_nothing() {
    let mut config = two_shards();
    config.hosts.iter_mut().for_each(|host| (host.limits.runnable, host.limits.gapped) = (50, 60));
    let mut world = seated(config);
    let mut nonces: Vec<_> = (0..100).collect();
    nonces.shuffle(world.rng());
    for (host, share) in nonces.chunks(34).enumerate() {
        world.submit(host, share.iter().map(|&nonce| wallets::transfer(0, nonce)).collect());
    }
    let rivals = [0, 1].map(|variant| wallets::variant(1, 0, variant));
    world.submit(3, vec![rivals[0].clone()]);
    world.submit(4, vec![rivals[1].clone()]);
    world.submit(5, (1_000..1_100).map(|nonce| wallets::transfer(2, nonce)).collect());
    world.pay(5, 3, 50);
    finish(&mut world);
    assert_eq!([0, 1, 2, 3].map(|wallet| nonce(&world, wallet)), [100, 1, 0, 50]);
    assert_eq!(rivals.iter().filter_map(|rival| world.referee().location(&rival.id())).count(), 1);
    assert_eq!(world.referee().refusals().len(), 40);
}

/// The real driver says so at every step, for as long as the backlog lasts.
fn run_with_backlog(world: &mut World, entry: HostId, duration: Millis) {
    for _ in 0..duration / 5 {
        world.signal_backlog(entry);
        world.run_for(5);
    }
}

/// Pays from both shards every 20 ms for four seconds, and returns how many microblocks that took.
fn microblocks_under_load(backlog: bool) -> usize {
    let mut world = seated(long_epoch(NetworkConfig { wallets: 32, ..two_shards() }));
    let entry = members(&world, Group::Directory)[0];
    let published = record(&mut world, |_, _, packet| {
        packet.microblock().filter(|next| next.header.transfers() > 0).map(|next| next.header.delta)
    });
    for _ in 0..200 {
        if backlog {
            world.signal_backlog(entry);
        }
        (0..2).flat_map(|shard| wallets_of(shard).take(4)).for_each(|wallet| world.pay(entry, wallet, 1));
        if backlog { run_with_backlog(&mut world, entry, 20) } else { world.run_for(20) }
    }
    assert!(nonce(&world, wallets_of(0).next().unwrap()) > 50, "transfers become final meanwhile");
    finish(&mut world);
    assert_eq!(view_changes(&world), 0);
    published.take().into_iter().collect::<BTreeSet<_>>().len()
}

#[test]
fn an_entry_node_with_a_backlog_sends_bursts_that_take_a_microblock_each() {
    let [steady, bursts] = [false, true].map(microblocks_under_load);
    assert!(steady > 20 && bursts <= 6, "{steady} and {bursts}");
}

/// Offers wallet 0's next transfers to a node that then has a backlog for `duration`.
fn pay_during_backlog(world: &mut World, transfers: usize, duration: Millis) {
    let entry = members(world, Group::Directory)[0];
    world.pay(entry, 0, transfers);
    run_with_backlog(world, entry, duration);
}

#[test]
fn a_backlog_of_junk_barely_delays_a_lone_transfer() {
    let mut world = seated(long_epoch(two_shards()));
    pay_during_backlog(&mut world, 1, 300);
    assert_eq!(nonce(&world, 0), 1);
}

#[test]
fn a_backlog_holds_no_transfer_back_for_a_whole_epoch() {
    let mut config = two_shards();
    config.timing =
        Timing { view_timeout_ms: config.timing.view_timeout_ms, ..Timing::for_epoch(2_000, Profile::Local) };
    let mut world = seated(config);
    pay_during_backlog(&mut world, 100, 1_500);
    assert_eq!(nonce(&world, 0), 100);
}
