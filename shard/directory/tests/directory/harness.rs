//! A chain that a test extends block by block. Every block is checked to replay and to conserve coins.

use std::sync::{Arc, LazyLock};

use sherd_consensus::{Ballot, Certificate, Certified, Origin, Phase};
use sherd_directory::*;
use sherd_pow::Difficulty;
use sherd_primitives::*;
use sherd_shard::*;

pub(crate) const FUNDS: Amount = Amount(1_000);
pub(crate) const REWARD: Amount = Amount(1_000_003);
pub(crate) const UNSIGNED: BlsSignature = BlsSignature([0; 48]);
/// The first key that is not a founder's.
pub(crate) const MINER: u8 = 4;
/// The members of a shard of three.
pub(crate) const ALL: &[MemberIndex] = &[0, 1, 2];
/// How many blocks a test waits for a phase or an epoch.
pub(crate) const MAX_WAIT_BLOCKS: u64 = 1_000;

pub(crate) static CRYPTO: LazyLock<Arc<dyn Crypto>> = LazyLock::new(|| Arc::new(RealCrypto::default()));
static SIGNERS: LazyLock<Vec<Signer>> =
    LazyLock::new(|| (0..=255).map(|seed| Signer::new(CRYPTO.clone(), BlsSecret([seed; 32]))).collect());

pub(crate) fn signer(seed: u8) -> &'static Signer {
    &SIGNERS[usize::from(seed)]
}

pub(crate) fn signer_of(member: &Member) -> &'static Signer {
    SIGNERS.iter().find(|signer| signer.key() == member.identity.key).unwrap()
}

pub(crate) fn identity(seed: u8) -> Identity {
    let mut reward_to = Address([0xaa; 20]);
    reward_to.0[19] = seed;
    Identity { key: signer(seed).key(), peer_id: PeerId::of_secret([seed; 32]), reward_to }
}

pub(crate) fn claimant(seed: u8) -> Claimant {
    Claimant::new(signer(seed).clone(), [seed; 32], identity(seed).reward_to, RulesVersion::LATEST)
}

pub(crate) fn founder(seed: u8, seats: u32) -> Founder {
    Founder { seats, ..claimant(seed).founder() }
}

/// Four founders, eight funded accounts, and up to two shards of three seats or more.
pub(crate) fn genesis(profile: Profile) -> Genesis {
    Genesis {
        consensus: Default::default(),
        version: Genesis::VERSION,
        profile,
        created_ms: 1_700_000_000_000,
        transfers: TransferRules::new(909),
        timing: Timing {
            epoch_ms: 12_000,
            mining_ms: 2_000,
            drawing_ms: 500,
            announced_ms: 1_000,
            idle_block_ms: 1_000,
            view_timeout_ms: 2_000,
        },
        seating: Seating {
            min_shard_size: 3,
            max_shards: 2,
            wanted_seats: 8,
            max_seats: 16,
            first_difficulty: Difficulty(16),
            min_difficulty: Difficulty(16),
        },
        endorsement: None,
        open_seats: None,
        epoch_reward: REWARD,
        founders: (0..MINER).map(|seed| founder(seed, 1)).collect(),
        contracts: Vec::new(),
        accounts: (1..=8).map(|byte| Allocation { address: Address([byte; 20]), balance: FUNDS }).collect(),
        bootnodes: Vec::new(),
    }
}

/// The same network in an earlier format.
pub(crate) fn in_format(version: u32, mut genesis: Genesis) -> Genesis {
    genesis.founders.iter_mut().for_each(|founder| founder.binding = founder.binding.filter(|_| version > 1));
    Genesis { version, ..genesis }
}

/// The same with epochs of two minutes, and this many founders of one seat.
pub(crate) fn slow_genesis(founders: u8) -> Genesis {
    let mut genesis = genesis(Profile::Local);
    genesis.timing.epoch_ms = 120_000;
    Genesis { founders: (0..founders).map(|seed| founder(seed, 1)).collect(), ..genesis }
}

pub(crate) fn new_member(seed: u8) -> NewMember {
    NewMember::of(&founder(seed, 1)).unwrap()
}

pub(crate) fn keys(committee: &Committee) -> Vec<BlsKey> {
    committee.members().iter().map(|member| member.identity.key).collect()
}

/// Checks that a node could start from this ledger's stored parts.
pub(crate) fn assert_restores(ledger: &Ledger) {
    let (header, epoch_state) = codec::decode(&codec::encode(&(ledger.header(), ledger.epoch_state()))).unwrap();
    let restored =
        Ledger::restore(ledger.genesis().clone(), CRYPTO.clone(), header, epoch_state, ledger.state().clone());
    let summary = |it: &Ledger| {
        let committees = it.committees().all().map(|it| (it.id(), it.domain(), it.members().to_vec()));
        (it.hash(), *it.settings(), it.supply(), committees.collect::<Vec<_>>())
    };
    assert_eq!(summary(&restored.expect("the parts are sound")), summary(ledger));
}

/// Real votes of these members, whether or not they are a quorum.
pub(crate) fn certify(committee: &Committee, height: u64, block: Hash, voters: usize) -> Certificate {
    let ballot = Ballot { height, view: 0, phase: Phase::Commit, block };
    let voters = &committee.members()[..voters.min(committee.members().len())];
    let votes: Vec<_> = voters.iter().map(|member| ballot.sign(committee, signer_of(member)).signature).collect();
    let signers = committee.bitmap(0..voters.len() as MemberIndex);
    Certificate { view: 0, votes: MultiSignature { signers, signature: CRYPTO.aggregate(&votes).unwrap() } }
}

pub(crate) fn signed(by: &Committee, header: &FinalHeader, voters: usize) -> Certified<FinalHeader> {
    Certified { block: header.clone(), certificate: certify(by, header.height, header.hash(), voters) }
}

/// An origin that shows these members, the first as proposer. `extend` leaves its signature to consensus.
pub(crate) fn attended_by(committee: &Committee, members: &[MemberIndex]) -> Origin {
    let votes = MultiSignature { signers: committee.bitmap(members.iter().copied()), signature: UNSIGNED };
    Origin { proposer: members[0], view: 0, attendance: Some(Certificate { view: 0, votes }) }
}

pub(crate) fn empty_body() -> FinalBody {
    FinalBody::empty(UNSIGNED, RulesVersion::LATEST)
}

/// `extend` checks a claim's work, and leaves its signatures to voters.
pub(crate) fn unsigned_claim(epoch: u64, identity: Identity, nonces: Vec<u64>) -> Claim {
    Claim { epoch, identity, nonces, signature: UNSIGNED, signal: RulesVersion::LATEST, binding: None }
}

/// One transfer, with a fee of 1.
pub(crate) fn payment(from: Address, nonce: u64, to: Address, amount: u128) -> Delta {
    Delta {
        calls: Vec::new(),
        debits: vec![Debit { address: from, old_nonce: nonce, new_nonce: nonce + 1, amount: Amount(amount + 1) }],
        credits: vec![Credit { address: to, amount: Amount(amount) }],
        fees: Amount(1),
    }
}

#[derive(Clone)]
pub(crate) struct Chain {
    pub(crate) ledger: Ledger,
    /// Directory members that take no part.
    pub(crate) absent: Vec<MemberIndex>,
    /// The same by seed, which a hand-over does not renumber.
    pub(crate) down: Vec<u8>,
    /// Which of the others proposes.
    pub(crate) turn: usize,
    /// What the last block paid.
    pub(crate) payouts: Vec<Payout>,
}

impl Chain {
    pub(crate) fn new(genesis: Genesis) -> Self {
        genesis.validate(&**CRYPTO).unwrap();
        Self {
            ledger: Ledger::found(Arc::new(genesis), CRYPTO.clone()).ledger,
            absent: Vec::new(),
            down: Vec::new(),
            turn: 0,
            payouts: Vec::new(),
        }
    }

    /// At block 1, which opens the first mining window.
    pub(crate) fn mining(genesis: Genesis) -> Self {
        let mut chain = Self::new(genesis);
        chain.wait(1);
        chain
    }

    /// At the start of epoch 1, with no miners.
    pub(crate) fn settled(genesis: Genesis) -> Self {
        let mut chain = Self::new(genesis);
        chain.finish_epoch();
        chain
    }

    /// At the start of epoch 1, with two shards of three.
    pub(crate) fn sharded() -> Self {
        Self::sharded_from(genesis(Profile::Local))
    }

    pub(crate) fn sharded_from(genesis: Genesis) -> Self {
        let mut chain = Self::mining(genesis);
        chain.record((MINER..MINER + 6).map(|seed| chain.claim(seed, 1)).collect()).unwrap();
        chain.finish_epoch();
        assert_eq!(chain.ledger.committees().shards.len(), 2);
        chain
    }

    pub(crate) fn phase(&self) -> EpochPhase {
        self.ledger.epoch_state().phase
    }

    pub(crate) fn preview(
        &self,
        elapsed: Millis,
        body: FinalBody,
        microblocks: &[VerifiedMicroblock],
    ) -> Result<Transition, BlockError> {
        let directory = &self.ledger.committees().directory;
        let is_down =
            |at| self.down.iter().any(|&seed| signer(seed).key() == directory.member(at).unwrap().identity.key);
        let mut present: Vec<_> =
            directory.indices().filter(|&at| !self.absent.contains(&at) && !is_down(at)).collect();
        let first = self.turn % present.len();
        present.rotate_left(first);
        let timestamp = self.ledger.header().timestamp + elapsed;
        self.ledger.extend(attended_by(directory, &present), timestamp, body, microblocks.to_vec())
    }

    pub(crate) fn add(
        &mut self,
        elapsed: Millis,
        body: FinalBody,
        microblocks: &[VerifiedMicroblock],
    ) -> Result<(), BlockError> {
        let Transition { block, microblocks, ledger, changed, payouts, .. } =
            self.preview(elapsed, body, microblocks)?;
        assert_eq!(self.ledger.replay(&block, microblocks).unwrap().ledger.hash(), ledger.hash());
        let held = ledger.state().iter().map(|(_, account)| account.balance.0).sum::<u128>();
        let minted = if block.header.hands_over { self.ledger.settings().epoch_reward.0 } else { 0 };
        assert_eq!([held + ledger.epoch_state().pot.0, ledger.supply().0], [self.ledger.supply().0 + minted; 2]);
        assert_eq!(self.ledger.state().with(&changed).root(), block.header.state_root);
        (self.ledger, self.payouts) = (ledger, payouts);
        Ok(())
    }

    /// From a proposer that knows no later rules than the chain's.
    pub(crate) fn body(&self) -> FinalBody {
        FinalBody::empty(UNSIGNED, self.ledger.rules())
    }

    /// Adds an empty block.
    pub(crate) fn wait(&mut self, elapsed: Millis) {
        self.add(elapsed, self.body(), &[]).unwrap();
    }

    /// Adds an empty block by this proposer, who has waited for answers.
    pub(crate) fn witness(&mut self, turn: usize, elapsed: Millis) {
        self.turn = turn;
        self.add(elapsed, FinalBody { waited_for: self.ledger.height(), ..self.body() }, &[]).unwrap();
        assert_restores(&self.ledger);
    }

    /// Adds such blocks, half a second apart and by each proposer in turn.
    pub(crate) fn run_until(&mut self, is_done: impl Fn(&Ledger) -> bool) {
        let limit = self.ledger.height() + MAX_WAIT_BLOCKS;
        while !is_done(&self.ledger) {
            assert!(self.ledger.height() < limit, "not done in {MAX_WAIT_BLOCKS} blocks");
            self.witness(self.turn + 1, 500);
        }
    }

    /// Runs to the hand-over, and says whether it came in the first half of the epoch.
    pub(crate) fn hands_over_early(&mut self) -> bool {
        let (epoch, half) = (self.ledger.epoch(), self.ledger.timing().epoch_ms / 2);
        let began_at = self.ledger.epoch_state().terms[0].began_at;
        self.run_until(|ledger| ledger.epoch() > epoch);
        self.time() - began_at < half
    }

    pub(crate) fn time(&self) -> Millis {
        self.ledger.epoch_state().time
    }

    pub(crate) fn accuse(&mut self, elapsed: Millis, shards: &[u16]) {
        self.add(elapsed, FinalBody { accuses: shards.to_vec(), ..self.body() }, &[]).unwrap();
    }

    /// Records the real answers of these accused members.
    pub(crate) fn answer(&mut self, group: Group, members: &[MemberIndex]) {
        let committee = self.ledger.committees().all().find(|it| it.id().group == group).unwrap();
        let accused_at = self.ledger.accusation(committee.id()).unwrap().height;
        let statement = Statement::Answers { committee: committee.id(), accused_at };
        let share = |&at| (at, statement.sign(committee, signer_of(committee.member(at).unwrap())));
        let signatures = [(statement, members.iter().map(share).collect())].into();
        let block = self.propose(&[], &mut Shares { signatures, forgers: Vec::new() }).block;
        assert_eq!(self.ledger.check_signatures(&block, |_| false), Ok(()));
        self.add(1, block.body, &[]).unwrap();
    }

    /// Has two witnesses speak, which is enough in a directory of four.
    pub(crate) fn give_verdict(&mut self) {
        (0..2).for_each(|turn| self.witness(turn, 1));
    }

    /// After `elapsed`, merges an empty microblock of each of these shards, which shows these members.
    pub(crate) fn idle(&mut self, elapsed: Millis, shards: &[(u16, &[MemberIndex])]) {
        let make = |&(shard, members): &(u16, &[MemberIndex])| {
            let mut microblock = Microblock::clone(&self.microblock(shard, None, Delta::default()).unwrap());
            microblock.header.origin = attended_by(&self.ledger.committees().shards[usize::from(shard)], members);
            VerifiedMicroblock::trusted(microblock.into())
        };
        let merged: Vec<_> = shards.iter().map(make).collect();
        let microblocks = merged.iter().map(VerifiedMicroblock::id).collect();
        self.add(elapsed, FinalBody { microblocks, ..self.body() }, &merged).unwrap();
    }

    pub(crate) fn wait_for(&mut self, phase: EpochPhase) {
        let limit = self.ledger.height() + MAX_WAIT_BLOCKS;
        while self.phase() != phase {
            assert!(self.ledger.height() < limit, "no {phase:?} phase in {MAX_WAIT_BLOCKS} blocks");
            self.wait(2_000);
        }
    }

    pub(crate) fn finish_epoch(&mut self) {
        self.wait_for(EpochPhase::Announced);
        self.wait_for(EpochPhase::Settled);
    }

    pub(crate) fn record(&mut self, claims: Vec<Claim>) -> Result<(), BlockError> {
        self.add(1, FinalBody { claims, ..self.body() }, &[])
    }

    pub(crate) fn merge(&mut self, microblocks: &[VerifiedMicroblock]) -> Result<(), BlockError> {
        let ids = microblocks.iter().map(VerifiedMicroblock::id).collect();
        let directory = &self.ledger.committees().directory;
        let unendorsed = microblocks.iter().filter(|microblock| self.ledger.needs_endorsement(&microblock.header));
        let signers: Vec<_> = unendorsed.map(|it| (Statement::Endorses(it.id()), directory.bitmap([0, 1]))).collect();
        let attestations = Attestations { signature: signers.first().map(|_| UNSIGNED), signers };
        self.add(1, FinalBody { microblocks: ids, attestations, ..self.body() }, microblocks)
    }

    /// Real endorsements by these directory members.
    pub(crate) fn endorse(&self, microblocks: &[VerifiedMicroblock], members: &[MemberIndex]) -> Shares {
        let directory = &self.ledger.committees().directory;
        let sign = |statement: Statement| {
            let share = |&at| (at, statement.sign(directory, signer_of(directory.member(at).unwrap())));
            (statement, members.iter().map(share).collect())
        };
        Shares {
            signatures: microblocks.iter().map(|it| sign(Statement::Endorses(it.id()))).collect(),
            forgers: Vec::new(),
        }
    }

    pub(crate) fn propose(&self, chains: &[Vec<VerifiedMicroblock>], shares: &mut Shares) -> Transition {
        let (ledger, directory) = (&self.ledger, &self.ledger.committees().directory);
        let reveal = signer_of(&directory.members()[0]).sign(&ledger.reveal_digest());
        let body = FinalBody { reveal, ..self.body() };
        ledger.propose(Origin::default(), ledger.header().timestamp + 1, body, chains, shares).unwrap()
    }

    /// What a leader that knows `chains`, all endorsed, would merge.
    pub(crate) fn choose(&self, chains: &[Vec<VerifiedMicroblock>]) -> Vec<VerifiedMicroblock> {
        self.propose(chains, &mut self.endorse(&chains.concat(), &[0, 1])).microblocks
    }

    /// A signed claim for a miner's first `count` solutions.
    pub(crate) fn claim(&self, seed: u8, count: usize) -> Claim {
        let challenge = self.ledger.challenge().unwrap();
        let nonces = challenge.puzzle(&identity(seed)).scan(0..20_000, challenge.difficulty);
        let claim = challenge.claim(&Claimant { signal: challenge.rules, ..claimant(seed) }, nonces[..count].to_vec());
        Claim { binding: claim.binding.filter(|_| challenge.rules.binds_peer_ids()), ..claim }
    }

    /// A microblock that its whole shard certified, after `parent` or else after the last one merged.
    pub(crate) fn microblock(
        &self,
        shard: u16,
        parent: Option<&VerifiedMicroblock>,
        delta: Delta,
    ) -> Result<VerifiedMicroblock, MicroblockError> {
        let shards = &self.ledger.committees().shards;
        let committee = &shards[usize::from(shard)];
        let next = parent.map(|parent| (parent.header.height + 1, parent.id().hash));
        let (height, parent) = next.or(self.ledger.next_microblock(shard)).unwrap();
        let marks = vec![(); delta.debits.iter().map(|debit| (debit.new_nonce - debit.old_nonce) as usize).sum()];
        let select = |batch: &[()]| Selection { batch: Hash::ZERO, applied: Bitmap::of(batch.len(), 0..batch.len()) };
        let header = MicroHeader {
            epoch: self.ledger.epoch(),
            shard,
            height,
            parent,
            base: self.ledger.height(),
            origin: attended_by(committee, &committee.indices().collect::<Vec<_>>()),
            selections: marks.chunks(Batch::MAX_TRANSFERS).map(select).collect(),
            delta: delta.hash(),
            term: committee.id().term,
        };
        let certificate = certify(committee, height, sherd_consensus::Block::hash(&header), usize::MAX);
        VerifiedMicroblock::verify(Arc::new(Microblock { header, certificate, delta }), committee, shards.len())
    }

    /// A funded account of this shard.
    pub(crate) fn funded_account(&self, shard: u16) -> Address {
        let mut funded = self.ledger.genesis().accounts.iter().map(|account| account.address);
        funded.find(|address| address.shard(self.ledger.committees().shards.len()) == shard).unwrap()
    }
}
