//! Real packets, mutated and sent again while they are fresh, so that they reach deep into live nodes.

use std::collections::HashSet;
use std::mem::discriminant;

use rand::{RngExt, SeedableRng};
use sherd_core::Message;
use sherd_directory::{Change, Setting};
use sherd_simulator::calls::{Action, CALLERS, FIRST_CONTRACT};
use sherd_simulator::liars::DoubleVoter;
use sherd_simulator::{LinkFaults, Rng};

use super::*;

fn mutate(rng: &mut Rng, bytes: &mut Vec<u8>) {
    // Tags, heights, views and lengths are mostly near the start.
    let reach = if rng.random() { bytes.len().min(64) } else { bytes.len() };
    let at = rng.random_range(0..reach);
    match rng.random_range(0..8) {
        0 | 1 => bytes[at] ^= 1 << rng.random_range(0..8),
        2 => bytes[at] = bytes[at].wrapping_add(1),
        3 => bytes[at] = rng.random_range(0..4),
        4 | 5 => {
            let (width, fill) = (1 << rng.random_range(0..4), [0, 0xff][rng.random_range(0..2)]);
            bytes.iter_mut().skip(at).take(width).for_each(|byte| *byte = fill);
        }
        6 => bytes.truncate(at + 1),
        _ => bytes.insert(at, rng.random()),
    }
}

#[test]
fn mutated_packets_decode_canonically_and_panic_no_node() {
    let (mut kinds, mut survivors) = (HashSet::new(), 0);
    for seed in 0..5 {
        let mut config = NetworkConfig { seed, ..two_shards() };
        config.hosts[0].permanent = true;
        let (mut world, mut rng) = (World::new(config), Rng::seed_from_u64(seed));
        world.corrupt(0, Box::new(DoubleVoter));
        (0..12).for_each(|host| drop(world.steal_key(host)));
        // Losses bring out the view changes and the fetches.
        world.set_link_faults(LinkFaults { loss: 0.1, ..LinkFaults::default() });
        // A node takes one reply to each request, so the mutant must sometimes come first.
        let mut delays = Rng::seed_from_u64(seed);
        world.intercept(move |_, _, packet| match packet {
            Packet::Direct(Message::Reply(_)) => PacketAction::Delay(delays.random_range(0..30)),
            _ => PacketAction::Pass,
        });
        let captured = record(&mut world, |from, to, packet| Some((from, to, packet.clone())));
        for turn in 0..2_500 {
            if turn % 20 == 0 {
                world.pay(turn / 20 % 12, turn / 20 % 8, 2);
            }
            // These are vouched for, and those make a microblock that is gossiped.
            if turn % 500 == 410 {
                world.pay(3, 1, 40);
            } else if turn == 610 {
                world.call(3, CALLERS[0], FIRST_CONTRACT, &[Action::Padded; 10]);
            }
            // Joiners fetch snapshots, proven from a checkpoint or by every hand-over since genesis.
            if turn >= 1_800 && turn % 200 == 0 {
                let checkpoint = (turn == 1_800).then(|| world.ledger().hash());
                let joiner = world.add_host(HostSpec { checkpoint, ..HostSpec::default() });
                world.steal_key(joiner);
            }
            if turn % 500 == 100 {
                world.submit_approval(5, world.approval(0, Change::Set(Setting::Shards(turn as u16 / 500 + 3))));
            }
            world.run_for(4);
            for (from, to, packet) in captured.take() {
                let (mut bytes, peer) = (packet.encode(), world.hosts()[to].identity.peer_id);
                (0..rng.random_range(1..=2)).for_each(|_| mutate(&mut rng, &mut bytes));
                let Some(mutant) = packet.decode_alike(&bytes) else { continue };
                assert_eq!(mutant.encode(), bytes, "two encodings decode to {mutant:?}");
                kinds.insert(match &packet {
                    Packet::Direct(Message::Reply(reply)) => format!("reply {:?}", discriminant(reply)),
                    Packet::Direct(message) => format!("message {:?}", discriminant(message)),
                    Packet::Gossip(gossip) => format!("gossip {:?}", discriminant(gossip)),
                });
                // More than f members that talk nonsense would rightly halt a committee, and the run with it.
                let is_tolerable = match &packet {
                    Packet::Direct(Message::Directory(sender, _) | Message::Shard(sender, _)) => sender.member == 0,
                    _ => true,
                };
                if is_tolerable {
                    survivors += 1;
                    world.dispatch(from, &[peer], mutant);
                }
            }
            captured.take();
        }
        world.heal();
        world.set_link_faults(LinkFaults::default());
        finish(&mut world);
    }
    // Seventeen kinds of message besides replies, seven of reply and four of gossip.
    assert!(kinds.len() == 28 && survivors > 20_000, "{survivors} mutants of {kinds:?}");
}
