//! O1, O5: where nobody mines, an epoch has no phases. It lasts until the block that carries a change or an upgrade.

use std::sync::Arc;

use sherd_primitives::Member;

use super::Ledger;
use super::hand_over::Turnover;
use crate::{Change, EpochState, FinalBody, Roster, Service};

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
        } else {
            return Turnover { next_rules, payouts: Vec::new(), has_new_committees: false };
        };
        state.signals = Default::default();
        let payouts = self.hand_over(state, Arc::new(Roster { epoch: self.epoch() + 1, ..roster }), next_rules);
        Turnover { next_rules, payouts, has_new_committees: true }
    }

    /// The chain does not see who took part, so all members earn alike.
    pub(super) fn equal_service(&self) -> Vec<Service> {
        self.committees.directory.members().iter().map(|&member: &Member| Service { member, served: 1 }).collect()
    }
}
