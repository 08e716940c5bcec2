//! A quick fixed share of the seeds that `sherd-simulator` runs.

use sherd_simulator::{Paths, SeedResult, Workload, run_seed};

fn assert_passes(seed: u64) -> Paths {
    let SeedResult { failures, paths, .. } = run_seed(seed, Workload::Mixed);
    let replay = format!("cargo run --release -p sherd-simulator -- --first {seed} --seeds 1 --log info");
    assert!(failures.is_empty(), "{failures:?}\nreplay: {replay}");
    paths
}

#[test]
fn random_faults_and_liars_break_no_promise() {
    let paths: Vec<_> = (0..200).map(assert_passes).collect();
    let taken = paths.iter().map(|it| [it.commit_phases, it.voted_reports, it.gossiped, it.vouchers]);
    let seeds = [0, 1, 2, 3].map(|at| taken.clone().filter(|counts| counts[at] > 0).count());
    assert!(seeds.iter().all(|&count| count >= 40), "few seeds take some path: {seeds:?}");
}

/// The first of the seeds that use real BLS and real batch checks.
#[test]
fn a_seed_with_real_signatures_passes_every_check() {
    assert_passes(499);
}

#[test]
fn one_seed_gives_one_run() {
    for seed in 0..16 {
        assert_eq!(run_seed(seed, Workload::Mixed), run_seed(seed, Workload::Mixed), "seed {seed}");
    }
    assert_ne!(run_seed(0, Workload::Mixed).fingerprint, run_seed(1, Workload::Mixed).fingerprint);
}
