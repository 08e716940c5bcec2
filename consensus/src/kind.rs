//! O1: the genesis chooses a network's consensus, and all that follows from the choice asks it here.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sherd_primitives::{Committee, Hash, MemberIndex, SignatureError};

use crate::{Certificate, Height, LeaderSchedule, Origin, Phase};

/// How a network orders its final blocks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Consensus {
    /// Mined committees, of which just under a third may lie.
    #[default]
    Pbft,
    /// Named members that trust each other, of which a minority may be down.
    Raft,
}

impl Consensus {
    /// Whether seats are won by work. That brings phases, shards, attendance and accusations, and the settings for them.
    pub fn has_mining(self) -> bool {
        self == Self::Pbft
    }

    /// Whether an idle chain grows. If not, only its leader can tell idleness from a halt.
    pub fn has_idle_blocks(self) -> bool {
        self == Self::Pbft
    }

    /// What a node must hear of, now and then, to know that the chain has not halted.
    pub fn sign_of_life(self) -> &'static str {
        if self.has_idle_blocks() { "final block" } else { "leader" }
    }

    /// Whether blocks are entries of a replicated log, with their microblocks inside them and uncertified (O3).
    pub fn has_log(self) -> bool {
        self == Self::Raft
    }

    /// The most weight, out of `weight`, that a committee can do without.
    pub fn tolerance(self, weight: u64) -> u64 {
        match self {
            Self::Pbft => Committee::tolerance_of(weight),
            Self::Raft => weight.saturating_sub(1) / 2,
        }
    }

    /// Checks the proof that `committee` decided a block: its votes (C2, C8), or one member's signature (O4).
    pub fn check_decided(
        self,
        committee: &Committee,
        certificate: &Certificate,
        height: Height,
        block: Hash,
    ) -> Result<(), SignatureError> {
        if self == Self::Pbft {
            return certificate.verify(committee, height, Phase::Commit, block);
        }
        let (signers, digest) =
            (&certificate.votes.signers, certificate.ballot(height, Phase::Commit, block).digest(committee));
        let signer = signers.iter().next().filter(|_| signers.fits(committee.members().len()) && signers.count() == 1);
        let signer = signer.ok_or(SignatureError::Misfit)? as MemberIndex;
        let is_signed = committee.signed_by(signer, &digest, &certificate.votes.signature);
        if is_signed { Ok(()) } else { Err(SignatureError::Forged) }
    }

    /// Whether the next block of `schedule` may have this origin. Any member may be Raft's leader.
    pub fn admits(self, committee: &Committee, schedule: &LeaderSchedule, origin: &Origin) -> bool {
        match self {
            Self::Pbft => schedule.admits(committee, origin),
            Self::Raft => committee.member(origin.proposer).is_some() && *origin == Origin::of(origin.proposer),
        }
    }
}

impl fmt::Display for Consensus {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Pbft => "pbft",
            Self::Raft => "raft",
        })
    }
}

impl FromStr for Consensus {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let named = [Self::Pbft, Self::Raft].into_iter().find(|it| text.trim().eq_ignore_ascii_case(&it.to_string()));
        named.ok_or("expected `pbft` or `raft`")
    }
}
