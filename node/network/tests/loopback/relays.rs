//! Nodes that can only dial out keep a place at a relay.

use std::convert::Infallible;
use std::task::{Context, Poll};

use futures::StreamExt;
use futures::future::Either;
use libp2p::core::Endpoint;
use libp2p::core::transport::PortUse;
use libp2p::core::upgrade::{DeniedUpgrade, ReadyUpgrade, SelectUpgrade};
use libp2p::identity::Keypair;
use libp2p::swarm::handler::ConnectionEvent;
use libp2p::swarm::{
    ConnectionDenied, ConnectionHandler, ConnectionHandlerEvent, ConnectionId, FromSwarm, NetworkBehaviour,
    SubstreamProtocol, SwarmEvent, ToSwarm,
};
use libp2p::{Multiaddr, PeerId, Stream, Swarm, ping, relay};
use sherd_network::Config;

use crate::node::{Node, config, in_time};
use crate::strangers::transport;

/// A relay that is no node, so that the test can choose its answers.
#[derive(NetworkBehaviour)]
struct Relay {
    server: relay::Behaviour,
    ping: ping::Behaviour,
    lanes: Lanes,
}

/// Takes the streams of a node's lanes, without which the node would hang up.
struct Lanes;

struct Held(Vec<Either<Stream, Stream>>);

impl NetworkBehaviour for Lanes {
    type ConnectionHandler = Held;
    type ToSwarm = Infallible;

    fn handle_established_inbound_connection(
        &mut self,
        _: ConnectionId,
        _: PeerId,
        _: &Multiaddr,
        _: &Multiaddr,
    ) -> Result<Held, ConnectionDenied> {
        Ok(Held(Vec::new()))
    }

    fn handle_established_outbound_connection(
        &mut self,
        _: ConnectionId,
        _: PeerId,
        _: &Multiaddr,
        _: Endpoint,
        _: PortUse,
    ) -> Result<Held, ConnectionDenied> {
        Ok(Held(Vec::new()))
    }

    fn on_swarm_event(&mut self, _: FromSwarm) {}

    fn on_connection_handler_event(&mut self, _: PeerId, _: ConnectionId, _: Infallible) {}

    fn poll(&mut self, _: &mut Context<'_>) -> Poll<ToSwarm<Infallible, Infallible>> {
        Poll::Pending
    }
}

impl ConnectionHandler for Held {
    type FromBehaviour = Infallible;
    type ToBehaviour = Infallible;
    type InboundProtocol = SelectUpgrade<ReadyUpgrade<&'static str>, ReadyUpgrade<&'static str>>;
    type OutboundProtocol = DeniedUpgrade;
    type InboundOpenInfo = ();
    type OutboundOpenInfo = ();

    fn listen_protocol(&self) -> SubstreamProtocol<Self::InboundProtocol> {
        SubstreamProtocol::new(
            SelectUpgrade::new(ReadyUpgrade::new("/sherd/urgent"), ReadyUpgrade::new("/sherd/bulk")),
            (),
        )
    }

    fn poll(&mut self, _: &mut Context<'_>) -> Poll<ConnectionHandlerEvent<DeniedUpgrade, (), Infallible>> {
        Poll::Pending
    }

    fn on_behaviour_event(&mut self, _: Infallible) {}

    fn on_connection_event(&mut self, event: ConnectionEvent<Self::InboundProtocol, DeniedUpgrade>) {
        if let ConnectionEvent::FullyNegotiatedInbound(opened) = event {
            self.0.push(opened.protocol);
        }
    }
}

#[tokio::test]
async fn a_reservation_that_was_refused_is_asked_for_again() {
    let (keypair, mut requests) = (Keypair::generate_ed25519(), 0);
    let refuse_twice = move |_: PeerId, _: &Multiaddr, _| {
        requests += 1;
        requests > 2
    };
    let limits = relay::Config { reservation_rate_limiters: vec![Box::new(refuse_twice)], ..Default::default() };
    let (id, executor) = (keypair.public().to_peer_id(), libp2p::swarm::Config::with_tokio_executor());
    let behaviour = Relay { server: relay::Behaviour::new(id, limits), ping: Default::default(), lanes: Lanes };
    let mut relay = Swarm::new(transport(&keypair), behaviour, id, executor);
    relay.listen_on("/ip4/127.0.0.1/tcp/0".parse().unwrap()).unwrap();
    let SwarmEvent::NewListenAddr { address, .. } = in_time(relay.select_next_some()).await else { panic!() };
    relay.add_external_address(address.clone());

    let _node = Node::start(Config { listen: Vec::new(), ..config(1, &[address]) }).await;
    let mut connections = 0;
    in_time(async {
        loop {
            match relay.select_next_some().await {
                SwarmEvent::ConnectionEstablished { .. } => connections += 1,
                SwarmEvent::Behaviour(RelayEvent::Server(relay::Event::ReservationReqAccepted { .. })) => break,
                _ => {}
            }
        }
    })
    .await;
    assert_eq!(connections, 1);
}
