//! V1, V4: a microblock is merged only with real endorsements from more than f weight.

use sherd_directory::*;
use sherd_primitives::*;
use sherd_shard::VerifiedMicroblock;

use crate::harness::*;

fn payments(chain: &Chain) -> [VerifiedMicroblock; 2] {
    [0, 1].map(|shard| {
        chain.microblock(shard, None, payment(chain.funded_account(shard), 0, Address([9; 20]), 5)).unwrap()
    })
}

#[test]
fn a_block_with_too_few_or_forged_endorsers_is_refused() {
    let chain = Chain::sharded();
    let (ledger, [microblock, _]) = (&chain.ledger, payments(&chain));
    let merged = vec![microblock];
    let block = chain.propose(std::slice::from_ref(&merged), &mut chain.endorse(&merged, &[0, 1])).block;
    assert_eq!((block.body.microblocks.len(), ledger.check_signatures(&block, |_| false)), (1, Ok(())));

    let signed_by = |members: &[MemberIndex]| {
        let mut block = block.clone();
        block.body.attestations.signers[0].1 = ledger.committees().directory.bitmap(members.iter().copied());
        block
    };
    let unendorsed = Some(BlockError::Broken("it merges a microblock that is not endorsed"));
    assert_eq!(chain.preview(1, signed_by(&[0]).body, &merged).err(), unendorsed);
    let bare = FinalBody { attestations: Attestations::default(), ..block.body.clone() };
    assert_eq!(chain.preview(1, bare, &merged).err(), unendorsed);
    assert_eq!(
        ledger.check_signatures(&signed_by(&[0, 2]), |_| false),
        Err(BlockError::Broken("its attestations are forged"))
    );
}

#[test]
fn a_leader_leaves_out_what_a_forger_endorsed_and_merges_the_rest() {
    let chain = Chain::sharded();
    let [first, second] = payments(&chain);
    let mut shares = chain.endorse(&[first.clone(), second.clone()], &[0, 1]);
    let forged = shares.signatures.get_mut(&Statement::Endorses(second.id())).unwrap();
    forged.remove(&1);
    forged.insert(3, signer(0).sign(&Hash::ZERO));
    let block = chain.propose(&[vec![first.clone()], vec![second]], &mut shares).block;
    assert_eq!(block.body.microblocks, [first.id()]);
    assert_eq!(shares.forgers, [(chain.ledger.committees().directory.id(), 3)]);
    assert_eq!(chain.ledger.check_signatures(&block, |_| false), Ok(()));
}

#[test]
fn a_released_genesis_gets_endorsement_with_rules_2() {
    let mut chain = Chain::new(in_format(1, genesis(Profile::Local)));
    assert_eq!(chain.ledger.endorsement_policy(), EndorsementPolicy::Shard);
    chain.wait_for(EpochPhase::Announced);
    chain.add(2_000, empty_body(), &[]).unwrap();
    assert_eq!(
        (chain.ledger.rules(), chain.ledger.endorsement_policy()),
        (RulesVersion::V2, EndorsementPolicy::Directory)
    );
}
