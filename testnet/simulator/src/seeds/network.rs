//! Drawing a network: committees of 4 to 13 seats, unequal weights, and a few liars. Most are small, to be quick.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::SliceRandom;
use sherd_directory::{Profile, Timing};

use crate::liars::{
    BadLeader, Censor, DoubleVoter, Equivocator, Flaw, Hoarder, Liar, LockBreaker, Mute, ProofForger, SilentLeader,
    SyncLiar, TransferForger, Withholder,
};
use crate::{Blueprint, Dice, HostSpec, World};

/// One seed in this many uses real BLS and real batch checks, and one in that many the codec.
const REAL_CRYPTO_EVERY: u64 = 500;
const ENCODE_EVERY: u64 = 8;

/// From 4 to 13, and mostly near 4.
fn committee_size(dice: &mut Dice) -> u32 {
    let most = if dice.random_bool(0.25) { 13 } else { 6 };
    dice.random_range(4..=most)
}

pub(super) fn draw(seed: u64, dice: &mut Dice) -> Blueprint {
    let real_crypto = seed % REAL_CRYPTO_EVERY == REAL_CRYPTO_EVERY - 1;
    let mut blueprint = if dice.random() { open(dice) } else { local(dice) };
    let idle_block_ms = dice.random_range(400..=800);
    blueprint.timing = Timing {
        epoch_ms: dice.random_range(2_000..=3_500),
        mining_ms: dice.random_range(idle_block_ms..=1_200),
        drawing_ms: dice.random_range(1..=200),
        announced_ms: dice.random_range(1..=200),
        idle_block_ms,
        view_timeout_ms: dice.random_range(200..=300),
    };
    if dice.random_bool(0.3) {
        blueprint.hosts.push(HostSpec::lookup());
    }
    let prunes = dice.random_bool(0.3);
    for host in &mut blueprint.hosts {
        host.keep_epochs = prunes.then(|| dice.random_range(1..=2));
        host.costs.sync = if dice.random_bool(0.1) { 20_000 } else { 1_000 };
    }
    let latency = dice.random_range(500..=15_000);
    Blueprint {
        seed,
        real_crypto,
        encode: seed % ENCODE_EVERY == 3,
        latency: Arc::new(move |_, _| latency),
        ..blueprint
    }
}

/// A directory whose seats are spread unevenly over four keys or more.
fn founders(dice: &mut Dice) -> Vec<HostSpec> {
    let weight = committee_size(dice);
    let keys = dice.random_range(4..=weight).min(dice.random_range(4..=weight + 2)) as usize;
    let mut founders = vec![HostSpec { seats: 1, ..HostSpec::miner() }; keys];
    // Odd and even keys take turns, so that none is a quorum alone.
    for seat in keys..weight as usize {
        founders[2 * dice.random_range(0..keys / 2) + seat % 2].seats += 1;
    }
    founders.iter_mut().for_each(|founder| founder.permanent = dice.random_bool(0.2));
    founders
}

fn local(dice: &mut Dice) -> Blueprint {
    let shards = [0, 1, 1, 1, 2, 2][dice.random_range(0..6)];
    let size = if shards > 1 { dice.random_range(4..=5) } else { committee_size(dice) };
    let mut blueprint = Blueprint::local(0, shards, size);
    blueprint.hosts.splice(..0, founders(dice));
    blueprint
}

/// Founders mine too, so a few hosts hold many seats in several committees.
fn open(dice: &mut Dice) -> Blueprint {
    let (shards, size) = (dice.random_range(1..=3), dice.random_range(4..=7));
    let mut blueprint =
        Blueprint { profile: Profile::Open, hosts: founders(dice), ..Blueprint::local(0, shards, size) };
    blueprint.hosts.extend(vec![HostSpec::miner(); dice.random_range(0..=3)]);
    blueprint.seating.max_seats += dice.random_range(0..size);
    let fair_rate = 2 * u64::from(blueprint.seating.max_seats) * Blueprint::DIFFICULTY.0 / blueprint.hosts.len() as u64;
    blueprint.hosts.iter_mut().for_each(|host| host.hash_rate = dice.random_range(fair_rate / 3..=2 * fair_rate));
    blueprint
}

/// Turns up to a third of the hosts into liars or twins. The referee keeps each committee within f.
pub(super) fn corrupt(world: &mut World, dice: &mut Dice) {
    let mut hosts: Vec<_> = (0..world.hosts().len()).collect();
    hosts.shuffle(dice);
    hosts.truncate(dice.random_range(0..=hosts.len().div_ceil(3)));
    for host in hosts {
        let liar: Box<dyn Liar> = match dice.random_range(0..20) {
            0 => Box::new(Mute),
            1 => Box::new(SilentLeader),
            2 => Box::new(BadLeader(if dice.random() { Flaw::WrongResult } else { Flaw::FromTheFuture })),
            3 => Box::new(Equivocator),
            4 => Box::new(LockBreaker),
            5 | 6 => Box::new(Hoarder),
            7 => Box::new(DoubleVoter),
            8 | 9 => Box::new(ProofForger),
            10 => Box::new(Censor),
            11 => Box::new(Withholder),
            12 | 13 => Box::new(TransferForger),
            14 => Box::new([SyncLiar::Boaster, SyncLiar::Deaf, SyncLiar::Forger][dice.random_range(0..3)]),
            _ => {
                world.add_twin(host);
                continue;
            }
        };
        world.corrupt(host, liar);
    }
}
