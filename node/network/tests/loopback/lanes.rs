//! Direct messages.

use sherd_network::Lane;

use crate::node::{connected, pattern};

#[tokio::test]
async fn messages_of_every_size_arrive_whole_and_in_order() {
    let [sender, mut receiver] = connected().await;
    // Sizes around the frame's, where the writer splits and joins.
    let sizes = (0..50).chain(16_370..16_390).chain([300_000, 0, 16_375, 1, 2, 65_536, 3]);
    let messages: Vec<_> = sizes.map(pattern).collect();
    for lane in [Lane::Urgent, Lane::Bulk] {
        messages.iter().for_each(|message| sender.network.send(receiver.id, lane, message.clone()));
        for message in &messages {
            assert!(receiver.direct(lane).await == (sender.id, message.clone()), "{} bytes", message.len());
        }
    }
}

#[tokio::test]
async fn the_largest_messages_fit_and_larger_ones_are_counted_as_dropped() {
    let [sender, mut receiver] = connected().await;
    for lane in [Lane::Urgent, Lane::Bulk] {
        let largest = pattern(lane.max_bytes());
        sender.network.send(receiver.id, lane, pattern(lane.max_bytes() + 1));
        sender.network.send(receiver.id, lane, largest.clone());
        assert!(receiver.direct(lane).await == (sender.id, largest));
    }
    assert_eq!(sender.network.stats().dropped_sends, 2);
    assert!(receiver.network.stats().bytes_in > Lane::Bulk.max_bytes() as u64);
}

#[tokio::test]
async fn a_peer_that_reads_no_bulk_holds_up_neither_its_votes_nor_other_peers() {
    let [sender, mut slow, mut healthy] = connected().await;
    let batch = pattern(1 << 20);
    // More than its inbox, the stream's window and the queue hold together.
    let offered = 80;
    for _ in 0..offered {
        sender.network.send(slow.id, Lane::Bulk, batch.clone());
        sender.network.send(slow.id, Lane::Urgent, "vote".into());
        assert_eq!(slow.direct(Lane::Urgent).await.1, "vote");
    }
    let dropped = sender.network.stats().dropped_sends;
    assert!(dropped > 0);
    sender.reaches(&mut healthy).await;
    sender.is_heard_by(&mut slow, "block").await;

    // Whatever was not counted as dropped is still delivered.
    for _ in dropped..offered {
        assert!(slow.direct(Lane::Bulk).await.1 == batch);
    }
    sender.reaches(&mut slow).await;
}
