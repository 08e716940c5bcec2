//! Whom to dial, and when: bootnodes, wanted peers, and more of the network while we know too little of it.
//!
//! Nothing is ever given up on while it is needed, and every retry backs off.

use std::time::Duration;

use libp2p::multiaddr::Protocol;
use libp2p::swarm::dial_opts::DialOpts;
use libp2p::swarm::{ConnectionId, DialError};
use libp2p::{Multiaddr, PeerId};
use sherd_primitives::{FastMap, FastSet};
use tokio::time::Instant;

use crate::backoff::{Backoff, FIRST_DELAY};
use crate::behaviour::Swarm;
use crate::config::ENOUGH_PEERS;
use crate::routing::Discovered;
use crate::stats::LogLimiter;

/// It also looks while fewer than this are of its own choice or preferred, since anyone can dial it under many ids.
const ENOUGH_CHOSEN: usize = 8;
/// The longest pause between dials of a bootnode while a node has no peer at all.
const MAX_DELAY_ALONE: Duration = Duration::from_millis(500);
const MAX_DELAY: Duration = Duration::from_secs(5);
const MAX_SEARCH_DELAY: Duration = Duration::from_secs(30);
/// How long a node may have no peer before it says so.
const ALONE_WARNING_AFTER: Duration = Duration::from_secs(5);

struct Bootnode {
    address: Multiaddr,
    /// Given in the address, or learned from the last connection.
    peer: Option<PeerId>,
    dial: Option<ConnectionId>,
    backoff: Backoff,
}

/// A peer that is, or lately was, needed and not connected.
struct Missing {
    discovered: Vec<Multiaddr>,
    backoff: Backoff,
}

pub(crate) struct Dialer {
    bootnodes: Vec<Bootnode>,
    missing: FastMap<PeerId, Missing>,
    search: Backoff,
    /// Searches alternate between our own neighbourhood, which makes us findable, and a random one.
    search_nearby: bool,
    last_connected: Instant,
    last_failure: Option<String>,
    alone_warning: LogLimiter,
}

impl Dialer {
    pub(crate) fn new(bootnodes: Vec<Multiaddr>, now: Instant) -> Self {
        let bootnode = |address: Multiaddr| {
            let peer = if let Some(Protocol::P2p(peer)) = address.iter().last() { Some(peer) } else { None };
            Bootnode { address, peer, dial: None, backoff: Backoff::starting(now) }
        };
        Self {
            bootnodes: bootnodes.into_iter().map(bootnode).collect(),
            missing: FastMap::default(),
            search: Backoff::starting(now),
            search_nearby: true,
            last_connected: now,
            last_failure: None,
            alone_warning: LogLimiter::default(),
        }
    }

    /// Starts the dials and lookups that are due, and returns when the next one is.
    pub(crate) fn run(
        &mut self,
        swarm: &mut Swarm,
        needed: FastSet<PeerId>,
        chosen: usize,
        now: Instant,
    ) -> Option<Instant> {
        let peers = swarm.connected_peers().count();
        self.warn_if_alone(peers, now);
        let mut next = self.dial_missing(swarm, needed, now);
        if peers < ENOUGH_PEERS || chosen < ENOUGH_CHOSEN {
            next.extend(self.dial_bootnodes(swarm, if peers == 0 { MAX_DELAY_ALONE } else { MAX_DELAY }, now));
            if self.search.fire(now, MAX_SEARCH_DELAY) {
                let target = if self.search_nearby { *swarm.local_peer_id() } else { PeerId::random() };
                self.search_nearby = !self.search_nearby;
                swarm.behaviour_mut().routing.look_up(target);
            }
            next.push(self.search.next);
        }
        next.into_iter().min()
    }

    fn dial_missing(&mut self, swarm: &mut Swarm, mut needed: FastSet<PeerId>, now: Instant) -> Vec<Instant> {
        needed.retain(|peer| !swarm.is_connected(peer) && peer != swarm.local_peer_id());
        // An entry outlives the need for a while, or a peer that hangs up at once would be redialled without a pause.
        self.missing.retain(|peer, missing| needed.contains(peer) || now < missing.backoff.next + MAX_DELAY);
        let mut next = Vec::new();
        for peer in needed {
            let missing =
                self.missing.entry(peer).or_insert(Missing { discovered: Vec::new(), backoff: Backoff::starting(now) });
            if missing.backoff.fire(now, MAX_DELAY) {
                let dial = DialOpts::peer_id(peer).addresses(std::mem::take(&mut missing.discovered));
                // It fails at once if no address is known or a dial is under way; the lookup covers both.
                swarm.dial(dial.extend_addresses_through_behaviour().allocate_new_port().build()).ok();
                swarm.behaviour_mut().routing.look_up(peer);
            }
            next.push(missing.backoff.next);
        }
        next
    }

    fn dial_bootnodes(&mut self, swarm: &mut Swarm, longest: Duration, now: Instant) -> Vec<Instant> {
        let mut next = Vec::new();
        for bootnode in &mut self.bootnodes {
            let reached = bootnode.peer.is_some_and(|peer| swarm.is_connected(&peer) || peer == *swarm.local_peer_id());
            if !reached && bootnode.dial.is_none() {
                if bootnode.backoff.fire(now, longest) {
                    let address = bootnode.address.clone();
                    let dial = match address.iter().last() {
                        Some(Protocol::P2p(peer)) => {
                            DialOpts::peer_id(peer).addresses(vec![address]).allocate_new_port().build()
                        }
                        _ => DialOpts::unknown_peer_id().address(address).allocate_new_port().build(),
                    };
                    let connection = dial.connection_id();
                    bootnode.dial = swarm.dial(dial).is_ok().then_some(connection);
                }
                next.push(bootnode.backoff.next);
            }
        }
        next
    }

    fn warn_if_alone(&mut self, peers: usize, now: Instant) {
        if peers > 0 {
            self.last_connected = now;
        } else if now > self.last_connected + ALONE_WARNING_AFTER && self.alone_warning.is_due() {
            match &self.last_failure {
                Some(failure) => tracing::warn!("no peers; still trying the bootnodes ({failure})"),
                None => tracing::warn!("no peers; waiting for one, as no bootnode has answered or none is set"),
            }
        }
    }

    /// Searches again soon, because the network around us has changed.
    pub(crate) fn search_again(&mut self, now: Instant) {
        self.search = Backoff::starting(self.search.next.min(now + FIRST_DELAY));
        self.search_nearby = true;
    }

    pub(crate) fn on_discovered(&mut self, discovered: Discovered) {
        if let Some(missing) = self.missing.get_mut(&discovered.peer) {
            missing.discovered = discovered.addresses;
        }
    }

    pub(crate) fn on_connected(&mut self, connection: ConnectionId, peer: PeerId) {
        if let Some(bootnode) = self.end_dial(connection) {
            bootnode.peer = Some(peer);
        }
    }

    /// The peer has let us in, so its pauses start afresh.
    pub(crate) fn on_up(&mut self, peer: PeerId, now: Instant) {
        if let Some(missing) = self.missing.get_mut(&peer) {
            missing.backoff = Backoff::starting(now + FIRST_DELAY);
        }
        if let Some(bootnode) = self.bootnodes.iter_mut().find(|bootnode| bootnode.peer == Some(peer)) {
            bootnode.backoff = Backoff::starting(now + FIRST_DELAY);
            self.search_again(now);
        }
    }

    pub(crate) fn on_dial_failed(&mut self, connection: ConnectionId, error: &DialError, me: PeerId) {
        let Some(bootnode) = self.end_dial(connection) else { return };
        let cause = match error {
            DialError::LocalPeerId { .. } => return bootnode.peer = Some(me),
            DialError::Transport(errors) => errors.iter().map(|(_, error)| root_cause(error)).collect(),
            other => other.to_string(),
        };
        self.last_failure = Some(format!("{}: {cause}", bootnode.address));
    }

    fn end_dial(&mut self, connection: ConnectionId) -> Option<&mut Bootnode> {
        let bootnode = self.bootnodes.iter_mut().find(|bootnode| bootnode.dial == Some(connection))?;
        bootnode.dial = None;
        Some(bootnode)
    }
}

/// The innermost error, on one line. libp2p's outer ones say little or nothing.
fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
}
