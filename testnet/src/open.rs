//! The genesis of a network that anyone may mine on, worked out from the few things that its founders decide.

use std::time::Duration;

use anyhow::{bail, ensure};
use sherd_directory::{Allocation, Consensus, EndorsementPolicy, Founder, Genesis, Profile, Seating, Timing};
use sherd_pow::Difficulty;
use sherd_primitives::{Amount, Committee, FastSet, Millis, RealCrypto, TransferRules};

use crate::accounts::well_known_addresses;
use crate::layout::{CHAIN_ID, epoch_ms};

/// Low enough for one slow core to fill the seats, and high enough that solutions are not free.
const MIN_DIFFICULTY: Difficulty = Difficulty(1_000);
/// Raft replaces a dead leader in a little over half of this. Its heartbeats wait for no block.
const RAFT_TIMEOUT_MS: Millis = 1_000;

/// Whose directory seats never leave (E8).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Permanent {
    /// Every founder's, which together stay a quorum when miners hold the rest.
    Quorum,
    /// Every founder's.
    All,
    /// Nobody's.
    None,
}

/// What the founders decide.
#[derive(Debug, Clone)]
pub struct OpenNetwork {
    /// How blocks are ordered. Without mining, each founder is one member for good, and the sizes go unused.
    pub consensus: Consensus,
    /// The id that transfers sign.
    pub chain_id: u16,
    /// The first directory's members. Their seats are set from `directory_size` and `permanent`.
    pub founders: Vec<Founder>,
    /// The directory's seats, shared among the founders as evenly as can be.
    pub directory_size: u32,
    /// Which of those never leave.
    pub permanent: Permanent,
    /// How many shards, given enough work.
    pub shards: u16,
    /// The fewest seats in a shard.
    pub shard_size: u32,
    /// From one hand-over to the next.
    pub epoch: Duration,
    /// A guess at all miners' nonces per second, for the first difficulty.
    pub hash_rate: u64,
    /// Who must vouch for a microblock.
    pub endorsement: EndorsementPolicy,
    /// Coins minted at each hand-over.
    pub epoch_reward: Amount,
    /// The first balances.
    pub accounts: Vec<Allocation>,
    /// Where to find peers.
    pub bootnodes: Vec<String>,
}

impl OpenNetwork {
    /// The checked genesis.
    pub fn genesis(self) -> anyhow::Result<Genesis> {
        self.refuse_well_known_keys()?;
        let mut timing = Timing::for_epoch(epoch_ms(self.epoch)?, Profile::Open);
        if !self.consensus.has_mining() {
            timing.view_timeout_ms = RAFT_TIMEOUT_MS;
        }
        let (founders, open_seats) = self.seated_founders()?;
        let genesis = Genesis {
            version: Genesis::VERSION,
            consensus: self.consensus,
            profile: Profile::Open,
            created_ms: crate::now_ms()?,
            transfers: TransferRules::new(self.chain_id),
            timing,
            seating: self.seating(&timing)?,
            endorsement: Some(self.endorsement),
            open_seats,
            epoch_reward: self.epoch_reward,
            founders,
            contracts: Vec::new(),
            accounts: self.accounts,
            bootnodes: self.bootnodes,
        };
        genesis.validate(&RealCrypto::default())?;
        Ok(genesis)
    }

    /// The well-known network that has this one's chain id, if any. Transfers would replay between the two.
    pub fn known_network(&self) -> Option<&'static str> {
        match self.chain_id {
            1 => Some("Zilliqa's mainnet"),
            333 => Some("Zilliqa's testnet"),
            CHAIN_ID => Some("every local sherd testnet"),
            _ => None,
        }
    }

    fn refuse_well_known_keys(&self) -> anyhow::Result<()> {
        let known: FastSet<_> = well_known_addresses().collect();
        let payees = self.founders.iter().map(|founder| founder.identity.reward_to);
        let mut addresses = self.accounts.iter().map(|account| account.address).chain(payees);
        if let Some(address) = addresses.find(|address| known.contains(address)) {
            bail!("{address} is a local testnet's account, whose key everyone knows; make one with `sherd wallet new`");
        }
        Ok(())
    }

    fn seating(&self, timing: &Timing) -> anyhow::Result<Seating> {
        let seating = Seating {
            min_shard_size: self.shard_size,
            max_shards: self.shards,
            wanted_seats: 0,
            max_seats: 0,
            first_difficulty: MIN_DIFFICULTY,
            min_difficulty: MIN_DIFFICULTY,
        };
        let (seating, nonces) = (seating.with_headroom()?, self.hash_rate.saturating_mul(timing.mining_ms) / 1_000);
        let first_difficulty = Difficulty(nonces / u64::from(seating.wanted_seats.max(1))).max(MIN_DIFFICULTY);
        Ok(Seating { first_difficulty, ..seating })
    }

    /// The founders with their seats, and how many seats are left for miners to win, if founders do not hold them.
    fn seated_founders(&self) -> anyhow::Result<(Vec<Founder>, Option<u32>)> {
        let (count, size) = (self.founders.len() as u32, self.directory_size);
        if !self.consensus.has_mining() {
            ensure!(count == size, "--directory-size is the number of members, and {count} founders are given");
            return Ok((self.founders.iter().map(|it| Founder { seats: 1, permanent: true, ..*it }).collect(), None));
        }
        ensure!((1..=size).contains(&count), "{count} founders need a --directory-size of at least {count}");
        let quorum = size - Committee::tolerance_of(size.into()) as u32;
        // R4: even shares, so that the founders can lose as many of their number as any committee of that size.
        let each = quorum.div_ceil(count).min(size / count);
        let founders = (0..).zip(&self.founders).map(|(at, founder)| {
            let seats =
                if self.permanent == Permanent::Quorum { each } else { size / count + u32::from(at < size % count) };
            Founder { seats, permanent: self.permanent != Permanent::None, ..*founder }
        });
        let open_seats = (size - each * count).min((each * count - 1) / 2);
        Ok((founders.collect(), (self.permanent == Permanent::Quorum).then_some(open_seats)))
    }
}
