//! Keeping books: an address's history explains its balance at every height.

use serde_json::{Value, json};
use sherd_client::{Rpc, parse_quantity};
use sherd_primitives::{Address, Amount, Hash};

use crate::network::{Network, status};
use crate::sandbox::{Sandbox, wait_until};

fn wei(value: &Value) -> i128 {
    value.as_str().unwrap().parse().unwrap()
}

/// Holds `sherd history` to the balances and nonces at each height, and returns the entries.
#[track_caller]
pub(crate) fn reconcile(sandbox: &Sandbox, lookup: &Rpc, address: Address) -> Vec<Value> {
    let mut report = sandbox.json(&format!("sherd history {address} --rpc {}", lookup.url()));
    let (tip, own) = (report["height"].as_u64().unwrap(), json!(address));
    let entries: Vec<Value> = serde_json::from_value(report["entries"].take()).unwrap();
    assert!(report["complete"] == true && entries.is_sorted_by(|a, b| a["height"].as_u64() >= b["height"].as_u64()));
    let (mut balance, mut nonce) = (0, 0);
    for at in 0..=tip {
        for entry in entries.iter().filter(|entry| entry["height"] == at) {
            if entry["to"] == own {
                balance += wei(&entry["amount"]);
            }
            if entry["from"] == own {
                (balance, nonce) = (balance - wei(&entry["amount"]) - wei(&entry["fee"]), nonce + 1);
            }
        }
        let ask = |method| parse_quantity::<i128>(&lookup.call::<String>(method, (address, at)).unwrap()).unwrap();
        assert_eq!([ask("eth_getBalance"), ask("eth_getTransactionCount")], [balance, nonce], "{address} at {at}");
    }
    entries
}

#[test]
fn each_history_sums_to_its_balance_at_every_height_and_after_a_restart() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", "--shard-size 1 --directory-size 1 --epoch 3s");
    let (rpc, key, payee) = (network.rpc(), network.keys().remove(0), Address([0x22; 20]));
    let (secret, url) = (Hash(key.to_bytes()), rpc.url());
    let send =
        |words: String| sandbox.run(&format!("export SHERD_PRIVATE_KEY={secret}; sherd send {words} --rpc {url}"));
    send(format!("{} 5", key.ethereum_address()));
    send(format!("{} 2", key.zilliqa_address()));
    send(format!("{payee} 0.000000000000000007 --form ethereum"));
    // Enough blocks for a run of the index, so that answers join its records to the blocks after them.
    for _ in 0..70 {
        send(format!("{payee} 1"));
    }
    wait_until("several hand-overs", || network.status().epoch >= 3);
    send(format!("{payee} 1 --form ethereum"));

    let mut addresses = vec![key.zilliqa_address(), key.ethereum_address(), payee];
    for epoch in 0..3 {
        let rewards: Value = rpc.call("sherd_getRewards", [epoch]).unwrap();
        let block: Value = rpc.call("eth_getBlockByNumber", [&rewards["height"]]).unwrap();
        let (payouts, withdrawals) = (rewards["payouts"].as_array().unwrap(), block["withdrawals"].as_array().unwrap());
        assert!(!payouts.is_empty() && payouts.len() == withdrawals.len(), "{rewards} {block}");
        for (payout, withdrawal) in payouts.iter().zip(withdrawals) {
            let (address, amount) = (&payout["address"], wei(&payout["amount"]));
            assert_eq!(withdrawal["address"], *address);
            assert_eq!(withdrawal["amount"], format!("{:#x}", amount / 1_000_000_000));
            assert_eq!(withdrawal["amountWei"], format!("{amount:#x}"));
            addresses.push(serde_json::from_value(address.clone()).unwrap());
        }
    }
    addresses.sort();
    addresses.dedup();
    assert_eq!(rpc.call::<Value>("sherd_getRewards", [u64::MAX]).unwrap(), Value::Null);
    for &address in &addresses {
        assert!(!reconcile(&sandbox, &rpc, address).is_empty());
    }

    let history = format!("sherd history {payee} --rpc {url}");
    let newest = sandbox.json(&format!("{history} --limit 2"));
    assert!(newest["complete"] == false && newest["entries"].as_array().unwrap().len() == 2, "{newest}");
    let csv = sandbox.run(&format!("{history} --csv"));
    assert!(csv.lines().count() == 73 && csv.starts_with("kind,height,id,from,to,amount,fee\ntransfer,"), "{csv}");
    assert!(csv.contains(&format!(",{payee},{},", Amount::coins(1).0)), "{csv}");
    assert!(sandbox.run(&history).contains("+1 coins from"));
    let miner = network.node("node-1").connect().unwrap();
    sandbox.refuse(&format!("sherd history {payee} --rpc {}", miner.url()), &["ask a lookup node"]);

    // A restart empties the recent states, so these balances come from the index.
    network.audit();
    let network = Network::up(&sandbox, "net", "");
    let rpc = network.rpc();
    wait_until("the lookup to catch up", || status(&rpc)["syncing"] == false);
    for address in addresses {
        reconcile(&sandbox, &rpc, address);
    }
}
