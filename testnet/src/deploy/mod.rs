//! A network as files for a container engine. sherd runs no containers itself.
//!
//! Both engines get the same folder: the genesis, each node's keys, and a description that mounts them.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use sherd_directory::{Genesis, Profile};
use sherd_node::DEFAULT_PEER_PORT;
use sherd_node::Keys;
use sherd_primitives::FastSet;

use crate::{DEFAULT_RPC_PORT, refuse_mining_flags};

const LOOKUP: &str = "sherd-lookup";
const BOOTNODES: usize = 8;
/// Kubernetes stores no larger ConfigMap.
const MAX_CONFIG_MAP_BYTES: usize = 1 << 20;

/// What runs the containers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    /// Docker Compose, on one host.
    Compose,
    /// Kubernetes, through `kubectl apply -k`.
    Kubernetes,
}

/// The nodes to run: some founders, more miners, and one lookup.
#[derive(Debug, Clone)]
pub struct Deployment {
    /// What runs them.
    pub engine: Engine,
    /// Their network.
    pub genesis: Genesis,
    /// The data directories that hold the founders' keys.
    pub founders: Vec<PathBuf>,
    /// How many miners to add, with new keys.
    pub miners: u16,
    /// The container image.
    pub image: String,
}

impl Deployment {
    /// Writes a new folder, whole or not at all. Returns the names of the nodes.
    pub fn write(&self, out: &Path) -> anyhow::Result<Vec<String>> {
        self.check()?;
        ensure!(!out.exists(), "{} exists, and may hold keys; move it away or give another --out", out.display());
        let failed = || format!("cannot write {}", out.display());
        let draft = tempfile::tempdir_in(out.with_file_name(".")).with_context(failed)?;
        let names = self.write_keys(&draft.path().join("keys"))?;
        let files = self.describe(&names).into_iter().chain([("genesis.json", self.genesis.to_json())]);
        for (name, text) in files.chain([(".gitignore", "/keys\n".to_owned())]) {
            fs::write(draft.path().join(name), text).with_context(failed)?;
        }
        fs::set_permissions(draft.path().join("genesis.json"), Permissions::from_mode(0o644))?;
        fs::rename(draft.path(), out).with_context(failed)?;
        Ok(names)
    }

    fn check(&self) -> anyhow::Result<()> {
        let is_open = self.genesis.profile == Profile::Open;
        ensure!(is_open, "that is a local testnet's genesis, with keys that everyone knows; use `sherd genesis`");
        let consensus = self.genesis.consensus;
        refuse_mining_flags(consensus, &[("--miners", self.miners > 0)])?;
        let is_plain = self.image.chars().all(|c| c.is_ascii_alphanumeric() || "/:@._-".contains(c));
        ensure!(is_plain && !self.image.is_empty(), "--image must be an image's name, such as example.org/sherd:0.1");
        let fits = self.engine == Engine::Compose || self.genesis.to_json().len() < MAX_CONFIG_MAP_BYTES;
        ensure!(fits, "the genesis is over the 1 MiB that a Kubernetes ConfigMap holds; list fewer accounts in it");

        let (mut seen, mut seats) = (FastSet::default(), 0);
        for data in &self.founders {
            let shown = data.display();
            ensure!(data.join(Keys::FILE).exists(), "{shown} holds no keys; give the --data of `sherd identity`");
            let peer = Keys::load_or_create(data)?.peer_id();
            let founder = self.genesis.founders.iter().find(|founder| founder.identity.peer_id == peer);
            seats += u64::from(founder.with_context(|| format!("{shown} is not a founder in this genesis"))?.seats);
            ensure!(seen.insert(peer), "{shown} is given twice, and a key that runs twice votes twice");
        }
        let all: u64 = self.genesis.founders.iter().map(|founder| u64::from(founder.seats)).sum();
        let share = match consensus.has_mining() {
            true => format!("hold {seats} of the directory's {all} seats"),
            false => format!("are {seats} of the {all} members"),
        };
        ensure!(
            seats >= all - consensus.tolerance(all) || !self.genesis.bootnodes.is_empty(),
            "these founders {share}, too few to make a block, and the genesis names no bootnode to find the rest; \
             give more with --founder-data"
        );
        Ok(())
    }

    fn write_keys(&self, folder: &Path) -> anyhow::Result<Vec<String>> {
        // Compose mounts each file as it is, for a user who is not ours. So the folder keeps the secret.
        DirBuilder::new().mode(0o700).create(folder)?;
        let founders = (1..).zip(&self.founders).map(|(number, data)| (format!("sherd-founder-{number}"), Some(data)));
        let miners = (1..=self.miners).map(|number| (format!("sherd-miner-{number}"), None));
        let mut names = Vec::new();
        for (name, source) in [(LOOKUP.to_owned(), None)].into_iter().chain(founders).chain(miners) {
            let keys = folder.join(&name);
            Keys::load_or_create(&keys)?;
            for file in [Keys::FILE, Keys::REWARD_FILE] {
                if let Some(source) = source {
                    fs::copy(source.join(file), keys.join(file))?;
                }
                fs::set_permissions(keys.join(file), Permissions::from_mode(0o644))?;
            }
            names.push(name);
        }
        Ok(names)
    }

    fn describe(&self, names: &[String]) -> Vec<(&'static str, String)> {
        let each = |template: &str| names.iter().map(|name| self.fill(template, name, names)).collect::<String>();
        match self.engine {
            Engine::Compose => {
                let text = include_str!("compose.yaml")
                    .replace("@NETWORK@", &self.network_name())
                    .replace("@SERVICES@\n", &each(include_str!("compose-service.yaml")))
                    .replace("@VOLUMES@\n", &each("  @NAME@:\n"))
                    .replace("@SECRETS@\n", &each(include_str!("compose-secrets.yaml")));
                vec![("compose.yaml", text)]
            }
            Engine::Kubernetes => {
                let secrets = each(include_str!("kustomization-secret.yaml"));
                let index = include_str!("kustomization.yaml").replace("@SECRETS@\n", &secrets);
                vec![("kustomization.yaml", index), ("nodes.yaml", each(include_str!("kubernetes-node.yaml")))]
            }
        }
    }

    fn network_name(&self) -> String {
        let [a, b, c, d, ..] = self.genesis.hash().0;
        format!("{}-{:08x}", self.genesis.transfers.chain_id, u32::from_be_bytes([a, b, c, d]))
    }

    fn fill(&self, template: &str, name: &str, names: &[String]) -> String {
        let is_lookup = name == LOOKUP;
        let fixed = ["node", "--join=/etc/sherd/genesis.json", "--data=/data/node", "--keys=/run/keys"];
        let mut flags = Vec::from(fixed.map(String::from));
        let role = if is_lookup { Some("--lookup") } else { self.genesis.consensus.has_mining().then_some("--mine") };
        flags.extend(role.into_iter().chain(["--rpc-host=0.0.0.0"]).map(String::from));
        let peers = names.iter().filter(|peer| *peer != name).take(BOOTNODES);
        flags.extend(peers.map(|peer| format!("--bootnode=/dns/{peer}/tcp/{DEFAULT_PEER_PORT}")));
        let published = if is_lookup { "[\"127.0.0.1:@RPC_PORT@:@RPC_PORT@\"]" } else { "[]" };
        template
            .replace("@NAME@", name)
            .replace("@FLAGS@", &format!("[\"{}\"]", flags.join("\", \"")))
            .replace("@PUBLISHED@", published)
            .replace("@RPC_PORT@", &DEFAULT_RPC_PORT.to_string())
            .replace("@PEER_PORT@", &DEFAULT_PEER_PORT.to_string())
            .replace("@IMAGE@", &self.image)
    }
}
