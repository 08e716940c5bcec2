//! A genesis is checked before use, and its formats never change by accident.

use sherd_directory::*;
use sherd_pow::Difficulty;
use sherd_primitives::*;

use crate::harness::*;

/// If this fails, a hashed format has changed. U3: released chains must keep every hash.
#[test]
fn a_chain_under_the_first_rules_keeps_its_hashes() {
    let released = in_format(1, genesis(Profile::Local));
    let (first, later) = (Chain::new(released.clone()).ledger, Chain::sharded_from(released).ledger);
    let hashes = [first.genesis_hash(), first.hash(), first.header().state_root, later.hash()];
    assert_eq!(
        hashes.map(|hash| hash.to_string()),
        [
            "0x47927604e1c79b59768256e6c12815c167d5861a057ebb91fc017a97f4c5fc9e",
            "0x65fa3d8c44e9e72a18d760772b5533983ee26bfc7667eea964accf209e72c531",
            "0xed064f01d38debd73679f21a9a07bd729bed0f4681d00e73d57d6a1bd4290abe",
            "0x91dd15887262df0e3e72b450e0e52d6f3970b2cf36087228564c66c29d01ed16",
        ]
    );
}

#[test]
fn a_file_reads_back_however_an_editor_saved_it() {
    let genesis = genesis(Profile::Open);
    for text in [genesis.to_json(), format!("\u{feff}{}", genesis.to_json().replace('\n', "\r\n"))] {
        assert_eq!(Genesis::parse(&text, &**CRYPTO), Ok(genesis.clone()));
    }
}

#[test]
fn a_later_format_or_a_misspelt_field_is_named() {
    let error = |text: &str| Genesis::parse(text, &**CRYPTO).unwrap_err().to_string();
    assert!(error(r#"{"version": 3, "novelty": 1}"#).contains("format version 3"));
    let recovery = Recovery::parse(r#"{"version": 2, "novelty": 1}"#, Hash::ZERO, &**CRYPTO);
    assert!(recovery.unwrap_err().to_string().contains("it has format 2"));
    assert!(error(&genesis(Profile::Open).to_json().replace("max_shards", "max_shard")).contains("`max_shard`"));
}

#[test]
fn the_hash_covers_everything_but_the_bootnodes() {
    let hash_after = |edit: fn(&mut Genesis)| {
        let mut genesis = genesis(Profile::Open);
        edit(&mut genesis);
        genesis.hash()
    };
    let hashes = [
        hash_after(|_| {}),
        hash_after(|it| it.version += 1),
        hash_after(|it| it.profile = Profile::Local),
        hash_after(|it| it.created_ms += 1),
        hash_after(|it| it.transfers.chain_id += 1),
        hash_after(|it| it.timing.drawing_ms += 1),
        hash_after(|it| it.seating.max_shards += 1),
        hash_after(|it| it.open_seats = Some(5)),
        hash_after(|it| it.epoch_reward.0 += 1),
        hash_after(|it| it.founders[3].permanent = true),
        hash_after(|it| it.accounts[7].balance.0 += 1),
    ];
    assert_eq!(hashes.iter().collect::<FastSet<_>>().len(), hashes.len());
    assert_eq!(hash_after(|it| it.bootnodes.push("/ip4/127.0.0.1/tcp/1".into())), hashes[0]);
    assert_eq!(hash_after(|it| (it.open_seats, it.endorsement) = (Some(4), Some(Default::default()))), hashes[0]);
}

#[test]
fn each_unworkable_setting_is_refused_by_name() {
    let refused = |naming: &str, edit: fn(&mut Genesis)| {
        let mut genesis = genesis(Profile::Open);
        edit(&mut genesis);
        let error = genesis.validate(&**CRYPTO).unwrap_err().to_string();
        assert!(error.contains(naming), "{error}");
    };
    refused("chain id", |it| it.transfers.chain_id = 0);
    refused("chain id", |it| it.transfers.chain_id = 32_768);
    refused("created_ms", |it| it.created_ms = u64::MAX);
    refused("epoch_ms", |it| it.timing.epoch_ms = 0);
    refused("idle_block_ms", |it| it.timing.idle_block_ms = u64::MAX);
    refused("view_timeout_ms", |it| it.timing.view_timeout_ms = 0);
    refused("mining_ms", |it| it.timing.mining_ms = 999);
    refused("drawing_ms", |it| it.timing.drawing_ms = 0);
    refused("announced_ms", |it| it.timing.announced_ms = u64::MAX);
    refused("together", |it| it.timing.mining_ms = 10_500);
    refused("max_seats", |it| it.seating.max_seats = 8_193);
    refused("wanted_seats", |it| it.seating.wanted_seats = 17);
    refused("min_shard_size", |it| it.seating.min_shard_size = 0);
    refused("max_shards", |it| it.seating.max_shards = 0);
    refused("min_difficulty", |it| it.seating.min_difficulty = Difficulty(0));
    refused("first_difficulty", |it| it.seating.first_difficulty = Difficulty(15));
    refused("listed twice", |it| it.accounts.push(it.accounts[0]));
    refused("too large", |it| it.accounts[0].balance = Amount(u128::MAX));
    refused("too large", |it| it.epoch_reward = Amount(1 << 88));
    refused("gas price", |it| it.transfers.min_ethereum_price = Amount::coins(2));
    refused("founders' seats", |it| it.founders.clear());
    refused("founders' seats", |it| it.founders[0].seats = u32::MAX);
    refused("open_seats", |it| it.open_seats = Some(3));
    refused("open_seats", |it| it.open_seats = Some(2_001));
    refused("format 1", |it| (it.version, it.open_seats) = (1, Some(4)));
    refused("`binding`", |it| it.version = 1);
    refused("no seat", |it| it.founders[0].seats = 0);
    refused("listed twice", |it| it.founders.push(it.founders[0]));
    refused("possession", |it| it.founders[0].possession = it.founders[1].possession);
    refused("possession", |it| it.founders[0].identity.reward_to = Address([1; 20]));
}

#[test]
fn the_usual_timing_is_valid_for_any_length_of_epoch() {
    for profile in [Profile::Local, Profile::Open] {
        for epoch_ms in [2_000, 2_001, 9_999, 10_000, 60_000, 30 * 86_400_000] {
            let genesis = Genesis { timing: Timing::for_epoch(epoch_ms, profile), ..genesis(profile) };
            assert_eq!(genesis.validate(&**CRYPTO), Ok(()));
        }
    }
}
