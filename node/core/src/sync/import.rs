//! The job that executes final blocks which this node did not vote on.
//!
//! F2, X5: even a certified block is executed, so a captured directory can stop this node but not make it mint.

use std::sync::Arc;

use sherd_consensus::{Certified, Height};
use sherd_contracts::Leaves;
use sherd_directory::{FinalBlock, FullBlock, Ledger, Transition, TrustAnchor};
use sherd_primitives::{PeerId, RulesVersion};
use sherd_shard::VerifiedMicroblock;

/// A peer is asked again only after a reply this large, so that a slow one cannot keep a node behind.
pub(crate) fn is_generous(blocks: Height, transfers: u64) -> bool {
    blocks >= 32 || transfers >= 8_192
}

/// A final block and its microblocks, with every certificate checked.
pub(crate) struct Verified {
    pub(crate) block: Arc<Certified<FinalBlock>>,
    pub(crate) merged: Vec<VerifiedMicroblock>,
    /// Its calls' changes, if this node is to apply those and not run the calls.
    pub(crate) changes: Option<Arc<Leaves>>,
}

/// The peer that a run of blocks was fetched from.
pub(crate) struct Source {
    pub(crate) peer: PeerId,
    /// The height that it says it has.
    pub(crate) tip: Height,
    pub(crate) sent_forgery: bool,
}

/// Consecutive blocks, executed.
pub(crate) struct Imported {
    pub(crate) blocks: Vec<(Transition, Arc<Certified<FinalBlock>>)>,
    /// `None` for gossip.
    pub(crate) source: Option<Source>,
}

impl Imported {
    /// Executes blocks that came by gossip.
    pub(crate) fn gossiped(ledger: Ledger, known_rules: RulesVersion, blocks: Vec<Verified>) -> Self {
        let mut blocks = blocks.into_iter();
        Self { blocks: execute(ledger, known_rules, |_| blocks.next()), source: None }
    }

    /// Checks and executes the blocks in a peer's reply, as far as they follow `ledger`.
    pub(crate) fn fetched(
        ledger: Ledger,
        known_rules: RulesVersion,
        blocks: Vec<FullBlock>,
        peer: PeerId,
        tip: Height,
    ) -> Self {
        let (mut blocks, mut sent_forgery) = (blocks.into_iter(), false);
        let blocks = execute(ledger, known_rules, |ledger| {
            let verified = verify(ledger, blocks.find(|full| full.block.block.header.height == ledger.height() + 1)?);
            sent_forgery = verified.is_none();
            verified
        });
        Self { blocks, source: Some(Source { peer, tip, sent_forgery }) }
    }
}

fn verify(ledger: &Ledger, full: FullBlock) -> Option<Verified> {
    TrustAnchor::of(ledger).check_block(&full.block).ok()?;
    verify_microblocks(ledger, full)
}

pub(super) fn verify_microblocks(
    ledger: &Ledger,
    FullBlock { block, microblocks, changes }: FullBlock,
) -> Option<Verified> {
    let named = &block.block.body.microblocks;
    if named.len() != microblocks.len() || (changes.is_some() && !block.block.header.carries(changes.as_deref())) {
        return None;
    }
    let verify = |(id, microblock): (&_, _)| {
        ledger.verify_named(microblock, block.block.body.certificate_of(id)).ok().filter(|it| it.id() == *id)
    };
    let merged = named.iter().zip(microblocks).map(verify);
    let merged = merged.collect::<Option<_>>()?;
    Some(Verified { block, merged, changes })
}

fn execute(
    mut ledger: Ledger,
    known_rules: RulesVersion,
    mut next: impl FnMut(&Ledger) -> Option<Verified>,
) -> Vec<(Transition, Arc<Certified<FinalBlock>>)> {
    let mut executed = Vec::new();
    while ledger.rules() <= known_rules
        && let Some(Verified { block, merged, changes }) = next(&ledger)
    {
        match ledger.follow(&block.block, merged, changes) {
            Ok(transition) => {
                ledger = transition.ledger.clone();
                executed.push((transition, block));
            }
            Err(error) => {
                tracing::error!(height = ledger.height() + 1, "the directory certified an invalid block: {error}");
                break;
            }
        }
    }
    executed
}
