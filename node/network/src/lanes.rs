//! Every connection carries one stream per lane and direction, for as long as it lives.
//!
//! Each stream has its own task, so direct messages never pass through the swarm's. `libp2p-stream` is not used
//! because it drops a stream that opens at the same moment as another, and keeps state for every past connection.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::future::Either;
use libp2p::core::transport::PortUse;
use libp2p::core::upgrade::{ReadyUpgrade, SelectUpgrade};
use libp2p::core::{Endpoint, Multiaddr};
use libp2p::swarm::handler::ConnectionEvent;
use libp2p::swarm::{
    ConnectionDenied, ConnectionHandler, ConnectionHandlerEvent, ConnectionId, FromSwarm, NetworkBehaviour,
    SubstreamProtocol, ToSwarm,
};
use libp2p::{Stream, StreamProtocol};
use sherd_primitives::PeerId;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::frames::{self, End, InboxSender};
use crate::message::{Event, Lane};
use crate::send_queue::{SendQueues, Session};

type Upgrade = ReadyUpgrade<StreamProtocol>;

fn upgrade(lane: Lane) -> Upgrade {
    ReadyUpgrade::new(StreamProtocol::new(match lane {
        Lane::Urgent => "/sherd/urgent",
        Lane::Bulk => "/sherd/bulk",
    }))
}

/// One of a connection's streams has ended, so the connection is of no more use.
#[derive(Debug)]
pub(crate) struct StreamEnded {
    pub(crate) peer: libp2p::PeerId,
    pub(crate) connection: ConnectionId,
    pub(crate) end: End,
}

/// Gives each connection its lanes.
pub(crate) struct Lanes {
    queues: Arc<SendQueues>,
    inboxes: [InboxSender; 2],
    ended: VecDeque<StreamEnded>,
}

impl Lanes {
    pub(crate) fn new(queues: Arc<SendQueues>, urgent: mpsc::Sender<Event>, bulk: mpsc::Sender<Event>) -> Self {
        Self { queues, inboxes: [urgent, bulk].map(InboxSender::new), ended: VecDeque::new() }
    }

    fn handler(&self, peer: libp2p::PeerId) -> Result<Handler, ConnectionDenied> {
        let peer = PeerId::try_from(peer).map_err(ConnectionDenied::new)?;
        Ok(Handler {
            peer,
            session: self.queues.connect(peer),
            unopened: Lane::ALL.into(),
            inboxes: self.inboxes.clone().map(Some),
            tasks: JoinSet::new(),
        })
    }
}

impl NetworkBehaviour for Lanes {
    type ConnectionHandler = Handler;
    type ToSwarm = StreamEnded;

    fn handle_established_inbound_connection(
        &mut self,
        _: ConnectionId,
        peer: libp2p::PeerId,
        _: &Multiaddr,
        _: &Multiaddr,
    ) -> Result<Handler, ConnectionDenied> {
        self.handler(peer)
    }

    fn handle_established_outbound_connection(
        &mut self,
        _: ConnectionId,
        peer: libp2p::PeerId,
        _: &Multiaddr,
        _: Endpoint,
        _: PortUse,
    ) -> Result<Handler, ConnectionDenied> {
        self.handler(peer)
    }

    fn on_swarm_event(&mut self, event: FromSwarm) {
        if let FromSwarm::ConnectionClosed(closed) = event
            && closed.remaining_established == 0
            && let Ok(peer) = closed.peer_id.try_into()
        {
            self.queues.disconnect(peer);
        }
    }

    fn on_connection_handler_event(&mut self, peer: libp2p::PeerId, connection: ConnectionId, end: End) {
        self.ended.push_back(StreamEnded { peer, connection, end });
    }

    fn poll(&mut self, _: &mut Context<'_>) -> Poll<ToSwarm<StreamEnded, Infallible>> {
        self.ended.pop_front().map_or(Poll::Pending, |ended| Poll::Ready(ToSwarm::GenerateEvent(ended)))
    }
}

/// The lanes of one connection. Dropping it stops their tasks.
pub(crate) struct Handler {
    peer: PeerId,
    session: Arc<Session>,
    unopened: Vec<Lane>,
    /// Each is taken by the lane's first incoming stream, so a peer cannot open more.
    inboxes: [Option<InboxSender>; 2],
    tasks: JoinSet<Result<Infallible, End>>,
}

impl Handler {
    fn start_reading(&mut self, lane: Lane, stream: Stream) {
        if let Some(inbox) = self.inboxes[lane as usize].take() {
            let (peer, session) = (self.peer, self.session.clone());
            self.tasks.spawn(async move { frames::read(stream, peer, lane, &session, inbox).await });
        }
    }

    fn start_writing(&mut self, lane: Lane, stream: Stream) {
        let session = self.session.clone();
        self.tasks.spawn(async move { frames::write(stream, lane, &session).await });
    }
}

impl ConnectionHandler for Handler {
    type FromBehaviour = Infallible;
    type ToBehaviour = End;
    type InboundProtocol = SelectUpgrade<Upgrade, Upgrade>;
    type OutboundProtocol = Upgrade;
    type InboundOpenInfo = ();
    type OutboundOpenInfo = Lane;

    fn listen_protocol(&self) -> SubstreamProtocol<Self::InboundProtocol> {
        SubstreamProtocol::new(SelectUpgrade::new(upgrade(Lane::Urgent), upgrade(Lane::Bulk)), ())
    }

    fn connection_keep_alive(&self) -> bool {
        true
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<ConnectionHandlerEvent<Upgrade, Lane, End>> {
        if let Some(lane) = self.unopened.pop() {
            let protocol = SubstreamProtocol::new(upgrade(lane), lane);
            return Poll::Ready(ConnectionHandlerEvent::OutboundSubstreamRequest { protocol });
        }
        match self.tasks.poll_join_next(cx) {
            Poll::Ready(Some(ended)) => {
                let Err(end) = ended.unwrap_or(Err(End::Closed));
                Poll::Ready(ConnectionHandlerEvent::NotifyBehaviour(end))
            }
            Poll::Ready(None) | Poll::Pending => Poll::Pending,
        }
    }

    fn on_behaviour_event(&mut self, never: Infallible) {
        match never {}
    }

    fn on_connection_event(&mut self, event: ConnectionEvent<Self::InboundProtocol, Upgrade, (), Lane>) {
        match event {
            ConnectionEvent::FullyNegotiatedInbound(opened) => match opened.protocol {
                Either::Left(stream) => self.start_reading(Lane::Urgent, stream),
                Either::Right(stream) => self.start_reading(Lane::Bulk, stream),
            },
            ConnectionEvent::FullyNegotiatedOutbound(opened) => self.start_writing(opened.info, opened.protocol),
            ConnectionEvent::DialUpgradeError(_) => drop(self.tasks.spawn(async { Err(End::Closed) })),
            _ => {}
        }
    }
}
