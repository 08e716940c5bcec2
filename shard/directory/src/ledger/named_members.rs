//! O1, O5: where nobody mines, an epoch has no phases. It lasts until the block that carries a change or an upgrade,
//! or the first one after its time is up.

use std::sync::Arc;

use sherd_primitives::{Member, PeerId};

use super::Ledger;
use super::hand_over::Turnover;
use crate::{Change, EpochState, FinalBody, GovernanceError, Roster, Service};

impl Ledger {
    /// Hands over if there is cause. The leader's signal speaks for a majority, whose word it has.
    pub(super) fn turn_over_named_members(&self, state: &mut EpochState, body: &FinalBody) -> Turnover {
        let next_rules = self.rules().max(body.signal);
        let roster = if next_rules > self.rules() {
            // That majority is of these members, so a change of them waits for the next block.
            Roster::clone(&state.roster)
        } else if self.ready_change(state).is_some() {
            let roster = self.enact(state).0;
            // The leader judged each removal by the members that it would leave then. Other members must approve it anew.
            if roster.directory != state.roster.directory {
                state.governance.retain(|motion| !matches!(motion.change, Change::RemoveMember(_)));
            }
            roster
        } else if state.time - state.phase_time >= self.timing().epoch_ms {
            // Fees are paid, and nodes prune, only by the epoch.
            Roster::clone(&state.roster)
        } else {
            return Turnover { next_rules, payouts: Vec::new(), has_new_committees: false };
        };
        state.signals = Default::default();
        let payouts = self.hand_over(state, Arc::new(Roster { epoch: self.epoch() + 1, ..roster }), next_rules);
        Turnover { next_rules, payouts, has_new_committees: true }
    }

    /// O5: refuses a change that would leave named members of which a node `reaches` no majority.
    pub fn check_reach(&self, change: &Change, reaches: impl Fn(&PeerId) -> bool) -> Result<(), GovernanceError> {
        if self.consensus().has_mining() {
            return Ok(());
        }
        let (roster, _) = self.amend(self.epoch_state(), change)?;
        // A newcomer shows that it is up by signing.
        let newcomer = change.newcomer().map(|member| member.identity);
        let others = roster.directory.iter().filter(|seat| Some(seat.identity) != newcomer);
        let down = others.filter(|seat| !reaches(&seat.identity.peer_id)).count() as u64;
        let has_majority = down <= self.consensus().tolerance(roster.directory.len() as u64);
        if has_majority { Ok(()) } else { Err(GovernanceError::NoLiveQuorum) }
    }

    /// The chain does not see who took part, so all members earn alike.
    pub(super) fn equal_service(&self) -> Vec<Service> {
        self.committees.directory.members().iter().map(|&member: &Member| Service { member, served: 1 }).collect()
    }
}
