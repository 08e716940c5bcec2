//! The libp2p protocols a node speaks, and the limits on its connections.

use std::sync::Arc;
use std::time::Duration;

use libp2p::allow_block_list::{self, BlockedPeers};
use libp2p::connection_limits::{self, ConnectionLimits};
use libp2p::identity::Keypair;
use libp2p::swarm::NetworkBehaviour;
use libp2p::{identify, ping, relay};

use crate::gossip::{self, Gossipsub};
use crate::handshake::Hello;
use crate::lanes::Lanes;
use crate::routing::Routing;
use crate::stats::Counters;
use crate::{relay_server, transport};

/// Past this many connections, beside one for each wanted peer, only wanted peers get another.
const MAX_CONNECTIONS: u32 = 128;
/// Two nodes may dial each other at once, and do so again after one restarts.
const MAX_CONNECTIONS_PER_PEER: u32 = 4;
/// Handshakes under way, in each direction.
const MAX_PENDING: u32 = 32;

/// libp2p counts the connections that bypass a limit, so a large committee would otherwise leave room for nobody else.
pub(crate) fn capacity(wanted: usize) -> ConnectionLimits {
    ConnectionLimits::default().with_max_established(Some(MAX_CONNECTIONS + wanted as u32))
}

pub(crate) type Swarm = libp2p::Swarm<Behaviour>;

/// Those that can refuse a connection come first, so that the rest keep no state for it.
#[derive(NetworkBehaviour)]
pub(crate) struct Behaviour {
    pub(crate) bans: allow_block_list::Behaviour<BlockedPeers>,
    /// Binds everyone.
    limits: connection_limits::Behaviour,
    /// Wanted peers bypass this one.
    pub(crate) capacity: connection_limits::Behaviour,
    lanes: Lanes,
    pub(crate) gossipsub: Gossipsub,
    pub(crate) routing: Routing,
    identify: identify::Behaviour,
    ping: ping::Behaviour,
    relay_server: relay::Behaviour,
    relay_client: relay::client::Behaviour,
}

pub(crate) fn swarm(secret: [u8; 32], hello: Hello, lanes: Lanes, counters: Arc<Counters>) -> Swarm {
    let keypair = Keypair::ed25519_from_bytes(secret).expect("any 32 bytes are an Ed25519 secret");
    let me = keypair.public().to_peer_id();
    let (circuits, relay_client) = relay::client::new(me);
    let limits = ConnectionLimits::default()
        .with_max_established_per_peer(Some(MAX_CONNECTIONS_PER_PEER))
        .with_max_pending_incoming(Some(MAX_PENDING))
        .with_max_pending_outgoing(Some(MAX_PENDING));
    let identify = identify::Config::new("sherd".into(), keypair.public())
        .with_push_listen_addr_updates(true)
        // Its cache would offer addresses for dialling that `Routing` has not vetted.
        .with_cache_size(0);
    let ping = ping::Config::new().with_interval(Duration::from_secs(5)).with_timeout(Duration::from_secs(10));
    let behaviour = Behaviour {
        bans: allow_block_list::Behaviour::default(),
        limits: connection_limits::Behaviour::new(limits),
        capacity: connection_limits::Behaviour::new(capacity(0)),
        lanes,
        gossipsub: gossip::gossipsub(),
        routing: Routing::new(me),
        identify: identify::Behaviour::new(identify),
        ping: ping::Behaviour::new(ping),
        relay_server: relay::Behaviour::new(me, relay_server::config()),
        relay_client,
    };
    // Smart dialling gives public addresses a head start over relayed ones.
    let config = libp2p::swarm::Config::with_tokio_executor().with_smart_dial();
    Swarm::new(transport::build(&keypair, hello, circuits, counters), behaviour, me, config)
}
