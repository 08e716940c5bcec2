//! Gossip, direct streams and discovery over libp2p.
//!
//! This crate moves opaque bytes and knows nothing of the protocol. Delivery is best effort: every queue has a
//! bound, and what does not fit is dropped and counted. Nothing a peer sends is relayed before its owner accepts it.

mod address;
mod behaviour;
mod closing;
mod contacts;
mod dialer;
mod frames;
mod gossip;
mod handle;
mod handshake;
mod lanes;
mod outbox;
mod penalties;
mod relays;
mod routing;
mod service;
mod stats;
mod transport;
mod wire;

use std::io;

pub use address::{is_dialable, is_loopback};
use bytes::Bytes;
pub use gossip::{MESH_PEERS, PUBLISH_BYTES};
pub use handle::{Network, start};
pub use libp2p::Multiaddr;
use sherd_primitives::{Hash, PeerId};
pub use stats::Stats;
use tokio::sync::mpsc;

/// Nodes of different versions part at the handshake. Raise it when the meaning of any message changes.
pub const PROTOCOL_VERSION: u32 = 1;
/// The largest message on [`Lane::Urgent`].
pub const MAX_URGENT_BYTES: usize = 1 << 20;
/// The largest message on [`Lane::Bulk`].
pub const MAX_BULK_BYTES: usize = 16 << 20;
/// The largest message on any [`Topic`].
pub const MAX_GOSSIP_BYTES: usize = 2 << 20;
/// The most [`Network::contacts`]. As bootnodes, dead ones take at most half of the handshakes that may be under way.
pub const MAX_CONTACTS: usize = 16;

/// Who a node is and where it meets others.
#[derive(Clone)]
pub struct Config {
    /// The Ed25519 secret behind the node's id, as in [`PeerId::of_secret`].
    pub secret: [u8; 32],
    /// Peers with another genesis hash are refused.
    pub genesis: Hash,
    /// Where to listen, such as `/ip4/0.0.0.0/tcp/0`. With none, the node only dials out.
    pub listen: Vec<Multiaddr>,
    /// Addresses that lead here but belong to no local interface, such as a forwarded port.
    pub external: Vec<Multiaddr>,
    /// Whom to dial first. The `/p2p/ID` ending is optional, and the node's own address may be among them.
    pub bootnodes: Vec<Multiaddr>,
}

/// One of the two ordered streams to each peer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Lane {
    /// Votes.
    Urgent,
    /// Batches, forwarded transfers and fetches.
    Bulk,
}

impl Lane {
    const ALL: [Self; 2] = [Self::Urgent, Self::Bulk];

    /// The largest message this lane carries.
    pub const fn max_bytes(self) -> usize {
        match self {
            Self::Urgent => MAX_URGENT_BYTES,
            Self::Bulk => MAX_BULK_BYTES,
        }
    }
}

/// What a gossiped message is about. Every node follows every topic.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    /// Final blocks.
    Blocks,
    /// Microblocks with their deltas.
    Microblocks,
    /// Miners' claims to seats.
    Claims,
}

/// What to do with a gossiped message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// Relay it.
    Accept,
    /// Drop it: it is late, repeated or cannot be checked yet.
    Ignore,
    /// Drop it and penalize the peer that relayed it.
    Reject,
}

/// Names a gossiped message that awaits [`Network::judge`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GossipId(pub u64);

/// Something that came from the network.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// The peer now gets what we send and publish. Its first direct messages may arrive just before this.
    PeerUp(PeerId),
    /// The last connection to a peer that was up has closed.
    PeerDown(PeerId),
    /// A message for this node alone.
    Direct {
        /// Its authenticated sender.
        from: PeerId,
        /// The message.
        bytes: Bytes,
    },
    /// A gossiped message. Unless it is judged within three seconds, it counts as ignored.
    Gossip {
        /// What to pass to [`Network::judge`].
        id: GossipId,
        /// Who relayed it, which need not be its author.
        from: PeerId,
        /// Where it was published.
        topic: Topic,
        /// The message.
        bytes: Bytes,
    },
}

/// Where events arrive. Leaving one queue unread holds up only the streams that feed it.
#[derive(Debug)]
pub struct Inbox {
    /// Peer events, the urgent lane and gossip.
    pub urgent: mpsc::Receiver<Event>,
    /// The bulk lane.
    pub bulk: mpsc::Receiver<Event>,
}

/// Why the network could not start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another socket listens on the port.
    #[error("peer port {port} is in use ({address}): stop what listens there, or choose another port")]
    PortInUse {
        /// The port.
        port: u16,
        /// The listen address that names it.
        address: Multiaddr,
    },
    /// The system refused a listen address.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// The address.
        address: Multiaddr,
        /// What the system said.
        cause: io::Error,
    },
    /// An address names no host and TCP port.
    #[error("cannot use the address {0}: write /ip4/IP/tcp/PORT, /ip6/IP/tcp/PORT or, to dial, /dns/NAME/tcp/PORT")]
    Address(Multiaddr),
}
