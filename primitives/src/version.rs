//! U1: every epoch runs under one version of the rules, and all that differs between versions asks it here.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A version of the chain's rules.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RulesVersion(pub u32);

/// U2: the chain has moved on to rules that this release lacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error(
    "the chain continues under rules version {needed}, and this release knows up to version {known}; \
     upgrade sherd and start it again on the same data"
)]
pub struct UnknownRules {
    /// What the chain runs under.
    pub needed: RulesVersion,
    /// The latest that this release knows.
    pub known: RulesVersion,
}

impl RulesVersion {
    /// The rules of the first release.
    pub const V1: Self = Self(1);
    /// The first rules that can be upgraded while the chain runs.
    pub const V2: Self = Self(2);
    /// The latest that this release knows. New networks start under them.
    pub const LATEST: Self = Self::V2;

    /// Checks that a node which knows up to `known` can follow these rules.
    pub fn require(self, known: Self) -> Result<(), UnknownRules> {
        if self <= known { Ok(()) } else { Err(UnknownRules { needed: self, known }) }
    }

    /// U2: whether the next version needs a quorum's signals. U4: otherwise the hand-over's proposer decides.
    pub fn counts_signals(self) -> bool {
        self >= Self::V2
    }

    /// V1: whether the endorsement policy applies.
    pub fn has_endorsement(self) -> bool {
        self >= Self::V2
    }

    /// E2: whether a claim must show that its peer id agrees to the seat.
    pub fn binds_peer_ids(self) -> bool {
        self >= Self::V2
    }

    /// C5: whether later views go to the heaviest members first, and not down the member list.
    pub fn orders_views_by_weight(self) -> bool {
        self >= Self::V2
    }

    /// R1 to R4: whether the chain follows recent attendance, and replaces the seats that stop.
    pub fn replaces_absent_seats(self) -> bool {
        self >= Self::V2
    }

    /// R5: whether blocks record approvals.
    pub fn has_governance(self) -> bool {
        self >= Self::V2
    }

    /// X1: whether calls run, under Ethereum's Osaka fork, and the state keeps the last block hashes for them.
    pub fn has_contracts(self) -> bool {
        self >= Self::V2
    }

    /// C8: whether every member's prepare vote decides a block, with no commit votes.
    pub fn has_fast_path(self) -> bool {
        self >= Self::V2
    }

    /// F8: whether small microblocks travel with the final block that merges them.
    pub fn carries_microblocks(self) -> bool {
        self >= Self::V2
    }

    /// E6: whether the difficulty follows the work at once, and not by a factor of 4 at most.
    pub fn retargets_at_once(self) -> bool {
        self >= Self::V2
    }
}

/// What a value from before there were versions stands for.
impl Default for RulesVersion {
    fn default() -> Self {
        Self::V1
    }
}

impl fmt::Display for RulesVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
