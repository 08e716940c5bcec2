//! What a genesis sets and governance may change (R5).

use std::fmt;

use serde::{Deserialize, Serialize};
use sherd_pow::Difficulty;
use sherd_primitives::{Amount, Millis};

use crate::genesis::{require, within};
use crate::{Consensus, EndorsementPolicy, Genesis, GenesisError, Timing};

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

impl Seating {
    /// The same, but aiming for enough seats to fill its shards when luck falls three standard deviations short.
    pub fn with_headroom(self) -> Result<Self, GenesisError> {
        let needed = u64::from(self.max_shards) * u64::from(self.min_shard_size);
        // The count of solutions is Poisson, and the target was set from the last one, so the variance is twice the mean.
        let wanted = (needed..=Genesis::MAX_SEATS).find(|wanted| (wanted - needed).pow(2) >= 9 * 2 * wanted);
        require(wanted.is_some(), || {
            format!(
                "those shards need over {} seats with room for luck; lower --shards or --shard-size",
                Genesis::MAX_SEATS
            )
        })?;
        let wanted = wanted.unwrap_or_default();
        Ok(Self { wanted_seats: wanted as u32, max_seats: (2 * wanted).min(Genesis::MAX_SEATS) as u32, ..self })
    }

    fn validate(&self) -> Result<(), GenesisError> {
        within("max_seats", self.max_seats, 1, Genesis::MAX_SEATS)?;
        within("wanted_seats", self.wanted_seats, 1, self.max_seats.into())?;
        within("min_shard_size", self.min_shard_size, 1, self.max_seats.into())?;
        within("max_shards", self.max_shards, 1, Genesis::MAX_SHARDS)?;
        // A view proof, at its worst, grows with the square of a committee, and must fit the urgent lane.
        let ring = u64::from(self.max_seats);
        let largest = ring.div_ceil(self.max_shards.into()).max(2 * u64::from(self.min_shard_size) - 1).min(ring);
        within("the largest shard that these sizes allow", largest, 1, Genesis::MAX_DIRECTORY)?;
        within("min_difficulty", self.min_difficulty.0, 1, 1 << 56)?;
        within("first_difficulty", self.first_difficulty.0, self.min_difficulty.0, 1 << 56)
    }
}

/// The settings of one epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// How seats are won.
    pub profile: Profile,
    /// Durations.
    pub timing: Timing,
    /// Sizes and difficulty.
    pub seating: Seating,
    /// The most directory seats that are not permanent.
    pub open_seats: u32,
    /// Coins minted at each hand-over.
    pub epoch_reward: Amount,
    /// Who must vouch for a microblock, under rules that have endorsement.
    pub endorsement: EndorsementPolicy,
}

/// A new value for one setting. Each is named for its flag of `sherd genesis`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Setting {
    /// Coins minted at each hand-over.
    EpochReward(Amount),
    /// Milliseconds from one hand-over to the next. The phases take their usual shares of it.
    Epoch(Millis),
    /// The most shards.
    Shards(u16),
    /// The fewest seats in a shard.
    ShardSize(u32),
    /// Who must vouch for a microblock.
    Endorsement(EndorsementPolicy),
}

impl Setting {
    /// Whether such a network has this setting.
    pub fn applies_to(self, consensus: Consensus) -> bool {
        consensus.has_mining() || matches!(self, Self::EpochReward(_) | Self::Epoch(_))
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::EpochReward(coins) => write!(formatter, "epoch-reward {coins}"),
            Self::Epoch(ms) if ms % 1_000 == 0 => write!(formatter, "epoch {}s", ms / 1_000),
            Self::Epoch(ms) => write!(formatter, "epoch {ms}ms"),
            Self::Shards(count) => write!(formatter, "shards {count}"),
            Self::ShardSize(seats) => write!(formatter, "shard-size {seats}"),
            Self::Endorsement(policy) => write!(formatter, "endorsement {policy}"),
        }
    }
}

impl Settings {
    /// These settings with one changed, for a chain that has `supply` coins.
    pub fn with(mut self, setting: Setting, supply: Amount) -> Result<Self, GenesisError> {
        match setting {
            Setting::EpochReward(coins) => self.epoch_reward = coins,
            Setting::Epoch(ms) => {
                self.timing =
                    Timing { view_timeout_ms: self.timing.view_timeout_ms, ..Timing::for_epoch(ms, self.profile) }
            }
            Setting::Shards(count) => self.seating.max_shards = count,
            Setting::ShardSize(seats) => self.seating.min_shard_size = seats,
            Setting::Endorsement(policy) => self.endorsement = policy,
        }
        if self.profile == Profile::Open && matches!(setting, Setting::Shards(_) | Setting::ShardSize(_)) {
            self.seating = self.seating.with_headroom()?;
        }
        self.validate(supply).map(|()| self)
    }

    /// Checks that a chain with `supply` coins can run under them.
    pub(crate) fn validate(&self, supply: Amount) -> Result<(), GenesisError> {
        let timing = &self.timing;
        within("epoch_ms", timing.epoch_ms, 2_000, 30 * DAY_MS)?;
        within("idle_block_ms", timing.idle_block_ms, 100, timing.epoch_ms.min(60_000))?;
        within("view_timeout_ms", timing.view_timeout_ms, 200, 600_000)?;
        within("mining_ms", timing.mining_ms, timing.idle_block_ms, timing.epoch_ms)?;
        within("drawing_ms", timing.drawing_ms, 1, timing.epoch_ms)?;
        within("announced_ms", timing.announced_ms, 1, timing.epoch_ms)?;
        require(timing.settled_ms() > 0, || {
            "mining_ms, drawing_ms and announced_ms together must be less than epoch_ms".into()
        })?;
        self.seating.validate()?;
        within("open_seats", self.open_seats, 0, Genesis::MAX_DIRECTORY)?;
        // 2^40 epochs of the shortest kind outlast any network, so no sum of balances ever overflows.
        require(self.supply_after(supply, 1 << 40).0 < u128::MAX / 2, || {
            "the balances and epoch_reward are too large to count".into()
        })
    }

    /// The coins in existence this many hand-overs after there were `supply`.
    pub(crate) fn supply_after(&self, supply: Amount, hand_overs: u64) -> Amount {
        supply.saturating_add(Amount(self.epoch_reward.0.saturating_mul(hand_overs.into())))
    }
}
