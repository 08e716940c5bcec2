//! E5 and E8: the rules of the draw, over seeded runs of epochs.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sherd_directory::*;
use sherd_primitives::*;

use crate::harness::*;

struct Draw {
    seating: Seating,
    before: Roster,
    winners: Vec<Solution>,
    silent: Vec<BlsKey>,
    after: Roster,
}

impl Draw {
    fn entrants(&self) -> impl Iterator<Item = &DirectorySeat> {
        self.after.directory.iter().filter(|seat| seat.since == self.after.epoch)
    }

    fn is_silent(&self, seat: &DirectorySeat) -> bool {
        self.silent.contains(&seat.identity.key)
    }

    /// The old directory's seats that left, and those that stayed.
    fn leavers_and_stayers(&self) -> (Vec<DirectorySeat>, Vec<DirectorySeat>) {
        let name = |seat: &DirectorySeat| (seat.identity.key, seat.since, seat.permanent);
        let mut remaining: Vec<_> = self.after.directory.iter().map(name).collect();
        self.before.directory.iter().partition(|seat| {
            remaining.iter().position(|other| *other == name(seat)).map(|at| remaining.remove(at)).is_none()
        })
    }
}

/// Stands in for a key, which the draw never checks, at one of several addresses.
fn fake_identity(key: u8, address: u8) -> Identity {
    Identity { key: BlsKey([key; 96]), peer_id: PeerId([address; 32]), reward_to: Address([address; 20]) }
}

fn for_many_draws(check: impl Fn(&Draw)) {
    for seed in 0..100 {
        println!("seed {seed}");
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let (keys, size) = (rng.random_range(1..60), rng.random_range(1..40));
        let seating = Seating {
            min_shard_size: rng.random_range(1..12),
            max_shards: rng.random_range(1..8),
            ..genesis(Profile::Open).seating
        };
        let seat = |key| DirectorySeat { identity: fake_identity(key, 0), since: 0, permanent: rng.random_bool(0.3) };
        let mut before = Roster { epoch: 0, directory: (0..size).map(seat).collect(), shards: Vec::new() };
        let open_seats = before.directory.iter().filter(|seat| !seat.permanent).count() as u32;
        let settings = Settings { seating, open_seats, ..genesis(Profile::Open).settings() };
        for _ in 0..20 {
            let scores = 0..rng.random_range(0..60);
            let win =
                |score| Solution { score, nonce: 0, identity: fake_identity(rng.random_range(0..keys), rng.random()) };
            let winners: Vec<_> = scores.map(win).collect();
            let silent: Vec<_> =
                (0..60).filter(|_| rng.random_bool(0.1)).map(|key| fake_identity(key, 0).key).collect();
            let attendance = |key: &BlsKey| if silent.contains(key) { Attendance::Silent } else { Attendance::Present };
            let after = before.draw(&settings, &winners, Hash(rng.random()), attendance);
            check(&Draw { seating, before, winners, silent, after: after.clone() });
            before = after;
        }
    }
}

#[test]
fn the_directory_keeps_its_size_and_a_sixth_of_it_changes_at_most() {
    for_many_draws(|draw| {
        let (size, entrants) = (draw.before.directory.len(), draw.entrants().count());
        assert_eq!(draw.after.directory.len(), size);
        assert!(entrants <= (size / 6).max(1));
        let has_vacancy = draw.before.directory.iter().any(|seat| !seat.permanent);
        let seated = |key| draw.before.directory.iter().any(|seat| seat.identity.key == key);
        if let Some(best) = draw.winners.first().filter(|best| has_vacancy && !seated(best.identity.key)) {
            assert_eq!(draw.entrants().next().map(|seat| seat.identity), Some(best.identity));
        }
    });
}

#[test]
fn no_key_comes_to_hold_more_than_f_directory_seats() {
    for_many_draws(|draw| {
        let cap = Committee::tolerance_of(draw.after.directory.len() as u64).max(1);
        assert!(draw.after.directory_members().iter().all(|member| u64::from(member.seats) <= cap));
    });
}

#[test]
fn silent_seats_leave_first_then_the_oldest_and_permanent_ones_never() {
    for_many_draws(|draw| {
        let (leavers, stayers) = draw.leavers_and_stayers();
        let turn = |seat: &DirectorySeat| (!draw.is_silent(seat), seat.since);
        for leaver in leavers {
            assert!(!leaver.permanent);
            assert!(stayers.iter().all(|stayer| stayer.permanent || turn(&leaver) <= turn(stayer)));
        }
    });
}

#[test]
fn the_other_winners_and_the_leavers_that_took_part_fill_even_shards() {
    for_many_draws(|draw| {
        let mut owed = BTreeMap::<_, i64>::new();
        let mut owe = |key, seats| *owed.entry(key).or_default() += seats;
        draw.winners.iter().for_each(|winner| owe(winner.identity.key, 1));
        draw.entrants().for_each(|seat| owe(seat.identity.key, -1));
        draw.leavers_and_stayers().0.iter().for_each(|seat| owe(seat.identity.key, (!draw.is_silent(seat)).into()));

        let (ring, least) = (owed.values().sum::<i64>() as u32, draw.seating.min_shard_size);
        let shards = &draw.after.shards;
        assert_eq!(shards.len() as u32, (ring / least).min(draw.seating.max_shards.into()));
        for shard in shards {
            let size: u32 = shard.iter().map(|member| member.seats).sum();
            assert!(size >= least && (0..=1).contains(&(size - ring / shards.len() as u32)));
            assert_eq!(shard.iter().map(|member| member.identity.key).collect::<FastSet<_>>().len(), shard.len());
            shard.iter().for_each(|member| *owed.entry(member.identity.key).or_default() -= i64::from(member.seats));
        }
        assert!(shards.is_empty() || owed.values().all(|&seats| seats == 0));
    });
}

#[test]
fn a_keys_best_solution_fixes_its_identity_in_every_seat() {
    for_many_draws(|draw| {
        let in_shards = draw.after.shards.iter().flatten().map(|member| member.identity);
        for identity in draw.after.directory.iter().map(|seat| seat.identity).chain(in_shards) {
            let best = draw.winners.iter().find(|winner| winner.identity.key == identity.key);
            assert!(best.is_none_or(|best| best.identity == identity));
        }
    });
}

#[test]
fn the_beacon_alone_decides_which_shard_a_winner_gets() {
    let genesis = genesis(Profile::Open);
    let winners: Vec<_> =
        (0..8).map(|key| Solution { score: key.into(), nonce: 0, identity: fake_identity(key, 0) }).collect();
    let in_shard_0 = |beacon: &u32| {
        let roster = Roster::founding(&genesis)
            .draw(&genesis.settings(), &winners, Hash::of("test", beacon), |_| Attendance::Present);
        roster.shards[0].iter().any(|member| member.identity == winners[1].identity)
    };
    assert!((450..550).contains(&(0..1_000).filter(in_shard_0).count()));
}

#[test]
fn a_member_that_the_chain_never_showed_is_the_one_replaced() {
    let mut chain = Chain { absent: vec![2], ..Chain::new(genesis(Profile::Open)) };
    chain.wait(1);
    chain.record(vec![chain.claim(MINER, 4)]).unwrap();
    chain.finish_epoch();
    let roster = &chain.ledger.epoch_state().roster;
    assert!(roster.directory.iter().map(|seat| seat.identity).eq([0, 1, 3, MINER].map(identity)));
    assert_eq!(roster.shards, [[Member { identity: identity(MINER), seats: 3 }]]);
}
