//! The checks that every run must pass. The referee sees what nodes save and what honest ones send, and nothing else.

mod fault_budget;
mod paths;
mod reference;
mod serial;
mod votes;

use std::collections::BTreeMap;
use std::sync::Arc;

use sherd_consensus::{Block, Certificate, Certified, Height, Phase};
use sherd_contracts::Receipt;
use sherd_core::{Archive, Location, Table, Write};
use sherd_directory::{FinalBlock, Genesis, Ledger, Payout, Recovery, Transition};
use sherd_primitives::{
    Address, Committee, CommitteeId, Crypto, FastMap, FastSet, Hash, Identity, MemberIndex, Transfer, codec,
};
use sherd_shard::{Batch, MicroHeader, Rejection, VerifiedMicroblock};

use self::fault_budget::FaultBudget;
pub use self::paths::Paths;
use self::reference::ReferenceLedger;
use self::votes::Votes;
use crate::{HostId, Packet};

/// A way to fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    /// Two blocks are final at one height, or a shard that is not captured certified rivals.
    Fork,
    /// A node accepted a certificate that is forged, or whose votes decide nothing.
    ThinCertificate,
    /// An honest key voted for two blocks in one view and phase.
    DoubleVote,
    /// An honest key voted below a view that it had reported, or hid a vote that may have decided a block.
    BrokenReport,
    /// An honest key voted against a block that earlier votes had decided.
    AbandonedCommit,
    /// A final transfer is not signed by its sender.
    Forgery,
    /// The chain differs from a plain ledger that applies its transfers and runs its calls one by one.
    Books,
    /// Accounts and the pot do not add up to the supply.
    Supply,
    /// A seat names a node that did not win it.
    Impersonation,
    /// An honest member was found absent, though it was up and no link had a fault.
    Eviction,
    /// An honest node penalized another.
    Blame,
    /// A message does not decode, or is too large for its lane.
    Transport,
    /// The network did not finish its work in time.
    Stall,
    /// A node keeps asking to be woken at once.
    Spin,
    /// A node stopped or could not start, with a good disk and no checkpoint.
    Stopped,
    /// A node panicked.
    Panic,
}

type CheckResult = Result<(), (Check, String)>;

/// A transfer that a host accepted.
pub(crate) struct Acceptance {
    pub(crate) transfer: Transfer,
    pub(crate) entry: HostId,
}

/// The canonical chain, and the checks of every node against it.
pub struct Referee {
    ledger: Ledger,
    blocks: Vec<FinalBlock>,
    payouts: Vec<(u64, Payout)>,
    committees: FastMap<CommitteeId, Arc<Committee>>,
    certified: FastMap<(CommitteeId, Height), Hash>,
    /// The certificates that have been checked, since every node stores the same few.
    checked: FastSet<Hash>,
    captured: FastSet<CommitteeId>,
    batches: FastMap<Hash, Batch>,
    reference: ReferenceLedger,
    votes: Votes,
    paths: Paths,
    budget: FaultBudget,
    accepted: BTreeMap<Address, BTreeMap<u64, Vec<Acceptance>>>,
    refusals: Vec<(Hash, Rejection)>,
    /// Every host's.
    identities: Vec<Identity>,
    /// The members that every accuser can reach in time.
    pub(crate) reachable: Vec<Identity>,
    failures: BTreeMap<Check, String>,
}

impl Referee {
    pub(crate) fn new(genesis: Arc<Genesis>, crypto: Arc<dyn Crypto>) -> Self {
        let founding = Ledger::found(genesis, crypto);
        let mut referee = Self {
            reference: ReferenceLedger::new(founding.ledger.genesis()),
            ledger: founding.ledger,
            blocks: vec![founding.block],
            payouts: Vec::new(),
            committees: FastMap::default(),
            certified: FastMap::default(),
            checked: FastSet::default(),
            captured: FastSet::default(),
            batches: FastMap::default(),
            votes: Votes::default(),
            paths: Paths::default(),
            budget: FaultBudget::default(),
            accepted: BTreeMap::new(),
            refusals: Vec::new(),
            identities: Vec::new(),
            reachable: Vec::new(),
            failures: BTreeMap::new(),
        };
        referee.seat_committees();
        referee
    }

    /// The state after the latest final block.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Every final block, by height.
    pub fn blocks(&self) -> &[FinalBlock] {
        &self.blocks
    }

    /// Every reward, with the epoch that earned it.
    pub fn payouts(&self) -> &[(u64, Payout)] {
        &self.payouts
    }

    /// Where a transfer became final.
    pub fn location(&self, id: &Hash) -> Option<Location> {
        self.reference.location(id)
    }

    /// The contracts that users deployed, oldest first.
    pub fn deployed(&self) -> &[Address] {
        &self.reference.deployed
    }

    /// Whether this is a final transfer's receipt. A plain one has none.
    pub(crate) fn has_receipt(&self, id: &Hash, receipt: Option<&Receipt>) -> bool {
        self.reference.has_receipt(id, receipt)
    }

    /// Every transfer that a node refused, and why.
    pub fn refusals(&self) -> &[(Hash, Rejection)] {
        &self.refusals
    }

    /// How often nodes have taken each of the slower or rarer paths.
    pub fn paths(&self) -> Paths {
        self.paths
    }

    /// The first failure of each kind. Empty in a good run.
    pub fn failures(&self) -> &BTreeMap<Check, String> {
        &self.failures
    }

    pub(crate) fn fail(&mut self, check: Check, what: String) {
        self.failures.entry(check).or_insert_with(|| {
            tracing::error!("{check:?}: {what}");
            what
        });
    }

    fn note(&mut self, result: CheckResult) {
        result.unwrap_or_else(|(check, what)| self.fail(check, what));
    }

    /// Whether [`Referee::on_saved`] needs this write.
    pub(crate) fn reads(write: &Write) -> bool {
        matches!(write, Write::Put(Table::Blocks | Table::MicroHeaders | Table::Batches, ..))
    }

    /// Notes the batches among writes that a disk may keep.
    pub(crate) fn keep_batches(&mut self, writes: &[Write]) {
        for write in writes {
            if let Write::Put(Table::Batches, _, bytes) = write {
                let batch = Batch(bytes.clone());
                self.batches.entry(batch.digest()).or_insert(batch);
            }
        }
    }

    /// Even a liar's node is unmodified, so what any of them stores as final must agree.
    pub(crate) fn on_saved(&mut self, host: HostId, archive: Archive, writes: &[Write]) {
        self.keep_batches(writes);
        // A lone Raft member that is killed during a sync may keep blocks that nobody has seen.
        let unseen = (self.blocks.len() as Height..).map_while(|height| archive.block(height).expect("the disk reads"));
        unseen.for_each(|block| self.on_block(host, archive, &block));
        for write in writes {
            match write {
                Write::Put(Table::Blocks, _, bytes) => {
                    self.on_block(host, archive, &codec::decode(bytes).expect("a node stores what it can read"));
                }
                Write::Put(Table::MicroHeaders, _, bytes) => {
                    let Certified::<MicroHeader> { block, certificate } =
                        codec::decode(bytes).expect("a node stores what it can read");
                    self.on_certified(host, block.committee(), block.height, block.hash(), &certificate);
                }
                _ => {}
            }
        }
    }

    fn on_certified(&mut self, host: HostId, id: CommitteeId, height: Height, block: Hash, certificate: &Certificate) {
        let is_sound = |committee: &Committee| {
            [Phase::Prepare, Phase::Commit].into_iter().any(|phase| {
                let (ballot, votes) = (certificate.ballot(height, phase, block), &certificate.votes);
                votes::decides(committee, ballot, votes.signers.iter().map(|at| at as MemberIndex))
                    && committee.verify_quorum(&[(ballot.digest(committee), &votes.signers)], &votes.signature).is_ok()
            })
        };
        // O4: one Raft member's signature is enough.
        let needs_check = !self.ledger.consensus().has_log()
            && self.checked.insert(Hash::of("simulator/checked", &(block, certificate)));
        if needs_check && self.committees.get(&id).is_some_and(|committee| !is_sound(committee)) {
            self.fail(Check::ThinCertificate, format!("host {host} took one for height {height} of {id:?}"));
        }
        if *self.certified.entry((id, height)).or_insert(block) != block && !self.captured.contains(&id) {
            self.fail(Check::Fork, format!("host {host} has a rival block at height {height} of {id:?}"));
        }
    }

    fn on_block(&mut self, host: HostId, archive: Archive, Certified { block, certificate }: &Certified<FinalBlock>) {
        let header = &block.header;
        // R6: the operators vouch for a restart, and for the block that it adopts.
        let is_recovered = self.ledger.recovery().block_after(header.height.saturating_sub(1)).is_some();
        if header.height > 0 && !is_recovered {
            let directory = CommitteeId::directory(header.epoch);
            self.on_certified(host, directory, header.height, header.hash(), certificate);
        }
        match self.blocks.get(header.height as usize) {
            Some(known) if known == block => {}
            None if header.parent == self.ledger.hash() => self.extend(archive, block),
            _ => self.fail(Check::Fork, format!("host {host} has a rival final block at height {}", header.height)),
        }
    }

    fn extend(&mut self, archive: Archive, block: &FinalBlock) {
        let stored = archive.full_block(block.header.height).ok().flatten().expect("a block is stored with its parts");
        let microblocks = stored.microblocks.into_iter().map(VerifiedMicroblock::trusted).collect();
        let transition = match self.ledger.replay(block, microblocks) {
            Ok(transition) => transition,
            Err(error) => return self.fail(Check::Books, format!("block {}: {error}", block.header.height)),
        };
        let result = self.reference.apply(&self.ledger, &transition, &self.batches);
        self.note(result);
        self.check_replacements(&transition);
        self.payouts.extend(transition.payouts.iter().map(|payout| (block.header.epoch, *payout)));
        self.blocks.push(transition.block);
        self.ledger = transition.ledger;
        self.seat_committees();
        if block.header.hands_over {
            self.audit();
            self.check_identities();
        }
    }

    fn seat_committees(&mut self) {
        let (committees, known) = (self.ledger.committees(), self.committees.len());
        if !self.committees.contains_key(&committees.directory.id()) {
            self.budget.admit_all(&self.ledger);
        }
        self.committees.extend(committees.all().map(|committee| (committee.id(), committee.clone())));
        if self.committees.len() > known {
            self.captured.extend(self.budget.run_by_one_liar(&self.ledger));
            self.captured.extend(self.budget.overrun(&self.ledger));
        }
    }

    /// R2, R3.
    fn check_replacements(&mut self, Transition { ledger, microblocks, .. }: &Transition) {
        let is_evicted = |member: &&Identity| self.trusts(member) && ledger.epoch_state().absent.contains(&member.key);
        if let Some(member) = self.reachable.iter().find(is_evicted) {
            let host = self.identities.iter().position(|identity| identity == member);
            self.fail(Check::Eviction, format!("block {} finds host {host:?} absent", ledger.height()));
        }
        if microblocks.iter().any(|microblock| self.ledger.committees().get(microblock.header.committee()).is_none()) {
            self.fail(Check::Fork, format!("block {} merges a microblock of a term that has ended", ledger.height()));
        }
    }

    /// R6: the canonical chain is the one that the operators vouch for.
    pub(crate) fn follow(&mut self, recovery: Recovery) {
        self.ledger = self.ledger.clone().following(recovery).expect("the recovery undoes no final block");
    }

    /// Lets a host leave for good, with the transfers that only it holds, if the directory can do without it.
    pub(crate) fn admit_departure(&mut self, host: HostId) -> bool {
        let is_admitted = self.budget.admit_departure(self.identities[host], &self.ledger);
        for by_nonce in self.accepted.values_mut().filter(|_| is_admitted) {
            by_nonce.values_mut().for_each(|accepted| accepted.retain(|acceptance| acceptance.entry != host));
            by_nonce.retain(|_, accepted| !accepted.is_empty());
        }
        is_admitted
    }

    pub(crate) fn introduce(&mut self, identity: Identity) {
        self.identities.push(identity);
    }

    /// E2. A seat that was won under the first rules may name anyone, and stay in the directory for long.
    fn check_identities(&mut self) {
        let members = self.ledger.committees().all().flat_map(|committee| committee.members());
        let impostor = members.map(|member| member.identity).find(|identity| !self.identities.contains(identity));
        if let Some(impostor) = impostor.filter(|_| self.ledger.genesis().first_rules().binds_peer_ids()) {
            self.fail(Check::Impersonation, format!("a seat names {} with another key", impostor.peer_id));
        }
    }

    /// Compares every account, and counts every coin.
    pub(crate) fn audit(&mut self) {
        self.note(self.reference.compare_all(&self.ledger));
        self.note(reference::count_coins(&self.ledger));
    }

    pub(crate) fn on_sent(&mut self, host: HostId, identity: &Identity, packet: &Packet) {
        self.paths.count(packet);
        let committee = packet.committee().filter(|id| !self.captured.contains(id));
        let Some((committee, pbft)) = committee.and_then(|id| self.committees.get(&id)).zip(packet.pbft()) else {
            return;
        };
        // After a fork, a node may sit in a committee that the canonical chain does not give it.
        let Some(member) = committee.index_of(&identity.key) else { return };
        if let Err((check, what)) = self.votes.record(committee, member, pbft)
            && !self.budget.is_liar(identity)
        {
            self.fail(check, format!("host {host} in {:?} {what}", committee.id()));
        }
    }

    pub(crate) fn on_answer(&mut self, entry: HostId, transfer: Transfer, answer: Result<(), Rejection>) {
        match answer {
            Ok(()) => {
                let by_nonce = self.accepted.entry(transfer.sender()).or_default();
                by_nonce.entry(transfer.nonce()).or_default().push(Acceptance { transfer, entry });
            }
            Err(rejection) => self.refusals.push((transfer.id(), rejection)),
        }
    }

    /// A sender's first nonce that is neither spent nor accepted by any node.
    pub(crate) fn next_free_nonce(&self, sender: &Address) -> u64 {
        let is_free = |nonce: &u64| self.accepted.get(sender).is_none_or(|by_nonce| !by_nonce.contains_key(nonce));
        (self.reference.account(sender).nonce..).find(is_free).expect("nonces do not run out")
    }

    /// An accepted transfer that has its sender's next nonce and is funded, and so should not be waiting.
    ///
    /// An entry node rightly drops one whose turn came before the funds did, so that one counts only while it `is_held`.
    pub(crate) fn overdue(&self, is_held: impl Fn(&Acceptance) -> bool) -> Option<&Acceptance> {
        self.accepted.iter().find_map(|(sender, by_nonce)| {
            let account = self.reference.account(sender);
            let mut funded = by_nonce.get(&account.nonce)?.iter().filter(|it| it.transfer.cost() <= account.balance);
            funded.find(|acceptance| self.reference.was_always_funded(&acceptance.transfer) || is_held(acceptance))
        })
    }

    /// Whether an entry node had reason to drop a transfer that then became final through another.
    pub(crate) fn was_once_unfunded(&self, id: &Hash) -> bool {
        self.reference.once_unfunded.contains(id)
    }

    /// The accepted transfers whose nonces are spent, by them or by rivals.
    pub(crate) fn spent_acceptances(&self) -> impl Iterator<Item = &Acceptance> {
        self.accepted
            .iter()
            .flat_map(|(sender, by_nonce)| by_nonce.range(..self.reference.account(sender).nonce))
            .flat_map(|(_, accepted)| accepted)
    }

    pub(crate) fn add_liar(&mut self, liar: Identity) {
        self.budget.add_liar(liar, &self.ledger);
        self.captured.extend(self.budget.run_by_one_liar(&self.ledger));
    }

    pub(crate) fn distrust(&mut self, identity: Identity) {
        self.budget.distrust(identity);
    }

    pub(crate) fn mark_captured(&mut self, shard: CommitteeId) {
        self.captured.insert(shard);
    }

    pub(crate) fn trusts(&self, identity: &Identity) -> bool {
        self.budget.trusts(identity)
    }

    /// Whether a host is a liar that may tamper with this packet.
    pub(crate) fn may_lie(&self, identity: &Identity, packet: &Packet) -> bool {
        self.budget.allows(identity, packet.committee().map_or(self.ledger.epoch(), |committee| committee.epoch))
    }
}

/// C1, worked out here so that a slip in the nodes' own arithmetic shows.
fn is_quorum(committee: &Committee, members: impl IntoIterator<Item = MemberIndex>) -> bool {
    3 * committee.weigh(members) > 2 * committee.weight()
}
