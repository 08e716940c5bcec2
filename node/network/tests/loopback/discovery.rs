//! Nodes find each other, and find each other again.

use libp2p::multiaddr::Protocol;
use sherd_network::{Config, Event, Lane, Multiaddr};
use tokio::net::TcpSocket;

use crate::node::{Node, config, connected, pattern, until};

#[tokio::test]
async fn nodes_started_before_their_bootnode_all_meet_and_outlive_it() {
    // Bound but not listening: dials are refused, and no other test can take the port.
    let placeholder = TcpSocket::new_v4().unwrap();
    placeholder.set_reuseaddr(true).unwrap();
    placeholder.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = placeholder.local_addr().unwrap().port();
    let address: Multiaddr = format!("/ip4/127.0.0.1/tcp/{port}").parse().unwrap();
    let bootnodes = [address];

    let mut nodes = Vec::new();
    for seed in 1..=12 {
        nodes.push(Node::start(config(seed, &bootnodes)).await);
    }
    for _start_and_restart in 0..2 {
        let bootnode = Node::start(Config { listen: bootnodes.to_vec(), ..config(0, &bootnodes) }).await;
        until(|| nodes.iter().chain([&bootnode]).all(|node| node.peers() == 12)).await;
        drop(bootnode);
        until(|| nodes.iter().all(|node| node.peers() == 11)).await;
    }

    let newcomer = Node::start(config(13, &nodes[5].network.addresses())).await;
    until(|| newcomer.peers() == 12).await;
    newcomer.reaches(&mut nodes[0]).await;
    newcomer.is_heard_by(&mut nodes[11], "after the bootnode").await;
}

#[tokio::test]
async fn a_node_restarted_while_its_old_connection_looks_alive_can_publish_and_receive() {
    let [mut survivor] = connected().await;
    let restarting = config(1, &survivor.network.addresses());

    // The first run's runtime stops being driven, so its sockets stay open and silent, as after a power cut.
    let first_run = restarting.clone();
    let run_and_freeze = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let node = runtime.block_on(async {
            let mut node = Node::start(first_run).await;
            node.direct(Lane::Urgent).await;
            node
        });
        (runtime, node)
    };
    let frozen = tokio::task::spawn_blocking(run_and_freeze);
    let id = sherd_primitives::PeerId::of_secret(restarting.secret);
    survivor.sees(Event::PeerUp(id)).await;
    survivor.network.send(id, Lane::Urgent, "freeze".into());
    let (runtime, _old) = frozen.await.unwrap();

    let mut restarted = Node::start(restarting).await;
    survivor.sees(Event::PeerDown(id)).await;
    survivor.sees(Event::PeerUp(id)).await;
    survivor.reaches(&mut restarted).await;
    until(|| restarted.peers() == 1).await;
    restarted.reaches(&mut survivor).await;
    restarted.is_heard_by(&mut survivor, "back again").await;
    survivor.is_heard_by(&mut restarted, "welcome back").await;
    assert_eq!(restarted.network.stats().identity_in_use, None);
    runtime.shutdown_background();
}

#[tokio::test]
async fn a_node_whose_bootnode_is_gone_returns_through_a_peer_that_once_dialled_it() {
    let [bootnode, first_run] = connected().await;
    let survivor = Node::start(config(2, &first_run.network.addresses())).await;
    until(|| first_run.network.contacts().len() == 2).await;
    let contacts = first_run.network.contacts();
    drop((bootnode, first_run));
    until(|| survivor.peers() == 0).await;

    // It does not listen, so only its own dial can bring it back.
    let mut restarted = Node::start(Config { listen: Vec::new(), ..config(1, &contacts) }).await;
    restarted.sees(Event::PeerUp(survivor.id)).await;
}

#[tokio::test]
async fn a_message_for_an_unknown_peer_finds_it() {
    let [bootnode, mut stranger] = connected().await;
    Node::start(config(9, &bootnode.network.addresses())).await.reaches(&mut stranger).await;
}

#[tokio::test]
async fn a_peer_that_has_gone_is_still_known_by_where_it_listened() {
    let [mut bootnode, member] = connected().await;
    let (id, address) = (member.id, Some(member.socket()));
    assert_eq!(member.network.address_of(bootnode.id), Some(bootnode.socket()));
    until(|| bootnode.network.address_of(id) == address).await;
    bootnode.sees(Event::PeerUp(id)).await;
    drop(member);
    bootnode.sees(Event::PeerDown(id)).await;
    assert_eq!(bootnode.network.address_of(id), address);
    assert_eq!(bootnode.network.address_of(sherd_primitives::PeerId([9; 32])), None);
}

#[tokio::test]
async fn a_bootnode_can_be_named() {
    let [bootnode] = connected().await;
    let named = bootnode.socket().replace(0, |_| Some(Protocol::Dns4("localhost".into()))).unwrap();
    Node::start(config(1, &[named])).await.sees(Event::PeerUp(bootnode.id)).await;
}

#[tokio::test]
async fn nodes_that_can_only_dial_out_reach_each_other_and_survive_a_lost_relay() {
    let [relay, mut spare] = connected().await;
    let bootnodes = [relay.socket(), spare.socket()];
    let dial_only = |seed| Node::start(Config { listen: Vec::new(), ..config(seed, &bootnodes) });
    let (mut left, mut right) = (dial_only(8).await, dial_only(9).await);
    left.network.want(vec![right.id]);
    until(|| [&left, &right].iter().all(|node| node.peers() == 3 && node.network.addresses().len() == 2)).await;
    right.reaches(&mut left).await;
    spare.reaches(&mut left).await;
    left.reaches(&mut spare).await;

    // Far more than libp2p lets through a circuit by default.
    let large = pattern(4 << 20);
    left.network.send(right.id, Lane::Bulk, large.clone());
    assert!(right.direct(Lane::Bulk).await == (left.id, large));

    // What is in flight when the circuit breaks is lost, so repeat as the protocol does.
    drop(relay);
    until(|| left.network.addresses().len() == 1 && right.network.addresses().len() == 1).await;
    until(|| {
        left.network.send(right.id, Lane::Bulk, "again".into());
        right.inbox.bulk.try_recv().is_ok()
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes half a minute of processor time"]
async fn a_hundred_nodes_at_one_address_each_reach_the_peer_that_they_want() {
    let [bootnode] = connected().await;
    let mut nodes = Vec::new();
    for seed in 1..128 {
        nodes.push(Node::start(config(seed, &bootnode.network.addresses())).await);
    }
    let ids: Vec<_> = nodes.iter().map(|node| node.id).collect();
    for (node, &next) in nodes.iter().zip(ids.iter().cycle().skip(1)) {
        node.network.want(vec![next]);
    }
    for (node, &next) in nodes.iter_mut().zip(ids.iter().cycle().skip(1)) {
        node.sees(Event::PeerUp(next)).await;
    }
}
