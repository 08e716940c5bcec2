//! Kademlia, with every address it hears checked against who said it.
//!
//! Kademlia dials what other peers report and has no hook to vet that, so this wrapper edits their answers first.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use libp2p::core::Endpoint;
use libp2p::core::transport::PortUse;
use libp2p::kad::store::MemoryStore;
use libp2p::swarm::dial_opts::DialOpts;
use libp2p::swarm::{
    ConnectionDenied, ConnectionId, FromSwarm, NetworkBehaviour, THandler, THandlerInEvent, THandlerOutEvent, ToSwarm,
};
use libp2p::{Multiaddr, PeerId, StreamProtocol, kad};
use sherd_primitives::{FastMap, FastSet};
use tokio::time::Instant;

use crate::address;
use crate::budget::Budget;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
/// Lookups under way. Past half of them, only preferred peers are looked up.
const MAX_LOOKUPS: usize = 64;
/// How long a peer that has gone stays in the table, to be redialled and passed on.
const REMEMBER_FOR: Duration = Duration::from_secs(600);
const MAX_REMEMBERED: usize = 1024;

type Kademlia = kad::Behaviour<MemoryStore>;
type Answer = THandlerOutEvent<Kademlia>;

/// Where another peer says that `peer` can be dialled.
#[derive(Debug)]
pub(crate) struct Discovered {
    pub(crate) peer: PeerId,
    pub(crate) addresses: Vec<Multiaddr>,
}

pub(crate) struct Routing {
    kademlia: Kademlia,
    budget: Arc<Budget>,
    on_this_machine: FastSet<ConnectionId>,
    gone_since: FastMap<PeerId, Instant>,
    discovered: VecDeque<Discovered>,
}

impl Routing {
    pub(crate) fn new(me: PeerId, budget: Arc<Budget>) -> Self {
        let mut config = kad::Config::new(StreamProtocol::new("/sherd/kad"));
        config
            .set_query_timeout(LOOKUP_TIMEOUT)
            // Room for a full answer in which every peer has many addresses.
            .set_max_packet_size(64 << 10)
            .set_kbucket_inserts(kad::BucketInserts::Manual)
            // Only peers are looked up here, so no one may store records with us.
            .set_record_filtering(kad::StoreInserts::FilterBoth);
        let mut kademlia = Kademlia::with_config(me, MemoryStore::new(me), config);
        // Left alone, it answers no one until a public address is confirmed.
        kademlia.set_mode(Some(kad::Mode::Server));
        Self {
            kademlia,
            budget,
            on_this_machine: FastSet::default(),
            gone_since: FastMap::default(),
            discovered: VecDeque::new(),
        }
    }

    /// Asks for the peers closest to `target`, which dials them, and `target` too if it exists.
    pub(crate) fn look_up(&mut self, target: PeerId) {
        let limit = if self.budget.is_preferred(&target) { MAX_LOOKUPS } else { MAX_LOOKUPS / 2 };
        if self.kademlia.iter_queries().count() < limit {
            self.kademlia.get_closest_peers(target);
        }
    }

    /// Replaces a peer's addresses with those it gave for itself on `connection`.
    pub(crate) fn set_addresses(&mut self, peer: PeerId, connection: ConnectionId, mut addresses: Vec<Multiaddr>) {
        address::keep_usable(&mut addresses, self.on_this_machine.contains(&connection));
        let addresses: Vec<_> = addresses.into_iter().filter_map(|address| address.with_p2p(peer).ok()).collect();
        if addresses.is_empty() {
            return;
        }
        // A peer that waits for room in a full bucket cannot be read back, so it starts afresh.
        let known = self.addresses_of(peer);
        if known.is_empty() {
            self.kademlia.remove_peer(&peer);
            self.make_room(peer);
        }
        for address in &addresses {
            self.kademlia.add_address(&peer, address.clone());
        }
        for stale in known.iter().filter(|address| !addresses.contains(address)) {
            self.kademlia.remove_address(&peer, stale);
        }
    }

    /// A preferred peer takes a stranger's place in a full bucket, or others could not find it through this node.
    fn make_room(&mut self, peer: PeerId) {
        let Some(bucket) = self.kademlia.kbucket(peer).filter(|_| self.budget.is_preferred(&peer)) else { return };
        let stranger = bucket.iter().map(|entry| *entry.node.key.preimage()).find(|id| !self.budget.is_preferred(id));
        if let Some(stranger) = stranger.filter(|_| bucket.num_entries() >= kad::K_VALUE.get()) {
            self.kademlia.remove_peer(&stranger);
        }
    }

    fn addresses_of(&mut self, peer: PeerId) -> Vec<Multiaddr> {
        let Some(bucket) = self.kademlia.kbucket(peer) else { return Vec::new() };
        let entry = bucket.iter().find(|entry| *entry.node.key.preimage() == peer);
        entry.map(|entry| entry.node.value.iter().cloned().collect()).unwrap_or_default()
    }

    pub(crate) fn forget(&mut self, peer: PeerId) {
        self.kademlia.remove_peer(&peer);
    }

    /// Forgets the long gone. Kademlia would keep them, and in time they would crowd the living out of its answers.
    pub(crate) fn forget_departed(&mut self, now: Instant) {
        for (peer, _) in self.gone_since.extract_if(|_, since| now > *since + REMEMBER_FOR) {
            self.kademlia.remove_peer(&peer);
        }
    }
}

impl NetworkBehaviour for Routing {
    type ConnectionHandler = THandler<Kademlia>;
    type ToSwarm = Discovered;

    fn handle_established_inbound_connection(
        &mut self,
        connection: ConnectionId,
        peer: PeerId,
        local: &Multiaddr,
        remote: &Multiaddr,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        self.kademlia.handle_established_inbound_connection(connection, peer, local, remote)
    }

    fn handle_pending_outbound_connection(
        &mut self,
        connection: ConnectionId,
        peer: Option<PeerId>,
        addresses: &[Multiaddr],
        role: Endpoint,
    ) -> Result<Vec<Multiaddr>, ConnectionDenied> {
        self.kademlia.handle_pending_outbound_connection(connection, peer, addresses, role)
    }

    fn handle_established_outbound_connection(
        &mut self,
        connection: ConnectionId,
        peer: PeerId,
        address: &Multiaddr,
        role: Endpoint,
        port: PortUse,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        self.kademlia.handle_established_outbound_connection(connection, peer, address, role, port)
    }

    fn on_swarm_event(&mut self, event: FromSwarm) {
        match event {
            FromSwarm::ConnectionEstablished(opened) => {
                self.gone_since.remove(&opened.peer_id);
                if address::is_on_this_machine(opened.endpoint) {
                    self.on_this_machine.insert(opened.connection_id);
                }
            }
            FromSwarm::ConnectionClosed(closed) => {
                self.on_this_machine.remove(&closed.connection_id);
                // Peers outside the table need no record, or passing strangers would use up the records.
                if closed.remaining_established == 0
                    && !self.addresses_of(closed.peer_id).is_empty()
                    && self.gone_since.len() < MAX_REMEMBERED
                {
                    self.gone_since.insert(closed.peer_id, Instant::now());
                }
            }
            _ => {}
        }
        self.kademlia.on_swarm_event(event);
    }

    fn on_connection_handler_event(&mut self, source: PeerId, connection: ConnectionId, mut answer: Answer) {
        match &mut answer {
            Answer::FindNodeRes { closer_peers, .. } => {
                closer_peers.truncate(kad::K_VALUE.get());
                closer_peers.retain_mut(|peer| {
                    address::keep_usable(&mut peer.multiaddrs, self.on_this_machine.contains(&connection));
                    !peer.multiaddrs.is_empty()
                });
                let discovered = closer_peers.iter();
                self.discovered.extend(
                    discovered.map(|peer| Discovered { peer: peer.node_id, addresses: peer.multiaddrs.clone() }),
                );
            }
            // We never ask for these, and they carry addresses too.
            Answer::GetProvidersRes { .. } | Answer::GetRecordRes { .. } => return,
            _ => {}
        }
        self.kademlia.on_connection_handler_event(source, connection, answer);
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<ToSwarm<Discovered, THandlerInEvent<Self>>> {
        if let Some(discovered) = self.discovered.pop_front() {
            return Poll::Ready(ToSwarm::GenerateEvent(discovered));
        }
        loop {
            match ready!(self.kademlia.poll(cx)) {
                ToSwarm::GenerateEvent(_) => {}
                // From the listening port, two nodes that dial each other at once would collide.
                ToSwarm::Dial { opts } => {
                    let fresh_port = |peer| DialOpts::peer_id(peer).allocate_new_port().build();
                    return Poll::Ready(ToSwarm::Dial { opts: opts.get_peer_id().map_or(opts, fresh_port) });
                }
                other => return Poll::Ready(other.map_out(|_| unreachable!("events are matched above"))),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_table_full_of_strangers_has_room_for_seat_holders() {
        let (budget, seated) = (Arc::new(Budget::default()), [(); 10].map(|()| PeerId::random()));
        budget.set_preferred(seated.into_iter().collect());
        let mut routing = Routing::new(PeerId::random(), budget);
        for peer in (0..500).map(|_| PeerId::random()).chain(seated) {
            routing.set_addresses(peer, ConnectionId::new_unchecked(0), vec!["/ip4/192.0.2.1/tcp/1".parse().unwrap()]);
        }
        assert!(seated.into_iter().all(|peer| routing.addresses_of(peer).len() == 1));
    }
}
