//! Learning which network to join. A data directory belongs to the first network that it ran on, for good.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;
use sherd_client::{Rpc, RpcError, RpcUrl, printable};
use sherd_directory::{Genesis, Recovery};
use sherd_network::{Multiaddr, is_loopback};
use sherd_primitives::RealCrypto;

use crate::{files, paths};

/// A node that knows its network does not wait long for the URL.
const RESTART_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_BOOTNODES: usize = 64;

/// What `--join` names.
#[derive(Clone)]
pub(super) enum Source {
    Url(RpcUrl),
    File(PathBuf),
}

impl FromStr for Source {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let text = text.trim();
        let has_port = text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        Ok(if text.contains("://") || has_port {
            Self::Url(text.parse()?)
        } else {
            Self::File(paths::expand_home(text.into())?)
        })
    }
}

impl Source {
    pub(super) fn relative_to(self, folder: &Path) -> Self {
        match self {
            Self::File(path) => Self::File(folder.join(path)),
            url @ Self::Url(_) => url,
        }
    }
}

/// The network that a node is about to run on.
pub(super) struct Joined {
    /// Its genesis, with every bootnode that is known.
    pub(super) genesis: Genesis,
    stored: Option<Genesis>,
    /// The restarts that its operator vouches for.
    pub(super) recovery: Recovery,
    is_recovery_given: bool,
}

impl Joined {
    pub(super) fn find(source: Option<&Source>, recovery: Option<&Path>, data: &Path) -> anyhow::Result<Self> {
        let path = data.join(files::GENESIS);
        let stored = path.exists().then(|| files::read_genesis(&path)).transpose()?;
        let mut genesis = match (source, &stored) {
            (None, None) => bail!("{} has no network yet; give --join with a URL or a genesis file", data.display()),
            (None, Some(stored)) => stored.clone(),
            (Some(Source::File(path)), _) if !path.exists() => {
                bail!("there is no file {}; --join takes a genesis file, or a URL with its http://", path.display())
            }
            (Some(Source::File(path)), _) => files::read_genesis(path)?,
            (Some(Source::Url(url)), None) => fetch(&Rpc::new(url.clone()))?,
            (Some(Source::Url(url)), Some(stored)) => {
                match fetch(&Rpc::new(url.clone()).with_timeout(RESTART_TIMEOUT)) {
                    Err(error) if error.is::<RpcError>() => {
                        tracing::warn!("going on with the stored genesis and bootnodes, since {error}");
                        stored.clone()
                    }
                    fetched => fetched?,
                }
            }
        };
        if let Some(stored) = &stored {
            let (old, new, data) = (stored.hash(), genesis.hash(), data.display());
            ensure!(
                old == new,
                "--join names the network with genesis {new}, but {data} belongs to {old}; give another --data"
            );
            let earlier = stored.bootnodes.iter().filter(|address| !genesis.bootnodes.contains(address));
            genesis.bootnodes.extend(earlier.cloned().collect::<Vec<_>>());
        }
        genesis.bootnodes.truncate(MAX_BOOTNODES);
        let is_recovery_given = recovery.is_some();
        let recovery = match recovery {
            Some(path) => files::read_recovery(path, &genesis)?,
            None => files::remembered_recovery(data, &genesis)?,
        };
        Ok(Self { genesis, stored, recovery, is_recovery_given })
    }

    pub(super) fn bootnodes(&self) -> anyhow::Result<Vec<Multiaddr>> {
        let parse = |address: &String| {
            address.trim().parse().with_context(|| format!("the genesis has a bad bootnode, {:?}", printable(address)))
        };
        self.genesis.bootnodes.iter().map(parse).collect()
    }

    /// Lets the next start do without `--join` and `--recovery`.
    pub(super) fn remember(&self, data: &Path) -> anyhow::Result<()> {
        if self.is_recovery_given {
            files::replace(&data.join(files::RECOVERY), &self.recovery.to_json(self.genesis.hash()))?;
        }
        if self.stored.as_ref() == Some(&self.genesis) {
            return Ok(());
        }
        files::replace(&data.join(files::GENESIS), &self.genesis.to_json())
    }
}

fn fetch(rpc: &Rpc) -> anyhow::Result<Genesis> {
    #[derive(Deserialize)]
    struct Offer {
        genesis: Box<RawValue>,
        bootnodes: Vec<String>,
    }
    let (offer, url) = (rpc.call::<Offer>("sherd_getGenesis", ())?, rpc.url());
    let mut genesis = match Genesis::parse(offer.genesis.get(), &RealCrypto::default()) {
        Ok(genesis) => genesis,
        Err(error) => bail!("the node at {url} gave an unusable genesis: {}", printable(&error.to_string())),
    };
    // A distant node must not point this one at its own machine's loopback ports.
    let is_usable = |address: &String| address.parse().is_ok_and(|address| url.is_local() || !is_loopback(&address));
    let offered = offer.bootnodes.into_iter().chain(std::mem::take(&mut genesis.bootnodes));
    for address in offered.filter(is_usable).take(MAX_BOOTNODES) {
        if !genesis.bootnodes.contains(&address) {
            genesis.bootnodes.push(address);
        }
    }
    Ok(genesis)
}
