//! F7: genesis and one header an epoch prove today's directory, and nothing else does.

use sherd_consensus::Certified;
use sherd_directory::*;
use sherd_primitives::*;

use crate::harness::*;

fn verify(trust: &TrustAnchor, header: &Certified<FinalHeader>) -> Result<(), TrustError> {
    trust.check_final(&header.block, &header.certificate)
}

/// One epoch as a light client could see it.
struct Epoch {
    start: Ledger,
    middle: EpochProof,
    hand_over: EpochProof,
}

/// Four epochs, in which miners replace every founder.
fn history() -> Vec<Epoch> {
    let mut chain = Chain::new(genesis(Profile::Local));
    let epoch = |miner| {
        let start = chain.ledger.clone();
        let prove = |ledger: &Ledger| EpochProof {
            header: signed(&start.committees().directory, ledger.header(), 3),
            directory: ledger.committees().directory.members().to_vec(),
        };
        chain.wait_for(EpochPhase::Mining);
        chain.record(vec![chain.claim(miner, 1)]).unwrap();
        let middle = prove(&chain.ledger);
        chain.finish_epoch();
        let hand_over = prove(&chain.ledger);
        Epoch { start, middle, hand_over }
    };
    (MINER..MINER + 4).map(epoch).collect()
}

#[test]
fn hand_overs_lead_from_genesis_to_a_directory_of_strangers_in_order_only() {
    let history = history();
    let mut trust = TrustAnchor::of(&history[0].start);
    for (at, epoch) in history.iter().enumerate() {
        for (_, other) in history.iter().enumerate().filter(|(other, _)| *other != at) {
            assert_eq!(trust.advance(&other.hand_over), Err(TrustError::OutOfSequence));
            assert_eq!(trust.advance(&other.middle), Err(TrustError::OutOfSequence));
            assert_eq!(verify(&trust, &other.middle.header), Err(TrustError::OutOfSequence));
        }
        assert_eq!(trust.advance(&epoch.middle), Err(TrustError::OutOfSequence));
        assert_eq!(verify(&trust, &epoch.middle.header), Ok(()));
        assert_eq!(trust.advance(&epoch.hand_over), Ok(()));
    }
    assert_eq!(trust.epoch(), 4);
    assert!(history[3].hand_over.directory.iter().map(|member| member.identity).eq((MINER..MINER + 4).map(identity)));
}

#[test]
fn a_forged_hand_over_is_refused_and_changes_nothing() {
    let history = history();
    let (Epoch { start, hand_over, .. }, mut trust) = (&history[1], TrustAnchor::of(&history[1].start));
    let usurpers = vec![Member { identity: identity(50), seats: 1 }];
    let usurping =
        FinalHeader { next_directory: FinalHeader::directory_hash(&usurpers), ..hand_over.header.block.clone() };
    let mut reweighted = hand_over.directory.clone();
    reweighted[0].seats = 100;
    let (current, retired) = (&start.committees().directory, &history[0].start.committees().directory);
    let forgeries = [
        (hand_over.header.clone(), &usurpers, TrustError::WrongCommittee),
        (hand_over.header.clone(), &reweighted, TrustError::WrongCommittee),
        (Certified { block: usurping.clone(), ..hand_over.header.clone() }, &usurpers, SignatureError::Forged.into()),
        (signed(retired, &usurping, 4), &usurpers, SignatureError::Forged.into()),
        (signed(current, &usurping, 2), &usurpers, SignatureError::NoQuorum.into()),
    ];
    for (header, directory, error) in forgeries {
        assert_eq!(trust.advance(&EpochProof { header, directory: directory.clone() }), Err(error));
    }
    assert_eq!(trust.advance(hand_over), Ok(()));
}

#[test]
fn a_checkpoint_takes_only_its_own_header_and_shuts_out_old_keys() {
    let history = history();
    let Epoch { middle, hand_over, .. } = &history[2];
    let (mut trust, checkpoint) = (TrustAnchor::of(&history[0].start), middle.header.block.hash());
    assert_eq!(trust.jump(checkpoint, hand_over), Err(TrustError::WrongCheckpoint));
    let swapped = EpochProof { directory: hand_over.directory.clone(), ..middle.clone() };
    assert_eq!(trust.jump(checkpoint, &swapped), Err(TrustError::WrongCommittee));
    assert_eq!(trust.epoch(), 0);

    assert_eq!(trust.jump(checkpoint, middle), Ok(()));
    assert_eq!(verify(&trust, &middle.header), Ok(()));
    let rival = FinalHeader { state_root: Hash::ZERO, ..middle.header.block.clone() };
    let rival = signed(&history[2].start.committees().directory, &rival, 4);
    assert_eq!(verify(&trust, &rival), Err(TrustError::OutOfSequence));
    assert_eq!(trust.advance(&history[0].hand_over), Err(TrustError::OutOfSequence));
    assert_eq!(trust.advance(hand_over), Ok(()));
}

#[test]
fn the_trusted_header_does_not_vouch_for_a_forged_certificate() {
    let history = history();
    let Epoch { start, middle, hand_over } = &history[0];
    let forged = |proof: &EpochProof| signed(&start.committees().directory, &proof.header.block, 1);
    let mut trust = TrustAnchor::of(start);
    trust.jump(middle.header.block.hash(), middle).unwrap();
    assert_eq!(verify(&trust, &forged(middle)), Err(SignatureError::NoQuorum.into()));
    trust.advance(hand_over).unwrap();
    assert_eq!(verify(&trust, &forged(hand_over)), Err(SignatureError::NoQuorum.into()));
    assert_eq!(verify(&trust, &hand_over.header), Ok(()));
}
