//! X1, X4, X5, X7: a final block's calls, for nodes that run them and nodes that apply their changes.

use sherd_contracts::{Code, Slot};
use sherd_directory::*;
use sherd_primitives::*;
use sherd_shard::*;

use crate::harness::*;

const CONTRACT: Address = Address([0xcc; 20]);
/// sstore(0, blockhash(number - calldatasize))
const KEEP_HASH: &[u8] = &[0x36, 0x43, 0x03, 0x40, 0x5f, 0x55];
/// As a creation, it leaves the longest code.
const LONGEST: &[u8] = &[0x61, 0x60, 0x00, 0x5f, 0xf3];

fn deployment(address: Address, code: &[u8]) -> Deployment {
    Deployment { address, code: Code::new(code.to_vec().into()) }
}

fn rich_genesis() -> Genesis {
    let mut genesis = Genesis { contracts: vec![deployment(CONTRACT, KEEP_HASH)], ..genesis(Profile::Local) };
    genesis.accounts.iter_mut().for_each(|account| account.balance = Amount::coins(1_000_000));
    genesis
}

/// A shard's next microblock, of `count` like calls from one sender.
fn calling(
    chain: &Chain,
    shard: u16,
    to: Option<Address>,
    data: &[u8],
    gas_limit: u64,
    count: u32,
) -> VerifiedMicroblock {
    let (sender, gas_price) = (chain.funded_account(shard), chain.ledger.genesis().transfers.min_ethereum_price);
    let (old_nonce, data) = (chain.ledger.account(&sender).nonce, data.to_vec().into());
    let call = Call { sender, nonce: 0, to, value: Amount::ZERO, gas_limit, gas_price, data, access_list: Vec::new() };
    let amount = call.cost().unwrap().checked_mul(count.into()).unwrap();
    let debits = vec![Debit { address: sender, old_nonce, new_nonce: old_nonce + u64::from(count), amount }];
    let calls = (0..count).map(|at| (at, Call { nonce: old_nonce + u64::from(at), ..call.clone() })).collect();
    chain.microblock(shard, None, Delta { debits, calls, ..Delta::default() }).unwrap()
}

fn propose(chain: &Chain, microblocks: &[VerifiedMicroblock]) -> Transition {
    let chains: Vec<_> = microblocks.iter().map(|microblock| vec![microblock.clone()]).collect();
    chain.propose(&chains, &mut chain.endorse(microblocks, &[0, 1]))
}

#[test]
fn applying_the_changes_gives_what_running_the_calls_gives_and_the_pot_gets_the_gas_used() {
    let chain = Chain::sharded_from(rich_genesis());
    let merged = [calling(&chain, 0, Some(CONTRACT), &[0], 90_000, 2), calling(&chain, 1, None, LONGEST, 6_000_000, 1)];
    let ran = propose(&chain, &merged);
    let (header, changes) = (&ran.block.header, ran.calls.changes.clone());
    assert!(header.carries(Some(&changes)) && !header.carries(None));
    let applied = chain.ledger.follow(&ran.block, merged.to_vec(), Some(changes)).unwrap();
    assert_eq!((&applied.changed, &applied.calls.overwritten), (&ran.changed, &ran.calls.overwritten));

    let receipts = ran.calls.receipts.iter().map(|it| (it.position, it.receipt.succeeded()));
    assert_eq!(receipts.collect::<Vec<_>>(), [(0, true), (1, true), (2, true)]);
    let fees = chain.ledger.genesis().transfers.min_ethereum_price.0 * u128::from(ran.calls.receipts[2].cumulative_gas);
    assert_eq!(ran.ledger.epoch_state().pot.0 - chain.ledger.epoch_state().pot.0, fees);
    assert_restores(&applied.ledger);
}

#[test]
fn changes_too_large_for_gossip_do_not_travel_and_the_block_still_replays() {
    let mut chain = Chain::sharded_from(rich_genesis());
    let merged = [0, 1].map(|shard| calling(&chain, shard, None, LONGEST, 5_000_000, 33));
    let Transition { block, calls, .. } = propose(&chain, &merged);
    assert_eq!(calls.changes.contracts.len(), 66);
    assert!(block.header.carries(None) && !block.header.carries(Some(&calls.changes)));
    chain.merge(&merged).unwrap();
}

#[test]
fn a_block_merges_no_more_declared_gas_than_its_limit() {
    let mut chain = Chain::sharded_from(rich_genesis());
    let [first, other] = [0, 1].map(|shard| calling(&chain, shard, Some(CONTRACT), &[], Call::MAX_GAS, 16));
    let mut delta = first.delta.clone();
    (delta.debits[0].old_nonce, delta.debits[0].new_nonce) = (16, 32);
    delta.calls.iter_mut().for_each(|(_, call)| call.nonce += 16);
    let second = chain.microblock(0, Some(&first), delta).unwrap();
    let chosen = chain.choose(&[vec![first.clone(), second.clone()], vec![other.clone()]]);
    assert_eq!(chosen.iter().map(VerifiedMicroblock::id).collect::<Vec<_>>(), [first.id(), other.id()]);
    let refusal = BlockError::Broken("it merges too many microblocks, transfers or calls");
    assert_eq!(chain.merge(&[first, second, other]), Err(refusal));
}

#[test]
fn a_call_reads_the_last_256_hashes_and_no_other() {
    let mut chain = Chain::sharded_from(rich_genesis());
    let mut hashes = Vec::new();
    for _ in 0..260 {
        chain.wait(1);
        hashes.insert(0, chain.ledger.hash());
    }
    for (back, hash) in [(0, Hash::ZERO), (1, hashes[0]), (256, hashes[255]), (257, Hash::ZERO)] {
        let after = propose(&chain, &[calling(&chain, 0, Some(CONTRACT), &vec![0; back], 90_000, 1)]).ledger;
        assert_eq!(after.state().slot(&Slot { address: CONTRACT, key: Hash::ZERO }), hash, "{back} back");
    }
}

#[test]
fn the_first_rules_merge_no_call() {
    let mut chain = Chain::sharded_from(in_format(1, Genesis { contracts: Vec::new(), ..rich_genesis() }));
    let microblock = calling(&chain, 0, None, &[], 90_000, 1);
    assert_eq!(chain.merge(&[microblock]), Err(MergeError::NotNext.into()));
}

#[test]
fn genesis_contracts_are_hashed_read_back_and_checked() {
    let genesis = rich_genesis();
    assert_eq!(Genesis::parse(&genesis.to_json(), &**CRYPTO), Ok(genesis.clone()));
    let with = |contracts| Genesis { contracts, ..genesis.clone() };
    assert_ne!(with(vec![deployment(CONTRACT, &[0])]).hash(), genesis.hash());
    let precompile = Address(std::array::from_fn(|at| u8::from(at == 19)));
    let flawed = [
        (with(vec![deployment(CONTRACT, &[0]); 2]), "listed twice"),
        (with(vec![deployment(CONTRACT, &[0]); 257]), "number of contracts"),
        (with(vec![deployment(CONTRACT, &[])]), "no code"),
        (with(vec![deployment(CONTRACT, &[0; Code::MAX_BYTES + 1])]), "at most 24576 bytes"),
        (with(vec![deployment(Address::ZERO, &[0])]), "zero address"),
        (with(vec![deployment(precompile, &[0])]), "precompile"),
        (Genesis { version: 1, ..genesis.clone() }, "format 1"),
    ];
    for (genesis, why) in flawed {
        let error = Genesis::parse(&genesis.to_json(), &**CRYPTO).unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
}

#[test]
fn a_transfer_from_an_address_with_code_has_no_route() {
    let (key, genesis) = (AccountKey::from_bytes([1; 32]).unwrap(), rich_genesis());
    let transfer = key.pay(Form::Ethereum, Address([1; 20]), Amount(1), 0, &genesis.transfers).unwrap();
    let contracts = vec![deployment(transfer.sender(), &[0])];
    let routes = [genesis.clone(), Genesis { contracts, ..genesis }].map(|it| Chain::new(it).ledger.route(&transfer));
    assert_eq!(routes, [Ok(Route::Plain), Err(NoRoute::SenderHasCode)]);
}
