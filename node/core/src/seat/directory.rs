//! The directory's application: when a final block is due, and how one is built and judged.

use std::sync::Arc;

use sherd_consensus::{Candidate, Certificate, Certified, Height, Origin};
use sherd_directory::{EpochPhase, FinalBlock, FinalBody, Ledger, Transition};
use sherd_primitives::{Committee, Hash, Millis, PeerId, RulesVersion, Signer};
use sherd_shard::VerifiedMicroblock;
use sherd_shard::pace::RoundPace;

use super::Execution;
use super::application::{Application, Context, Due, Judgement, NextHeight, Work};
use crate::effects::Internal;
use crate::job::JobResult;
use crate::{Message, Sender};

/// How far ahead of a voter's clock a timestamp may be (F4).
const CLOCK_TOLERANCE: Millis = 1_000;
/// A microblock that this many final blocks have passed over may never fit the ledger, so it hurries no more of them.
const MAX_PASSES: u32 = 3;

pub(crate) struct DirectoryApp {
    committee: Arc<Committee>,
    signer: Signer,
    known_rules: RulesVersion,
    /// Each shard's next microblock when this height began, and at how many heights in a row it has been so.
    waiting: Vec<Option<(Hash, u32)>>,
}

impl DirectoryApp {
    pub(crate) fn new(ledger: &Ledger, signer: &Signer, known_rules: RulesVersion) -> Self {
        let committees = ledger.committees();
        let waiting = vec![None; committees.shards.len()];
        Self { committee: committees.directory.clone(), signer: signer.clone(), known_rules, waiting }
    }
}

/// E3: chain time moves only with blocks. They come faster while a window is open, so that it closes on time.
fn idle_time(ledger: &Ledger) -> Millis {
    let (state, timing) = (ledger.epoch_state(), &ledger.genesis().timing);
    let brisk = timing.idle_block_ms / 4;
    match state.phase {
        EpochPhase::Settled if ledger.height() == 0 => 0,
        EpochPhase::Settled => state.phase_time_left(timing).clamp(brisk, timing.idle_block_ms),
        _ => brisk,
    }
}

impl Application for DirectoryApp {
    type Block = FinalBlock;
    type Executed = Transition;

    fn committee(&self) -> &Arc<Committee> {
        &self.committee
    }

    fn follow(&mut self, cx: &mut Context, height: Height) -> Option<NextHeight> {
        if height > cx.ledger.height() {
            return None;
        }
        for (shard, waiting) in (0..).zip(&mut self.waiting) {
            let next = cx.microblocks.chain(cx.ledger, shard).next().map(|next| next.id().hash);
            let passes = waiting.filter(|(hash, _)| Some(*hash) == next).map_or(0, |(_, passes)| passes);
            *waiting = next.map(|hash| (hash, MAX_PASSES.min(passes + 1)));
        }
        Some(NextHeight {
            schedule: cx.ledger.schedule(),
            parent_certificate: Some(cx.certificate.clone()),
            parent_transfers: cx.ledger.header().transfers,
        })
    }

    fn catch_up(&self, cx: &mut Context, peer: PeerId) {
        cx.blocks.hint(cx.fx, peer);
    }

    fn due(&mut self, cx: &mut Context, pace: &mut RoundPace, leads: bool) -> Option<Due> {
        let (mut runs, mut transfers, mut has_work) = (Vec::new(), 0, false);
        for (shard, waiting) in (0..).zip(&self.waiting) {
            let chain = cx.microblocks.chain(cx.ledger, shard).inspect(|_| has_work = true);
            let run = chain.take_while(|next| *waiting != Some((next.id().hash, MAX_PASSES)));
            runs.push(run.inspect(|next| transfers += next.transfers() as usize).count());
        }
        let idle = idle_time(cx.ledger);
        let idle_at = pace.entered_at() + idle;
        if runs.iter().all(|&run| run == 0) {
            return Some(Due { at: idle_at, has_work });
        }
        pace.note_work(cx.fx.now, Some(transfers));
        // Blocks must stay less than two idle times apart, or chain time would fall behind (E3).
        Some(Due { at: pace.final_block_at(&runs, leads).min(idle_at + idle / 2), has_work })
    }

    fn build(&self, cx: &mut Context, origin: impl FnOnce() -> Origin) -> Option<Work<Self>> {
        let (ledger, signer, signal, origin) = (cx.ledger.clone(), self.signer.clone(), self.known_rules, origin());
        let chain = |shard| cx.microblocks.chain(&ledger, shard).cloned().collect();
        let chains: Vec<Vec<VerifiedMicroblock>> = (0..self.waiting.len() as u16).map(chain).collect();
        let (claims, evidence) = cx.pending.choose(&ledger);
        let timestamp = cx.fx.unix.max(ledger.header().timestamp + 1);
        Some(Box::new(move || {
            let body = FinalBody { claims, evidence, ..FinalBody::empty(signer.sign(&ledger.reveal_digest()), signal) };
            ledger.propose(origin, timestamp, body, &chains).map_err(|error| error.to_string())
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
            Ok(transition)
        }))
    }

    fn block(executed: &Transition) -> &FinalBlock {
        &executed.block
    }

    fn message(sender: Sender, message: sherd_consensus::Message<FinalBlock>) -> Message {
        Message::Directory(sender, message)
    }

    fn job_result(execution: Execution<Self>) -> JobResult {
        JobResult::FinalBlock(execution)
    }

    fn decided(transition: Transition, certificate: Certificate, led: bool) -> Internal {
        let block = Arc::new(Certified { block: transition.block.clone(), certificate });
        Internal::FinalBlockDecided { transition: Box::new(transition), block, led }
    }
}
