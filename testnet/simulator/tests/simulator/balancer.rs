//! One sender behind a load balancer, whose transfers reach different entry nodes.

use std::sync::Arc;

use sherd_core::Message;
use sherd_shard::{DropReason, PoolStatus};

use super::*;

/// The time and the blocks that 200 nonces take, sent 2 ms apart to `entries` nodes in turn.
fn cost_through(entries: usize) -> (Millis, u64) {
    // On links this slow, a block for each nonce would take far longer than the sending does.
    let mut world = seated(long_epoch(NetworkConfig { latency: Arc::new(|_, _| 5_000), ..two_shards() }));
    let (hosts, began, height) = (members(&world, Group::Directory), world.now(), world.ledger().height());
    // One node is farther from the owner, so the nonces reach it out of order.
    let far = hosts[0];
    intercept_if(&mut world, PacketAction::Delay(20), move |from, _, packet| {
        from == far && matches!(packet, Packet::Direct(Message::Forward { .. }))
    });
    for nonce in 0..200 {
        world.submit(hosts[nonce as usize % entries], vec![wallets::transfer(0, nonce)]);
        world.run_for(2);
    }
    wait(&mut world, |world| nonce(world, 0) == 200);
    let cost = (world.now() - began, world.ledger().height() - height);
    finish(&mut world);
    cost
}

#[test]
fn consecutive_nonces_through_several_nodes_cost_at_most_twice() {
    let [one, two, three] = [1, 2, 3].map(cost_through);
    // Each entry node keeps its own pace (S7), so the same time holds more blocks, but nothing like one for each nonce.
    assert!(two.0.max(three.0) <= 2 * one.0 && two.1.max(three.1) <= 20, "{one:?}, {two:?} and {three:?}");
}

#[test]
fn a_higher_fee_at_another_node_wins_behind_a_gap() {
    // Whichever node closes the gap, at once or after hand-overs.
    for (closer, pause) in (0..3).flat_map(|closer| [(closer, 100), (closer, 9_000)]) {
        let mut world = seated(two_shards());
        let (original, cancel) = (wallets::transfer(0, 1), wallets::cancel(0, 1, 5));
        world.submit(0, vec![original.clone()]);
        world.run_for(100);
        world.submit(1, vec![cancel.clone()]);
        world.run_for(pause);
        world.submit(closer, vec![wallets::transfer(0, 0)]);
        finish(&mut world);
        assert!(world.referee().location(&cancel.id()).is_some(), "closed at host {closer} after {pause} ms");
        let status = world.hosts()[0].pool().unwrap().find(&original.id()).map(|(_, status)| status);
        assert_eq!(status, Some(PoolStatus::Dropped(DropReason::NonceSpent)));
    }
}
