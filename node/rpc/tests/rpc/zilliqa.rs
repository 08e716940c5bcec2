//! Zilliqa's methods, and sherd's own, agree with what happened.

use serde_json::{Value, json};
use sherd_primitives::{Amount, Form};

use crate::network::{FUNDS, PAYEE, Plan, RULES, key, pay, plain, solo, until};

#[test]
fn transfers_of_both_forms_read_back_with_their_blocks() {
    let node = solo();
    // Past 2^53 Qa, so only a string carries it to JavaScript.
    let amount = Amount::from_qa((1 << 60) + 1).unwrap();
    for (form, version) in [(Form::Zilliqa, "59572225"), (Form::Ethereum, "59572226")] {
        let transfer = key(1).pay(form, PAYEE, amount, 0, &RULES).unwrap();
        let (id, height) = (plain(transfer.id()), node.settle(std::slice::from_ref(&transfer)).to_string());
        let shown = node.ask("GetTransaction", [&id]);
        let fields = ["ID", "version", "nonce", "toAddr", "amount", "gasLimit"].map(|field| &shown[field]);
        assert_eq!(fields, [&*id, version, "1", &PAYEE.to_plain(), "1152921504606846977", "50"]);
        assert_eq!(shown["receipt"], json!({ "success": true, "cumulative_gas": "50", "epoch_num": height }));
        let left = FUNDS.checked_sub(transfer.cost()).unwrap().to_qa().to_string();
        assert_eq!(node.ask("GetBalance", [transfer.sender()]), json!({ "balance": left, "nonce": 1 }));

        let block = node.ask("GetTxBlockVerbose", [&height]);
        assert_eq!([&block["header"]["NumTxns"], &block["header"]["NumPages"]], [1, 1]);
        assert_eq!(block["header"]["TxnFees"], transfer.fee().to_qa().to_string());
        assert_eq!(block["body"]["B2"], json!([true]));
        let own = node.ask("sherd_getBlock", [&height]);
        assert_eq!(own["hash"].as_str().unwrap()[2..], block["body"]["BlockHash"]);
        assert!(own["microblocks"].as_array().unwrap().iter().any(|microblock| microblock["transfers"] == 1));
        assert_eq!(node.ask("GetTransactionsForTxBlock", [&height]), json!([[id], []]));
        assert_eq!(node.ask("GetTxnBodiesForTxBlock", [&height]), json!([shown]));
        assert_eq!(node.ask("GetRecentTransactions", ())["TxnHashes"][0], id);
    }
    assert_eq!(node.ask("GetNumTransactions", ()), "2");
}

#[test]
fn a_large_block_comes_in_pages() {
    let node = solo();
    let transfers: Vec<_> = (0..2_600).map(|nonce| pay(1, Form::Ethereum, nonce)).collect();
    // All wait behind nonce 0, and then go together.
    transfers[1..].chunks(1_000).for_each(|chunk| node.accept(chunk));
    let first = node.settle(&transfers[..1]);
    let last = node.settle(&transfers[2_599..]);

    let mut ids = Vec::new();
    for height in first..=last {
        let pages = node.ask("GetTxBlock", [height])["header"]["NumPages"].as_u64().unwrap();
        for page in 0..pages {
            let listed = node.ask("GetTransactionsForTxBlockEx", [height, page]);
            let bodies = node.ask("GetTxnBodiesForTxBlockEx", [height, page])["Transactions"].take();
            let of_bodies: Vec<_> = bodies.as_array().unwrap().iter().map(|body| body["ID"].clone()).collect();
            assert_eq!(listed, json!({ "CurrPage": page, "NumPages": pages, "Transactions": [of_bodies, []] }));
            assert!(of_bodies.len() == 2_500 || page + 1 == pages);
            ids.extend(of_bodies);
        }
        let beyond = node.refusal("GetTransactionsForTxBlockEx", [height, pages]);
        assert_eq!((beyond.code, &*beyond.message), (-1, "TxBlock has no transactions"));
    }
    assert_eq!(ids, transfers.iter().map(|transfer| plain(transfer.id())).collect::<Vec<_>>());
    ids.reverse();
    assert_eq!(node.ask("GetRecentTransactions", ()), json!({ "number": 100, "TxnHashes": ids[..100] }));
}

#[test]
fn listings_and_epochs_chain_back_to_genesis_and_stop_at_the_tip() {
    let node = solo();
    node.reach_epoch(1);
    let listing = node.ask("TxBlockListing", [1]);
    let entries = listing["data"].as_array().unwrap();
    assert_eq!(entries.len(), 10);
    assert_eq!(listing["maxPages"], entries[0]["BlockNum"].as_u64().unwrap() / 10 + 1);
    for pair in entries.windows(2) {
        assert_eq!(node.ask("GetTxBlock", [&pair[0]["BlockNum"]])["header"]["PrevBlockHash"], pair[1]["Hash"]);
    }
    for page in [0, u64::MAX] {
        assert_eq!(node.refusal("TxBlockListing", [page]).message, "Pages out of limit");
    }
    assert_eq!(node.refusal("GetTxBlock", [u64::MAX]).message, "Tx Block does not exist");
    assert_eq!(node.refusal("GetDsBlock", [u64::MAX]).message, "DS Block does not exist");

    let epoch = node.ask("GetDsBlockVerbose", ["1"])["header"].take();
    assert_eq!(epoch["PrevHash"], node.ask("GetTxBlock", ["0"])["body"]["BlockHash"]);
    let hand_over = node.ask("GetTxBlock", [&epoch["EpochNum"]]);
    assert_eq!(hand_over["header"]["Rewards"], Amount::coins(10).to_qa().to_string());
    let listed = node.ask("DSBlockListing", [1])["data"].take();
    assert!(listed.as_array().unwrap().contains(&json!({ "BlockNum": 1, "Hash": hand_over["body"]["BlockHash"] })));
    assert_eq!(node.ask("GetMinerInfo", [1])["dscommittee"], json!([epoch["LeaderPubKey"]]));
}

#[test]
fn the_supply_is_every_balance_and_the_pot() {
    let node = solo();
    node.settle(&[pay(1, Form::Zilliqa, 0)]);
    node.reach_epoch(1);
    let status = node.ask("sherd_status", ());
    let wei = |value: &Value| value.as_str().unwrap().parse::<u128>().unwrap();
    let balance = |address: Value| {
        let hex = node.ask("eth_getBalance", (address, &status["height"]));
        u128::from_str_radix(&hex.as_str().unwrap()[2..], 16).unwrap()
    };
    let genesis = node.ask("sherd_getGenesis", ());
    let funded = genesis["genesis"]["accounts"].as_array().unwrap().iter().map(|funded| funded["address"].clone());
    let held: u128 = funded.chain([json!(PAYEE), status["miner"]["reward_to"].clone()]).map(balance).sum();
    assert_eq!(held + wei(&status["pot"]), wei(&status["supply"]));
    assert!(node.ask("GetTotalCoinSupply", ()).as_str().unwrap().ends_with("0.000000000000"));
    assert_eq!(genesis["bootnodes"], status["addresses"]);

    let roster = node.ask("sherd_getRoster", [0]);
    let alone = json!([{ "peer_id": status["peer_id"], "seats": 1 }]);
    assert_eq!(
        roster,
        json!({ "epoch": 0, "directory": alone, "shards": [alone], "terms": [0], "directory_serves_as_shard": true })
    );
    assert!(node.refusal("sherd_getRoster", [u64::MAX]).message.contains("no roster yet"));
}

#[test]
fn a_node_that_keeps_less_says_to_ask_a_lookup() {
    let nodes = Plan { lookups: vec![true, false], keep_epochs: Some(1), ..Plan::default() }.start();
    let (lookup, other) = (&nodes[0], &nodes[1]);
    let transfer = pay(1, Form::Zilliqa, 0);
    let height = lookup.settle(std::slice::from_ref(&transfer));
    until("it has the block", || (other.height() >= height).then_some(()));
    for fault in [
        other.refusal("GetTransaction", [transfer.id()]),
        other.refusal("GetTxnBodiesForTxBlock", [height]),
        other.refusal("eth_getBlockByNumber", (height, false)),
    ] {
        assert!(fault.message.contains("ask a lookup node"), "{fault}");
    }
    let pruned = until("it prunes", || other.rpc.call::<Value>("sherd_getBlock", [1]).err());
    assert_eq!(pruned.fault().unwrap().message, "this node does not keep block 1; ask a lookup node");
    assert_eq!(lookup.ask("sherd_getBlock", [1])["height"], 1);
}
