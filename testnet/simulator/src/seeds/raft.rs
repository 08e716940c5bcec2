//! The seeds of a Raft network (O1 to O5). No member lies; they crash, are cut off, and come and go.

use std::sync::Arc;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use sherd_consensus::raft::Body;
use sherd_core::Message;
use sherd_directory::Change;

use super::LIVENESS_BOUND;
use super::faults::{self, Fault};
use crate::liars::forward_forgery;
use crate::{HostId, HostSpec, LinkFaults, NetworkConfig, Packet, PacketAction, Rng, World};

const FAULTS: [Fault; 14] = [
    faults::degrade_links,
    faults::split,
    faults::one_way_cut,
    faults::reboot,
    faults::reboot_many,
    faults::freeze,
    faults::skew,
    cut_off_the_leader,
    cut_power_after_answering,
    cut_power_of_all_at_a_commit,
    restart_the_leader,
    change_members,
    change_members,
    forge,
];

/// One to five members, a lookup, two nodes that may become members, and last the forger.
pub(super) fn generate(seed: u64, rng: &mut Rng) -> NetworkConfig {
    let mut config = NetworkConfig::raft(*[1, 2, 3, 3, 3, 4, 5].choose(rng).expect("there are sizes"));
    config.hosts.extend(vec![HostSpec::default(); 3]);
    for host in config.hosts.iter_mut().filter(|host| !host.lookup) {
        host.keep_epochs = rng.random_bool(0.3).then_some(1);
        host.costs.sync = rng.random_range(200..8_000);
        host.costs.execute = rng.random_range(100..20_000);
    }
    let latency = rng.random_range(100..10_000);
    config.timing.view_timeout_ms = 600;
    if rng.random_bool(0.6) {
        config.timing.epoch_ms = rng.random_range(2_000..4_000);
    }
    NetworkConfig { seed, encode: rng.random_bool(0.3), latency: Arc::new(move |_, _| latency), ..config }
}

/// Runs a few seconds of faults under load, ends them all, and then changes the members once more.
pub(super) fn run(world: &mut World, rng: &mut Rng) {
    world.steal_key(forger(world));
    let kinds = rng.random_range(2..=6);
    let (kinds, end): (Vec<_>, _) = (FAULTS.sample(rng, kinds).collect(), rng.random_range(3_000..=8_000));
    while world.now() < end {
        if rng.random_bool(0.7) {
            faults::submit_some(world, rng);
        }
        if rng.random_bool(0.1) {
            world.heal();
        }
        if rng.random_bool(0.2) {
            kinds.choose(rng).expect("there are two at least")(world, rng);
        }
        world.run_for(rng.random_range(1..=120));
    }
    world.heal();
    world.set_link_faults(LinkFaults::default());
    // Reboots that are under way end within this time.
    world.run_for(100);
    for host in 0..world.hosts().len() {
        world.skew_clock(host, 0);
        world.start(host);
    }
    let (before, deadline) = (members(world), world.now() + LIVENESS_BOUND);
    while members(world) == before && world.now() < deadline && world.referee().failures().is_empty() {
        change_members(world, rng);
        faults::submit_some(world, rng);
        let _ = world.run_until(5_000, |world| members(world) != before);
    }
    if members(world) == before {
        world.fail(crate::Check::Stall, "the members never changed".into());
    }
}

fn forger(world: &World) -> HostId {
    world.hosts().len() - 1
}

fn members(world: &World) -> Vec<HostId> {
    world.members(&world.ledger().committees().directory)
}

fn leader(world: &World) -> Option<HostId> {
    let leads = |&host: &HostId| {
        let host = &world.hosts()[host];
        host.node().is_some_and(|node| node.status().seats.iter().any(|it| it.leader == Some(host.identity.peer_id)))
    };
    members(world).into_iter().find(leads)
}

fn cut_off_the_leader(world: &mut World, _: &mut Rng) {
    leader(world).into_iter().for_each(|leader| world.partition(&[leader]));
}

fn restart_the_leader(world: &mut World, rng: &mut Rng) {
    if let Some(leader) = leader(world) {
        world.stop_cleanly(leader);
        world.after(rng.random_range(0..1_000), move |world| world.start(leader));
    }
}

/// O2: a member loses power just as it has voted, or said that it holds an entry.
fn cut_power_after_answering(world: &mut World, rng: &mut Rng) {
    let (mut rng, mut left) = (Rng::seed_from_u64(rng.random()), 4);
    world.intercept(move |_, _, packet| match packet {
        Packet::Direct(Message::Raft(.., message))
            if left > 0
                && matches!(message.body, Body::Appended(_) | Body::Vote { is_pre_vote: false, .. })
                && rng.random_bool(0.3) =>
        {
            left -= 1;
            PacketAction::CutPower(rng.random_range(0..50))
        }
        _ => PacketAction::Pass,
    });
}

/// O2: every member loses power just after the next block is final.
fn cut_power_of_all_at_a_commit(world: &mut World, rng: &mut Rng) {
    let height = world.ledger().height();
    faults::submit_some(world, rng);
    if world.run_until(300, |world| world.ledger().height() > height) {
        members(world).into_iter().for_each(|host| world.reboot(host, rng.random_range(0..100)));
    }
}

/// O5: every member approves adding or removing one, through any node that runs.
fn change_members(world: &mut World, rng: &mut Rng) {
    let (members, host) = (members(world), rng.random_range(0..forger(world)));
    let change = match leader(world).filter(|_| rng.random_bool(0.25)).unwrap_or(host) {
        host if members.contains(&host) && members.len() > 1 => {
            Change::RemoveMember(world.hosts()[host].identity.peer_id)
        }
        host => {
            let outsider = (host..forger(world)).chain(0..host).find(|host| !members.contains(host));
            Change::AddMember(Box::new(world.new_member(outsider.expect("not every host is a member"))))
        }
    };
    for member in members {
        let entry = rng.random_range(0..forger(world));
        if world.hosts()[entry].node().is_some() {
            world.submit_approval(entry, world.approval(member, change.clone()));
        }
    }
}

fn forge(world: &mut World, rng: &mut Rng) {
    if world.hosts()[forger(world)].node().is_some() {
        forward_forgery(world, forger(world), rng.random_range(0..8));
    }
}
