//! The one task that owns the swarm. It never waits for the node's owner, so a full inbox stops no connection.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use libp2p::gossipsub::{self, PublishError};
use libp2p::swarm::SwarmEvent;
use libp2p::{Multiaddr, identify, ping, relay};
use parking_lot::Mutex;
use sherd_primitives::{FastSet, PeerId};
use tokio::sync::{OwnedSemaphorePermit, mpsc, watch};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::address;
use crate::behaviour::{BehaviourEvent, Swarm};
use crate::config::{Config, Error};
use crate::contacts::Contacts;
use crate::dialer::Dialer;
use crate::frames::End;
use crate::gossip::{self, Verdicts};
use crate::lanes::StreamEnded;
use crate::message::{Event, GossipId, Topic, Verdict};
use crate::penalties::{BAN, Penalties};
use crate::relays::Relays;
use crate::send_queue::SendQueues;
use crate::stats::{Counters, LogLimiter};

/// The longest pause between two ticks.
const TICK: Duration = Duration::from_secs(1);
/// Peers beyond this many, the wanted ones aside, are closed once they have been idle for a whole period.
const MAX_SPARE_PEERS: usize = 64;
const IDLE_PERIOD: Duration = Duration::from_secs(10);
/// A listener on every interface reports them one by one, loopback first, and never says that it is done.
const OTHER_INTERFACES: Duration = Duration::from_millis(10);

/// What the service shares with every [`crate::Network`].
pub(crate) struct Shared {
    pub(crate) queues: Arc<SendQueues>,
    pub(crate) counters: Arc<Counters>,
    pub(crate) addresses: Mutex<Vec<Multiaddr>>,
    pub(crate) contacts: Mutex<Contacts>,
}

pub(crate) enum Command {
    Publish { topic: Topic, bytes: Bytes, _room: OwnedSemaphorePermit },
    Judge { id: GossipId, verdict: Verdict },
    Penalize { peer: PeerId, why: String },
}

pub(crate) struct Service {
    swarm: Swarm,
    shared: Arc<Shared>,
    dialer: Dialer,
    relays: Relays,
    verdicts: Verdicts,
    penalties: Penalties,
    external: Vec<Multiaddr>,
    wanted: FastSet<libp2p::PeerId>,
    up: FastSet<PeerId>,
    /// Peers that were connected but not up at the last trim.
    unsubscribed: FastSet<libp2p::PeerId>,
    /// Events waiting for room in the inbox: unjudged gossip, and at most two for each peer.
    backlog: VecDeque<Event>,
    next_tick: Instant,
    next_trim: Instant,
    ban_warning: LogLimiter,
}

impl Service {
    pub(crate) fn new(swarm: Swarm, config: &Config, shared: Arc<Shared>) -> Self {
        let now = Instant::now();
        Self {
            swarm,
            shared,
            dialer: Dialer::new(config.bootnodes.clone(), now),
            relays: Relays::new(config),
            verdicts: Verdicts::default(),
            penalties: Penalties::default(),
            external: config.external.clone(),
            wanted: FastSet::default(),
            up: FastSet::default(),
            unsubscribed: FastSet::default(),
            backlog: VecDeque::new(),
            next_tick: now,
            next_trim: now + IDLE_PERIOD,
            ban_warning: LogLimiter::default(),
        }
    }

    /// Returns once every listener has an address.
    pub(crate) async fn listen(&mut self, config: &Config) -> Result<(), Error> {
        for address in &config.listen {
            let failed = |cause| Error::Listen { address: address.clone(), cause };
            let listener = self.swarm.listen_on(address.clone()).map_err(|error| failed(io::Error::other(error)))?;
            let listening = async {
                loop {
                    let event = self.swarm.select_next_some().await;
                    let done =
                        matches!(event, SwarmEvent::NewListenAddr { listener_id, .. } if listener_id == listener);
                    self.on_swarm_event(event);
                    if done {
                        break;
                    }
                }
            };
            let no_interface = |_| failed(io::Error::other("no network interface of that kind is up"));
            tokio::time::timeout(Duration::from_secs(5), listening).await.map_err(no_interface)?;
        }
        let other_interfaces = Instant::now() + OTHER_INTERFACES;
        while Instant::now() < other_interfaces
            && let Ok(event) = timeout_at(other_interfaces, self.swarm.select_next_some()).await
        {
            self.on_swarm_event(event);
        }
        for address in &config.external {
            self.swarm.add_external_address(address.clone());
        }
        self.share_addresses();
        Ok(())
    }

    /// Runs until every [`crate::Network`] has been dropped.
    pub(crate) async fn run(
        mut self,
        mut commands: mpsc::Receiver<Command>,
        mut wanted: watch::Receiver<Vec<PeerId>>,
        inbox: mpsc::Sender<Event>,
    ) {
        let queues = self.shared.queues.clone();
        // Both outlive a turn of the loop: the timer to spare registering it anew, the reservation to keep its place in line.
        let mut timer = std::pin::pin!(sleep_until(self.next_tick));
        let mut room = std::pin::pin!(inbox.reserve());
        loop {
            let due = self.verdicts.next_due().map_or(self.next_tick, |due| due.min(self.next_tick));
            if due != timer.deadline() {
                timer.as_mut().reset(due);
            }
            tokio::select! {
                event = self.swarm.select_next_some() => self.on_swarm_event(event),
                command = commands.recv() => match command {
                    Some(command) => self.on_command(command),
                    None => return,
                },
                permit = &mut room, if !self.backlog.is_empty() => {
                    room.set(inbox.reserve());
                    if let (Ok(permit), Some(event)) = (permit, self.backlog.pop_front()) {
                        permit.send(event);
                    }
                }
                Ok(()) = wanted.changed() => self.want(&wanted.borrow_and_update()),
                () = queues.needs_dial.notified() => self.tick_soon(),
                () = &mut timer => self.on_timer(Instant::now()),
            }
        }
    }

    fn on_command(&mut self, command: Command) {
        let gossipsub = &mut self.swarm.behaviour_mut().gossipsub;
        match command {
            Command::Publish { topic, bytes, .. } => {
                let size = bytes.len();
                match gossip::publish(gossipsub, self.up.iter().map(|&peer| peer.into()), topic, bytes) {
                    Ok(_) | Err(PublishError::Duplicate) => {}
                    Err(PublishError::NoPeersSubscribedToTopic) => self.shared.counters.drop_sends(1),
                    Err(error) => self.shared.counters.refuse_send(size, &error.to_string()),
                }
            }
            Command::Judge { id, verdict } => {
                if let Some(from) = self.verdicts.judge(gossipsub, id, verdict, self.up.len())
                    && verdict == Verdict::Reject
                {
                    self.penalize(from, "it relayed invalid gossip");
                }
            }
            Command::Penalize { peer, why } => self.penalize(peer.into(), &why),
        }
    }

    fn want(&mut self, peers: &[PeerId]) {
        let capacity = &mut self.swarm.behaviour_mut().capacity;
        self.wanted.iter().for_each(|peer| capacity.remove_peer_id(peer));
        self.wanted = peers.iter().map(|&peer| peer.into()).collect();
        self.wanted.iter().for_each(|peer| capacity.bypass_peer_id(peer));
        *capacity.limits_mut() = crate::behaviour::capacity(peers.len());
        self.tick_soon();
    }

    fn penalize(&mut self, peer: libp2p::PeerId, why: &str) {
        self.shared.counters.penalties.fetch_add(1, Relaxed);
        tracing::debug!(%peer, why, "penalized a peer");
        if self.penalties.strike(peer, Instant::now()) {
            if self.ban_warning.is_due() {
                tracing::warn!(%peer, why, "banned a peer for {} s", BAN.as_secs());
            }
            self.swarm.behaviour_mut().bans.block_peer(peer);
            self.swarm.behaviour_mut().routing.forget(peer);
        }
    }

    /// Brings the next tick forward, though not to this instant, so that a burst of changes shares one.
    fn tick_soon(&mut self) {
        self.next_tick = self.next_tick.min(Instant::now() + Duration::from_millis(2));
    }

    fn on_timer(&mut self, now: Instant) {
        let late = self.verdicts.run(&mut self.swarm.behaviour_mut().gossipsub, now);
        if let Some(last) = late.last() {
            self.shared.counters.dropped_gossip.fetch_add(late.len() as u64, Relaxed);
            self.backlog.retain(|event| !matches!(event, Event::Gossip { id, .. } if id <= last));
        }
        if now >= self.next_tick {
            self.tick(now);
        }
    }

    fn tick(&mut self, now: Instant) {
        for peer in self.penalties.expire(now) {
            self.swarm.behaviour_mut().bans.unblock_peer(peer);
        }
        if now >= self.next_trim {
            self.next_trim = now + IDLE_PERIOD;
            self.trim(now);
        }
        self.relays.run(&mut self.swarm);
        let awaited = self.shared.queues.awaited(now).into_iter().map(libp2p::PeerId::from);
        let next_dial = self.dialer.run(&mut self.swarm, awaited.chain(self.wanted.iter().copied()).collect(), now);
        self.next_tick = next_dial.map_or(now + TICK, |next| next.min(now + TICK));
    }

    fn trim(&mut self, now: Instant) {
        let is_spare = |peer: &libp2p::PeerId| !self.wanted.contains(peer) && !self.relays.depends_on(peer);
        let surplus =
            self.swarm.connected_peers().filter(|peer| is_spare(peer)).count().saturating_sub(MAX_SPARE_PEERS);
        for peer in self.shared.queues.idle().into_iter().map(libp2p::PeerId::from).filter(is_spare).take(surplus) {
            self.swarm.disconnect_peer_id(peer).ok();
        }
        // A subscription lost with a connection is never repeated, so start over with a peer that has not come up.
        let is_up = |peer: libp2p::PeerId| peer.try_into().is_ok_and(|peer: PeerId| self.up.contains(&peer));
        let unsubscribed: FastSet<_> = self.swarm.connected_peers().copied().filter(|&peer| !is_up(peer)).collect();
        for &peer in unsubscribed.intersection(&self.unsubscribed) {
            self.swarm.disconnect_peer_id(peer).ok();
        }
        self.unsubscribed = unsubscribed;
        // A node that is cut off keeps every address it knows: they may be its only way back.
        if !self.up.is_empty() {
            self.swarm.behaviour_mut().routing.forget_departed(now);
        }
    }

    fn on_swarm_event(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::Behaviour(event) => return self.on_behaviour_event(event),
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, endpoint, .. } => {
                self.dialer.on_connected(connection_id, peer_id);
                self.relays.on_connected(&mut self.swarm, connection_id, peer_id, &endpoint);
                self.shared.contacts.lock().on_connected(connection_id, endpoint);
            }
            SwarmEvent::ConnectionClosed { peer_id, connection_id, num_established, .. } => {
                self.relays.on_closed(connection_id);
                self.shared.contacts.lock().on_closed(connection_id);
                if num_established == 0 {
                    self.relays.on_disconnected(&peer_id);
                    self.peer_down(peer_id);
                }
            }
            SwarmEvent::OutgoingConnectionError { connection_id, error, .. } => {
                self.dialer.on_dial_failed(connection_id, &error, *self.swarm.local_peer_id());
            }
            SwarmEvent::NewListenAddr { address, .. } => {
                // The relay server offers its clients only addresses marked as external.
                if !address::is_relayed(&address) {
                    self.swarm.add_external_address(address);
                }
                self.dialer.search_again(Instant::now());
                self.share_addresses();
            }
            // Circuits do not nest, so the relay server must not offer one of ours to its clients.
            SwarmEvent::ExternalAddrConfirmed { address } if address::is_relayed(&address) => {
                self.swarm.remove_external_address(&address);
            }
            SwarmEvent::ExpiredListenAddr { address, .. } => {
                self.swarm.remove_external_address(&address);
                self.share_addresses();
            }
            SwarmEvent::ListenerClosed { listener_id, .. } => {
                self.relays.on_listener_closed(listener_id);
                self.share_addresses();
            }
            _ => return,
        }
        self.tick_soon();
    }

    fn on_behaviour_event(&mut self, event: BehaviourEvent) {
        match event {
            BehaviourEvent::Gossipsub(event) => self.on_gossip(event),
            BehaviourEvent::Lanes(StreamEnded { peer, connection, end }) => {
                if end == End::Oversized {
                    self.penalize(peer, "it announced an oversized message");
                }
                // Gossipsub subscribes only on a peer's first connection, so the new one must go with the stale ones.
                if end == End::Restarted {
                    self.swarm.disconnect_peer_id(peer).ok();
                }
                self.swarm.close_connection(connection);
            }
            BehaviourEvent::Routing(discovered) => self.dialer.on_discovered(discovered),
            BehaviourEvent::Identify(identify::Event::Received { peer_id, connection_id, info }) => {
                self.relays.on_identified(&mut self.swarm, connection_id, peer_id, &info.listen_addrs);
                let is_connected = |peer: &_| self.swarm.is_connected(peer);
                self.shared.contacts.lock().on_identified(connection_id, peer_id, &info.listen_addrs, is_connected);
                self.swarm.behaviour_mut().routing.set_addresses(peer_id, connection_id, info.listen_addrs);
            }
            BehaviourEvent::Ping(ping::Event { connection, result: Err(_), .. }) => {
                self.swarm.close_connection(connection);
            }
            BehaviourEvent::RelayServer(relay::Event::ReservationReqAccepted { src_peer_id, .. }) => {
                self.relays.on_client(src_peer_id);
            }
            _ => {}
        }
    }

    fn on_gossip(&mut self, event: gossipsub::Event) {
        match event {
            gossipsub::Event::Message { propagation_source: source, message_id, message } => {
                let (Ok(from), Some(topic)) = (source.try_into(), Topic::named(&message.topic)) else { return };
                let gossipsub = &mut self.swarm.behaviour_mut().gossipsub;
                match self.verdicts.admit(gossipsub, message_id, source, message.data.len()) {
                    Some(id) => self.backlog.push_back(Event::Gossip { id, from, topic, bytes: message.data.into() }),
                    None => _ = self.shared.counters.dropped_gossip.fetch_add(1, Relaxed),
                }
            }
            // Until now, what we published would not have reached it.
            gossipsub::Event::Subscribed { peer_id, .. } if self.swarm.is_connected(&peer_id) => self.peer_up(peer_id),
            gossipsub::Event::SlowPeer { failed_messages, .. } => {
                self.shared.counters.drop_sends(failed_messages.non_priority);
            }
            _ => {}
        }
    }

    fn peer_up(&mut self, peer: libp2p::PeerId) {
        if let Ok(peer) = peer.try_into()
            && self.up.insert(peer)
        {
            self.shared.counters.peers.store(self.up.len(), Relaxed);
            self.backlog.push_back(Event::PeerUp(peer));
            self.dialer.on_up(peer.into(), Instant::now());
            self.tick_soon();
        }
    }

    fn peer_down(&mut self, peer: libp2p::PeerId) {
        if let Ok(peer) = peer.try_into()
            && self.up.remove(&peer)
        {
            self.shared.counters.peers.store(self.up.len(), Relaxed);
            self.dialer.search_again(Instant::now());
            // A peer that came and went unseen leaves nothing behind, so it cannot fill the backlog.
            match self.backlog.iter().position(|event| *event == Event::PeerUp(peer)) {
                Some(unseen) => _ = self.backlog.remove(unseen),
                None => self.backlog.push_back(Event::PeerDown(peer)),
            }
        }
    }

    fn share_addresses(&self) {
        let me = *self.swarm.local_peer_id();
        let addresses = self.external.iter().chain(self.swarm.listeners());
        *self.shared.addresses.lock() = addresses.filter_map(|address| address.clone().with_p2p(me).ok()).collect();
    }
}
