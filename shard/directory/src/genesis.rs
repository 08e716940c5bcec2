//! The file that defines a network. Its hash is in every signature and every puzzle.

use serde::{Deserialize, Serialize};
use sherd_pow::Difficulty;
use sherd_primitives::{
    Address, Amount, BlsSignature, Crypto, FastSet, Hash, Identity, Millis, PeerSignature, RulesVersion, TransferRules,
};

use crate::{EndorsementPolicy, Timing};

const DAY_MS: Millis = 86_400_000;

/// How seats are won.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    /// For a predictable layout on one machine: one seat per key, a fixed target, and directory keys do not mine.
    Local,
    /// Seats follow work.
    Open,
}

/// How many seats there are, and how they are cut into shards.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Seating {
    /// No shard has fewer seats.
    pub min_shard_size: u32,
    /// There are never more shards.
    pub max_shards: u16,
    /// The number of solutions per epoch that retargeting aims for.
    pub wanted_seats: u32,
    /// Only the best this many solutions get seats.
    pub max_seats: u32,
    /// Expected nonces per solution in epoch 0.
    pub first_difficulty: Difficulty,
    /// Retargeting goes no lower.
    pub min_difficulty: Difficulty,
}

/// A member of the first directory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Founder {
    /// Who it is.
    pub identity: Identity,
    /// Its signature over [`Identity::possession_digest`].
    pub possession: BlsSignature,
    /// Its peer id's signature over [`Identity::binding_digest`]. Format 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub binding: Option<PeerSignature>,
    /// Its directory seats.
    pub seats: u32,
    /// Whether those seats never leave the directory (E8).
    pub permanent: bool,
}

impl Founder {
    /// Whether its voting key signed for it, and its peer id too if `rules` ask for that.
    pub fn holds_its_keys(&self, rules: RulesVersion, crypto: &dyn Crypto) -> bool {
        let Self { identity, possession, binding, .. } = self;
        binding.as_ref().map_or(!rules.binds_peer_ids(), |binding| crypto.verify_binding(identity, binding))
            && crypto.verify_one(&identity.key, &identity.possession_digest(), possession)
    }
}

/// An account that starts with coins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Allocation {
    /// The account.
    pub address: Address,
    /// Its first balance.
    pub balance: Amount,
}

/// Everything that the nodes of one network agree on before its first block.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Genesis {
    /// The format of this file, up to [`Genesis::VERSION`]. It is also the rules version that the chain starts under.
    pub version: u32,
    /// How seats are won.
    pub profile: Profile,
    /// Unix time of block 0.
    pub created_ms: Millis,
    /// The chain id and minimum prices.
    pub transfers: TransferRules,
    /// Durations.
    pub timing: Timing,
    /// Sizes and difficulty.
    pub seating: Seating,
    /// Who must vouch for a microblock (V1). Format 1 has none, and so gets the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endorsement: Option<EndorsementPolicy>,
    /// Coins minted at each hand-over.
    pub epoch_reward: Amount,
    /// The first directory.
    pub founders: Vec<Founder>,
    /// The first balances.
    pub accounts: Vec<Allocation>,
    /// Where to find peers. The hash leaves them out, so they can change.
    #[serde(default)]
    pub bootnodes: Vec<String>,
}

/// A genesis that no network can run on.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct GenesisError(String);

fn require(holds: bool, rule: impl FnOnce() -> String) -> Result<(), GenesisError> {
    if holds { Ok(()) } else { Err(GenesisError(rule())) }
}

fn within(name: &str, value: impl Into<u64>, least: u64, most: u64) -> Result<(), GenesisError> {
    let value = value.into();
    require((least..=most).contains(&value), || format!("{name} is {value}, but must be from {least} to {most}"))
}

impl Genesis {
    /// The format that this release writes. It reads every earlier one.
    pub const VERSION: u32 = RulesVersion::LATEST.0;
    /// The most seats in the directory.
    pub const MAX_DIRECTORY: u64 = 2_000;
    /// The most seats that miners win in one epoch.
    pub const MAX_SEATS: u64 = 8_192;
    /// The most shards.
    pub const MAX_SHARDS: u64 = 64;
    /// The most accounts that start with coins.
    pub const MAX_ACCOUNTS: u64 = 100_000;

    /// Reads a genesis file's text and checks it.
    pub fn parse(text: &str, crypto: &dyn Crypto) -> Result<Self, GenesisError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        let unreadable = |error: serde_json::Error| GenesisError(error.to_string());
        // First on its own, because a later format would otherwise fail on some field that is beside the point.
        let Versioned { version } = serde_json::from_str(text).map_err(unreadable)?;
        require((1..=Self::VERSION).contains(&version), || {
            format!("it has format version {version}; this release reads 1 to {}", Self::VERSION)
        })?;
        let genesis: Self = serde_json::from_str(text).map_err(unreadable)?;
        genesis.validate(crypto)?;
        Ok(genesis)
    }

    /// The text of a genesis file.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a genesis has only string keys") + "\n"
    }

    /// The network's name in signatures, puzzles and handshakes.
    pub fn hash(&self) -> Hash {
        let Self {
            version,
            profile,
            created_ms,
            transfers,
            timing,
            seating,
            endorsement,
            epoch_reward,
            founders,
            accounts,
            bootnodes: _,
        } = self;
        let first = (version, profile, created_ms, transfers, timing, seating, epoch_reward, founders, accounts);
        if *version == 1 { Hash::of("sherd/genesis", &first) } else { Hash::of("sherd/genesis", &(first, endorsement)) }
    }

    /// The rules of epoch 0 (U1).
    pub fn first_rules(&self) -> RulesVersion {
        RulesVersion(self.version)
    }

    /// The coins in existence once `epoch` hand-overs have happened, the unpaid reward pot included (E7).
    pub fn supply(&self, epoch: u64) -> Amount {
        let minted = Amount(self.epoch_reward.0.saturating_mul(epoch.into()));
        self.accounts.iter().fold(minted, |sum, account| sum.saturating_add(account.balance))
    }

    /// Checks every setting.
    pub fn validate(&self, crypto: &dyn Crypto) -> Result<(), GenesisError> {
        // zilliqa-js cannot sign for a larger id.
        within("the chain id", self.transfers.chain_id, 1, 32_767)?;
        within("created_ms", self.created_ms, 0, 1 << 48)?;
        require(self.version > 1 || self.endorsement.is_none(), || "format 1 has no `endorsement`".into())?;
        self.validate_timing()?;
        self.validate_seating()?;
        self.validate_coins()?;
        self.validate_founders(crypto)
    }

    fn validate_timing(&self) -> Result<(), GenesisError> {
        let timing = &self.timing;
        within("epoch_ms", timing.epoch_ms, 2_000, 30 * DAY_MS)?;
        within("idle_block_ms", timing.idle_block_ms, 100, timing.epoch_ms.min(60_000))?;
        within("view_timeout_ms", timing.view_timeout_ms, 200, 600_000)?;
        within("mining_ms", timing.mining_ms, timing.idle_block_ms, timing.epoch_ms)?;
        within("drawing_ms", timing.drawing_ms, 1, timing.epoch_ms)?;
        within("announced_ms", timing.announced_ms, 1, timing.epoch_ms)?;
        require(timing.settled_ms() > 0, || {
            "mining_ms, drawing_ms and announced_ms together must be less than epoch_ms".into()
        })
    }

    fn validate_seating(&self) -> Result<(), GenesisError> {
        let seating = &self.seating;
        within("max_seats", seating.max_seats, 1, Self::MAX_SEATS)?;
        within("wanted_seats", seating.wanted_seats, 1, seating.max_seats.into())?;
        within("min_shard_size", seating.min_shard_size, 1, seating.max_seats.into())?;
        within("max_shards", seating.max_shards, 1, Self::MAX_SHARDS)?;
        // A view proof, at its worst, grows with the square of a committee, and must fit the urgent lane.
        let ring = u64::from(seating.max_seats);
        let largest = ring.div_ceil(seating.max_shards.into()).max(2 * u64::from(seating.min_shard_size) - 1).min(ring);
        within("the largest shard that these sizes allow", largest, 1, Self::MAX_DIRECTORY)?;
        within("min_difficulty", seating.min_difficulty.0, 1, 1 << 56)?;
        within("first_difficulty", seating.first_difficulty.0, seating.min_difficulty.0, 1 << 56)
    }

    fn validate_coins(&self) -> Result<(), GenesisError> {
        within("the number of accounts", self.accounts.len() as u64, 0, Self::MAX_ACCOUNTS)?;
        let mut seen = FastSet::default();
        for Allocation { address, .. } in &self.accounts {
            require(seen.insert(address), || format!("account {address} is listed twice"))?;
        }
        // 2^40 epochs of the shortest kind outlast any network, so no sum of balances ever overflows.
        require(self.supply(1 << 40).0 < u128::MAX / 2, || {
            "the balances and epoch_reward are too large to count".into()
        })?;
        let prices = [self.transfers.min_zilliqa_price, self.transfers.min_ethereum_price];
        require(prices.iter().all(|&price| price <= Amount::coins(1)), || {
            "a minimum gas price is above one coin".into()
        })
    }

    fn validate_founders(&self, crypto: &dyn Crypto) -> Result<(), GenesisError> {
        let seats: u64 = self.founders.iter().map(|founder| u64::from(founder.seats)).sum();
        within("the number of founders' seats", seats, 1, Self::MAX_DIRECTORY)?;
        let (mut keys, mut peers) = (FastSet::default(), FastSet::default());
        for founder @ Founder { identity, seats, .. } in &self.founders {
            let peer = identity.peer_id;
            require(*seats > 0, || format!("founder {peer} has no seat"))?;
            require(keys.insert(identity.key) && peers.insert(peer), || format!("founder {peer} is listed twice"))?;
            require(founder.holds_its_keys(self.first_rules(), crypto), || {
                format!("founder {peer} has a wrong proof of possession; use the output of `sherd identity` unchanged")
            })?;
        }
        Ok(())
    }
}
