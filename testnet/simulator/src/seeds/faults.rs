//! The faults of one seed. Each seed draws only some kinds, so that rare states are not drowned out by the rest.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use sherd_core::Message;
use sherd_primitives::Millis;

use crate::calls::{Action, CALLERS, FIRST_CONTRACT};
use crate::liars::{Attack, attack_shard};
use crate::{HostId, HostSpec, LinkFaults, Packet, PacketAction, PbftMessage, Rng, World, wallets};

pub(super) type Fault = fn(&mut World, &mut Rng);

const FAULTS: [Fault; 14] = [
    degrade_links,
    split,
    split,
    one_way_cut,
    reboot,
    reboot_many,
    freeze,
    skew,
    power_cut_after_sending,
    power_cut_after_reporting,
    hide_commits,
    slow_voters,
    lose_one_kind,
    late_joiner,
];

/// Runs a few seconds of faults under load, then ends them all and starts every host that is down.
pub(super) fn inject(world: &mut World, rng: &mut Rng) {
    let kinds = rng.random_range(1..=5);
    let faults: Vec<_> = FAULTS.sample(rng, kinds).collect();
    let mut end = rng.random_range(3_000..=8_000);
    let mut attacks = if rng.random_bool(0.08) { 3 } else { 0 };
    if rng.random_bool(0.08) {
        end += long_absence(world, rng);
    }
    while world.now() < end {
        if rng.random_bool(0.5) {
            submit_some(world, rng);
        }
        if rng.random_bool(0.1) {
            world.heal();
        }
        if rng.random_bool(0.25) {
            faults.choose(rng).expect("there is one at least")(world, rng);
        }
        if attacks > 0 && world.ledger().epoch() > 0 && rng.random_bool(0.2) {
            attacks -= 1;
            let attack = Attack::ALL[rng.random_range(0..Attack::ALL.len())];
            attack_shard(world, 0, attack);
        }
        world.run_for(rng.random_range(1..=160));
    }
    world.heal();
    world.set_link_faults(LinkFaults::default());
    for host in 0..world.hosts().len() {
        world.skew_clock(host, 0);
        world.start(host);
    }
}

/// Some wallets began with nothing, and depend on credits from other shards. Some transfers race a rival or leave a gap.
pub(super) fn submit_some(world: &mut World, rng: &mut Rng) {
    for _ in 0..rng.random_range(1..=3) {
        let (host, wallet) = (any_host(world, rng), rng.random_range(0..wallets::PAYEES));
        if !world.is_honest(host) {
            continue;
        }
        if rng.random_bool(0.2) {
            world.signal_backlog(host);
        }
        if wallet < 4 && rng.random_bool(0.3) {
            let nonce = world.ledger().account(&wallets::address(wallet)).nonce + rng.random_range(0..3);
            world.submit(host, vec![wallets::variant(wallet, nonce, 1)]);
        } else if wallet < 8 && rng.random_bool(0.02) {
            // S9: enough to vouch for.
            world.pay(host, wallet, rng.random_range(32..=128));
        } else if CALLERS.contains(&wallet) && rng.random_bool(0.03) {
            // F8: mostly too large to travel with a final block.
            world.call(host, wallet, FIRST_CONTRACT, &[Action::Padded; 10][..rng.random_range(4..=10)]);
        } else if CALLERS.contains(&wallet) && rng.random_bool(0.7) {
            call_some(world, rng, host, wallet);
        } else {
            world.pay(host, wallet, if wallet < 8 { rng.random_range(1..=4) } else { 1 });
        }
    }
}

/// The callee may also be an account, or a contract that the same wallet is only now deploying.
fn call_some(world: &mut World, rng: &mut Rng, host: HostId, wallet: usize) {
    let (sender, payee) = (wallets::address(wallet), wallets::address(rng.random_range(0..wallets::PAYEES)));
    let known: Vec<_> = world.referee().deployed().iter().take(2).copied().chain([FIRST_CONTRACT]).collect();
    let payee = if rng.random_bool(0.3) { known[0] } else { payee };
    let mut actions: Vec<_> = (0..rng.random_range(1..=4)).map(|_| Action::any(payee, rng)).collect();
    let callee = match rng.random_range(0..8) {
        0 => payee,
        1 => {
            actions.insert(0, Action::Deploy);
            sender.created_with(world.referee().next_free_nonce(&sender))
        }
        _ => *known.choose(rng).expect("there is one at least"),
    };
    world.call(host, wallet, callee, &actions);
}

fn any_host(world: &World, rng: &mut Rng) -> HostId {
    rng.random_range(0..world.hosts().len())
}

/// About half of all hosts, and the rest.
fn halves(world: &World, rng: &mut Rng) -> (Vec<HostId>, Vec<HostId>) {
    let mut hosts: Vec<_> = (0..world.hosts().len()).collect();
    hosts.shuffle(rng);
    let rest = hosts.split_off(rng.random_range(1..=hosts.len() / 2).max(rng.random_range(1..=hosts.len() / 2)));
    (hosts, rest)
}

pub(super) fn degrade_links(world: &mut World, rng: &mut Rng) {
    world.set_link_faults(LinkFaults {
        loss: rng.random_range(0.0..0.3),
        duplication: rng.random_range(0.0..0.2),
        jitter: rng.random_range(0..60_000),
        reorders: true,
        spikes: rng.random_range(0.0..0.1),
        max_spike: 1_500_000,
    });
}

/// Half the time nobody is told, so that timers run on both sides.
pub(super) fn split(world: &mut World, rng: &mut Rng) {
    let (side, _) = halves(world, rng);
    world.heal();
    if rng.random() {
        return world.partition(&side);
    }
    tracing::info!(ms = world.now(), "{side:?} are silently cut off");
    world.intercept(
        move |from, to, _| {
            if side.contains(&from) == side.contains(&to) { PacketAction::Pass } else { PacketAction::Drop }
        },
    );
}

pub(super) fn one_way_cut(world: &mut World, rng: &mut Rng) {
    let (side, rest) = halves(world, rng);
    if rng.random() { world.cut(&side, &rest) } else { world.cut(&rest, &side) }
}

pub(super) fn reboot(world: &mut World, rng: &mut Rng) {
    let longest = if rng.random() { 30 } else { 2_500 };
    world.reboot(any_host(world, rng), rng.random_range(0..longest));
}

/// One host is away for several epochs, so that peers which prune can offer it only a snapshot. Returns how long.
fn long_absence(world: &mut World, rng: &mut Rng) -> Millis {
    let (host, absence) = (any_host(world, rng), rng.random_range(8_000..14_000));
    world.after(rng.random_range(0..3_000), move |world| world.reboot(host, absence));
    absence
}

pub(super) fn reboot_many(world: &mut World, rng: &mut Rng) {
    let hosts = if rng.random() { (0..world.hosts().len()).collect() } else { halves(world, rng).1 };
    hosts.into_iter().for_each(|host| world.reboot(host, rng.random_range(0..300)));
}

pub(super) fn freeze(world: &mut World, rng: &mut Rng) {
    let longest = if rng.random_bool(0.1) { 8_000 } else { 1_500 };
    world.freeze(any_host(world, rng), rng.random_range(0..longest));
}

/// Only one clock is ever far out: a quorum that stamped blocks far ahead would have to wait for that time to come.
pub(super) fn skew(world: &mut World, rng: &mut Rng) {
    let host = any_host(world, rng);
    let most = if host == 1 { 30_000 } else { 2_000 };
    world.skew_clock(host, rng.random_range(-most..=most));
}

/// Applies `action` to each packet that `picks` chooses, with these odds, until links heal.
fn intercept_randomly(
    world: &mut World,
    rng: &mut Rng,
    odds: f64,
    action: PacketAction,
    picks: impl Fn(HostId, &Packet) -> bool + 'static,
) {
    tracing::info!(ms = world.now(), "some packets are intercepted: {action:?}");
    let mut rng = Rng::seed_from_u64(rng.random());
    world.intercept(
        move |from, _, packet| if picks(from, packet) && rng.random_bool(odds) { action } else { PacketAction::Pass },
    );
}

/// The restart is so quick that the round is still going on.
fn power_cut_after_sending(world: &mut World, rng: &mut Rng) {
    let action = PacketAction::CutPower(rng.random_range(0..20));
    intercept_randomly(world, rng, 0.03, action, |_, packet| packet.pbft().is_some());
}

/// Certificates are lost, so that members give up on a view in which they have voted.
fn power_cut_after_reporting(world: &mut World, rng: &mut Rng) {
    let action = PacketAction::CutPower(rng.random_range(0..20));
    intercept_randomly(world, rng, 0.1, action, |_, packet| matches!(packet.pbft(), Some(PbftMessage::Report { .. })));
    intercept_randomly(
        world,
        rng,
        1.0,
        PacketAction::Drop,
        |_, packet| matches!(packet.pbft(), Some(PbftMessage::Certificate(ballot)) if ballot.view == 0),
    );
}

/// Leaders commit blocks, and nobody else hears of it.
fn hide_commits(world: &mut World, rng: &mut Rng) {
    let (_, hiders) = halves(world, rng);
    intercept_randomly(world, rng, 1.0, PacketAction::Drop, move |from, packet| {
        hiders.contains(&from) && packet.shows_a_decision()
    });
}

/// C8: their votes come about when leaders stop waiting for them.
fn slow_voters(world: &mut World, rng: &mut Rng) {
    let ((slow, _), action) = (halves(world, rng), PacketAction::Delay(rng.random_range(1..60)));
    intercept_randomly(world, rng, 1.0, action, move |from, packet| {
        slow.contains(&from) && matches!(packet.pbft(), Some(PbftMessage::Vote(_)))
    });
}

fn lose_one_kind(world: &mut World, rng: &mut Rng) {
    let kinds: [fn(&Packet) -> bool; 7] = [
        |packet| matches!(packet, Packet::Gossip(_)),
        |packet| packet.microblock().is_some(),
        |packet| matches!(packet, Packet::Direct(Message::Batch(..) | Message::Forward { .. })),
        |packet| matches!(packet, Packet::Direct(Message::Vouch(..) | Message::Proposing(..))),
        |packet| matches!(packet.pbft(), Some(PbftMessage::Proposal(_))),
        |packet| matches!(packet.pbft(), Some(PbftMessage::Certificate(_))),
        |packet| matches!(packet.pbft(), Some(PbftMessage::Report { .. } | PbftMessage::Vote(_))),
    ];
    let kind = kinds[rng.random_range(0..kinds.len())];
    let action = if rng.random() { PacketAction::Drop } else { PacketAction::Delay(rng.random_range(50..1_000)) };
    let odds = if rng.random() { 1.0 } else { 0.5 };
    intercept_randomly(world, rng, odds, action, move |_, packet| kind(packet));
}

fn late_joiner(world: &mut World, rng: &mut Rng) {
    if world.ledger().epoch() > 0 && rng.random_bool(0.4) {
        // A checkpoint that every peer has pruned rightly keeps a node out.
        let is_kept = world.hosts()[0].spec.keep_epochs.is_none();
        let checkpoint = (rng.random_bool(0.3) && is_kept).then(|| world.ledger().hash());
        let spec = if rng.random_bool(0.3) { HostSpec::lookup() } else { world.hosts()[0].spec.clone() };
        world.add_host(HostSpec { checkpoint, ..spec });
    }
}
