//! The ways that a message can travel, and how it arrives.

use bytes::Bytes;
use sherd_primitives::PeerId;
use tokio::sync::mpsc;

/// The largest message on [`Lane::Urgent`].
pub const MAX_URGENT_BYTES: usize = 1 << 20;
/// The largest message on [`Lane::Bulk`].
pub const MAX_BULK_BYTES: usize = 16 << 20;
/// The largest message on any [`Topic`].
pub const MAX_GOSSIP_BYTES: usize = 5 << 19;

/// One of the two ordered streams to each peer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Lane {
    /// Votes.
    Urgent,
    /// Batches, forwarded transfers and fetches.
    Bulk,
}

impl Lane {
    pub(crate) const ALL: [Self; 2] = [Self::Urgent, Self::Bulk];

    /// The largest message this lane carries.
    pub const fn max_bytes(self) -> usize {
        match self {
            Self::Urgent => MAX_URGENT_BYTES,
            Self::Bulk => MAX_BULK_BYTES,
        }
    }
}

/// What a gossiped message is about. Every node follows every topic.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    /// Final blocks.
    Blocks,
    /// Microblocks with their deltas.
    Microblocks,
    /// Miners' claims to seats.
    Claims,
}

/// What to do with a gossiped message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// Relay it.
    Accept,
    /// Drop it: it is late, repeated or cannot be checked yet.
    Ignore,
    /// Drop it and penalize the peer that relayed it.
    Reject,
}

/// Names a gossiped message that awaits [`crate::Network::judge`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GossipId(pub u64);

/// Something that came from the network.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// The peer now gets what we send and publish. Its first direct messages may arrive just before this.
    PeerUp(PeerId),
    /// The last connection to a peer that was up has closed.
    PeerDown(PeerId),
    /// A message for this node alone.
    Direct {
        /// Its authenticated sender.
        from: PeerId,
        /// The message.
        bytes: Bytes,
    },
    /// A gossiped message. Unless it is judged within three seconds, it counts as ignored.
    Gossip {
        /// What to pass to [`crate::Network::judge`].
        id: GossipId,
        /// Who relayed it, which need not be its author.
        from: PeerId,
        /// Where it was published.
        topic: Topic,
        /// The message.
        bytes: Bytes,
    },
}

/// Where events arrive. Leaving one queue unread holds up only the streams that feed it.
#[derive(Debug)]
pub struct Inbox {
    /// Peer events, the urgent lane and gossip.
    pub urgent: mpsc::Receiver<Event>,
    /// The bulk lane.
    pub bulk: mpsc::Receiver<Event>,
}
