//! U2, U4: when the rules version rises.

use sherd_directory::*;
use sherd_primitives::*;

use crate::harness::*;

const V3: RulesVersion = RulesVersion(3);

/// Ends the epoch with blocks whose proposers take turns, and signal what `signal` gives for each.
fn finish_epoch(chain: &mut Chain, signal: impl Fn(MemberIndex) -> RulesVersion) {
    let epoch = chain.ledger.epoch();
    for turn in 0..100 {
        chain.absent = (0..turn % 4).collect();
        chain.add(500, FinalBody { signal: signal(turn % 4), ..empty_body() }, &[]).unwrap();
        if chain.ledger.epoch() > epoch {
            return;
        }
    }
    panic!("the epoch never ended");
}

#[test]
fn an_epoch_under_the_first_rules_ends_with_or_without_the_switch() {
    let mut chain = Chain::new(in_format(1, genesis(Profile::Local)));
    finish_epoch(&mut chain, |_| RulesVersion::V1);
    assert_eq!(chain.ledger.rules(), RulesVersion::V1);
    finish_epoch(&mut chain, |_| V3);
    assert_eq!((chain.ledger.header().rules, chain.ledger.rules()), (RulesVersion::V1, RulesVersion::V2));
    finish_epoch(&mut chain, |_| RulesVersion::V1);
    assert_eq!(chain.ledger.rules(), RulesVersion::V2, "the version never falls");
}

#[test]
fn the_version_rises_to_the_highest_that_a_quorum_knows() {
    for (signals, expected) in [([9, 9, 2, 2], 2), ([9, 9, 3, 2], 3), ([u32::MAX, 4, 4, 3], 4)] {
        let mut chain = Chain::new(genesis(Profile::Local));
        finish_epoch(&mut chain, |member| RulesVersion(signals[usize::from(member)]));
        assert_eq!(chain.ledger.rules(), RulesVersion(expected), "{signals:?}");
    }
}

#[test]
fn an_entrant_counts_by_the_signal_in_its_claim() {
    for signal in [RulesVersion::V2, V3] {
        let mut chain = Chain::mining(genesis(Profile::Local));
        chain.record(vec![Claim { signal, ..chain.claim(MINER, 1) }]).unwrap();
        // Member 0 leaves, so the incoming quorum needs the entrant.
        finish_epoch(&mut chain, |member| if member < 3 { V3 } else { RulesVersion::V2 });
        assert_eq!(chain.ledger.rules(), signal);
    }
}
