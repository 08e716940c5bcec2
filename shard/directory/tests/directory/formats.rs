//! U3: the bytes of rules 2 are pinned. If a test here fails, a hashed, stored or sent format has changed.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sherd_consensus::raft::{self, Entry, Position};
use sherd_consensus::{Consensus, Phase};
use sherd_contracts::{Code, Log, Move, Outcome, Receipt};
use sherd_core::{Gossip, LoggedBlock, Message, Reply, Request};
use sherd_directory::*;
use sherd_primitives::*;
use sherd_shard::*;

use crate::harness::*;

const CONTRACT: Address = Address([0xcc; 20]);
/// sstore(0, callvalue), and log1(0, 0, caller)
const KEEP_AND_LOG: &[u8] = &[0x34, 0x5f, 0x55, 0x33, 0x5f, 0x5f, 0xa1];

fn pbft_genesis() -> Genesis {
    let contracts = vec![Deployment { address: CONTRACT, code: Code::new(KEEP_AND_LOG.into()) }];
    let mut genesis = Genesis { version: 2, contracts, ..genesis(Profile::Local) };
    genesis.accounts.iter_mut().for_each(|account| account.balance = Amount::coins(1_000));
    genesis
}

/// With two shards, and a microblock that calls the contract.
fn before_a_call() -> (Chain, VerifiedMicroblock) {
    let chain = Chain::sharded_from(pbft_genesis());
    let (sender, gas_price) = (chain.funded_account(0), chain.ledger.genesis().transfers.min_ethereum_price);
    let (to, data, access_list) = (Some(CONTRACT), vec![1, 2].into(), vec![(CONTRACT, vec![Hash::ZERO])]);
    let call = Call { sender, nonce: 0, to, value: Amount(7), gas_limit: 90_000, gas_price, data, access_list };
    let debits = vec![Debit { address: sender, old_nonce: 0, new_nonce: 1, amount: call.cost().unwrap() }];
    let microblock = chain.microblock(0, None, Delta { debits, calls: vec![(0, call)], ..Delta::default() }).unwrap();
    (chain, microblock)
}

fn digest(value: &impl Serialize) -> Hash {
    Hash::of("test/format", value)
}

#[track_caller]
fn assert_pinned<const N: usize>(hashes: [Hash; N], pinned: [&str; N]) {
    assert_eq!(hashes.map(|hash| hash.to_string()), pinned);
}

#[test]
fn a_genesis_of_either_consensus_keeps_its_hash_and_its_first_block() {
    let mut raft = Genesis { consensus: Consensus::Raft, ..pbft_genesis() };
    raft.founders.iter_mut().for_each(|founder| founder.permanent = true);
    let [pbft, raft] = [pbft_genesis(), raft].map(|genesis| Chain::new(genesis).ledger);
    assert_pinned(
        [pbft.genesis_hash(), pbft.hash(), raft.genesis_hash(), raft.hash()],
        [
            "0xec01b1e1d0427a58a1f92e95bb2ca5a631b4724536cba939747f88372f97b672",
            "0xd217202a51545b896a31c8353db4d8f1e5b4595b84fda1a1cb9f1b6907ff375e",
            "0x7b8f5149cf32c7e19a123251133ca34fa583bbb0809e2e007fed9321521868d7",
            "0x5d437d5263b4adefde179a446523be0524d2f438e54d86e5e7297994694d50b7",
        ],
    );
}

#[test]
fn a_chain_keeps_its_hashes_through_a_call_each_change_and_their_hand_overs() {
    let (mut chain, microblock) = before_a_call();
    chain.merge(&[microblock]).unwrap();
    let after_call = chain.ledger.hash();

    let mut genesis = Genesis { open_seats: Some(0), ..pbft_genesis() };
    genesis.founders.iter_mut().for_each(|founder| founder.permanent = true);
    let mut chain = Chain::settled(genesis);
    let changes = [
        Change::Set(Setting::EpochReward(Amount(5))),
        Change::Set(Setting::Epoch(20_000)),
        Change::Set(Setting::Shards(3)),
        Change::Set(Setting::ShardSize(4)),
        Change::Set(Setting::Endorsement(EndorsementPolicy::Shard)),
        Change::AddMember(new_member(50).into()),
        Change::RemoveMember(identity(3).peer_id),
    ];
    for change in changes {
        let (domain, counter) =
            (chain.ledger.committees().directory.domain(), chain.ledger.epoch_state().governance.counter);
        let seeds = (0..4).chain(matches!(change, Change::AddMember(_)).then_some(50));
        let approvals = seeds.map(|seed| Approval::new(domain, counter, change.clone(), signer(seed))).collect();
        chain.add(1, FinalBody { approvals, ..chain.body() }, &[]).unwrap();
        chain.finish_epoch();
        assert!(chain.ledger.epoch_state().governance.counter > counter, "{change} is carried out");
    }
    assert_pinned(
        [after_call, chain.ledger.hash()],
        [
            "0xf6773f7ace09d65bf03d5dd9d44a0761fa184514f0b2a3cc7174c5fef526867b",
            "0x3f758a081bdfccd0e108f1d6e8793c719164c1b17d0297c00b1466b41a748710",
        ],
    );
}

#[test]
fn a_receipt_a_log_entry_and_a_recovery_file_keep_their_bytes() {
    let log = Log { address: CONTRACT, topics: vec![Hash([1; 32])], data: vec![2].into() };
    let moves = vec![Move { from: CONTRACT, to: Some(Address([3; 20])), amount: Amount(4) }];
    let receipts =
        [Outcome::Succeeded, Outcome::Reverted(vec![5].into()), Outcome::Failed("why".into())].map(|outcome| {
            let receipt = Receipt { outcome, gas_used: 6, logs: vec![log.clone()], moves: moves.clone() };
            BlockReceipt { position: 7, cumulative_gas: 8, first_log: 9, receipt }
        });

    let (chain, microblock) = before_a_call();
    let merged = [microblock];
    let transition = chain.propose(&[merged.to_vec()], &mut chain.endorse(&merged, &[0, 1]));
    let mut block = transition.block.clone();
    block.body.position = Some(Position { term: 2, index: 3 });
    let (microblock, changes) = (Some(merged[0].shared()), transition.carried_changes());
    let logged = LoggedBlock { block: Arc::new(block), microblock, changes, batches: Arc::default() };
    let entry = Entry { term: 2, block: Some(logged) };

    let recovery = chain.ledger.recover((50..54).map(new_member).collect(), None).unwrap();
    let file = recovery.to_json(chain.ledger.genesis_hash());
    assert_pinned(
        [digest(&receipts), digest(&entry), digest(&file)],
        [
            "0x05d9396ca3ab143d2928be406f5ace52390fc59af64b6f2d274c7798882df0aa",
            "0x17c7b2fe291429cae0bce721b03daa694ef24c9a697b5e407cd63f8ac7fe732e",
            "0x1971369d66900a6cc87b31a7aee23063a9c22143a87cdc9e4be04250c1a2413c",
        ],
    );
}

/// A variant is encoded as its place, so a new one goes last. Serde lists them all when it refuses an unknown one.
#[test]
fn variants_keep_their_places() {
    #[track_caller]
    fn starts_with<T: DeserializeOwned>(pinned: &str) {
        let error = serde_json::from_str::<T>(r#""none of them""#).err().unwrap().to_string();
        let variants: Vec<_> = error.split('`').skip(3).step_by(2).collect();
        assert!(variants.starts_with(&pinned.split(' ').collect::<Vec<_>>()), "{}", variants.join(" "));
    }
    starts_with::<Message>(
        "Directory Shard Batch Offer Forward Claim Ahead Request Reply Proposed Body Attest Overdue Accused \
         Approval Raft Watch Leading Committed Microblock Proposing Vouch",
    );
    starts_with::<Gossip>("Block Microblock Claim Evidence");
    starts_with::<Request>("Blocks Microblocks Batches EpochProofs Checkpoint Snapshot Chunk Prepared Named");
    starts_with::<Reply>("Blocks Microblocks Batches EpochProofs Checkpoint Snapshot Chunk Prepared");
    starts_with::<sherd_consensus::Message<FinalBlock>>("Proposal Vote Certificate Report LateVote");
    starts_with::<raft::Body<LoggedBlock>>("Append Appended Mismatch Sync Heartbeat Alive Campaign Vote TimeoutNow");
    starts_with::<Phase>("Prepare Commit");
    starts_with::<Group>("Directory Shard");
    starts_with::<Statement>("Endorses Answers");
    starts_with::<Seated>("Drawn Replaced Directory");
    starts_with::<EpochPhase>("settled mining drawing announced");
    starts_with::<NoRoute>("NoContracts ZilliqaToContract TooMuchGas SenderHasCode");
    starts_with::<DropReason>("Outbid NonceSpent InsufficientFunds Expired Displaced NoRoute");
}
