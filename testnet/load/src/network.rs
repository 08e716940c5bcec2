//! The layout and settings of the network under load, in the node's own words.

use std::fmt::{self, Display, Formatter};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use sherd_client::printable;

use crate::endpoint::Endpoint;

/// A sherd network as it was when the clock started.
#[derive(Debug, Serialize)]
pub struct Network {
    /// `pbft` or `raft`.
    pub consensus: Option<String>,
    /// The members of each shard. Empty if the directory is the only committee.
    pub shard_sizes: Vec<usize>,
    /// The members of the directory.
    pub directory_size: usize,
    /// Who checks signatures besides a shard: `directory`, or `shard` for nobody.
    pub endorsement: Option<String>,
    /// The length of an epoch.
    pub epoch_ms: u64,
    /// The genesis's timeout for a view.
    pub view_timeout_ms: u64,
    /// The version of the rules.
    pub rules: Option<u64>,
}

#[derive(Deserialize)]
struct Roster {
    directory: Vec<IgnoredAny>,
    shards: Vec<Vec<IgnoredAny>>,
    directory_serves_as_shard: bool,
}

#[derive(Deserialize)]
struct Invitation {
    genesis: Genesis,
}

#[derive(Deserialize)]
struct Genesis {
    timing: Timing,
}

#[derive(Deserialize)]
struct Timing {
    epoch_ms: u64,
    view_timeout_ms: u64,
}

#[derive(Deserialize)]
struct Governance {
    settings: Settings,
}

#[derive(Deserialize)]
struct Settings {
    epoch_ms: u64,
}

impl Network {
    /// `None` if the endpoint is not sherd's.
    pub(crate) fn read(endpoint: &Endpoint) -> anyhow::Result<Option<Self>> {
        let Some(status) = endpoint.status()? else { return Ok(None) };
        let roster: Roster = endpoint.call("sherd_getRoster", ())?;
        let timing = endpoint.call::<Invitation>("sherd_getGenesis", ())?.genesis.timing;
        // The members may have voted for another epoch than the genesis's.
        let governance = endpoint.call_if_served::<Governance>("sherd_getGovernance")?;
        Ok(Some(Self {
            consensus: status.consensus,
            shard_sizes: roster.shards.iter().filter(|_| !roster.directory_serves_as_shard).map(Vec::len).collect(),
            directory_size: roster.directory.len(),
            endorsement: status.endorsement,
            epoch_ms: governance.map_or(timing.epoch_ms, |governance| governance.settings.epoch_ms),
            view_timeout_ms: timing.view_timeout_ms,
            rules: status.rules,
        }))
    }
}

impl Display for Network {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        self.consensus.iter().try_for_each(|consensus| write!(out, "{}, ", printable(consensus)))?;
        write!(out, "a directory of {} and ", self.directory_size)?;
        match &self.shard_sizes[..] {
            [] => write!(out, "no shards"),
            sizes => write!(out, "shards of {}", sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(" + ")),
        }
    }
}
