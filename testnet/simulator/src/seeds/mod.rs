//! One seed, one run: draw a network and its liars, inject faults under load, then check that it recovers.

mod captured;
mod churn;
mod faults;
mod network;
mod raft;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::SeedableRng;
use sherd_directory::EndorsementPolicy;
use sherd_primitives::Millis;

use crate::{Check, Paths, Rng, World};

/// Once faults stop, the network has this long to finish all that it accepted. Liars keep lying meanwhile.
///
/// It is 200 to 300 view timeouts: the longest view takes 8, and an entry node waits out a censoring owner for up to 72.
pub const LIVENESS_BOUND: Millis = 60_000;

/// One mixed seed in this many has departures for its faults.
const CHURN_EVERY: u64 = 4;

/// How one seed went.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SeedResult {
    /// The first failure of each kind. Empty if the seed passed.
    pub failures: BTreeMap<Check, String>,
    /// The time simulated.
    pub simulated: Millis,
    /// The time from the last fault until nothing was owed.
    pub recovery: Millis,
    /// Final blocks.
    pub blocks: u64,
    /// Hand-overs.
    pub hand_overs: u64,
    /// Final transfers.
    pub transfers: u64,
    /// Final blocks that needed a view change.
    pub view_changes: u64,
    /// Starts of a node after its first.
    pub restarts: u64,
    /// Whether any liar or twin got to act.
    pub was_lied_to: bool,
    /// The rarer paths that nodes took.
    pub paths: Paths,
    /// See [`World::fingerprint`].
    pub fingerprint: u64,
}

/// What a seed puts its network through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Workload {
    /// Faults and liars of every kind, within what the protocol tolerates.
    Mixed,
    /// Every seat of every shard tries to steal, under this policy.
    CapturedShards(EndorsementPolicy),
    /// A Raft network, with crashes, partitions, changes of members and a forger that is not one.
    Raft,
}

/// Runs one seed.
pub fn run_seed(seed: u64, workload: Workload) -> SeedResult {
    // A stream of its own, so that the plan does not shift when the nodes' behaviour does.
    let mut rng = Rng::seed_from_u64(seed);
    rng.set_stream(1);
    let has_churn = seed % CHURN_EVERY == 2;
    let mut world = World::new(match workload {
        Workload::Mixed if has_churn => churn::generate(seed, &mut rng),
        Workload::Mixed => network::generate(seed, &mut rng),
        Workload::Raft => raft::generate(seed, &mut rng),
        Workload::CapturedShards(policy) => captured::generate(seed, &mut rng, policy),
    });
    let recovery = catch_unwind(AssertUnwindSafe(|| {
        if workload == Workload::Mixed {
            network::corrupt(&mut world, &mut rng);
            (if has_churn { churn::run } else { faults::inject })(&mut world, &mut rng);
        } else if workload == Workload::Raft {
            raft::run(&mut world, &mut rng);
        } else {
            captured::attack(&mut world, &mut rng);
        }
        // After a fork there is no one chain to wait for.
        if world.referee().failures().is_empty() { recover(&mut world) } else { 0 }
    }));
    let mut failures = world.referee().failures().clone();
    let recovery = recovery.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        failures.insert(Check::Panic, text.unwrap_or_default().into());
        0
    });
    let ledger = world.ledger();
    if failures.is_empty() && ledger.epoch() == 0 {
        failures.insert(Check::Stall, "the chain never handed over".into());
    }
    SeedResult {
        failures,
        simulated: world.now(),
        recovery,
        blocks: ledger.height(),
        hand_overs: ledger.epoch(),
        transfers: ledger.header().total_transfers,
        view_changes: world.referee().blocks().iter().filter(|block| block.header.origin.view > 0).count() as u64,
        restarts: world.hosts().iter().map(|host| host.starts - 1).sum(),
        was_lied_to: world.hosts().iter().any(|host| host.lies > 0),
        paths: world.referee().paths(),
        fingerprint: world.fingerprint(),
    }
}

/// The faults may have held the chain in its first epoch, so this waits for a hand-over too.
fn recover(world: &mut World) -> Millis {
    let mut recovery = world.settle(LIVENESS_BOUND);
    if world.ledger().epoch() == 0 {
        faults::submit_some(world, &mut Rng::seed_from_u64(world.fingerprint()));
        if world.run_until(LIVENESS_BOUND, |world| world.ledger().epoch() > 0) {
            recovery = recovery.max(world.settle(LIVENESS_BOUND));
        }
    }
    recovery
}
