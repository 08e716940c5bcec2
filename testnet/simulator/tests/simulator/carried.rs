//! F8: small microblocks travel with the final block that merges them.

use sherd_core::{Gossip, Message, Request};
use sherd_directory::{EndorsementPolicy, FinalBody};
use sherd_simulator::calls::{Action, CALLERS, FIRST_CONTRACT};
use sherd_simulator::liars::{CarriedForger, CarryingLeader, Miscarriage};

use super::*;

/// One shard, whose microblocks are small up to [`FinalBody::MAX_CARRIED_BYTES`], and a lookup.
fn one_shard() -> (World, HostId) {
    let mut world =
        seated(long_epoch(NetworkConfig { endorsement: EndorsementPolicy::Shard, ..NetworkConfig::local(4, 1, 4) }));
    let lookup = add_lookup(&mut world);
    wait_for_block(&mut world);
    (world, lookup)
}

/// Has the shard make a microblock of so many calls of 60,000 bytes for each of `sizes`, while the directory is frozen.
fn certify_padded(world: &mut World, sizes: &[usize]) {
    assert!((320_000..600_000).contains(&FinalBody::MAX_CARRIED_BYTES));
    members(world, Group::Directory).into_iter().for_each(|host| world.freeze(host, 50 * sizes.len() as Millis));
    for (at, &size) in sizes.iter().enumerate() {
        // It is the next leader, so all the calls meet in one microblock.
        let entry = leader(world, Group::Shard(0), at as u32);
        world.call(entry, CALLERS[at], FIRST_CONTRACT, &vec![Action::Padded; size]);
        world.run_for(50);
    }
}

/// How many microblocks each block with transfers merges, and how many of those it carries.
fn merged_and_carried(world: &World) -> Vec<(usize, usize)> {
    let loaded = world.referee().blocks().iter().filter(|block| block.header.transfers > 0);
    loaded.map(|block| (block.body.microblocks.len(), block.body.carried.len())).collect()
}

#[test]
fn a_microblock_that_is_large_or_does_not_fit_is_gossiped_and_none_is_fetched() {
    for (sizes, expected) in [(&[1][..], (1, 1)), (&[10], (1, 0)), (&[5, 5], (2, 1))] {
        let (mut world, _) = one_shard();
        let before = world.referee().paths().gossiped;
        let asked = record(&mut world, move |from, _, packet| match packet {
            Packet::Direct(Message::Request(request)) if !matches!(request, Request::Batches(..)) => Some(from),
            _ => None,
        });
        certify_padded(&mut world, sizes);
        finish(&mut world);
        assert_eq!(merged_and_carried(&world), [expected]);
        assert_eq!(world.referee().paths().gossiped - before, (expected.0 - expected.1) as u64);
        assert_eq!(*asked.borrow(), [0; 0], "{sizes:?}");
    }
}

#[test]
fn a_leader_that_carries_what_it_may_not_loses_its_view() {
    let cases = [
        (Miscarriage::ForgedCertificate, &[1][..]),
        (Miscarriage::Unmerged, &[1]),
        (Miscarriage::Everything, &[10]),
        (Miscarriage::Everything, &[5, 5]),
    ];
    for (miscarriage, sizes) in cases {
        let (mut world, _) = one_shard();
        let liar = leader(&world, Group::Directory, 0);
        world.corrupt(liar, Box::new(CarryingLeader::new(miscarriage)));
        let votes = record(&mut world, move |_, to, packet| match packet.pbft() {
            Some(PbftMessage::Vote(ballot)) if to == liar => Some(ballot.height),
            _ => None,
        });
        let height = world.ledger().height() + 1;
        certify_padded(&mut world, sizes);
        finish(&mut world);
        assert!(world.hosts()[liar].lies > 0 && !votes.borrow().contains(&height), "{miscarriage:?} of {sizes:?}");
        assert_eq!(world.referee().blocks()[height as usize].header.origin.view, 1);
    }
}

#[test]
fn a_relayer_that_changes_what_a_block_carries_is_penalized_and_not_relayed() {
    for forger in CarriedForger::ALL {
        let (mut world, lookup) = one_shard();
        let liar = world.add_host(HostSpec::default());
        world.run_for(1_000);
        world.corrupt(liar, Box::new(forger));
        // The lie reaches the lookup first.
        intercept_if(&mut world, PacketAction::Delay(20), move |from, to, _| to == lookup && from != liar);
        let relayers = record(&mut world, |from, _, packet| {
            let Packet::Gossip(Gossip::Block(block, carried, _)) = packet else { return None };
            let expected = block.block.body.carried.iter().map(|(_, certificate)| (certificate, true));
            (!carried.iter().map(|it| (&it.certificate, it.delta.hash() == it.header.delta)).eq(expected))
                .then_some(from)
        });
        load(&mut world, 500);
        finish(&mut world);
        assert!(world.hosts()[liar].penalties > 0 && relayers.borrow().iter().all(|&host| host == liar), "{forger:?}");
    }
}
