//! The `--rpc` flag of every command that talks to a node.

use anyhow::ensure;
use sherd_client::{Rpc, RpcUrl};

#[derive(clap::Args)]
pub(crate) struct RpcOption {
    /// The node to ask
    #[arg(long, value_name = "URL", env = "SHERD_RPC", hide_env_values = true, default_value_t)]
    rpc: RpcUrl,
}

impl RpcOption {
    pub(crate) fn connect(&self) -> Rpc {
        Rpc::new(self.rpc.clone()).with_advice("start a network with `sherd testnet up`, or name a node with --rpc")
    }

    /// Connects to a node whose balances and nonces are current, as far as it knows.
    pub(crate) fn connect_synced(&self) -> anyhow::Result<Rpc> {
        let rpc = self.connect();
        ensure!(
            !rpc.is_syncing()?,
            "the node at {} is catching up or has not reached a peer, so its balances may be old: \
             see `sherd status`, or ask another node",
            rpc.url()
        );
        Ok(rpc)
    }
}
