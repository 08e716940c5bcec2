//! A folder of encrypted keys. A file appears whole or not at all, only its owner can read it, and none is ever
//! overwritten.

mod keystore;
mod mnemonic;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{env, fmt};

use sherd_primitives::{AccountKey, Address};

pub use keystore::{Keystore, KeystoreError};
pub use mnemonic::{Derivation, MnemonicError, key_from_mnemonic};

/// Shorter than a private key, so that one pasted in the wrong place never becomes a file name.
const MAX_NAME_BYTES: usize = 48;

/// Where sherd keeps a user's files: `$SHERD_HOME`, or else `~/.sherd`.
pub fn home() -> Result<PathBuf, WalletError> {
    let chosen = env::var_os("SHERD_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    chosen.or_else(|| Some(env::home_dir()?.join(".sherd"))).ok_or(WalletError::NoHome)
}

/// A name that stays inside the folder. It is kept in lower case, as some file systems would.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct WalletName(String);

impl FromStr for WalletName {
    type Err = WalletError;

    fn from_str(text: &str) -> Result<Self, WalletError> {
        let name = text.trim().to_ascii_lowercase();
        let allowed = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        let fits = allowed && name.len() <= MAX_NAME_BYTES && name.starts_with(char::is_alphanumeric);
        if fits { Ok(Self(name)) } else { Err(WalletError::BadName) }
    }
}

impl fmt::Display for WalletName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

/// Why a wallet cannot be made or read.
#[derive(Debug, thiserror::Error)]
pub enum WalletError {
    /// The name is not repeated, since it may be a key.
    #[error("a wallet's name is up to {MAX_NAME_BYTES} letters, digits, - and _, and starts with a letter or digit")]
    BadName,
    /// There is no folder to default to.
    #[error("there is no home folder to keep wallets in: set SHERD_HOME")]
    NoHome,
    /// The name is taken.
    #[error("there is already a wallet named {0}, and it is never overwritten: choose another name")]
    Exists(WalletName),
    /// The name is free.
    #[error("there is no wallet named {0} in {1}: see `sherd wallet list`")]
    Missing(WalletName, PathBuf),
    /// A keystore that was copied into the folder, and so does not state both addresses.
    #[error("{0} was not written by sherd: add it with `sherd wallet import`")]
    Foreign(PathBuf),
    /// The file cannot be decoded or decrypted.
    #[error("cannot open {0}: {1}")]
    Keystore(PathBuf, KeystoreError),
    /// The file system said no.
    #[error("cannot use {0}: {1}")]
    Io(PathBuf, io::Error),
}

/// A wallet, still locked.
#[derive(Debug, Clone)]
pub struct Wallet {
    /// What its owner calls it.
    pub name: WalletName,
    /// Its file.
    pub path: PathBuf,
    /// The account that its Zilliqa transfers spend from.
    pub zilliqa_address: Address,
    /// The account that its Ethereum transfers spend from.
    pub ethereum_address: Address,
    keystore: Keystore,
}

impl Wallet {
    /// Decrypts its key.
    pub fn unlock(&self, password: &str) -> Result<AccountKey, WalletError> {
        self.keystore.decrypt(password).map_err(|error| WalletError::Keystore(self.path.clone(), error))
    }
}

/// The folder, which is made when the first wallet is.
#[derive(Debug, Clone)]
pub struct Wallets {
    folder: PathBuf,
}

impl Wallets {
    /// The wallets in `folder`.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    /// The wallets in `$SHERD_HOME/wallets`, or else in `~/.sherd/wallets`.
    pub fn of_user() -> Result<Self, WalletError> {
        Ok(Self::new(home()?.join("wallets")))
    }

    /// Where the files are.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn path(&self, name: &WalletName) -> PathBuf {
        self.folder.join(format!("{name}.json"))
    }

    /// Refuses a name that is taken, so that a caller can say so before it asks for secrets.
    pub fn check_free(&self, name: &WalletName) -> Result<(), WalletError> {
        if self.path(name).exists() { Err(WalletError::Exists(name.clone())) } else { Ok(()) }
    }

    /// Encrypts `key` into a new file, which is on disk when this returns.
    pub fn add(&self, name: &WalletName, key: &AccountKey, password: &str) -> Result<Wallet, WalletError> {
        let text = serde_json::to_string_pretty(&Keystore::encrypt(key, password)).expect("a keystore is plain data");
        sherd_files::create_secret(&self.path(name), &(text + "\n")).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists if self.folder.is_dir() => WalletError::Exists(name.clone()),
            _ => WalletError::Io(self.folder.clone(), error),
        })?;
        self.open(name)
    }

    /// Reads a wallet without its password.
    pub fn open(&self, name: &WalletName) -> Result<Wallet, WalletError> {
        let path = self.path(name);
        let text = File::open(&path).and_then(sherd_files::read_secret).map_err(|error| match error.kind() {
            ErrorKind::NotFound => WalletError::Missing(name.clone(), self.folder.clone()),
            _ => WalletError::Io(path.clone(), error),
        })?;
        let keystore: Keystore = text.parse().map_err(|error| WalletError::Keystore(path.clone(), error))?;
        let (zilliqa_address, ethereum_address) =
            keystore.addresses().ok_or_else(|| WalletError::Foreign(path.clone()))?;
        Ok(Wallet { name: name.clone(), path, zilliqa_address, ethereum_address, keystore })
    }

    /// Every wallet, by name. One that cannot be read does not hide the others.
    pub fn list(&self) -> Result<Vec<Result<Wallet, WalletError>>, WalletError> {
        let entries = match fs::read_dir(&self.folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            entries => entries.map_err(|error| WalletError::Io(self.folder.clone(), error))?,
        };
        let name_of = |entry: &fs::DirEntry| entry.file_name().to_str()?.strip_suffix(".json")?.parse().ok();
        let mut names: Vec<WalletName> = entries.iter().filter_map(name_of).collect();
        names.sort();
        Ok(names.iter().map(|name| self.open(name)).collect())
    }
}
