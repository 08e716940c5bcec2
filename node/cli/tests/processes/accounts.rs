//! Moving coins from the command line.

use std::iter;

use sherd_primitives::{AccountKey, Amount, Hash};

use crate::network::Network;
use crate::sandbox::Sandbox;

#[test]
fn coins_move_within_and_across_shards() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", "--shard-size 1 --directory-size 1");
    let rpc = network.rpc();
    let in_shard = |shard: u16| {
        let is_there = |key: &AccountKey| rpc.call("sherd_getShardOf", [key.zilliqa_address()]).ok() == Some(shard);
        iter::repeat_with(AccountKey::random).take(100).find(is_there).unwrap()
    };
    let (sender, near, far) = (in_shard(0), in_shard(0).zilliqa_address(), in_shard(1).zilliqa_address());
    let secret = Hash(sender.to_bytes());
    let sherd = |words: String| format!("export SHERD_PRIVATE_KEY={secret} SHERD_RPC={}; sherd {words}", rpc.url());

    network.run(&format!("fund {} 10", sender.zilliqa_address().to_bech32()));
    for to in [near, far] {
        let sent = sandbox.json(&sherd(format!("send {to} 1.5")));
        let found = sandbox.json(&sherd(format!("tx {}", sent["id"])));
        assert!(found["status"] == "final" && found["height"] == sent["height"], "{sent} {found}");
        assert!(sandbox.run(&sherd(format!("balance {to}"))).contains("1.5"));
    }
    assert_eq!(rpc.balance(sender.zilliqa_address()).unwrap(), "6.8".parse::<Amount>().unwrap());
    sandbox.refuse(&sherd(format!("send {far} 7")), &["holds 6.8 coins"]);
    sandbox.refuse(&sherd(format!("send {far} 1 --fee 0.0001")), &["minimum of 0.1 coins", "--fee"]);
    sandbox.refuse(&sherd(format!("send 1.5 {far}")), &["TO AMOUNT"]);
    sandbox.refuse(&sherd(format!("tx {}", Hash::ZERO)), &["check the id"]);
    sandbox.refuse(&sherd(format!("balance {far} --verify --genesis net/network.json")), &["genesis.json"]);
    sandbox.refuse("sherd wallet import net/nodes/lookup/reward.key", &["import NAME FILE"]);
    sandbox.refuse("sherd genesis --chain-id 77 --founder net/nodes/lookup", &["sherd identity"]);
    sandbox.refuse(&format!("sherd testnet fund {far} 200000000 --dir net"), &["ask for less"]);
    network.assert_agreement();
    network.audit();
}
