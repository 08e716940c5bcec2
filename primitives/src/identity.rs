//! Who holds a seat.

use serde::{Deserialize, Serialize};

use crate::{Address, BlsKey, Hash, PeerId};

/// A seat holder: the key that votes, the node to reach it at, and the account that it is paid to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    /// Signs votes.
    pub key: BlsKey,
    /// Receives votes and batches.
    pub peer_id: PeerId,
    /// Receives rewards.
    pub reward_to: Address,
}

impl Identity {
    /// What a founder signs to prove that it holds its key. Without that, one key could cancel others in a sum.
    pub fn possession_digest(&self) -> Hash {
        Hash::of("sherd/founder", self)
    }

    /// What the transport key signs to agree to the seat. Without that, a seat could name any node as its own.
    pub fn binding_digest(&self) -> Hash {
        Hash::of("sherd/binding", self)
    }
}
