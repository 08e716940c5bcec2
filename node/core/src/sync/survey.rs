//! R6: finding the last block of a chain that has halted for good, so that its recovery loses as little as it can.

use std::collections::BTreeMap;
use std::sync::Arc;

use sherd_consensus::{Block, Certified, Height, Phase};
use sherd_directory::{FullBlock, Genesis, Ledger, NewMember, Recovery, RecoveryError};
use sherd_primitives::{Crypto, Millis, PeerId, RulesVersion};

use super::Imported;
use super::import::verify_microblocks;
use crate::node::restore;
use crate::seat::CLOCK_TOLERANCE;
use crate::{Archive, BootError, Reply, Request};

/// What one stopped node holds, and what the nodes that it reaches add to that. It writes nothing.
pub struct Survey {
    ledger: Ledger,
    /// The height that each peer says it has.
    tips: BTreeMap<PeerId, Height>,
    /// The last block that each peer prepared, and this node. None is checked until the chain's end is known.
    prepared: BTreeMap<Option<PeerId>, FullBlock>,
}

impl Survey {
    /// Starts from the chain in `archive`, which follows `recovery`. `None` if it holds no chain.
    pub fn open(
        archive: Archive,
        genesis: Arc<Genesis>,
        recovery: Recovery,
        crypto: Arc<dyn Crypto>,
    ) -> Result<Option<Self>, BootError> {
        let Some(head) = archive.head()? else { return Ok(None) };
        let ledger = restore(archive, &head, genesis, crypto)?.0.following(recovery)?;
        ledger.rules().require(RulesVersion::LATEST)?;
        let prepared = archive.prepared_block()?.map(|block| (None, block)).into_iter().collect();
        Ok(Some(Self { ledger, tips: BTreeMap::new(), prepared }))
    }

    /// The state after the last final block that it has found.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// What to ask of every peer, again and again until their answers add nothing.
    pub fn requests(&self) -> [Request; 2] {
        [Request::Blocks(self.ledger.height() + 1), Request::Prepared]
    }

    /// Takes an answer, and says whether it made the chain longer.
    pub fn on_reply(&mut self, peer: PeerId, reply: Reply) -> bool {
        match reply {
            _ if !reply.is_bounded() => {}
            Reply::Blocks { tip, blocks, .. } => {
                self.tips.insert(peer, tip);
                let mut imported = Imported::fetched(self.ledger.clone(), RulesVersion::LATEST, blocks, peer, tip);
                return imported.blocks.pop().map(|(last, _)| self.ledger = last.ledger).is_some();
            }
            Reply::Prepared(Some(block)) => drop(self.prepared.insert(Some(peer), block)),
            _ => {}
        }
        false
    }

    /// The peers that have answered, each with the height that it says it has.
    pub fn tips(&self) -> &BTreeMap<PeerId, Height> {
        &self.tips
    }

    /// The recovery that hands the chain to `founders`, at Unix time `now`.
    ///
    /// A block that a member prepared or voted for may have been final on a node that is lost. The one from the latest
    /// view or term is kept. Of those that rest on a member's word, this node's own goes first, and then the most held.
    pub fn conclude(&self, founders: Vec<NewMember>, now: Millis) -> Result<Recovery, RecoveryError> {
        let ledger = &self.ledger;
        let valid = self.prepared.iter().filter(|(from, full)| self.is_backed(**from, full, now));
        let valid = valid.filter_map(|(from, full)| {
            let Certified { block, certificate } = &*full.block;
            let after = ledger.replay(block, verify_microblocks(ledger, full.clone())?.merged).ok()?.ledger;
            let holders = self.prepared.values().filter(|other| other.block.block.header == block.header).count();
            let latest = (!certificate.is_blank(), certificate.view, block.body.position.map(|it| it.term));
            Some(((latest, from.is_none(), holders), full, after))
        });
        match valid.max_by_key(|(rank, ..)| *rank) {
            Some((_, adopted, after)) => after.recover(founders, Some(adopted.clone())),
            None => ledger.recover(founders, None),
        }
    }

    /// Whether a quorum prepared the block, or a member says that it may have been decided without that (C8, O4).
    fn is_backed(&self, from: Option<PeerId>, full: &FullBlock, now: Millis) -> bool {
        let Certified { block, certificate } = &*full.block;
        let (ledger, directory) = (&self.ledger, &self.ledger.committees().directory);
        if !certificate.is_blank() {
            return certificate.verify(directory, ledger.height() + 1, Phase::Prepare, block.hash()).is_ok();
        }
        let could_be_decided = || {
            directory.has_fast_path()
                && ledger.schedule().admits(directory, block.origin())
                && ledger.check_signatures(block, |_| false).is_ok()
                && block.header.timestamp <= now.saturating_add(CLOCK_TOLERANCE)
                // F8: no quorum stands for the certificates that it carries.
                && full.microblocks.iter().all(|microblock| ledger.verify_named(microblock.clone(), None).is_ok())
        };
        from.is_none_or(|peer| directory.peers().any(|member| member == peer))
            && (ledger.consensus().has_log() || could_be_decided())
    }
}
