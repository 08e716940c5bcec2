//! Whole networks, put through one failure each. The referee's checks run in all of them.

mod backfill;
mod balancer;
mod carried;
mod churn;
mod consensus;
mod contracts;
mod crypto;
mod endorsement;
mod epochs;
mod execution;
mod fast_path;
mod fuzz;
mod governance;
mod load;
mod pace;
mod raft;
mod seeds;
mod shards;
mod storage;
mod sync;
mod upgrades;
mod vouching;

use std::cell::RefCell;
use std::rc::Rc;

use sherd_consensus::Ballot;
use sherd_directory::EpochPhase;
use sherd_primitives::{Group, Millis};
use sherd_simulator::{HostId, HostSpec, NetworkConfig, Packet, PacketAction, PbftMessage, World, wallets};

/// How long a test waits for anything. With 300 ms views, it is 50 timeouts.
const BOUND: Millis = 15_000;

/// A directory of four and two shards of four, with a hand-over every four seconds.
fn two_shards() -> NetworkConfig {
    NetworkConfig::local(4, 2, 4)
}

/// The same network, but its second epoch outlasts the test.
fn long_epoch(mut config: NetworkConfig) -> NetworkConfig {
    config.timing.epoch_ms = 86_400_000;
    config
}

/// A network whose first shards are seated and idle.
fn seated(config: NetworkConfig) -> World {
    let mut world = World::new(config);
    wait(&mut world, |world| world.ledger().epoch() == 1);
    world.run_for(200);
    world
}

#[track_caller]
fn wait(world: &mut World, condition: impl FnMut(&World) -> bool) {
    assert!(world.run_until(BOUND, condition), "it never happened; failures: {:?}", world.referee().failures());
}

#[track_caller]
fn wait_for_phase(world: &mut World, phase: EpochPhase) {
    wait(world, |world| world.ledger().epoch_state().phase == phase);
}

/// Every 100 ms, the next wallet pays through the next honest host.
fn load(world: &mut World, duration: Millis) {
    for _ in 0..duration / 100 {
        let turn = world.now() as usize / 100;
        let hosts: Vec<_> = (0..world.hosts().len()).filter(|&host| world.is_honest(host)).collect();
        world.pay(hosts[turn % hosts.len()], turn % 8, 2);
        world.run_for(100);
    }
}

/// All that was accepted becomes final, every node catches up, and no check has failed.
#[track_caller]
fn finish(world: &mut World) {
    world.settle(BOUND);
    assert!(world.referee().failures().is_empty(), "{:?}", world.referee().failures());
}

fn members(world: &World, group: Group) -> Vec<HostId> {
    let committees = world.ledger().committees();
    world.members(committees.all().find(|committee| committee.id().group == group).unwrap())
}

/// Who leads a view of the next height that the final chain lacks.
fn leader(world: &World, group: Group, view: u32) -> HostId {
    let (ledger, committees) = (world.ledger(), world.ledger().committees());
    let member = match group {
        Group::Directory => ledger.schedule().leader(&committees.directory, view),
        Group::Shard(shard) => ledger.epoch_state().shards[usize::from(shard)]
            .schedule
            .leader(&committees.shards[usize::from(shard)], view),
    };
    members(world, group)[usize::from(member)]
}

/// Those of the first 100 wallets that are in one shard out of two.
fn wallets_of(shard: u16) -> impl Iterator<Item = usize> {
    (0..100).filter(move |&wallet| wallets::address(wallet).shard(2) == shard)
}

fn nonce(world: &World, wallet: usize) -> u64 {
    world.ledger().account(&wallets::address(wallet)).nonce
}

type Record<T> = Rc<RefCell<Vec<T>>>;

/// Keeps what `pick` makes of each packet, until links heal.
fn record<T: 'static>(world: &mut World, pick: impl Fn(HostId, HostId, &Packet) -> Option<T> + 'static) -> Record<T> {
    let record = Record::default();
    let writer = record.clone();
    world.intercept(move |from, to, packet| {
        writer.borrow_mut().extend(pick(from, to, packet));
        PacketAction::Pass
    });
    record
}

/// The ballot of every certificate in a group.
fn certificates(world: &mut World, group: Group) -> Record<Ballot> {
    record(world, move |_, _, packet| match packet.pbft()? {
        PbftMessage::Certificate(ballot) if packet.committee()?.group == group => Some(ballot),
        _ => None,
    })
}

/// Applies `action` to the packets that `picks` chooses, until links heal.
fn intercept_if(world: &mut World, action: PacketAction, picks: impl Fn(HostId, HostId, &Packet) -> bool + 'static) {
    world.intercept(move |from, to, packet| if picks(from, to, packet) { action } else { PacketAction::Pass });
}

/// The hosts that ask a peer for anything.
fn fetchers(world: &mut World) -> Record<HostId> {
    record(world, |from, _, packet| matches!(packet, Packet::Direct(sherd_core::Message::Request(_))).then_some(from))
}

/// Adds a lookup, and waits until it shows the latest block.
fn add_lookup(world: &mut World) -> HostId {
    let lookup = world.add_host(HostSpec::lookup());
    world.run_for(1_000);
    finish(world);
    lookup
}

/// Lets time pass until just after the next final block, when no idle one is due for a while.
fn wait_for_block(world: &mut World) {
    let height = world.ledger().height();
    wait(world, |world| world.ledger().height() > height);
    world.run_for(30);
}

fn is_proposal(packet: &Packet) -> bool {
    matches!(packet.pbft(), Some(PbftMessage::Proposal(_)))
}

fn view_changes(world: &World) -> u64 {
    world.hosts().iter().filter_map(|host| Some(host.node()?.status().counters.view_changes)).max().unwrap()
}
