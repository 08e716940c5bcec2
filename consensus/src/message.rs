//! What members of one committee say to each other. The channel authenticates the sender.

use serde::{Deserialize, Serialize};
use sherd_primitives::{BlsSignature, Hash};

use crate::{Certificate, Height, Phase, Report, View, ViewProof, Vote};

/// A leader's offer of a block: PBFT's pre-prepare.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal<B> {
    /// The block's height.
    pub height: Height,
    /// The view that its sender leads.
    pub view: View,
    /// The block.
    pub block: B,
    /// The leader's own prepare vote, so that two proposals make evidence.
    pub signature: BlsSignature,
    /// What opened the view. View 0 needs nothing.
    pub opening: Option<ViewProof>,
}

/// One consensus message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message<B> {
    /// From the leader to all.
    Proposal(Box<Proposal<B>>),
    /// From a member to the leader.
    Vote(Vote),
    /// From the leader to all, once per phase.
    Certificate {
        /// The block's height.
        height: Height,
        /// The phase that the votes are of.
        phase: Phase,
        /// The block's hash.
        block: Hash,
        /// The votes.
        certificate: Certificate,
    },
    /// From a member that gave up on a view, to all.
    Report(Box<Report<B>>),
    /// A commit vote that missed its certificate, for the leader of the next height (E7).
    LateVote(Vote),
}

impl<B> Message<B> {
    /// The height that a replica must be working on to use this message.
    pub fn height(&self) -> Height {
        match self {
            Self::Proposal(proposal) => proposal.height,
            Self::Vote(vote) => vote.ballot.height,
            Self::Certificate { height, .. } => *height,
            Self::Report(report) => report.height,
            Self::LateVote(vote) => vote.ballot.height.saturating_add(1),
        }
    }
}
