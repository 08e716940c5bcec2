//! Gossipsub's own decoder, fed with what a peer could send.

use futures::StreamExt;
use futures::io::Cursor;
use libp2p::core::upgrade::{InboundUpgrade, UpgradeInfo};
use libp2p::swarm::ConnectionHandler;

use super::*;
use crate::gossip_config::MAX_CONTROL_IDS;

const IHAVE: u8 = 1;
const IWANT: u8 = 2;

fn delimited(bytes: &[u8]) -> Vec<u8> {
    [&varint(bytes.len()), bytes].concat()
}

fn varint(number: usize) -> Vec<u8> {
    if number < 0x80 { vec![number as u8] } else { [vec![number as u8 | 0x80], varint(number >> 7)].concat() }
}

/// A protobuf field that holds bytes.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [vec![number << 3 | 2], delimited(bytes)].concat()
}

fn control(kind: u8, ids: usize) -> Vec<u8> {
    let (topic, id_field) = if kind == IHAVE { (field(1, b"microblocks"), 2) } else { (Vec::new(), 1) };
    field(3, &field(kind, &[topic, field(id_field, &[7; 32]).repeat(ids)].concat()))
}

fn claim(data: &[u8], key: &[u8]) -> Vec<u8> {
    field(2, &[field(2, data), field(4, b"claims"), field(6, key)].concat())
}

fn with_stranger() -> (Gossip, PeerId) {
    let (mut gossip, peer) = (Gossip::new(Arc::default(), Arc::default()), sherd_primitives::PeerId([2; 32]).into());
    gossip.peers.insert(peer, Peer::new(gossip.budget.account(peer)));
    (gossip, peer)
}

async fn decode(rpc: &[u8]) -> Incoming {
    let (connection, nowhere) = (ConnectionId::new_unchecked(0), Multiaddr::empty());
    let handler = gossip_config::gossipsub().handle_established_inbound_connection(
        connection,
        PeerId::random(),
        &nowhere,
        &nowhere,
    );
    let upgrade = handler.unwrap().listen_protocol().into_upgrade().0.unwrap_left();
    let name = upgrade.protocol_info().remove(0);
    let (mut stream, _) = upgrade.upgrade_inbound(Cursor::new(delimited(rpc)), name).await.unwrap();
    stream.next().await.unwrap().unwrap()
}

#[tokio::test]
async fn the_longest_control_messages_that_a_node_sends_are_taken() {
    for kind in [IHAVE, IWANT] {
        let incoming = decode(&control(kind, MAX_CONTROL_IDS)).await;
        assert_eq!(format!("{incoming:?}").matches("MessageId(").count(), MAX_CONTROL_IDS);
    }
}

#[tokio::test]
async fn a_peer_is_charged_for_the_messages_that_it_asks_for() {
    for (kind, ids, bytes) in [(IHAVE, 2, 0), (IWANT, 2, 6_000), (IWANT, 100, 8_000)] {
        let (mut gossip, peer) = with_stranger();
        gossip.cached.extend([3_000, 3_000, 2_000].map(|size| (Instant::now(), size)));
        assert!(gossip.screen(peer, &mut decode(&control(kind, ids)).await));
        assert_eq!(gossip.peers[&peer].account.held(), 2 * CONTROL_ANSWER_BYTES + bytes);
    }
}

#[tokio::test]
async fn only_a_preferred_peer_is_believed_about_who_has_a_message() {
    let listed = PeerId::random();
    let data = Recipients::new([listed].iter()).prepend_to(b"valid");
    let rpc = field(2, &[field(2, &data), field(4, b"claims/small")].concat());
    for is_preferred in [false, true] {
        let (mut gossip, peer) = with_stranger();
        gossip.budget.set_preferred(is_preferred.then_some(peer).into_iter().collect());
        let mut incoming = decode(&rpc).await;
        assert!(gossip.screen(peer, &mut incoming));
        let Incoming::Message { rpc, .. } = incoming else { panic!("no message came") };
        let (recipients, payload) = Recipients::split(&rpc.messages[0].data).unwrap();
        assert_eq!((recipients.contains(&listed), payload), (is_preferred, &b"valid"[..]));
    }
}

#[tokio::test]
async fn a_message_is_taken_once_whatever_its_list_and_only_if_well_formed() {
    let (mut gossip, peer) = with_stranger();
    gossip.budget.set_preferred([peer].into_iter().collect());
    let listing = |count, payload| Recipients::new(vec![peer; count].iter()).prepend_to(payload);
    let oversized = listing(0, &[0; MAX_SMALL_BYTES + 1]);
    let small = [vec![], vec![1], oversized, listing(1, b"valid"), listing(2, b"valid")]
        .map(|data| field(2, &[field(2, &data), field(4, b"claims/small")].concat()));
    for rpc in small.iter().chain([&claim(b"valid", b"")]) {
        gossip.on_connection_handler_event(peer, ConnectionId::new_unchecked(0), decode(rpc).await);
    }
    let mut taken = Vec::new();
    while let Poll::Ready(event) = gossip.poll(&mut Context::from_waker(std::task::Waker::noop())) {
        if let ToSwarm::GenerateEvent(GossipEvent::Received(Event::Gossip { bytes, .. })) = event {
            taken.push(bytes);
        }
    }
    assert_eq!(taken, ["valid"]);
}

#[tokio::test]
async fn padding_is_not_relayed() {
    let ((mut gossip, peer), mut incoming) = (with_stranger(), decode(&claim(b"valid", &[0; 60_000])).await);
    assert!(gossip.screen(peer, &mut incoming));
    assert!(matches!(incoming, Incoming::Message { rpc, .. } if rpc.messages[0].key.is_none()));
}

#[tokio::test]
async fn a_message_dropped_for_one_peers_excess_is_still_taken_from_another() {
    let ((mut gossip, flooder), honest) = (with_stranger(), PeerId::from(sherd_primitives::PeerId([1; 32])));
    gossip.peers.insert(honest, Peer::new(gossip.budget.account(honest)));
    let junk = Received {
        message: gossipsub::MessageId::new(b"id"),
        from: flooder,
        is_preferred: false,
        size: 8 << 20,
        topic: Topic::Claims,
        recipients: None,
    };
    gossip.verdicts.admit(junk, Instant::now());
    for peer in [flooder, honest] {
        gossip.on_connection_handler_event(peer, ConnectionId::new_unchecked(0), decode(&claim(b"valid", b"")).await);
    }
    let event = gossip.poll(&mut Context::from_waker(std::task::Waker::noop()));
    let Poll::Ready(ToSwarm::GenerateEvent(GossipEvent::Received(Event::Gossip { from, .. }))) = event else {
        panic!("no message came");
    };
    assert_eq!(PeerId::from(from), honest);
}
