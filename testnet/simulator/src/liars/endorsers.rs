//! Directory members that endorse wrongly, or not at all.

use rand::RngExt;
use sherd_core::{Message, Sender};
use sherd_directory::Statement;
use sherd_primitives::{Hash, PeerId};

use super::{Context, Liar};
use crate::Packet;

/// Votes, but never endorses.
#[derive(Debug)]
pub struct SilentEndorser;

impl Liar for SilentEndorser {
    fn on_send(&mut self, _: &mut Context, _: &[PeerId], packet: &Packet) -> bool {
        !matches!(packet, Packet::Direct(Message::Attest(_, Statement::Endorses(_), _)))
    }
}

/// Endorses every microblock that it hears of, unchecked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LyingEndorser {
    /// With a real signature, to every member.
    Blind,
    /// Each member gets a real signature, a forged one or none.
    Erratic,
}

impl Liar for LyingEndorser {
    fn on_send(&mut self, ctx: &mut Context, to: &[PeerId], packet: &Packet) -> bool {
        SilentEndorser.on_send(ctx, to, packet)
    }

    fn on_receive(&mut self, ctx: &mut Context, _: PeerId, packet: &Packet) -> bool {
        let header = match (packet, packet.microblock()) {
            (Packet::Direct(Message::Proposed(_, header)), _) => header,
            (_, Some(microblock)) => &microblock.header,
            _ => return true,
        };
        let directory = &ctx.ledger.committees().directory;
        let Some(member) = directory.index_of(&ctx.signer.key()) else { return true };
        let statement = Statement::Endorses(header.id());
        let signatures = [statement.sign(directory, &ctx.signer), ctx.signer.sign(&Hash::ZERO)];
        for peer in directory.peers() {
            let choice = if *self == Self::Blind { 0 } else { ctx.rng.random_range(0..3) };
            if let Some(&signature) = signatures.get(choice) {
                ctx.send(&[peer], Message::Attest(Sender { committee: directory.id(), member }, statement, signature));
            }
        }
        true
    }
}
