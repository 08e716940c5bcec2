//! The faults of one seed. Each seed draws only some kinds, so that rare states are not drowned out by the rest.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use sherd_consensus::Phase;
use sherd_core::{Gossip, Message, Reply};
use sherd_primitives::Millis;

use crate::liars::{Crime, commit_crime};
use crate::{Dice, Fate, HostId, HostSpec, Packet, Speech, Weather, World, wallets};

type Fault = fn(&mut World, &mut Dice);

const FAULTS: [Fault; 13] = [
    bad_weather,
    split,
    split,
    one_way_cut,
    reboot,
    blackout,
    freeze,
    skew,
    power_cut_after_speaking,
    power_cut_after_reporting,
    hide_commits,
    lose_one_kind,
    late_joiner,
];

/// Runs a few seconds of faults under load, then ends them all and starts every host that is down.
pub(super) fn blow(world: &mut World, dice: &mut Dice) {
    let kinds = dice.random_range(1..=5);
    let faults: Vec<_> = FAULTS.sample(dice, kinds).collect();
    let mut end = dice.random_range(3_000..=8_000);
    let mut crimes = if dice.random_bool(0.08) { 3 } else { 0 };
    if dice.random_bool(0.08) {
        end += long_absence(world, dice);
    }
    while world.now() < end {
        if dice.random_bool(0.5) {
            submit_some(world, dice);
        }
        if dice.random_bool(0.1) {
            world.heal();
        }
        if dice.random_bool(0.25) {
            faults.choose(dice).expect("there is one at least")(world, dice);
        }
        if crimes > 0 && world.ledger().epoch() > 0 && dice.random_bool(0.2) {
            crimes -= 1;
            commit_crime(world, 0, Crime::ALL[dice.random_range(0..Crime::ALL.len())]);
        }
        world.run_for(dice.random_range(1..=160));
    }
    world.heal();
    world.set_weather(Weather::default());
    for host in 0..world.hosts().len() {
        world.skew_clock(host, 0);
        world.start(host);
    }
}

/// Some wallets began with nothing, and depend on credits from other shards. Some transfers race a rival or leave a gap.
pub(super) fn submit_some(world: &mut World, dice: &mut Dice) {
    for _ in 0..dice.random_range(1..=3) {
        let (host, wallet) = (any_host(world, dice), dice.random_range(0..wallets::PAYEES));
        if !world.is_honest(host) {
            continue;
        }
        if dice.random_bool(0.2) {
            world.crowd(host);
        }
        if wallet < 4 && dice.random_bool(0.3) {
            let nonce = world.ledger().account(&wallets::address(wallet)).nonce + dice.random_range(0..3);
            world.submit(host, vec![wallets::variant(wallet, nonce, 1)]);
        } else {
            world.pay(host, wallet, if wallet < 8 { dice.random_range(1..=4) } else { 1 });
        }
    }
}

fn any_host(world: &World, dice: &mut Dice) -> HostId {
    dice.random_range(0..world.hosts().len())
}

/// About half of all hosts, and the rest.
fn halves(world: &World, dice: &mut Dice) -> (Vec<HostId>, Vec<HostId>) {
    let mut hosts: Vec<_> = (0..world.hosts().len()).collect();
    hosts.shuffle(dice);
    let rest = hosts.split_off(dice.random_range(1..=hosts.len() / 2).max(dice.random_range(1..=hosts.len() / 2)));
    (hosts, rest)
}

fn bad_weather(world: &mut World, dice: &mut Dice) {
    world.set_weather(Weather {
        loss: dice.random_range(0.0..0.3),
        duplication: dice.random_range(0.0..0.2),
        jitter: dice.random_range(0..60_000),
        reorders: true,
        stragglers: dice.random_range(0.0..0.1),
        max_straggle: 1_500_000,
    });
}

/// Half the time nobody is told, so that timers run on both sides.
fn split(world: &mut World, dice: &mut Dice) {
    let (side, _) = halves(world, dice);
    world.heal();
    if dice.random() {
        return world.partition(&side);
    }
    tracing::info!(ms = world.now(), "{side:?} are silently cut off");
    world
        .intercept(move |from, to, _| if side.contains(&from) == side.contains(&to) { Fate::Pass } else { Fate::Drop });
}

fn one_way_cut(world: &mut World, dice: &mut Dice) {
    let (side, rest) = halves(world, dice);
    if dice.random() { world.cut(&side, &rest) } else { world.cut(&rest, &side) }
}

fn reboot(world: &mut World, dice: &mut Dice) {
    let longest = if dice.random() { 30 } else { 2_500 };
    world.reboot(any_host(world, dice), dice.random_range(0..longest));
}

/// One host is away for several epochs, so that peers which prune can offer it only a snapshot. Returns how long.
fn long_absence(world: &mut World, dice: &mut Dice) -> Millis {
    let (host, absence) = (any_host(world, dice), dice.random_range(8_000..14_000));
    world.after(dice.random_range(0..3_000), move |world| world.reboot(host, absence));
    absence
}

fn blackout(world: &mut World, dice: &mut Dice) {
    let hosts = if dice.random() { (0..world.hosts().len()).collect() } else { halves(world, dice).1 };
    hosts.into_iter().for_each(|host| world.reboot(host, dice.random_range(0..300)));
}

fn freeze(world: &mut World, dice: &mut Dice) {
    let longest = if dice.random_bool(0.1) { 8_000 } else { 1_500 };
    world.freeze(any_host(world, dice), dice.random_range(0..longest));
}

/// Only one clock is ever far out: a quorum that stamped blocks far ahead would have to wait for that time to come.
fn skew(world: &mut World, dice: &mut Dice) {
    let host = any_host(world, dice);
    let most = if host == 1 { 30_000 } else { 2_000 };
    world.skew_clock(host, dice.random_range(-most..=most));
}

/// Does `fate` to each packet that `picks` chooses, with these odds, until links heal.
fn ambush(
    world: &mut World,
    dice: &mut Dice,
    odds: f64,
    fate: Fate,
    picks: impl Fn(HostId, &Packet) -> bool + 'static,
) {
    tracing::info!(ms = world.now(), "some packets meet {fate:?}");
    let mut dice = Dice::seed_from_u64(dice.random());
    world.intercept(
        move |from, _, packet| if picks(from, packet) && dice.random_bool(odds) { fate } else { Fate::Pass },
    );
}

/// The restart is so quick that the round is still going on.
fn power_cut_after_speaking(world: &mut World, dice: &mut Dice) {
    let fate = Fate::CutPower(dice.random_range(0..20));
    ambush(world, dice, 0.03, fate, |_, packet| packet.speech().is_some());
}

/// Certificates are lost, so that members give up on a view in which they have voted.
fn power_cut_after_reporting(world: &mut World, dice: &mut Dice) {
    let fate = Fate::CutPower(dice.random_range(0..20));
    ambush(world, dice, 0.1, fate, |_, packet| matches!(packet.speech(), Some(Speech::Report { .. })));
    ambush(
        world,
        dice,
        1.0,
        Fate::Drop,
        |_, packet| matches!(packet.speech(), Some(Speech::Certificate(ballot)) if ballot.view == 0),
    );
}

/// Leaders commit blocks, and nobody else hears of it.
fn hide_commits(world: &mut World, dice: &mut Dice) {
    let (_, hiders) = halves(world, dice);
    ambush(world, dice, 1.0, Fate::Drop, move |from, packet| {
        hiders.contains(&from)
            && (matches!(packet.speech(), Some(Speech::Certificate(ballot)) if ballot.phase == Phase::Commit)
                || matches!(
                    packet,
                    Packet::Gossip(Gossip::Block(_) | Gossip::Microblock(_))
                        | Packet::Direct(Message::Reply(Reply::Blocks { .. } | Reply::Microblocks(_)))
                ))
    });
}

fn lose_one_kind(world: &mut World, dice: &mut Dice) {
    let kinds: [fn(&Packet) -> bool; 6] = [
        |packet| matches!(packet, Packet::Gossip(_)),
        |packet| matches!(packet, Packet::Gossip(Gossip::Microblock(_))),
        |packet| matches!(packet, Packet::Direct(Message::Batch(..) | Message::Forward { .. })),
        |packet| matches!(packet.speech(), Some(Speech::Proposal(_))),
        |packet| matches!(packet.speech(), Some(Speech::Certificate(_))),
        |packet| matches!(packet.speech(), Some(Speech::Report { .. } | Speech::Vote(_))),
    ];
    let kind = kinds[dice.random_range(0..kinds.len())];
    let fate = if dice.random() { Fate::Drop } else { Fate::Delay(dice.random_range(50..1_000)) };
    let odds = if dice.random() { 1.0 } else { 0.5 };
    ambush(world, dice, odds, fate, move |_, packet| kind(packet));
}

fn late_joiner(world: &mut World, dice: &mut Dice) {
    if world.ledger().epoch() > 0 && dice.random_bool(0.4) {
        // A checkpoint that every peer has pruned rightly keeps a node out.
        let is_kept = world.hosts()[0].spec.keep_epochs.is_none();
        let checkpoint = (dice.random_bool(0.3) && is_kept).then(|| world.ledger().hash());
        let spec = if dice.random_bool(0.3) { HostSpec::lookup() } else { world.hosts()[0].spec.clone() };
        world.add_host(HostSpec { checkpoint, ..spec });
    }
}
