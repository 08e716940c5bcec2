//! Gossipsub, tuned so that a message reaches each node about once, and relayed only after a verdict.
//!
//! A publisher sends to as many of its peers as it can afford. Each receiver of a large message tells its mesh not to
//! send it (IDONTWANT), and relays it to those that did not say the same. For a small message that talk would cost
//! several times the message itself, so it lists the publisher's recipients, and is relayed to the rest of the mesh.
//! Whoever is listed but lacks it asks when a peer offers its id (IHAVE).

use std::collections::VecDeque;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use libp2p::core::Endpoint;
use libp2p::core::transport::PortUse;
use libp2p::gossipsub::{self, MessageAcceptance, PublishError, RawMessage, TopicHash};
use libp2p::swarm::{
    ConnectionDenied, ConnectionId, FromSwarm, NetworkBehaviour, THandler, THandlerInEvent, THandlerOutEvent, ToSwarm,
};
use libp2p::{Multiaddr, PeerId};
use rand::seq::SliceRandom;
use sherd_primitives::{FastMap, FastSet};
use tokio::time::Instant;

use crate::budget::{Account, Budget, Charge};
use crate::config::ENOUGH_PEERS;
use crate::gossip_config::{self, Content, Gossipsub, HEARTBEAT, HISTORY, MAX_SMALL_BYTES};
use crate::message::{Event, GossipId, Topic, Verdict};
use crate::rate::Bucket;
use crate::recipients::Recipients;
use crate::stats::Counters;
use crate::verdicts::{Received, Verdicts};

/// What a publisher sends of one message beyond its mesh: a tenth of a second at 1 Gbps.
/// Its copies share its uplink and so arrive together, which would take seconds for a committee of hundreds.
pub const PUBLISH_BYTES: usize = 12 << 20;

/// On a small network the publisher usually reaches everyone itself, so a large message waits to hear who needs it.
const RELAY_PAUSE: Duration = Duration::from_millis(150);
/// Messages, control messages and subscriptions a second from one stranger: those it is sure of, and the most.
/// Gossipsub remembers each for a while, so all strangers share a limit on what lies between.
const SURE_ITEMS: u32 = 8;
const MOST_ITEMS: u32 = 512;
const SHARED_ITEMS: u32 = 1_024;
/// What gossipsub may queue in answer to a control message, beside the messages that it asks for.
const CONTROL_ANSWER_BYTES: usize = 256;

type Incoming = THandlerOutEvent<Gossipsub>;

#[derive(Debug)]
pub(crate) enum GossipEvent {
    /// From now on, what we publish reaches the peer.
    Subscribed(PeerId),
    /// An [`Event::Gossip`].
    Received(Event),
}

struct Peer {
    account: Arc<Account>,
    /// Gossipsub copies each message into a queue that it does not show. This is the most that the queue can hold.
    queued: Charge,
    sure_items: Bucket,
    most_items: Bucket,
}

impl Peer {
    fn new(account: Arc<Account>) -> Self {
        let (sure_items, most_items) = (Bucket::new(SURE_ITEMS, 4 * SURE_ITEMS), Bucket::new(MOST_ITEMS, MOST_ITEMS));
        Self { queued: account.charge(0), account, sure_items, most_items }
    }

    fn is_drained(&self) -> bool {
        self.account.drained_gossip_streams.load(Relaxed) > 0
    }
}

pub(crate) struct Gossip {
    gossipsub: Gossipsub,
    verdicts: Verdicts,
    peers: FastMap<PeerId, Peer>,
    shared_items: Bucket,
    /// When each message that gossipsub can still be asked for was sent on, and its size.
    cached: VecDeque<(Instant, usize)>,
    budget: Arc<Budget>,
    counters: Arc<Counters>,
}

impl Gossip {
    pub(crate) fn new(budget: Arc<Budget>, counters: Arc<Counters>) -> Self {
        Self {
            gossipsub: gossip_config::gossipsub(),
            verdicts: Verdicts::default(),
            peers: FastMap::default(),
            shared_items: Bucket::new(SHARED_ITEMS, SHARED_ITEMS),
            cached: VecDeque::new(),
            budget,
            counters,
        }
    }

    /// Sends a message to the mesh, and to as many other peers as [`PUBLISH_BYTES`] allows, preferred ones first.
    pub(crate) fn publish(&mut self, topic: Topic, bytes: Bytes) {
        let size = bytes.len();
        let mut chosen: Vec<_> = self.peers.iter().map(|(&id, peer)| (id, peer.account.is_preferred())).collect();
        chosen.shuffle(&mut rand::rng());
        chosen.sort_by_key(|(_, is_preferred)| !is_preferred);
        chosen.truncate(PUBLISH_BYTES / size.max(1));
        let chosen: Vec<_> = chosen.into_iter().map(|(peer, _)| peer).collect();
        let (name, data) = if size <= MAX_SMALL_BYTES {
            let name = TopicHash::from_raw(topic.small_name());
            let data = self.recipients(&name, &chosen).prepend_to(&bytes);
            (name, data)
        } else {
            (TopicHash::from_raw(topic.name()), bytes.into())
        };
        self.on_sending(data.len());
        match self.sending_to(&chosen, |gossipsub| gossipsub.publish(name, data)) {
            Ok(_) | Err(PublishError::Duplicate) => {}
            Err(PublishError::NoPeersSubscribedToTopic) => self.counters.drop_sends(1),
            Err(error) => self.counters.refuse_send(size, &error.to_string()),
        }
    }

    /// Those of the chosen peers that a message leaves for at once. One with a busy stream may get a relayed copy sooner.
    fn recipients(&self, name: &TopicHash, chosen: &[PeerId]) -> Recipients {
        let subscribed: FastSet<_> =
            self.gossipsub.all_peers().filter(|(_, topics)| topics.contains(&name)).map(|(peer, _)| peer).collect();
        let is_ready = |peer: &&PeerId| subscribed.contains(peer) && self.peers.get(peer).is_some_and(Peer::is_drained);
        Recipients::new(chosen.iter().filter(is_ready))
    }

    /// Gossipsub sends to its mesh or to everyone, and always to its explicit peers. These are so for one call.
    fn sending_to<T>(&mut self, peers: &[PeerId], send: impl FnOnce(&mut Gossipsub) -> T) -> T {
        peers.iter().for_each(|peer| self.gossipsub.add_explicit_peer(peer));
        let outcome = send(&mut self.gossipsub);
        peers.iter().for_each(|peer| self.gossipsub.remove_explicit_peer(peer));
        outcome
    }

    /// Applies a verdict, and names the peer that the message came from.
    pub(crate) fn judge(&mut self, id: GossipId, verdict: Verdict) -> Option<PeerId> {
        let received = self.verdicts.take(id)?;
        let (from, peers) = (received.from, self.peers.len());
        match verdict {
            Verdict::Accept if received.recipients.is_some() => self.relay(&received),
            Verdict::Accept if peers * received.size <= PUBLISH_BYTES && self.reaches_about_everyone() => {
                self.verdicts.relay_at(Instant::now() + RELAY_PAUSE, received);
            }
            Verdict::Accept => self.relay(&received),
            Verdict::Ignore | Verdict::Reject => {
                self.gossipsub.report_message_validation_result(&received.message, &from, MessageAcceptance::Ignore);
            }
        }
        Some(from)
    }

    /// A node looks for more peers until it has enough, so with fewer there are no more. With more, seat holders tell.
    fn reaches_about_everyone(&self) -> bool {
        let preferred = self.peers.values().filter(|peer| peer.account.is_preferred()).count();
        self.peers.len() < ENOUGH_PEERS || 8 * preferred > 7 * self.budget.preferred_count()
    }

    /// Relays what has paused long enough, and ignores what was not judged in time. Returns the last id of the latter.
    pub(crate) fn run(&mut self, now: Instant) -> Option<GossipId> {
        while let Some(received) = self.verdicts.next_to_relay(now) {
            self.relay(&received);
        }
        let late = self.verdicts.late(now);
        self.counters.dropped_gossip.fetch_add(late.len() as u64, Relaxed);
        for &id in &late {
            self.judge(id, Verdict::Ignore);
        }
        late.last().copied()
    }

    /// When [`Self::run`] next has work.
    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.verdicts.next_due()
    }

    /// Stops charging for queues that have emptied.
    pub(crate) fn release(&mut self, now: Instant) {
        self.peers.values_mut().filter(|peer| peer.is_drained()).for_each(|peer| peer.queued.set(0));
        self.cached.retain(|(sent, _)| now < *sent + HEARTBEAT * HISTORY as u32);
    }

    fn relay(&mut self, received: &Received) {
        self.on_sending(received.size);
        let name = TopicHash::from_raw(received.topic.name());
        let is_unlisted = |peer: &PeerId| received.recipients.as_ref().is_some_and(|listed| !listed.contains(peer));
        let unlisted: Vec<_> = self.gossipsub.mesh_peers(&name).copied().filter(is_unlisted).collect();
        self.sending_to(&unlisted, |gossipsub| {
            gossipsub.report_message_validation_result(&received.message, &received.from, MessageAcceptance::Accept)
        });
    }

    /// Whoever is still being sent an earlier message may have this one queued.
    fn on_sending(&mut self, size: usize) {
        self.cached.push_back((Instant::now(), size));
        self.peers.values_mut().filter(|peer| !peer.is_drained()).for_each(|peer| peer.queued.add(size));
    }

    /// Cuts what a peer sent down to what gossipsub may see. That must happen first, since gossipsub would take any
    /// message dropped later for seen, and discard the copies that other peers send.
    fn screen(&mut self, from: PeerId, incoming: &mut Incoming) -> bool {
        let Incoming::Message { rpc, invalid_messages } = incoming else { return true };
        let Some(peer) = self.peers.get_mut(&from) else { return false };
        invalid_messages.clear();
        let is_preferred = peer.account.is_preferred();
        rpc.messages.retain_mut(|message| screen_message(message, is_preferred));

        // The decoder adds one control message of its own to all that it reads.
        let items = (rpc.messages.len() + rpc.control_msgs.len() + rpc.subscriptions.len()).saturating_sub(1).max(1);
        let now = Instant::now();
        let is_in_quota = is_preferred
            || peer.sure_items.try_take(items, now)
            || (peer.most_items.try_take(items, now) && self.shared_items.try_take(items, now));
        let sizes = rpc.messages.iter().map(|message| message.data.len());
        if !is_in_quota || !self.verdicts.has_room(&from, is_preferred, sizes) {
            self.counters.dropped_gossip.fetch_add(rpc.messages.len() as u64, Relaxed);
            rpc.messages.clear();
        }
        for control in rpc.control_msgs.iter().filter(|_| is_in_quota) {
            peer.queued.add(CONTROL_ANSWER_BYTES + most_asked_for(control, &self.cached));
        }
        is_in_quota
    }

    fn on_event(&mut self, event: gossipsub::Event) -> Option<GossipEvent> {
        match event {
            gossipsub::Event::Message { propagation_source: source, message_id, message } => {
                let Content { topic, recipients, payload } = Content::parse(&message.topic, &message.data)?;
                let (from, is_preferred) = (source.try_into().ok()?, self.budget.is_preferred(&source));
                let (size, start) = (message.data.len(), message.data.len() - payload.len());
                let received = Received { message: message_id, from: source, is_preferred, size, topic, recipients };
                let (id, bytes) = (self.verdicts.admit(received, Instant::now()), Bytes::from(message.data));
                Some(GossipEvent::Received(Event::Gossip { id, from, topic, bytes: bytes.slice(start..) }))
            }
            gossipsub::Event::Subscribed { peer_id, .. } => Some(GossipEvent::Subscribed(peer_id)),
            gossipsub::Event::SlowPeer { failed_messages, .. } => {
                self.counters.drop_sends(failed_messages.non_priority);
                None
            }
            _ => None,
        }
    }
}

/// Says whether a message is well formed, and removes what must not be relayed.
fn screen_message(message: &mut RawMessage, is_preferred: bool) -> bool {
    let Some(content) = Content::parse(&message.topic, &message.data) else { return false };
    // A false list would hold a message up, so a stranger's is not believed.
    if content.recipients.is_some() && !is_preferred {
        message.data = Recipients::default().prepend_to(content.payload);
    }
    // Gossipsub would relay this field unchecked. Padded with it, a valid message ends an honest peer's stream.
    message.key = None;
    true
}

/// The most bytes that a control message asks for. Gossipsub does not export its type, so only its text can tell.
fn most_asked_for(control: &impl std::fmt::Debug, cached: &VecDeque<(Instant, usize)>) -> usize {
    // Formatting stops once this is full, which spares the ids of every other kind.
    let mut kind = [0; 5];
    write!(&mut kind[..], "{control:?}").ok();
    if kind != *b"IWant" {
        return 0;
    }
    let ids = format!("{control:?}").matches("MessageId(").count();
    let sizes = cached.iter().map(|(_, size)| *size);
    sizes.clone().sum::<usize>().min(ids * sizes.max().unwrap_or(0))
}

impl NetworkBehaviour for Gossip {
    type ConnectionHandler = THandler<Gossipsub>;
    type ToSwarm = GossipEvent;

    fn handle_established_inbound_connection(
        &mut self,
        connection: ConnectionId,
        peer: PeerId,
        local: &Multiaddr,
        remote: &Multiaddr,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        self.gossipsub.handle_established_inbound_connection(connection, peer, local, remote)
    }

    fn handle_established_outbound_connection(
        &mut self,
        connection: ConnectionId,
        peer: PeerId,
        address: &Multiaddr,
        role: Endpoint,
        port: PortUse,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        self.gossipsub.handle_established_outbound_connection(connection, peer, address, role, port)
    }

    fn on_swarm_event(&mut self, event: FromSwarm) {
        match event {
            FromSwarm::ConnectionEstablished(opened)
                if self.peers.get(&opened.peer_id).is_none_or(|peer| peer.account.is_closed()) =>
            {
                self.peers.insert(opened.peer_id, Peer::new(self.budget.account(opened.peer_id)));
            }
            FromSwarm::ConnectionClosed(closed) if closed.remaining_established == 0 => {
                self.peers.remove(&closed.peer_id);
            }
            _ => {}
        }
        self.gossipsub.on_swarm_event(event);
    }

    fn on_connection_handler_event(&mut self, from: PeerId, connection: ConnectionId, mut incoming: Incoming) {
        if self.screen(from, &mut incoming) {
            self.gossipsub.on_connection_handler_event(from, connection, incoming);
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<ToSwarm<GossipEvent, THandlerInEvent<Self>>> {
        loop {
            match ready!(self.gossipsub.poll(cx)) {
                ToSwarm::GenerateEvent(event) => {
                    if let Some(event) = self.on_event(event) {
                        return Poll::Ready(ToSwarm::GenerateEvent(event));
                    }
                }
                other => return Poll::Ready(other.map_out(|_| unreachable!("events are matched above"))),
            }
        }
    }
}

#[cfg(test)]
#[path = "gossip_tests.rs"]
mod tests;
