//! What Raft's members say to each other.
//!
//! The library trusts its input, and panics on some. So its own message type never crosses the wire: these few kinds do,
//! and each is checked before it becomes one.

use ::raft::eraftpb::{self, MessageType};
use serde::{Deserialize, Serialize};

use super::log::{Entry, Log, Logged, MAX_COUNT, Position, bare_entry};

/// How the library marks the campaign of a member in a leadership transfer.
const TRANSFER: &[u8] = b"CampaignTransfer";

/// One message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message<B> {
    /// Its sender's term, or for a pre-vote the one that would follow.
    pub term: u64,
    /// What it says.
    pub body: Body<B>,
}

/// What a message says.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Body<B> {
    /// From the leader.
    Append {
        /// What the entry follows.
        after: Position,
        /// The entry, unless this only probes or tells of a commit.
        entry: Option<Entry<B>>,
        /// The last committed index.
        commit: u64,
    },
    /// The sender's log is the leader's up to this index.
    Appended(u64),
    /// It is not.
    Mismatch {
        /// The index that the refused entry follows.
        index: u64,
        /// The highest index at which the logs may agree.
        hint: u64,
        /// The sender's term there.
        hint_term: u64,
    },
    /// From a leader that no longer holds the entries needed: "Fetch blocks, and say how far you are."
    Sync,
    /// From the leader, with the last index that is committed and that the receiver holds.
    Heartbeat(u64),
    /// Its answer.
    Alive,
    /// From a candidate.
    Campaign {
        /// Whether it only asks if it would win, which raises nobody's term.
        is_pre_vote: bool,
        /// Whether the leader told it to.
        is_transfer: bool,
        /// The end of its log.
        last: Position,
    },
    /// Its answer.
    Vote {
        /// As in the campaign.
        is_pre_vote: bool,
        /// Whether it is for the candidate.
        is_granted: bool,
    },
    /// From a leader that is stopping: "Campaign now."
    TimeoutNow,
}

impl<B: Logged> Message<B> {
    /// What the library wants sent, with the block that it stands for.
    pub(super) fn from_library(message: &eraftpb::Message, log: &Log<B>) -> Option<Self> {
        use MessageType::*;
        let (kind, position) = (message.get_msg_type(), Position { term: message.log_term, index: message.index });
        let body = match kind {
            MsgAppend => {
                let entry = message.entries.first().and_then(|entry| log.get(entry.index)).cloned();
                Body::Append { after: position, entry, commit: message.commit }
            }
            MsgAppendResponse if message.reject => {
                Body::Mismatch { index: message.index, hint: message.reject_hint, hint_term: message.log_term }
            }
            MsgAppendResponse => Body::Appended(message.index),
            MsgSnapshot => Body::Sync,
            MsgHeartbeat => Body::Heartbeat(message.commit),
            MsgHeartbeatResponse => Body::Alive,
            MsgRequestVote | MsgRequestPreVote => Body::Campaign {
                is_pre_vote: kind == MsgRequestPreVote,
                is_transfer: message.context == TRANSFER,
                last: position,
            },
            MsgRequestVoteResponse | MsgRequestPreVoteResponse => {
                Body::Vote { is_pre_vote: kind == MsgRequestPreVoteResponse, is_granted: !message.reject }
            }
            MsgTimeoutNow => Body::TimeoutNow,
            _ => return None,
        };
        Some(Self { term: message.term, body })
    }

    /// Whether some member could have sent it.
    pub(super) fn is_well_formed(&self) -> bool {
        let fits = |after: &Position, Entry { term, block }: &Entry<B>| {
            let place = Position { term: *term, index: after.index + 1 };
            (after.term..=self.term).contains(term) && block.as_ref().is_none_or(|it| it.position() == Some(place))
        };
        (1..MAX_COUNT).contains(&self.term)
            && match &self.body {
                Body::Append { after, entry, .. } => {
                    after.is_well_formed() && entry.as_ref().is_none_or(|entry| fits(after, entry))
                }
                Body::Mismatch { index, hint, .. } => *index.max(hint) < MAX_COUNT,
                _ => true,
            }
    }

    /// A well-formed message as the library takes it, and the block in it. The receiver's log ends at `last_index`.
    pub(super) fn into_library(self, last_index: u64) -> (eraftpb::Message, Option<B>) {
        use MessageType::*;
        let (mut message, mut block) = (eraftpb::Message { term: self.term, ..Default::default() }, None);
        let kind = match self.body {
            Body::Append { after, entry, commit } => {
                (message.index, message.log_term, message.commit) = (after.index, after.term, commit);
                if let Some(entry) = entry {
                    message.entries.push(bare_entry(after.index + 1, entry.term));
                    block = entry.block;
                }
                MsgAppend
            }
            // No follower holds more of a leader's log than the leader, so such an answer counts only for its term.
            Body::Appended(index) => {
                message.index = if index <= last_index { index } else { 0 };
                MsgAppendResponse
            }
            Body::Mismatch { index, hint, hint_term } => {
                (message.reject, message.index, message.reject_hint, message.log_term) = (true, index, hint, hint_term);
                MsgAppendResponse
            }
            // An append below the commit index is answered with that index.
            Body::Sync => MsgAppend,
            // A member that has lost its disk holds less than its leader believes.
            Body::Heartbeat(commit) => {
                message.commit = if commit <= last_index { commit } else { 0 };
                MsgHeartbeat
            }
            Body::Alive => MsgHeartbeatResponse,
            Body::Campaign { is_pre_vote, is_transfer, last } => {
                (message.index, message.log_term) = (last.index, last.term);
                if is_transfer {
                    message.context = TRANSFER.into();
                }
                if is_pre_vote { MsgRequestPreVote } else { MsgRequestVote }
            }
            Body::Vote { is_pre_vote, is_granted } => {
                message.reject = !is_granted;
                if is_pre_vote { MsgRequestPreVoteResponse } else { MsgRequestVoteResponse }
            }
            Body::TimeoutNow => MsgTimeoutNow,
        };
        message.set_msg_type(kind);
        (message, block)
    }
}
