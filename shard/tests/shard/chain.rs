//! S6 and S7: members judge a proposal alike, and a shard runs only so far ahead.

use std::sync::Arc;

use sherd_consensus::{Ballot, Block, Certificate, LeaderSchedule, Origin, Phase};
use sherd_primitives::*;
use sherd_shard::*;

use crate::*;

/// The only member of one of two shards. Sender 0 belongs to it.
struct Shard {
    signer: Signer,
    committee: Arc<Committee>,
    chain: ShardChain,
    pool: BatchPool,
}

impl Shard {
    fn holding(transfers: &[Transfer]) -> Self {
        let crypto: Arc<dyn Crypto> = Arc::new(RealCrypto::default());
        let (signer, index) = (Signer::new(crypto.clone(), BlsSecret([1; 32])), address(0).shard(2));
        let identity = Identity { key: signer.key(), peer_id: PeerId([0; 32]), reward_to: PAYEE };
        let id = CommitteeId { epoch: 1, group: Group::Shard(index), term: 0 };
        let committee =
            Arc::new(Committee::new(Hash::ZERO, RulesVersion::LATEST, id, vec![Member { identity, seats: 1 }], crypto));
        let chain = ShardChain::new(committee.clone(), index, 2, LeaderSchedule::new(&committee, 1), Hash([9; 32]), 0);
        let mut pool = BatchPool::default();
        pool.insert(0, checked(transfers), 0);
        Self { signer, committee, chain, pool }
    }

    fn build(&self, account: Account) -> (MicroHeader, Delta) {
        self.chain.build(Origin::default(), &self.pool.snapshot(), Delta::MAX_GAS, &Finalised(|_: &Address| account))
    }

    fn certify(&self, (header, delta): (MicroHeader, Delta), phase: Phase) -> Microblock {
        // In view 0, the only member's prepare vote would decide the block (C8).
        let ballot = Ballot { height: header.height, view: 1, phase, block: header.hash() };
        let votes = [(0, ballot.sign(&self.committee, &self.signer).signature)];
        Microblock { header, certificate: Certificate::assemble(&self.committee, ballot, None, &votes).unwrap(), delta }
    }

    fn verify(&self, microblock: Microblock) -> Result<VerifiedMicroblock, MicroblockError> {
        VerifiedMicroblock::verify(Arc::new(microblock), &self.committee, 2)
    }

    /// Certifies the next microblock, and returns its delta.
    fn extend(&mut self, account: Account) -> Delta {
        let microblock = self.verify(self.certify(self.build(account), Phase::Commit)).unwrap();
        self.pool.retire(&microblock.header.selections);
        self.chain.push(microblock.clone());
        microblock.delta.clone()
    }
}

fn verdict(
    chain: &ShardChain,
    header: &MicroHeader,
    pool: &BatchPool,
    final_height: u64,
    accounts: impl Fn(&Address) -> Account,
) -> Result<Delta, Objection> {
    chain.judge(header, &chain.gather(header, pool, final_height)?, &Finalised(accounts)).map_err(Objection::Invalid)
}

fn holding(coins: u64) -> Account {
    Account { balance: Amount::coins(coins), nonce: 0 }
}

#[test]
fn each_kind_of_doctored_proposal_is_refused() {
    let outsider = (1..100).find(|&seed| address(seed).shard(2) != address(0).shard(2)).expect("both shards have keys");
    let unfunded = transfer(&key(0), PAYEE, 100, 2, 1);
    let shard = Shard::holding(&[pay(0, 0), pay(0, 1), unfunded, pay(0, 5), pay(outsider, 0), pay(0, 1)]);
    let (header, delta) = shard.build(holding(10));
    let judge = |edit: &dyn Fn(&mut MicroHeader)| {
        let mut header = header.clone();
        edit(&mut header);
        verdict(&shard.chain, &header, &shard.pool, 5, |_| holding(10))
    };
    assert_eq!(header.selections[0].applied, Bitmap::of(6, [0, 1]));
    assert_eq!(judge(&|_| {}), Ok(delta));

    let astray = Err(Objection::Invalid("it does not extend the shard's chain"));
    assert_eq!(judge(&|header| header.epoch += 1), astray);
    assert_eq!(judge(&|header| header.shard ^= 1), astray);
    assert_eq!(judge(&|header| header.height += 1), astray);
    assert_eq!(judge(&|header| header.parent = Hash::ZERO), astray);

    let inapplicable = Err(Objection::Invalid("it marks a transfer that cannot apply"));
    // Unfunded, behind a gap, of another shard, a repeat, and past the batch's end.
    for extra in 2..7 {
        assert_eq!(judge(&|header| header.selections[0].applied.insert(extra)), inapplicable, "position {extra}");
    }
    assert_eq!(judge(&|header| header.selections[0].applied = Bitmap::of(6, [1])), inapplicable);
    assert_eq!(judge(&|header| header.selections[0].applied = Bitmap::of(16, [0, 1])), inapplicable);
    assert_eq!(judge(&|header| header.selections.push(header.selections[0].clone())), inapplicable);

    let wrong_delta = Err(Objection::Invalid("its delta is not its transfers'"));
    assert_eq!(judge(&|header| header.delta = Hash::ZERO), wrong_delta);
    assert_eq!(judge(&|header| header.selections[0].applied = Bitmap::of(6, [0])), wrong_delta);

    let marking = |batches, len, marks| {
        judge(&|header| {
            header.selections = vec![Selection { batch: Hash::ZERO, applied: Bitmap::of(len, 0..marks) }; batches]
        })
    };
    for (batches, len, marks) in [(1, 8, 0), (1, 513, 1), (2_049, 1, 1), (129, 512, 1), (33, 512, 512)] {
        assert_eq!(marking(batches, len, marks), Err(Objection::Invalid("it is too large")), "{batches} of {len}");
    }
    assert_eq!(marking(1, 8, 1), Err(Objection::Missing(vec![Hash::ZERO])));
    assert_eq!(judge(&|header| header.base = u64::MAX), Err(Objection::Behind));
}

#[test]
fn a_member_that_has_seen_more_credits_agrees_and_one_that_is_behind_waits() {
    let shard = Shard::holding(&[pay(0, 0), pay(0, 1)]);
    let (header, delta) = shard.build(holding(2));
    assert_eq!(header.transfers(), 1);
    assert_eq!(verdict(&shard.chain, &header, &shard.pool, 9, |_| RICH), Ok(delta));
    assert_eq!(verdict(&shard.chain, &header, &shard.pool, 4, |_| holding(0)), Err(Objection::Behind));
}

#[test]
fn a_member_that_has_seen_the_parent_merged_agrees() {
    let mut shard = Shard::holding(&[pay(0, 0)]);
    let first = shard.extend(holding(3));
    shard.pool.insert(0, checked(&[pay(0, 0), pay(0, 1), pay(0, 2)]), 0);
    let (header, delta) = shard.build(holding(3));
    assert_eq!(header.selections[0].applied, Bitmap::of(3, [1]), "the unmerged parent spent a nonce and funds");

    let ahead =
        ShardChain::new(shard.committee.clone(), header.shard, 2, shard.chain.schedule().clone(), header.parent, 0);
    assert_eq!(verdict(&ahead, &header, &shard.pool, 6, |address| first.effect_on(address, holding(3))), Ok(delta));
}

#[test]
fn a_shard_stops_at_its_greatest_lead() {
    let mut shard = Shard::holding(&[pay(0, 0)]);
    for _ in 0..ShardChain::MAX_LEAD {
        assert!(shard.chain.has_room());
        shard.extend(RICH);
    }
    assert!(!shard.chain.has_room());
    assert_eq!(verdict(&shard.chain, &shard.build(RICH).0, &shard.pool, 5, |_| RICH), Err(Objection::Behind));
}

#[test]
fn a_microblock_needs_its_shards_commit_certificate_and_its_own_sound_delta() {
    let shard = Shard::holding(&[pay(0, 0)]);
    let (header, delta) = shard.build(RICH);
    let minting = Delta { fees: Amount::coins(5), ..delta.clone() };
    let refusal = |header, delta: &Delta, phase| shard.verify(shard.certify((header, delta.clone()), phase)).err();
    assert_eq!(refusal(header.clone(), &delta, Phase::Commit), None);
    assert_eq!(refusal(header.clone(), &delta, Phase::Prepare), Some(SignatureError::Forged.into()));
    assert_eq!(refusal(header.clone(), &minting, Phase::Commit), Some(MicroblockError::Malformed));
    let other_epoch = MicroHeader { epoch: 2, ..header.clone() };
    assert_eq!(refusal(other_epoch, &delta, Phase::Commit), Some(MicroblockError::Malformed));
    let captured = MicroHeader { delta: minting.hash(), ..header };
    assert_eq!(refusal(captured, &minting, Phase::Commit), Some(DeltaError::Unbalanced.into()));
}

#[test]
fn the_largest_microblock_fits_two_mebibytes() {
    const MEMBERS: usize = 8_192;
    let votes = MultiSignature { signers: Bitmap::new(MEMBERS), signature: BlsSignature([0; 48]) };
    let certificate = Certificate { view: 0, votes };
    let (batches, transfers) = (MicroHeader::MAX_BATCHES, MicroHeader::MAX_TRANSFERS);
    let applied = Bitmap::of(MicroHeader::MAX_NAMED / batches, 0..transfers / batches);
    let header = MicroHeader {
        origin: Origin { attendance: Some(certificate.clone()), ..Origin::default() },
        selections: vec![Selection { batch: Hash::ZERO, applied }; batches],
        ..Shard::holding(&[]).build(RICH).0
    };
    assert!(header.is_bounded(MEMBERS));
    let delta = Delta {
        debits: vec![Debit { address: PAYEE, old_nonce: 0, new_nonce: 1, amount: Amount::ZERO }; transfers],
        credits: vec![Credit { address: PAYEE, amount: Amount::ZERO }; transfers],
        fees: Amount::ZERO,
        calls: Vec::new(),
    };
    let size = codec::encode(&Microblock { header, certificate, delta }).len();
    println!("the largest microblock takes {size} bytes");
    assert!(size + 4_096 < 2 << 20);
}
