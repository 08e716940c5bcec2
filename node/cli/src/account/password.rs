//! Secrets come from a hidden prompt or a file, never from the command line, which other users can read.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use sherd_files::read_secret;
use zeroize::Zeroizing;

pub(super) type Secret = Zeroizing<String>;

#[derive(clap::Args)]
pub(super) struct PasswordOption {
    /// Read the wallet's password from the first line of this file, and do not prompt
    #[arg(long, value_name = "FILE", env = "SHERD_PASSWORD_FILE")]
    password_file: Option<PathBuf>,
}

impl PasswordOption {
    /// The password of something that exists.
    pub(super) fn ask(&self, question: &str) -> anyhow::Result<Secret> {
        match &self.password_file {
            Some(path) => first_line(path).context("cannot read the password file"),
            None => prompt(question).context("give --password-file, since there is no terminal to ask on"),
        }
    }

    /// A password for a new file. A typed one is asked twice, since a slip would lock the key away for good.
    pub(super) fn choose(&self) -> anyhow::Result<Secret> {
        let password = self.ask("New password: ")?;
        ensure!(!password.is_empty(), "the password is empty, which would protect nothing: choose one");
        if self.password_file.is_none() {
            ensure!(password == self.ask("The same again: ")?, "the two passwords differ, so nothing was saved");
        }
        Ok(password)
    }
}

pub(super) fn prompt(question: &str) -> std::io::Result<Secret> {
    rpassword::prompt_password(question).map(Secret::new)
}

/// Spaces are kept, since they may be part of a password.
pub(super) fn first_line(path: &Path) -> std::io::Result<Secret> {
    let text = read_secret(File::open(path)?)?;
    Ok(Secret::new(text.split(['\r', '\n']).next().unwrap_or_default().to_owned()))
}
