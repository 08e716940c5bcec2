//! Whole networks: a local one of real processes, and the files that run one in containers.

mod accounts;
mod create2_factory;
mod deploy;
mod folder;
mod layout;
mod manifest;
mod odds;
mod open;
mod pid_file;
mod process;
mod ready;
mod status;
mod testnet;

pub use accounts::FundedAccount;
pub use deploy::{Deployment, Engine};
pub use folder::Folder;
pub use layout::{Layout, UpOptions, refuse_mining_flags};
pub use manifest::{Manifest, NodeEntry};
pub use odds::capture_odds;
pub use open::{OpenNetwork, Permanent};
pub use process::{Launcher, Stop};
pub use ready::await_ready;
pub use sherd_client::DEFAULT_RPC_PORT;
pub use status::{ChainStatus, ProblemStatus, RosterMember, RosterStatus, ShardStatus};
pub use testnet::Testnet;

fn now_ms() -> anyhow::Result<sherd_primitives::Millis> {
    Ok(std::time::UNIX_EPOCH.elapsed()?.as_millis().try_into()?)
}
