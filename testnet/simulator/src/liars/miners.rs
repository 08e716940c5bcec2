//! Miners that lie in their claims.

use rand::RngExt;
use rand::seq::IndexedRandom;
use sherd_core::{Gossip, Message};
use sherd_directory::{Claim, Claimant};
use sherd_primitives::{Identity, PeerId};

use super::{Context, Liar};
use crate::Packet;

/// Wins its seat in the name of a directory member's node, so that what is meant for it goes there.
#[derive(Debug)]
pub struct Impersonator;

impl Liar for Impersonator {
    fn on_send(&mut self, ctx: &mut Context, _: &[PeerId], packet: &Packet) -> bool {
        let (Packet::Gossip(Gossip::Claim(real)) | Packet::Direct(Message::Claim(real))) = packet else { return true };
        let victims: Vec<_> = ctx.ledger.committees().directory.peers().collect();
        let (Some(challenge), Some(binding), Some(&peer_id)) =
            (ctx.ledger.challenge(), real.binding, victims.choose(ctx.rng))
        else {
            return true;
        };
        let identity = Identity { peer_id, ..real.identity };
        let nonces = challenge.puzzle(&identity).scan(0..2_000, challenge.difficulty).into_iter().take(1).collect();
        let claim =
            challenge.claim(&Claimant { identity, binding, signal: real.signal, signer: ctx.signer.clone() }, nonces);
        let claim = Claim { binding: claim.binding.filter(|_| ctx.rng.random()), ..claim };
        ctx.lies.push((Vec::new(), Packet::Gossip(Gossip::Claim(Box::new(claim)))));
        false
    }
}
