//! E7: at the hand-over, the epoch's reward and fees are shared by weight among the seats that took part.

use serde::{Deserialize, Serialize};
use sherd_primitives::{Address, Amount, BlsKey, Member};

use crate::{Committees, EpochState};

/// What one member of one committee was paid.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Payout {
    /// The key that earned it.
    pub key: BlsKey,
    /// The account that got it.
    pub to: Address,
    /// How much.
    pub amount: Amount,
}

/// Adds `minted` to the pot and pays it out. What does not divide, and the shares of double voters, carry over.
pub(crate) fn pay(epoch_state: &mut EpochState, committees: &Committees, minted: Amount) -> Vec<Payout> {
    let mut present: Vec<&Member> = Vec::new();
    for (committee, schedule) in committees.all().zip(epoch_state.schedules()) {
        present.extend(committee.indices().filter(|&at| schedule.has_seen(at)).filter_map(|at| committee.member(at)));
    }
    let pot = epoch_state.pot.saturating_add(minted).0;
    let per_seat = pot.checked_div(present.iter().map(|member| u128::from(member.seats)).sum()).unwrap_or(0);
    let payouts: Vec<_> = (present.into_iter())
        .filter(|member| per_seat > 0 && !epoch_state.forfeited.contains(&member.identity.key))
        .map(|member| Payout {
            key: member.identity.key,
            to: member.identity.reward_to,
            amount: Amount(per_seat * u128::from(member.seats)),
        })
        .collect();
    epoch_state.pot = Amount(pot - payouts.iter().map(|payout| payout.amount.0).sum::<u128>());
    payouts
}
