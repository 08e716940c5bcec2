//! Votes and the certificates that sum them.
//!
//! C3: a vote signs the chain, epoch, committee, height, view, phase and block, so it counts nowhere else.

use serde::{Deserialize, Serialize};
use sherd_primitives::{Bitmap, BlsSignature, Committee, Hash, MemberIndex, MultiSignature, SignatureError, Signer};

use crate::{Height, View};

/// The two rounds of voting on a proposal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Phase {
    /// "This block is valid, and I vote for no other in this view."
    Prepare,
    /// "A quorum prepared it, and I will report that in every later view."
    Commit,
}

/// What a vote says.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ballot {
    /// The block's height.
    pub height: Height,
    /// The view of the vote.
    pub view: View,
    /// The round.
    pub phase: Phase,
    /// The block's hash.
    pub block: Hash,
}

impl Ballot {
    /// The message that members of `committee` sign.
    pub fn digest(&self, committee: &Committee) -> Hash {
        Hash::of("sherd/vote", &(committee.domain(), committee.id(), self))
    }

    /// Signs this ballot.
    pub fn sign(self, committee: &Committee, signer: &Signer) -> Vote {
        Vote { ballot: self, signature: signer.sign(&self.digest(committee)) }
    }
}

/// A signed ballot. The channel that it arrives on says whose it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vote {
    /// What is voted for.
    pub ballot: Ballot,
    /// The member's signature.
    pub signature: BlsSignature,
}

/// A quorum's votes on one ballot. Its context supplies the height, phase and block.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Certificate {
    /// The view of the votes.
    pub view: View,
    /// Who voted, and their signatures' sum.
    pub votes: MultiSignature,
}

impl Certificate {
    /// What stands in where nobody votes.
    pub fn blank() -> Self {
        Self { view: 0, votes: MultiSignature { signers: Bitmap::default(), signature: BlsSignature([0; 48]) } }
    }

    /// Whether it is [that](Certificate::blank).
    pub fn is_blank(&self) -> bool {
        *self == Self::blank()
    }

    /// C8: whether it would decide its block even if its votes are only prepare votes.
    pub fn is_unanimous(&self, committee: &Committee) -> bool {
        self.view == 0 && committee.has_fast_path() && self.votes.signers.count() == committee.members().len()
    }

    /// The ballot that its signers voted for.
    pub fn ballot(&self, height: Height, phase: Phase, block: Hash) -> Ballot {
        Ballot { height, view: self.view, phase, block }
    }

    /// Checks that a quorum of `committee` voted for `block` in this phase. C8: unanimous prepare votes commit it too.
    pub fn verify(
        &self,
        committee: &Committee,
        height: Height,
        phase: Phase,
        block: Hash,
    ) -> Result<(), SignatureError> {
        let verify = |phase| {
            let digest = self.ballot(height, phase, block).digest(committee);
            committee.verify_quorum(&[(digest, &self.votes.signers)], &self.votes.signature)
        };
        if phase == Phase::Commit && self.is_unanimous(committee) && verify(Phase::Prepare).is_ok() {
            return Ok(());
        }
        verify(phase)
    }

    /// Sums the `votes` of distinct members, and those in `base`, into a verified certificate.
    ///
    /// C2: the sum is checked first. Only when that fails are the votes checked singly, to name the forgers.
    pub fn assemble(
        committee: &Committee,
        ballot: Ballot,
        base: Option<&Certificate>,
        votes: &[(MemberIndex, BlsSignature)],
    ) -> Result<Self, Vec<MemberIndex>> {
        let earlier = base.iter().flat_map(|base| base.votes.signers.iter()).map(|index| index as MemberIndex);
        let signers = committee.bitmap(earlier.chain(votes.iter().map(|vote| vote.0)));
        let parts: Vec<_> =
            base.iter().map(|base| base.votes.signature).chain(votes.iter().map(|vote| vote.1)).collect();
        let digest = ballot.digest(committee);
        match committee.crypto().aggregate(&parts) {
            Some(signature) if committee.verify_quorum(&[(digest, &signers)], &signature).is_ok() => {
                Ok(Self { view: ballot.view, votes: MultiSignature { signers, signature } })
            }
            _ => Err(votes
                .iter()
                .filter(|vote| !committee.signed_by(vote.0, &digest, &vote.1))
                .map(|vote| vote.0)
                .collect()),
        }
    }
}
