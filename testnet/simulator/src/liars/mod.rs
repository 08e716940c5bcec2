//! Members that break the protocol. Each sits between an unmodified node and the network, and holds the node's key.

mod captured;
mod data;
mod leaders;
mod sync;
mod voters;

use sherd_core::Message;
use sherd_directory::Ledger;
use sherd_primitives::{PeerId, Signer};

pub use self::captured::{Crime, commit_crime};
pub use self::data::{Censor, TransferForger, Withholder};
pub use self::leaders::{BadLeader, Equivocator, Flaw, Hoarder, LockBreaker, SilentLeader};
pub use self::sync::SyncLiar;
pub use self::voters::{DoubleVoter, Mute, ProofForger};
use crate::{Dice, Packet};

/// What a liar has to work with.
pub struct Stage<'a> {
    /// Its node's chain.
    pub ledger: &'a Ledger,
    /// Its node's key.
    pub signer: Signer,
    /// The run's source of chance.
    pub dice: &'a mut Dice,
    /// What it sends of its own, and to whom.
    pub lies: Vec<(Vec<PeerId>, Packet)>,
}

impl Stage<'_> {
    /// Sends a message of its own.
    pub fn send(&mut self, to: &[PeerId], message: Message) {
        self.lies.push((to.to_vec(), Packet::Direct(message)));
    }
}

/// One way to misbehave.
pub trait Liar: std::fmt::Debug {
    /// Sees what its node wants to send, and returns whether that goes out. Gossip names no peers.
    fn say(&mut self, _stage: &mut Stage, _to: &[PeerId], _packet: &Packet) -> bool {
        true
    }

    /// Sees what arrives, and returns whether its node gets it.
    fn hear(&mut self, _stage: &mut Stage, _from: PeerId, _packet: &Packet) -> bool {
        true
    }
}
