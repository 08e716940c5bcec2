//! The state tree's cost per changed account, its memory, and the time to build it.
//!
//! The argument is the tree's size: `cargo bench -p sherd-directory --bench state -- 5000000`.

use std::convert::Infallible;
use std::hint::black_box;
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sherd_directory::StateTree;
use sherd_primitives::{Account, Address, Amount};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn address(number: u64) -> Address {
    let mut bytes = [0; 20];
    bytes[..8].copy_from_slice(&number.to_le_bytes());
    Address(bytes)
}

fn credit(tree: &StateTree, accounts: &[(Address, ())]) -> StateTree {
    let credited = |(): &(), account: Account| Account { balance: Amount(account.balance.0 + 1), ..account };
    let Ok((tree, _)) = tree.update(accounts, |change, account| Ok::<_, Infallible>(credited(change, account)));
    tree
}

fn timed<T>(run: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (run(), start.elapsed())
}

/// Resident memory, where the system tells it.
fn resident_bytes() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<usize>().ok()? * 1024)
}

/// Applies blocks of `new` and `old` accounts. Prints the cost of a change, dropping the last version included.
fn apply_blocks(tree: &mut StateTree, rng: &mut ChaCha8Rng, blocks: usize, new: u64, old: u64) {
    let costs = (0..blocks).map(|_| {
        let len = tree.len() as u64;
        let numbers = (len..len + new).chain((0..old).map(|_| rng.random_range(0..len)));
        let changes: Vec<_> = numbers.map(|number| (address(number), ())).collect();
        let ((), time) = timed(|| {
            *tree = credit(tree, &changes);
            black_box(tree.root());
        });
        time / changes.len() as u32
    });
    let mut costs: Vec<_> = costs.collect();
    costs.sort_unstable();
    println!("  {new} new and {old} existing: median {:.2?} an account, best {:.2?}", costs[blocks / 2], costs[0]);
}

fn main() {
    let size: u64 = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(1_000_000);
    println!("{size} accounts");
    // Grown block by block as in a node, so that the memory figure includes what the allocator holds back.
    let mut tree = StateTree::default();
    let numbers: Vec<_> = (0..size).map(|number| (address(number), ())).collect();
    let before = resident_bytes();
    for block in numbers.chunks(5000) {
        tree = credit(&tree, block);
    }
    if let Some((before, after)) = before.zip(resident_bytes()) {
        println!("  memory: {} bytes an account", after.saturating_sub(before) / tree.len());
    }

    let accounts =
        numbers.into_iter().map(|(address, ())| (address, Account { balance: Amount(1), nonce: 0 })).collect();
    let (built, time) = timed(|| StateTree::from_accounts(accounts));
    assert_eq!(built.root(), tree.root());
    drop(built);
    println!("  from_accounts: {time:.2?}");

    let mut rng = ChaCha8Rng::seed_from_u64(size);
    apply_blocks(&mut tree, &mut rng, 2001, 1, 1);
    apply_blocks(&mut tree, &mut rng, 21, 3000, 2000);
    // Large enough to be shared among the cores. RAYON_NUM_THREADS=1 shows what that gains.
    apply_blocks(&mut tree, &mut rng, 5, 0, 100_000);
}
