//! The directory's application: when a final block is due, and how one is built and judged.

mod accuser;
mod endorser;
mod shares;

use std::sync::Arc;

use sherd_consensus::{Candidate, Certificate, Certified, Height, Origin, Record, Replica};
use sherd_directory::{Claimant, EpochPhase, FinalBlock, FinalBody, Ledger, Statement, Transition};
use sherd_primitives::{Committee, CommitteeId, FastMap, Group, Hash, MemberIndex, Millis, PeerId, Signer};
use sherd_shard::pace::{self, RoundPace};
use sherd_shard::{Batch, MicroHeader, VerifiedMicroblock};

use self::accuser::Accuser;
pub(crate) use self::endorser::Endorsement;
use self::endorser::Endorser;
use self::shares::SharePool;
use super::application::{Application, Context, Due, Judgement, Round, Tip, Work};
use super::{Execution, pbft};
use crate::effects::{Effects, Internal, Wake, earliest};
use crate::job::JobResult;
use crate::{Archive, Message, Sender, StoreError};

/// How far ahead of a voter's clock a timestamp may be (F4).
pub(crate) const CLOCK_TOLERANCE: Millis = 1_000;
/// A microblock that this many final blocks have passed over may never fit the ledger, so it hurries no more of them.
const MAX_PASSES: u32 = 3;

pub(crate) struct DirectoryApp {
    committee: Arc<Committee>,
    me: MemberIndex,
    keys: Claimant,
    /// Each shard's next endorsed microblock when this height began, and at how many heights in a row it has been so.
    waiting: Vec<Option<(Hash, u32)>>,
    /// The height that each shard's leader has last said it proposed, since this height began.
    expected: Vec<Height>,
    /// One for each shard.
    endorsers: Vec<Endorser>,
    accuser: Accuser,
    pool: SharePool,
}

/// A valid final block.
pub(crate) struct ValidBlock {
    transition: Transition,
    /// Whose attestations were found forged while it was built.
    forgers: Vec<(CommitteeId, MemberIndex)>,
}

impl DirectoryApp {
    /// `None` if these keys have no seat in the directory.
    pub(crate) fn new(ledger: &Ledger, keys: &Claimant) -> Option<Self> {
        let (committee, shards) = (ledger.committees().directory.clone(), &ledger.committees().shards);
        Some(Self {
            me: committee.index_of(&keys.identity.key)?,
            committee,
            keys: keys.clone(),
            waiting: vec![None; shards.len()],
            expected: vec![0; shards.len()],
            endorsers: shards.iter().map(|shard| Endorser::new(shard.id())).collect(),
            accuser: Accuser::default(),
            pool: SharePool::default(),
        })
    }

    /// Takes what members of this epoch's committees send to the directory outside its consensus.
    pub(crate) fn on_message(&mut self, cx: &mut Context, peer: PeerId, sender: Sender, message: &Message) {
        let committees = cx.ledger.committees();
        let Some(committee) = committees.get(sender.committee).filter(|committee| sender.is(peer, committee)) else {
            return;
        };
        let members = committee.members().len();
        match (message, sender.committee.group) {
            (&Message::Proposing(_, height), Group::Shard(shard)) => self.expected[usize::from(shard)] = height,
            (Message::Proposed(_, header), Group::Shard(shard))
                if header.committee() == sender.committee && header.is_bounded(members) =>
            {
                self.expected[usize::from(shard)] = header.height;
                self.endorsers[usize::from(shard)].on_proposed(cx, sender.member, peer, header);
            }
            (Message::Body(_, batch), Group::Shard(shard)) => {
                self.endorsers[usize::from(shard)].on_body(
                    cx.fx.now,
                    sender.member,
                    batch,
                    members,
                    committees.shards.len(),
                );
            }
            (Message::Attest(_, statement, signature), _)
                if statement.committee(cx.ledger).is_some_and(|signers| signers.id() == sender.committee) =>
            {
                self.pool.insert(cx.ledger, sender, *statement, *signature);
            }
            _ => {}
        }
    }

    pub(crate) fn on_overdue(&mut self, ledger: &Ledger, shard: CommitteeId) {
        self.accuser.on_overdue(ledger, shard);
    }

    pub(crate) fn on_fetched(&mut self, now: Millis, peer: PeerId, batches: &FastMap<Hash, Batch>) {
        self.endorsers.iter_mut().for_each(|endorser| endorser.on_fetched(now, peer, batches));
    }

    pub(crate) fn on_endorsement(&mut self, fx: &mut Effects, endorsement: Endorsement) {
        if endorsement.epoch == self.committee.id().epoch {
            self.endorsers[usize::from(endorsement.id.shard)].on_checked(fx, endorsement);
        }
    }

    pub(crate) fn on_checked_by_seat(&mut self, cx: &Context, header: MicroHeader) {
        if cx.ledger.committees().serves(header.committee()) && cx.ledger.needs_endorsement(&header) {
            self.endorsers[usize::from(header.shard)].on_checked_by_seat(cx.fx.now, header);
        }
    }

    /// As much of a shard's chain as seems to be endorsed.
    fn endorsed<'a>(&'a self, cx: &'a Context, shard: u16) -> impl Iterator<Item = &'a VerifiedMicroblock> {
        cx.microblocks.chain(cx.ledger, shard).take_while(|next| cx.ledger.is_endorsed(next, &self.pool.shares))
    }
}

/// E3: chain time moves only with blocks. They come faster while a window is open, so that it closes on time, and
/// while an accusation is.
fn idle_time(ledger: &Ledger, is_urgent: bool) -> Millis {
    let (state, timing) = (ledger.epoch_state(), ledger.timing());
    let brisk = timing.idle_block_ms / 4;
    match state.phase {
        EpochPhase::Settled if ledger.height() == 0 => 0,
        EpochPhase::Settled if !is_urgent => state.phase_time_left(timing).clamp(brisk, timing.idle_block_ms),
        _ => brisk,
    }
}

impl Application for DirectoryApp {
    type Block = FinalBlock;
    type Ordering = Replica<FinalBlock>;
    type Executed = ValidBlock;

    fn start(
        &self,
        cx: &Context,
        signer: Signer,
        saved: Option<Archive>,
    ) -> Result<Option<Self::Ordering>, StoreError> {
        pbft::start(cx, &self.committee, signer, saved)
    }

    fn save(&self, fx: &mut Effects, record: &Record<FinalBlock>) {
        pbft::save(fx, &self.committee, record);
    }

    fn follow(&mut self, cx: &mut Context, height: Height) -> Option<Tip<Self>> {
        if height > cx.ledger.height() {
            return None;
        }
        self.pool.follow(cx.ledger);
        self.accuser.follow(cx.fx.now, cx.ledger);
        for (endorser, shard) in self.endorsers.iter_mut().zip(&cx.ledger.committees().shards) {
            endorser.follow(cx.fx.now, cx.ledger, shard.id(), &cx.tip.block.body.microblocks);
        }
        let passed = (0..).zip(&self.waiting).map(|(shard, waiting)| {
            let next = self.endorsed(cx, shard).next()?.id().hash;
            let passes = waiting.filter(|(hash, _)| *hash == next).map_or(0, |(_, passes)| passes);
            Some((next, MAX_PASSES.min(passes + 1)))
        });
        self.waiting = passed.collect();
        self.expected.fill(0);
        Some((cx.ledger.schedule(), Some(cx.tip.certificate.clone())))
    }

    fn catch_up(&self, cx: &mut Context, peer: PeerId) {
        cx.blocks.hint(cx.fx, peer);
    }

    fn due(&mut self, cx: &mut Context, pace: &mut RoundPace, leads: bool) -> Option<Due> {
        let (mut is_ready, mut is_expected, mut has_work) = (false, false, false);
        let (mut transfers, mut gas) = (0, 0);
        for ((shard, waiting), expected) in (0..).zip(&self.waiting).zip(&self.expected) {
            // Other members may hold endorsements that this one lacks.
            has_work |= cx.microblocks.chain(cx.ledger, shard).next().is_some();
            transfers += cx.microblocks.chain(cx.ledger, shard).map(|it| it.transfers() as usize).sum::<usize>();
            gas += self.endorsed(cx, shard).map(VerifiedMicroblock::gas).sum::<u64>();
            match self.endorsed(cx, shard).next() {
                Some(next) => is_ready |= *waiting != Some((next.id().hash, MAX_PASSES)),
                None => is_expected |= cx.ledger.next_microblock(shard).is_some_and(|(next, _)| next == *expected),
            }
        }
        // X7: the leader runs the calls, and then the others do.
        let execution_time = 2 * pace::execution_time(gas.min(FinalBody::MAX_GAS));
        let idle = idle_time(cx.ledger, self.accuser.is_urgent(leads));
        let idle_at = pace.entered_at() + idle;
        let at = if is_ready { pace.final_block_at(cx.fx.now, is_expected).min(idle_at) } else { idle_at };
        Some(Due { at, has_work, transfers, execution_time })
    }

    fn build(&mut self, cx: &mut Context, origin: impl FnOnce() -> Origin) -> Option<Work<Self>> {
        let (ledger, signer, signal, origin) =
            (cx.ledger.clone(), self.keys.signer.clone(), self.keys.signal, origin());
        let mut shares = self.pool.shares.clone();
        let chain = |shard| self.endorsed(cx, shard).cloned().collect();
        let chains: Vec<Vec<VerifiedMicroblock>> = (0..self.waiting.len() as u16).map(chain).collect();
        let (claims, evidence, approvals) = cx.pending.choose(&ledger);
        let (accuses, waited_for) = (self.accuser.accuses(), self.accuser.waited_for());
        let timestamp = cx.fx.unix.max(ledger.header().timestamp + 1);
        Some(Box::new(move || {
            let empty = FinalBody::empty(signer.sign(&ledger.reveal_digest()), signal);
            let body = FinalBody { claims, evidence, approvals, accuses, waited_for, ..empty };
            let transition =
                ledger.propose(origin, timestamp, body, &chains, &mut shares).map_err(|error| error.to_string())?;
            Ok(ValidBlock { transition, forgers: shares.forgers })
        }))
    }

    fn judge(&mut self, cx: &mut Context, candidate: &Candidate<FinalBlock>, holder: PeerId) -> Judgement<Self> {
        let FinalBlock { header, body } = &candidate.block;
        // F4: a block that was prepared stays valid whatever this clock says. A new one waits for its time to come.
        let ahead = header.timestamp.saturating_sub(cx.fx.unix + CLOCK_TOLERANCE);
        if ahead > 0 && !candidate.repeated {
            return Judgement::Wait(Some(cx.fx.now.saturating_add(ahead)));
        }
        if body.microblocks.len() > FinalBody::MAX_MICROBLOCKS {
            return Judgement::Invalid("it merges too many microblocks");
        }
        let Some(merged) = cx.microblocks.get_all(&body.microblocks) else {
            cx.microblocks.want_named(cx.fx, &body.microblocks, holder);
            return Judgement::Wait(None);
        };
        let (ledger, block) = (cx.ledger.clone(), candidate.block.clone());
        let claims = body.claims.iter().take(FinalBody::MAX_CLAIMS);
        let checked: Vec<_> = claims.filter(|claim| cx.pending.has_checked(claim)).cloned().collect();
        Judgement::Execute(Box::new(move || {
            let transition = ledger.replay(&block, merged).map_err(|error| error.to_string())?;
            ledger.check_signatures(&block, |claim| checked.contains(claim)).map_err(|error| error.to_string())?;
            Ok(ValidBlock { transition, forgers: Vec::new() })
        }))
    }

    fn on_executed(&mut self, cx: &mut Context, ValidBlock { forgers, .. }: &ValidBlock) {
        for &(committee, member) in forgers {
            self.pool.remove_forger(cx.ledger, committee, member);
            if let Some(forger) = cx.ledger.committees().get(committee).and_then(|it| it.member(member)) {
                cx.fx.penalize(forger.identity.peer_id, "forged an attestation");
            }
        }
    }

    fn upkeep(&mut self, cx: &mut Context, round: Round) -> Wake {
        let sender = Sender { committee: self.committee.id(), member: self.me };
        let mut wake = self.accuser.advance(cx.fx, cx.ledger, &self.pool.shares);
        for (shard, endorser) in (0..).zip(&mut self.endorsers) {
            let (endorsed, next) = endorser.advance(cx, shard, self.me, &self.pool.shares, round.pace);
            for statement in endorsed.into_iter().map(Statement::Endorses) {
                // V2: an endorser can serve the bodies, after a power cut too.
                cx.fx.sync();
                let signature = statement.sign(&self.committee, &self.keys.signer);
                cx.fx.send(self.committee.peers(), Message::Attest(sender, statement, signature));
            }
            wake = earliest([wake, next]);
        }
        wake
    }

    fn block(executed: &ValidBlock) -> &FinalBlock {
        &executed.transition.block
    }

    fn message(&self, sender: Sender, message: sherd_consensus::Message<FinalBlock>) -> Message {
        Message::Directory(sender, message)
    }

    fn job_result(execution: Execution<Self>) -> JobResult {
        JobResult::FinalBlock(execution)
    }

    fn decided(
        &self,
        _: &mut Effects,
        ValidBlock { transition, .. }: ValidBlock,
        certificate: Certificate,
        led: bool,
    ) -> Internal {
        let block = Arc::new(Certified { block: transition.block.clone(), certificate });
        Internal::FinalBlockDecided { transition: Box::new(transition), block, led }
    }
}
