//! F7: joining without replaying. A peer offers a snapshot, epoch proofs show that its block is final, and the block's
//! header then vouches for every chunk.

use std::sync::Arc;

use sherd_consensus::Height;
use sherd_directory::{Chunk, EpochProof, StateTree, TrustAnchor, TrustError};
use sherd_primitives::{PeerId, RulesVersion};

use super::CheckChunk;
use super::download::Download;
use crate::effects::{Effects, Wake};
use crate::fetch::{Fetch, anyone};
use crate::{Reply, Request, SnapshotOffer, Write};

/// Fruitless requests in a row before the node goes back to asking for blocks.
const MAX_ATTEMPTS: u32 = 4;
/// Offers that no peer could prove, before it does the same.
const MAX_UNPROVEN: u32 = 4;

enum Stage {
    /// Waiting for an offer.
    Asking,
    /// Following hand-overs up to the epoch of the offer that this peer made.
    Proving(Arc<SnapshotOffer>, PeerId),
    Downloading(Download),
}

pub(crate) enum Progress {
    Going(Wake),
    GaveUp,
}

pub(crate) struct FastSync {
    trust: TrustAnchor,
    at_least: Height,
    stage: Stage,
    fetch: Fetch,
    unproven: u32,
}

impl FastSync {
    /// Looks for a snapshot at height `at_least` or later, starting with `peer`.
    pub(crate) fn start(fx: &Effects, trust: TrustAnchor, at_least: Height, peer: Option<PeerId>) -> Self {
        let mut fetch = Fetch::default();
        fetch.want(fx.now, peer);
        Self { trust, at_least, stage: Stage::Asking, fetch, unproven: 0 }
    }

    /// The latest rules that the chain is proven to have reached.
    pub(crate) fn rules(&self) -> RulesVersion {
        match &self.stage {
            Stage::Downloading(download) => download.offer.block.block.header.next_rules,
            _ => self.trust.rules(),
        }
    }

    /// The height of the snapshot, once it is proven.
    pub(crate) fn height(&self) -> Option<Height> {
        if let Stage::Downloading(download) = &self.stage { Some(download.height()) } else { None }
    }

    /// Chunks held and chunks in all, once the snapshot is proven.
    pub(crate) fn progress(&self) -> Option<(u32, u32)> {
        match &self.stage {
            Stage::Downloading(download) => Some(download.progress()),
            _ => None,
        }
    }

    pub(crate) fn advance(&mut self, fx: &mut Effects) -> Progress {
        if let Stage::Downloading(download) = &mut self.stage {
            return download.advance(fx);
        }
        if self.fetch.is_due(fx.now) && self.fetch.attempts() == MAX_ATTEMPTS {
            self.unproven += 1;
            if matches!(self.stage, Stage::Asking) || self.unproven == MAX_UNPROVEN {
                return Progress::GaveUp;
            }
            // The offer was of an epoch that nobody can show, so the next peer gets to make one.
            self.stage = Stage::Asking;
            self.fetch.restart(fx.now, None);
        }
        if let Some(peer) = self.fetch.poll(fx, anyone) {
            let is_asking = matches!(self.stage, Stage::Asking);
            // An offer made under later rules cannot even be read, and only the hand-overs can tell why (U2).
            if !is_asking || self.fetch.attempts() > 1 {
                fx.ask(peer, Request::EpochProofs(self.trust.epoch()));
            }
            if is_asking {
                fx.ask(peer, Request::Snapshot(self.at_least));
            }
        }
        Progress::Going(self.fetch.due())
    }

    pub(crate) fn on_reply(&mut self, fx: &mut Effects, peer: PeerId, reply: Reply) {
        let (lowest, asked) = (self.at_least.max(self.trust.height()), self.fetch.last_asked() == Some(peer));
        match (&mut self.stage, reply) {
            (Stage::Downloading(download), Reply::Chunk(height, index, leaves)) => {
                download.on_chunk(fx, peer, height, index, leaves)
            }
            (Stage::Asking, Reply::Snapshot(Some(offer))) if asked && offer.block.block.header.height >= lowest => {
                self.prove(fx, offer, peer, peer)
            }
            (Stage::Asking, Reply::Snapshot(_)) => self.fetch.skip(fx.now),
            (Stage::Asking, Reply::EpochProofs(proofs)) => {
                let advanced = self.follow(fx, peer, &proofs, u64::MAX);
                if advanced {
                    self.fetch.restart(fx.now, Some(peer));
                }
            }
            (Stage::Proving(offer, offerer), Reply::EpochProofs(proofs)) => {
                let (offer, offerer) = (offer.clone(), *offerer);
                if self.follow(fx, peer, &proofs, offer.block.block.header.epoch) {
                    self.prove(fx, offer, offerer, peer);
                } else {
                    self.fetch.skip(fx.now);
                }
            }
            _ => {}
        }
    }

    /// Follows hand-overs, up to the epoch `until` at most. Returns whether any was new.
    fn follow(&mut self, fx: &mut Effects, peer: PeerId, proofs: &[EpochProof], until: u64) -> bool {
        let needed = self.trust.epoch()..until;
        for proof in proofs.iter().filter(|proof| needed.contains(&proof.header.block.epoch)) {
            match self.trust.advance(proof) {
                Ok(()) => fx.write(Write::proof(proof)),
                // It may answer an older request.
                Err(TrustError::OutOfSequence) => break,
                Err(_) => {
                    fx.penalize(peer, "sent a forged epoch proof");
                    break;
                }
            }
        }
        self.trust.epoch() > needed.start
    }

    /// Starts the download if the offer can be proven now, and otherwise asks `helper` for more hand-overs.
    fn prove(&mut self, fx: &mut Effects, offer: Arc<SnapshotOffer>, offerer: PeerId, helper: PeerId) {
        let header = &offer.block.block.header;
        let whole = offer.epoch_state.hash() == header.epoch_state && offer.outline.matches(header.state_root);
        if whole && header.epoch > self.trust.epoch() {
            self.fetch.restart(fx.now, Some(helper));
            self.stage = Stage::Proving(offer, offerer);
        } else if whole && self.trust.check_block(&offer.block).is_ok() {
            tracing::info!(height = header.height, accounts = offer.outline.accounts(), "downloading a snapshot");
            self.stage = Stage::Downloading(Download::new(offer, offerer));
        } else {
            fx.penalize(offerer, "offered a forged snapshot");
            self.fetch.skip(fx.now);
            self.stage = Stage::Asking;
        }
    }

    /// Returns the snapshot with its last chunk.
    pub(crate) fn on_checked(
        &mut self,
        fx: &mut Effects,
        job: &CheckChunk,
        found: Option<(Chunk, Write)>,
    ) -> Option<(Arc<SnapshotOffer>, StateTree)> {
        let Stage::Downloading(download) = &mut self.stage else { return None };
        download.on_checked(fx, job, found).map(|state| (download.offer.clone(), state))
    }
}
