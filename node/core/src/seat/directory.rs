//! A directory seat: proposing and judging final blocks.

use sherd_consensus::{Candidate, Certificate, Evidence, Record, Replica};
use sherd_directory::{EpochPhase, FinalBlock, FinalBody, Ledger, Transition};
use sherd_primitives::{Hash, Millis, PeerId, Signer};
use sherd_shard::VerifiedMicroblock;

use super::pacing::{Pacer, shards_have_had_turns};
use super::{Arrival, Decision, deliver, drain};
use crate::effects::Effects;
use crate::microblocks::Microblocks;
use crate::pending::Pending;
use crate::{Message, SeatStatus, Sender};

/// How far ahead of a voter's clock a timestamp may be (F4).
const CLOCK_TOLERANCE: Millis = 1_000;

/// What the directory decided.
pub(crate) enum Decided {
    /// A block that this member executed. `led` says that it made the certificate, and so must publish the block.
    Known { transition: Box<Transition>, certificate: Certificate, led: bool },
    /// A block that must be fetched from this peer.
    Unknown(PeerId),
}

pub(crate) struct DirectorySeat {
    replica: Replica<FinalBlock>,
    signer: Signer,
    /// The blocks approved at this height.
    executed: Vec<Transition>,
    pacer: Pacer,
    /// Certified microblocks whose deltas do not fit the ledger. Waiting for them would never end.
    unmergeable: Vec<Hash>,
}

impl DirectorySeat {
    pub(crate) fn new(ledger: &Ledger, signer: &Signer, saved: Option<Record<FinalBlock>>) -> Option<Self> {
        let timeout = ledger.genesis().timing.view_timeout_ms;
        let replica = Replica::new(ledger.committees().directory.clone(), signer.clone(), timeout, saved)?;
        Some(Self {
            replica,
            signer: signer.clone(),
            executed: Vec::new(),
            pacer: Pacer::new(timeout),
            unmergeable: Vec::new(),
        })
    }

    /// Starts on the block after `ledger`'s, whose certificate is `certificate`.
    pub(crate) fn enter(&mut self, now: Millis, ledger: &Ledger, certificate: &Certificate, microblocks: &Microblocks) {
        self.replica.enter(now, ledger.schedule(), Some(certificate.clone()));
        self.executed.clear();
        self.pacer.enter(now, ledger.header().transfers);
        self.unmergeable.clear();
        for (shard, _) in
            (0..).zip(&ledger.epoch_state().shards).filter(|(_, tip)| tip.merged_at < ledger.epoch_state().time)
        {
            let passed_over = microblocks.chain(ledger, shard).next();
            let invalid = passed_over.filter(|next| ledger.mergeable(std::slice::from_ref(next)).is_empty());
            self.unmergeable.extend(invalid.map(|next| next.id().hash));
        }
    }

    pub(crate) fn receive(
        &mut self,
        fx: &mut Effects,
        peer: PeerId,
        sender: Sender,
        message: &sherd_consensus::Message<FinalBlock>,
    ) -> Arrival {
        deliver(fx, &mut self.replica, peer, sender, message)
    }

    pub(crate) fn advance(
        &mut self,
        fx: &mut Effects,
        ledger: &Ledger,
        microblocks: &mut Microblocks,
        pending: &Pending,
        evidence: &mut Vec<Evidence>,
    ) -> Option<Decided> {
        if self.is_due(fx, ledger, microblocks) && fx.reaches_quorum(self.replica.committee()) {
            self.replica.expect_block(fx.now);
        }
        self.pacer.watch(fx.now, &self.replica);
        self.judge(fx, ledger, microblocks, pending);
        self.replica.tick(fx.now);
        if self.replica.must_propose() {
            self.propose(fx, ledger, microblocks, pending);
        }
        let Decision { block, certificate, from } = drain(fx, &mut self.replica, Message::Directory, evidence)?;
        Some(match self.executed.iter().position(|transition| transition.ledger.hash() == block) {
            Some(at) => {
                Decided::Known { transition: Box::new(self.executed.swap_remove(at)), certificate, led: from == fx.me }
            }
            None => Decided::Unknown(from),
        })
    }

    fn is_due(&mut self, fx: &mut Effects, ledger: &Ledger, microblocks: &Microblocks) -> bool {
        let (epoch_state, timing) = (ledger.epoch_state(), &ledger.genesis().timing);
        // E3: chain time moves only with blocks. They come faster while a window is open, so that it closes on time.
        let brisk = timing.idle_block_ms / 4;
        let idle = match epoch_state.phase {
            EpochPhase::Settled if ledger.height() == 0 => 0,
            EpochPhase::Settled => epoch_state.phase_time_left(timing).clamp(brisk, timing.idle_block_ms),
            _ => brisk,
        };
        let idle_at = self.pacer.entered_at() + idle;
        let runs: Vec<_> = self.runs(ledger, microblocks).map(Iterator::count).collect();
        if runs.iter().all(|&run| run == 0) {
            return fx.reached(idle_at);
        }
        let transfers: u32 = self.runs(ledger, microblocks).flatten().map(VerifiedMicroblock::transfers).sum();
        self.pacer.note_work(fx.now, Some(transfers as usize));
        // Blocks must stay less than two idle times apart, or chain time would fall behind (E3).
        let rested_at = self.pacer.rested_at(&self.replica).min(idle_at + idle / 2);
        (self.replica.leads() && shards_have_had_turns(&runs)) || fx.reached(rested_at)
    }

    /// What each shard has waiting.
    fn runs<'a>(
        &self,
        ledger: &Ledger,
        microblocks: &'a Microblocks,
    ) -> impl Iterator<Item = impl Iterator<Item = &'a VerifiedMicroblock>> {
        let mergeable = |next: &&VerifiedMicroblock| !self.unmergeable.contains(&next.id().hash);
        (0..ledger.epoch_state().shards.len() as u16)
            .map(move |shard| microblocks.chain(ledger, shard).take_while(mergeable))
    }

    fn propose(&mut self, fx: &mut Effects, ledger: &Ledger, microblocks: &Microblocks, pending: &Pending) {
        let chains: Vec<_> = self.runs(ledger, microblocks).map(|run| run.cloned().collect()).collect();
        let (claims, evidence) = pending.choose(ledger);
        let reveal = self.signer.sign(&ledger.reveal_digest());
        let body = FinalBody { reveal, microblocks: Vec::new(), claims, evidence };
        match ledger.propose(self.replica.origin(), fx.unix.max(ledger.header().timestamp + 1), body, &chains) {
            Ok(transition) => {
                self.replica.propose(fx.now, transition.block.clone());
                self.executed.push(transition);
            }
            Err(error) => tracing::error!("cannot make a final block: {error}"),
        }
    }

    fn judge(&mut self, fx: &mut Effects, ledger: &Ledger, microblocks: &mut Microblocks, pending: &Pending) {
        let Some(Candidate { block, hash, from, repeated }) = self.replica.candidate() else { return };
        if self.executed.iter().any(|transition| transition.ledger.hash() == *hash) {
            return self.replica.approve(fx.now);
        }
        // F4: a block that was prepared stays valid whatever this clock says. A new one waits for its time to come.
        let ahead = block.header.timestamp.saturating_sub(fx.unix + CLOCK_TOLERANCE);
        if !repeated && !fx.reached(fx.now.saturating_add(ahead)) {
            return;
        }
        let named = &block.body.microblocks;
        let Some(merged) = microblocks.get_all(named) else {
            let holder = self.replica.committee().members()[usize::from(*from)].identity.peer_id;
            return microblocks.want_named(fx, &named[..named.len().min(FinalBody::MAX_MICROBLOCKS)], holder);
        };
        let checked = ledger.replay(block, merged).and_then(|transition| {
            ledger.check_signatures(block, |claim| pending.has_checked(claim))?;
            Ok(transition)
        });
        match checked {
            Ok(transition) => {
                self.executed.push(transition);
                self.replica.approve(fx.now);
            }
            Err(error) => {
                tracing::warn!(height = block.header.height, "refused a proposed final block: {error}");
                self.replica.refuse();
            }
        }
    }

    pub(crate) fn status(&self) -> SeatStatus {
        super::status(&self.replica)
    }
}
