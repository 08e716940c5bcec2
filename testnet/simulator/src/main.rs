//! Runs a range of seeds, and prints the command that replays each failure.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Instant;

use clap::Parser;
use sherd_directory::{Consensus, EndorsementPolicy};
use sherd_simulator::{LIVENESS_BOUND, SeedResult, Workload, run_seed};

/// Runs whole sherd networks under faults and liars, on simulated time. One seed gives one run.
#[derive(Parser)]
struct Options {
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    first: u64,
    /// How many seeds to run.
    #[arg(long, default_value_t = 100)]
    seeds: u64,
    /// How many run at once.
    #[arg(long, default_value = "1")]
    threads: std::num::NonZeroUsize,
    /// Make every shard hostile, under this endorsement policy: `directory` or `shard`.
    #[arg(long, value_name = "POLICY")]
    captured: Option<EndorsementPolicy>,
    /// The networks' consensus: `pbft` or `raft`.
    #[arg(long, value_name = "KIND", default_value = "pbft", conflicts_with = "captured")]
    consensus: Consensus,
    /// Stop at the first seed that fails.
    #[arg(long)]
    fail_fast: bool,
    /// Log to stderr: `info` for faults and epochs, `debug` for blocks, `trace` for every packet.
    #[arg(long, value_name = "LEVEL")]
    log: Option<tracing::Level>,
}

fn main() -> ExitCode {
    let Options { first, seeds, threads, captured, consensus, fail_fast, log } = Options::parse();
    let workload = match consensus {
        Consensus::Pbft => captured.map_or(Workload::Mixed, Workload::CapturedShards),
        Consensus::Raft => Workload::Raft,
    };
    if let Some(level) = log {
        tracing_subscriber::fmt()
            .with_max_level(level)
            .with_writer(std::io::stderr)
            .without_time()
            .with_ansi(false)
            .init();
    }
    let (started, next) = (Instant::now(), AtomicU64::new(0));
    let work = || {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&turn| turn < seeds);
        let results = turns.map(|turn| run(first.wrapping_add(turn), workload));
        let stop_if_failed = |(_, result): &(u64, SeedResult)| {
            if fail_fast && !result.failures.is_empty() {
                next.store(seeds, Ordering::Relaxed);
            }
        };
        results.inspect(stop_if_failed).collect::<Vec<_>>()
    };
    let results: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads.get()).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("a run catches its panics")).collect()
    });
    summarise(&results);
    println!("took {:.1} s", started.elapsed().as_secs_f64());
    if results.iter().all(|(_, result)| result.failures.is_empty()) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(seed: u64, workload: Workload) -> (u64, SeedResult) {
    let result = run_seed(seed, workload);
    for (check, what) in &result.failures {
        println!("seed {seed} fails {check:?}: {what}");
    }
    if !result.failures.is_empty() {
        let flag = match workload {
            Workload::Mixed => String::new(),
            Workload::CapturedShards(policy) => format!(" --captured {policy}"),
            Workload::Raft => " --consensus raft".into(),
        };
        println!("  replay: cargo run --release -p sherd-simulator -- --first {seed} --seeds 1 --log info{flag}");
    }
    (seed, result)
}

fn summarise(results: &[(u64, SeedResult)]) {
    let sum = |count: fn(&SeedResult) -> u64| results.iter().map(|(_, result)| count(result)).sum::<u64>();
    let mut by_check = BTreeMap::<_, u64>::new();
    for check in results.iter().flat_map(|(_, result)| result.failures.keys()) {
        *by_check.entry(check).or_default() += 1;
    }
    let causes = if by_check.is_empty() { String::new() } else { format!(" {by_check:?}") };
    println!("{} of {} seeds failed{causes}", sum(|result| (!result.failures.is_empty()).into()), results.len());
    println!(
        "simulated {} s: {} final blocks, {} hand-overs, {} transfers",
        sum(|result| result.simulated) / 1_000,
        sum(|result| result.blocks),
        sum(|result| result.hand_overs),
        sum(|result| result.transfers)
    );
    println!(
        "{} of those blocks followed a view change; {} restarts; liars acted in {} seeds",
        sum(|result| result.view_changes),
        sum(|result| result.restarts),
        sum(|result| result.was_lied_to.into())
    );
    println!(
        "seeds with commit phases: {}; with reports of a vote: {}; with gossiped microblocks: {}; with vouchers: {}",
        sum(|result| result.paths.commit_phases.min(1)),
        sum(|result| result.paths.voted_reports.min(1)),
        sum(|result| result.paths.gossiped.min(1)),
        sum(|result| result.paths.vouchers.min(1))
    );
    if let Some((recovery, seed)) = results.iter().map(|(seed, result)| (result.recovery, seed)).max() {
        println!("slowest recovery: {recovery} ms of {LIVENESS_BOUND} allowed (seed {seed})");
    }
}
