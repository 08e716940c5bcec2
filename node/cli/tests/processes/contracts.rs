//! Contracts from the command line: paying one, reading it, joining its chain, and loading it.

use sherd_client::{Call, Rpc, RpcError};
use sherd_primitives::{AccountKey, Address, Amount, Form, Hash};

use crate::network::{Network, TINY, height};
use crate::sandbox::{Sandbox, wait_for, wait_until};

/// It tries to clear the terminal, and to pass for a line of the command's own.
const REASON: &str = "too little\x1b[2J\nFinal";

/// Stores and logs what it is paid. If that is no more than the gas price, it reverts with [`REASON`]. A trial has no
/// price, so one wei passes its estimate and then fails.
fn till() -> Vec<u8> {
    let check = [0x3a, 0x34, 0x11, 0x60, 15, 0x57];
    let revert = [0x60, 100, 0x80, 0x60, 28, 0x5f, 0x39, 0x5f, 0xfd];
    let store_and_log = [0x5b, 0x34, 0x5f, 0x55, 0x34, 0x5f, 0x52, 0x33, 0x60, 32, 0x5f, 0xa1, 0x00];
    let error = [&[0x08, 0xc3, 0x79, 0xa0][..], &word(32).0, &word(REASON.len() as u128).0, REASON.as_bytes()].concat();
    let mut code = [&check[..], &revert, &store_and_log, &error].concat();
    code.resize(128, 0);
    code
}

pub(crate) fn word(number: u128) -> Hash {
    format!("{number:064x}").parse().unwrap()
}

/// Submits the creation of [`till`], and gives its id and the contract's address.
pub(crate) fn deploy(rpc: &Rpc, key: &AccountKey) -> Result<(Hash, Address), RpcError> {
    let (sender, return_the_rest) = (key.ethereum_address(), [0x60, 128, 0x80, 0x60, 9, 0x5f, 0x39, 0x5f, 0xf3]);
    let creation = sherd_primitives::Call {
        sender,
        nonce: rpc.next_nonce(sender)?,
        to: None,
        value: Amount::ZERO,
        gas_limit: 200_000,
        gas_price: rpc.min_price(Form::Ethereum)?,
        data: [&return_the_rest[..], &till()].concat().into(),
        access_list: Vec::new(),
    };
    let chain_id = sherd_client::parse_quantity(&rpc.call::<String>("eth_chainId", ())?).unwrap();
    Ok((rpc.send(&Call::ethereum(&key.sign_call(&creation, chain_id)))?, sender.created_with(creation.nonce)))
}

/// Deploys, and waits until that is final.
pub(crate) fn deployed(rpc: &Rpc, key: &AccountKey) -> (Hash, Address) {
    let (id, contract) = deploy(rpc, key).unwrap();
    let call = wait_for("the creation", || rpc.transfer_status(id).unwrap()?.call);
    assert_eq!(call.created, Some(contract));
    (id, contract)
}

/// A line that runs `sherd` with this key and node.
pub(crate) fn line(rpc: &Rpc, key: &AccountKey, words: &str) -> String {
    format!("export SHERD_PRIVATE_KEY={} SHERD_RPC={}; sherd {words}", Hash(key.to_bytes()), rpc.url())
}

#[test]
fn a_payment_to_a_contract_runs_its_code_or_fails_with_the_reason() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", "--shard-size 1 --directory-size 1");
    let (rpc, key) = (network.rpc(), network.keys().remove(0));
    let sherd = |words: String| line(&rpc, &key, &words);
    let send = |to: Address, amount: &str| sherd(format!("send {to} {amount} --form ethereum"));
    let (creation, contract) = deployed(&rpc, &key);
    assert!(sandbox.run(&sherd(format!("tx {creation}"))).contains(&format!("\n  created {contract}")));

    let held = rpc.balance(key.ethereum_address()).unwrap();
    let sent = sandbox.json(&send(contract, "2"));
    let fee: Amount = sent["fee"].as_str().unwrap().parse().unwrap();
    assert_eq!(rpc.balance(key.ethereum_address()).unwrap().0, held.0 - fee.0 - Amount::coins(2).0);
    let (shown, paid) = (sandbox.run(&sherd(format!("tx {}", sent["id"]))), word(Amount::coins(2).0));
    for row in ["call    succeeded", &format!("gas     {} of", sent["call"]["gas_used"]), &format!("data  {paid}")] {
        assert!(shown.contains(row), "{shown}");
    }
    assert_eq!(sandbox.run(&sherd(format!("storage {contract} 0"))), format!("{paid}\n"));

    sandbox.refuse(&sherd(format!("send {contract} 1")), &["is a contract", "--form ethereum"]);
    sandbox.refuse(&send(contract, "0"), &["nothing was sent", "too little[2J Final"]);
    let wei = "0.000000000000000001";
    sandbox.refuse(&send(contract, wei), &["moved no coins", "reverted: \"too little[2J Final\""]);
    let id: Hash =
        serde_json::from_value(sandbox.json(&format!("{} --no-wait", send(contract, wei)))["id"].take()).unwrap();
    wait_for("the failed call", || rpc.transfer_status(id).unwrap()?.height);
    let shown = sandbox.run(&sherd(format!("tx {id}")));
    assert!(shown.contains("but it failed") && shown.contains("reverted: \"too little[2J Final\""), "{shown}");
    assert_eq!(rpc.balance(contract).unwrap(), Amount::coins(2));

    let other = AccountKey::random();
    let plain = sandbox.json(&send(other.ethereum_address(), "5"));
    let signed: serde_json::Value = rpc.call("eth_getTransactionByHash", [&plain["id"]]).unwrap();
    assert!(plain["call"].is_null() && signed["gas"] == "0x5208", "{plain} {signed}");
    let all = sandbox.json(&line(&rpc, &other, &format!("send {contract} all --form ethereum")));
    let amount: Amount = all["amount"].as_str().unwrap().parse().unwrap();
    assert_eq!(rpc.storage(contract, word(0)).unwrap(), word(amount.0));
    let unused = all["call"]["gas_limit"].as_u64().unwrap() - all["call"]["gas_used"].as_u64().unwrap();
    assert_eq!(rpc.balance(other.ethereum_address()).ok(), rpc.min_price(Form::Ethereum).unwrap().checked_mul(unused));
    network.audit();
}

#[test]
fn a_node_that_joins_by_snapshot_has_a_contracts_code_and_storage() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", TINY);
    let (rpc, key) = (network.rpc(), network.keys().remove(0));
    let (_, contract) = deployed(&rpc, &key);
    sandbox.run(&line(&rpc, &key, &format!("send {contract} 3 --form ethereum")));
    // A new node replays a shorter chain.
    wait_until("a chain that is worth a snapshot", || {
        sandbox.run(&line(&rpc, &key, &format!("send {} 1", key.ethereum_address())));
        height(&rpc) > 48
    });

    let (process, joined) = sandbox.node("new", &format!("--join {}", rpc.url()));
    process.wait_to_say("snapshot installed");
    wait_until("the new node to catch up", || height(&joined) > 48 && !joined.is_syncing().unwrap());
    let code: String = till().iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(joined.call::<String>("eth_getCode", (contract, "latest")).unwrap(), format!("0x{code}"));
    let proven =
        sandbox.json(&line(&joined, &key, &format!("storage {contract} 0 --verify --genesis net/genesis.json")));
    assert_eq!(proven["value"], word(Amount::coins(3).0).to_string());

    sandbox.run(&line(&joined, &key, &format!("send {contract} 4 --form ethereum")));
    assert_eq!(joined.storage(contract, word(0)).unwrap(), word(Amount::coins(4).0));
}

#[test]
fn bench_verifies_each_call_load_and_times_transfers_beside_endless_loops() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", TINY);
    let bench = |flags: &str| format!("sherd bench --dir net --transfers 20 --senders 7 {flags}");
    for (flags, slots) in [("transfer --slots 501", 27), ("transfer --recipients hot", 8), ("swap", 16), ("compute", 7)]
    {
        let report = sandbox.json(&bench(&format!("--call {flags}")));
        assert!(report["checks"]["slots"] == slots && report["checks"]["conservation"] != "unchecked", "{report}");
    }
    let report = sandbox.json(&bench("--loops 1000"));
    assert!(report["loops"].as_u64() > Some(0) && report["checks"]["conservation"] != "unchecked", "{report}");
    sandbox.refuse(&bench("--call swap --form zilliqa"), &["--form"]);
    sandbox.refuse(&bench("--call swap --recipients hot"), &["--recipients"]);
    network.audit();
}
