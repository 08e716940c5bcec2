//! A lookup that skipped blocks with a snapshot fetches them later.

use std::ops::RangeInclusive;

use sherd_consensus::Height;
use sherd_core::{Audit, AuditError, History, HistoryCursor, HistoryError, Message, Reply, Table, Write};
use sherd_simulator::calls::{Action, CALLERS, FIRST_CONTRACT};
use sherd_simulator::liars::SyncLiar;

use super::sync::lookup_outage;
use super::*;

fn audit(world: &World, host: HostId) -> Result<Audit, AuditError> {
    let (genesis, crypto) = (world.ledger().genesis().clone(), world.ledger().crypto().clone());
    sherd_core::audit(world.hosts()[host].archive(), genesis, Default::default(), crypto, |_, _| ())
}

fn first_gap(world: &World, host: HostId) -> Option<RangeInclusive<Height>> {
    let archive = world.hosts()[host].archive();
    archive.gaps(&archive.head().unwrap().unwrap()).unwrap().first()
}

fn history(world: &World, host: HostId, wallet: usize) -> History<'_> {
    let (archive, genesis) = (world.hosts()[host].archive(), world.ledger().genesis());
    History { archive, genesis, address: wallets::address(wallet) }
}

/// Starts a lookup whose next block nobody serves, and gives the heights that it then skips.
fn skip(world: &mut World, lookup: HostId) -> RangeInclusive<Height> {
    world.start(lookup);
    let first = world.node(lookup).ledger().height() + 1;
    let first_height = |world: &World| world.hosts()[lookup].visible().map_or(0, |chain| chain.first_height);
    wait(world, |world| first_height(world) > first);
    first..=first_height(world) - 1
}

#[test]
fn an_audit_names_the_blocks_that_a_lookup_skipped() {
    let (mut world, [_, behind]) = lookup_outage();
    let (first, last) = skip(&mut world, behind).into_inner();
    let refusal = audit(&world, behind).unwrap_err().to_string();
    assert!(first > 1 && refusal.contains(&format!("it lacks blocks {first} to {last},")), "{refusal}");

    // Format 1 kept no list of gaps.
    world.plant(behind, Write::Delete(Table::Meta, b"gaps".into()));
    assert_eq!(first_gap(&world, behind), Some(first..=last));
}

#[test]
fn a_lookup_fetches_what_it_skipped_across_restarts_and_past_a_forger() {
    let mut config = NetworkConfig::local(4, 1, 4);
    config.hosts.iter_mut().for_each(|host| host.keep_epochs = Some(1));
    let mut world = World::new(config);
    let [complete, behind, forger] = [(); 3].map(|()| world.add_host(HostSpec::lookup()));
    load(&mut world, 1_000);
    finish(&mut world);
    world.corrupt(forger, Box::new(SyncLiar::Forger));
    let mut gaps = Vec::new();
    for _ in 0..2 {
        world.kill(behind);
        for turn in 0..160 {
            let actions = Action::all(wallets::address(turn % 8), world.rng());
            world.call(turn % 4, CALLERS[turn % 4], FIRST_CONTRACT, &[actions[turn % actions.len()]]);
            world.pay(turn % 4, 2 * (turn % 4), 1);
            world.run_for(100);
        }
        world.cut(&[complete, forger], &[behind]);
        gaps.push(skip(&mut world, behind));
    }
    let named = gaps.iter().map(|gap| format!("{} to {}", gap.start(), gap.end())).collect::<Vec<_>>().join(" and ");
    assert_eq!(world.hosts()[behind].visible().unwrap().gaps.to_string(), format!("blocks {named}"));

    world.heal();
    world.cut(&[complete], &[behind]);
    let forgeries = |world: &World| world.node(behind).status().counters.forgeries;
    wait(&mut world, |world| forgeries(world) > 0);
    world.heal();
    wait(&mut world, |world| first_gap(world, behind).is_some_and(|gap| gap.start() > gaps[0].start()));
    world.cut_power(behind);
    world.start(behind);
    let height = world.ledger().height();
    assert!(world.run_until(4 * BOUND, |world| world.hosts()[behind].archive().history_end().unwrap() > height));
    finish(&mut world);

    assert_eq!(world.hosts()[behind].visible().unwrap().first_height, 0);
    let report = audit(&world, behind).unwrap();
    assert!(report.transfers > 500 && report.transfers_to_index == 0, "{report:?}");
    for wallet in 0..8 {
        let page = |host| history(&world, host, wallet).page(HistoryCursor::end_of(height), 1_000).unwrap();
        assert!(page(behind).0.len() > 40 && page(behind) == page(complete));
    }
    let logs =
        |host: HostId| world.hosts()[host].archive().log_blocks(&[FIRST_CONTRACT], &[], 0..=height, 999).unwrap();
    assert!(logs(behind).iter().any(|height| gaps[1].contains(height)));
}

#[test]
fn history_is_refused_until_a_block_has_its_bodies() {
    let mut world = seated(long_epoch(two_shards()));
    let lookup = world.add_host(HostSpec::lookup());
    finish(&mut world);
    intercept_if(&mut world, PacketAction::Drop, move |_, to, packet| {
        to == lookup && matches!(packet, Packet::Direct(Message::Reply(Reply::Batches(_))))
    });
    let id = wallets::transfer(0, 0).id();
    world.pay(0, 0, 1);
    wait(&mut world, |world| world.node(lookup).ledger().header().total_transfers == 1);
    world.run_for(3_000);
    let height = world.referee().location(&id).unwrap().height;
    let newest = |world: &World| history(world, lookup, 0).page(HistoryCursor::end_of(height), 1).map(|it| it.0[0].id);
    assert_eq!(newest(&world), Err(HistoryError::Unindexed(height)));
    world.heal();
    wait(&mut world, |world| newest(world) == Ok(Some(id)));
}
