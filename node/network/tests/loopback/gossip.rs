//! Gossip and its verdicts.

use sherd_network::{Event, MAX_GOSSIP_BYTES, Topic, Verdict};

use crate::node::{Node, config, connected, pattern, until};

/// Three nodes in a row. The ends have banned each other, so all they hear of each other passes through the middle.
async fn row() -> [Node; 3] {
    let [middle, first] = connected().await;
    let last = config(2, &middle.network.addresses());
    for _ in 0..5 {
        first.network.penalize(sherd_primitives::PeerId::of_secret(last.secret), "test");
    }
    until(|| first.network.stats().penalties == 5).await;
    let last = Node::start(last).await;
    until(|| middle.peers() == 2 && last.peers() == 1).await;
    [first, middle, last]
}

#[tokio::test]
async fn the_largest_message_is_relayed_and_a_larger_one_is_counted_as_dropped() {
    let [first, mut middle, mut last] = row().await;
    let largest = pattern(MAX_GOSSIP_BYTES);
    first.network.publish(Topic::Microblocks, pattern(MAX_GOSSIP_BYTES + 1));
    first.network.publish(Topic::Microblocks, largest.clone());
    let (id, from, ..) = middle.gossip().await;
    assert_eq!(from, first.id);
    middle.network.judge(id, Verdict::Accept);
    let (_, from, topic, bytes) = last.gossip().await;
    assert_eq!((from, topic), (middle.id, Topic::Microblocks));
    assert!(bytes == largest);
    assert_eq!(first.network.stats().dropped_sends, 1);
}

#[tokio::test]
async fn a_small_message_is_relayed_to_whom_its_publisher_did_not_list() {
    let [first, mut middle, mut last] = row().await;
    middle.network.prefer(vec![first.id]);
    for size in [0, 16 << 10, (16 << 10) + 1] {
        first.network.publish(Topic::Blocks, pattern(size));
        let (id, ..) = middle.gossip().await;
        middle.network.judge(id, Verdict::Accept);
        let (_, from, topic, bytes) = last.gossip().await;
        assert_eq!((from, topic, bytes), (middle.id, Topic::Blocks, pattern(size)));
    }
}

#[tokio::test]
async fn a_listed_peer_that_lost_the_publishers_copy_gets_another() {
    let [publisher, mut other, mut listed] = connected().await;
    other.network.prefer(vec![publisher.id]);
    // Left unjudged, these fill the 8 MiB that a stranger has, at 4 KiB more each than their size.
    for index in 0..4 {
        publisher.network.publish(Topic::Microblocks, pattern((2 << 20) - 4096 - index));
        other.gossip().await;
        listed.gossip().await;
    }
    publisher.network.publish(Topic::Blocks, "small".into());
    let (id, ..) = other.gossip().await;
    other.network.judge(id, Verdict::Accept);
    drop(publisher);
    assert_eq!(listed.gossip().await.3, "small");
}

#[tokio::test]
async fn only_accepted_messages_are_relayed() {
    let [first, mut middle, mut last] = row().await;
    let verdicts = [None, Some(Verdict::Reject), Some(Verdict::Ignore), Some(Verdict::Accept)];
    for (text, verdict) in ["unjudged", "junk", "late", "good"].into_iter().zip(verdicts) {
        first.network.publish(Topic::Claims, text.into());
        let (id, .., bytes) = middle.gossip().await;
        assert_eq!(bytes, text);
        if let Some(verdict) = verdict {
            middle.network.judge(id, verdict);
        }
    }
    assert_eq!(last.gossip().await.3, "good");
    assert_eq!(middle.network.stats().penalties, 1);
}

#[tokio::test]
async fn a_peer_that_keeps_sending_junk_is_cut_off() {
    let [mut judge, vandal] = connected().await;
    for junk in 0..5 {
        vandal.network.publish(Topic::Blocks, pattern(junk));
        let (id, ..) = judge.gossip().await;
        judge.network.judge(id, Verdict::Reject);
    }
    judge.sees(Event::PeerDown(vandal.id)).await;
}

#[tokio::test]
async fn the_same_bytes_arrive_once_on_each_topic() {
    let [publisher, mut listener] = connected().await;
    for topic in [Topic::Claims, Topic::Claims, Topic::Blocks] {
        publisher.network.publish(topic, "same".into());
    }
    assert_eq!([listener.gossip().await.2, listener.gossip().await.2], [Topic::Claims, Topic::Blocks]);
}
