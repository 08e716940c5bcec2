//! A node's settings. One list serves as flags and as the keys of the config file, so the two cannot drift apart.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use clap::{Args, Command, FromArgMatches, ValueEnum};
use sherd_client::printable;
use sherd_network::Multiaddr;
use sherd_primitives::{Address, Hash};
use toml::{Table, Value};

use super::join::Source;
use crate::{files, paths};

#[derive(Args)]
pub(crate) struct Options {
    /// The network: any node's URL, or its genesis file. The data directory remembers it
    #[arg(long, value_name = "URL_OR_GENESIS_FILE")]
    pub(super) join: Option<Source>,
    /// Where the keys and the chain are kept [default: ~/.sherd/node]
    #[arg(long, value_name = "DIR")]
    pub(super) data: Option<PathBuf>,
    /// Where the keys are kept, if apart from the chain, as in a mounted secret
    #[arg(long, value_name = "DIR")]
    pub(super) keys: Option<PathBuf>,
    /// Work for seats, vote in them and be paid
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(hide_possible_values = true)]
    pub(super) mine: Option<bool>,
    /// How many threads mine [default: one per core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub(super) threads: Option<u16>,
    /// Where the seats that it wins are paid [default: the account of DIR/reward.key]
    #[arg(long, value_name = "ADDRESS", value_parser = crate::account::address::parse)]
    pub(super) reward_to: Option<Address>,
    /// Keep and index every transfer, for wallets and explorers
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(hide_possible_values = true)]
    pub(super) lookup: Option<bool>,
    /// How many past epochs a node that is not a lookup keeps [default: 4, or 5 minutes' worth if more]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1_000_000_000))]
    pub(super) keep_epochs: Option<u64>,
    /// The interface for JSON-RPC; 0.0.0.0 serves other machines [default: 127.0.0.1]
    #[arg(long, value_name = "IP")]
    pub(super) rpc_host: Option<IpAddr>,
    /// The port for JSON-RPC; 0 takes any [default: 4201, or any if that is in use]
    #[arg(long, value_name = "N")]
    pub(super) rpc_port: Option<u16>,
    /// Where to listen for peers; may be repeated [default: /ip4/0.0.0.0/tcp/4301, or any port if that is in use]
    #[arg(long, value_name = "MULTIADDR")]
    pub(super) listen: Vec<Multiaddr>,
    /// Where peers can reach it, such as a forwarded port; may be repeated
    #[arg(long, value_name = "MULTIADDR")]
    pub(super) external_address: Vec<Multiaddr>,
    /// A peer to dial, besides those that --join names; may be repeated
    #[arg(long, value_name = "MULTIADDR")]
    pub(super) bootnode: Vec<Multiaddr>,
    /// The hash of a final block that the chain must contain
    #[arg(long, value_name = "HASH")]
    pub(super) checkpoint: Option<Hash>,
    /// Follow this output of `sherd recover`. The data directory remembers it
    #[arg(long, value_name = "FILE")]
    pub(super) recovery: Option<PathBuf>,
    /// The form of the log on standard error. RUST_LOG sets its detail [default: text]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    pub(super) log_format: Option<LogFormat>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}

impl Options {
    /// Reads a config file. Its relative paths start from its own folder.
    pub(super) fn read(path: &Path) -> anyhow::Result<Self> {
        let mut options = Self::from_toml(&files::read(path)?).with_context(|| path.display().to_string())?;
        let folder = path.parent().unwrap_or(Path::new(""));
        options.data = options.data.map(|data| folder.join(data));
        options.keys = options.keys.map(|keys| folder.join(keys));
        options.recovery = options.recovery.map(|file| folder.join(file));
        options.join = options.join.map(|source| source.relative_to(folder));
        Ok(options)
    }

    fn command() -> Command {
        paths::expanding_home(Self::augment_args(Command::new("node").no_binary_name(true)))
    }

    fn from_flags(flags: Vec<String>) -> Result<Self, clap::Error> {
        Self::from_arg_matches(&Self::command().try_get_matches_from(flags)?)
    }

    fn from_toml(text: &str) -> anyhow::Result<Self> {
        let table: Table = text.parse().map_err(|error: toml::de::Error| {
            let line = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default().split('\n').count();
            anyhow!("line {line} is not TOML: {}", printable(error.message()))
        })?;
        let command = Self::command();
        let known: Vec<_> = command.get_arguments().filter_map(|flag| flag.get_long()).collect();
        let mut flags = Vec::new();
        for (key, value) in table {
            let name = key.to_ascii_lowercase().replace('_', "-");
            if !known.contains(&name.as_str()) {
                bail!("there is no setting {key:?}; the settings are {}", known.join(", "));
            }
            for value in if let Value::Array(values) = value { values } else { vec![value] } {
                flags.push(match value {
                    Value::String(text) => format!("--{name}={}", text.trim()),
                    Value::Integer(number) => format!("--{name}={number}"),
                    Value::Boolean(truth) => format!("--{name}={truth}"),
                    other => bail!("{name} cannot be a {}", other.type_str()),
                });
            }
        }
        Self::from_flags(flags).map_err(|misuse| anyhow!("{}", crate::one_line(&misuse).replacen("error: ", "", 1)))
    }

    /// These options, with `other` for those that were not given.
    pub(super) fn or(self, other: Self) -> Self {
        let either = |own: Vec<Multiaddr>, other| if own.is_empty() { other } else { own };
        Self {
            join: self.join.or(other.join),
            data: self.data.or(other.data),
            keys: self.keys.or(other.keys),
            mine: self.mine.or(other.mine),
            threads: self.threads.or(other.threads),
            reward_to: self.reward_to.or(other.reward_to),
            lookup: self.lookup.or(other.lookup),
            keep_epochs: self.keep_epochs.or(other.keep_epochs),
            rpc_host: self.rpc_host.or(other.rpc_host),
            rpc_port: self.rpc_port.or(other.rpc_port),
            listen: either(self.listen, other.listen),
            external_address: either(self.external_address, other.external_address),
            bootnode: either(self.bootnode, other.bootnode),
            checkpoint: self.checkpoint.or(other.checkpoint),
            recovery: self.recovery.or(other.recovery),
            log_format: self.log_format.or(other.log_format),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_win_over_the_file_and_the_file_fills_the_rest() {
        let file = "mine = true\nRPC_port = 7\nthreads = 3\nbootnode = ['/ip4/10.0.0.1/tcp/1', '/ip4/10.0.0.2/tcp/1']";
        let flags = Options::from_flags(vec!["--mine=false".into(), "--rpc-port=9".into()]).unwrap();
        let options = flags.or(Options::from_toml(file).unwrap());
        assert_eq!((options.mine, options.rpc_port, options.threads), (Some(false), Some(9), Some(3)));
        assert_eq!(options.bootnode.len(), 2);
    }

    #[test]
    fn a_bad_config_file_is_refused_with_its_cause() {
        let cases = [
            ("mien = true", "no setting \"mien\""),
            ("mine = true\nthreads = ", "line 2"),
            ("rpc-port = 70000", "70000"),
            ("rpc-port = 1\nrpc_port = 2", "multiple times"),
            ("threads = 1.5", "float"),
        ];
        for (text, cause) in cases {
            let error = Options::from_toml(text).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
