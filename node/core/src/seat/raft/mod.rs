//! The application of a Raft network's members (O3): the leader makes a microblock and the final block around it in one
//! job, as soon as there is work and the last block is applied.

mod forwards;
mod log;
mod watchers;

use std::sync::Arc;

use sherd_consensus::raft::{self, Change, Position, Raft, Saved};
use sherd_consensus::{Candidate, Certificate, Certified, Height, Ordering, Origin, View};
use sherd_directory::{Approval, Claimant, FinalBody, Ledger, Transition};
use sherd_primitives::{Committee, Hash, MemberIndex, Millis, PeerId, RulesVersion, Signer};
use sherd_shard::pace::{GasPace, RoundPace};
use sherd_shard::{Batch, BatchPool, CheckedBatch, Microblock, Parking, PoolSnapshot, ShardChain, VerifiedMicroblock};

pub(crate) use self::forwards::CheckedForwards;
use self::forwards::Forwards;
pub use self::log::LoggedBlock;
pub(crate) use self::log::next_logged_block;
use self::watchers::Watchers;
use super::application::{Application, Context, Due, Judgement, Round, Tip, Work};
use super::{Arrival, Execution, Seat};
use crate::effects::{Effects, Internal, Leader, Wake};
use crate::job::JobResult;
use crate::{Archive, Message, Sender, StoreError};

/// The most transfers that the leader holds.
const POOL_TRANSFERS: usize = 262_144;
/// The most bytes of batches in one block, which with all its parts must fit one message.
const BLOCK_BATCH_BYTES: usize = 8 << 20;

pub(crate) struct RaftApp {
    committee: Arc<Committee>,
    me: MemberIndex,
    keys: Claimant,
    /// The latest rules that each member has said it knows (U2).
    signals: Vec<RulesVersion>,
    from_members: Forwards,
    from_others: Forwards,
    pool: BatchPool,
    parking: Parking,
    /// Whether anything in the pool could apply, once that has been worked out.
    runnable: Option<bool>,
    /// The last block executed, and its microblock.
    executed: Option<(Hash, Arc<Microblock>)>,
    gas: GasPace,
    /// When this member began to build the next block.
    built_at: Option<Millis>,
    watchers: Watchers,
    /// The last term in which this member told its watchers that it leads.
    announced: Option<View>,
}

fn chain(ledger: &Ledger) -> ShardChain {
    ledger.shard_chain(0).expect("every epoch has a range")
}

impl RaftApp {
    /// `None` if these keys are no member's.
    pub(crate) fn new(ledger: &Ledger, keys: &Claimant) -> Option<Self> {
        let committee = ledger.committees().directory.clone();
        let (me, mut signals) =
            (committee.index_of(&keys.identity.key)?, vec![ledger.rules(); committee.members().len()]);
        signals[usize::from(me)] = keys.signal;
        let (from_members, from_others, pool, parking, runnable, executed, watchers, announced) = Default::default();
        let keys = keys.clone();
        Some(Self {
            committee,
            me,
            keys,
            signals,
            from_members,
            from_others,
            pool,
            parking,
            runnable,
            executed,
            gas: GasPace::default(),
            built_at: None,
            watchers,
            announced,
        })
    }

    /// How many checked transfers wait for a block.
    pub(crate) fn pending(&self) -> usize {
        self.pool.pending()
    }

    pub(crate) fn on_checked(&mut self, fx: &mut Effects, ledger: &Ledger, checked: CheckedForwards) {
        if checked.from_members { &mut self.from_members } else { &mut self.from_others }.on_checked();
        let mut forwarded = Vec::new();
        for (peer, transfers) in checked.batches {
            transfers.map_or_else(|| fx.penalize(peer, "sent a forged transfer"), |them| forwarded.extend(them));
        }
        fx.counters.checked += if checked.from_members { 0 } else { forwarded.len() as u64 };
        let transfers = self.pool.screen(fx.now, forwarded, &mut self.parking, &chain(ledger).accounts(ledger));
        for part in Batch::split(&transfers) {
            let batch = CheckedBatch { digest: Batch::pack(part).digest(), transfers: part.to_vec() };
            self.pool.insert(fx.now, batch, self.me);
            self.runnable = self.runnable.filter(|&runnable| runnable);
        }
    }

    fn sender(&self) -> Sender {
        Sender { committee: self.committee.id(), member: self.me }
    }

    /// U2: the latest rules that this member and a majority know.
    fn signal(&self) -> RulesVersion {
        let mut signals = self.signals.clone();
        signals.sort_unstable();
        signals[(signals.len() - 1) / 2].min(self.keys.signal)
    }

    /// O5: approvals wait while the members that their change would leave have no majority that this one reaches.
    fn approvals(cx: &Context) -> Vec<Approval> {
        let is_workable = |it: &Approval| cx.ledger.check_reach(&it.change, |peer| cx.fx.reaches(peer)).is_ok();
        cx.pending.choose(cx.ledger).2.into_iter().filter(is_workable).collect()
    }
}

/// Makes the block after `ledger` from `body` and what applies of `pool`, with calls that declare up to `gas`.
fn build(
    ledger: &Ledger,
    pool: &PoolSnapshot,
    gas: u64,
    origin: Origin,
    timestamp: u64,
    body: FinalBody,
) -> Result<(LoggedBlock, Transition), String> {
    let (header, delta) = chain(ledger).build(origin.clone(), pool, gas, ledger);
    let named = header.selections.iter().filter_map(|selection| pool.batch(&selection.batch));
    let batches = named.map(|batch| Batch::pack(&batch.transfers)).collect();
    let microblock = Microblock { header, certificate: Certificate::blank(), delta };
    let microblock = (!microblock.header.selections.is_empty()).then(|| Arc::new(microblock));
    let merged: Vec<_> = microblock.clone().map(VerifiedMicroblock::trusted).into_iter().collect();
    let body = FinalBody { microblocks: merged.iter().map(VerifiedMicroblock::id).collect(), ..body };
    let transition = ledger.extend(origin, timestamp, body, merged).map_err(|error| error.to_string())?;
    let changes = transition.carried_changes();
    Ok((LoggedBlock { block: Arc::new(transition.block.clone()), microblock, changes, batches }, transition))
}

impl Application for RaftApp {
    type Block = LoggedBlock;
    type Ordering = Raft<LoggedBlock>;
    type Executed = (LoggedBlock, Transition);

    fn start(
        &self,
        cx: &Context,
        signer: Signer,
        saved: Option<Archive>,
    ) -> Result<Option<Self::Ordering>, StoreError> {
        let (epoch, timeout) = (self.committee.id().epoch, cx.ledger.timing().view_timeout_ms);
        let tip = log::position_of(&cx.tip.block, epoch);
        let saved = saved.map(|archive| log::load(archive, epoch, tip)).transpose()?;
        let saved = saved.unwrap_or(Saved { vote: Default::default(), entries: Vec::new() });
        Ok(Raft::new(self.committee.clone(), signer, timeout, tip, saved))
    }

    fn save(&self, fx: &mut Effects, changes: &Vec<Change<LoggedBlock>>) {
        log::save(fx, self.committee.id().epoch, changes);
    }

    fn follow(&mut self, cx: &mut Context, height: Height) -> Option<Tip<Self>> {
        if height > cx.ledger.height() {
            return None;
        }
        let built_at = self.built_at.take().filter(|_| cx.ledger.header().origin.proposer == self.me);
        if let Some((_, microblock)) = self.executed.take().filter(|(hash, _)| *hash == cx.ledger.hash()) {
            if let Some(since) = built_at {
                self.gas.note_merge(cx.fx.now, since, microblock.delta.gas());
            }
            self.pool.retire(&microblock.header.selections);
            microblock.delta.debits.iter().for_each(|debit| self.parking.settle(debit.address, debit.new_nonce));
        }
        self.runnable = None;
        Some((cx.ledger.height(), log::position_of(&cx.tip.block, self.committee.id().epoch)))
    }

    fn catch_up(&self, cx: &mut Context, peer: PeerId) {
        cx.blocks.prefer(cx.fx, peer);
    }

    /// O5: with nothing to record, no block is ever due.
    fn due(&mut self, cx: &mut Context, _: &mut RoundPace, leads: bool) -> Option<Due> {
        let (ledger, chain) = (cx.ledger, chain(cx.ledger));
        self.pool.sweep(cx.fx.now, &chain.accounts(ledger));
        let has_work = leads
            && (*self.runnable.get_or_insert_with(|| self.pool.has_runnable(&chain.accounts(ledger), true))
                || !Self::approvals(cx).is_empty()
                || ledger.ends_early(ledger.epoch_state())
                || self.signal() > ledger.rules());
        has_work.then_some(Due { at: cx.fx.now, has_work, transfers: 0, execution_time: 0 })
    }

    fn build(&mut self, cx: &mut Context, position: impl FnOnce() -> Position) -> Option<Work<Self>> {
        let (ledger, pool) = (cx.ledger.clone(), self.pool.snapshot().within(BLOCK_BATCH_BYTES));
        let (signer, signal, origin) = (self.keys.signer.clone(), self.signal(), Origin::of(self.me));
        let (approvals, position) = (Self::approvals(cx), Some(position()));
        let timestamp = cx.fx.unix.max(ledger.header().timestamp + 1);
        // X7: plain transfers wait while a block's calls run.
        let gas = self.gas.room(cx.fx.now, 0);
        self.built_at = Some(cx.fx.now);
        Some(Box::new(move || {
            let empty = FinalBody::empty(signer.sign(&ledger.reveal_digest()), signal);
            build(&ledger, &pool, gas, origin, timestamp, FinalBody { approvals, position, ..empty })
        }))
    }

    /// The block is committed, so this only applies it. X5: its calls run only for their receipts.
    fn judge(&mut self, cx: &mut Context, candidate: &Candidate<LoggedBlock>, _: PeerId) -> Judgement<Self> {
        let (ledger, logged) = (cx.ledger.clone(), candidate.block.clone());
        let changes =
            logged.changes.clone().filter(|_| !cx.lookup && !cx.entry.awaits_a_call(logged.microblock.as_deref()));
        Judgement::Execute(Box::new(move || {
            let merged: Result<_, _> =
                logged.microblock.iter().map(|it| ledger.verify_named(it.clone(), None)).collect();
            let merged = merged.map_err(|error| error.to_string())?;
            let transition = ledger.follow(&logged.block, merged, changes).map_err(|error| error.to_string())?;
            Ok((logged, transition))
        }))
    }

    fn on_executed(&mut self, _: &mut Context, (logged, transition): &Self::Executed) {
        self.executed = logged.microblock.clone().map(|microblock| (transition.ledger.hash(), microblock));
    }

    fn upkeep(&mut self, cx: &mut Context, _: Round) -> Wake {
        if self.pool.load(self.me) < POOL_TRANSFERS {
            self.from_members.advance(cx.fx, cx.ledger, true);
            self.from_others.advance(cx.fx, cx.ledger, false);
        }
        None
    }

    fn block((logged, _): &Self::Executed) -> &LoggedBlock {
        logged
    }

    fn message(&self, sender: Sender, message: raft::Message<LoggedBlock>) -> Message {
        Message::Raft(sender, self.keys.signal, message)
    }

    fn job_result(execution: Execution<Self>) -> JobResult {
        JobResult::LoggedBlock(execution)
    }

    /// The leader sends its watchers the whole block, which is too large for gossip.
    fn decided(
        &self,
        fx: &mut Effects,
        (logged, transition): Self::Executed,
        certificate: Certificate,
        led: bool,
    ) -> Internal {
        if led {
            let committed = Certified { block: logged, certificate: certificate.clone() };
            fx.send(self.watchers.peers(fx.now), Message::Committed(self.sender(), committed));
        }
        let block = Arc::new(Certified { block: transition.block.clone(), certificate });
        Internal::FinalBlockDecided { transition: Box::new(transition), block, led: false }
    }
}

impl Seat<RaftApp> {
    /// Takes a message of this epoch.
    pub(crate) fn on_message(&mut self, cx: &mut Context, peer: PeerId, message: &Message) -> Arrival {
        match message {
            Message::Raft(sender, signal, message) => {
                if sender.is(peer, self.committee()) {
                    self.app.signals[usize::from(sender.member)] = *signal;
                }
                return self.receive(cx, peer, *sender, message);
            }
            // An entry node sends everything again when it hears of a new leader.
            Message::Forward { batch, .. } if self.ordering.leads() => {
                let is_member = self.committee().peers().any(|member| member == peer);
                if is_member { &mut self.app.from_members } else { &mut self.app.from_others }.push(
                    cx.fx,
                    peer,
                    batch.clone(),
                );
            }
            Message::Watch(_) => {
                self.app.watchers.renew(cx.fx.now, peer);
                self.announce(cx.fx, vec![peer]);
            }
            _ => {}
        }
        Arrival::Handled
    }

    fn announce(&self, fx: &mut Effects, watchers: Vec<PeerId>) {
        if self.ordering.leads() {
            fx.send(watchers, Message::Leading(self.app.sender(), self.ordering.view(), self.ordering.height()));
        }
    }

    /// The leader, if one is known. When that has just become this member, it tells its watchers.
    pub(crate) fn announce_leader(&mut self, fx: &mut Effects) -> Option<Leader> {
        let term = self.ordering.view();
        if self.ordering.leads() && self.app.announced.replace(term) != Some(term) {
            self.announce(fx, self.app.watchers.peers(fx.now));
        }
        Some(Leader { epoch: self.committee().id().epoch, term, peer: self.leader()? })
    }

    /// Has another member take over if this one leads, and says whether one will.
    pub(crate) fn transfer_leadership(&mut self, fx: &Effects) -> bool {
        let committee = &self.app.committee;
        self.ordering
            .transfer_leadership(|at| committee.member(at).is_some_and(|member| fx.reaches(&member.identity.peer_id)))
    }
}
