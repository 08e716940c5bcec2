//! X5: liars about what calls did.

use std::sync::Arc;

use sherd_consensus::Message as Consensus;
use sherd_contracts::Slot;
use sherd_core::{Gossip, Message};
use sherd_primitives::{Hash, PeerId};

use super::leaders::propose;
use super::{Attack, Context, Liar};
use crate::Packet;

/// A directory leader whose blocks are right but for this part of what they say of their calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ResultForger {
    /// The hash of their receipts.
    Receipts,
    /// The hash of their changes.
    Changes,
    /// The gas that they used.
    Gas,
    /// Whether their changes are small enough to travel.
    Size,
}

impl ResultForger {
    /// Every kind.
    pub const ALL: [Self; 4] = [Self::Receipts, Self::Changes, Self::Gas, Self::Size];
}

impl Liar for ResultForger {
    fn on_send(&mut self, ctx: &mut Context, to: &[PeerId], packet: &Packet) -> bool {
        let Packet::Direct(Message::Directory(sender, Consensus::Proposal(proposal))) = packet else { return true };
        let mut block = proposal.block.clone();
        let Some(calls) = &mut block.header.calls else { return true };
        match self {
            Self::Receipts => calls.receipts = Hash::ZERO,
            Self::Changes => calls.changes = Hash::ZERO,
            Self::Gas => calls.gas_used = 0,
            Self::Size => calls.carries_changes ^= true,
        }
        propose(ctx, *sender, proposal, block).map(|lie| ctx.send(to, Message::Directory(*sender, lie))).is_none()
    }
}

/// Passes on each block that carries changes, but not with those.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChangesForger {
    /// With none, so that its peers would have to run the calls.
    Strips,
    /// With one more word of storage.
    Doctors,
}

impl Liar for ChangesForger {
    fn on_receive(&mut self, ctx: &mut Context, _: PeerId, packet: &Packet) -> bool {
        if let Packet::Gossip(Gossip::Block(block, carried, Some(changes))) = packet {
            let mut changes = changes.clone();
            Arc::make_mut(&mut changes)
                .slots
                .push((Slot { address: Attack::BENEFICIARY, key: Hash::ZERO }, Hash([1; 32])));
            let lie = Gossip::Block(block.clone(), carried.clone(), (*self == Self::Doctors).then_some(changes));
            ctx.lies.push((Vec::new(), Packet::Gossip(lie)));
        }
        true
    }
}
