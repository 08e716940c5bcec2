//! R6: finding the last block of a chain that has halted for good, so that its recovery loses as little as it can.

use std::collections::BTreeMap;
use std::sync::Arc;

use sherd_consensus::{Block, Certified, Height, Phase};
use sherd_directory::{FinalBlock, FullBlock, Genesis, Ledger, NewMember, Recovery, RecoveryError};
use sherd_primitives::{Crypto, PeerId, RulesVersion};

use super::Imported;
use super::import::verify_microblocks;
use crate::node::restore;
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

    /// The recovery that hands the chain to `founders`.
    ///
    /// A block that was prepared may have been final on a node that is lost, so the one from the latest view or term is kept.
    pub fn conclude(&self, founders: Vec<NewMember>) -> Result<Recovery, RecoveryError> {
        let (ledger, directory) = (&self.ledger, &self.ledger.committees().directory);
        let is_prepared = |from: &Option<PeerId>, Certified { block, certificate }: &Certified<FinalBlock>| {
            if ledger.consensus().has_log() {
                // O4: nobody has signed it, so it rests on a member's word.
                from.is_none_or(|peer| directory.peers().any(|member| member == peer))
            } else {
                certificate.verify(directory, ledger.height() + 1, Phase::Prepare, block.hash()).is_ok()
            }
        };
        let valid =
            self.prepared.iter().filter(|(from, full)| is_prepared(from, &full.block)).filter_map(|(_, full)| {
                let block = &full.block.block;
                Some((full, ledger.replay(block, verify_microblocks(ledger, full.clone())?.merged).ok()?.ledger))
            });
        match valid
            .max_by_key(|(full, _)| (full.block.certificate.view, full.block.block.body.position.map(|it| it.term)))
        {
            Some((adopted, after)) => after.recover(founders, Some(adopted.clone())),
            None => ledger.recover(founders, None),
        }
    }
}
