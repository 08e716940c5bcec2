//! What a network starts from, and why it may not start.

use std::io;

use libp2p::Multiaddr;
use sherd_primitives::Hash;

/// Nodes of different versions part at the handshake. Raise it when the meaning of any message changes.
pub const PROTOCOL_VERSION: u32 = 2;
/// With fewer peers than this, a node looks for more.
pub(crate) const ENOUGH_PEERS: usize = 32;

/// Who a node is and where it meets others.
#[derive(Clone)]
pub struct Config {
    /// The Ed25519 secret behind the node's id, as in [`sherd_primitives::PeerId::of_secret`].
    pub secret: [u8; 32],
    /// Peers with another genesis hash are refused.
    pub genesis: Hash,
    /// The hash of the recovery that the node follows. Peers that follow another, or none, are refused.
    pub recovery: Option<Hash>,
    /// Where to listen, such as `/ip4/0.0.0.0/tcp/0`. With none, the node only dials out.
    pub listen: Vec<Multiaddr>,
    /// Addresses that lead here but belong to no local interface, such as a forwarded port.
    pub external: Vec<Multiaddr>,
    /// Whom to dial first. The `/p2p/ID` ending is optional, and the node's own address may be among them.
    pub bootnodes: Vec<Multiaddr>,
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
