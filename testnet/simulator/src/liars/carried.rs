//! F8: liars about the microblocks that travel with a final block.

use std::collections::BTreeMap;
use std::sync::Arc;

use sherd_consensus::{Block, Certificate, Message as Consensus};
use sherd_core::{Gossip, Message};
use sherd_primitives::{Hash, PeerId};

use super::data::with_wrong_delta;
use super::leaders::propose;
use super::{Context, Liar};
use crate::Packet;

/// What a block may not carry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Miscarriage {
    /// A certificate that is not for its microblock.
    ForgedCertificate,
    /// A microblock that it does not merge.
    Unmerged,
    /// All that it merges, however large or many.
    Everything,
}

impl Miscarriage {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::ForgedCertificate, Self::Unmerged, Self::Everything];
}

/// A directory leader whose blocks are right but for what they carry.
#[derive(Debug)]
pub struct CarryingLeader {
    miscarriage: Miscarriage,
    /// Of the microblocks that it has been sent.
    certificates: BTreeMap<Hash, Certificate>,
}

impl CarryingLeader {
    /// One whose blocks carry this.
    pub fn new(miscarriage: Miscarriage) -> Self {
        Self { miscarriage, certificates: BTreeMap::new() }
    }
}

impl Liar for CarryingLeader {
    fn on_receive(&mut self, _: &mut Context, _: PeerId, packet: &Packet) -> bool {
        self.certificates.extend(packet.microblock().map(|it| (it.header.hash(), it.certificate.clone())));
        true
    }

    fn on_send(&mut self, ctx: &mut Context, to: &[PeerId], packet: &Packet) -> bool {
        let Packet::Direct(Message::Directory(sender, Consensus::Proposal(proposal))) = packet else { return true };
        let mut block = proposal.block.clone();
        let body = &mut block.body;
        match self.miscarriage {
            Miscarriage::ForgedCertificate => {
                body.carried.iter_mut().for_each(|(_, certificate)| certificate.view += 1)
            }
            Miscarriage::Unmerged => body.carried.iter_mut().for_each(|(id, _)| id.hash = Hash::ZERO),
            Miscarriage::Everything => {
                let held =
                    body.microblocks.iter().filter_map(|id| Some((*id, self.certificates.get(&id.hash)?.clone())));
                body.carried = Some(held.collect::<Vec<_>>())
                    .filter(|all| all.len() > body.carried.len())
                    .unwrap_or(body.carried.clone());
            }
        }
        block.header.body = block.body.hash();
        block == proposal.block
            || propose(ctx, *sender, proposal, block)
                .map(|lie| ctx.send(to, Message::Directory(*sender, lie)))
                .is_none()
    }
}

/// Passes on each block that carries microblocks, but not with those.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CarriedForger {
    /// With none, so that its peers would have to fetch them.
    Strips,
    /// With other deltas.
    Deltas,
    /// With other certificates.
    Certificates,
}

impl CarriedForger {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::Strips, Self::Deltas, Self::Certificates];
}

impl Liar for CarriedForger {
    fn on_receive(&mut self, ctx: &mut Context, _: PeerId, packet: &Packet) -> bool {
        if let Packet::Gossip(Gossip::Block(block, carried, changes)) = packet
            && !carried.is_empty()
        {
            let mut carried = carried.clone();
            match self {
                Self::Strips => carried.clear(),
                Self::Deltas => carried.iter_mut().for_each(|it| *it = with_wrong_delta(it)),
                Self::Certificates => carried.iter_mut().for_each(|it| Arc::make_mut(it).certificate.view += 1),
            }
            ctx.lies.push((Vec::new(), Packet::Gossip(Gossip::Block(block.clone(), carried, changes.clone()))));
        }
        true
    }
}
