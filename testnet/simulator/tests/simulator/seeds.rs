//! A quick fixed share of the seeds that `sherd-simulator` runs.

use sherd_simulator::{Workload, run_seed};

fn assert_passes(seed: u64) {
    let failures = run_seed(seed, Workload::Mixed).failures;
    let replay = format!("cargo run --release -p sherd-simulator -- --first {seed} --seeds 1 --log info");
    assert!(failures.is_empty(), "{failures:?}\nreplay: {replay}");
}

#[test]
fn random_faults_and_liars_break_no_promise() {
    (0..200).for_each(assert_passes);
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
