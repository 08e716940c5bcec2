//! Holds the contract's storage to what the calls of a run must have made of it.

use alloy_primitives::U256;
use anyhow::ensure;
use sherd_primitives::Address;

use crate::contract::{self, Function, MINTED, Mapping, RESERVE, RESERVE_IN, RESERVE_OUT, SPENT};
use crate::endpoint::Endpoint;
use crate::verify::sample;
use crate::workload::{Calls, Workload, round_robin_share};

/// Returns how many slots it read. A call that failed, or ran twice, leaves one of them wrong.
pub(crate) fn check(endpoint: &Endpoint, workload: &Workload) -> anyhow::Result<usize> {
    let Some(Calls { contract, function }) = workload.calls else { return Ok(0) };
    let expected = expected(workload, function);
    let slots: Vec<_> = expected.iter().map(|(slot, _)| *slot).collect();
    for ((slot, due), found) in expected.iter().zip(endpoint.storage(contract, &slots)?) {
        ensure!(found == *due, "slot {slot:#x} of contract {contract} holds {found}, and should hold {due}");
    }
    if function != Function::Swap {
        return Ok(slots.len());
    }
    // What each sender bought depends on the order of the swaps, and their sum does not.
    let bought: Vec<_> = workload.senders.iter().map(|sender| Mapping::Bought.slot(*sender)).collect();
    let found = endpoint.storage(contract, &bought)?.into_iter().fold(U256::ZERO, U256::saturating_add);
    let due = U256::from(RESERVE - contract::reserves_after(workload.count).1);
    ensure!(found == due, "the senders bought {found} tokens, and the pool paid {due}");
    Ok(slots.len() + bought.len())
}

/// Slots, each with its value.
fn expected(workload: &Workload, function: Function) -> Vec<(U256, U256)> {
    let tokens = |holder, amount: u128| (Mapping::Tokens.slot(holder), U256::from(amount));
    let senders = workload.senders.iter().enumerate().map(|(place, sender)| (*sender, workload.sent_by(place)));
    let unspent = senders.clone().map(|(sender, sent)| tokens(sender, MINTED - u128::from(sent) * SPENT));
    match function {
        Function::Deploy => reserves(0).into(),
        Function::Mint => senders.map(|(sender, _)| tokens(sender, MINTED)).collect(),
        Function::Fill(slots) => {
            let holder = |place: usize| Address(alloy_primitives::U160::from(place + 1).to_be_bytes());
            sample(slots).map(|place| tokens(holder(place), 1)).collect()
        }
        Function::Transfer => {
            let Workload { payees, count, .. } = workload;
            let gained = |place| u128::from(round_robin_share(*count, payees.len(), place)) * SPENT;
            unspent.chain(sample(payees.len()).map(|place| tokens(payees.of(place), gained(place)))).collect()
        }
        Function::Swap => unspent.chain(reserves(workload.count)).collect(),
        Function::Compute => {
            let digest = contract::digest();
            senders
                .map(|(sender, sent)| (Mapping::Digests.slot(sender), digest.wrapping_mul(U256::from(sent))))
                .collect()
        }
        Function::Loop => Vec::new(),
    }
}

fn reserves(swaps: usize) -> [(U256, U256); 2] {
    let (x, y) = contract::reserves_after(swaps);
    [(RESERVE_IN, x), (RESERVE_OUT, y)].map(|(slot, reserve)| (U256::from(slot), U256::from(reserve)))
}
