//! Gossipsub's settings and topics.

use std::time::Duration;

use libp2p::gossipsub::{self, IdentityTransform, Message, MessageId, TopicHash, WhitelistSubscriptionFilter};

use crate::message::{MAX_GOSSIP_BYTES, Topic};
use crate::recipients::Recipients;

/// The peers that a node relays to, give or take two.
pub const MESH_PEERS: usize = 4;

/// Up to this size, a spare copy of a message costs about as much as the control message that would prevent it.
pub(crate) const MAX_SMALL_BYTES: usize = 16 << 10;

pub(crate) const HEARTBEAT: Duration = Duration::from_secs(1);
/// Gossipsub keeps a message for this many heartbeats, which must outlast the wait for its verdict.
pub(crate) const HISTORY: usize = 5;
/// Room for gossipsub's envelope, and for the start of the next, which it counts against the limit too.
const ENVELOPE_BYTES: usize = 64 << 10;
/// The most ids that a node lists in one control message.
pub(crate) const MAX_CONTROL_IDS: usize = 200;
/// The largest control message that a node takes. A larger one ends the stream, so it must hold that many ids.
const MAX_CONTROL_BYTES: usize = MAX_CONTROL_IDS * (2 + blake3::OUT_LEN) + 256;

pub(crate) type Gossipsub = gossipsub::Behaviour<IdentityTransform, WhitelistSubscriptionFilter>;

impl Topic {
    const ALL: [Self; 3] = [Self::Blocks, Self::Microblocks, Self::Claims];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Blocks => "blocks",
            Self::Microblocks => "microblocks",
            Self::Claims => "claims",
        }
    }

    /// Where its small messages travel. Gossipsub keeps no mesh there, so it neither relays them unasked nor sends
    /// IDONTWANT for them, and it offers their ids to any peer.
    pub(crate) fn small_name(self) -> &'static str {
        match self {
            Self::Blocks => "blocks/small",
            Self::Microblocks => "microblocks/small",
            Self::Claims => "claims/small",
        }
    }
}

/// What a gossipsub message holds.
pub(crate) struct Content<'a> {
    pub(crate) topic: Topic,
    /// Only a small message has them.
    pub(crate) recipients: Option<Recipients>,
    pub(crate) payload: &'a [u8],
}

impl<'a> Content<'a> {
    /// Refuses an unknown topic, a broken list and a payload above the limit.
    pub(crate) fn parse(name: &TopicHash, data: &'a [u8]) -> Option<Self> {
        let name = name.as_str();
        let topic = Topic::ALL.into_iter().find(|topic| name == topic.name() || name == topic.small_name())?;
        if name == topic.name() {
            return (data.len() <= MAX_GOSSIP_BYTES).then_some(Self { topic, recipients: None, payload: data });
        }
        let (recipients, payload) = Recipients::split(data)?;
        (payload.len() <= MAX_SMALL_BYTES).then_some(Self { topic, recipients: Some(recipients), payload })
    }
}

/// The id covers the topic, or a copy sent first on the wrong one would make the real message a duplicate.
fn content_id(message: &Message) -> MessageId {
    let (topic, payload) = Content::parse(&message.topic, &message.data)
        .map_or((message.topic.as_str(), &message.data[..]), |content| (content.topic.name(), content.payload));
    MessageId::new(blake3::keyed_hash(blake3::hash(topic.as_bytes()).as_bytes(), payload).as_bytes())
}

/// Only while it keeps scores does gossipsub give up on an unanswered request. Otherwise it remembers the id for ever,
/// and asks no one else for it. Every score stays zero, since honest peers may be slow or share an address.
fn zero_scores() -> gossipsub::PeerScoreParams {
    gossipsub::PeerScoreParams {
        ip_colocation_factor_weight: 0.0,
        behaviour_penalty_weight: 0.0,
        slow_peer_weight: 0.0,
        retain_score: Duration::ZERO,
        decay_interval: Duration::from_secs(10),
        ..Default::default()
    }
}

pub(crate) fn gossipsub() -> Gossipsub {
    let mut config = gossipsub::ConfigBuilder::default();
    for small in Topic::ALL.map(|topic| TopicHash::from_raw(topic.small_name())) {
        config
            .mesh_outbound_min_for_topic(0, small.clone())
            .mesh_n_low_for_topic(0, small.clone())
            .mesh_n_for_topic(0, small.clone())
            .mesh_n_high_for_topic(0, small);
    }
    let config = config
        // Payloads carry their own certificates.
        .validation_mode(gossipsub::ValidationMode::Anonymous)
        .validate_messages()
        .message_id_fn(content_id)
        .max_transmit_size(MAX_GOSSIP_BYTES + ENVELOPE_BYTES)
        // A node sends one at a time.
        .max_publish_messages(1)
        .max_control_messages_sent(MAX_CONTROL_IDS)
        .max_control_message_size(MAX_CONTROL_BYTES)
        .gossip_retransimission(1)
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
        // An id is offered for long enough to ask for it twice.
        .history_gossip(HISTORY - 1)
        .iwant_followup_time(HEARTBEAT)
        .prune_backoff(Duration::from_secs(10))
        .connection_handler_queue_len(128)
        .build()
        .expect("the settings are constant and consistent");
    let names = Topic::ALL.into_iter().flat_map(|topic| [topic.name(), topic.small_name()]);
    let topics = WhitelistSubscriptionFilter(names.clone().map(TopicHash::from_raw).collect());
    let mut gossipsub =
        Gossipsub::new_with_subscription_filter(gossipsub::MessageAuthenticity::Anonymous, config, topics)
            .expect("anonymous messages suit anonymous validation");
    gossipsub.with_peer_score(zero_scores(), Default::default()).expect("the settings are constant and consistent");
    for name in names {
        gossipsub.subscribe(&gossipsub::IdentTopic::new(name)).expect("the filter lists every topic");
    }
    gossipsub
}
