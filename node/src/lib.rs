//! The driver that gives the pure core its sockets, disk and clock.
//!
//! ```text
//! network, users, jobs ─▶ protocol thread ─steps─▶ disk thread ─actions─▶ network, users, workers, miner
//! ```
//!
//! The protocol thread never waits for the disk: it runs ahead while the disk thread saves each step and only then
//! carries out its actions. Steps that queue up meanwhile share one write and one sync.

mod departure;
mod executor;
mod handle;
mod keys;
mod lock;
mod protocol;
mod start;
mod submissions;
mod survey;
mod workers;

pub use handle::{Handle, Unavailable};
pub use keys::{KeyError, Keys};
pub use lock::{DataLock, Endpoints};
pub use start::{Running, Settings, StartError, database_path, start};
pub use submissions::Priority;
pub use survey::{SurveyError, ask_peers};

/// Where a node listens for peers unless it is told otherwise.
pub const DEFAULT_PEER_PORT: u16 = 4301;
