//! Recent peers' addresses, kept on disk so that a restart needs no bootnode. Trouble with them never stops a node.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::ensure;
use serde::{Deserialize, Serialize};
use sherd_network::{MAX_CONTACTS, Multiaddr, Network, is_dialable, is_loopback};

use crate::files;

const FILE: &str = "peers.json";
const VERSION: u32 = 1;
const SAVE_EVERY: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    addresses: Vec<String>,
}

/// The addresses in a data directory, each ending in its peer's id.
pub(super) struct Peers {
    path: PathBuf,
    pub(super) addresses: Vec<Multiaddr>,
}

impl Peers {
    pub(super) fn load(data: &Path) -> Self {
        let path = data.join(FILE);
        let addresses = read(&path).unwrap_or_else(|error| {
            tracing::warn!("starting from the bootnodes alone, since {} is unusable: {error:#}", path.display());
            Vec::new()
        });
        Self { path, addresses }
    }

    /// Saves the network's contacts whenever they change, ahead of the peers from earlier runs.
    pub(super) async fn follow(mut self, network: Network) {
        loop {
            tokio::time::sleep(SAVE_EVERY).await;
            let mut latest = network.contacts();
            // Loopback ports change hands from run to run.
            latest.retain(|address| !is_loopback(address));
            for earlier in &self.addresses {
                if !latest.iter().any(|address| address.iter().last() == earlier.iter().last()) {
                    latest.push(earlier.clone());
                }
            }
            latest.truncate(MAX_CONTACTS);
            if latest != self.addresses {
                self.addresses = latest;
                if let Err(error) = tokio::task::block_in_place(|| self.save()) {
                    tracing::warn!("a restart may need a bootnode: {error:#}");
                }
            }
        }
    }

    fn save(&self) -> anyhow::Result<()> {
        let stored = Stored { version: VERSION, addresses: self.addresses.iter().map(Multiaddr::to_string).collect() };
        files::replace(&self.path, &serde_json::to_string_pretty(&stored)?)
    }
}

fn read(path: &Path) -> anyhow::Result<Vec<Multiaddr>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    let Stored { version, addresses } = serde_json::from_str(&files::read(path)?)?;
    ensure!(version == VERSION, "it has format {version}, and this release reads {VERSION}");
    let addresses: Vec<_> = addresses.iter().take(MAX_CONTACTS).map(|text| text.parse()).collect::<Result<_, _>>()?;
    ensure!(addresses.iter().all(is_dialable), "an address in it names no host and TCP port");
    Ok(addresses)
}
