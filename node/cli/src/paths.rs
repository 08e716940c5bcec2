//! `~` in a path means the home folder, also where no shell has expanded it: in a config file, or after `--flag=`.

use std::env;
use std::path::PathBuf;

use anyhow::Context;
use clap::Command;
use clap::builder::{PathBufValueParser, TypedValueParser, ValueParser};

pub(crate) fn expand_home(path: PathBuf) -> anyhow::Result<PathBuf> {
    let Ok(rest) = path.strip_prefix("~") else { return Ok(path) };
    Ok(env::home_dir().context("there is no home folder for ~ to mean; write the whole path")?.join(rest))
}

/// Applies [`expand_home`] to every path that `command` and its subcommands take.
pub(crate) fn expanding_home(command: Command) -> Command {
    command.mut_subcommands(expanding_home).mut_args(|arg| {
        let is_path = arg.get_value_parser().type_id() == ValueParser::path_buf().type_id();
        if is_path { arg.value_parser(PathBufValueParser::new().try_map(expand_home)) } else { arg }
    })
}
