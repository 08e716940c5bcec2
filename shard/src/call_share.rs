//! X7: which calls go into a microblock that has no room for all.
//!
//! A call pays only for the gas that it uses, so declaring much is free. Microblocks therefore take turns: half of them
//! favour the calls that have waited longest, and half the senders that ask least for their price.

use sherd_primitives::{Address, FastMap, Route, Transfer};

use crate::{Accounts, Delta, Execution};

/// Calls leave a third of a microblock's bytes to plain transfers.
const MAX_CALL_BYTES: u64 = 2 * Delta::MAX_BYTES as u64 / 3;

/// Which calls go first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum CallOrder {
    /// Those that came first.
    #[default]
    Oldest,
    /// Fair queuing among senders, weighted by price.
    Fair,
}

/// A microblock's room for calls.
#[derive(Debug, Clone, Copy, Default)]
pub struct CallRoom {
    /// The gas that they may declare. Unless it is 0, the first may go past it.
    pub gas: u64,
    /// Who gets it.
    pub order: CallOrder,
}

pub(crate) struct CallShare {
    gas: u64,
    taken: u64,
    /// If they are shared fairly and do not all fit: for each sender that gets a share, the first nonce past it.
    ends: Option<FastMap<Address, u64>>,
}

impl CallShare {
    /// Shares `room` among the calls in `pending`, which is oldest first.
    pub(crate) fn new<'a>(
        pending: impl Iterator<Item = &'a Transfer> + Clone,
        accounts: &Accounts,
        room: CallRoom,
    ) -> Self {
        let (gas, mut share) = (room.gas, Self { gas: room.gas, taken: 0, ends: None });
        let is_call = |transfer: &&Transfer| accounts.route(transfer) == Ok(Route::Call);
        if gas > 0
            && room.order == CallOrder::Fair
            && pending.clone().filter(is_call).map(|call| share.weight(call)).sum::<u64>() > gas
        {
            // A call that cannot apply must not take a share.
            let mut execution = Execution::new(accounts);
            let calls: Vec<_> = pending.filter(|transfer| execution.apply(transfer)).filter(is_call).collect();
            share.ends = Some(share.divide(&calls));
        }
        share
    }

    /// The larger of its parts of the gas and of the bytes, as gas.
    fn weight(&self, call: &Transfer) -> u64 {
        let bytes = (Delta::TRANSFER_BYTES + call.call_bytes()) as u64;
        call.gas_limit().max((bytes * self.gas).div_ceil(MAX_CALL_BYTES))
    }

    fn fits(&self, taken: u64, call: &Transfer) -> bool {
        self.gas > 0 && (taken == 0 || taken + self.weight(call) <= self.gas)
    }

    fn divide(&self, calls: &[&Transfer]) -> FastMap<Address, u64> {
        let mut asked = FastMap::<_, u128>::default();
        let mut turn = |call: &Transfer| {
            // It rises with each of a sender's calls, which keeps their nonces in order.
            let asked = asked.entry(call.sender()).or_default();
            *asked += 1 + (u128::from(self.weight(call)) << 64) / call.price().0.max(1);
            *asked
        };
        let mut line: Vec<_> = calls.iter().map(|call| (turn(call), call)).collect();
        line.sort_by_key(|(turn, _)| *turn);
        let mut taken = 0;
        let fitting = line.into_iter().take_while(|(_, call)| {
            let fits = self.fits(taken, call);
            taken += self.weight(call);
            fits
        });
        fitting.map(|(_, call)| (call.sender(), call.nonce() + 1)).collect()
    }

    pub(crate) fn admits(&self, call: &Transfer) -> bool {
        let has_share = |ends: &FastMap<_, u64>| ends.get(&call.sender()).is_some_and(|&end| call.nonce() < end);
        self.fits(self.taken, call) && self.ends.as_ref().is_none_or(has_share)
    }

    pub(crate) fn take(&mut self, call: &Transfer) {
        self.taken += self.weight(call);
    }
}
