//! E1 and E6, with real work: seats follow hash rate, and their number follows its target.

use sherd_directory::*;
use sherd_pow::Difficulty;
use sherd_primitives::*;

use crate::harness::*;

/// What all miners try in one window, before any jump or fall.
const NONCES: u64 = 120_000;

/// A network whose first target gives `wanted` seats for so many `nonces`.
fn network(variant: u64, wanted: u32, nonces: u64) -> Chain {
    let mut genesis = genesis(Profile::Open);
    genesis.created_ms += variant;
    genesis.founders = (0..MINER).map(|seed| founder(seed, 3)).collect();
    genesis.seating = Seating {
        min_shard_size: 10,
        max_shards: 8,
        wanted_seats: wanted,
        max_seats: 2 * wanted,
        first_difficulty: Difficulty(nonces / u64::from(wanted)),
        min_difficulty: Difficulty(1),
    };
    Chain::new(genesis)
}

/// Runs an epoch in which each identity tries so many nonces, and returns the solutions that won seats.
fn mine_epoch(chain: &mut Chain, miners: &[(Identity, u64)]) -> Solutions {
    chain.wait_for(EpochPhase::Mining);
    let challenge = chain.ledger.challenge().unwrap();
    let (mut claims, mut recorded) = (Vec::new(), Solutions::default());
    for &(identity, nonces) in miners {
        for nonces in challenge.puzzle(&identity).scan(0..nonces, challenge.difficulty).chunks(Claim::MAX_NONCES) {
            let claim = unsigned_claim(challenge.epoch, identity, nonces.to_vec());
            let solutions = challenge.check_work(&claim).unwrap();
            if chain.ledger.epoch_state().record(chain.ledger.settings(), &mut recorded, &solutions) {
                claims.push(claim);
            }
        }
    }
    claims.chunks(FinalBody::MAX_CLAIMS).for_each(|claims| chain.record(claims.to_vec()).unwrap());
    assert_eq!(chain.ledger.epoch_state().solutions, recorded);
    chain.finish_epoch();
    recorded
}

#[test]
fn a_quarter_of_the_hash_rate_wins_a_quarter_of_the_seats_with_one_key_or_a_hundred() {
    for keys in [1, 100] {
        let ours: Vec<_> = (100..100 + keys).map(|seed| (identity(seed), NONCES / 4 / u64::from(keys))).collect();
        let others = (10..19).map(|seed| (identity(seed), NONCES * 3 / 4 / 9));
        let miners: Vec<_> = ours.iter().copied().chain(others).collect();
        let is_ours = |identity: &Identity| ours.iter().any(|(own, _)| own == identity);
        let mut chain = network(0, 100, NONCES);
        let (mut won, mut seated, mut directory) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..200 {
            won.extend(mine_epoch(&mut chain, &miners).as_slice().iter().map(|winner| is_ours(&winner.identity)));
            for member in chain.ledger.committees().all().flat_map(|committee| committee.members()) {
                seated.extend(std::iter::repeat_n(is_ours(&member.identity), member.seats as usize));
            }
            directory.extend(chain.ledger.epoch_state().roster.directory.iter().map(|seat| is_ours(&seat.identity)));
        }
        let percent = |seats: &[bool]| 100.0 * seats.iter().filter(|&&ours| ours).count() as f64 / seats.len() as f64;
        let [won, seated, directory] = [&won, &seated, &directory].map(|seats| percent(seats));
        println!("{keys} keys: {won:.2}% of seats won, {seated:.2}% of seats held, {directory:.2}% of the directory");
        assert!((won - 25.0).abs() <= 3.0 && (seated - 25.0).abs() <= 3.0);
    }
}

#[test]
fn the_seat_count_is_near_its_target_in_the_third_epoch_after_a_hundredfold_change() {
    const WANTED: usize = 400;
    for (change, before, after) in [("jump", NONCES / 4, 25 * NONCES), ("fall", 25 * NONCES, NONCES / 4)] {
        for variant in 0..3 {
            let mut chain = network(variant, WANTED as u32, before);
            let counts = [before, after, after, after].map(|nonces| {
                let miners: Vec<_> = (10..20).map(|seed| (identity(seed), nonces / 10)).collect();
                mine_epoch(&mut chain, &miners).as_slice().len()
            });
            println!("{change}: {counts:?} seats, wanting {WANTED}");
            // Chance alone moves the count by some 8%.
            assert!(counts[3].abs_diff(WANTED) <= WANTED / 5, "{change}: {counts:?}");
        }
    }
}
