//! C7: two signed votes that differ only in the block prove that their signer broke the protocol.

use serde::{Deserialize, Serialize};
use sherd_primitives::{Committee, CommitteeId, MemberIndex};

use crate::{Ballot, Vote};

/// Proof that one member voted twice.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    /// Where it voted.
    pub committee: CommitteeId,
    /// Who voted.
    pub member: MemberIndex,
    /// The two votes.
    pub votes: [Vote; 2],
}

impl Evidence {
    /// Whether the votes conflict and the member signed both.
    pub fn holds(&self, committee: &Committee) -> bool {
        let [first, second] = self.votes.map(|vote| vote.ballot);
        self.committee == committee.id()
            && first.block != second.block
            && first == Ballot { block: first.block, ..second }
            && self
                .votes
                .iter()
                .all(|vote| committee.signed_by(self.member, &vote.ballot.digest(committee), &vote.signature))
    }
}
