//! X1 to X7: calls give what one serial run gives, whoever lies and whatever they declare.

use std::sync::Arc;

use rand::SeedableRng;
use sherd_contracts::{Leaves, Outcome};
use sherd_core::{Gossip, Message};
use sherd_directory::{BlockError, EndorsementPolicy};
use sherd_primitives::{Address, Amount, Call, NoRoute, RulesVersion, Transfer};
use sherd_shard::{Rejection, VerifiedMicroblock};
use sherd_simulator::calls::{Action, CALLERS, FIRST_CONTRACT};
use sherd_simulator::liars::{Attack, BadLeader, ChangesForger, Flaw, ResultForger, attack_shard};
use sherd_simulator::{HostSpec, Rng};

use crate::*;

fn signed(action: Action, wallet: usize, nonce: u64, contract: Address) -> Transfer {
    wallets::sign(wallet, &action.call(wallet, nonce, contract))
}

/// Counts that each declare all the gas that a call may, and use little of it, at `times` the lowest price.
fn greedy(wallet: usize, count: u64, times: u64) -> Vec<Transfer> {
    let (gas_limit, gas_price) = (Call::MAX_GAS, wallets::RULES.min_ethereum_price.checked_mul(times).unwrap());
    let call = |nonce| Call { gas_limit, gas_price, ..Action::Count.call(wallet, nonce, FIRST_CONTRACT) };
    (0..count).map(|nonce| wallets::sign(wallet, &call(nonce))).collect()
}

/// Every 100 ms, the next caller makes the next kind of call through the next honest host, and a wallet pays.
fn call_load(world: &mut World, duration: Millis) {
    for _ in 0..duration / 100 {
        let turn = world.now() as usize / 100;
        let hosts: Vec<_> = (0..world.hosts().len()).filter(|&host| world.is_honest(host)).collect();
        let actions = Action::all(wallets::address(turn % wallets::PAYEES), world.rng());
        let contract = world.referee().deployed().first().copied().unwrap_or(FIRST_CONTRACT);
        world.call(hosts[turn % hosts.len()], CALLERS[turn % 4], contract, &[actions[turn % actions.len()]]);
        load(world, 100);
    }
}

fn audit(world: &World, host: HostId) -> Result<(), sherd_core::AuditError> {
    let (genesis, crypto) = (world.ledger().genesis().clone(), world.ledger().crypto().clone());
    let archive = world.hosts()[host].archive();
    sherd_core::audit(archive, genesis, Default::default(), crypto, |_, _| ()).map(drop)
}

fn blocks_with_calls(world: &World) -> impl Iterator<Item = &sherd_directory::FinalBlock> {
    world.referee().blocks().iter().filter(|block| block.header.calls.is_some())
}

/// The referee would pass calls that all fail alike, so this shows that each does what its name says.
#[test]
fn a_deployment_and_every_kind_of_call_sent_with_it_end_as_they_should() {
    let mut world = seated(long_epoch(two_shards()));
    let (entry, contract) = (world.add_host(HostSpec::default()), wallets::address(1).created_with(0));
    finish(&mut world);
    let (payee, mut rng) = (Address([0xee; 20]), Rng::seed_from_u64(0));
    let mut actions = Action::all(payee, &mut rng).to_vec();
    actions.push(Action::ReadBlock(1));
    world.call(entry, 1, contract, &actions);
    finish(&mut world);
    world.call(entry, 1, contract, &[Action::Send(21_000)]);
    finish(&mut world);

    let receipt = |action, nonce| world.hosts()[entry].receipt(&signed(action, 1, nonce, contract).id());
    assert!(matches!(receipt(Action::Send(21_000), 15).unwrap().outcome, Outcome::Failed(_)));
    for (nonce, action) in (0..).zip(actions) {
        match (action, receipt(action, nonce).map(|receipt| receipt.outcome)) {
            // X2: it counts as having come before the code.
            (Action::Send(21_000), outcome) => assert_eq!(outcome, None),
            (Action::Revert, outcome) => assert!(matches!(outcome, Some(Outcome::Reverted(_)))),
            (Action::Loop, outcome) => assert!(matches!(outcome, Some(Outcome::Failed(why)) if why.contains("gas"))),
            (_, outcome) => assert_eq!(outcome, Some(Outcome::Succeeded), "{action:?}"),
        }
    }
    assert_eq!(world.ledger().account(&payee).balance, Amount::coins(4));
    assert!(world.ledger().state().contract(&contract.created_with(3)).is_some());
    assert_eq!(receipt(Action::BURN, 10).unwrap().moves.last().unwrap().to, None);
}

#[test]
fn calls_cross_an_upgrade_and_hand_overs_reach_a_snapshot_and_pass_the_audit() {
    let mut config = NetworkConfig { first_rules: RulesVersion::V1, encode: true, ..two_shards() };
    config.hosts.iter_mut().for_each(|host| host.keep_epochs = Some(1));
    let mut world = World::new(config);
    let lookup = world.add_host(HostSpec::lookup());
    world.run_for(100);
    world.call(0, 1, FIRST_CONTRACT, &[Action::Deploy]);
    world.run_for(100);
    assert!(matches!(world.referee().refusals(), [(_, Rejection::NoRoute(NoRoute::NoContracts))]));
    call_load(&mut world, 14_000);
    finish(&mut world);
    assert!(world.ledger().epoch() > 3 && blocks_with_calls(&world).count() > 50);

    world.kill(lookup);
    let joiner = world.add_host(HostSpec::default());
    finish(&mut world);
    assert!(world.hosts()[joiner].visible().unwrap().first_height > 0, "it took a snapshot");
    // As their entry node it runs these, on the code and storage that it downloaded.
    let contract = world.referee().deployed()[0];
    world.start(lookup);
    world.call(joiner, 3, contract, &[Action::Count, Action::ReadBlock(20)]);
    finish(&mut world);
    let height = world.ledger().height();
    wait(&mut world, |world| world.hosts()[lookup].visible().unwrap().indexed_height >= height);
    assert_eq!(audit(&world, lookup), Ok(()));
}

#[test]
fn no_call_runs_for_another_range_or_unpaid_or_on_an_old_base_even_with_no_endorsers() {
    for attack in [Attack::CallForAnotherRange, Attack::UnpaidCall, Attack::OldBase] {
        let mut world = seated(NetworkConfig { endorsement: EndorsementPolicy::Shard, ..long_epoch(two_shards()) });
        let forged = attack_shard(&mut world, 0, attack).unwrap();
        world.run_for(1_000);
        finish(&mut world);
        let mut merged = world.referee().blocks().iter().flat_map(|block| &block.body.microblocks);
        assert!(merged.all(|microblock| microblock.hash != forged), "{attack:?}");
    }
}

#[test]
fn a_shard_never_certifies_a_falling_base() {
    let mut world = seated(long_epoch(two_shards()));
    let liar = members(&world, Group::Shard(0))[0];
    world.corrupt(liar, Box::new(BadLeader(Flaw::FallingBase)));
    let backed = record(&mut world, {
        let lies = Record::<sherd_primitives::Hash>::default();
        move |from, _, packet| match (packet, packet.pbft()?) {
            (Packet::Direct(Message::Shard(..)), PbftMessage::Proposal(ballot)) if from == liar => {
                lies.borrow_mut().push(ballot.block);
                None
            }
            (_, PbftMessage::Vote(ballot)) => lies.borrow().contains(&ballot.block).then_some(from),
            _ => None,
        }
    });
    call_load(&mut world, 3_000);
    finish(&mut world);
    assert!(world.hosts()[liar].lies > 0);
    assert_eq!(backed.borrow().len(), 0, "members voted for it");
}

#[test]
fn a_leader_that_misstates_its_calls_gets_no_such_block_through() {
    for forger in ResultForger::ALL {
        let mut world = seated(long_epoch(two_shards()));
        let liar = members(&world, Group::Directory)[0];
        world.corrupt(liar, Box::new(forger));
        call_load(&mut world, 3_000);
        finish(&mut world);
        assert!(world.hosts()[liar].lies > 0 && blocks_with_calls(&world).count() > 5, "{forger:?}");
        assert!(blocks_with_calls(&world).all(|block| block.header.origin.proposer != 0), "{forger:?}");
    }
}

#[test]
fn a_relayer_that_strips_or_doctors_changes_is_blamed() {
    for forger in [ChangesForger::Strips, ChangesForger::Doctors] {
        let mut world = seated(long_epoch(two_shards()));
        let (liar, victim) = (world.add_host(HostSpec::default()), members(&world, Group::Shard(0))[0]);
        finish(&mut world);
        world.corrupt(liar, Box::new(forger));
        intercept_if(&mut world, PacketAction::Delay(30), move |from, to, packet| {
            to == victim && from != liar && matches!(packet, Packet::Gossip(Gossip::Block(..)))
        });
        call_load(&mut world, 1_000);
        finish(&mut world);
        assert!(world.hosts()[liar].penalties > 0, "{forger:?}");
    }
}

/// Only a captured directory certifies such changes, so they are given to the ledger directly.
#[test]
fn changes_that_mint_or_replace_code_are_refused_by_a_node_that_runs_nothing() {
    let mut world = seated(long_epoch(two_shards()));
    let mut ledger = world.ledger().clone();
    world.call(0, 1, FIRST_CONTRACT, &[Action::Deploy]);
    finish(&mut world);
    let last = blocks_with_calls(&world).next().unwrap().header.height;
    for height in ledger.height() + 1..=last {
        let full = world.hosts()[0].archive().full_block(height).unwrap().unwrap();
        let (block, merged) = (&full.block.block, full.microblocks.into_iter().map(VerifiedMicroblock::trusted));
        let merged: Vec<_> = merged.collect();
        let ran = ledger.replay(block, merged.clone()).unwrap();
        let verdict = |edit: fn(&mut Leaves)| {
            let mut changes = Leaves::clone(&ran.calls.changes);
            edit(&mut changes);
            ledger.follow(block, merged.clone(), Some(Arc::new(changes))).map(|it| it.ledger.hash())
        };
        if height == last {
            let malformed = Err(BlockError::Broken("its calls' changes are malformed"));
            assert_eq!(verdict(|_| ()), Ok(ran.ledger.hash()));
            assert_eq!(
                verdict(|changes| changes.accounts[0].1.balance.0 += Amount::coins(2).0),
                Err(BlockError::Broken("its calls mint coins"))
            );
            assert_eq!(verdict(|changes| changes.accounts.push(changes.accounts[0])), malformed);
            assert_eq!(verdict(|changes| changes.contracts[0].0 = FIRST_CONTRACT), malformed);
            assert_eq!(verdict(|changes| changes.contracts[0].1.since -= 1), malformed);
        }
        ledger = ran.ledger;
    }
}

#[test]
fn blocks_of_calls_that_take_two_view_timeouts_cause_no_view_change() {
    let mut world = seated(long_epoch(NetworkConfig::local(4, 1, 4)));
    let entry = members(&world, Group::Shard(0))[0];
    world.submit(entry, greedy(1, 400, 1));
    wait(&mut world, |world| nonce(world, 1) > 0);
    let (height, timeout) = (world.ledger().height(), world.ledger().timing().view_timeout_ms);
    for host in members(&world, Group::Directory) {
        world.spec_mut(host).costs.execute = 2 * timeout * 1_000;
    }
    wait(&mut world, |world| world.ledger().height() >= height + 6);
    assert!(nonce(&world, 1) < 400, "calls were waiting throughout");
    assert!(world.referee().blocks().iter().all(|block| block.header.origin.view == 0));
    assert!(world.referee().failures().is_empty());
}

#[test]
fn calls_that_declare_much_and_use_little_starve_neither_calls_nor_plain_transfers() {
    let mut world = seated(long_epoch(NetworkConfig { wallets: 24, ..NetworkConfig::local(4, 1, 4) }));
    let entry = world.add_host(HostSpec::default());
    finish(&mut world);
    // One entry node's window holds only four microblocks of them, so they come through all eight.
    let flooders = || (9..24).step_by(2);
    let flooded = |world: &World| flooders().map(|wallet| nonce(world, wallet)).sum::<u64>();
    flooders().enumerate().for_each(|(host, wallet)| world.submit(host, greedy(wallet, 256, 4)));
    wait(&mut world, |world| flooded(world) > 32);
    let before = flooded(&world);
    world.call(entry, 3, FIRST_CONTRACT, &[Action::Count; 10]);
    world.submit(entry, greedy(5, 1, 1));
    world.pay(0, 2, 10);
    wait(&mut world, |world| nonce(world, 2) == 10 && nonce(world, 3) == 10);
    assert!(flooded(&world) - before <= 256, "they waited for {} of 512 in flight", flooded(&world) - before);
    // It is as greedy as the flood and pays less, so only its age gets it in.
    wait(&mut world, |world| nonce(world, 5) == 1);
    assert!(flooded(&world) < 1_500, "it waited for {} of 2,048", flooded(&world));
    finish(&mut world);
}

#[test]
fn a_node_that_is_sent_a_call_while_it_applies_that_call_has_its_receipt() {
    let mut world = seated(long_epoch(two_shards()));
    let follower = world.add_host(HostSpec::default());
    finish(&mut world);
    world.spec_mut(follower).costs.execute = 150_000;
    let call = signed(Action::Count, 1, 0, FIRST_CONTRACT);
    world.submit(0, vec![call.clone()]);
    wait(&mut world, |world| nonce(world, 1) == 1);
    let height = world.ledger().height();
    wait(&mut world, |world| world.node(follower).ledger().height() + 1 == height);
    world.run_for(30);
    world.submit(follower, vec![call.clone()]);
    finish(&mut world);
    assert!(world.hosts()[follower].receipt(&call.id()).is_some());
}
