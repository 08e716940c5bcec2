//! Shards that go dark, lie or are captured.

use sherd_core::{Message, Request};
use sherd_directory::EndorsementPolicy;
use sherd_primitives::Amount;
use sherd_simulator::liars::{Attack, Censor, TransferForger, Withholder, attack_shard};

use super::*;

/// The referee matches every debit with its credit.
#[test]
fn other_shards_carry_on_while_one_is_dark() {
    let mut world = seated(long_epoch(two_shards()));
    let entry = members(&world, Group::Directory)[0];
    let is_microblock = |packet: &Packet| packet.microblock().is_some();
    intercept_if(&mut world, PacketAction::Delay(500), move |from, _, packet| from % 2 == 0 && is_microblock(packet));
    intercept_if(&mut world, PacketAction::Repeat(700), |_, _, packet| matches!(packet, Packet::Direct(_)));
    for dark in [0, 1] {
        let [stuck, flowing] = [dark, 1 - dark].map(|shard| wallets_of(shard).next().unwrap());
        let (before, height) = ([stuck, flowing].map(|wallet| nonce(&world, wallet)), world.ledger().height());
        members(&world, Group::Shard(dark)).into_iter().for_each(|host| world.cut_power(host));
        // Twelve transfers pay all twelve payees, in both shards.
        [stuck, flowing].into_iter().for_each(|wallet| world.pay(entry, wallet, 12));
        wait(&mut world, |world| nonce(world, flowing) == before[1] + 12 && world.ledger().height() > height + 4);
        assert_eq!(nonce(&world, stuck), before[0]);
        members(&world, Group::Shard(dark)).into_iter().for_each(|host| world.start(host));
        finish(&mut world);
    }
    assert_eq!((world.ledger().epoch(), world.ledger().header().total_transfers), (1, 48));
}

#[test]
fn a_captured_shard_can_neither_mint_nor_debit_another_range() {
    for attack in Attack::ALL {
        let mut world = seated(long_epoch(two_shards()));
        let forged = attack_shard(&mut world, 0, attack).unwrap();
        load(&mut world, 1_000);
        finish(&mut world);
        let mut merged = world.referee().blocks().iter().flat_map(|block| &block.body.microblocks);
        assert!(merged.all(|microblock| microblock.hash != forged), "{attack:?}");
        assert_eq!(world.ledger().account(&Attack::BENEFICIARY).balance, Amount::ZERO);
    }
}

#[test]
fn censors_withholders_and_forgers_only_delay() {
    let mut world = seated(long_epoch(NetworkConfig::local(4, 1, 10)));
    let shard = members(&world, Group::Shard(0));
    world.corrupt(shard[0], Box::new(Censor));
    world.corrupt(shard[1], Box::new(Withholder));
    world.corrupt(shard[2], Box::new(TransferForger));
    load(&mut world, 4_000);
    finish(&mut world);
    assert!(world.ledger().header().total_transfers > 50 && world.hosts()[shard[2]].penalties > 0);
}

/// A captured shard can fill every reply by height with rivals of the microblock that a proposal names.
#[test]
fn voters_fetch_what_a_proposal_names_by_id() {
    let mut world = seated(long_epoch(NetworkConfig { endorsement: EndorsementPolicy::Shard, ..two_shards() }));
    let unaware = members(&world, Group::Directory)[..2].to_vec();
    let entry = unaware[0];
    intercept_if(&mut world, PacketAction::Drop, move |_, to, packet| match packet.microblock() {
        Some(_) => unaware.contains(&to),
        None => matches!(packet, Packet::Direct(Message::Request(Request::Microblocks { .. }))),
    });
    world.pay(entry, 0, 3);
    finish(&mut world);
    assert!(world.ledger().committees().all().all(|committee| committee.id().term == 0));
}
