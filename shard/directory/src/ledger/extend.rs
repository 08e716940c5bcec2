//! The step from one ledger to the next, with every rule that a final block must keep.

use std::sync::Arc;

use sherd_consensus::{Evidence, Origin};
use sherd_contracts::Leaves;
use sherd_primitives::{BlsKey, Group, Hash, MemberIndex, Millis};
use sherd_shard::VerifiedMicroblock;

use super::hand_over::Turnover;
use super::seal::Draft;
use super::{Ledger, Transition};
use crate::accusation::place;
use crate::block::MAX_COUNT;
use crate::{
    Attestations, Claim, ClaimError, EpochState, FinalBlock, FinalBody, Genesis, GovernanceError, MergeError, Statement,
};

/// Why a final block is invalid.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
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
    /// It records an approval that counts for nothing.
    #[error(transparent)]
    Approval(#[from] GovernanceError),
}

pub(crate) fn require(holds: bool, otherwise: &'static str) -> Result<(), BlockError> {
    if holds { Ok(()) } else { Err(BlockError::Broken(otherwise)) }
}

impl Ledger {
    /// Makes the next block from what its proposer chose, and runs its calls. [`Ledger::check_signatures`] checks the rest.
    pub fn extend(
        &self,
        origin: Origin,
        timestamp: Millis,
        body: FinalBody,
        microblocks: Vec<VerifiedMicroblock>,
    ) -> Result<Transition, BlockError> {
        self.seal(self.draft(origin, timestamp, body, microblocks)?, None)
    }

    fn draft(
        &self,
        origin: Origin,
        timestamp: Millis,
        body: FinalBody,
        microblocks: Vec<VerifiedMicroblock>,
    ) -> Result<Draft, BlockError> {
        require(timestamp > self.header.timestamp, "its timestamp does not rise")?;
        require(timestamp < MAX_COUNT, "its timestamp is out of range")?;
        let proposer = self.committees.directory.member(origin.proposer);
        let proposer = proposer.ok_or(BlockError::Broken("its proposer is not in the directory"))?.identity.key;
        require(body.accuses.len() as u64 <= Genesis::MAX_SHARDS, "it accuses too many shards")?;
        let is_placed =
            body.position.map_or(!self.consensus().has_log(), |it| self.consensus().has_log() && it.is_well_formed());
        require(is_placed, "its place in the log is missing or wrong")?;
        let (mut state, timing) = (EpochState::clone(&self.epoch_state), self.timing());
        state.epoch_parent.get_or_insert(self.hash);
        // Without idle blocks, a long step is no sign of a halt.
        let step_cap = if self.consensus().has_idle_blocks() { timing.step_cap_ms() } else { Millis::MAX };
        state.time += (timestamp - self.header.timestamp).min(step_cap);
        state.beacon = Hash::of("sherd/beacon", &(state.beacon, body.reveal));
        // The block's hash covers the schedule, which therefore cannot hold it. See `Ledger::schedule`.
        state.directory.advance(&self.committees.directory, Hash::ZERO, &origin);
        state.terms.iter_mut().take(1).for_each(|term| term.attend(&origin, state.time, timing));
        state.signals.record(proposer, body.signal, self.rules());
        self.merge_into(&mut state, &body, &microblocks)?;
        self.check_carried(&body, &microblocks)?;
        self.check_endorsers(&body.attestations, &microblocks)?;
        self.record_claims(&mut state, &body.claims)?;
        self.record_evidence(&mut state, &body.evidence)?;
        require(body.approvals.len() <= FinalBody::MAX_APPROVALS, "it records too many approvals")?;
        let older = state.governance.motions.len();
        body.approvals.iter().try_for_each(|approval| self.record_approval(&mut state.governance, approval))?;
        // The last block can be older than a motion's whole life.
        state.governance.motions[older..].iter_mut().for_each(|motion| motion.since = state.time);
        self.drop_lapsed_motions(&mut state);
        let Turnover { next_rules, payouts, has_new_committees } = if self.consensus().has_mining() {
            self.turn_over_mined_seats(&mut state, &origin, &body)
        } else {
            self.turn_over_named_members(&mut state, &body)
        };
        Ok(Draft {
            origin,
            timestamp,
            body,
            microblocks,
            state,
            next_rules,
            payouts,
            has_new_committees,
            restarts: false,
        })
    }

    /// Executes someone else's block, calls included, and checks that its header is the one that results.
    pub fn replay(&self, block: &FinalBlock, microblocks: Vec<VerifiedMicroblock>) -> Result<Transition, BlockError> {
        self.follow(block, microblocks, None)
    }

    /// The same, but given the `changes` that the block [carries](crate::FinalHeader::carries), it runs no call (X5).
    pub fn follow(
        &self,
        block: &FinalBlock,
        microblocks: Vec<VerifiedMicroblock>,
        changes: Option<Arc<Leaves>>,
    ) -> Result<Transition, BlockError> {
        let FinalBlock { header, body } = block;
        require((header.height, header.parent) == (self.height() + 1, self.hash), "it does not follow the last block")?;
        let transition = match self.recovery.after(self.height()).filter(|restart| restart.header == *header) {
            Some(restart) => self.restart(&restart.founders),
            None => {
                let draft = self.draft(header.origin.clone(), header.timestamp, body.clone(), microblocks)?;
                self.seal(draft, header.calls.zip(changes))?
            }
        };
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
        require(body.attestations.is_signed(self), "its attestations are forged")?;
        require(body.approvals.iter().all(|approval| approval.is_signed(self)), "an approval in it is forged")?;
        let holds = |evidence: &Evidence| {
            self.committees.get(evidence.committee).is_some_and(|committee| evidence.holds(committee))
        };
        require(body.evidence.iter().all(holds), "its evidence is forged")
    }

    fn merge_into(
        &self,
        epoch_state: &mut EpochState,
        body: &FinalBody,
        microblocks: &[VerifiedMicroblock],
    ) -> Result<(), BlockError> {
        require(body.microblocks.is_sorted_by(|a, b| a < b), "its microblocks are out of order")?;
        require(
            microblocks.iter().map(VerifiedMicroblock::id).eq(body.microblocks.iter().copied()),
            "it names other microblocks",
        )?;
        let (bytes, gas) =
            microblocks.iter().fold((0, 0), |(bytes, gas), next| (bytes + next.bytes(), gas + next.gas()));
        require(FinalBody::holds(microblocks.len(), bytes, gas), "it merges too many microblocks, transfers or calls")?;
        for run in microblocks.chunk_by(|a, b| a.header.shard == b.header.shard) {
            for (at, microblock) in run.iter().enumerate() {
                self.check_link(&run[..at], microblock)?;
                let shard = usize::from(microblock.header.shard);
                let tip = &mut epoch_state.shards[shard];
                tip.schedule.advance(&self.committees.shards[shard], microblock.id().hash, &microblock.header.origin);
                tip.merged_at = epoch_state.time;
                tip.transfers += u64::from(microblock.transfers());
                if let Some(term) = epoch_state.terms.get_mut(place(Group::Shard(microblock.header.shard))) {
                    term.attend(&microblock.header.origin, epoch_state.time, self.timing());
                    term.least_base = microblock.header.base;
                    // R2: a shard that makes progress is left alone.
                    term.accusation = None;
                }
                epoch_state.pot = epoch_state.pot.saturating_add(microblock.delta.fees);
            }
        }
        Ok(())
    }

    /// V1: each microblock that needs it, and no other, is endorsed by more than f weight.
    fn check_endorsers(&self, attestations: &Attestations, merged: &[VerifiedMicroblock]) -> Result<(), BlockError> {
        require(attestations.is_well_formed(self), "its attestations are malformed")?;
        let endorsed =
            attestations.signers.iter().filter(|(statement, _)| matches!(statement, Statement::Endorses(_))).map(
                |(statement, signers)| {
                    self.are_enough_endorsers(signers.iter().map(|at| at as MemberIndex)).then_some(*statement)
                },
            );
        require(endorsed.eq(self.endorsements_for(merged).map(Some)), "it merges a microblock that is not endorsed")
    }

    pub(super) fn endorsements_for(&self, merged: &[VerifiedMicroblock]) -> impl Iterator<Item = Statement> {
        merged.iter().filter(|it| self.needs_endorsement(&it.header)).map(|it| Statement::Endorses(it.id()))
    }

    fn record_claims(&self, epoch_state: &mut EpochState, claims: &[Claim]) -> Result<(), BlockError> {
        require(claims.len() <= FinalBody::MAX_CLAIMS, "it records too many claims")?;
        for claim in claims {
            let challenge =
                self.challenge().ok_or(BlockError::Broken("it records a claim outside the mining window"))?;
            let useful =
                self.epoch_state.record(&self.settings, &mut epoch_state.solutions, &challenge.check_work(claim)?);
            require(useful, "it records a claim that wins nothing")?;
            epoch_state.absent.remove(&claim.identity.key);
            epoch_state.signals.record(claim.identity.key, claim.signal, self.rules());
        }
        Ok(())
    }

    fn record_evidence(&self, epoch_state: &mut EpochState, evidence: &[Evidence]) -> Result<(), BlockError> {
        require(evidence.len() <= FinalBody::MAX_EVIDENCE, "it records too much evidence")?;
        for evidence in evidence {
            let key = self.double_voter(evidence).filter(|key| !epoch_state.forfeited.contains(key));
            epoch_state.forfeited.push(key.ok_or(BlockError::Broken("it records stale evidence"))?);
        }
        Ok(())
    }

    /// The key that `evidence` is against, if it sits in this epoch and has yet to forfeit.
    pub fn double_voter(&self, evidence: &Evidence) -> Option<BlsKey> {
        let key = self.committees.get(evidence.committee)?.member(evidence.member)?.identity.key;
        (!self.epoch_state.forfeited.contains(&key)).then_some(key)
    }
}
