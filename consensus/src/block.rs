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
    /// A commit certificate for the parent, extended with late votes. Present when it shows someone new this epoch.
    pub attendance: Option<Certificate>,
}

/// A block and a certificate for it, as sent or stored. Holding one proves nothing until it is verified.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Certified<B> {
    /// The block.
    pub block: B,
    /// A quorum's votes for it.
    pub certificate: Certificate,
}
