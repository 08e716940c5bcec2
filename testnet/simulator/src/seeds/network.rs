//! Drawing a network: committees of 4 to 13 seats, unequal weights, and a few liars. Most are small, to be quick.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::SliceRandom;
use sherd_directory::{Profile, Timing};
use sherd_primitives::RulesVersion;

use crate::liars::{
    AnswerOmitter, BadLeader, CarriedForger, CarryingLeader, Censor, ChangesForger, ClaimSplitter, DoubleVoter,
    Equivocator, Flaw, HastyLeader, Hoarder, Impersonator, Liar, LockBreaker, LyingEndorser, Miscarriage, Mute,
    OnlyAnswers, ProofForger, ResultForger, RivalReporter, Shortcut, SilentEndorser, SilentLeader, SyncLiar,
    TransferForger, Voucher, Withholder,
};
use crate::{HostSpec, NetworkConfig, Rng, World};

/// One seed in this many uses real BLS and real batch checks, and one in that many the codec.
const REAL_CRYPTO_EVERY: u64 = 500;
const ENCODE_EVERY: u64 = 8;
/// One in this many starts under the first rules, and so crosses an upgrade.
const UPGRADE_EVERY: u64 = 5;

/// From 4 to 13, and mostly near 4.
fn committee_size(rng: &mut Rng) -> u32 {
    let most = if rng.random_bool(0.25) { 13 } else { 6 };
    rng.random_range(4..=most)
}

pub(super) fn generate(seed: u64, rng: &mut Rng) -> NetworkConfig {
    let real_crypto = seed % REAL_CRYPTO_EVERY == REAL_CRYPTO_EVERY - 1;
    let mut config = if rng.random() { open(rng) } else { local(rng) };
    let idle_block_ms = rng.random_range(400..=800);
    config.timing = Timing {
        epoch_ms: rng.random_range(2_000..=3_500),
        mining_ms: rng.random_range(idle_block_ms..=1_200),
        drawing_ms: rng.random_range(1..=200),
        announced_ms: rng.random_range(1..=200),
        idle_block_ms,
        view_timeout_ms: rng.random_range(200..=300),
    };
    if rng.random_bool(0.3) {
        config.hosts.push(HostSpec::lookup());
    }
    let prunes = rng.random_bool(0.3);
    for host in &mut config.hosts {
        host.keep_epochs = prunes.then(|| rng.random_range(1..=2));
        host.costs.execute = if rng.random_bool(0.1) { 30_000 } else { 100 };
        host.costs.sync = if rng.random_bool(0.1) { 20_000 } else { 1_000 };
    }
    let latency = rng.random_range(500..=15_000);
    NetworkConfig {
        seed,
        first_rules: if seed % UPGRADE_EVERY == 1 { RulesVersion::V1 } else { RulesVersion::LATEST },
        real_crypto,
        encode: seed % ENCODE_EVERY == 3,
        latency: Arc::new(move |_, _| latency),
        ..config
    }
}

/// A directory whose seats are spread unevenly over four keys or more.
fn founders(rng: &mut Rng) -> Vec<HostSpec> {
    let weight = committee_size(rng);
    let keys = rng.random_range(4..=weight).min(rng.random_range(4..=weight + 2)) as usize;
    let mut founders = vec![HostSpec { seats: 1, ..HostSpec::miner() }; keys];
    // Odd and even keys take turns, so that none is a quorum alone.
    for seat in keys..weight as usize {
        founders[2 * rng.random_range(0..keys / 2) + seat % 2].seats += 1;
    }
    founders.iter_mut().for_each(|founder| founder.permanent = rng.random_bool(0.2));
    founders
}

fn local(rng: &mut Rng) -> NetworkConfig {
    let shards = [0, 1, 1, 1, 2, 2][rng.random_range(0..6)];
    let size = if shards > 1 { rng.random_range(4..=5) } else { committee_size(rng) };
    let mut config = NetworkConfig::local(0, shards, size);
    config.hosts.splice(..0, founders(rng));
    config
}

/// Founders mine too, so a few hosts hold many seats in several committees.
fn open(rng: &mut Rng) -> NetworkConfig {
    let (shards, size) = (rng.random_range(1..=3), rng.random_range(4..=7));
    let mut config =
        NetworkConfig { profile: Profile::Open, hosts: founders(rng), ..NetworkConfig::local(0, shards, size) };
    config.hosts.extend(vec![HostSpec::miner(); rng.random_range(0..=3)]);
    config.seating.max_seats += rng.random_range(0..size);
    let fair_rate = 2 * u64::from(config.seating.max_seats) * NetworkConfig::DIFFICULTY.0 / config.hosts.len() as u64;
    config.hosts.iter_mut().for_each(|host| host.hash_rate = rng.random_range(fair_rate / 3..=2 * fair_rate));
    config
}

/// Turns up to a third of the hosts into liars or twins. The referee keeps each committee within f.
pub(super) fn corrupt(world: &mut World, rng: &mut Rng) {
    let mut hosts: Vec<_> = (0..world.hosts().len()).collect();
    hosts.shuffle(rng);
    hosts.truncate(rng.random_range(0..=hosts.len().div_ceil(3)));
    for host in hosts {
        let liar: Box<dyn Liar> = match rng.random_range(0..39) {
            0 => Box::new(Mute),
            1 => Box::new(SilentLeader),
            2 => {
                Box::new(BadLeader([Flaw::WrongResult, Flaw::FromTheFuture, Flaw::FallingBase][rng.random_range(0..3)]))
            }
            3 => Box::new(Equivocator),
            4 => Box::new(LockBreaker),
            5 | 6 => Box::new(Hoarder),
            7 => Box::new(DoubleVoter),
            8 | 9 => Box::new(ProofForger),
            10 => Box::new(Censor),
            11 => Box::new(Withholder),
            12 | 13 => Box::new(TransferForger),
            14 => Box::new([SyncLiar::Boaster, SyncLiar::Deaf, SyncLiar::Forger][rng.random_range(0..3)]),
            15 => Box::new(SilentEndorser),
            16 => Box::new(LyingEndorser::Blind),
            17 => Box::new(LyingEndorser::Erratic),
            18 => Box::new(Impersonator),
            19 | 20 => Box::new(AnswerOmitter),
            21 => Box::new(OnlyAnswers),
            22 => Box::new(ResultForger::ALL[rng.random_range(0..ResultForger::ALL.len())]),
            23 => Box::new(if rng.random() { ChangesForger::Strips } else { ChangesForger::Doctors }),
            24 => Box::new(HastyLeader::new(if rng.random() { Shortcut::Quorum } else { Shortcut::LaterView })),
            25 => Box::new(ClaimSplitter),
            26 => Box::new(RivalReporter),
            27 => Box::new(CarryingLeader::new(Miscarriage::ALL[rng.random_range(0..Miscarriage::ALL.len())])),
            28 => Box::new(CarriedForger::ALL[rng.random_range(0..CarriedForger::ALL.len())]),
            29 => Box::new(if rng.random() { Voucher::Blind } else { Voucher::Silent }),
            _ => {
                world.add_twin(host);
                continue;
            }
        };
        world.corrupt(host, liar);
    }
}
