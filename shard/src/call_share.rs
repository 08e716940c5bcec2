//! X7: which calls go into a microblock that has no room for all.
//!
//! A call pays only for the gas that it uses, so declaring much is free. Half of the room therefore goes to the calls
//! that have waited longest, and the rest is shared among senders by fair queuing, weighted by price.

use sherd_primitives::{Address, FastMap, Route, Transfer};

use crate::{Accounts, Delta, Execution};

/// Calls leave a third of a microblock's bytes to plain transfers.
const MAX_CALL_BYTES: u64 = 2 * Delta::MAX_BYTES as u64 / 3;

pub(crate) struct CallShare {
    gas: u64,
    left: u64,
    /// If not all calls fit: for each sender that gets a share, the first nonce past it.
    ends: Option<FastMap<Address, u64>>,
}

impl CallShare {
    /// Shares `gas` among the calls in `pending`, which is oldest first.
    pub(crate) fn new<'a>(pending: impl Iterator<Item = &'a Transfer> + Clone, accounts: &Accounts, gas: u64) -> Self {
        let mut share = Self { gas, left: gas, ends: None };
        let is_call = |transfer: &&Transfer| accounts.route(transfer) == Ok(Route::Call);
        if gas > 0 && pending.clone().filter(is_call).map(|call| share.weight(call)).sum::<u64>() > gas {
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

    fn divide(&self, calls: &[&Transfer]) -> FastMap<Address, u64> {
        let (mut waited, mut asked) = (0, FastMap::<_, u128>::default());
        let mut turn = |call: &Transfer| {
            let (weight, asked) = (self.weight(call), asked.entry(call.sender()).or_default());
            waited += weight;
            if waited <= self.gas / 2 {
                return 0;
            }
            // It rises with each of a sender's calls, which keeps their nonces in order.
            *asked += 1 + (u128::from(weight) << 64) / call.price().0.max(1);
            *asked
        };
        let mut line: Vec<_> = calls.iter().map(|call| (turn(call), call)).collect();
        line.sort_by_key(|(turn, _)| *turn);
        let mut left = Some(self.gas);
        let fitting = line.into_iter().take_while(|(_, call)| {
            left = left.and_then(|left| left.checked_sub(self.weight(call)));
            left.is_some()
        });
        fitting.map(|(_, call)| (call.sender(), call.nonce() + 1)).collect()
    }

    pub(crate) fn admits(&self, call: &Transfer) -> bool {
        let has_share = |ends: &FastMap<_, u64>| ends.get(&call.sender()).is_some_and(|&end| call.nonce() < end);
        self.weight(call) <= self.left && self.ends.as_ref().is_none_or(has_share)
    }

    pub(crate) fn take(&mut self, call: &Transfer) {
        self.left -= self.weight(call);
    }
}
