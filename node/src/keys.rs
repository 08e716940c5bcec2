//! A node's secrets: made once, readable only by their owner, and never overwritten.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sherd_directory::{Claimant, Founder, format_version};
use sherd_primitives::{AccountKey, Address, BlsSecret, Crypto, Hash, PeerId, RulesVersion, Signer};
use zeroize::Zeroizing;

const FORMAT: u32 = 1;

/// The key files cannot be made or read. The text never quotes them.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct KeyError {
    path: PathBuf,
    problem: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyFile {
    version: u32,
    voting_secret: Hash,
    transport_secret: Hash,
}

/// The keys in a data directory.
#[derive(Clone)]
pub struct Keys {
    /// Signs votes.
    pub voting: BlsSecret,
    /// Authenticates connections.
    pub transport: [u8; 32],
    /// Where rewards go unless the operator names another account. Its key is in [`Keys::REWARD_FILE`].
    pub reward_address: Address,
}

impl Keys {
    /// The file with the voting and transport secrets.
    pub const FILE: &str = "identity.json";
    /// The file with the private key of [`Keys::reward_address`], in the form that `sherd wallet import` takes.
    pub const REWARD_FILE: &str = "reward.key";

    /// Reads the keys in `data`, and first makes those that are not there.
    pub fn load_or_create(data: &Path) -> Result<Self, KeyError> {
        create_if_missing(&data.join(Self::FILE), || {
            let file = KeyFile { version: FORMAT, voting_secret: random()?, transport_secret: random()? };
            Ok(serde_json::to_string_pretty(&file)?)
        })?;
        // Damaged keys are reported before anything else is made beside them.
        Self::read_file(data)?;
        create_if_missing(&data.join(Self::REWARD_FILE), || Ok(random()?.to_string()))?;
        Self::load(data)
    }

    fn read_file(data: &Path) -> Result<KeyFile, KeyError> {
        let path = data.join(Self::FILE);
        let text = read(&path)?;
        let problem = |problem| KeyError { path: path.clone(), problem };
        let damaged = |error: serde_json::Error| {
            problem(format!("not a sherd key file (line {}); restore it from a backup", error.line()))
        };
        match format_version(&text).map_err(damaged)? {
            FORMAT => serde_json::from_str(&text).map_err(damaged),
            other => Err(problem(format!("it has format {other}, and this release reads {FORMAT}; upgrade sherd"))),
        }
    }

    /// Reads the keys in `data`, and makes none.
    pub fn load(data: &Path) -> Result<Self, KeyError> {
        let (file, path) = (Self::read_file(data)?, data.join(Self::REWARD_FILE));
        let reward = read(&path)?.parse::<AccountKey>();
        let reward = reward.map_err(|error| KeyError { path, problem: error.to_string() })?;
        Ok(Self {
            voting: BlsSecret(file.voting_secret.0),
            transport: file.transport_secret.0,
            reward_address: reward.zilliqa_address(),
        })
    }

    /// The node's name on the network.
    pub fn peer_id(&self) -> PeerId {
        PeerId::of_secret(self.transport)
    }

    /// The public part, as a genesis lists a founder with one seat that is not permanent.
    pub fn founder(&self, crypto: Arc<dyn Crypto>, reward_to: Option<Address>) -> Founder {
        let (signer, reward_to) = (Signer::new(crypto, self.voting.clone()), reward_to.unwrap_or(self.reward_address));
        Claimant::new(signer, self.transport, reward_to, RulesVersion::LATEST).founder()
    }
}

fn random() -> io::Result<Hash> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(Hash(bytes))
}

fn read(path: &Path) -> Result<Zeroizing<String>, KeyError> {
    let text = File::open(path).and_then(sherd_files::read_secret);
    text.map_err(|error| KeyError { path: path.to_owned(), problem: error.to_string() })
}

fn create_if_missing(path: &Path, make: impl FnOnce() -> io::Result<String>) -> Result<(), KeyError> {
    let attempt = || {
        if !path.try_exists()? {
            match sherd_files::create_secret(path, &(make()? + "\n")) {
                // Another process was quicker, and its file stands.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                created => created?,
            }
        }
        Ok(())
    };
    attempt().map_err(|error: io::Error| KeyError { path: path.to_owned(), problem: error.to_string() })
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn keys_are_made_once_and_are_private() {
        let folder = tempfile::tempdir().unwrap();
        let data = folder.path().join("node");
        let (first, second) = (Keys::load_or_create(&data).unwrap(), Keys::load_or_create(&data).unwrap());
        assert_eq!(
            (first.voting.0, first.transport, first.reward_address),
            (second.voting.0, second.transport, second.reward_address)
        );
        for file in [Keys::FILE, Keys::REWARD_FILE] {
            assert_eq!(fs::metadata(data.join(file)).unwrap().permissions().mode() & 0o777, 0o600);
        }
    }

    #[test]
    fn files_that_an_editor_saved_as_utf_16_hold_the_same_keys() {
        let folder = tempfile::tempdir().unwrap();
        let first = Keys::load_or_create(folder.path()).unwrap();
        for path in [Keys::FILE, Keys::REWARD_FILE].map(|file| folder.path().join(file)) {
            let text = format!("\u{feff}{}", fs::read_to_string(&path).unwrap().replace('\n', "\r\n"));
            fs::write(path, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
        }
        let second = Keys::load_or_create(folder.path()).unwrap();
        assert_eq!((first.voting.0, first.reward_address), (second.voting.0, second.reward_address));
    }

    #[test]
    fn a_damaged_file_is_neither_replaced_nor_quoted() {
        let folder = tempfile::tempdir().unwrap();
        let (path, damaged) = (folder.path().join(Keys::FILE), r#"{"version": "c0ffee"}"#);
        fs::write(&path, damaged).unwrap();
        let error = Keys::load_or_create(folder.path()).err().unwrap().to_string();
        assert!(error.contains("not a sherd key file") && !error.contains("c0ffee"), "{error}");
        assert_eq!(fs::read_to_string(&path).unwrap(), damaged);
    }

    #[test]
    fn a_later_format_asks_for_an_upgrade_whatever_its_fields() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(Keys::FILE), r#"{"version": 2, "novelty": 1}"#).unwrap();
        let error = Keys::load_or_create(folder.path()).err().unwrap().to_string();
        assert!(error.ends_with("it has format 2, and this release reads 1; upgrade sherd"), "{error}");
    }
}
