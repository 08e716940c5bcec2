//! The one task that owns the swarm. It never waits for the node's owner, so a full inbox stops no connection.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use libp2p::swarm::SwarmEvent;
use libp2p::{Multiaddr, identify, ping};
use parking_lot::Mutex;
use sherd_primitives::{FastSet, PeerId};
use tokio::sync::{OwnedSemaphorePermit, mpsc, watch};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::address;
use crate::behaviour::{BehaviourEvent, Swarm};
use crate::budget::Budget;
use crate::config::{Config, Error};
use crate::contacts::Contacts;
use crate::dialer::Dialer;
use crate::frames::End;
use crate::gossip::GossipEvent;
use crate::lanes::StreamEnded;
use crate::last_seen::LastSeen;
use crate::message::{Event, GossipId, Topic, Verdict};
use crate::penalties::{BAN, Penalties};
use crate::relay_server::Circuits;
use crate::relays::Relays;
use crate::send_queue::SendQueues;
use crate::slots::{Slots, Standing};
use crate::stats::{Counters, LogLimiter};

/// The longest pause between two ticks.
const TICK: Duration = Duration::from_secs(1);
/// How long a buffer must be held to count as lasting.
const AGE_PERIOD: Duration = Duration::from_secs(1);
/// How often peers that never came up are closed, and those long gone are forgotten.
const TRIM_PERIOD: Duration = Duration::from_secs(10);
/// A listener on every interface reports them one by one, loopback first, and never says that it is done.
const OTHER_INTERFACES: Duration = Duration::from_millis(10);

/// What the service shares with every [`crate::Network`].
pub(crate) struct Shared {
    pub(crate) queues: Arc<SendQueues>,
    pub(crate) counters: Arc<Counters>,
    pub(crate) budget: Arc<Budget>,
    pub(crate) addresses: Mutex<Vec<Multiaddr>>,
    pub(crate) contacts: Mutex<Contacts>,
    pub(crate) last_seen: Mutex<LastSeen>,
}

#[derive(Default)]
pub(crate) struct Priorities {
    pub(crate) wanted: Vec<PeerId>,
    pub(crate) preferred: Vec<PeerId>,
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
    circuits: Circuits,
    slots: Slots,
    penalties: Penalties,
    external: Vec<Multiaddr>,
    wanted: FastSet<libp2p::PeerId>,
    /// These include the wanted.
    preferred: FastSet<libp2p::PeerId>,
    up: FastSet<PeerId>,
    /// Peers that were connected but not up at the last trim.
    unsubscribed: FastSet<libp2p::PeerId>,
    /// Events waiting for room in the inbox: unjudged gossip, and at most two for each peer.
    backlog: VecDeque<Event>,
    next_tick: Instant,
    next_aging: Instant,
    next_trim: Instant,
    ban_warning: LogLimiter,
}

impl Service {
    pub(crate) fn new(swarm: Swarm, circuits: Circuits, config: &Config, shared: Arc<Shared>) -> Self {
        let now = Instant::now();
        Self {
            swarm,
            shared,
            dialer: Dialer::new(config.bootnodes.clone(), now),
            relays: Relays::new(config),
            circuits,
            slots: Slots::default(),
            penalties: Penalties::default(),
            external: config.external.clone(),
            wanted: FastSet::default(),
            preferred: FastSet::default(),
            up: FastSet::default(),
            unsubscribed: FastSet::default(),
            backlog: VecDeque::new(),
            next_tick: now,
            next_aging: now,
            next_trim: now + TRIM_PERIOD,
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
        mut priorities: watch::Receiver<Priorities>,
        inbox: mpsc::Sender<Event>,
    ) {
        let shared = self.shared.clone();
        // Both outlive a turn of the loop: the timer to stay registered, the reservation to keep its place in line.
        let mut timer = std::pin::pin!(sleep_until(self.next_tick));
        let mut room = std::pin::pin!(inbox.reserve());
        loop {
            // Waiting for room that is there would cost a turn, and each turn polls every behaviour.
            while !self.backlog.is_empty()
                && let Ok(permit) = inbox.try_reserve()
                && let Some(event) = self.backlog.pop_front()
            {
                permit.send(event);
            }
            let due = self.swarm.behaviour().gossip.next_due().map_or(self.next_tick, |due| due.min(self.next_tick));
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
                Ok(()) = priorities.changed() => self.on_priorities(&priorities.borrow_and_update()),
                () = shared.queues.needs_dial.notified() => self.tick_soon(),
                () = shared.budget.check_due() => self.keep_to_budget(),
                () = &mut timer => self.on_timer(Instant::now()),
            }
        }
    }

    fn on_command(&mut self, command: Command) {
        let gossip = &mut self.swarm.behaviour_mut().gossip;
        match command {
            Command::Publish { topic, bytes, .. } => gossip.publish(topic, bytes),
            Command::Judge { id, verdict } => {
                if let Some(from) = gossip.judge(id, verdict)
                    && verdict == Verdict::Reject
                {
                    self.penalize(from, "it relayed invalid gossip");
                }
            }
            Command::Penalize { peer, why } => self.penalize(peer.into(), &why),
        }
    }

    fn on_priorities(&mut self, priorities: &Priorities) {
        let limits = &mut self.swarm.behaviour_mut().stranger_limits;
        self.preferred.iter().for_each(|peer| limits.remove_peer_id(peer));
        self.wanted = priorities.wanted.iter().map(|&peer| peer.into()).collect();
        self.preferred = priorities.wanted.iter().chain(&priorities.preferred).map(|&peer| peer.into()).collect();
        self.preferred.iter().for_each(|peer| limits.bypass_peer_id(peer));
        self.shared.budget.set_preferred(self.preferred.clone());
        self.keep_to_slots();
        self.tick_soon();
    }

    fn standing(&self, peer: &libp2p::PeerId) -> Standing {
        if self.wanted.contains(peer) || self.relays.is_ours(peer) {
            Standing::Needed
        } else if self.preferred.contains(peer) {
            Standing::Preferred
        } else {
            Standing::Stranger
        }
    }

    /// When a peer last sent a direct message. One that has sent junk gets no credit for it.
    fn last_heard(&self, peer: &libp2p::PeerId) -> Option<Instant> {
        self.shared.queues.last_heard((*peer).try_into().ok()?).filter(|_| !self.penalties.has_record(peer))
    }

    fn keep_to_slots(&mut self) {
        while let Some(peer) = self.slots.surplus(|peer| self.standing(peer), |peer| self.last_heard(peer)) {
            self.evict(peer, "there are too many peers");
        }
    }

    fn keep_to_budget(&mut self) {
        for peer in self.shared.budget.overdrawn() {
            self.evict(peer, "peers hold too much memory");
        }
    }

    /// This is no penalty, since others may be the cause. The peer can return at once.
    fn evict(&mut self, peer: libp2p::PeerId, why: &str) {
        self.shared.counters.evictions.fetch_add(1, Relaxed);
        tracing::debug!(%peer, why, "evicted a peer");
        self.disconnect(peer);
    }

    /// Ends a peer's connections and frees all that it holds, without waiting for it to read the rest.
    fn disconnect(&mut self, peer: libp2p::PeerId) {
        self.slots.free(&peer);
        self.shared.budget.close(&peer);
        if let Ok(peer) = peer.try_into() {
            self.shared.queues.disconnect(peer);
        }
        self.swarm.disconnect_peer_id(peer).ok();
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
            self.disconnect(peer);
        }
    }

    /// Brings the next tick forward, though not to this instant, so that a burst of changes shares one.
    fn tick_soon(&mut self) {
        self.next_tick = self.next_tick.min(Instant::now() + Duration::from_millis(2));
    }

    fn on_timer(&mut self, now: Instant) {
        if let Some(last_late) = self.swarm.behaviour_mut().gossip.run(now) {
            self.backlog.retain(|event| !matches!(event, Event::Gossip { id, .. } if *id <= last_late));
        }
        if now >= self.next_tick {
            self.tick(now);
        }
    }

    fn tick(&mut self, now: Instant) {
        for peer in self.penalties.expire(now) {
            self.swarm.behaviour_mut().bans.unblock_peer(peer);
        }
        if now >= self.next_aging {
            self.next_aging = now + AGE_PERIOD;
            self.swarm.behaviour_mut().gossip.release(now);
            self.shared.budget.age();
            self.keep_to_budget();
        }
        if now >= self.next_trim {
            self.next_trim = now + TRIM_PERIOD;
            self.trim(now);
        }
        self.relays.run(&mut self.swarm, now);
        let awaited = self.shared.queues.awaited(now).into_iter().map(libp2p::PeerId::from);
        let (needed, chosen) =
            (awaited.chain(self.wanted.iter().copied()).collect(), self.slots.chosen(|peer| self.standing(peer)));
        let next_dial = self.dialer.run(&mut self.swarm, needed, chosen, now);
        self.next_tick = next_dial.map_or(now + TICK, |next| next.min(now + TICK));
    }

    fn trim(&mut self, now: Instant) {
        self.shared.last_seen.lock().trim(|peer| self.preferred.contains(peer) || self.swarm.is_connected(peer));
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
                self.slots.on_connected(peer_id, &endpoint, Instant::now());
                self.shared.last_seen.lock().on_connected(peer_id, &endpoint);
                self.shared.contacts.lock().on_connected(connection_id, endpoint);
                self.keep_to_slots();
            }
            SwarmEvent::ConnectionClosed { peer_id, connection_id, num_established, .. } => {
                self.relays.on_closed(connection_id);
                self.shared.contacts.lock().on_closed(connection_id);
                if num_established == 0 {
                    self.relays.on_disconnected(&peer_id);
                    self.circuits.on_disconnected(peer_id);
                    self.slots.free(&peer_id);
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
            BehaviourEvent::Gossip(GossipEvent::Received(event)) => self.backlog.push_back(event),
            BehaviourEvent::Gossip(GossipEvent::Subscribed(peer)) if self.swarm.is_connected(&peer) => {
                self.peer_up(peer)
            }
            BehaviourEvent::Lanes(StreamEnded { peer, connection, end }) => {
                if end == End::Oversized {
                    self.penalize(peer, "it announced an oversized message");
                }
                // Gossipsub subscribes only on a peer's first connection, so the new one must go with the stale ones.
                if end == End::NewSession {
                    self.swarm.disconnect_peer_id(peer).ok();
                }
                self.swarm.close_connection(connection);
            }
            BehaviourEvent::Routing(discovered) => self.dialer.on_discovered(discovered),
            BehaviourEvent::Identify(identify::Event::Received { peer_id, connection_id, info }) => {
                self.relays.on_identified(&mut self.swarm, connection_id, peer_id, &info.listen_addrs);
                if let Some(address) = self.shared.contacts.lock().listen_address(connection_id, &info.listen_addrs) {
                    self.shared.last_seen.lock().note(peer_id, address);
                }
                let is_connected = |peer: &_| self.swarm.is_connected(peer);
                self.shared.contacts.lock().on_identified(connection_id, peer_id, &info.listen_addrs, is_connected);
                self.swarm.behaviour_mut().routing.set_addresses(peer_id, connection_id, info.listen_addrs);
            }
            BehaviourEvent::Ping(ping::Event { connection, result: Err(_), .. }) => {
                self.swarm.close_connection(connection);
            }
            BehaviourEvent::RelayServer(event) => self.circuits.on_event(&event),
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
