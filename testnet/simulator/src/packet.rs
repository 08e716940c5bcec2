//! What crosses a simulated link, and what can happen to it there.

use std::sync::Arc;

use sherd_consensus::{Ballot, Block, Height, Lock, Message as Consensus, Phase, View};
use sherd_core::{Gossip, Message, Reply};
use sherd_primitives::{CommitteeId, Millis, codec};
use sherd_shard::Microblock;

/// The transport's limits, as `sherd-network` sets them.
const MAX_URGENT_BYTES: usize = 1 << 20;
const MAX_GOSSIP_BYTES: usize = 5 << 19;
const MAX_BULK_BYTES: usize = 16 << 20;

/// Anything that one node sends another.
#[derive(Debug, Clone)]
pub enum Packet {
    /// For one peer.
    Direct(Message),
    /// For all.
    Gossip(Gossip),
}

/// What an interceptor does with a packet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PacketAction {
    /// Nothing.
    Pass,
    /// It is lost.
    Drop,
    /// It takes this much longer.
    Delay(Millis),
    /// It arrives, and again this much later.
    Repeat(Millis),
    /// It leaves, and then its sender loses power for this long.
    CutPower(Millis),
}

/// A consensus message without its block, the same for shards and the directory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PbftMessage {
    /// A proposal, which is also its leader's prepare vote.
    Proposal(Ballot),
    /// A vote.
    Vote(Ballot),
    /// A quorum's votes.
    Certificate(Ballot),
    /// A promise to vote in no lower view.
    Report {
        /// The height.
        height: Height,
        /// The view asked for.
        view: View,
        /// What it says its sender is bound to.
        lock: Lock,
    },
    /// A commit vote for a block that is decided already.
    LateVote(Ballot),
}

impl PbftMessage {
    /// The height that it is about.
    pub fn height(&self) -> Height {
        match self {
            Self::Proposal(ballot) | Self::Vote(ballot) | Self::Certificate(ballot) | Self::LateVote(ballot) => {
                ballot.height
            }
            Self::Report { height, .. } => *height,
        }
    }

    fn of<B: Block>(message: &Consensus<B>) -> Self {
        match message {
            Consensus::Proposal(proposal) => {
                let (height, view, block) = (proposal.height, proposal.view, proposal.block.hash());
                Self::Proposal(Ballot { height, view, phase: Phase::Prepare, block })
            }
            Consensus::Vote(vote) => Self::Vote(vote.ballot),
            Consensus::Certificate { height, phase, block, certificate } => {
                Self::Certificate(certificate.ballot(*height, *phase, *block))
            }
            Consensus::Report(report) => Self::Report { height: report.height, view: report.view, lock: report.lock() },
            Consensus::LateVote(vote) => Self::LateVote(vote.ballot),
        }
    }
}

impl Packet {
    /// The committee whose work it is part of.
    pub fn committee(&self) -> Option<CommitteeId> {
        match (self.microblock(), self) {
            (Some(microblock), _) => Some(microblock.header.committee()),
            (None, Self::Direct(message)) => message.committee(),
            (None, Self::Gossip(_)) => None,
        }
    }

    /// The microblock that it publishes, to all or to the directory (F8).
    pub fn microblock(&self) -> Option<&Arc<Microblock>> {
        match self {
            Self::Gossip(Gossip::Microblock(microblock)) | Self::Direct(Message::Microblock(microblock)) => {
                Some(microblock)
            }
            _ => None,
        }
    }

    /// Whether it tells of a decided block: by its certificate, or by bringing it alone, in a final block or in a reply.
    pub fn shows_a_decision(&self) -> bool {
        self.microblock().is_some()
            || matches!(self.pbft(), Some(PbftMessage::Certificate(ballot)) if ballot.phase == Phase::Commit)
            || matches!(
                self,
                Self::Gossip(Gossip::Block(..))
                    | Self::Direct(Message::Reply(Reply::Blocks { .. } | Reply::Microblocks(_)))
            )
    }

    /// Its summary, if it is a consensus message.
    pub fn pbft(&self) -> Option<PbftMessage> {
        match self {
            Self::Direct(Message::Directory(_, message)) => Some(PbftMessage::of(message)),
            Self::Direct(Message::Shard(_, message)) => Some(PbftMessage::of(message)),
            _ => None,
        }
    }

    /// Its bytes on the wire.
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Direct(message) => codec::encode(message),
            Self::Gossip(gossip) => codec::encode(gossip),
        }
    }

    /// Reads `bytes` as they would be read in this packet's place.
    pub fn decode_alike(&self, bytes: &[u8]) -> Option<Self> {
        match self {
            Self::Direct(_) => codec::decode(bytes).ok().map(Self::Direct),
            Self::Gossip(_) => codec::decode(bytes).ok().map(Self::Gossip),
        }
    }

    pub(crate) fn is_bulk(&self) -> bool {
        matches!(self, Self::Direct(message) if !message.is_urgent())
    }

    pub(crate) fn max_bytes(&self) -> usize {
        match self {
            Self::Gossip(_) => MAX_GOSSIP_BYTES,
            _ if self.is_bulk() => MAX_BULK_BYTES,
            _ => MAX_URGENT_BYTES,
        }
    }
}
