//! A whole network of [`sherd_core::Node`]s in one thread, on simulated time. One seed gives one run.
//!
//! A [`NetworkConfig`] describes a network, and a [`World`] drives its nodes as the real driver does, over disks that
//! lose unsynced writes and links that lose anything. A [`Referee`] watches all that they save and send. [`run_seed`]
//! draws a network, its [`liars`] and its faults from a seed.

pub mod calls;
mod config;
mod crypto;
mod disk;
pub mod liars;
mod packet;
mod referee;
pub mod scale;
mod seeds;
pub mod wallets;
mod world;

pub use config::{Costs, HostSpec, NetworkConfig};
pub use crypto::Usage;
pub use disk::Disk;
pub use packet::{Packet, PacketAction, PbftMessage};
pub use referee::{Check, Paths, Referee};
pub use seeds::{LIVENESS_BOUND, SeedResult, Workload, run_seed};
pub use world::{Host, LinkFaults, Traffic, World};

/// Simulated time, or a duration, in microseconds.
pub type Micros = u64;

/// A host's place in its [`World`].
pub type HostId = usize;

/// The seeded generator behind every random choice.
pub type Rng = rand_chacha::ChaCha8Rng;
