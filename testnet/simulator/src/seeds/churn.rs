//! Seeds in which hosts leave for good and others join, among liars. Links are sound, so honest seats must be safe.

use rand::RngExt;
use sherd_directory::{Change, EpochPhase, Setting};
use sherd_primitives::{Amount, RulesVersion};

use super::{faults, network};
use crate::liars::certify_in_old_term;
use crate::{HostId, NetworkConfig, Rng, World};

/// Half have epochs so long that only an early hand-over ends one.
pub(super) fn generate(seed: u64, rng: &mut Rng) -> NetworkConfig {
    let mut config = NetworkConfig { first_rules: RulesVersion::LATEST, ..network::generate(seed, rng) };
    config.timing.epoch_ms *= if rng.random() { 1 } else { 1_000 };
    config
}

pub(super) fn run(world: &mut World, rng: &mut Rng) {
    world.guard_seats();
    let (end, mut shards) = (rng.random_range(6_000..=14_000), world.ledger().committees().shards.clone());
    while world.now() < end {
        faults::submit_some(world, rng);
        // A host that leaves once mining has opened may have won seats in the next directory.
        if world.ledger().epoch() > 0
            && world.ledger().epoch_state().phase == EpochPhase::Settled
            && rng.random_bool(0.1)
        {
            for _ in 0..rng.random_range(1..=4) {
                let host = rng.random_range(0..world.hosts().len());
                if world.is_honest(host) && world.depart(host) && rng.random() {
                    world.add_host(crate::HostSpec { seats: 0, ..world.hosts()[host].spec.clone() });
                }
            }
        }
        if rng.random_bool(0.01) {
            change_reward(world, rng);
        }
        let current = world.ledger().committees().shards.clone();
        for (old, new) in shards.iter().zip(&current).filter(|(old, new)| old.id().epoch == new.id().epoch) {
            if let Some(publisher) = honest_hosts(world).next().filter(|_| old.id() != new.id()) {
                certify_in_old_term(world, old, publisher);
            }
        }
        shards = current;
        world.run_for(rng.random_range(1..=300));
    }
}

fn honest_hosts(world: &World) -> impl Iterator<Item = HostId> + use<> {
    (0..world.hosts().len()).filter(|&host| world.is_honest(host)).collect::<Vec<_>>().into_iter()
}

fn change_reward(world: &mut World, rng: &mut Rng) {
    let change = Change::Set(Setting::EpochReward(Amount::coins(rng.random_range(0..1_000))));
    for host in honest_hosts(world) {
        world.submit_approval(host, world.approval(host, change.clone()));
    }
}
