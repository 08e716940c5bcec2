//! The cheap signatures of most runs are a fair stand-in for real ones.

use std::collections::BTreeSet;

use sherd_primitives::{Account, Hash};
use sherd_simulator::liars::{ProofForger, TransferForger};

use super::*;

const SENDERS: usize = 8;
const ROUNDS: u64 = 12;

/// What users can see of a run. Keys differ with the scheme, and so do hashes, beacons, rosters and timing.
#[derive(Debug, PartialEq)]
struct Outcome {
    final_transfers: BTreeSet<Hash>,
    /// Any forged transfer would count here too.
    total_transfers: u64,
    accounts: Vec<Account>,
}

/// Offers fixed transfers through view changes and hand-overs, while two liars forge what only signatures can expose.
fn run(real_crypto: bool) -> Outcome {
    let mut world = World::new(NetworkConfig { real_crypto, ..two_shards() });
    let (entry, proof_forger, transfer_forger) = (world.add_host(HostSpec::lookup()), 3, 4);
    world.corrupt(proof_forger, Box::new(ProofForger));
    world.corrupt(transfer_forger, Box::new(TransferForger));

    // One transfer waits behind a gap that is never filled.
    let mut offered = vec![wallets::transfer(0, ROUNDS + 1)];
    world.submit(entry, offered.clone());
    for nonce in 0..ROUNDS {
        let transfers: Vec<_> = (0..SENDERS).map(|wallet| wallets::transfer(wallet, nonce)).collect();
        offered.extend(transfers.clone());
        world.submit(entry, transfers);
        if nonce == ROUNDS / 2 {
            intercept_if(&mut world, PacketAction::Drop, |_, _, packet| is_proposal(packet));
        }
        world.run_for(500);
        world.heal();
    }
    wait(&mut world, |world| world.ledger().epoch() >= 2);
    finish(&mut world);

    assert!(view_changes(&world) > 0, "no view changed; real signatures: {real_crypto}");
    for liar in [proof_forger, transfer_forger] {
        assert!(world.hosts()[liar].penalties > 0, "host {liar} was never caught; real signatures: {real_crypto}");
    }
    let ids = offered.iter().map(|transfer| transfer.id());
    Outcome {
        final_transfers: ids.filter(|id| world.referee().location(id).is_some()).collect(),
        total_transfers: world.ledger().header().total_transfers,
        accounts: (0..wallets::PAYEES).map(|wallet| world.ledger().account(&wallets::address(wallet))).collect(),
    }
}

#[test]
fn cheap_and_real_signatures_end_in_the_same_final_transfers_and_accounts() {
    let [cheap, real] = [false, true].map(run);
    assert_eq!(cheap, real);
    assert_eq!(real.total_transfers, SENDERS as u64 * ROUNDS);
}
