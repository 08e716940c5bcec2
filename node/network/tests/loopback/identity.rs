//! Two processes with one identity.

use sherd_network::{Event, Lane};

use crate::node::{Node, config, connected, until};

fn finds_identity_in_use(node: &Node) -> bool {
    node.network.stats().identity_in_use.is_some_and(|report| report.contains("in use elsewhere"))
}

#[tokio::test]
async fn a_copy_says_so_and_gets_no_connection_until_the_original_stops() {
    let [mut peer, mut original] = connected().await;
    let mut copy = Node::start(config(1, &peer.network.addresses())).await;
    until(|| finds_identity_in_use(&copy)).await;

    original.network.send(peer.id, Lane::Urgent, "still here".into());
    let message = Event::Direct { from: original.id, bytes: "still here".into() };
    peer.sees_without(message, Event::PeerDown(original.id)).await;
    peer.reaches(&mut original).await;
    assert!(copy.inbox.urgent.try_recv().is_err() && !finds_identity_in_use(&original));

    drop(original);
    copy.sees(Event::PeerUp(peer.id)).await;
    peer.reaches(&mut copy).await;
    assert!(!finds_identity_in_use(&copy));
}

#[tokio::test]
async fn a_node_that_one_peer_refuses_as_a_copy_keeps_and_gains_other_peers() {
    let [accuser, _original] = connected().await;
    let mut friend = Node::start(config(2, &[])).await;
    // It has only the accuser's word, which is all that it would have from a liar.
    let mut accused = Node::start(config(1, &[accuser.socket(), friend.socket()])).await;
    until(|| finds_identity_in_use(&accused) && accused.peers() == 1).await;
    accused.reaches(&mut friend).await;
    let newcomer = Node::start(config(3, &[accused.socket()])).await;
    newcomer.reaches(&mut accused).await;
}

#[tokio::test]
async fn two_processes_that_meet_each_other_both_say_so() {
    let [original] = connected().await;
    let copy = Node::start(config(0, &[original.socket()])).await;
    until(|| finds_identity_in_use(&original) && finds_identity_in_use(&copy)).await;
}
