//! Gossipsub, tuned so that a message reaches each node about once, and relayed only after a verdict.
//!
//! A publisher sends to as many of its peers as it can afford. Each receiver tells its mesh not to send the message
//! (IDONTWANT), and relays it to those that did not say the same.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::time::Duration;

use bytes::Bytes;
use libp2p::gossipsub::{self, Message, MessageAcceptance, MessageId, PublishError, RawMessage, TopicHash};
use rand::seq::IteratorRandom;
use sherd_primitives::FastMap;
use tokio::time::Instant;

use crate::config::ENOUGH_PEERS;
use crate::message::{GossipId, MAX_GOSSIP_BYTES, Topic, Verdict};

/// The peers that a node relays to, give or take two.
pub const MESH_PEERS: usize = 4;
/// What a publisher sends of one message beyond its mesh: a tenth of a second at 1 Gbps.
/// Its copies share its uplink and so arrive together, which would take seconds for a committee of hundreds.
pub const PUBLISH_BYTES: usize = 12 << 20;

const HEARTBEAT: Duration = Duration::from_secs(1);
/// Gossipsub keeps a message for this many heartbeats, which must outlast the wait for its verdict.
const HISTORY: usize = 5;
const VERDICT_TIMEOUT: Duration = Duration::from_secs(3);
/// Room for gossipsub's envelope and the control messages that share it.
const ENVELOPE_BYTES: usize = 64 << 10;
/// A node looks for peers until it has this many, so with fewer it is connected to about everyone.
const SMALL_NETWORK: usize = ENOUGH_PEERS;
/// On a small network the publisher usually reaches everyone itself, so relaying waits this long to hear who still needs it.
const RELAY_PAUSE: Duration = Duration::from_millis(150);
const MAX_UNJUDGED_BYTES: usize = 64 << 20;
const MAX_UNJUDGED_BYTES_PER_PEER: usize = 16 << 20;
/// What an unjudged message costs beyond its bytes, so that small ones reach the limits too.
const MESSAGE_OVERHEAD: usize = 4 << 10;

pub(crate) type Gossipsub = gossipsub::Behaviour<KnownTopics>;

impl Topic {
    const ALL: [Self; 3] = [Self::Blocks, Self::Microblocks, Self::Claims];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Blocks => "blocks",
            Self::Microblocks => "microblocks",
            Self::Claims => "claims",
        }
    }

    pub(crate) fn named(name: &TopicHash) -> Option<Self> {
        Self::ALL.into_iter().find(|topic| topic.name() == name.as_str())
    }
}

/// Refuses messages that no one would judge, before gossipsub stores them.
pub(crate) struct KnownTopics;

impl gossipsub::DataTransform for KnownTopics {
    fn inbound_transform(&self, raw: RawMessage) -> io::Result<Message> {
        if Topic::named(&raw.topic).is_none() || raw.data.len() > MAX_GOSSIP_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Message { source: None, data: raw.data, sequence_number: None, topic: raw.topic })
    }

    fn outbound_transform(&self, _: &TopicHash, data: Vec<u8>) -> io::Result<Vec<u8>> {
        Ok(data)
    }
}

/// The id covers the topic, or a copy sent first on the wrong one would make the real message a duplicate.
fn content_id(message: &Message) -> MessageId {
    let topic = blake3::hash(message.topic.as_str().as_bytes());
    MessageId::new(blake3::keyed_hash(topic.as_bytes(), &message.data).as_bytes())
}

pub(crate) fn gossipsub() -> Gossipsub {
    let config = gossipsub::ConfigBuilder::default()
        // Payloads carry their own certificates.
        .validation_mode(gossipsub::ValidationMode::Anonymous)
        .validate_messages()
        .message_id_fn(content_id)
        .max_transmit_size(MAX_GOSSIP_BYTES + ENVELOPE_BYTES)
        .flood_publish(false)
        .idontwant_message_size_threshold(0)
        .mesh_outbound_min(1)
        .mesh_n_low(3)
        .mesh_n(MESH_PEERS)
        .mesh_n_high(6)
        .gossip_lazy(3)
        .heartbeat_initial_delay(HEARTBEAT)
        .heartbeat_interval(HEARTBEAT)
        .history_length(HISTORY)
        .prune_backoff(Duration::from_secs(10))
        .connection_handler_queue_len(128)
        .build()
        .expect("the settings are constant and consistent");
    let mut gossipsub = Gossipsub::new_with_transform(gossipsub::MessageAuthenticity::Anonymous, config, KnownTopics)
        .expect("anonymous messages suit anonymous validation");
    for topic in Topic::ALL {
        gossipsub.subscribe(&gossipsub::IdentTopic::new(topic.name())).expect("no topic is filtered out");
    }
    gossipsub
}

/// Sends a message to the mesh, and to as many of `peers` as [`PUBLISH_BYTES`] allows.
pub(crate) fn publish(
    gossipsub: &mut Gossipsub,
    peers: impl ExactSizeIterator<Item = libp2p::PeerId>,
    topic: Topic,
    bytes: Bytes,
) -> Result<MessageId, PublishError> {
    let copies = peers.len().min(PUBLISH_BYTES / bytes.len().max(1));
    let chosen = peers.sample(&mut rand::rng(), copies);
    // Gossipsub publishes to its mesh or to everyone, and always to its explicit peers. These are so for one call.
    chosen.iter().for_each(|peer| gossipsub.add_explicit_peer(peer));
    let published = gossipsub.publish(TopicHash::from_raw(topic.name()), bytes);
    chosen.iter().for_each(|peer| gossipsub.remove_explicit_peer(peer));
    published
}

struct Received {
    message: MessageId,
    from: libp2p::PeerId,
    size: usize,
    /// When it counts as ignored or, once accepted, when it is relayed.
    due: Instant,
}

impl Received {
    fn report(&self, gossipsub: &mut Gossipsub, acceptance: MessageAcceptance) {
        gossipsub.report_message_validation_result(&self.message, &self.from, acceptance);
    }
}

/// Messages between their arrival and their relay.
#[derive(Default)]
pub(crate) struct Verdicts {
    last_id: u64,
    unjudged: BTreeMap<GossipId, Received>,
    accepted: VecDeque<Received>,
    cost: usize,
    cost_by_peer: FastMap<libp2p::PeerId, usize>,
}

impl Verdicts {
    /// Names a new message for its judge, or drops it if too much is unjudged already.
    pub(crate) fn admit(
        &mut self,
        gossipsub: &mut Gossipsub,
        message: MessageId,
        from: libp2p::PeerId,
        size: usize,
    ) -> Option<GossipId> {
        let received = Received { message, from, size, due: Instant::now() + VERDICT_TIMEOUT };
        let cost = size + MESSAGE_OVERHEAD;
        let peer_cost = self.cost_by_peer.get(&from).unwrap_or(&0) + cost;
        if self.cost + cost > MAX_UNJUDGED_BYTES || peer_cost > MAX_UNJUDGED_BYTES_PER_PEER {
            received.report(gossipsub, MessageAcceptance::Ignore);
            return None;
        }
        self.cost += cost;
        self.cost_by_peer.insert(from, peer_cost);
        self.last_id += 1;
        self.unjudged.insert(GossipId(self.last_id), received);
        Some(GossipId(self.last_id))
    }

    /// Applies a verdict, and names the peer that the message came from.
    pub(crate) fn judge(
        &mut self,
        gossipsub: &mut Gossipsub,
        id: GossipId,
        verdict: Verdict,
        peers: usize,
    ) -> Option<libp2p::PeerId> {
        let received = self.unjudged.remove(&id)?;
        let (from, cost) = (received.from, received.size + MESSAGE_OVERHEAD);
        self.cost -= cost;
        if let Some(peer_cost) = self.cost_by_peer.remove(&from).filter(|&peer_cost| peer_cost > cost) {
            self.cost_by_peer.insert(from, peer_cost - cost);
        }
        match verdict {
            Verdict::Accept if peers < SMALL_NETWORK && peers * received.size <= PUBLISH_BYTES => {
                self.accepted.push_back(Received { due: Instant::now() + RELAY_PAUSE, ..received });
            }
            Verdict::Accept => received.report(gossipsub, MessageAcceptance::Accept),
            Verdict::Ignore => received.report(gossipsub, MessageAcceptance::Ignore),
            Verdict::Reject => received.report(gossipsub, MessageAcceptance::Reject),
        }
        Some(from)
    }

    /// Relays what has paused long enough, and ignores what was not judged in time. Returns the ids of the latter.
    pub(crate) fn run(&mut self, gossipsub: &mut Gossipsub, now: Instant) -> Vec<GossipId> {
        while let Some(received) = self.accepted.pop_front_if(|received| received.due <= now) {
            received.report(gossipsub, MessageAcceptance::Accept);
        }
        let late = self.unjudged.iter().take_while(|(_, received)| received.due <= now);
        let late: Vec<_> = late.map(|(&id, _)| id).collect();
        for &id in &late {
            self.judge(gossipsub, id, Verdict::Ignore, 0);
        }
        late
    }

    /// When [`Self::run`] next has work.
    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.accepted.front().into_iter().chain(self.unjudged.values().next()).map(|received| received.due).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_peer_cannot_use_up_the_room_for_unjudged_messages() {
        let (mut gossipsub, mut verdicts) = (gossipsub(), Verdicts::default());
        let (flooder, other) = (libp2p::PeerId::random(), libp2p::PeerId::random());
        let mut admit = |from| verdicts.admit(&mut gossipsub, MessageId::new(b"id"), from, MAX_GOSSIP_BYTES);
        assert_eq!((0..100).filter_map(|_| admit(flooder)).count(), 7);
        assert!(admit(other).is_some());

        assert_eq!(verdicts.run(&mut gossipsub, Instant::now() + VERDICT_TIMEOUT).len(), 8);
        assert_eq!((verdicts.cost, verdicts.cost_by_peer.len()), (0, 0));
    }
}
