//! S9: just over f weight of a small shard checks each large batch, and the rest rely on that.

use sherd_core::{Message, Sender};
use sherd_directory::{EndorsementPolicy, Profile};
use sherd_primitives::MemberIndex;
use sherd_shard::Batch;
use sherd_simulator::liars::{BatchServer, Mute, Voucher, forged_batch};
use sherd_simulator::wallets;

use super::*;

/// Enough that a voucher comes sooner than a check would end.
const LARGE: usize = 200;

fn one_shard(size: u32) -> NetworkConfig {
    long_epoch(NetworkConfig::local(4, 1, size))
}

/// Pays eight loads of `size`, one at a time, and returns how many signatures each member of the shard checked.
fn checks_of_members(world: &mut World, size: usize) -> Vec<usize> {
    let entry = add_lookup(world);
    for wallet in 0..8 {
        world.pay(entry, wallet, size);
        wait(world, |world| nonce(world, wallet) == size as u64);
    }
    finish(world);
    members(world, Group::Shard(0))
        .into_iter()
        .map(|host| world.node(host).status().counters.checked as usize)
        .collect()
}

#[test]
fn a_shard_of_four_checks_each_signature_twice_unless_batches_are_small_or_nobody_endorses() {
    let (endorsed, unendorsed) = (EndorsementPolicy::Directory, EndorsementPolicy::Shard);
    for (endorsement, size, times) in [(endorsed, LARGE, 2), (endorsed, 31, 4), (unendorsed, LARGE, 4)] {
        let mut world = seated(NetworkConfig { endorsement, ..one_shard(4) });
        assert_eq!(
            checks_of_members(&mut world, size).iter().sum::<usize>(),
            times * 8 * size,
            "{endorsement}, {size}"
        );
    }
}

#[test]
fn members_check_for_themselves_when_vouchers_are_silent() {
    let mut world = seated(one_shard(4));
    let liar = leader(&world, Group::Shard(0), 1);
    world.corrupt(liar, Box::new(Voucher::Silent));
    let checks: usize = checks_of_members(&mut world, LARGE).iter().sum();
    assert!(world.hosts()[liar].lies > 0 && checks > 2 * 8 * LARGE, "{checks}");
    assert_eq!(view_changes(&world), 0);
}

#[test]
fn a_member_checks_a_batch_that_nobody_vouches_for_or_proposes() {
    let mut world = seated(one_shard(4));
    let (hosts, shard) = (members(&world, Group::Shard(0)), world.ledger().committees().shards[0].id());
    let batch = Batch::pack(&(1..=LARGE as u64).map(|nonce| wallets::transfer(0, nonce)).collect::<Vec<_>>());
    let (relying, sender) = (world.hosts()[hosts[2]].identity.peer_id, Sender { committee: shard, member: 0 });
    world.dispatch(hosts[0], &[relying], Packet::Direct(Message::Batch(sender, batch)));
    let checked = [100, 400].map(|pause| {
        world.run_for(pause);
        world.node(hosts[2]).status().counters.checked as usize
    });
    assert_eq!(checked, [0, LARGE]);
}

/// Behind the liar's own large batches, a member's patience would outlast the view.
#[test]
fn a_silent_voucher_costs_the_leader_no_view_however_much_is_queued() {
    let mut world = seated(one_shard(4));
    let (hosts, next) = (members(&world, Group::Shard(0)), leader(&world, Group::Shard(0), 0));
    let (shard, entry) = (world.ledger().committees().shards[0].clone(), add_lookup(&mut world));
    let at = (hosts.iter().position(|&host| host == next).unwrap() + 1) % 4;
    let (liar, sender) = (hosts[at], Sender { committee: shard.id(), member: at as MemberIndex });
    let [voucher, relying] = [1, 2].map(|after| world.hosts()[hosts[(at + after) % 4]].identity.peer_id);
    world.corrupt(liar, Box::new(Mute));
    let unusable: Vec<_> = (1..=12_288).map(|nonce| wallets::transfer(1, nonce)).collect();
    let send_all = |world: &mut World, to| {
        for batch in Batch::split(&unusable).map(Batch::pack) {
            world.dispatch(liar, &[to], Packet::Direct(Message::Batch(sender, batch)));
        }
    };
    send_all(&mut world, relying);
    world.pay(entry, 0, LARGE);
    world.run_for(100);
    send_all(&mut world, voucher);
    wait(&mut world, |world| nonce(world, 0) == LARGE as u64);
    assert_eq!(view_changes(&world), 0);
    assert_eq!(world.node(hosts[(at + 2) % 4]).status().counters.checked as usize, LARGE);
}

#[test]
fn a_member_that_offers_a_forgery_is_asked_for_nothing_more() {
    let mut world = seated(one_shard(4));
    let (hosts, shard) = (members(&world, Group::Shard(0)), world.ledger().committees().shards[0].clone());
    let (liar, asker, sender) = (hosts[0], hosts[1], Sender { committee: shard.id(), member: 0 });
    let (batch, to) = (forged_batch(world.ledger(), 0, LARGE), [world.hosts()[asker].identity.peer_id]);
    world.corrupt(liar, Box::new(BatchServer(batch.clone())));
    for _ in 0..3 {
        world.dispatch(liar, &to, Packet::Direct(Message::Offer(sender, vec![batch.digest()])));
        world.run_for(1_000);
    }
    assert_eq!(world.node(asker).status().counters.checked as usize, LARGE);
}

/// Its endorsement says that it has checked every signature (V2).
#[test]
fn an_endorser_that_sits_in_the_shard_relies_on_nobody() {
    let mut config = NetworkConfig { profile: Profile::Open, ..one_shard(7) };
    config.hosts.truncate(9);
    let mut world = seated(config);
    let (directory, checks) = (members(&world, Group::Directory), checks_of_members(&mut world, LARGE));
    let (endorsers, others): (Vec<_>, Vec<_>) =
        members(&world, Group::Shard(0)).into_iter().zip(checks).partition(|(host, _)| directory.contains(host));
    assert!(!endorsers.is_empty() && endorsers.iter().all(|(_, checked)| *checked == 8 * LARGE), "{endorsers:?}");
    assert!(others.iter().any(|(_, checked)| *checked < 8 * LARGE), "{others:?}");
}

/// The `liars` members before the next leader send a forgery `to_all` or only to it. The first owns it, and the rest vouch.
///
/// Returns its owner, and how many honest members pooled it.
fn vouch_for_a_forgery(world: &mut World, liars: usize, to_all: bool) -> (HostId, usize) {
    let (hosts, next) = (members(world, Group::Shard(0)), leader(world, Group::Shard(0), 0));
    let (shard, at) =
        (world.ledger().committees().shards[0].clone(), hosts.iter().position(|&host| host == next).unwrap());
    let to: Vec<_> = shard.peers().filter(|peer| to_all || *peer == world.hosts()[next].identity.peer_id).collect();
    let (batch, first) = (forged_batch(world.ledger(), 0, LARGE), at + hosts.len() - liars);
    let digest = batch.digest();
    for place in first..first + liars {
        let (host, sender) = (
            hosts[place % hosts.len()],
            Sender { committee: shard.id(), member: (place % hosts.len()) as MemberIndex },
        );
        world.steal_key(host);
        if place == first {
            world.dispatch(host, &to, Packet::Direct(Message::Batch(sender, batch.clone())));
        }
        // Nobody counts twice.
        world.dispatch(host, &to, Packet::Direct(Message::Vouch(sender, vec![digest; 2])));
    }
    world.run_for(1_000);
    let has_it = |host: &&HostId| world.hosts()[**host].archive().batch(1, &digest).unwrap().is_some();
    (hosts[first % hosts.len()], hosts.iter().filter(|&&host| world.is_honest(host)).filter(has_it).count())
}

#[test]
fn a_forgery_that_no_more_than_f_vouch_for_is_pooled_by_nobody() {
    for (size, liars) in [(4, 1), (7, 1), (7, 2)] {
        let mut world = seated(one_shard(size));
        let (owner, pooled) = vouch_for_a_forgery(&mut world, liars, true);
        assert!(pooled == 0 && world.hosts()[owner].penalties > 0, "{liars} of {size}");
        load(&mut world, 500);
        finish(&mut world);
    }
}

/// The other honest member fetches what the first proposes, and finds it forged.
#[test]
fn more_than_f_vouchers_get_no_forgery_final_and_no_honest_member_blamed() {
    for to_all in [false, true] {
        let mut world = seated(one_shard(4));
        let (_, pooled) = vouch_for_a_forgery(&mut world, 2, to_all);
        assert!(pooled > 0);
        let entry = members(&world, Group::Directory)[0];
        (1..8).for_each(|wallet| world.pay(entry, wallet, 2));
        finish(&mut world);
        assert_eq!(nonce(&world, 0), 0);
    }
}
