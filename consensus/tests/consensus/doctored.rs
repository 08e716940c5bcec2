//! C2 to C4: nothing doctored counts, and the honest votes still do.

use std::sync::Arc;

use sherd_consensus::*;
use sherd_primitives::*;

use crate::harness::*;

/// The same four keys in another chain, epoch, shard and job.
fn other_committees() -> [Arc<Committee>; 4] {
    [
        (Hash([8; 32]), ID),
        (GENESIS, CommitteeId { epoch: 4, ..ID }),
        (GENESIS, CommitteeId { group: Group::Shard(0), ..ID }),
        (GENESIS, CommitteeId { term: 1, ..ID }),
    ]
    .map(|(genesis, id)| committee_of(genesis, id, &[1; 4]))
}

/// Every context that differs from the right one in one respect.
fn wrong_contexts(ballot: Ballot) -> Vec<(Arc<Committee>, Ballot)> {
    let phase = if ballot.phase == Phase::Prepare { Phase::Commit } else { Phase::Prepare };
    let ballots = [
        Ballot { phase, ..ballot },
        Ballot { view: ballot.view + 1, ..ballot },
        Ballot { height: ballot.height + 1, ..ballot },
        Ballot { block: Hash::ZERO, ..ballot },
    ];
    ballots
        .map(|ballot| (committee(&[1; 4]), ballot))
        .into_iter()
        .chain(other_committees().map(|at| (at, ballot)))
        .collect()
}

/// Bitmaps that are short, long, have a stray bit, or name someone who did not sign. Members 0 to 2 did.
fn wrong_bitmaps() -> [Bitmap; 5] {
    [Bitmap::new(0), Bitmap::of(16, 0..3), Bitmap::of(8, [0, 1, 2, 7]), Bitmap::of(4, 0..4), Bitmap::of(4, 1..4)]
}

fn doctored_certificates(ballot: Ballot) -> Vec<Certificate> {
    let committee = committee(&[1; 4]);
    let good = certificate(&committee, ballot, &[0, 1, 2]).votes;
    let moved = wrong_contexts(ballot).into_iter().map(|(at, ballot)| certificate(&at, ballot, &[0, 1, 2]).votes);
    let relabelled = wrong_bitmaps().map(|signers| MultiSignature { signers, ..good });
    let others = [
        certificate(&committee, ballot, &[0, 1]).votes,
        MultiSignature { signers: good.signers.clone(), ..certificate(&committee, ballot, &[0, 1, 1]).votes },
        MultiSignature { signature: BlsSignature([0xff; 48]), ..good.clone() },
    ];
    moved.chain(relabelled).chain(others).map(|votes| Certificate { view: ballot.view, votes }).collect()
}

#[test]
fn a_doctored_certificate_neither_locks_nor_decides() {
    for phase in [Phase::Prepare, Phase::Commit] {
        let block = Net::of(4).new_block(0);
        let ballot = Net::of(4).ballot(0, phase, &block);
        let has_effect = |certificate: Certificate| {
            let mut net = Net::of(4);
            let ([leader, member], block) = (net.leaders(), net.new_block(0));
            net.inject(member, leader, net.proposal(0, &block, None));
            let verified = certificate.verify(&net.committee, 1, phase, block.hash()).is_ok();
            net.inject(member, leader, Message::Certificate { height: 1, phase, block: block.hash(), certificate });
            let counted = net.decision().is_some() || net.votes_of(member).len() > 1;
            assert_eq!((verified, net.blamed.is_empty()), (counted, counted));
            counted
        };
        assert!(has_effect(certificate(&committee(&[1; 4]), ballot, &[0, 1, 2])));
        for certificate in doctored_certificates(ballot) {
            assert!(!has_effect(certificate.clone()), "{certificate:?}");
        }
    }
}

#[test]
fn a_certificate_weighs_seats_and_not_keys() {
    let committee = committee(&[7, 1, 1, 1]);
    let ballot = Ballot { height: 1, view: 0, phase: Phase::Commit, block: Hash::ZERO };
    let verify = |voters| certificate(&committee, ballot, voters).verify(&committee, 1, Phase::Commit, Hash::ZERO);
    assert_eq!(verify(&[1, 2, 3]), Err(SignatureError::NoQuorum));
    assert_eq!(verify(&[0]), Ok(()));
}

#[test]
fn a_vote_sent_twice_counts_once() {
    let mut net = Net::of(4);
    let [leader, voter] = net.leaders();
    net.want_block();
    let vote = net.ballot(0, Phase::Prepare, &net.blocks[0]).sign(&net.committee, signer(voter));
    (0..3).for_each(|_| net.inject(leader, voter, Message::Vote(vote)));
    assert!(!net.history.iter().any(|envelope| envelope.certifies(Phase::Prepare)));
    net.finish();
    assert!(net.blamed.is_empty() && net.evidence.is_empty());
}

#[test]
fn a_forged_vote_is_found_and_the_honest_ones_still_certify() {
    let mut net = Net::of(4);
    let ([leader, forger], block) = (net.leaders(), net.new_block(0));
    let ballot = net.ballot(0, Phase::Prepare, &block);
    let moved = wrong_contexts(ballot).into_iter().map(|(at, ballot)| ballot.sign(&at, signer(forger)).signature);
    for signature in moved.chain([ballot.sign(&net.committee, signer(leader)).signature, BlsSignature([0xff; 48])]) {
        let mut net = Net::of(4);
        net.stop(forger);
        net.want_block();
        net.inject(leader, forger, Message::Vote(Vote { ballot, signature }));
        assert_eq!(net.finish(), block);
        assert_eq!(net.blamed, [(forger, "forged a vote")]);
    }
}

#[test]
fn a_doctored_report_is_left_out_and_the_view_still_opens() {
    let mut net = Net::of(4);
    let ([liar, next], block) = (net.leaders(), net.new_block(0));
    let prepared_in = |view, voters: &[MemberIndex]| {
        let certificate = certificate(&net.committee, net.ballot(view, Phase::Prepare, &block), voters);
        Some(Prepared { block: block.hash(), certificate })
    };
    let (bare, locked) = (net.report(liar, 1, None), net.report(liar, 1, prepared_in(0, &[0, 1, 2])));
    let mut reports = vec![
        Report { signature: locked.signature, ..bare.clone() },
        Report { signature: net.report(liar, 2, None).signature, ..bare.clone() },
        Report { signature: BlsSignature([0xff; 48]), ..bare.clone() },
        net.report(next, 1, None),
        Report { block: Some(block.clone()), ..net.report(liar, 1, prepared_in(0, &[0, 1])) },
        Report { block: Some(block.clone()), ..net.report(liar, 1, prepared_in(1, &[0, 1, 2])) },
        Report { block: Some(TestBlock { payload: 9, ..block.clone() }), ..locked.clone() },
        locked,
    ];
    let contexts = other_committees().map(|at| (at, 1)).into_iter().chain([(net.committee.clone(), 2)]);
    reports.extend(contexts.map(|(at, height)| Report {
        signature: signer(liar).sign(&Report::<TestBlock>::digest(&at, height, 1, Lock::None)),
        ..bare.clone()
    }));
    for report in reports {
        let mut net = Net::of(4);
        net.stop(liar);
        net.inject(next, liar, Message::Report(Box::new(report.clone())));
        assert_eq!(net.finish().origin.view, 1, "{report:?}");
        // A report that lacks its block could be an honest copy for another seat.
        let lacks_block = report.prepared.as_ref().map(|it| it.block) != report.block.as_ref().map(Block::hash);
        let blamed: Vec<_> = net.blamed.iter().map(|(member, _)| *member).collect();
        assert_eq!(blamed, if lacks_block { vec![] } else { vec![liar] }, "{report:?}");
    }
}

fn proof(at: &Committee, height: Height, view: View, claims: &[(Lock, &[MemberIndex])]) -> ViewProof {
    let signatures = claims.iter().flat_map(|&(lock, members)| {
        members.iter().map(move |&member| signer(member).sign(&Report::<TestBlock>::digest(at, height, view, lock)))
    });
    ViewProof {
        view,
        claims: claims.iter().map(|(lock, members)| (*lock, at.bitmap(members.iter().copied()))).collect(),
        signature: CRYPTO.aggregate(&signatures.collect::<Vec<_>>()).unwrap(),
        highest: None,
    }
}

fn prepared(net: &Net, view: View, block: &TestBlock) -> Prepared {
    let certificate = certificate(&net.committee, net.ballot(view, Phase::Prepare, block), &[0, 1, 2]);
    Prepared { block: block.hash(), certificate }
}

/// Whether a member in view 0 votes for `block` when the leader of view 2 proposes it with this proof.
fn wins_a_vote(block: &TestBlock, proof: Option<ViewProof>) -> bool {
    let mut net = Net::of(4);
    let [member, _, leader] = net.leaders();
    net.inject(member, leader, net.proposal(2, block, proof));
    assert_eq!(net.votes_of(member).is_empty(), !net.blamed.is_empty());
    net.blamed.is_empty()
}

#[test]
fn a_doctored_view_proof_opens_nothing() {
    let mut net = Net::of(4);
    let (block, at) = (net.new_block(2), &net.committee);
    let good = proof(at, 1, 2, &[(Lock::None, &[0, 1, 2])]);
    assert!(wins_a_vote(&block, Some(good.clone())));
    assert!(!wins_a_vote(&block, None));

    let mut proofs = vec![
        proof(at, 1, 2, &[(Lock::None, &[0, 1])]),
        proof(at, 1, 2, &[(Lock::None, &[0, 1]), (Lock::None, &[1])]),
        proof(at, 2, 2, &[(Lock::None, &[0, 1, 2])]),
        ViewProof { view: 2, ..proof(at, 1, 1, &[(Lock::None, &[0, 1, 2])]) },
        ViewProof { claims: Vec::new(), ..good.clone() },
    ];
    proofs.extend(other_committees().map(|at| proof(&at, 1, 2, &[(Lock::None, &[0, 1, 2])])));
    proofs.extend(wrong_bitmaps().map(|signers| ViewProof { claims: vec![(Lock::None, signers)], ..good.clone() }));
    for proof in proofs {
        assert!(!wins_a_vote(&block, Some(proof.clone())), "{proof:?}");
        let mut net = Net::of(4);
        net.inject(0, 1, Message::Report(Box::new(Report { opening: Some(proof), ..net.report(1, 3, None) })));
        assert_eq!((net.replica(0).view(), net.blamed.len()), (0, 1));
    }
}

#[test]
fn a_leader_cannot_strip_or_swap_the_highest_prepared_block() {
    let mut net = Net::of(4);
    let [older, newer, fresh] = [0, 1, 2].map(|view| net.new_block(view));
    let (low, high) = (prepared(&net, 0, &older), prepared(&net, 1, &newer));
    let claims: [(_, &[_]); 3] = [(Lock::None, &[0]), (low.lock(), &[1]), (high.lock(), &[2])];
    let reports = proof(&net.committee, 1, 2, &claims);
    let showing = |highest| Some(ViewProof { highest, ..reports.clone() });

    assert!(wins_a_vote(&newer, showing(Some(high.clone()))));
    assert!(!wins_a_vote(&fresh, showing(Some(high.clone()))));
    assert!(!wins_a_vote(&older, showing(Some(low))));
    assert!(!wins_a_vote(&fresh, showing(None)));
    assert!(!wins_a_vote(&fresh, showing(Some(prepared(&net, 2, &fresh)))));
    let stripped = ViewProof { claims: vec![(Lock::None, net.committee.bitmap(0..3))], ..reports.clone() };
    assert!(!wins_a_vote(&fresh, Some(stripped)));
    for certificate in doctored_certificates(net.ballot(1, Phase::Prepare, &fresh)) {
        assert!(!wins_a_vote(&fresh, showing(Some(Prepared { block: fresh.hash(), certificate }))));
    }
}

#[test]
fn a_proposal_must_come_from_the_leader_and_tell_the_truth_about_its_origin() {
    let mut net = Net::of(4);
    net.finish();
    let parent = net.ballot(0, Phase::Commit, &net.blocks[0]);
    net.next_height();
    let ([leader, member, other], block) = (net.leaders(), net.new_block(0));
    let attended = |certificate| Origin { attendance: Some(certificate), ..block.origin.clone() };
    let honest = attended(certificate(&net.committee, parent, &[0, 1, 2]));

    let mut lies = vec![
        (other, honest.clone()),
        (leader, Origin { proposer: other, ..honest.clone() }),
        (leader, Origin { view: 4, ..honest.clone() }),
    ];
    lies.extend(doctored_certificates(parent).into_iter().map(|certificate| (leader, attended(certificate))));
    for (from, origin) in lies.into_iter().chain([(leader, honest.clone())]) {
        net.restart(member);
        net.inject(member, from, net.proposal(0, &TestBlock { origin: origin.clone(), payload: 0 }, None));
        let voted = net.votes_of(member).iter().any(|ballot| ballot.height == 2);
        assert_eq!(voted, (from, &origin) == (leader, &honest), "{origin:?}");
    }
}

#[test]
fn a_leader_handed_a_proof_of_a_withheld_block_makes_its_own() {
    let mut net = Net::of(4);
    let [liar, leader, second, third] = net.leaders();
    let withheld = net.new_block(0);
    net.stop(liar);
    let honest_looking = proof(&net.committee, 1, 1, &[(Lock::None, &[liar, second, third])]);
    let opening = Some(ViewProof { highest: Some(prepared(&net, 0, &withheld)), ..honest_looking });
    net.inject(leader, liar, Message::Report(Box::new(Report { opening, ..net.report(liar, 1, None) })));

    let decided = net.finish();
    assert_eq!((decided.origin.proposer, decided.origin.view), (leader, 1));
}
