//! The whole state after one final block, and the step to the next.

use std::sync::Arc;

use sherd_consensus::{Evidence, Height, Origin};
use sherd_primitives::{Account, Address, BlsKey, BlsSignature, Committee, CommitteeId, Crypto, Group, Hash, Millis};
use sherd_shard::VerifiedMicroblock;

use crate::{
    Agenda, Challenge, Claim, ClaimError, EpochPhase, FinalBlock, FinalBody, FinalHeader, Genesis, MergeError, Payout,
    Roster, StateTree, merge, rewards,
};

/// The committees of one roster, ready to check signatures.
pub struct Committees {
    /// Certifies final blocks.
    pub directory: Arc<Committee>,
    /// Certify microblocks. There is at least one.
    pub shards: Vec<Arc<Committee>>,
}

impl Committees {
    /// Seats a roster.
    pub fn new(genesis: Hash, roster: &Roster, crypto: &Arc<dyn Crypto>) -> Self {
        let seat = |group, members| {
            Arc::new(Committee::new(genesis, CommitteeId { epoch: roster.epoch, group }, members, crypto.clone()))
        };
        let shards =
            (0..).zip(roster.serving_shards()).map(|(index, members)| seat(Group::Shard(index), members)).collect();
        Self { directory: seat(Group::Directory, roster.directory_members()), shards }
    }

    /// The directory, then the shards.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Committee>> {
        std::iter::once(&self.directory).chain(&self.shards)
    }

    /// The committee with this id, if it is of this epoch.
    pub fn get(&self, id: CommitteeId) -> Option<&Arc<Committee>> {
        self.all().find(|committee| committee.id() == id)
    }
}

/// Why a final block is invalid.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BlockError {
    /// It breaks the rule named.
    #[error("{0}")]
    Broken(&'static str),
    /// It merges what it may not.
    #[error(transparent)]
    Merge(#[from] MergeError),
    /// It records a bad claim.
    #[error(transparent)]
    Claim(#[from] ClaimError),
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), BlockError> {
    if holds { Ok(()) } else { Err(BlockError::Broken(otherwise)) }
}

/// A final block and all that follows from it.
pub struct Transition {
    /// The block.
    pub block: FinalBlock,
    /// The microblocks it merges, in its order.
    pub microblocks: Vec<VerifiedMicroblock>,
    /// The state after it.
    pub ledger: Ledger,
    /// The accounts it changed, sorted by address.
    pub changed: Vec<(Address, Account)>,
    /// The rewards it paid, if it hands over.
    pub payouts: Vec<Payout>,
}

/// An immutable view of the chain at one height. Clones share everything.
#[derive(Clone)]
pub struct Ledger {
    genesis: Arc<Genesis>,
    crypto: Arc<dyn Crypto>,
    header: Arc<FinalHeader>,
    hash: Hash,
    state: StateTree,
    agenda: Arc<Agenda>,
    committees: Arc<Committees>,
}

impl Ledger {
    /// Makes block 0 of a validated genesis.
    pub fn found(genesis: Arc<Genesis>, crypto: Arc<dyn Crypto>) -> Transition {
        let (genesis_hash, roster) = (genesis.hash(), Arc::new(Roster::founding(&genesis)));
        let committees = Arc::new(Committees::new(genesis_hash, &roster, &crypto));
        let agenda = Arc::new(Agenda::founding(&genesis, roster, &committees));
        let funded =
            genesis.accounts.iter().map(|funded| (funded.address, Account { balance: funded.balance, nonce: 0 }));
        let mut changed: Vec<_> = funded.collect();
        changed.sort_by_key(|(address, _)| *address);
        let state = StateTree::from_accounts(changed.clone());
        let body = FinalBody {
            reveal: BlsSignature([0; 48]),
            microblocks: Vec::new(),
            claims: Vec::new(),
            evidence: Vec::new(),
        };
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
            agenda: agenda.hash(),
            hands_over: false,
            next_directory: FinalHeader::directory_hash(committees.directory.members()),
        };
        let ledger =
            Self { genesis, crypto, hash: header.hash(), header: Arc::new(header.clone()), state, agenda, committees };
        Transition { block: FinalBlock { header, body }, microblocks: Vec::new(), ledger, changed, payouts: Vec::new() }
    }

    /// Rebuilds the ledger at a certified `header`, from the parts that it commits to.
    ///
    /// A captured directory can certify anything, so the parts must also make sense and hold exactly the supply.
    pub fn restore(
        genesis: Arc<Genesis>,
        crypto: Arc<dyn Crypto>,
        header: FinalHeader,
        agenda: Agenda,
        state: StateTree,
    ) -> Option<Self> {
        let committees = Arc::new(Committees::new(genesis.hash(), &agenda.roster, &crypto));
        let coins = state.iter().try_fold(agenda.pot, |sum, (_, account)| sum.checked_add(account.balance));
        let sound = header.agenda == agenda.hash()
            && header.state_root == state.root()
            && agenda.follows(&header, &committees)
            && coins == Some(genesis.supply(agenda.epoch()));
        sound.then(|| Self {
            genesis,
            crypto,
            hash: header.hash(),
            header: Arc::new(header),
            state,
            agenda: Arc::new(agenda),
            committees,
        })
    }

    /// Makes the next block from what its proposer chose. [`Ledger::check_signatures`] checks the rest.
    pub fn extend(
        &self,
        origin: Origin,
        timestamp: Millis,
        body: FinalBody,
        microblocks: Vec<VerifiedMicroblock>,
    ) -> Result<Transition, BlockError> {
        require(timestamp > self.header.timestamp, "its timestamp does not rise")?;
        let height = self.height() + 1;
        let mut agenda = Agenda::clone(&self.agenda);
        agenda.epoch_parent.get_or_insert(self.hash);
        agenda.time += (timestamp - self.header.timestamp).min(self.genesis.timing.step_cap_ms());
        agenda.beacon = Hash::of("sherd/beacon", &(agenda.beacon, body.reveal));
        // The agenda is part of the block's hash, so the rota cannot hold that hash. See `Ledger::rota`.
        agenda.directory.advance(&self.committees.directory, Hash::ZERO, &origin);
        let transfers = self.merge_into(&mut agenda, &body, &microblocks)?;
        self.record_claims(&mut agenda, &body.claims)?;
        self.record_evidence(&mut agenda, &body.evidence)?;

        let (mut committees, mut payouts) = (self.committees.clone(), Vec::new());
        if let Some(roster) = agenda.turn_phase(&self.genesis, height, &committees) {
            payouts = rewards::pay(&mut agenda, &committees, self.genesis.epoch_reward);
            committees = Arc::new(Committees::new(self.genesis_hash(), &roster, &self.crypto));
            agenda.retarget(&self.genesis);
            agenda.begin_epoch(height, roster, &committees);
        }
        let (state, changed) = merge::apply(&self.state, &microblocks, &payouts);
        let header = FinalHeader {
            height,
            epoch: self.epoch(),
            parent: self.hash,
            timestamp,
            origin,
            body: body.hash(),
            transfers,
            total_transfers: self.header.total_transfers + u64::from(transfers),
            state_root: state.root(),
            agenda: agenda.hash(),
            hands_over: agenda.epoch() != self.epoch(),
            next_directory: FinalHeader::directory_hash(committees.directory.members()),
        };
        let ledger = Self {
            hash: header.hash(),
            header: Arc::new(header.clone()),
            state,
            agenda: Arc::new(agenda),
            committees,
            ..self.clone()
        };
        Ok(Transition { block: FinalBlock { header, body }, microblocks, ledger, changed, payouts })
    }

    /// Executes someone else's block, and checks that its header is the one that results.
    pub fn replay(&self, block: &FinalBlock, microblocks: Vec<VerifiedMicroblock>) -> Result<Transition, BlockError> {
        let FinalBlock { header, body } = block;
        require((header.height, header.parent) == (self.height() + 1, self.hash), "it does not follow the last block")?;
        let transition = self.extend(header.origin.clone(), header.timestamp, body.clone(), microblocks)?;
        require(transition.block.header == *header, "its header is not what executing it gives")?;
        Ok(transition)
    }

    /// Checks the signatures inside the next block, skipping claims that are `known` to be good.
    ///
    /// Directory members do this before they vote. Other nodes rely on the block's certificate for it.
    pub fn check_signatures(&self, block: &FinalBlock, known: impl Fn(&Claim) -> bool) -> Result<(), BlockError> {
        let FinalBlock { header, body } = block;
        require(
            self.committees.directory.signed_by(header.origin.proposer, &self.reveal_digest(), &body.reveal),
            "its reveal is forged",
        )?;
        if let Some(challenge) = self.challenge() {
            body.claims
                .iter()
                .filter(|claim| !known(claim))
                .try_for_each(|claim| challenge.check_signature(claim, &*self.crypto))?;
        }
        let holds = |evidence: &Evidence| {
            self.committees.get(evidence.committee).is_some_and(|committee| evidence.holds(committee))
        };
        require(body.evidence.iter().all(holds), "its evidence is forged")
    }

    fn merge_into(
        &self,
        agenda: &mut Agenda,
        body: &FinalBody,
        microblocks: &[VerifiedMicroblock],
    ) -> Result<u32, BlockError> {
        require(body.microblocks.len() <= FinalBody::MAX_MICROBLOCKS, "it merges too many microblocks")?;
        require(body.microblocks.is_sorted_by(|a, b| a < b), "its microblocks are out of order")?;
        require(
            microblocks.iter().map(VerifiedMicroblock::id).eq(body.microblocks.iter().copied()),
            "it names other microblocks",
        )?;
        let transfers = microblocks.iter().map(VerifiedMicroblock::transfers).sum();
        require(transfers <= FinalBody::MAX_TRANSFERS, "it merges too many transfers")?;
        for run in microblocks.chunk_by(|a, b| a.header.shard == b.header.shard) {
            for (at, microblock) in run.iter().enumerate() {
                self.check_merge(&run[..at], microblock)?;
                let shard = usize::from(microblock.header.shard);
                let tip = &mut agenda.shards[shard];
                tip.rota.advance(&self.committees.shards[shard], microblock.id().hash, &microblock.header.origin);
                tip.merged_at = agenda.time;
                tip.transfers += u64::from(microblock.transfers());
                agenda.pot = agenda.pot.saturating_add(microblock.delta.fees);
            }
        }
        Ok(transfers)
    }

    fn record_claims(&self, agenda: &mut Agenda, claims: &[Claim]) -> Result<(), BlockError> {
        require(claims.len() <= FinalBody::MAX_CLAIMS, "it records too many claims")?;
        for claim in claims {
            let challenge =
                self.challenge().ok_or(BlockError::Broken("it records a claim outside the mining window"))?;
            let useful = self.agenda.record(&self.genesis, &mut agenda.solutions, &challenge.check_work(claim)?);
            require(useful, "it records a claim that wins nothing")?;
        }
        Ok(())
    }

    fn record_evidence(&self, agenda: &mut Agenda, evidence: &[Evidence]) -> Result<(), BlockError> {
        require(evidence.len() <= FinalBody::MAX_EVIDENCE, "it records too much evidence")?;
        for evidence in evidence {
            let key = self.accused(evidence).filter(|key| !agenda.forfeited.contains(key));
            agenda.forfeited.push(key.ok_or(BlockError::Broken("it records stale evidence"))?);
        }
        Ok(())
    }

    /// The key that `evidence` is against, if it sits in this epoch and has yet to forfeit.
    pub fn accused(&self, evidence: &Evidence) -> Option<BlsKey> {
        let key = self.committees.get(evidence.committee)?.member(evidence.member)?.identity.key;
        (!self.agenda.forfeited.contains(&key)).then_some(key)
    }

    /// What the next block's proposer signs for the beacon (E4).
    pub fn reveal_digest(&self) -> Hash {
        Hash::of("sherd/reveal", &(self.genesis_hash(), self.height() + 1, self.agenda.beacon))
    }

    /// The puzzle's terms, while the next block may still record solutions. Miners and the directory share this deadline.
    pub fn challenge(&self) -> Option<Challenge> {
        let Agenda { phase, seed, difficulty, .. } = *self.agenda;
        (phase == EpochPhase::Mining).then(|| Challenge {
            genesis: self.genesis_hash(),
            epoch: self.epoch(),
            seed,
            difficulty,
        })
    }

    /// The directory's state of consensus for the next block.
    pub fn rota(&self) -> sherd_consensus::Rota {
        self.agenda.directory.clone().with_parent(self.hash)
    }

    /// The height and parent of the next microblock to merge from a shard.
    pub fn next_microblock(&self, shard: u16) -> Option<(Height, Hash)> {
        let rota = &self.agenda.shards.get(usize::from(shard))?.rota;
        Some((rota.height(), rota.parent().or(self.agenda.epoch_parent).unwrap_or(self.hash)))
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
        self.committees.directory.genesis()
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
        self.agenda.epoch()
    }

    /// All accounts.
    pub fn state(&self) -> &StateTree {
        &self.state
    }

    /// All other state.
    pub fn agenda(&self) -> &Agenda {
        &self.agenda
    }

    /// The committees of [`Ledger::epoch`].
    pub fn committees(&self) -> &Committees {
        &self.committees
    }
}
