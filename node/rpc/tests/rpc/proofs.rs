//! A light client follows an honest node from epoch to epoch. `tests/browser` covers nodes that lie.

use sherd_client::LightClient;
use sherd_primitives::{Amount, Form};

use crate::network::{PAYEE, pay, solo};

#[test]
fn a_light_client_proves_an_absence_and_epochs_later_a_balance() {
    let node = solo();
    let start = || LightClient::new(node.rpc.clone(), (**node.handle.genesis()).clone());
    let mut follower = start();
    let before = follower.account(PAYEE).unwrap();
    assert_eq!(before.account, None);

    node.settle(&[pay(1, Form::Zilliqa, 0)]);
    node.reach_epoch(before.header.epoch + 3);
    let mut from_checkpoint = start();
    from_checkpoint.trust_checkpoint(before.header.hash()).unwrap();
    for mut client in [follower, start(), from_checkpoint] {
        assert_eq!(client.account(PAYEE).unwrap().account.unwrap().balance, Amount::coins(1));
    }
}
