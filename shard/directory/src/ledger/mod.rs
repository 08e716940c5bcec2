//! The whole state after one final block. It never changes: `extend.rs` makes the next one from it.

mod extend;
mod hand_over;
mod named_members;
mod propose;
mod seal;

use std::sync::Arc;

use sherd_consensus::{Consensus, Height, LeaderSchedule, Origin};
use sherd_contracts::{Contract, Leaves};
use sherd_primitives::{Account, Address, Amount, Crypto, Group, Hash, NoRoute, Route, RulesVersion, Transfer};
use sherd_shard::{FinalState, ShardChain, VerifiedMicroblock};

pub use self::extend::BlockError;
pub(crate) use self::extend::require;
use crate::{
    Calls, Challenge, Committees, Deployment, EpochPhase, EpochState, FinalBlock, FinalBody, FinalHeader, Genesis,
    Payout, Recovery, RecoveryError, Settings, StateTree, Timing,
};

/// A final block and all that follows from it.
pub struct Transition {
    /// The block.
    pub block: FinalBlock,
    /// The microblocks it merges, in its order.
    pub microblocks: Vec<VerifiedMicroblock>,
    /// The state after it.
    pub ledger: Ledger,
    /// The leaves it changed, each once, in no promised order.
    pub changed: Leaves,
    /// What its calls did.
    pub calls: Calls,
    /// The rewards it paid, if it hands over.
    pub payouts: Vec<Payout>,
}

/// An immutable view of the chain at one height. Clones share everything.
#[derive(Clone)]
pub struct Ledger {
    genesis: Arc<Genesis>,
    genesis_hash: Hash,
    recovery: Recovery,
    settings: Arc<Settings>,
    supply: Amount,
    crypto: Arc<dyn Crypto>,
    header: Arc<FinalHeader>,
    hash: Hash,
    state: StateTree,
    epoch_state: Arc<EpochState>,
    committees: Arc<Committees>,
}

impl Ledger {
    /// Makes block 0 of a validated genesis.
    pub fn found(genesis: Arc<Genesis>, crypto: Arc<dyn Crypto>) -> Transition {
        let genesis_hash = genesis.hash();
        let epoch_state = EpochState::founding(&genesis, genesis_hash);
        let funded =
            genesis.accounts.iter().map(|funded| (funded.address, Account { balance: funded.balance, nonce: 0 }));
        let deployed =
            |Deployment { address, code }: &Deployment| (*address, Contract { code: code.clone(), since: 0 });
        let contracts = genesis.contracts.iter().map(deployed).collect();
        let mut changed = Leaves { accounts: funded.collect(), slots: Vec::new(), contracts };
        changed.sort();
        let state = StateTree::default().with(&changed);
        let body = FinalBody::uncertified(genesis.first_rules());
        let header = FinalHeader {
            height: 0,
            epoch: 0,
            parent: genesis_hash,
            timestamp: genesis.created_ms,
            origin: Origin::default(),
            body: body.hash(),
            transfers: 0,
            total_transfers: 0,
            state_root: state.root(),
            epoch_state: epoch_state.hash(),
            hands_over: false,
            next_directory: FinalHeader::directory_hash(&epoch_state.roster.directory_members()),
            rules: genesis.first_rules(),
            next_rules: genesis.first_rules(),
            recovery: None,
            restarts: false,
            calls: None,
        };
        let ledger = Self::assemble(genesis, crypto, header.clone(), epoch_state, state);
        let (microblocks, calls, payouts) = Default::default();
        Transition { block: FinalBlock { header, body }, microblocks, ledger, changed, calls, payouts }
    }

    /// Rebuilds the ledger at a certified `header`, from the parts that it commits to.
    ///
    /// A captured directory can certify anything, so the parts must also make sense and hold exactly the supply.
    pub fn restore(
        genesis: Arc<Genesis>,
        crypto: Arc<dyn Crypto>,
        header: FinalHeader,
        epoch_state: EpochState,
        state: StateTree,
    ) -> Option<Self> {
        if !(header.is_well_formed() && epoch_state.is_well_formed(header.next_rules)) {
            return None;
        }
        let coins = state.iter().try_fold(epoch_state.pot, |sum, (_, account)| sum.checked_add(account.balance));
        let ledger = Self::assemble(genesis, crypto, header, epoch_state, state);
        let Self { header, epoch_state, committees, state, .. } = &ledger;
        let sound = header.epoch_state == epoch_state.hash()
            && header.next_directory == FinalHeader::directory_hash(committees.directory.members())
            && header.state_root == state.root()
            && epoch_state.follows(header, committees)
            && coins == Some(ledger.supply);
        sound.then_some(ledger)
    }

    fn assemble(
        genesis: Arc<Genesis>,
        crypto: Arc<dyn Crypto>,
        header: FinalHeader,
        epoch_state: EpochState,
        state: StateTree,
    ) -> Self {
        let genesis_hash = genesis.hash();
        let domain = header.next_recovery().unwrap_or(genesis_hash);
        Self {
            committees: Arc::new(Committees::new(domain, header.next_rules, &epoch_state, &crypto)),
            settings: Arc::new(epoch_state.settings(&genesis)),
            supply: epoch_state.supply(&genesis),
            recovery: Recovery::default(),
            hash: header.hash(),
            header: Arc::new(header),
            epoch_state: Arc::new(epoch_state),
            genesis,
            genesis_hash,
            crypto,
            state,
        }
    }

    /// R6: the same chain, as a node sees it whose operator has given it `recovery`.
    pub fn following(self, recovery: Recovery) -> Result<Self, RecoveryError> {
        recovery.admits(&self.header).map(|()| Self { recovery, ..self })
    }

    /// That recovery.
    pub fn recovery(&self) -> &Recovery {
        &self.recovery
    }

    /// O1: how the chain's blocks are ordered.
    pub fn consensus(&self) -> Consensus {
        self.genesis.consensus
    }

    /// The settings of the next block's epoch.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Its durations.
    pub fn timing(&self) -> &Timing {
        &self.settings.timing
    }

    /// The coins in existence, the unpaid pot included (E7).
    pub fn supply(&self) -> Amount {
        self.supply
    }

    /// What the next block's proposer signs for the beacon (E4).
    pub fn reveal_digest(&self) -> Hash {
        Hash::of("sherd/reveal", &(self.committees.directory.domain(), self.height() + 1, self.epoch_state.beacon))
    }

    /// The puzzle's terms, while the next block may still record solutions. Miners and the directory share this deadline.
    pub fn challenge(&self) -> Option<Challenge> {
        let EpochState { phase, seed, difficulty, .. } = *self.epoch_state;
        (phase == EpochPhase::Mining).then(|| Challenge {
            domain: self.committees.directory.domain(),
            rules: self.rules(),
            epoch: self.epoch(),
            seed,
            difficulty,
        })
    }

    /// The directory's state of consensus for the next block.
    pub fn schedule(&self) -> LeaderSchedule {
        self.epoch_state.directory.clone().with_parent(self.hash)
    }

    /// The height and parent of the next microblock to merge from a shard.
    pub fn next_microblock(&self, shard: u16) -> Option<(Height, Hash)> {
        let schedule = &self.epoch_state.shards.get(usize::from(shard))?.schedule;
        Some((schedule.height(), schedule.parent().or(self.epoch_state.epoch_parent).unwrap_or(self.hash)))
    }

    /// A shard's chain as far as it is merged.
    pub fn shard_chain(&self, shard: u16) -> Option<ShardChain> {
        let (_, tip) = self.next_microblock(shard)?;
        let (shards, at) = (&self.committees.shards, usize::from(shard));
        Some(ShardChain::new(
            shards[at].clone(),
            shard,
            shards.len(),
            self.epoch_state.shards[at].schedule.clone(),
            tip,
            self.least_base(shard),
        ))
    }

    pub(crate) fn least_base(&self, shard: u16) -> Height {
        self.epoch_state.term(Group::Shard(shard)).map_or(0, |term| term.least_base)
    }

    /// X2: the oldest base that a microblock which is still to be merged can have. One in a log entry has its block's parent.
    pub fn oldest_base(&self) -> Height {
        let shards = (0..self.committees.shards.len() as u16).filter(|_| !self.consensus().has_log());
        shards.map(|shard| self.least_base(shard)).min().unwrap_or(self.height())
    }

    /// X2: how a transfer would take effect in a microblock that builds on this block.
    pub fn route(&self, transfer: &Transfer) -> Result<Route, NoRoute> {
        if self.had_code(&transfer.sender(), self.height()) {
            return Err(NoRoute::SenderHasCode);
        }
        transfer.route(self.rules(), |recipient| self.had_code(recipient, self.height()))
    }

    /// An account, or a blank one if it has never received anything.
    pub fn account(&self, address: &Address) -> Account {
        self.state.get(address).unwrap_or_default()
    }

    /// The network's genesis.
    pub fn genesis(&self) -> &Arc<Genesis> {
        &self.genesis
    }

    /// Its hash.
    pub fn genesis_hash(&self) -> Hash {
        self.genesis_hash
    }

    /// The cryptography that the chain is checked with.
    pub fn crypto(&self) -> &Arc<dyn Crypto> {
        &self.crypto
    }

    /// The last block's header.
    pub fn header(&self) -> &FinalHeader {
        &self.header
    }

    /// The last block's hash.
    pub fn hash(&self) -> Hash {
        self.hash
    }

    /// The last block's height.
    pub fn height(&self) -> Height {
        self.header.height
    }

    /// The epoch of the next block.
    pub fn epoch(&self) -> u64 {
        self.epoch_state.epoch()
    }

    /// The rules of that epoch.
    #[expect(clippy::misnamed_getters, reason = "like `epoch`, it is about the next block")]
    pub fn rules(&self) -> RulesVersion {
        self.header.next_rules
    }

    /// All accounts, storage and code.
    pub fn state(&self) -> &StateTree {
        &self.state
    }

    /// All other state.
    pub fn epoch_state(&self) -> &EpochState {
        &self.epoch_state
    }

    /// The committees of [`Ledger::epoch`].
    pub fn committees(&self) -> &Committees {
        &self.committees
    }
}

impl FinalState for Ledger {
    fn height(&self) -> Height {
        self.height()
    }

    fn account(&self, address: &Address) -> Account {
        self.account(address)
    }

    fn had_code(&self, address: &Address, height: Height) -> bool {
        self.state.code_at(address, height).is_some()
    }
}
