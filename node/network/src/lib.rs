//! Gossip, direct streams and discovery over libp2p.
//!
//! This crate moves opaque bytes and knows nothing of the protocol. Delivery is best effort: every queue has a
//! bound, and what does not fit is dropped and counted. Nothing a peer sends is relayed before its owner accepts it.

mod address;
mod backoff;
mod behaviour;
mod budget;
mod config;
mod contacts;
mod dialer;
mod frames;
mod gossip;
mod gossip_config;
mod handle;
mod handshake;
mod identity;
mod lanes;
mod last_seen;
mod message;
mod muxer;
mod origin;
mod penalties;
mod pending;
mod rate;
mod recipients;
mod relay_server;
mod relays;
mod routing;
mod send_queue;
mod service;
mod slots;
mod socket;
mod stats;
mod stream;
mod transport;
mod unread;
mod verdicts;

pub use address::{is_dialable, is_loopback};
pub use config::{Config, Error, PROTOCOL_VERSION};
pub use contacts::MAX_CONTACTS;
pub use gossip::PUBLISH_BYTES;
pub use gossip_config::MESH_PEERS;
pub use handle::{Network, start};
pub use libp2p::Multiaddr;
pub use message::{Event, GossipId, Inbox, Lane, MAX_BULK_BYTES, MAX_GOSSIP_BYTES, MAX_URGENT_BYTES, Topic, Verdict};
pub use stats::Stats;
