//! `sherd deploy`: a network as files for a container engine.

use std::path::PathBuf;

use clap::ValueEnum;
use serde_json::json;
use sherd_testnet::{Deployment, Engine};

use crate::files;
use crate::output::Format;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What will run the containers
    #[arg(ignore_case = true)]
    engine: EngineChoice,
    /// The network, from `sherd genesis`
    #[arg(long, value_name = "FILE", default_value = "genesis.json")]
    genesis: PathBuf,
    /// The data directories of the founders to run, from `sherd identity`. Their keys are copied
    #[arg(long, value_name = "DIR", num_args = 1..)]
    founder_data: Vec<PathBuf>,
    /// How many more miners to run, with new keys
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u16).range(..=1000))]
    miners: u16,
    /// The image built from sherd's Dockerfile
    #[arg(long, value_name = "NAME", default_value = concat!("sherd:", env!("CARGO_PKG_VERSION")))]
    image: String,
    /// The folder to make
    #[arg(long, value_name = "DIR", default_value = "deploy")]
    out: PathBuf,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum EngineChoice {
    Compose,
    #[value(alias = "k8s")]
    Kubernetes,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let Args { engine, genesis, founder_data: founders, miners, image, out, format } = args;
    let (engine, start) = match engine {
        EngineChoice::Compose => (Engine::Compose, "docker compose up --detach --wait"),
        EngineChoice::Kubernetes => (Engine::Kubernetes, "kubectl apply --server-side -k ."),
    };
    let nodes = Deployment { engine, genesis: files::read_genesis(&genesis)?, founders, miners, image }.write(&out)?;
    let text = format!(
        "Wrote {} nodes to {}. Start them from there with `{start}`.\n\
         Its keys folder holds every node's secrets. Run these founders nowhere else.",
        nodes.len(),
        out.display()
    );
    format.report(&json!({ "out": out, "nodes": nodes }), text)
}
