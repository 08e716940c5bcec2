//! Seeds in which every seat of every shard is hostile, and the directory is honest but for f.

use rand::RngExt;
use rand::seq::IndexedRandom;
use sherd_directory::EndorsementPolicy;
use sherd_primitives::{Group, RulesVersion};

use super::{LIVENESS_BOUND, faults, network};
use crate::liars::{Attack, LyingEndorser, attack_shard};
use crate::{Check, NetworkConfig, PacketAction, Rng, World};

pub(super) fn generate(seed: u64, rng: &mut Rng, endorsement: EndorsementPolicy) -> NetworkConfig {
    let has_shards =
        |config: &NetworkConfig| config.hosts.iter().filter(|host| host.seats == 0 && !host.lookup).count() >= 2;
    let config = std::iter::repeat_with(|| network::generate(seed, rng)).find(has_shards).expect("the draws never end");
    NetworkConfig { endorsement, first_rules: RulesVersion::LATEST, ..config }
}

/// Shards certify thefts for some seconds, with the help of as many blind endorsers as the directory tolerates.
pub(super) fn attack(world: &mut World, rng: &mut Rng) {
    for host in world.members(&world.ledger().committees().directory.clone()) {
        world.corrupt(host, Box::new(LyingEndorser::Blind));
    }
    if rng.random() {
        // The shards' honest work is lost, so that the thefts have no rivals.
        world.intercept(|_, _, packet| {
            let is_shard_vote =
                packet.pbft().is_some() && packet.committee().is_some_and(|id| id.group != Group::Directory);
            let is_empty = packet.microblock().is_some_and(|it| it.header.selections.is_empty());
            if is_shard_vote || is_empty { PacketAction::Drop } else { PacketAction::Pass }
        });
    }
    let mut attacks = 0;
    while attacks < 40 && world.now() < LIVENESS_BOUND && world.referee().failures().is_empty() {
        for shard in 0..world.ledger().committees().shards.len() as u16 {
            let attack = *Attack::THEFTS.choose(rng).expect("there are some");
            attacks += attack_shard(world, shard, attack).iter().count();
        }
        faults::submit_some(world, rng);
        world.run_for(rng.random_range(1..=300));
    }
    world.heal();
    if attacks == 0 {
        world.fail(Check::Stall, "no shard of miners ever formed".into());
    }
}
