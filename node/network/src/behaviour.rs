//! The libp2p protocols a node speaks, and the limits on its connections.

use std::sync::Arc;
use std::time::Duration;

use libp2p::allow_block_list::{self, BlockedPeers};
use libp2p::connection_limits::{self, ConnectionLimits};
use libp2p::identity::Keypair;
use libp2p::swarm::NetworkBehaviour;
use libp2p::{identify, ping, relay};

use crate::gossip::Gossip;
use crate::handshake::Local;
use crate::lanes::Lanes;
use crate::relay_server::Circuits;
use crate::routing::Routing;
use crate::transport;

/// Two nodes may dial each other at once, and do so again after one restarts.
const MAX_CONNECTIONS_PER_PEER: u32 = 4;
/// Dials under way: in all, and to strangers, who can name any number of dead addresses.
const MAX_DIALS: u32 = 128;
const MAX_STRANGER_DIALS: u32 = 32;
/// Streams of one connection whose protocol is being negotiated.
const MAX_NEGOTIATIONS: usize = 32;

pub(crate) type Swarm = libp2p::Swarm<Behaviour>;

/// Those that can refuse a connection come first, so that the rest keep no state for it.
#[derive(NetworkBehaviour)]
pub(crate) struct Behaviour {
    pub(crate) bans: allow_block_list::Behaviour<BlockedPeers>,
    /// Binds everyone.
    limits: connection_limits::Behaviour,
    /// Preferred peers bypass this one.
    pub(crate) stranger_limits: connection_limits::Behaviour,
    lanes: Lanes,
    pub(crate) gossip: Gossip,
    pub(crate) routing: Routing,
    identify: identify::Behaviour,
    ping: ping::Behaviour,
    relay_server: relay::Behaviour,
    relay_client: relay::client::Behaviour,
}

pub(crate) fn swarm(secret: [u8; 32], local: Arc<Local>, lanes: Lanes, relayed: &Circuits) -> Swarm {
    let keypair = Keypair::ed25519_from_bytes(secret).expect("any 32 bytes are an Ed25519 secret");
    let me = keypair.public().to_peer_id();
    let (circuits, relay_client) = relay::client::new(me);
    let limits = ConnectionLimits::default()
        .with_max_established_per_peer(Some(MAX_CONNECTIONS_PER_PEER))
        .with_max_pending_outgoing(Some(MAX_DIALS));
    let stranger_limits = ConnectionLimits::default().with_max_pending_outgoing(Some(MAX_STRANGER_DIALS));
    let identify = identify::Config::new("sherd".into(), keypair.public())
        .with_push_listen_addr_updates(true)
        // Its cache would offer addresses for dialling that `Routing` has not vetted.
        .with_cache_size(0);
    let ping = ping::Config::new().with_interval(Duration::from_secs(5)).with_timeout(Duration::from_secs(10));
    let behaviour = Behaviour {
        bans: allow_block_list::Behaviour::default(),
        limits: connection_limits::Behaviour::new(limits),
        stranger_limits: connection_limits::Behaviour::new(stranger_limits),
        lanes,
        gossip: Gossip::new(local.budget.clone(), local.counters.clone()),
        routing: Routing::new(me, local.budget.clone()),
        identify: identify::Behaviour::new(identify),
        ping: ping::Behaviour::new(ping),
        relay_server: relay::Behaviour::new(me, relayed.config(local.budget.clone())),
        relay_client,
    };
    // Smart dialling gives public addresses a head start over relayed ones.
    let config = libp2p::swarm::Config::with_tokio_executor()
        .with_smart_dial()
        .with_max_negotiating_inbound_streams(MAX_NEGOTIATIONS);
    Swarm::new(transport::build(&keypair, circuits, local), behaviour, me, config)
}
