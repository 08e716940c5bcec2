//! What a node will not do, and how it says so.

use sherd_network::{Config, Error, Event, start};
use sherd_primitives::Hash;

use crate::node::{Node, config, connected, in_time, until};

#[tokio::test]
async fn nodes_of_different_chains_part_and_name_both_hashes() {
    let [mut bootnode] = connected().await;
    let (ours, theirs) = (config(0, &[]).genesis, Hash([2; 32]));
    let mut foreigner = Node::start(Config { genesis: theirs, ..config(1, &bootnode.network.addresses()) }).await;
    for node in [&bootnode, &foreigner] {
        until(|| node.network.stats().last_refusal.is_some()).await;
        let refusal = node.network.stats().last_refusal.unwrap();
        assert!(refusal.contains(&ours.to_string()) && refusal.contains(&theirs.to_string()), "{refusal}");
    }

    // Had the bootnode passed the foreigner on, this node's first lookup would have led to a refusal of its own.
    let newcomer = Node::start(config(2, &bootnode.network.addresses())).await;
    assert_eq!(in_time(bootnode.inbox.urgent.recv()).await, Some(Event::PeerUp(newcomer.id)));
    let latecomer = Node::start(config(3, &bootnode.network.addresses())).await;
    until(|| newcomer.peers() == 2 && latecomer.peers() == 2).await;
    assert_eq!((newcomer.network.stats().last_refusal, latecomer.network.stats().last_refusal), (None, None));
    assert!(foreigner.inbox.urgent.try_recv().is_err());
}

#[tokio::test]
async fn nodes_meet_only_if_they_follow_the_same_recovery_and_otherwise_say_why() {
    let (first, second) = (Hash([3; 32]), Hash([4; 32]));
    let recovered = Node::start(Config { recovery: Some(first), ..config(0, &[]) }).await;
    let start = |seed, recovery| Node::start(Config { recovery, ..config(seed, &[recovered.socket()]) });
    let says = |node: &Node, text: &str| node.network.stats().last_refusal.is_some_and(|why| why.contains(text));

    let uninformed = start(1, None).await;
    let advice = "which a node follows only if its operator passes the file with `sherd node --recovery FILE`";
    until(|| says(&uninformed, &format!("it follows recovery {first} of this network, {advice}"))).await;
    until(|| says(&recovered, &format!("it does not follow our recovery {first}"))).await;
    let rival = start(2, Some(second)).await;
    until(|| says(&rival, &format!("recovery {second} of this network and it follows recovery {first}"))).await;
    start(3, Some(first)).await.sees(Event::PeerUp(recovered.id)).await;
    assert_eq!((uninformed.peers(), rival.peers()), (0, 0));
}

#[tokio::test]
async fn a_port_that_another_node_listens_on_is_refused_by_number() {
    let [first] = connected().await;
    let error = start(Config { listen: vec![first.socket()], ..config(1, &[]) }).await.err().unwrap();
    let Error::PortInUse { port, .. } = error else { panic!("{error}") };
    assert!(first.socket().to_string().ends_with(&format!("/{port}")));
    assert!(error.to_string().contains(&format!("port {port} is in use")));
}

#[tokio::test]
async fn addresses_of_other_transports_are_refused() {
    let udp = vec!["/ip4/127.0.0.1/udp/1".parse().unwrap()];
    for config in [config(0, &udp), Config { listen: udp.clone(), ..config(0, &[]) }] {
        assert!(matches!(start(config).await, Err(Error::Address(address)) if address == udp[0]));
    }
}
