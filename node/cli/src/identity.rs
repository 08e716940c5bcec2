//! `sherd identity`: a node's public keys, in the form that `sherd genesis` takes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use sherd_directory::{Founder, NewMember, format_version};
use sherd_node::Keys;
use sherd_primitives::{Address, BlsKey, BlsSignature, Identity, PeerId, PeerSignature, RealCrypto};

use crate::files;
use crate::output::Format;

const VERSION: u32 = 2;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The node's data directory [default: ~/.sherd/node]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Where its founder's seats are paid [default: the account of DIR/reward.key]
    #[arg(long, value_name = "ADDRESS", value_parser = crate::account::address::parse)]
    reward_to: Option<Address>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PublicPart {
    version: u32,
    peer_id: PeerId,
    key: BlsKey,
    reward_to: Address,
    possession: BlsSignature,
    binding: Option<PeerSignature>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let keys = Keys::load_or_create(&args.data.map_or_else(files::default_data, Ok)?)?;
    let Founder { identity, possession, binding, .. } = keys.founder(Arc::new(RealCrypto::default()), args.reward_to);
    let Identity { key, peer_id, reward_to } = identity;
    let public = PublicPart { version: VERSION, peer_id, key, reward_to, possession, binding };
    args.format.report(&public, serde_json::to_string_pretty(&public)?)
}

/// Reads what [`run`] printed, as a node that is to join a running chain's directory.
pub(crate) fn read_member(path: &Path) -> anyhow::Result<NewMember> {
    let member = NewMember::of(&read(path)?).filter(|member| member.holds_its_keys(&RealCrypto::default()));
    member.with_context(|| {
        format!("{} has a wrong proof of possession; use the output of `sherd identity` unchanged", path.display())
    })
}

/// Reads what [`run`] printed, as a founder with one seat.
pub(crate) fn read(path: &Path) -> anyhow::Result<Founder> {
    let shown = path.display();
    ensure!(!path.is_dir(), "{shown} is a folder; give a file with the output of `sherd identity --data {shown}`");
    let text = files::read(path)?;
    if let Some(later) = format_version(&text).ok().filter(|version| *version > VERSION) {
        bail!("{shown} has format {later}, and this release reads {VERSION}; upgrade sherd");
    }
    // The parser's words are left out, since a slip may have named a file of secrets.
    let Ok(PublicPart { version, peer_id, key, reward_to, possession, binding }) = serde_json::from_str(&text) else {
        bail!("{shown} is not what `sherd identity` prints; save that output unchanged");
    };
    ensure!(
        version == VERSION,
        "{shown} has format {version}, and this release reads {VERSION}; have its owner run `sherd identity` again with this release"
    );
    Ok(Founder { identity: Identity { key, peer_id, reward_to }, possession, binding, seats: 1, permanent: false })
}
