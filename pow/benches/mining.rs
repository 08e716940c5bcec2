//! Nonces a second: a loop over `blake3::hash`, the puzzle's scan, and the miner on one and two threads.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use sherd_pow::{Difficulty, Miner, Puzzle, Work};
use sherd_primitives::{Address, BlsKey, Hash, Identity, PeerId};

const DIFFICULTY: Difficulty = Difficulty(1 << 24);

/// The best rate of many short runs, since other processes can only slow a run down.
fn best_rate(nonces: u64, run: impl Fn(u64)) -> f64 {
    let rates = (0..200).map(|_| {
        let start = Instant::now();
        run(nonces);
        nonces as f64 / start.elapsed().as_secs_f64()
    });
    rates.fold(0.0, f64::max)
}

fn miner_rate(puzzle: Puzzle, threads: usize) -> f64 {
    let tried = Arc::new(AtomicU64::new(0));
    let work = Work { puzzle, difficulty: DIFFICULTY, max_solutions: 16, stop_when_full: false };
    let start = Instant::now();
    let _miner = Miner::start(work, threads, tried.clone(), |_| {});
    std::thread::sleep(Duration::from_secs(1));
    tried.load(Ordering::Relaxed) as f64 / start.elapsed().as_secs_f64()
}

fn main() {
    let identity = Identity { key: BlsKey([1; _]), peer_id: PeerId([2; _]), reward_to: Address([3; _]) };
    let puzzle = Puzzle::new(Hash::ZERO, 1, Hash::ZERO, &identity);

    // A digest and a nonce fit one block, which is the least that a whole hash can cost.
    let plain = best_rate(10_000, |nonces| {
        let mut input = [0; 40];
        for nonce in 0..nonces {
            input[32..].copy_from_slice(&nonce.to_le_bytes());
            black_box(blake3::hash(black_box(&input)));
        }
    });
    let report = |name: &str, rate: f64| println!("{name:<24}{:>7.1} M nonces/s {:>6.1}x", rate / 1e6, rate / plain);
    report("loop over blake3::hash", plain);
    report("scan, one core", best_rate(100_000, |nonces| drop(black_box(puzzle.scan(0..nonces, DIFFICULTY)))));
    report("miner, 1 thread", miner_rate(puzzle.clone(), 1));
    report("miner, 2 threads", miner_rate(puzzle, 2));
    println!("The miner yields to everything else, so its rows need an idle machine.");
}
