//! How the node names its release to clients.

pub(super) const CLIENT_VERSION: &str = concat!("sherd/v", env!("CARGO_PKG_VERSION"));
