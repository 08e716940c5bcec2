//! E3: the phases that an epoch runs through, and the two ways in which it ends.
//!
//! Phases run on chain time, the sum of capped timestamp steps, so a halt or a suspended machine skips no window.

use std::sync::Arc;

use sherd_consensus::Origin;
use sherd_primitives::{BlsKey, Hash, RulesVersion};

use super::seal::Draft;
use super::{Ledger, Transition};
use crate::epoch::ENOUGH_LEADERS;
use crate::recovery::check_founders;
use crate::{
    Attendance, EpochPhase, EpochState, FinalBody, FullBlock, Genesis, NewMember, Payout, Profile, Recovery,
    RecoveryError, Restart, Roster, rewards,
};

/// What a block changes of the committees and the rules.
pub(super) struct Turnover {
    pub(super) next_rules: RulesVersion,
    pub(super) payouts: Vec<Payout>,
    pub(super) has_new_committees: bool,
}

impl Ledger {
    /// Gives the verdicts that are due, and moves through the epoch's phases.
    pub(super) fn turn_over_mined_seats(&self, state: &mut EpochState, origin: &Origin, body: &FinalBody) -> Turnover {
        let has_new_term = self.rules().replaces_absent_seats() && self.judge_accusations(state, origin, body);
        state.call_roll(self.timing().idle_block_ms);
        let Some(roster) = self.turn_phase(state) else {
            return Turnover { next_rules: self.rules(), payouts: Vec::new(), has_new_committees: has_new_term };
        };
        let directories = [self.committees.directory.members(), &roster.directory_members()];
        let next_rules = state.signals.hand_over(self.rules(), body.signal, directories);
        Turnover { next_rules, payouts: self.hand_over(state, roster, next_rules), has_new_committees: true }
    }

    /// Whether an epoch in `state` should end early.
    pub fn ends_early(&self, state: &EpochState) -> bool {
        let is_silent = |shard: &crate::ShardTip| state.time - shard.merged_at >= self.timing().shard_silence_ms();
        if !self.consensus().has_mining() {
            // R5.
            self.ready_change(state).is_some()
        } else if state.epoch() == 0 {
            // The founders serve alone.
            true
        } else if !self.rules().replaces_absent_seats() {
            // F1, under the first rules.
            state.shards.iter().any(is_silent)
        } else {
            // R4, R5.
            (!state.absent_seats_stayed && state.absent_seats(&state.roster) > 0) || self.ready_change(state).is_some()
        }
    }

    /// Ends the phase with the next block if it is due. Returns the next roster when that ends the epoch.
    fn turn_phase(&self, state: &mut EpochState) -> Option<Arc<Roster>> {
        let (height, time_is_up) = (self.height() + 1, state.phase_time_left(self.timing()) == 0);
        // A lying leader may leave solutions out and knows its own reveal, so both windows outlast f leaders.
        let honest_leader_had_a_turn =
            height - state.phase_height > self.committees.directory.tolerance().min(ENOUGH_LEADERS);
        state.phase = match state.phase {
            EpochPhase::Settled if time_is_up || self.ends_early(state) => {
                state.seed = state.beacon;
                EpochPhase::Mining
            }
            EpochPhase::Mining if time_is_up && honest_leader_had_a_turn => EpochPhase::Drawing,
            EpochPhase::Drawing if time_is_up && honest_leader_had_a_turn => {
                state.next_roster = Some(Arc::new(self.draw(state)));
                EpochPhase::Announced
            }
            EpochPhase::Announced if time_is_up => return state.next_roster.take(),
            _ => return None,
        };
        (state.phase_time, state.phase_height) = (state.time, height);
        None
    }

    fn draw(&self, state: &mut EpochState) -> Roster {
        let (amended, settings) = self.enact(state);
        let silent = state.missing_from_directory(&self.committees.directory, self.timing());
        let attendance = |key: &BlsKey| match (state.absent.contains(key), silent.contains(key)) {
            (true, _) => Attendance::Absent,
            (_, true) => Attendance::Silent,
            _ => Attendance::Present,
        };
        let next = amended.draw(&settings, state.solutions.as_slice(), state.beacon, attendance);
        // With no winner to take them, another early hand-over would only reshuffle the shards and mint a reward.
        state.absent_seats_stayed = (1..=state.absent_seats(&next)).contains(&state.absent_seats(&amended));
        next
    }

    /// Pays for this epoch, and makes `state` the next one's first.
    pub(super) fn hand_over(
        &self,
        state: &mut EpochState,
        roster: Arc<Roster>,
        next_rules: RulesVersion,
    ) -> Vec<Payout> {
        let (old, new) = (self.settings(), self.amend_settings(state));
        let service = if self.consensus().has_mining() { state.service(self.timing()) } else { self.equal_service() };
        let payouts = rewards::pay(state, service, old.epoch_reward);
        // E6: the next window's difficulty follows the work seen in this one, and that window's length.
        if old.profile == Profile::Open {
            let scores: Vec<_> = state.solutions.as_slice().iter().map(|solution| solution.score).collect();
            let (capacity, wanted) = (old.seating.max_seats as usize, new.seating.wanted_seats as usize);
            let next = state.difficulty.next(self.rules(), &scores, capacity, wanted, new.seating.min_difficulty);
            state.difficulty = next.scaled(new.timing.mining_ms, old.timing.mining_ms).max(new.seating.min_difficulty);
        }
        state.begin_epoch(self.height() + 1, roster, next_rules);
        payouts
    }

    /// R6: makes the block that hands over to `founders` with no certificate.
    pub(super) fn restart(&self, founders: &[NewMember]) -> Transition {
        let mut state = EpochState::clone(&self.epoch_state);
        let (mut roster, identities) =
            (Roster { epoch: self.epoch(), ..Roster::default() }, founders.iter().map(|it| it.identity));
        if state.roster.has_permanent_quorum(self.settings().open_seats) {
            roster.share_permanent_seats(identities.collect(), &self.genesis);
        } else {
            roster.seat(identities, 1, false);
        }
        roster.epoch += 1;
        (state.next_roster, state.governance.enacted, state.absent_seats_stayed) = (None, None, false);
        state.absent.clear();
        let (difficulty, next_rules) = (state.difficulty, self.rules().max(RulesVersion::V2));
        let payouts = self.hand_over(&mut state, Arc::new(roster), next_rules);
        state.terms[0].presence.iter_mut().for_each(|presence| presence.heard_at = state.time);
        // As in epoch 0, mining opens at once. The window that was cut short says nothing of the work.
        state.beacon = Hash::of("sherd/restart", &(state.beacon, founders));
        if self.consensus().has_mining() {
            (state.phase, state.seed, state.difficulty) = (EpochPhase::Mining, state.beacon, difficulty);
        }
        let (body, timestamp) = (FinalBody::uncertified(next_rules), self.header.timestamp + 1);
        let (origin, microblocks) = Default::default();
        let draft = Draft {
            origin,
            timestamp,
            body,
            microblocks,
            state,
            next_rules,
            payouts,
            has_new_committees: true,
            restarts: true,
        };
        self.seal(draft, None).expect("a block that debits nobody merges")
    }

    /// Writes the recovery that restarts the chain after this ledger's last block, which is `adopted` if it was only prepared.
    pub fn recover(&self, founders: Vec<NewMember>, adopted: Option<FullBlock>) -> Result<Recovery, RecoveryError> {
        check_founders(&founders, &*self.crypto)?;
        assert!(
            adopted.as_ref().is_none_or(|full| full.block.block.header == *self.header),
            "the last block is the one adopted"
        );
        let Transition { block, ledger, .. } = self.restart(&founders);
        if ledger.epoch_state.roster.permanent_seats() + u64::from(self.settings.open_seats) > Genesis::MAX_DIRECTORY {
            return Err(RecoveryError::Founders("that many founders would have too many seats"));
        }
        Ok(self.recovery.with(Restart { header: block.header, founders, adopted }))
    }
}
