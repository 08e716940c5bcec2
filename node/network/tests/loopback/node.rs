//! A node under test, and ways to wait for what it sees.

use std::time::Duration;

use bytes::Bytes;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sherd_network::{Config, Event, GossipId, Inbox, Lane, Multiaddr, Network, Topic};
use sherd_primitives::{Hash, PeerId};

/// Far above any real wait: it only turns a hang into a failure.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Node {
    pub(crate) id: PeerId,
    pub(crate) network: Network,
    pub(crate) inbox: Inbox,
}

pub(crate) fn config(seed: u8, bootnodes: &[Multiaddr]) -> Config {
    Config {
        secret: [seed; 32],
        genesis: Hash([1; 32]),
        recovery: None,
        listen: vec!["/ip4/127.0.0.1/tcp/0".parse().unwrap()],
        external: Vec::new(),
        bootnodes: bootnodes.to_vec(),
    }
}

/// Nodes with the seeds from 0 up, all connected to each other. The first is their bootnode.
pub(crate) async fn connected<const COUNT: usize>() -> [Node; COUNT] {
    let mut nodes = vec![Node::start(config(0, &[])).await];
    for seed in 1..COUNT {
        nodes.push(Node::start(config(seed as u8, &nodes[0].network.addresses())).await);
    }
    until(|| nodes.iter().all(|node| node.peers() == COUNT - 1)).await;
    nodes.try_into().ok().unwrap()
}

pub(crate) async fn until(mut condition: impl FnMut() -> bool) {
    let mut ticks = tokio::time::interval(Duration::from_millis(5));
    in_time(async {
        while !condition() {
            ticks.tick().await;
        }
    })
    .await;
}

pub(crate) async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("the awaited thing never happened")
}

/// Bytes in which any shift or swap shows.
pub(crate) fn pattern(size: usize) -> Bytes {
    let mut bytes = vec![0; size];
    blake3::Hasher::new().update(&size.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes.into()
}

impl Node {
    pub(crate) async fn start(config: Config) -> Self {
        // Both ends of hundreds of connections are in this process.
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
        let id = PeerId::of_secret(config.secret);
        let (network, inbox) = sherd_network::start(config).await.unwrap();
        Self { id, network, inbox }
    }

    pub(crate) fn peers(&self) -> usize {
        self.network.stats().peers
    }

    /// Where it listens, without the `/p2p` ending.
    pub(crate) fn socket(&self) -> Multiaddr {
        self.network.addresses()[0].iter().take(2).collect()
    }

    /// Skips events until `pick` takes one.
    async fn next<T>(&mut self, lane: Lane, pick: impl Fn(Event) -> Option<T>) -> T {
        let queue = if lane == Lane::Urgent { &mut self.inbox.urgent } else { &mut self.inbox.bulk };
        in_time(async {
            loop {
                if let Some(picked) = pick(queue.recv().await.unwrap()) {
                    return picked;
                }
            }
        })
        .await
    }

    pub(crate) async fn sees(&mut self, expected: Event) {
        self.next(Lane::Urgent, |event| (event == expected).then_some(())).await;
    }

    /// Waits for one event, and fails if another comes before it.
    pub(crate) async fn sees_without(&mut self, expected: Event, forbidden: Event) {
        let first = self.next(Lane::Urgent, |event| (event == expected || event == forbidden).then_some(event)).await;
        assert_eq!(first, expected);
    }

    pub(crate) async fn next_peer(&mut self) -> PeerId {
        self.next(Lane::Urgent, |event| if let Event::PeerUp(peer) = event { Some(peer) } else { None }).await
    }

    pub(crate) async fn direct(&mut self, lane: Lane) -> (PeerId, Bytes) {
        self.next(lane, |event| if let Event::Direct { from, bytes } = event { Some((from, bytes)) } else { None })
            .await
    }

    pub(crate) async fn gossip(&mut self) -> (GossipId, PeerId, Topic, Bytes) {
        self.next(Lane::Urgent, |event| match event {
            Event::Gossip { id, from, topic, bytes } => Some((id, from, topic, bytes)),
            _ => None,
        })
        .await
    }

    /// Checks that both lanes lead from here to `other`.
    pub(crate) async fn reaches(&self, other: &mut Self) {
        for lane in [Lane::Urgent, Lane::Bulk] {
            self.network.send(other.id, lane, "hello".into());
            assert_eq!(other.direct(lane).await, (self.id, "hello".into()));
        }
    }

    /// Checks that what this node publishes arrives at `other`.
    pub(crate) async fn is_heard_by(&self, other: &mut Self, news: &'static str) {
        self.network.publish(Topic::Blocks, news.into());
        assert_eq!(other.gossip().await.3, news);
    }
}
