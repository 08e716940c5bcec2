//! A shard seat: proposing and judging microblocks (S6, S7), from the pool that `batches.rs` fills.

mod batches;

use std::sync::Arc;

use sherd_consensus::{Block, Candidate, Certificate, Evidence, Height, Record, Replica};
use sherd_directory::Ledger;
use sherd_primitives::{Committee, Hash, MemberIndex, Millis, PeerId, Signer};
use sherd_shard::{BatchPool, Delta, MicroHeader, Microblock, Objection, ShardChain, VerifiedMicroblock};

use super::intake::Intake;
use super::pacing::{AMPLE_BLOCK, Pacer};
use super::{Arrival, Decision, deliver, drain, sender};
use crate::effects::Effects;
use crate::fetch::Fetch;
use crate::microblocks::Microblocks;
use crate::{Action, Gossip, Message, Request, SeatStatus, Sender};

pub(crate) struct ShardSeat {
    shard: u16,
    committee: Arc<Committee>,
    replica: Replica<MicroHeader>,
    chain: ShardChain,
    pool: BatchPool,
    intake: Intake,
    /// Whether anything in the pool could apply, once that has been worked out.
    runnable: Option<bool>,
    /// The microblocks approved at this height.
    executed: Vec<(MicroHeader, Delta)>,
    pacer: Pacer,
    /// The last microblock's height, size and certificate.
    parent: Option<(Height, u32, Certificate)>,
    /// Batches to fetch, and the member that named them.
    wanted: (Vec<Hash>, MemberIndex),
    fetch: Fetch,
    /// When to tell others of batches, and the directory of microblocks, that they seem to have missed.
    remind_at: Millis,
    merged_at: Millis,
}

impl ShardSeat {
    pub(crate) fn new(
        now: Millis,
        ledger: &Ledger,
        shard: u16,
        signer: &Signer,
        saved: Option<Record<MicroHeader>>,
    ) -> Option<Self> {
        let committee = ledger.committees().shards.get(usize::from(shard))?.clone();
        let timeout = ledger.genesis().timing.view_timeout_ms;
        Some(Self {
            shard,
            replica: Replica::new(committee.clone(), signer.clone(), timeout, saved)?,
            committee,
            chain: ledger.shard_chain(shard)?,
            pool: BatchPool::default(),
            intake: Intake::default(),
            runnable: None,
            executed: Vec::new(),
            pacer: Pacer::new(timeout),
            parent: None,
            wanted: (Vec::new(), 0),
            fetch: Fetch::default(),
            remind_at: now,
            merged_at: now,
        })
    }

    pub(crate) fn committee(&self) -> &Committee {
        &self.committee
    }

    pub(crate) fn receive(
        &mut self,
        fx: &mut Effects,
        peer: PeerId,
        sender: Sender,
        message: &sherd_consensus::Message<MicroHeader>,
    ) -> Arrival {
        deliver(fx, &mut self.replica, peer, sender, message)
    }

    /// Moves onto the state after a final block of the same epoch, which merged `merged`.
    pub(crate) fn on_final_block(&mut self, now: Millis, ledger: &Ledger, merged: &[VerifiedMicroblock]) {
        let shard = self.shard;
        for microblock in merged.iter().filter(|microblock| microblock.header.shard == shard) {
            self.merged_at = now;
            self.note_certified(microblock);
        }
        if let Some(chain) = ledger.shard_chain(self.shard) {
            self.chain = chain;
        }
        self.runnable = None;
    }

    fn note_certified(&mut self, microblock: &VerifiedMicroblock) {
        if self.parent.as_ref().is_none_or(|(height, ..)| *height < microblock.header.height) {
            self.pool.retire(&microblock.header.selections);
            self.intake.skip_applied(&microblock.header.selections);
            self.parent = Some((microblock.header.height, microblock.transfers(), microblock.certificate.clone()));
        }
    }

    /// Extends the chain with the certified microblocks at hand, and moves the replica to its tip.
    pub(crate) fn follow(&mut self, now: Millis, microblocks: &Microblocks) {
        while let Some(next) = microblocks.child(self.shard, (self.chain.schedule().height(), self.chain.tip())) {
            self.note_certified(next);
            self.chain.push(next.clone());
        }
        let height = self.chain.schedule().height();
        if self.replica.height() != height {
            let parent = self.parent.as_ref().filter(|(parent, ..)| parent + 1 == height);
            self.replica.enter(now, self.chain.schedule().clone(), parent.map(|(.., certificate)| certificate.clone()));
            if self.chain.unmerged().len() <= 1 {
                self.merged_at = now;
            }
            self.pacer.enter(now, self.parent.as_ref().map_or(0, |(_, transfers, _)| *transfers));
            self.runnable = None;
            self.executed.clear();
            self.wanted.0.clear();
            self.fetch.clear();
        }
    }

    /// Returns a peer that is further along the final chain, if a proposal shows one.
    pub(crate) fn advance(
        &mut self,
        fx: &mut Effects,
        ledger: &Ledger,
        microblocks: &mut Microblocks,
        evidence: &mut Vec<Evidence>,
    ) -> Option<PeerId> {
        self.pool.sweep(fx.now, self.chain.accounts(|address| ledger.account(address)));
        let waiting = self.pool.pending() + self.intake.waiting();
        self.pacer.note_work(fx.now, (waiting > 0).then_some(waiting));
        if self.is_due(fx, ledger) && fx.reaches_quorum(&self.committee) {
            self.replica.expect_block(fx.now);
        }
        self.pacer.watch(fx.now, &self.replica);
        let ahead = self.judge(fx, ledger);
        self.intake.advance(fx, &self.committee, &self.pacer, Self::awaited(&self.replica));
        self.replica.tick(fx.now);
        if self.replica.must_propose() && self.chain.has_room() {
            let (header, delta) =
                self.chain.build(self.replica.origin(), &self.pool, ledger.height(), |address| ledger.account(address));
            self.executed.push((header.clone(), delta));
            self.replica.propose(fx.now, header);
        }
        self.repair(fx, ledger);
        if let Some(decision) = drain(fx, &mut self.replica, Message::Shard, evidence) {
            self.conclude(fx, microblocks, decision);
        }
        ahead
    }

    fn is_runnable(&mut self, ledger: &Ledger) -> bool {
        *self
            .runnable
            .get_or_insert_with(|| self.pool.has_runnable(self.chain.accounts(|address| ledger.account(address))))
    }

    fn is_due(&mut self, fx: &mut Effects, ledger: &Ledger) -> bool {
        // An epoch's first microblock comes at once, to show that the shard works.
        let idle = if self.replica.height() == 1 { 0 } else { ledger.genesis().timing.idle_microblock_ms() };
        let idle_at = self.pacer.entered_at() + idle;
        let due_at = if self.is_runnable(ledger) { idle_at.min(self.gathered_at()) } else { idle_at };
        self.chain.has_room() && fx.reached(due_at)
    }

    /// S7: when the pool has waited long enough for more.
    fn gathered_at(&self) -> Millis {
        let rested_at = self.pacer.rested_at(&self.replica);
        if self.pool.pending() >= AMPLE_BLOCK {
            0
        } else if !self.replica.leads() {
            rested_at
        } else if self.intake.is_checking() {
            self.pacer.patient_until(self.pool.oldest_arrival())
        } else {
            // The end of a burst does not wait out a rest that was meant to gather more.
            self.intake.lull_at().map_or(rested_at, |lull_at| rested_at.min(lull_at))
        }
    }

    fn judge(&mut self, fx: &mut Effects, ledger: &Ledger) -> Option<PeerId> {
        let Candidate { block: header, from, .. } = self.replica.candidate()?;
        if self.executed.iter().any(|(executed, _)| executed == header) {
            self.replica.approve(fx.now);
            return None;
        }
        let (from, holder) = (*from, self.committee.members()[usize::from(*from)].identity.peer_id);
        match self.chain.judge(header, &self.pool, ledger.height(), |address| ledger.account(address)) {
            Ok(delta) => {
                self.executed.push((header.clone(), delta));
                self.replica.approve(fx.now);
            }
            Err(Objection::Behind) => return Some(holder),
            Err(Objection::Missing(digests)) => self.want(fx, digests, from, holder),
            Err(Objection::Invalid(why)) => {
                tracing::warn!(shard = self.shard, height = header.height, "refused a proposed microblock: {why}");
                self.replica.refuse();
            }
        }
        None
    }

    fn conclude(
        &mut self,
        fx: &mut Effects,
        microblocks: &mut Microblocks,
        Decision { block, certificate, from }: Decision,
    ) {
        let Some(at) = self.executed.iter().position(|(header, _)| header.hash() == block) else {
            return microblocks.want(fx, self.shard, from);
        };
        let (header, delta) = self.executed.swap_remove(at);
        let microblock = Arc::new(Microblock { header, certificate, delta });
        if from == fx.me {
            fx.act(Action::Publish(Gossip::Microblock(microblock.clone())));
        }
        microblocks.insert(fx, VerifiedMicroblock::trusted(microblock));
    }

    /// Makes up for lost messages. In a healthy shard none of these waits runs out.
    fn repair(&mut self, fx: &mut Effects, ledger: &Ledger) {
        let epoch = self.committee.id().epoch;
        // This node is among the members asked, since its disk has batches from before a restart.
        if let Some(peer) = self.fetch.poll(fx, |_| self.committee.peers().collect()) {
            fx.ask(peer, Request::Batches(epoch, self.wanted.0.clone()));
            if self.fetch.attempts() > 2 && self.replica.candidate().is_none() {
                self.want(fx, [], 0, peer);
            }
        }
        let patience = ledger.genesis().timing.view_timeout_ms / 2;
        let unproposed = self.chain.has_room() && self.executed.is_empty() && self.is_runnable(ledger);
        let stuck_since = self.pacer.entered_at().max(self.pool.oldest_arrival()) + self.pacer.longest_rest();
        let offer = unproposed && fx.reached(self.remind_at.max(stuck_since + patience));
        let announce =
            !self.chain.unmerged().is_empty() && fx.reached(self.remind_at.max(self.merged_at + 2 * patience));
        if offer {
            fx.send(
                self.others(fx),
                Message::Offer(sender(&self.replica), self.pool.digests().take(MicroHeader::MAX_BATCHES).collect()),
            );
        }
        if announce {
            let directory = &ledger.committees().directory;
            let turn = (fx.now / patience) as usize + usize::from(self.replica.me());
            fx.send(
                directory.peers().nth(turn % directory.members().len()),
                Message::Ahead(self.committee.id(), self.replica.height()),
            );
        }
        if offer || announce {
            self.remind_at = fx.now + patience;
            fx.reached(self.remind_at);
        }
    }

    pub(crate) fn height(&self) -> Height {
        self.replica.height()
    }

    pub(crate) fn pending(&self) -> usize {
        self.pool.pending()
    }

    pub(crate) fn status(&self) -> SeatStatus {
        super::status(&self.replica)
    }
}
