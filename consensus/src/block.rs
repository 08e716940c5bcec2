//! What consensus needs to know of a block.

use serde::{Deserialize, Serialize};
use sherd_primitives::{Hash, MemberIndex};

use crate::{Certificate, View};

/// A value to agree on.
pub trait Block: Clone {
    /// Covers the [`Origin`], but neither the block's own certificate nor the view that commits it (C3).
    fn hash(&self) -> Hash;

    /// How the block came to be proposed.
    fn origin(&self) -> &Origin;
}

/// The facts about consensus that a block's hash covers.
///
/// Honest nodes can hold different certificates for one block, so rewards, silence and the choice of leaders read
/// only this (E7).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// Who first proposed the block.
    pub proposer: MemberIndex,
    /// The view it was first proposed in.
    pub view: View,
    /// A commit certificate for the parent, extended with late votes. Present when it shows someone not seen lately.
    pub attendance: Option<Certificate>,
}

impl Origin {
    /// One that says nothing but who proposed.
    pub fn of(proposer: MemberIndex) -> Self {
        Self { proposer, ..Self::default() }
    }

    /// The members that it shows taking part. A captured committee can name some that it does not have.
    pub fn attendees(&self) -> impl Iterator<Item = MemberIndex> + '_ {
        let voters = self.attendance.iter().flat_map(|certificate| certificate.votes.signers.iter());
        voters.filter_map(|at| at.try_into().ok()).chain([self.proposer])
    }
}

/// A block and a certificate for it, as sent or stored. Holding one proves nothing until it is verified.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Certified<B> {
    /// The block.
    pub block: B,
    /// A quorum's votes for it.
    pub certificate: Certificate,
}

impl<B> Certified<B> {
    /// For a block that nobody votes on, such as the first.
    pub fn by_nobody(block: B) -> Self {
        Self { block, certificate: Certificate::blank() }
    }
}
