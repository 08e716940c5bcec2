//! C4: what members say when they give up on a view, and the proof that a quorum did.

use serde::{Deserialize, Serialize};
use sherd_primitives::{Bitmap, BlsSignature, Committee, Hash, SignatureError};

use crate::{Certificate, Height, Phase, View};

/// A member's claim about the highest block it saw prepared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lock {
    /// The view in which it was prepared.
    pub view: View,
    /// The block's hash.
    pub block: Hash,
}

/// A prepare certificate and the block it is for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prepared {
    /// The block's hash.
    pub block: Hash,
    /// A quorum's prepare votes.
    pub certificate: Certificate,
}

impl Prepared {
    /// The claim that this backs.
    pub fn lock(&self) -> Lock {
        Lock { view: self.certificate.view, block: self.block }
    }

    pub(crate) fn verify(&self, committee: &Committee, height: Height) -> Result<(), SignatureError> {
        self.certificate.verify(committee, height, Phase::Prepare, self.block)
    }
}

/// A member's promise to vote in no view below `view`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report<B> {
    /// The height in question.
    pub height: Height,
    /// The view it asks for.
    pub view: View,
    /// The highest prepare certificate it holds.
    pub prepared: Option<Prepared>,
    /// The prepared block. Only the copy for the view's leader carries it.
    pub block: Option<B>,
    /// Over [`Report::digest`].
    pub signature: BlsSignature,
    /// The proof of the last view that the sender saw open, which pulls laggards up.
    pub opening: Option<ViewProof>,
}

impl<B> Report<B> {
    /// The message that a report signs. It covers the lock, so no leader can strip that out.
    pub fn digest(committee: &Committee, height: Height, view: View, lock: Option<Lock>) -> Hash {
        Hash::of("sherd/report", &(committee.domain(), committee.id(), height, view, lock))
    }

    pub(crate) fn lock(&self) -> Option<Lock> {
        self.prepared.as_ref().map(Prepared::lock)
    }
}

/// A quorum's reports for one view, summed. It opens that view and fixes what its leader may propose.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ViewProof {
    /// The view that it opens.
    pub view: View,
    /// The reporters, grouped by what they claimed, so the check costs one pairing per distinct claim.
    pub claims: Vec<(Option<Lock>, Bitmap)>,
    /// The sum of their signatures.
    pub signature: BlsSignature,
    /// The block that must be proposed again: prepared no earlier than any claim. `None` only if nobody claimed one.
    pub highest: Option<Prepared>,
}

impl ViewProof {
    /// Whether a quorum reported, and `highest` is a real certificate that no report outranks.
    pub fn holds(&self, committee: &Committee, height: Height) -> bool {
        let claimed = self.claims.iter().filter_map(|(lock, _)| lock.map(|lock| lock.view)).max();
        let shown = self.highest.as_ref().map(|prepared| prepared.certificate.view);
        self.claims.len() <= committee.members().len()
            && claimed <= shown
            && shown < Some(self.view)
            && self.is_signed(committee, height)
            && self.highest.as_ref().is_none_or(|prepared| prepared.verify(committee, height).is_ok())
    }

    pub(crate) fn is_signed(&self, committee: &Committee, height: Height) -> bool {
        let digest = |lock| Report::<()>::digest(committee, height, self.view, lock);
        let groups: Vec<_> = self.claims.iter().map(|(lock, signers)| (digest(*lock), signers)).collect();
        committee.verify_quorum(&groups, &self.signature).is_ok()
    }
}
