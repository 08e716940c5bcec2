//! A lookup's past, on a chain with contracts.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};
use sherd_contracts::{Slot, State};
use sherd_core::{Archive, PastState, Store, StoreError, Table};
use sherd_primitives::{Address, Amount, Call, Form, Hash, RealCrypto, Transfer};

use crate::network::{Node, PAYEE, RULES, hex, key, pay, solo, until};

const MOVES: u64 = 2_050;

/// Creates a contract that takes two words, and reverts if the first is 0. Otherwise it stores the height under the
/// first, logs the topics 1 and the first, and sends [`PAYEE`] one wei as many times as the second says.
const DISPENSER: &str = concat!(
    "60418060095f395ff3",
    "5f35806009575f5ffd",
    "5b43815560015f5fa2",
    "6020355b80601b57005b5f5f5f5f6001730707070707070707070707070707070707070707",
    "5ff15060019003601556",
);
/// A creation that destroys itself, and with it its coins.
const BURNER: &str = "30ff";

fn word(number: u64) -> Hash {
    let mut word = Hash::ZERO;
    word.0[24..].copy_from_slice(&number.to_be_bytes());
    word
}

fn call(nonce: u64, to: Option<Address>, wei: u128, data: Vec<u8>) -> Transfer {
    let (sender, gas_price, value) = (key(1).ethereum_address(), RULES.min_ethereum_price, Amount(wei));
    let (gas_limit, data, access_list) = (16_000_000, data.into(), Vec::new());
    let call = Call { sender, nonce, to, value, gas_limit, gas_price, data, access_list };
    Transfer::from_ethereum(&key(1).sign_call(&call, RULES.eth_chain_id()), &RULES).unwrap()
}

fn entries(node: &Node, address: Address) -> Vec<Value> {
    let (mut entries, mut next) = (Vec::new(), Value::Null);
    for _ in 0..30 {
        let mut page = node.ask("sherd_getHistory", (address, next));
        entries.append(page["entries"].as_array_mut().unwrap());
        next = page["next"].take();
        if next.is_null() {
            return entries;
        }
    }
    panic!("the pages do not end")
}

/// Holds an address's entries to its balance at every height.
fn reconcile(node: &Node, address: Address, tip: u64) -> Vec<Value> {
    let (entries, own, mut balance) = (entries(node, address), json!(address), 0);
    let wei = |value: &Value| value.as_str().unwrap().parse::<i128>().unwrap();
    for height in 0..=tip {
        for entry in entries.iter().filter(|entry| entry["height"] == height) {
            balance += i128::from(entry["to"] == own) * wei(&entry["amount"]);
            balance -= i128::from(entry["from"] == own) * (wei(&entry["amount"]) + wei(&entry["fee"]));
        }
        assert_eq!(node.ask("eth_getBalance", (address, height)), hex(balance), "{address} at {height}");
    }
    entries
}

/// A store that has lost one table, or whose table holds one empty record too many.
struct Damaged<'a>(&'a dyn Store, Table, Damage);

#[derive(Clone, Copy)]
enum Damage {
    Lost,
    Invented,
}

impl Store for Damaged<'_> {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        self.0.get(table, key)
    }

    fn scan(&self, table: Table, from: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<(), StoreError> {
        match self.2 {
            Damage::Lost if table == self.1 => return Ok(()),
            Damage::Invented if table == self.1 && from.is_empty() => {
                visit(&[0], &sherd_primitives::codec::encode(&Vec::<u8>::new()));
            }
            _ => {}
        }
        self.0.scan(table, from, visit)
    }
}

/// Waiting for a run of the index takes seconds, so the parts share one chain.
#[test]
fn calls_are_in_the_past_before_and_after_the_index_takes_them() {
    let mut node = solo();
    let creation = call(0, None, 5_000, const_hex::decode(DISPENSER).unwrap());
    let burner = call(1, None, 77, const_hex::decode(BURNER).unwrap());
    let (sender, contract, burnt) = (creation.sender(), creation.recipient(), burner.recipient());
    let dispense = |nonce, wei, slot, moves| call(nonce, Some(contract), wei, [word(slot).0, word(moves).0].concat());
    let created = node.settle(&[creation]);
    node.settle(&[burner]);
    let first = node.settle(&[pay(2, Form::Zilliqa, 0), dispense(2, 9, 5, MOVES)]);
    node.settle(&[dispense(3, 1_000, 0, 1)]);
    let second = node.settle(&[dispense(4, 0, 6, 0)]);
    let third = node.settle(&[dispense(5, 0, 5, 1)]);

    let (handle, visible) = (node.handle.clone(), node.handle.visible());
    let (archive, tip) = (handle.archive(), visible.latest().height());
    let check = || {
        let own = reconcile(&node, sender, tip);
        assert_eq!(own.iter().filter(|entry| entry["kind"] == "call").count(), 6);
        let failed: Vec<_> = own.iter().filter(|entry| entry["failed"] == true).collect();
        assert!(failed.len() == 1 && failed[0]["amount"] == "0" && failed[0]["fee"] != "0", "{failed:?}");
        assert_eq!(reconcile(&node, PAYEE, tip).len() as u64, MOVES + 2);
        assert_eq!(reconcile(&node, contract, tip).len() as u64, MOVES + 6);
        assert_eq!(reconcile(&node, burnt, tip)[0]["to"], Value::Null);

        let slots = [5, 6, 7].map(|key| Slot { address: contract, key: word(key) });
        for height in 0..=tip {
            let (past, recent) = (PastState::at(archive, visible.latest(), height).unwrap(), visible.state_at(height));
            for state in [&past as &dyn State].into_iter().chain(recent.as_ref().map(|it| it as &dyn State)) {
                let last = |writes: &[u64]| word(writes.iter().copied().rfind(|at| *at <= height).unwrap_or(0));
                let words = slots.map(|slot| state.slot(&slot).unwrap());
                assert_eq!(words, [last(&[first, third]), last(&[second]), last(&[])], "at {height}");
                assert_eq!(state.code(&contract).unwrap().is_some(), height >= created);
                let parent = archive.block(height).unwrap().unwrap().block.header.parent;
                assert!(height == 0 || state.block_hash(height - 1) == Ok(parent));
                assert_eq!(state.block_hash(height), Ok(Hash::ZERO));
            }
            for address in [sender, contract, burnt, PAYEE] {
                assert!(recent.iter().all(|recent| past.account(&address) == recent.account(&address)), "at {height}");
            }
        }
        let found = archive.log_blocks(&[contract], &[], 0..=tip, 99).unwrap();
        assert!([first, second, third].iter().all(|height| found.contains(height)), "{found:?}");
    };
    check();
    until("a run takes them", || (archive.history_end().unwrap() > tip).then_some(()));
    check();

    let search = |addresses: &[Address], topics: &[&[u64]], heights, limit| {
        let topics: Vec<_> = topics.iter().map(|any_of| any_of.iter().copied().map(word).collect()).collect();
        archive.log_blocks(addresses, &topics, heights, limit).unwrap()
    };
    assert_eq!(search(&[], &[], 0..=tip, 9), [first, second, third]);
    assert_eq!(search(&[PAYEE, contract], &[&[1]], 0..=tip, 2), [first, second]);
    assert_eq!(search(&[contract], &[&[], &[5]], 0..=tip, 9), [first, third]);
    assert_eq!(search(&[], &[&[1], &[5, 6, 7]], first + 1..=third - 1, 9), [second]);
    for (addresses, topics) in [(&[PAYEE][..], &[&[1][..]][..]), (&[], &[&[5]]), (&[], &[&[], &[], &[], &[], &[1]])] {
        assert!(search(addresses, topics, 0..=tip, 9).is_empty());
    }

    node.stop();
    let audit = |store: &dyn Store| {
        let (genesis, crypto) = (visible.latest().genesis().clone(), Arc::new(RealCrypto::default()));
        sherd_core::audit(Archive(store), genesis, Default::default(), crypto, |_, _| ())
    };
    assert_eq!(audit(archive.0).unwrap().transfers, 7);
    for (table, height, what) in
        [(Table::History, 0, "account"), (Table::SlotHistory, first, "slot"), (Table::LogIndex, first, "its logs")]
    {
        let refusal = |damage| audit(&Damaged(archive.0, table, damage)).unwrap_err().to_string();
        let lost = refusal(Damage::Lost);
        assert!(lost.starts_with(&format!("block {height}: the history index is wrong about {what}")), "{lost}");
        assert!(refusal(Damage::Invented).contains("the history index holds more"));
    }
}
