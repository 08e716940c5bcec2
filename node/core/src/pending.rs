//! Claims, evidence and approvals that are checked and wait for a final block. Every node keeps them, to pass on only
//! what is new.

use sherd_consensus::Evidence;
use sherd_directory::{Approval, Claim, FinalBody, Governance, Ledger, Solution, Solutions};
use sherd_primitives::BlsKey;

use crate::effects::Effects;
use crate::{Message, Verdict};

const MAX_CLAIMS: usize = 16_384;

#[derive(Default)]
pub(crate) struct Pending {
    claims: Vec<(Claim, Vec<Solution>)>,
    /// What would be recorded if every claim here were. A claim must improve on it, so spam costs real work.
    provisional: Solutions,
    evidence: Vec<(BlsKey, Evidence)>,
    approvals: Vec<Approval>,
    /// What governance would be if they were all recorded. It bounds how many each member has waiting.
    governance: Governance,
}

impl Pending {
    pub(crate) fn new(ledger: &Ledger) -> Self {
        let state = ledger.epoch_state();
        Self { provisional: state.solutions.clone(), governance: state.governance.clone(), ..Self::default() }
    }

    /// `None` means that its window may be about to open.
    pub(crate) fn receive_claim(&mut self, ledger: &Ledger, claim: &Claim) -> Option<Verdict> {
        let Some(challenge) = ledger.challenge().filter(|challenge| challenge.epoch == claim.epoch) else {
            let not_yet_open =
                claim.epoch == ledger.epoch() && ledger.epoch_state().phase == sherd_directory::EpochPhase::Settled;
            return (claim.epoch <= ledger.epoch() && !not_yet_open).then_some(Verdict::Ignore);
        };
        let Ok(solutions) = challenge.check_work(claim) else { return Some(Verdict::Reject) };
        let mut provisional = self.provisional.clone();
        if self.claims.len() >= MAX_CLAIMS
            || !ledger.epoch_state().record(ledger.settings(), &mut provisional, &solutions)
        {
            return Some(Verdict::Ignore);
        }
        if challenge.check_signature(claim, &**ledger.crypto()).is_err() {
            return Some(Verdict::Reject);
        }
        self.provisional = provisional;
        self.claims.push((claim.clone(), solutions));
        Some(Verdict::Accept)
    }

    pub(crate) fn receive_evidence(&mut self, ledger: &Ledger, evidence: &Evidence) -> Verdict {
        let fresh = ledger.double_voter(evidence).filter(|key| self.evidence.iter().all(|(known, _)| known != key));
        match fresh.zip(ledger.committees().get(evidence.committee)) {
            None => Verdict::Ignore,
            Some((_, committee)) if !evidence.holds(committee) => Verdict::Reject,
            Some((key, _)) => {
                tracing::warn!(%key, "a member of the {} voted twice and loses this epoch's reward", evidence.committee.group);
                self.evidence.push((key, evidence.clone()));
                Verdict::Accept
            }
        }
    }

    pub(crate) fn receive_approval(&mut self, ledger: &Ledger, approval: &Approval) -> Verdict {
        let mut governance = self.governance.clone();
        if ledger.record_approval(&mut governance, approval).is_err() {
            return Verdict::Ignore;
        }
        if !approval.is_signed(ledger) {
            return Verdict::Reject;
        }
        self.governance = governance;
        self.approvals.push(approval.clone());
        Verdict::Accept
    }

    /// Each block that leaves one out has a leader of its own, so this is done for every height.
    pub(crate) fn send_approvals(&self, fx: &mut Effects, ledger: &Ledger) {
        for approval in self.approvals.iter().take(FinalBody::MAX_APPROVALS) {
            fx.send_to_leaders(ledger, Message::Approval(Box::new(approval.clone())));
        }
    }

    pub(crate) fn has_checked(&self, claim: &Claim) -> bool {
        self.claims.iter().any(|(known, _)| known == claim)
    }

    /// What the next block can record. Anything stale is left out, so it cannot spoil the proposal.
    pub(crate) fn choose(&self, ledger: &Ledger) -> (Vec<Claim>, Vec<Evidence>, Vec<Approval>) {
        let mut recorded = ledger.epoch_state().solutions.clone();
        let useful = self
            .claims
            .iter()
            .filter(|(_, solutions)| ledger.epoch_state().record(ledger.settings(), &mut recorded, solutions));
        let claims = useful.take(FinalBody::MAX_CLAIMS).map(|(claim, _)| claim.clone()).collect();
        let evidence = self.evidence.iter().take(FinalBody::MAX_EVIDENCE).map(|(_, evidence)| evidence.clone());
        (claims, evidence.collect(), self.approvals.iter().take(FinalBody::MAX_APPROVALS).cloned().collect())
    }

    /// Drops what the latest block recorded or made stale.
    pub(crate) fn follow(&mut self, ledger: &Ledger) {
        self.evidence.retain(|(_, evidence)| ledger.double_voter(evidence).is_some());
        let (epoch_state, open) = (ledger.epoch_state(), ledger.challenge().map(|challenge| challenge.epoch));
        self.governance = epoch_state.governance.clone();
        // A restart changes what an approval must sign.
        self.approvals
            .retain(|it| !ledger.header().restarts && ledger.record_approval(&mut self.governance, it).is_ok());
        self.provisional = epoch_state.solutions.clone();
        self.claims.retain(|(claim, solutions)| {
            Some(claim.epoch) == open && epoch_state.record(ledger.settings(), &mut self.provisional, solutions)
        });
    }
}
