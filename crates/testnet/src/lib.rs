//! Whole networks: a local one of real processes, and the files that run one in containers.

mod accounts;
mod folder;
mod layout;
mod manifest;
mod process;
mod ready;
mod status;
mod testnet;

pub use accounts::{FundedAccount, well_known_keys};
pub use folder::Folder;
pub use layout::{Layout, Wishes};
pub use manifest::{Manifest, NodeEntry};
pub use process::{Launcher, Stop};
pub use ready::await_ready;
pub use status::{ChainStatus, Committees, Holder, ShardStatus};
pub use testnet::Testnet;
