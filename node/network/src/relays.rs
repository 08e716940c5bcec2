//! A node that no one has been able to dial keeps a place at a few peers it dialled, who relay connections to it.
//!
//! A relayed connection is a last resort: it gives way as soon as either end can dial the other.

use std::time::Duration;

use libp2p::core::ConnectedPoint;
use libp2p::core::transport::ListenerId;
use libp2p::multiaddr::Protocol;
use libp2p::swarm::ConnectionId;
use libp2p::swarm::dial_opts::{DialOpts, PeerCondition};
use libp2p::{Multiaddr, PeerId};
use sherd_primitives::{FastMap, FastSet};
use tokio::time::Instant;

use crate::address::{self, Scope};
use crate::backoff::Backoff;
use crate::behaviour::Swarm;
use crate::config::Config;

/// How many relays a node uses, so that losing one does not hide it.
const RELAYS: usize = 2;
/// The longest pause before a peer that refused or lost our reservation is asked again.
const MAX_DELAY: Duration = Duration::from_secs(10);

struct Candidate {
    address: Multiaddr,
    backoff: Backoff,
}

pub(crate) struct Relays {
    /// The farthest from which this node is known to be reachable. A neighbour's dial proves nothing to the world.
    reach: Option<Scope>,
    /// Connected peers that we dialled.
    candidates: FastMap<PeerId, Candidate>,
    ours: FastMap<ListenerId, PeerId>,
    circuits: FastMap<ConnectionId, PeerId>,
    /// Circuits whose far end we have yet to try dialling directly.
    untried: FastSet<ConnectionId>,
}

impl Relays {
    pub(crate) fn new(config: &Config) -> Self {
        let listens = (!config.listen.is_empty()).then_some(Scope::Machine);
        Self {
            reach: if config.external.is_empty() { listens } else { Some(Scope::Public) },
            candidates: FastMap::default(),
            ours: FastMap::default(),
            circuits: FastMap::default(),
            untried: FastSet::default(),
        }
    }

    /// Asks candidates for a place until we hold enough. The one that has waited longest is asked first.
    pub(crate) fn run(&mut self, swarm: &mut Swarm, now: Instant) {
        while self.ours.len() < RELAYS {
            let useful = self.candidates.iter_mut().filter(|(peer, candidate)| {
                Some(address::scope(&candidate.address)) > self.reach && !self.ours.values().any(|ours| ours == *peer)
            });
            let Some((&peer, candidate)) = useful.min_by_key(|(_, candidate)| candidate.backoff.next) else { return };
            if !candidate.backoff.fire(now, MAX_DELAY) {
                return;
            }
            if let Ok(listener) = swarm.listen_on(candidate.address.clone().with(Protocol::P2pCircuit)) {
                self.ours.insert(listener, peer);
            }
        }
    }

    pub(crate) fn is_ours(&self, peer: &PeerId) -> bool {
        self.ours.values().any(|relay| relay == peer)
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
        let remote = endpoint.get_remote_address();
        if endpoint.is_listener() {
            self.reach = self.reach.max(Some(address::scope(remote)));
        } else if let Ok(address) = remote.clone().with_p2p(peer) {
            self.candidates.insert(peer, Candidate { address, backoff: Backoff::starting(Instant::now()) });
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
    }

    pub(crate) fn on_listener_closed(&mut self, listener: ListenerId) {
        self.ours.remove(&listener);
    }
}
