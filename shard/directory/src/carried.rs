//! F8: a small microblock goes only to the directory, and reaches other nodes with the final block that merges it.
//!
//! The block's hash covers its certificate, which the directory checks for everyone. That saves each node a message and
//! a pairing, which are most of what a small microblock costs.

use std::sync::Arc;

use sherd_consensus::{Block, Certificate, Phase};
use sherd_primitives::codec;
use sherd_shard::{Microblock, MicroblockId, VerifiedMicroblock};

use crate::ledger::require;
use crate::{BlockError, FinalBody, Ledger};

/// The most that a shard's leader sends of one microblock, in all its copies to the directory.
const MAX_DIRECT_BYTES: usize = 2 << 20;

impl Ledger {
    /// Whether a microblock is too small to be worth gossip of its own. One from each shard then fits a block.
    pub fn is_small(&self, microblock: &VerifiedMicroblock) -> bool {
        let committees = self.committees();
        let limit = (FinalBody::MAX_CARRIED_BYTES / committees.shards.len())
            .min(MAX_DIRECT_BYTES / committees.directory.members().len());
        self.rules().carries_microblocks() && microblock.bytes() <= limit && size(microblock) <= limit
    }

    /// The small ones among `merged`, as far as they fit.
    pub(crate) fn choose_carried(&self, merged: &[VerifiedMicroblock]) -> Vec<(MicroblockId, Certificate)> {
        let mut bytes = 0;
        let fitting = merged.iter().filter(|microblock| self.is_small(microblock)).take_while(|microblock| {
            bytes += size(microblock);
            bytes <= FinalBody::MAX_CARRIED_BYTES
        });
        fitting.map(|microblock| (microblock.id(), microblock.certificate.clone())).collect()
    }

    /// Checks that `body` carries only small microblocks of those that it has `merged`, and real certificates.
    pub(crate) fn check_carried(&self, body: &FinalBody, merged: &[VerifiedMicroblock]) -> Result<(), BlockError> {
        let (mut rest, mut bytes) = (merged.iter(), 0);
        for (id, certificate) in &body.carried {
            let microblock = rest.find(|microblock| microblock.id() == *id).filter(|it| self.is_small(it));
            let microblock = microblock.ok_or(BlockError::Broken("it carries a microblock that it may not"))?;
            bytes += size(microblock);
            let shard = &self.committees().shards[usize::from(id.shard)];
            let is_real = *certificate == microblock.certificate
                || certificate.verify(shard, id.height, Phase::Commit, id.hash).is_ok();
            require(is_real, "it carries a forged certificate")?;
        }
        require(bytes <= FinalBody::MAX_CARRIED_BYTES, "it carries too much")
    }
}

/// The same on every node, whichever of the microblock's certificates it holds.
fn size(microblock: &Microblock) -> usize {
    codec::encoded_len(microblock)
}

impl FinalBody {
    /// The certificate with which it carries a microblock, if it does.
    pub fn certificate_of(&self, id: &MicroblockId) -> Option<&Certificate> {
        self.carried.iter().find(|(carried, _)| carried == id).map(|(_, certificate)| certificate)
    }

    /// What travels with it, of the microblocks that it has `merged`.
    pub fn carried_of(&self, merged: &[VerifiedMicroblock]) -> Vec<Arc<Microblock>> {
        let with_certificate = |microblock: &VerifiedMicroblock| {
            let (certificate, mut shared) = (self.certificate_of(&microblock.id())?, microblock.shared());
            if shared.certificate != *certificate {
                Arc::make_mut(&mut shared).certificate = certificate.clone();
            }
            Some(shared)
        };
        merged.iter().filter_map(with_certificate).collect()
    }

    /// Whether these are exactly that.
    pub fn carries(&self, microblocks: &[Arc<Microblock>]) -> bool {
        let is_same = |((id, certificate), microblock): (&(MicroblockId, _), &Arc<Microblock>)| {
            (id.hash, certificate) == (microblock.header.hash(), &microblock.certificate)
                && microblock.delta.hash() == microblock.header.delta
        };
        self.carried.len() == microblocks.len() && self.carried.iter().zip(microblocks).all(is_same)
    }
}
