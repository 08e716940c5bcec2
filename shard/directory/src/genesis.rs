//! The file that defines a network. Its hash is in every signature and every puzzle.

use serde::{Deserialize, Serialize};
use sherd_consensus::Consensus;
use sherd_contracts::Code;
use sherd_primitives::codec::layout::is_default;
use sherd_primitives::{
    Address, Amount, BlsSignature, Crypto, FastSet, Hash, Identity, Millis, PeerSignature, RulesVersion, TransferRules,
};

use crate::{EndorsementPolicy, Profile, Seating, Settings, Timing, format_version};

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

/// A contract that exists from block 0.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deployment {
    /// Where it is.
    pub address: Address,
    /// Its runtime code.
    pub code: Code,
}

/// Everything that the nodes of one network agree on before its first block.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Genesis {
    /// The format of this file, up to [`Genesis::VERSION`]. It is also the rules version that the chain starts under.
    pub version: u32,
    /// How blocks are ordered (O1). Format 1 has none, and so gets the default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub consensus: Consensus,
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
    /// The most directory seats that miners may hold. Without it, as in format 1, those of the founders that can leave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub open_seats: Option<u32>,
    /// Coins minted at each hand-over.
    pub epoch_reward: Amount,
    /// The first directory.
    pub founders: Vec<Founder>,
    /// The first balances.
    pub accounts: Vec<Allocation>,
    /// The first contracts. Format 1 has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub contracts: Vec<Deployment>,
    /// Where to find peers. The hash leaves them out, so they can change.
    #[serde(default)]
    pub bootnodes: Vec<String>,
}

/// A genesis that no network can run on.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct GenesisError(String);

pub(crate) fn require(holds: bool, rule: impl FnOnce() -> String) -> Result<(), GenesisError> {
    if holds { Ok(()) } else { Err(GenesisError(rule())) }
}

pub(crate) fn within(name: &str, value: impl Into<u64>, least: u64, most: u64) -> Result<(), GenesisError> {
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
    /// The most contracts that it starts with.
    pub const MAX_CONTRACTS: u64 = 256;

    /// Reads a genesis file's text and checks it.
    pub fn parse(text: &str, crypto: &dyn Crypto) -> Result<Self, GenesisError> {
        let text = text.trim_start_matches('\u{feff}');
        let unreadable = |error: serde_json::Error| GenesisError(error.to_string());
        let version = format_version(text).map_err(unreadable)?;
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
            consensus,
            profile,
            created_ms,
            transfers,
            timing,
            seating,
            endorsement: _,
            open_seats: _,
            epoch_reward,
            founders,
            accounts,
            contracts,
            bootnodes: _,
        } = self;
        let first = (version, profile, created_ms, transfers, timing, seating, epoch_reward, founders, accounts);
        if *version == 1 {
            Hash::of("sherd/genesis", &first)
        } else {
            // A file that spells out a default names the same network.
            let Settings { endorsement, open_seats, .. } = self.settings();
            Hash::of("sherd/genesis", &(first, endorsement, open_seats, contracts, consensus))
        }
    }

    /// The rules of epoch 0 (U1).
    pub fn first_rules(&self) -> RulesVersion {
        RulesVersion(self.version)
    }

    /// The settings of epoch 0.
    pub fn settings(&self) -> Settings {
        let &Self { profile, timing, seating, epoch_reward, .. } = self;
        let open_seats = self.open_seats.unwrap_or_else(|| self.seats(false).try_into().unwrap_or(u32::MAX));
        Settings {
            profile,
            timing,
            seating,
            open_seats,
            epoch_reward,
            endorsement: self.endorsement.unwrap_or_default(),
        }
    }

    /// The coins in existence at block 0.
    pub fn supply(&self) -> Amount {
        self.accounts.iter().fold(Amount::ZERO, |sum, account| sum.saturating_add(account.balance))
    }

    /// The founders' seats that are permanent, or those that are not.
    pub(crate) fn seats(&self, permanent: bool) -> u64 {
        self.founders.iter().filter(|founder| founder.permanent == permanent).map(|it| u64::from(it.seats)).sum()
    }

    /// Checks every setting.
    pub fn validate(&self, crypto: &dyn Crypto) -> Result<(), GenesisError> {
        // zilliqa-js cannot sign for a larger id.
        within("the chain id", self.transfers.chain_id, 1, 32_767)?;
        within("created_ms", self.created_ms, 0, 1 << 48)?;
        require(
            self.version > 1 || (self.endorsement.is_none() && self.open_seats.is_none() && self.contracts.is_empty()),
            || "format 1 has no `endorsement`, `open_seats` or `contracts`".into(),
        )?;
        require(self.version > 1 || self.founders.iter().all(|it| it.binding.is_none()), || {
            "a founder in format 1 has no `binding`".into()
        })?;
        self.validate_consensus()?;
        self.validate_coins()?;
        self.validate_contracts()?;
        self.validate_founders(crypto)?;
        self.settings().validate(self.supply())
    }

    fn validate_consensus(&self) -> Result<(), GenesisError> {
        let consensus = self.consensus;
        require(self.version > 1 || is_default(&consensus), || "format 1 has no `consensus`".into())?;
        let are_named = self.founders.iter().all(|it| it.permanent && it.seats == 1) && self.settings().open_seats == 0;
        require(consensus.has_mining() || are_named, || {
            format!("with {consensus}, each founder has one permanent seat, and no seat is open")
        })
    }

    fn validate_coins(&self) -> Result<(), GenesisError> {
        within("the number of accounts", self.accounts.len() as u64, 0, Self::MAX_ACCOUNTS)?;
        let mut seen = FastSet::default();
        for Allocation { address, .. } in &self.accounts {
            require(seen.insert(address), || format!("account {address} is listed twice"))?;
        }
        let prices = [self.transfers.min_zilliqa_price, self.transfers.min_ethereum_price];
        require(prices.iter().all(|&price| price <= Amount::coins(1)), || {
            "a minimum gas price is above one coin".into()
        })
    }

    fn validate_contracts(&self) -> Result<(), GenesisError> {
        within("the number of contracts", self.contracts.len() as u64, 0, Self::MAX_CONTRACTS)?;
        let mut seen = FastSet::default();
        for Deployment { address, code } in &self.contracts {
            require(seen.insert(address), || format!("contract {address} is listed twice"))?;
            require(!code.bytes().is_empty(), || format!("contract {address} has no code"))?;
            let is_reserved = *address == Address::ZERO || address.is_precompile();
            require(!is_reserved, || format!("contract {address} is at the zero address or a precompile's"))?;
        }
        Ok(())
    }

    fn validate_founders(&self, crypto: &dyn Crypto) -> Result<(), GenesisError> {
        let seats: u64 = self.founders.iter().map(|founder| u64::from(founder.seats)).sum();
        within("the number of founders' seats", seats, 1, Self::MAX_DIRECTORY)?;
        within("open_seats", self.settings().open_seats, self.seats(false), Self::MAX_DIRECTORY - self.seats(true))?;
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
