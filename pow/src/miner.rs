//! Open-ended mining takes only the time that nothing else wants, and nothing ever waits for it.

use std::collections::BinaryHeap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use parking_lot::Mutex;

use crate::{Difficulty, Puzzle};

/// Nonces that a thread tries between looks at the stop flag: under a millisecond even without vector units.
const NONCES_PER_TURN: u64 = 4096;

const LOWEST_PRIORITY: i32 = 19;

/// What to mine, and how much of it is of use.
#[derive(Debug, Clone)]
pub struct Work {
    /// The puzzle to solve.
    pub puzzle: Puzzle,
    /// What counts as a solution.
    pub difficulty: Difficulty,
    /// A solution is reported only if it is among the best this many found so far.
    pub max_solutions: usize,
    /// Stop after `max_solutions` reports, rather than look for better ones. Such work keeps its priority.
    pub stop_when_full: bool,
}

/// Threads that mine until this is dropped.
///
/// Dropping does not wait for them, since a busy machine may not run them for a long time. So a solution that was
/// being reported at that moment can still arrive.
#[derive(Debug)]
#[must_use = "dropping a miner stops it"]
pub struct Miner {
    search: Arc<Search>,
}

impl Miner {
    /// Mines on `threads` threads, one at least. They add to `tried` as they go and pass solving nonces to `found`.
    pub fn start(
        work: Work,
        threads: usize,
        tried: Arc<AtomicU64>,
        found: impl Fn(u64) + Send + Sync + 'static,
    ) -> Miner {
        let search = Arc::new(Search {
            target: AtomicU64::new(work.difficulty.target()),
            stopped: AtomicBool::new(work.max_solutions == 0),
            next_nonce: AtomicU64::new(0),
            best_scores: Mutex::default(),
            tried,
            work,
        });
        let found = Arc::new(found);
        for _ in 0..threads.max(1) {
            let (search, found) = (search.clone(), found.clone());
            let mine = move || {
                // A search that ends at its first solutions is brief, and on a busy machine would never get to run.
                if !search.work.stop_when_full {
                    lower_thread_priority(LOWEST_PRIORITY);
                }
                search.run(&*found);
            };
            thread::Builder::new().name("miner".into()).spawn(mine).expect("the system can start a mining thread");
        }
        Miner { search }
    }
}

impl Drop for Miner {
    fn drop(&mut self) {
        self.search.stopped.store(true, Relaxed);
    }
}

/// What a miner's threads share.
#[derive(Debug)]
struct Search {
    work: Work,
    /// The worst score still worth a look. It falls once `best_scores` is full.
    target: AtomicU64,
    stopped: AtomicBool,
    next_nonce: AtomicU64,
    best_scores: Mutex<BinaryHeap<u64>>,
    tried: Arc<AtomicU64>,
}

impl Search {
    fn run(&self, found: &impl Fn(u64)) {
        while !self.stopped.load(Relaxed) {
            let first = self.next_nonce.fetch_add(NONCES_PER_TURN, Relaxed);
            let mut solutions =
                self.work.puzzle.scores_up_to(first..first + NONCES_PER_TURN, self.target.load(Relaxed));
            self.tried.fetch_add(NONCES_PER_TURN, Relaxed);
            // Best first, so that none is reported only to be displaced by the next.
            solutions.sort_unstable();
            solutions.into_iter().take_while(|&(score, _)| self.keep(score)).for_each(|(_, nonce)| found(nonce));
        }
    }

    /// Enters a score among the best, if it belongs there.
    fn keep(&self, score: u64) -> bool {
        let mut best = self.best_scores.lock();
        if self.stopped.load(Relaxed) || score > self.target.load(Relaxed) {
            return false;
        }
        best.push(score);
        if best.len() > self.work.max_solutions {
            best.pop();
        }
        if let Some(worst) = best.peek().filter(|_| best.len() == self.work.max_solutions) {
            self.target.store(worst.saturating_sub(1), Relaxed);
            self.stopped.fetch_or(self.work.stop_when_full, Relaxed);
        }
        true
    }
}

/// Makes the calling thread at least this nice, from 0 to 19. It never raises a priority.
///
/// This acts only on Linux. Elsewhere niceness belongs to the whole process, and voting would slow down too.
pub fn lower_thread_priority(niceness: i32) {
    use rustix::process::{getpriority_process, setpriority_process};

    if cfg!(target_os = "linux") && getpriority_process(None).is_ok_and(|current| current < niceness) {
        // Only a sandbox refuses this, and the thread's work is still worth doing there.
        let _ = setpriority_process(None, niceness);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::mpsc::{Receiver, channel};

    use super::*;
    use crate::puzzle::tests::puzzle;

    /// The receiver ends when every thread has.
    fn start(max_solutions: usize, stop_when_full: bool, threads: usize) -> (Miner, Receiver<u64>) {
        let work = Work { puzzle: puzzle(), difficulty: Difficulty(100), max_solutions, stop_when_full };
        let (sender, nonces) = channel();
        (Miner::start(work, threads, Arc::default(), move |nonce| sender.send(nonce).unwrap()), nonces)
    }

    #[test]
    fn a_full_miner_stops_with_exactly_that_many_distinct_solutions() {
        for wanted in [0, 1, 150] {
            let (miner, nonces) = start(wanted, true, 3);
            let nonces: Vec<_> = nonces.iter().collect();
            assert_eq!((nonces.len(), nonces.iter().collect::<BTreeSet<_>>().len()), (wanted, wanted));
            assert!(nonces.iter().all(|&nonce| Difficulty(100).admits(puzzle().score(nonce).unwrap())));
            assert!(nonces.iter().all(|&nonce| nonce < miner.search.tried.load(Relaxed)));
        }
    }

    #[test]
    fn later_solutions_are_reported_only_if_they_displace_one() {
        let (miner, nonces) = start(4, false, 1);
        let scores: Vec<_> = nonces.iter().take(12).map(|nonce| puzzle().score(nonce).unwrap()).collect();
        for (at, score) in scores.iter().enumerate() {
            assert!(scores[..at].iter().filter(|earlier| *earlier <= score).count() < 4);
        }
        drop(miner);
        nonces.iter().for_each(drop);
    }

    #[test]
    fn dropping_a_miner_ends_its_threads() {
        let (miner, nonces) = start(usize::MAX, false, 2);
        nonces.recv().unwrap();
        let search = miner.search.clone();
        drop(miner);
        let claimed = search.next_nonce.load(Relaxed);
        nonces.iter().for_each(drop);
        assert!(search.tried.load(Relaxed) <= claimed + 2 * NONCES_PER_TURN);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn only_threads_that_mine_without_end_lose_priority() {
        let niceness = || rustix::process::getpriority_process(None).unwrap();
        let before = niceness();
        for (stop_when_full, expected) in [(false, LOWEST_PRIORITY), (true, before.max(5))] {
            let (report, seen) = channel();
            let work = Work { puzzle: puzzle(), difficulty: Difficulty(1), max_solutions: 1, stop_when_full };
            let _miner = Miner::start(work, 1, Arc::default(), move |_| {
                lower_thread_priority(5);
                let _ = report.send(niceness());
            });
            assert_eq!((seen.recv().unwrap(), niceness()), (expected, before));
        }
    }
}
