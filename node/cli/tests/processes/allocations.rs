//! The accounts that a local testnet starts with.

use sherd_primitives::{AccountKey, Amount};
use sherd_testnet::FundedAccount;

use crate::network::{Network, TINY};
use crate::sandbox::Sandbox;

#[test]
fn a_new_testnet_funds_the_accounts_that_it_is_given() {
    let (sandbox, own) = (Sandbox::new(), AccountKey::random().ethereum_address());
    let first_of_phrase = "0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266".parse().unwrap();
    let second_of_phrase = "0x70997970C51812dc3A010C7d01b50e0d17dc79C8".parse().unwrap();
    sandbox.refuse(&format!("sherd testnet up --dir net --account {own}=1 --account {own}=2"), &["twice"]);
    assert!(!sandbox.path("net").exists());

    let flags = format!("--account {own}=1.5 --account {second_of_phrase}=7");
    let network = Network::up(&sandbox, "net", &format!("{TINY} {flags}"));
    let balances = [own, first_of_phrase, second_of_phrase].map(|address| network.rpc().balance(address).unwrap());
    assert_eq!(balances, ["1.5".parse().unwrap(), FundedAccount::BALANCE, Amount::coins(7)]);

    network.run("down");
    sandbox.refuse(&format!("sherd testnet up --dir net --account {own}=2"), &["made without --account"]);
    network.run(&format!("up --detach {flags}"));
}
