//! Blocks are executed off the thread that votes, so a slow one delays itself and nothing else.

use crate::*;

#[test]
fn a_node_that_takes_seconds_over_each_block_still_answers_its_users_at_once() {
    let mut world = seated(long_epoch(two_shards()));
    let slow = members(&world, Group::Directory)[0];
    world.spec_mut(slow).costs.execute = 3_000_000;
    load(&mut world, 1_000);
    assert!(world.node(slow).ledger().height() < world.ledger().height(), "it is in the middle of a block");
    let transfer = wallets::transfer(0, 1_000);
    world.submit(slow, vec![transfer.clone()]);
    assert!(world.run_until(20, |world| world.hosts()[slow].pool().unwrap().find(&transfer.id()).is_some()));
    world.spec_mut(slow).costs.execute = 100;
    finish(&mut world);
}
