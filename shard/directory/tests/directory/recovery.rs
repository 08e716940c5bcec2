//! R6: a restart is final only for those who were given its file, and undoes nothing that they hold.

use std::ops::Range;
use std::sync::Arc;

use sherd_consensus::Certified;
use sherd_directory::*;
use sherd_primitives::*;
use sherd_shard::Microblock;

use crate::harness::*;

/// In epoch 1, with fees in the pot.
fn halted(genesis: Genesis) -> Chain {
    let mut chain = Chain::sharded_from(genesis);
    let delta = payment(chain.funded_account(0), 0, chain.funded_account(1), 5);
    chain.merge(&[chain.microblock(0, None, delta).unwrap()]).unwrap();
    chain
}

fn recover(chain: &Chain, founders: Range<u8>) -> Recovery {
    chain.ledger.recover(founders.map(new_member).collect(), None).unwrap()
}

fn parse(chain: &Chain, text: &str) -> Result<Recovery, RecoveryError> {
    Recovery::parse(text, chain.ledger.genesis_hash(), &**CRYPTO)
}

/// The chain after the restart block, as a node applies it that has read the file.
fn restarted(chain: &Chain, recovery: &Recovery) -> Chain {
    let read = parse(chain, &recovery.to_json(chain.ledger.genesis_hash())).unwrap();
    assert_eq!(read, *recovery);
    let ledger = chain.ledger.clone().following(read).unwrap();
    let full = recovery.block_after(ledger.height()).unwrap();
    assert_eq!(TrustAnchor::of(&ledger).check_block(&full.block), Ok(()));
    let ledger = ledger.replay(&full.block.block, Vec::new()).unwrap().ledger;
    assert_restores(&ledger);
    Chain { ledger, ..chain.clone() }
}

/// The proof of a chain's last block, which `by` certified or else nobody did.
fn proof(chain: &Chain, by: Option<&Chain>) -> EpochProof {
    let header = chain.ledger.header();
    EpochProof {
        header: match by {
            Some(by) => signed(&by.ledger.committees().directory, header, usize::MAX),
            None => Certified::by_nobody(header.clone()),
        },
        directory: chain.ledger.committees().directory.members().to_vec(),
    }
}

fn after(chain: &Chain, step: fn(&mut Chain)) -> Chain {
    let mut next = chain.clone();
    step(&mut next);
    next
}

fn anchor(chain: &Chain, recovery: &Recovery) -> TrustAnchor {
    TrustAnchor::of(&chain.ledger.clone().following(recovery.clone()).unwrap())
}

#[test]
fn a_restart_in_any_phase_and_under_any_rules_seats_its_founders_and_the_chain_goes_on() {
    for version in [1, 2] {
        let mut old = halted(in_format(version, genesis(Profile::Open)));
        for phase in [EpochPhase::Settled, EpochPhase::Mining, EpochPhase::Drawing, EpochPhase::Announced] {
            old.wait_for(phase);
            let recovery = recover(&old, 50..54);
            let mut chain = restarted(&old, &recovery);
            let directory = &chain.ledger.committees().directory;
            assert_eq!(directory.members(), [50, 51, 52, 53].map(|seed| Member { identity: identity(seed), seats: 1 }));
            assert_eq!((Some(directory.domain()), chain.ledger.rules()), (recovery.hash(), RulesVersion::V2));
            assert_eq!(chain.ledger.account(&old.funded_account(0)), Account { balance: Amount(994), nonce: 1 });
            chain.record((20..26).map(|seed| chain.claim(seed, 1)).collect()).unwrap();
            chain.run_until(|ledger| ledger.epoch() == 3);
            assert_eq!(chain.ledger.committees().shards.len(), 2);
        }
    }
}

#[test]
fn a_permanent_quorum_passes_to_the_new_founders() {
    let founders = (0..4).map(|seed| Founder { permanent: true, ..founder(seed, 2) }).collect();
    let old = Chain::settled(Genesis { founders, open_seats: Some(3), ..slow_genesis(4) });
    let chain = restarted(&old, &recover(&old, 50..52));
    assert_eq!(
        chain.ledger.epoch_state().roster.permanent_members(),
        [50, 51].map(|seed| Member { identity: identity(seed), seats: 4 })
    );
}

#[test]
fn a_file_carries_the_block_that_was_only_prepared() {
    let chain = halted(genesis(Profile::Local));
    let delta = payment(chain.funded_account(1), 0, chain.funded_account(0), 7);
    let merged = vec![chain.microblock(1, None, delta).unwrap()];
    let Transition { block, ledger, .. } =
        chain.propose(std::slice::from_ref(&merged), &mut chain.endorse(&merged, &[0, 1]));
    let microblocks = vec![Arc::new(Microblock::clone(&merged[0]))];
    let adopted = FullBlock { block: Certified::by_nobody(block).into(), microblocks, changes: None };
    let recovery = ledger.recover(vec![new_member(50)], Some(adopted.clone())).unwrap();
    assert_eq!(recovery.block_after(chain.ledger.height()).as_ref(), Some(&adopted));
    assert!(TrustAnchor::of(&chain.ledger).check_block(&adopted.block).is_err());
    assert_eq!(anchor(&chain, &recovery).check_block(&adopted.block), Ok(()));
    let chain = restarted(&Chain { ledger, ..chain }, &recovery);
    assert_eq!(chain.ledger.header().total_transfers, 2);
}

#[test]
fn a_file_of_another_network_or_a_damaged_one_is_refused() {
    let (chain, other) = (halted(genesis(Profile::Local)), Chain::new(genesis(Profile::Open)));
    let (hash, recovery) = (chain.ledger.genesis_hash(), recover(&chain, 50..52));
    assert_eq!(parse(&other, &recovery.to_json(hash)), Err(RecoveryError::OtherNetwork(hash)));
    let refused = |naming: &str, edit: fn(&mut serde_json::Value)| {
        let mut file = serde_json::from_str(&recovery.to_json(hash)).unwrap();
        edit(&mut file);
        let error = parse(&chain, &file.to_string()).unwrap_err().to_string();
        assert!(error.contains(naming), "{error}");
    };
    refused("format 2", |it| it["version"] = 2.into());
    refused("no restart", |it| it["restarts"] = serde_json::json!([]));
    refused("do not fit", |it| it["restarts"][0]["header"]["restarts"] = false.into());
    refused("do not fit", |it| it["restarts"] = vec![it["restarts"][0].clone(); 2].into());
    refused("not what", |it| it["restarts"][0]["adopted"] = "00".into());
    refused("from 1", |it| it["restarts"][0]["founders"] = serde_json::json!([]));
    refused("twice", |it| it["restarts"][0]["founders"][1] = it["restarts"][0]["founders"][0].clone());
    refused("possession", |it| {
        it["restarts"][0]["founders"][1]["possession"] = it["restarts"][0]["founders"][0]["possession"].clone();
    });
}

#[test]
fn a_recovery_never_undoes_a_block_that_a_node_holds() {
    let earlier = halted(genesis(Profile::Local));
    let last = after(&earlier, |it| it.wait(1));
    let recovery = recover(&last, 50..54);
    let follow = |chain: &Chain| chain.ledger.clone().following(recovery.clone()).err();
    assert_eq!([&earlier, &last, &restarted(&last, &recovery)].map(follow), [None, None, None]);
    for chain in [after(&earlier, |it| it.wait(2)), after(&last, |it| it.wait(1)), after(&last, Chain::finish_epoch)] {
        assert_eq!(follow(&chain), Some(RecoveryError::WouldUndo(chain.ledger.height())));
    }
}

#[test]
fn the_old_directory_is_refused_above_the_last_block_and_beside_it() {
    let earlier = halted(genesis(Profile::Local));
    let last = after(&earlier, |it| it.wait(1));
    let recovery = recover(&last, 50..54);
    for rival in [after(&earlier, |it| it.wait(2)), after(&last, |it| it.wait(1)), after(&last, Chain::finish_epoch)] {
        let (proof, mut trust) = (proof(&rival, Some(&earlier)), anchor(&earlier, &recovery));
        let Certified { block, certificate } = &proof.header;
        assert_eq!(TrustAnchor::of(&earlier.ledger).check_final(block, certificate), Ok(()));
        assert_eq!(trust.check_final(block, certificate), Err(TrustError::Superseded));
        assert_eq!(trust.jump(block.hash(), &proof), Err(TrustError::Superseded));
    }
}

#[test]
fn nobody_follows_a_restart_without_its_file() {
    let old = halted(genesis(Profile::Local));
    let (recovery, rival) = (recover(&old, 50..54), recover(&old, 60..64));
    let (chain, hash) = (restarted(&old, &recovery), recovery.hash().unwrap());
    let block = recovery.block_after(old.ledger.height()).unwrap().block;
    for given in [Recovery::default(), rival] {
        for proof in [proof(&chain, None), proof(&chain, Some(&old))] {
            assert_eq!(anchor(&old, &given).advance(&proof), Err(TrustError::UnknownRecovery(hash)));
            assert_eq!(anchor(&old, &given).jump(hash, &proof), Err(TrustError::UnknownRecovery(hash)));
        }
        assert!(old.ledger.clone().following(given.clone()).unwrap().replay(&block.block, Vec::new()).is_err());
        assert_eq!(chain.ledger.clone().following(given).err(), Some(RecoveryError::Missing(hash)));
    }
}

#[test]
fn signatures_after_a_restart_are_worthless_on_the_old_chain_though_the_keys_are_the_same() {
    let old = Chain::settled(genesis(Profile::Local));
    let (new, continued) = (restarted(&old, &recover(&old, 0..4)), after(&old, Chain::finish_epoch));
    let [ours, theirs] = [&new, &continued].map(|chain| &chain.ledger.committees().directory);
    assert_eq!((ours.id(), ours.members()), (theirs.id(), theirs.members()));
    let hand_over = after(&new, Chain::finish_epoch);
    let mut trust = TrustAnchor::of(&new.ledger);
    assert_eq!(trust.advance(&proof(&hand_over, Some(&continued))), Err(SignatureError::Forged.into()));
    assert_eq!(trust.advance(&proof(&hand_over, Some(&new))), Ok(()));
}

#[test]
fn epoch_proofs_lead_from_genesis_across_two_recoveries_in_one_file() {
    for epochs_between in [0, 1] {
        let start = Chain::new(genesis(Profile::Local));
        let mut chain = after(&start, Chain::finish_epoch);
        let (mut proofs, mut files) = (vec![proof(&chain, Some(&start))], Vec::new());
        for (founders, epochs) in [(50..54, epochs_between), (60..62, 1)] {
            let recovery = recover(&chain, founders);
            chain = restarted(&chain, &recovery);
            proofs.push(proof(&chain, None));
            files.push(recovery);
            for _ in 0..epochs {
                let next = after(&chain, Chain::finish_epoch);
                proofs.push(proof(&next, Some(&chain)));
                chain = next;
            }
        }
        let reach = |recovery| {
            let mut trust = anchor(&start, recovery);
            proofs.iter().try_for_each(|proof| trust.advance(proof)).map(|()| trust.height())
        };
        let second = files[1].hash().unwrap();
        assert_eq!(reach(&files[1]), Ok(chain.ledger.height()));
        assert_eq!(reach(&files[0]), Err(TrustError::UnknownRecovery(second)));
        assert_eq!(chain.ledger.following(files[0].clone()).err(), Some(RecoveryError::Missing(second)));
    }
}

#[test]
fn the_founders_seats_must_leave_room_for_the_miners() {
    let founders = (0..2).map(|seed| Founder { permanent: true, ..founder(seed, 700) }).collect();
    let ledger = Chain::new(Genesis { founders, open_seats: Some(600), ..genesis(Profile::Open) }).ledger;
    let refusal = |count| ledger.recover((0..count).map(new_member).collect(), None).err();
    assert_eq!(refusal(4), None);
    assert_eq!(refusal(3), Some(RecoveryError::Founders("that many founders would have too many seats")));
}
