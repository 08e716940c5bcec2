//! E7, R1: at the hand-over, the epoch's reward and fees are shared by seats and by the time that they served.

use serde::{Deserialize, Serialize};
use sherd_primitives::{Address, Amount, BlsKey, gcd};

use crate::{EpochState, Service};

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
pub(crate) fn pay(state: &mut EpochState, service: Vec<Service>, minted: Amount) -> Vec<Payout> {
    // In the largest unit of time that fits, so that as little as can be is left over.
    let unit = service.iter().fold(0, |unit, service| gcd(unit, service.served));
    let weight = |service: &Service| u128::from(service.member.seats) * u128::from(service.served / unit);
    let pot = state.pot.saturating_add(minted).0;
    let share = pot.checked_div(service.iter().map(weight).sum()).unwrap_or(0);
    let payout = |service: &Service| {
        let identity = service.member.identity;
        let payout = Payout { key: identity.key, to: identity.reward_to, amount: Amount(share * weight(service)) };
        (share > 0 && !state.forfeited.contains(&identity.key)).then_some(payout)
    };
    let payouts: Vec<_> = service.iter().filter_map(payout).collect();
    state.pot = Amount(pot - payouts.iter().map(|payout| payout.amount.0).sum::<u128>());
    payouts
}
