//! A node that no one has been able to dial keeps a place at a few peers it dialled, who relay connections to it.
//!
//! A relayed connection is a last resort: it gives way as soon as either end can dial the other.

use libp2p::core::ConnectedPoint;
use libp2p::core::transport::ListenerId;
use libp2p::multiaddr::Protocol;
use libp2p::swarm::ConnectionId;
use libp2p::swarm::dial_opts::{DialOpts, PeerCondition};
use libp2p::{Multiaddr, PeerId};
use sherd_primitives::{FastMap, FastSet};

use crate::address;
use crate::behaviour::Swarm;
use crate::config::Config;

/// How many relays a node uses, so that losing one does not hide it.
const RELAYS: usize = 2;

pub(crate) struct Relays {
    listens: bool,
    /// The operator gave an external address, or a peer on another machine has dialled us.
    reachable: bool,
    /// Peers we dialled and have not yet asked.
    candidates: FastMap<PeerId, Multiaddr>,
    ours: FastMap<ListenerId, PeerId>,
    /// Peers for which we are a relay.
    clients: FastSet<PeerId>,
    circuits: FastMap<ConnectionId, PeerId>,
    /// Circuits whose far end we have yet to try dialling directly.
    untried: FastSet<ConnectionId>,
}

impl Relays {
    pub(crate) fn new(config: &Config) -> Self {
        Self {
            listens: !config.listen.is_empty(),
            reachable: !config.external.is_empty(),
            candidates: FastMap::default(),
            ours: FastMap::default(),
            clients: FastSet::default(),
            circuits: FastMap::default(),
            untried: FastSet::default(),
        }
    }

    /// Asks candidates for a place until we hold enough.
    pub(crate) fn run(&mut self, swarm: &mut Swarm) {
        while !self.reachable
            && self.ours.len() < RELAYS
            && let Some((peer, address)) = self.candidates.extract_if(|_, _| true).next()
        {
            if let Ok(listener) = swarm.listen_on(address.with(Protocol::P2pCircuit)) {
                self.ours.insert(listener, peer);
            }
        }
    }

    /// Whether closing the connection to this peer would make one of us unreachable.
    pub(crate) fn depends_on(&self, peer: &PeerId) -> bool {
        self.clients.contains(peer) || self.ours.values().any(|relay| relay == peer)
    }

    pub(crate) fn on_connected(
        &mut self,
        swarm: &mut Swarm,
        id: ConnectionId,
        peer: PeerId,
        endpoint: &ConnectedPoint,
    ) {
        if endpoint.is_relayed() {
            self.circuits.insert(id, peer);
            self.untried.insert(id);
            return;
        }
        for (&circuit, _) in self.circuits.iter().filter(|(_, far_end)| **far_end == peer) {
            swarm.close_connection(circuit);
        }
        // Peers on this machine need no relay to reach a listener, and prove nothing by reaching it.
        if self.listens && address::is_on_this_machine(endpoint) {
            return;
        }
        if endpoint.is_listener() {
            self.reachable = true;
        } else if !self.depends_on(&peer)
            && let Ok(address) = endpoint.get_remote_address().clone().with_p2p(peer)
        {
            self.candidates.insert(peer, address);
        }
    }

    /// Tries, once per circuit, the direct addresses that the peer at its far end gives for itself.
    pub(crate) fn on_identified(&mut self, swarm: &mut Swarm, id: ConnectionId, peer: PeerId, addresses: &[Multiaddr]) {
        if self.untried.remove(&id) {
            let mut direct = addresses.iter().filter(|address| !address::is_relayed(address)).cloned().collect();
            address::keep_usable(&mut direct, false);
            if !direct.is_empty() {
                let dial = DialOpts::peer_id(peer).condition(PeerCondition::NotDialing).addresses(direct);
                swarm.dial(dial.allocate_new_port().build()).ok();
            }
        }
    }

    pub(crate) fn on_closed(&mut self, id: ConnectionId) {
        self.circuits.remove(&id);
        self.untried.remove(&id);
    }

    pub(crate) fn on_disconnected(&mut self, peer: &PeerId) {
        self.candidates.remove(peer);
        self.clients.remove(peer);
    }

    pub(crate) fn on_listener_closed(&mut self, listener: ListenerId) {
        self.ours.remove(&listener);
    }

    pub(crate) fn on_client(&mut self, peer: PeerId) {
        self.clients.insert(peer);
    }
}
