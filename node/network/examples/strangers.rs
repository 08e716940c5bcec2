//! Keeps strangers of every kind at one node on this machine, for a while. `bench/strangers.sh` measures the effect.

#[path = "../tests/loopback/strangers.rs"]
mod strangers;

use std::process::ExitCode;
use std::time::Duration;

use sherd_network::{Multiaddr, is_loopback};
use strangers::{Conduct, crowd};

fn arguments() -> Option<(Multiaddr, usize, u64)> {
    let [node, count, seconds] = <[String; 3]>::try_from(Vec::from_iter(std::env::args().skip(1))).ok()?;
    let count = count.parse().ok().filter(|&count| count <= 2_000)?;
    Some((node.parse().ok().filter(is_loopback)?, count, seconds.parse().ok().filter(|&seconds| seconds <= 600)?))
}

#[tokio::main]
async fn main() -> ExitCode {
    let Some((node, count, seconds)) = arguments() else {
        eprintln!("usage: strangers /ip4/127.0.0.1/tcp/PORT COUNT SECONDS (loopback only, at most 2000 for 600 s)");
        return ExitCode::FAILURE;
    };
    crowd(&node, &Conduct::ALL, count, Duration::from_secs(seconds)).join_all().await;
    ExitCode::SUCCESS
}
