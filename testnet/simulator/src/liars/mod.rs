//! Members that break the protocol. Each sits between an unmodified node and the network, and holds the node's key.

mod accusations;
mod calls;
mod captured;
mod carried;
mod data;
mod endorsers;
mod fast_path;
mod leaders;
mod miners;
mod outsiders;
mod sync;
mod voters;
mod vouchers;

use sherd_core::Message;
use sherd_directory::Ledger;
use sherd_primitives::{PeerId, Signer};

pub use self::accusations::{AnswerOmitter, OnlyAnswers};
pub use self::calls::{ChangesForger, ResultForger};
pub use self::captured::{Attack, attack_shard, certify_in_old_term};
pub use self::carried::{CarriedForger, CarryingLeader, Miscarriage};
pub use self::data::{Censor, TransferForger, Withholder};
pub use self::endorsers::{LyingEndorser, SilentEndorser};
pub use self::fast_path::{ClaimSplitter, HastyLeader, RivalReporter, Shortcut};
pub use self::leaders::{BadLeader, Equivocator, Flaw, Hoarder, LockBreaker, SilentLeader};
pub use self::miners::Impersonator;
pub use self::sync::SyncLiar;
pub use self::voters::{DoubleVoter, Mute, ProofForger};
pub use self::vouchers::{BatchServer, Voucher, forged_batch};
use crate::{Packet, Rng};
pub use outsiders::forward_forgery;

/// What a liar has to work with.
pub struct Context<'a> {
    /// Its node's chain.
    pub ledger: &'a Ledger,
    /// Its node's key.
    pub signer: Signer,
    /// The run's random generator.
    pub rng: &'a mut Rng,
    /// What it sends of its own, and to whom.
    pub lies: Vec<(Vec<PeerId>, Packet)>,
}

impl Context<'_> {
    /// Sends a message of its own.
    pub fn send(&mut self, to: &[PeerId], message: Message) {
        self.lies.push((to.to_vec(), Packet::Direct(message)));
    }
}

/// One way to misbehave.
pub trait Liar: std::fmt::Debug {
    /// Sees what its node wants to send, and returns whether that goes out. Gossip names no peers.
    fn on_send(&mut self, _ctx: &mut Context, _to: &[PeerId], _packet: &Packet) -> bool {
        true
    }

    /// Sees what arrives, and returns whether its node gets it.
    fn on_receive(&mut self, _ctx: &mut Context, _from: PeerId, _packet: &Packet) -> bool {
        true
    }
}
