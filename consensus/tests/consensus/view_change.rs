//! C4: a change of view loses nothing that may be committed, and always ends.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sherd_consensus::*;
use sherd_primitives::*;

use crate::harness::*;

#[test]
fn a_block_that_one_member_saw_committed_is_committed_again() {
    let mut net = Net::of(7);
    let [leader, witness] = net.leaders();
    net.want_block();
    net.deliver(|envelope| !envelope.certifies(Phase::Commit) || envelope.to == witness);
    let (committed, _) = net.node(witness).decided.clone().unwrap();
    net.stop(leader);
    net.stop(witness);

    assert_eq!(net.finish().hash(), committed);
    let survivor = net.leader(2);
    assert_eq!(net.node(survivor).decided.as_ref().unwrap().1.view, 2);
    assert_eq!(net.blocks.len(), 1);
}

/// With a fast path, the others' votes would keep the block (C8).
#[test]
fn a_member_that_alone_saw_a_block_prepared_is_not_locked_out() {
    let members = committee(&[1; 7]).members().to_vec();
    let mut net = Net::new(Committee::new(GENESIS, RulesVersion::V1, ID, members, CRYPTO.clone()).into());
    let [leader, _, witness, other] = net.leaders();
    net.want_block();
    net.deliver(|envelope| !envelope.certifies(Phase::Prepare) || envelope.to == witness);
    net.stop(leader);

    // View 1 opens without the witness's report, so its leader makes a new block. That needs the witness's votes.
    net.run(TIMEOUT, |envelope| envelope.avoids(witness) && !matches!(envelope.message, Message::Vote(_)));
    net.stop(other);
    let block = net.finish();
    assert_eq!(block.origin.view, 1);
    assert!(net.votes_of(witness).contains(&net.ballot(1, Phase::Commit, &block)));
}

#[test]
fn one_report_of_a_prepared_block_is_enough_to_keep_it() {
    let mut net = Net::of(4);
    let [leader, _, witness] = net.leaders();
    net.want_block();
    net.deliver(|envelope| !envelope.certifies(Phase::Prepare) || envelope.to == witness);
    net.stop(leader);
    assert_eq!(net.finish(), net.blocks[0]);
    assert_eq!(net.blocks.len(), 1);
}

#[test]
fn a_member_shown_a_commit_certificate_without_its_block_keeps_voting() {
    let mut net = Net::of(4);
    let [leader, _, starved] = net.leaders();
    net.want_block();
    net.deliver(|envelope| envelope.certifies(Phase::Commit) == (envelope.to == starved));
    net.stop(leader);
    assert!(net.node(starved).decided.take().is_some(), "it heard of the commit, and its fetch finds nobody");
    assert_eq!(net.finish(), net.blocks[0]);
}

#[test]
fn blocks_resume_within_two_timeouts_of_an_hour_without_a_quorum() {
    let mut net = Net::of(7);
    let [a, b, c, waiting] = net.leaders();
    [a, b, c].into_iter().for_each(|node| net.stop(node));
    net.want_block();
    net.run(3_600_000, all);
    assert_eq!(net.replica(waiting).view(), 1, "nobody runs ahead without a quorum");

    // The first to return is still in view 0 and hears only repeated reports. The second leads view 1.
    net.restart(a);
    net.run(TIMEOUT, all);
    assert_eq!(net.replica(a).view(), 1);
    let back_at = net.now;
    net.restart(b);
    net.finish();
    assert!(net.now - back_at <= 2 * TIMEOUT);
    net.restart(c);
    net.finish();
}

#[test]
fn timeouts_double_up_to_a_ceiling() {
    let mut net = Net::of(4);
    let no_proposals = |envelope: &Envelope| !matches!(envelope.message, Message::Proposal(_));
    net.want_block();
    for (view, timeouts) in (0..).zip([1, 2, 4, 8, 8, 8]) {
        net.run(timeouts * TIMEOUT - 1, no_proposals);
        assert_eq!(net.replica(0).view(), view);
        net.run(1, no_proposals);
        assert_eq!(net.replica(0).view(), view + 1);
    }
    net.finish();
}

#[test]
fn more_than_f_weight_pulls_a_member_up_and_f_does_not() {
    let mut net = Net::new(committee(&[1, 2, 1, 3]));
    net.inject(0, 1, Message::Report(Box::new(net.report(1, 9, None))));
    assert_eq!(net.replica(0).view(), 0);
    net.inject(0, 2, Message::Report(Box::new(net.report(2, 5, None))));
    assert_eq!(net.replica(0).view(), 5, "only the lower view is sure to be an honest member's");
}

#[test]
fn one_report_with_its_proof_brings_a_laggard_to_the_open_view() {
    let mut net = Net::of(4);
    let [laggard, ahead] = net.leaders();
    net.stop(laggard);
    net.want_block();
    net.run(7 * TIMEOUT, |envelope| !matches!(envelope.message, Message::Proposal(_)));
    let is_report = |envelope: &&Envelope| matches!(envelope.message, Message::Report(_));
    let last = net.history.iter().filter(is_report).rfind(|envelope| (envelope.from, envelope.to) == (ahead, laggard));
    let report = last.unwrap().message.clone();
    net.restart(laggard);
    net.inject(laggard, ahead, report);
    assert_eq!((net.replica(ahead).view(), net.replica(laggard).view()), (3, 2));
}

#[test]
fn three_bad_leaders_in_a_row_cost_three_views() {
    for group in [Group::Directory, Group::Shard(0)] {
        let mut net = Net::new(committee_of(GENESIS, CommitteeId { epoch: 0, group, term: 0 }, &[1; 10]));
        let [first, second, third, honest] = net.leaders();
        net.node(first).proposes_invalid_blocks = true;
        net.stop(second);
        net.node(third).proposes_invalid_blocks = true;
        let origin = net.finish().origin;
        assert_eq!((origin.proposer, origin.view), (honest, 3));
        assert_eq!(net.now, (1 + 2 + 4) * TIMEOUT);
    }
}

#[test]
fn an_idle_committee_is_silent() {
    let mut net = Net::of(4);
    assert!((0..4).all(|node| net.replica(node).wake_at().is_none()));
    assert!(net.history.is_empty());
}

#[test]
fn any_one_lost_kind_of_message_is_repeated_without_a_change_of_view() {
    let losses: [fn(&Envelope) -> bool; 4] = [
        |envelope| matches!(envelope.message, Message::Proposal(_)),
        |envelope| matches!(envelope.message, Message::Vote(vote) if vote.ballot.phase == Phase::Prepare),
        |envelope| envelope.certifies(Phase::Prepare),
        |envelope| matches!(envelope.message, Message::Vote(vote) if vote.ballot.phase == Phase::Commit),
    ];
    for lost in losses {
        let mut net = Net::of(4);
        net.want_block();
        net.deliver(|envelope| !lost(envelope));
        assert_eq!(net.decision(), None);
        assert_eq!(net.finish().origin.view, 0);
        assert!(net.now < TIMEOUT);
    }
}

#[test]
fn a_committee_recovers_from_random_loss_and_restarts_and_blames_nobody() {
    for seed in 0..20 {
        println!("seed {seed}");
        let (mut rng, mut net) = (ChaCha8Rng::seed_from_u64(seed), Net::of(4));
        for _ in 0..8 {
            net.want_block();
            net.run(rng.random_range(0..2 * TIMEOUT), |_| rng.random_bool(0.4));
            let node = rng.random_range(0..4);
            if net.node(node).decided.is_none() {
                net.restart(node);
            }
        }
        net.finish();
        assert!(net.blamed.is_empty() && net.evidence.is_empty());
    }
}

/// Whoever holds a key also holds its negation, and can prove possession of both.
#[test]
fn two_members_whose_keys_cancel_cannot_block_a_change_of_view() {
    const SIGN_BIT: u8 = 0x20;
    let mut negated = signer(2).key();
    negated.0[0] ^= SIGN_BIT;
    let mut members = committee(&[1; 7]).members().to_vec();
    members[3] = member(negated, 1);
    let mut net = Net::new(Committee::new(GENESIS, RulesVersion::LATEST, ID, members, CRYPTO.clone()).into());
    net.stop(2);
    net.want_block();
    net.run(
        3 * TIMEOUT / 4,
        |envelope| !matches!(envelope.message, Message::Vote(v) if v.ballot.phase == Phase::Commit),
    );
    assert_eq!(net.blocks.len(), 1);

    // The honest five report the prepared block. The pair report none, and so form a group of their own.
    let report = net.report(2, 1, None);
    let mut mirrored = report.clone();
    mirrored.signature.0[0] ^= SIGN_BIT;
    for node in net.running() {
        net.inject(node, 2, Message::Report(Box::new(report.clone())));
        net.inject(node, 3, Message::Report(Box::new(mirrored.clone())));
    }
    net.run(TIMEOUT / 4, |envelope| matches!(envelope.message, Message::Report(_)));
    assert_eq!(net.finish(), net.blocks[0]);
    assert!(net.blamed.is_empty());
}
