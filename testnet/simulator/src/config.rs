//! What a simulated network is made of.

use std::sync::Arc;

use sherd_contracts::Code;
use sherd_directory::{
    Allocation, Claimant, Consensus, Deployment, EndorsementPolicy, Founder, Genesis, Profile, Recovery, Seating,
    Timing,
};
use sherd_pow::Difficulty;
use sherd_primitives::{Address, Amount, BlsSecret, Crypto, Hash, Millis, RulesVersion, Signer};
use sherd_shard::EntryPoolLimits;

use crate::{HostId, Micros, Usage, calls, wallets};

/// Unix time when a run begins.
pub(crate) const START_TIME: Millis = 1_800_000_000_000;

/// How long a host takes over things. The defaults are a quick machine, not a measurement.
#[derive(Debug, Clone, Copy)]
pub struct Costs {
    /// Each step of the node, and each job.
    pub overhead: Micros,
    /// One BLS signature.
    pub sign: Micros,
    /// One pairing. A check takes one more than it has messages.
    pub pairing: Micros,
    /// One transfer's share of a batch check.
    pub check_transfer: Micros,
    /// Applying one transfer of a final block, in nanoseconds.
    pub apply_transfer_ns: u64,
    /// What each job that builds, judges or applies a block takes beyond its cryptography.
    pub execute: Micros,
    /// A synced write.
    pub sync: Micros,
    /// How many jobs run at once.
    pub workers: usize,
    /// Bytes a second that it can send. A limit needs [`NetworkConfig::encode`], which gives messages their sizes.
    pub uplink: Option<u64>,
}

impl Default for Costs {
    fn default() -> Self {
        Self {
            overhead: 20,
            sign: 300,
            pairing: 600,
            check_transfer: 15,
            apply_transfer_ns: 3_000,
            execute: 100,
            sync: 1_000,
            workers: 2,
            uplink: None,
        }
    }
}

impl Costs {
    pub(crate) fn of(&self, usage: Usage) -> Micros {
        self.overhead
            + self.sign * usage.signatures
            + self.pairing * usage.pairings
            + self.check_transfer * usage.transfers
    }
}

/// One machine and the settings of its node.
#[derive(Debug, Clone)]
pub struct HostSpec {
    /// Its seats in the first directory.
    pub seats: u32,
    /// Whether those never leave.
    pub permanent: bool,
    /// Nonces a second. With none, it does not mine.
    pub hash_rate: u64,
    /// Whether it indexes everything.
    pub lookup: bool,
    /// How many past epochs it keeps, if not all.
    pub keep_epochs: Option<u64>,
    /// For how many it keeps the proofs of hand-overs, if not all.
    pub keep_proofs: Option<u64>,
    /// A block that its chain must contain.
    pub checkpoint: Option<Hash>,
    /// The restarts that its operator vouches for.
    pub recovery: Recovery,
    /// The latest rules that its node knows. Any after version 2 are the same as those.
    pub known_rules: RulesVersion,
    /// How many transfers it holds for users.
    pub limits: EntryPoolLimits,
    /// How fast it is.
    pub costs: Costs,
}

impl Default for HostSpec {
    fn default() -> Self {
        let (seats, permanent, hash_rate, lookup, keep_epochs, keep_proofs, checkpoint, limits, costs) =
            Default::default();
        let (known_rules, recovery) = (RulesVersion::LATEST, Recovery::default());
        Self {
            seats,
            permanent,
            hash_rate,
            lookup,
            keep_epochs,
            keep_proofs,
            checkpoint,
            recovery,
            known_rules,
            limits,
            costs,
        }
    }
}

impl HostSpec {
    /// Finds a solution of [`NetworkConfig::DIFFICULTY`] in 50 ms on average.
    pub fn miner() -> Self {
        Self { hash_rate: 20 * NetworkConfig::DIFFICULTY.0, ..Self::default() }
    }

    /// Follows and indexes the chain, and seeks no seat.
    pub fn lookup() -> Self {
        Self { lookup: true, ..Self::default() }
    }
}

/// A network before it starts.
#[derive(Clone)]
pub struct NetworkConfig {
    /// Decides keys, and all that is left to chance.
    pub seed: u64,
    /// How blocks are ordered.
    pub consensus: Consensus,
    /// The rules that the chain starts under.
    pub first_rules: RulesVersion,
    /// Who must vouch for a microblock.
    pub endorsement: EndorsementPolicy,
    /// How seats are won.
    pub profile: Profile,
    /// The chain's durations.
    pub timing: Timing,
    /// The chain's sizes and difficulty.
    pub seating: Seating,
    /// The most directory seats that are not permanent, if not as many as at first.
    pub open_seats: Option<u32>,
    /// The hosts that run from the start.
    pub hosts: Vec<HostSpec>,
    /// How many of the [`wallets`] have coins.
    pub wallets: usize,
    /// Further accounts that only hold coins, to make the state large.
    pub idle_accounts: usize,
    /// Whether nodes use real BLS and real batch checks.
    pub real_crypto: bool,
    /// Whether every message goes through the codec, is counted in bytes, and must fit the transport.
    pub encode: bool,
    /// How many peers a host finds beside its committees, if not all.
    pub discovery: Option<usize>,
    /// The least time that a message takes from one host to another.
    pub latency: Arc<dyn Fn(HostId, HostId) -> Micros>,
}

impl NetworkConfig {
    /// The difficulty of the first mining window.
    pub const DIFFICULTY: Difficulty = Difficulty(32);

    /// A local network with short epochs. The founders come first, then a miner for each seat of each shard.
    pub fn local(founders: usize, shards: u16, shard_size: u32) -> Self {
        let seats = u32::from(shards) * shard_size;
        let mut hosts = vec![HostSpec { seats: 1, ..HostSpec::miner() }; founders];
        hosts.extend(vec![HostSpec::miner(); seats as usize]);
        Self {
            seed: 0,
            consensus: Consensus::Pbft,
            endorsement: EndorsementPolicy::default(),
            first_rules: RulesVersion::LATEST,
            profile: Profile::Local,
            timing: Timing {
                epoch_ms: 4_000,
                mining_ms: 800,
                drawing_ms: 200,
                announced_ms: 200,
                idle_block_ms: 400,
                view_timeout_ms: 300,
            },
            seating: Seating {
                min_shard_size: shard_size,
                max_shards: shards.max(1),
                wanted_seats: seats.max(shard_size),
                max_seats: seats.max(shard_size),
                first_difficulty: Self::DIFFICULTY,
                min_difficulty: Difficulty(1),
            },
            open_seats: None,
            hosts,
            wallets: 8,
            idle_accounts: 0,
            real_crypto: false,
            encode: false,
            discovery: None,
            latency: Arc::new(|_, _| 2_000),
        }
    }

    /// A Raft network with this many members, and then a lookup. Its epochs last a day.
    pub fn raft(members: usize) -> Self {
        let mut hosts = vec![HostSpec { seats: 1, permanent: true, ..HostSpec::default() }; members];
        hosts.push(HostSpec::lookup());
        let local = Self::local(0, 0, 1);
        Self {
            consensus: Consensus::Raft,
            timing: Timing { epoch_ms: 86_400_000, view_timeout_ms: 1_000, ..local.timing },
            hosts,
            ..local
        }
    }

    /// A host's voting secret, its transport secret, and what follows from them.
    pub(crate) fn keys(&self, host: HostId, crypto: &Arc<dyn Crypto>) -> (BlsSecret, [u8; 32], Claimant) {
        let draw = |domain| Hash::of(domain, &(self.seed, host as u64)).0;
        let (secret, transport) = (BlsSecret(draw("simulator/vote")), draw("simulator/peer"));
        let signer = Signer::new(crypto.clone(), secret.clone());
        (secret, transport, Claimant::new(signer, transport, address(draw("simulator/reward")), RulesVersion::LATEST))
    }

    pub(crate) fn genesis(&self, crypto: &Arc<dyn Crypto>) -> Genesis {
        let founder = |(host, spec): (HostId, &HostSpec)| {
            let founder = self.keys(host, crypto).2.founder();
            let binding = founder.binding.filter(|_| self.first_rules.binds_peer_ids());
            Founder { seats: spec.seats, permanent: spec.permanent, binding, ..founder }
        };
        let idle = (0..self.idle_accounts as u64).map(|at| address(Hash::of("simulator/idle", &at).0));
        let funded = (0..self.wallets).map(wallets::address).chain(idle);
        let contract = Deployment { address: calls::FIRST_CONTRACT, code: Code::new(calls::CODE.clone()) };
        let genesis = Genesis {
            version: self.first_rules.0,
            consensus: self.consensus,
            profile: self.profile,
            created_ms: START_TIME,
            transfers: wallets::RULES,
            timing: self.timing,
            seating: self.seating,
            endorsement: Some(self.endorsement).filter(|_| self.first_rules.has_endorsement()),
            open_seats: self.open_seats,
            epoch_reward: Amount::coins(100),
            founders: self.hosts.iter().enumerate().filter(|(_, spec)| spec.seats > 0).map(founder).collect(),
            contracts: self.first_rules.has_contracts().then_some(contract).into_iter().collect(),
            accounts: funded.map(|address| Allocation { address, balance: Amount::coins(1_000_000) }).collect(),
            bootnodes: Vec::new(),
        };
        genesis.validate(&**crypto).expect("the config describes a valid network");
        genesis
    }
}

fn address(hash: [u8; 32]) -> Address {
    Address(std::array::from_fn(|at| hash[at]))
}
