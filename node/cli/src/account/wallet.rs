//! `sherd wallet`: encrypted key files.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::{Subcommand, ValueEnum};
use serde_json::{Value, json};
use sherd_client::{Derivation, Keystore, Wallet, WalletName, Wallets, key_from_mnemonic};
use sherd_files::read_secret;
use sherd_primitives::AccountKey;

use super::password::{self, PasswordOption, Secret};
use crate::files;
use crate::output::{self, Format};

#[derive(clap::Args)]
#[command(after_help = "Wallets are kept in $SHERD_HOME/wallets, or else in ~/.sherd/wallets.")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Make a new key
    New(Destination),
    /// Add a Zilliqa or Ethereum keystore, a private key or a recovery phrase
    Import {
        #[command(flatten)]
        destination: Destination,
        #[command(flatten)]
        source: Source,
    },
    /// Write a keystore for Ethereum's wallets, with the wallet's password
    Export(Export),
    /// Show both addresses of every wallet
    List(Format),
}

#[derive(clap::Args)]
struct Destination {
    /// What to call the wallet
    name: String,
    #[command(flatten)]
    password: PasswordOption,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
struct Export {
    /// The wallet
    name: String,
    /// The file to make
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    password: PasswordOption,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
struct Source {
    /// The file that holds it. A keystore keeps its password [default: standard input, or a hidden prompt]
    file: Option<PathBuf>,
    /// The kind of wallet that a recovery phrase comes from [default: zilliqa]
    #[arg(long, value_name = "KIND", ignore_case = true)]
    derivation: Option<Kind>,
    /// Which of a recovery phrase's accounts to take [default: 0]
    #[arg(long, value_name = "N")]
    index: Option<u32>,
    /// A file whose first line is the recovery phrase's BIP-39 passphrase
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
    /// The spaces at the start or end of the passphrase are part of it
    #[arg(long, requires = "passphrase_file")]
    keep_spaces: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Zilliqa,
    Ledger,
    Ethereum,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let wallets = Wallets::of_user()?;
    match args.action {
        Action::New(destination) => {
            destination.add(&wallets, |password| Ok((AccountKey::random(), password.choose()?)))
        }
        Action::Import { destination, source } => {
            let names_a_file = destination.name.parse::<WalletName>().is_err() && Path::new(&destination.name).exists();
            ensure!(!names_a_file, "a name for the wallet comes before the file: `sherd wallet import NAME FILE`");
            destination.add(&wallets, |password| source.import(password))
        }
        Action::Export(export) => export.run(&wallets),
        Action::List(format) => list(&wallets, &format),
    }
}

impl Destination {
    fn add(
        self,
        wallets: &Wallets,
        key_and_password: impl FnOnce(&PasswordOption) -> anyhow::Result<(AccountKey, Secret)>,
    ) -> anyhow::Result<()> {
        let name: WalletName = self.name.parse()?;
        wallets.check_free(&name)?;
        let (key, password) = key_and_password(&self.password)?;
        let wallet = wallets.add(&name, &key, &password)?;
        let advice = "Back it up: the key cannot be recovered from its password alone.";
        let text = format!("{}\nSaved in {}\n{advice}", as_text(&wallet), wallet.path.display());
        self.format.report(&as_json(&wallet), text)
    }
}

impl Export {
    fn run(&self, wallets: &Wallets) -> anyhow::Result<()> {
        let (wallet, out) = (wallets.open(&self.name.parse()?)?, self.out.display());
        files::check_free(&self.out)?;
        let password = self.password.ask(&format!("Password of {}: ", wallet.name))?;
        let keystore = Keystore::encrypt_for_ethereum(&wallet.unlock(&password)?, &password);
        sherd_files::create_secret(&self.out, &(serde_json::to_string_pretty(&keystore)? + "\n"))
            .with_context(|| format!("cannot write {out}"))?;
        if !Keystore::is_portable_password(&password) {
            output::note("warning: ethers rewrites some characters of this password, and will not open the file");
        }
        let (name, address) = (&wallet.name, wallet.ethereum_address.to_eip55());
        let text = format!(
            "Saved in {out}\nAn Ethereum wallet shows only {address}. To move coins there from the Zilliqa address:\n  \
             sherd send {name}:ethereum all --from {name}"
        );
        let json = json!({ "eth_address": wallet.ethereum_address, "file": self.out.to_string_lossy() });
        self.format.report(&json, text)
    }
}

impl Source {
    fn import(&self, password: &PasswordOption) -> anyhow::Result<(AccountKey, Secret)> {
        let text = self.read()?;
        let text = text.trim().trim_matches(['"', '\'']);
        ensure!(!text.is_empty(), "there is nothing to import: give a keystore, a private key or a recovery phrase");
        let is_keystore = text.contains('{');
        let is_hex = text.chars().all(|c| c.is_ascii_hexdigit() || c.is_whitespace() || matches!(c, 'x' | 'X'));
        if !is_keystore && !is_hex && text.contains(|c: char| c.is_whitespace() || c == ',') {
            return Ok((self.derive(text)?, password.choose()?));
        }
        let for_phrase = self.derivation.is_some() || self.index.is_some() || self.passphrase_file.is_some();
        ensure!(
            !for_phrase,
            "--derivation, --index and --passphrase-file are for a recovery phrase, and this is not one"
        );
        if !is_keystore {
            return Ok((text.parse()?, password.choose()?));
        }
        let keystore: Keystore = text.parse()?;
        let password = password.ask("The keystore's password: ")?;
        Ok((keystore.decrypt(&password)?, password))
    }

    fn read(&self) -> anyhow::Result<Secret> {
        match &self.file {
            // The path is not repeated, since it may be the key itself.
            Some(path) if path.as_os_str() != "-" => File::open(path)
                .and_then(read_secret)
                .context("cannot read the file to import (leave it out to be asked for a key or phrase)"),
            _ if io::stdin().is_terminal() => Ok(password::prompt("Private key or recovery phrase: ")?),
            _ => read_secret(io::stdin()).context("cannot read standard input"),
        }
    }

    /// Every passphrase gives some account, so a likely slip is refused.
    fn passphrase(&self) -> anyhow::Result<Secret> {
        let Some(path) = &self.passphrase_file else { return Ok(Secret::default()) };
        let passphrase = password::first_line(path).context("cannot read the passphrase file")?;
        ensure!(
            !passphrase.is_empty(),
            "the passphrase file's first line is empty: write the passphrase there, or leave out --passphrase-file"
        );
        ensure!(
            self.keep_spaces || passphrase.trim() == *passphrase,
            "the passphrase starts or ends with a space, which gives another account: remove it, or add --keep-spaces"
        );
        Ok(passphrase)
    }

    fn derive(&self, phrase: &str) -> anyhow::Result<AccountKey> {
        let derivation = match self.derivation {
            None | Some(Kind::Zilliqa) => Derivation::Zilliqa,
            Some(Kind::Ledger) => Derivation::Ledger,
            Some(Kind::Ethereum) => Derivation::Ethereum,
        };
        let passphrase = self.passphrase()?;
        let index = self.index.unwrap_or(0);
        let key = key_from_mnemonic(phrase, &passphrase, derivation, index)?;
        output::note(format_args!(
            "Taking the key at {}. --derivation and --index choose another.",
            derivation.path(index)
        ));
        Ok(key)
    }
}

fn list(wallets: &Wallets, format: &Format) -> anyhow::Result<()> {
    let warn = |error| output::note(format_args!("warning: {error}"));
    let readable: Vec<_> = wallets.list()?.into_iter().filter_map(|wallet| wallet.map_err(warn).ok()).collect();
    let text = if readable.is_empty() {
        format!("No wallets in {}. Make one with `sherd wallet new NAME`.", wallets.folder().display())
    } else {
        readable.iter().map(as_text).collect::<Vec<_>>().join("\n")
    };
    format.report(&readable.iter().map(as_json).collect::<Value>(), text)
}

fn as_text(wallet: &Wallet) -> String {
    let (zilliqa, ethereum) = (wallet.zilliqa_address, wallet.ethereum_address.to_eip55());
    format!("{}\n  Zilliqa   {}  {zilliqa}\n  Ethereum  {ethereum}", wallet.name, zilliqa.to_bech32())
}

fn as_json(wallet: &Wallet) -> Value {
    json!({
        "name": wallet.name.to_string(),
        "address": wallet.zilliqa_address,
        "bech32": wallet.zilliqa_address.to_bech32(),
        "eth_address": wallet.ethereum_address,
        "file": wallet.path.to_string_lossy(),
    })
}
