//! A shard's application: when a microblock is due, and how one is built and judged (S6, S7), from the pool that
//! `batches.rs` fills.

mod batches;
mod check_queue;
mod vouching;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sherd_consensus::{Block, Candidate, Certificate, Height, Origin, Record, Replica};
use sherd_directory::Ledger;
use sherd_primitives::{BlsKey, Committee, Hash, MemberIndex, Millis, PeerId, Signer};
use sherd_shard::pace::{GasPace, RoundPace};
use sherd_shard::{
    Batch, BatchPool, Delta, MicroHeader, Microblock, Objection, Parking, Selection, ShardChain, VerifiedMicroblock,
};

use self::check_queue::CheckQueue;
pub(crate) use self::check_queue::CheckedBatches;
use self::vouching::Vouching;
use super::application::{Application, Context, Due, Judgement, Round, Tip, Work};
use super::{Execution, pbft};
use crate::effects::{Effects, Internal, Wake, earliest};
use crate::fetch::Fetch;
use crate::job::JobResult;
use crate::{Archive, Message, Request, Sender, StoreError};

pub(crate) struct ShardApp {
    shard: u16,
    committee: Arc<Committee>,
    me: MemberIndex,
    chain: ShardChain,
    pool: BatchPool,
    parking: Parking,
    checks: CheckQueue,
    vouching: Vouching,
    /// Whether anything in the pool could apply, without calls and with them, once that has been worked out.
    runnable: [Option<bool>; 2],
    /// The last microblock's height and certificate.
    parent: Option<(Height, Certificate)>,
    /// What the proposal names, while it waits for some of those batches.
    awaited: Vec<Selection>,
    /// The last proposal whose endorsers this member has sent its part.
    shown: Option<Hash>,
    /// Batches to fetch, and the member that named them.
    wanted: (Vec<Hash>, MemberIndex),
    fetch: Fetch,
    /// When to tell others of batches, and the directory of microblocks, that they seem to have missed.
    remind_at: Millis,
    merged_at: Millis,
    gas: GasPace,
    /// When this member saw each unmerged height certified, and the shard's unmerged gas then.
    certified_at: BTreeMap<Height, (Millis, u64)>,
}

impl ShardApp {
    /// `None` if `key` has no seat in that shard.
    pub(crate) fn new(now: Millis, ledger: &Ledger, shard: u16, key: &BlsKey) -> Option<Self> {
        let committee = ledger.committees().shards.get(usize::from(shard))?.clone();
        Some(Self {
            shard,
            me: committee.index_of(key)?,
            committee,
            chain: ledger.shard_chain(shard)?,
            pool: BatchPool::default(),
            parking: Parking::default(),
            checks: CheckQueue::default(),
            vouching: Vouching::new(ledger, shard, key),
            runnable: [None; 2],
            parent: None,
            awaited: Vec::new(),
            shown: None,
            wanted: (Vec::new(), 0),
            fetch: Fetch::default(),
            remind_at: now,
            merged_at: now,
            gas: GasPace::default(),
            certified_at: BTreeMap::new(),
        })
    }

    /// Moves onto the state after a final block of the same epoch, which merged `merged`.
    pub(crate) fn on_final_block(&mut self, now: Millis, ledger: &Ledger, merged: &[VerifiedMicroblock]) {
        let shard = self.shard;
        for microblock in merged.iter().filter(|microblock| microblock.header.shard == shard) {
            self.merged_at = now;
            if let Some((since, unmerged)) = self.certified_at.remove(&microblock.header.height) {
                self.gas.note_merge(now, since, unmerged);
            }
            microblock.delta.debits.iter().for_each(|debit| self.parking.settle(debit.address, debit.new_nonce));
            self.note_certified(microblock);
        }
        self.chain = ledger.shard_chain(shard).expect("an epoch keeps its shards");
        self.runnable = [None; 2];
    }

    /// How many checked transfers wait for a microblock.
    pub(crate) fn pending(&self) -> usize {
        self.pool.pending()
    }

    fn sender(&self) -> Sender {
        Sender { committee: self.committee.id(), member: self.me }
    }

    fn note_certified(&mut self, microblock: &VerifiedMicroblock) {
        if self.parent.as_ref().is_none_or(|(height, ..)| *height < microblock.header.height) {
            self.pool.retire(&microblock.header.selections);
            self.checks.skip_applied(&microblock.header.selections);
            self.parent = Some((microblock.header.height, microblock.certificate.clone()));
        }
    }

    /// Members' windows differ, so calls are work for all but the leader only when no others wait for a merge.
    fn is_runnable(&mut self, now: Millis, ledger: &Ledger, leads: bool) -> bool {
        let unmerged = self.chain.unmerged_gas();
        let with_calls = if leads { self.gas.room(now, unmerged) > 0 } else { unmerged == 0 };
        *self.runnable[usize::from(with_calls)]
            .get_or_insert_with(|| self.pool.has_runnable(&self.chain.accounts(ledger), with_calls))
    }

    /// V3: on first seeing a proposal, each owner sends the endorsers its batches, and the proposer the header.
    fn send_to_endorsers(&mut self, cx: &mut Context, header: &MicroHeader, hash: Hash) {
        if self.shown.replace(hash) == Some(hash)
            || header.committee() != self.committee.id()
            || !header.is_bounded(self.committee.members().len())
            || !cx.ledger.needs_endorsement(header)
        {
            return;
        }
        let (groups, directory) = (cx.endorsers(self.shard, header.height), &cx.ledger.committees().directory);
        let endorsers = groups[0].iter().filter_map(|&member| directory.member(member)).map(|member| member.identity);
        // Those with a seat in this shard check it all anyway.
        let peers: Vec<_> =
            endorsers.filter(|it| self.committee.index_of(&it.key).is_none()).map(|it| it.peer_id).collect();
        if header.origin.proposer == self.me {
            cx.fx.send(peers.clone(), Message::Proposed(self.sender(), Box::new(header.clone())));
            let leader = directory.member(cx.ledger.epoch_state().directory.leader(directory, 0));
            let unaware = leader.map(|it| it.identity.peer_id).filter(|peer| !peers.contains(peer));
            cx.fx.send(unaware, Message::Proposing(self.sender(), header.height));
        }
        let named: BTreeSet<_> = header.selections.iter().map(|selection| selection.batch).collect();
        for batch in named.iter().filter(|_| !peers.is_empty()).filter_map(|digest| self.pool.get_from(digest, self.me))
        {
            cx.fx.send(peers.clone(), Message::Body(self.sender(), Batch::pack(&batch.transfers)));
        }
    }

    fn fetch_batches(&mut self, cx: &mut Context) -> Wake {
        // This node is among the members asked, since its disk has batches from before a restart.
        if let Some(peer) = self.fetch.poll(cx.fx, |_| self.committee.peers().collect()) {
            cx.fx.ask(peer, Request::Batches(self.committee.id().epoch, self.wanted.0.clone()));
            if self.fetch.attempts() > 2 && self.awaited.is_empty() {
                self.want(cx.fx, [], 0, peer);
            }
        }
        self.fetch.due()
    }

    /// Makes up for lost messages. In a healthy shard none of these waits runs out.
    fn remind(&mut self, cx: &mut Context, round: &Round) -> Wake {
        let (fx, patience) = (&mut *cx.fx, cx.ledger.timing().view_timeout_ms / 2);
        let unproposed = self.chain.has_room() && !round.has_block && self.is_runnable(fx.now, cx.ledger, false);
        let stuck_since = round.pace.entered_at().max(self.pool.oldest_arrival()) + round.pace.slow_round();
        let offer_at = unproposed.then(|| self.remind_at.max(stuck_since + patience));
        let announce_at =
            (!self.chain.unmerged().is_empty()).then(|| self.remind_at.max(self.merged_at + 2 * patience));
        if fx.is_due(offer_at) {
            let digests = self.pool.digests().take(MicroHeader::MAX_BATCHES).collect();
            fx.send(self.others(fx), Message::Offer(self.sender(), digests));
        }
        if fx.is_due(announce_at) {
            let directory = &cx.ledger.committees().directory;
            let turn = (fx.now / patience) as usize + usize::from(self.me);
            let ahead = Message::Ahead(self.committee.id(), self.chain.schedule().height());
            fx.send(directory.peers().nth(turn % directory.members().len()), ahead);
        }
        let next = earliest([offer_at, announce_at]);
        if fx.is_due(next) {
            self.remind_at = fx.now + patience;
        }
        next.map(|time| time.max(self.remind_at))
    }
}

impl Application for ShardApp {
    type Block = MicroHeader;
    type Ordering = Replica<MicroHeader>;
    type Executed = (MicroHeader, Delta);

    fn start(
        &self,
        cx: &Context,
        signer: Signer,
        saved: Option<Archive>,
    ) -> Result<Option<Self::Ordering>, StoreError> {
        pbft::start(cx, &self.committee, signer, saved)
    }

    fn save(&self, fx: &mut Effects, record: &Record<MicroHeader>) {
        pbft::save(fx, &self.committee, record);
    }

    fn follow(&mut self, cx: &mut Context, height: Height) -> Option<Tip<Self>> {
        while let Some(next) = cx.microblocks.child(self.shard, (self.chain.schedule().height(), self.chain.tip())) {
            self.note_certified(next);
            self.chain.push(next.clone());
            self.certified_at.entry(next.header.height).or_insert((cx.fx.now, self.chain.unmerged_gas()));
        }
        let next_height = self.chain.schedule().height();
        if next_height == height {
            return None;
        }
        if self.chain.unmerged().len() <= 1 {
            self.merged_at = cx.fx.now;
        }
        self.runnable = [None; 2];
        self.awaited.clear();
        self.wanted.0.clear();
        self.fetch.clear();
        let parent = self.parent.as_ref().filter(|(parent, ..)| parent + 1 == next_height);
        Some((self.chain.schedule().clone(), parent.map(|(_, certificate)| certificate.clone())))
    }

    fn catch_up(&self, cx: &mut Context, peer: PeerId) {
        cx.microblocks.want(cx.fx, self.shard, peer);
    }

    fn due(&mut self, cx: &mut Context, pace: &mut RoundPace, leads: bool) -> Option<Due> {
        let (now, ledger) = (cx.fx.now, cx.ledger);
        self.pool.sweep(now, &self.chain.accounts(ledger));
        // A term's first microblock comes at once, to show that the shard works. So does an accused shard's (R2).
        let is_doubted = self.chain.schedule().parent().is_none()
            || (self.chain.unmerged().is_empty() && ledger.accusation(self.committee.id()).is_some());
        let idle_at = pace.entered_at() + if is_doubted { 0 } else { ledger.timing().idle_microblock_ms() };
        let has_work = self.is_runnable(now, ledger, leads);
        let work_at = has_work.then(|| pace.microblock_at(now, self.pool.pending(), self.checks.waiting()));
        let at = work_at.map_or(idle_at, |at| at.min(idle_at));
        let transfers = if has_work { self.pool.pending() + self.checks.waiting() } else { 0 };
        self.chain.has_room().then_some(Due { at, has_work, transfers, execution_time: 0 })
    }

    fn build(&mut self, cx: &mut Context, origin: impl FnOnce() -> Origin) -> Option<Work<Self>> {
        self.chain.can_build(cx.ledger.height()).then(|| -> Work<Self> {
            let (chain, pool, ledger, origin) = (self.chain.clone(), self.pool.snapshot(), cx.ledger.clone(), origin());
            let gas = self.gas.room(cx.fx.now, self.chain.unmerged_gas());
            Box::new(move || Ok(chain.build(origin, &pool, gas, &ledger)))
        })
    }

    fn judge(&mut self, cx: &mut Context, candidate: &Candidate<MicroHeader>, holder: PeerId) -> Judgement<Self> {
        let header = &candidate.block;
        self.awaited.clear();
        self.send_to_endorsers(cx, header, candidate.hash);
        match self.chain.gather(header, &self.pool, cx.ledger.height()) {
            Ok(batches) => {
                let (chain, header, ledger) = (self.chain.clone(), header.clone(), cx.ledger.clone());
                return Judgement::Execute(Box::new(move || {
                    let delta = chain.judge(&header, &batches, &ledger)?;
                    Ok((header, delta))
                }));
            }
            Err(Objection::Invalid(why)) => return Judgement::Invalid(why),
            Err(Objection::Behind) => cx.blocks.hint(cx.fx, holder),
            Err(Objection::Missing(digests)) => {
                self.awaited.clone_from(&header.selections);
                self.want(cx.fx, digests, candidate.from, holder);
            }
        }
        Judgement::Wait(None)
    }

    fn on_executed(&mut self, cx: &mut Context, (header, _): &Self::Executed) {
        self.send_to_endorsers(cx, header, header.hash());
        cx.fx.tell(Internal::MicroblockChecked(Box::new(header.clone())));
    }

    fn upkeep(&mut self, cx: &mut Context, round: Round) -> Wake {
        if !round.has_candidate {
            self.awaited.clear();
        }
        let (now, committee) = (cx.fx.now, &self.committee);
        let step_in_at =
            self.checks.review(|standby| self.vouching.judge(now, committee, round.pace, &self.awaited, standby));
        self.checks.start_jobs(cx.fx, cx.ledger, committee.id(), &self.awaited);
        earliest([step_in_at, self.fetch_batches(cx), self.remind(cx, &round)])
    }

    fn block((header, _): &Self::Executed) -> &MicroHeader {
        header
    }

    fn message(&self, sender: Sender, message: sherd_consensus::Message<MicroHeader>) -> Message {
        Message::Shard(sender, message)
    }

    fn job_result(execution: Execution<Self>) -> JobResult {
        JobResult::Microblock(execution)
    }

    fn decided(
        &self,
        _: &mut Effects,
        (header, delta): Self::Executed,
        certificate: Certificate,
        led: bool,
    ) -> Internal {
        Internal::MicroblockDecided { microblock: Arc::new(Microblock { header, certificate, delta }), led }
    }
}
