//! Strangers take no room that others need, even from the same address.

use sherd_network::{Event, Lane, MAX_GOSSIP_BYTES, Multiaddr, Topic};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::node::{Node, PATIENCE, config, connected, in_time, pattern, until};
use crate::strangers::{Conduct, crowd, visit};

/// Strangers that come once. Each task ends when its connection is closed.
fn visitors(node: &Multiaddr, conduct: Conduct, count: usize) -> JoinSet<()> {
    (0..count).map(|_| node.clone()).map(|node| async move { drop(visit(&node, conduct).await) }).collect()
}

async fn sees_closed(visitors: &mut JoinSet<()>, count: usize) {
    for _ in 0..count {
        in_time(visitors.join_next()).await;
    }
}

#[tokio::test]
async fn idle_sockets_do_not_keep_a_newcomer_out() {
    let [node] = connected().await;
    let Some(libp2p::multiaddr::Protocol::Tcp(port)) = node.socket().iter().last() else { panic!("no port") };
    let mut sockets = Vec::new();
    for _ in 0..64 {
        sockets.push(TcpStream::connect(("127.0.0.1", port)).await.unwrap());
    }
    Node::start(config(1, &[node.socket()])).await.sees(Event::PeerUp(node.id)).await;
    // It did not have to wait for them to time out.
    assert!(sockets.iter().all(|socket| socket.try_read(&mut [0]).is_err()));
}

#[tokio::test]
async fn a_full_node_closes_a_stranger_to_admit_a_newcomer_and_keeps_its_seat_holders() {
    let [mut node] = connected().await;
    let mut early = visitors(&node.socket(), Conduct::IdlePeer, 60);
    until(|| node.peers() == 60).await;
    // It is neither among the oldest nor active, so only its seat protects it.
    let seat_holder = Node::start(config(1, &[node.socket()])).await;
    node.network.prefer(vec![seat_holder.id]);
    node.sees(Event::PeerUp(seat_holder.id)).await;
    let mut late = visitors(&node.socket(), Conduct::IdlePeer, 200);
    until(|| {
        while early.try_join_next().or_else(|| late.try_join_next()).is_some() {}
        early.len() + late.len() == 128
    })
    .await;

    let newcomer = Node::start(config(2, &[node.socket()])).await;
    node.sees_without(Event::PeerUp(newcomer.id), Event::PeerDown(seat_holder.id)).await;
    newcomer.reaches(&mut node).await;
}

#[tokio::test]
async fn strangers_that_leave_frames_unfinished_are_closed_until_the_rest_fit() {
    let [mut node, honest] = connected().await;
    let mut strangers = visitors(&node.socket(), Conduct::UnfinishedFrames, 10);
    // Each pins 17 MiB of the 96.
    sees_closed(&mut strangers, 5).await;
    honest.network.send(node.id, Lane::Bulk, pattern(1 << 20));
    assert_eq!(node.direct(Lane::Bulk).await.0, honest.id);
    assert_eq!(node.network.stats().penalties, 0);
}

#[tokio::test]
async fn strangers_that_fill_the_windows_of_unread_streams_are_closed() {
    let [node] = connected().await;
    let _strangers = visitors(&node.socket(), Conduct::ManyStreams, 40);
    until(|| node.network.stats().evictions > 0).await;
}

#[tokio::test]
async fn strangers_that_leave_gossip_unfinished_are_closed() {
    let [node] = connected().await;
    let _strangers = visitors(&node.socket(), Conduct::UnfinishedGossip, 60);
    until(|| node.network.stats().evictions > 0).await;
}

#[tokio::test]
async fn strangers_that_read_no_gossip_are_closed_and_a_reader_misses_none() {
    let [node, mut reader] = connected().await;
    node.network.prefer(vec![reader.id]);
    reader.network.prefer(vec![node.id]);
    let mut strangers = visitors(&node.socket(), Conduct::IdlePeer, 5);
    until(|| node.peers() == 6).await;
    for round in 0..20 {
        node.network.publish(Topic::Blocks, pattern(MAX_GOSSIP_BYTES - round));
        let (id, .., bytes) = reader.gossip().await;
        reader.network.judge(id, sherd_network::Verdict::Ignore);
        assert_eq!(bytes.len(), MAX_GOSSIP_BYTES - round);
    }
    sees_closed(&mut strangers, 1).await;
}

#[tokio::test]
async fn strangers_that_read_no_direct_messages_are_closed_and_a_slow_seat_holder_is_not() {
    let [mut node, mut slow] = connected().await;
    node.network.prefer(vec![slow.id]);
    let mut strangers = visitors(&node.socket(), Conduct::IdlePeer, 6);
    let mut peers = Vec::new();
    for _ in 0..7 {
        peers.push(node.next_peer().await);
    }
    let batch = pattern(1 << 20);
    for peer in peers {
        (0..30).for_each(|_| node.network.send(peer, Lane::Bulk, batch.clone()));
    }
    sees_closed(&mut strangers, 2).await;
    for _ in 0..30 {
        assert_eq!(slow.direct(Lane::Bulk).await.0, node.id);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn among_strangers_of_every_kind_a_node_hears_its_committee_and_admits_a_newcomer() {
    let [mut node, mut member] = connected().await;
    node.network.want(vec![member.id]);
    let _strangers = crowd(&node.socket(), &Conduct::ALL, 200, PATIENCE);
    until(|| node.network.stats().evictions > 10).await;

    Node::start(config(2, &[node.socket()])).await.sees(Event::PeerUp(node.id)).await;
    member.network.send(node.id, Lane::Urgent, "vote".into());
    node.sees_without(Event::Direct { from: member.id, bytes: "vote".into() }, Event::PeerDown(member.id)).await;
    node.reaches(&mut member).await;
}
