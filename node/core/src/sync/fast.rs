//! F7: joining without replaying. A peer offers a snapshot, epoch proofs show that its block is final, and the block's
//! header then vouches for every chunk.

use std::sync::Arc;

use sherd_consensus::{Block, Certified, Height};
use sherd_directory::{Chunk, StateTree, Trust};
use sherd_primitives::PeerId;

use super::CheckChunk;
use super::download::Download;
use crate::effects::Effects;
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
    Going,
    GaveUp,
    Done(Arc<SnapshotOffer>, StateTree),
}

pub(crate) struct FastSync {
    trust: Trust,
    at_least: Height,
    stage: Stage,
    fetch: Fetch,
    unproven: u32,
}

impl FastSync {
    /// Looks for a snapshot at height `at_least` or later, starting with `peer`.
    pub(crate) fn start(fx: &Effects, trust: Trust, at_least: Height, peer: Option<PeerId>) -> Self {
        let mut fetch = Fetch::default();
        fetch.want(fx.now, peer);
        Self { trust, at_least, stage: Stage::Asking, fetch, unproven: 0 }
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
        let request = match &mut self.stage {
            Stage::Downloading(download) => {
                return if download.advance(fx) { Progress::Going } else { Progress::GaveUp };
            }
            Stage::Asking => Request::Snapshot(self.at_least),
            Stage::Proving(..) => Request::EpochProofs(self.trust.epoch()),
        };
        match self.fetch.poll(fx, anyone) {
            Some(peer) if self.fetch.attempts() > MAX_ATTEMPTS => {
                let Stage::Proving(_, offerer) = self.stage else { return Progress::GaveUp };
                (self.stage, self.unproven) = (Stage::Asking, self.unproven + 1);
                if self.unproven == MAX_UNPROVEN {
                    return Progress::GaveUp;
                }
                // The offer was of an epoch that nobody can show, so someone else gets to make one.
                self.fetch.clear();
                self.fetch.want(fx.now, Some(peer).filter(|peer| *peer != offerer));
                return self.advance(fx);
            }
            Some(peer) => fx.ask(peer, request),
            None => {}
        }
        Progress::Going
    }

    pub(crate) fn on_reply(&mut self, fx: &mut Effects, peer: PeerId, reply: Reply) {
        let (lowest, asked) = (self.at_least.max(self.trust.height()), self.fetch.asked(&peer));
        match (&mut self.stage, reply) {
            (Stage::Downloading(download), Reply::Chunk(height, index, accounts)) => {
                download.on_chunk(fx, peer, height, index, accounts)
            }
            (Stage::Asking, Reply::Snapshot(Some(offer))) if asked && offer.block.block.header.height >= lowest => {
                self.prove(fx, offer, peer, peer)
            }
            (Stage::Proving(offer, offerer), Reply::EpochProofs(proofs)) => {
                let (offer, offerer, before) = (offer.clone(), *offerer, self.trust.epoch());
                let needed = before..offer.block.block.header.epoch;
                for proof in proofs.iter().filter(|proof| needed.contains(&proof.header.block.epoch)) {
                    if self.trust.advance(proof).is_err() {
                        fx.penalize(peer, "sent a forged epoch proof");
                        break;
                    }
                    fx.write(Write::proof(proof));
                }
                if self.trust.epoch() > before { self.prove(fx, offer, offerer, peer) } else { self.fetch.skip(fx.now) }
            }
            (Stage::Asking, Reply::Snapshot(_)) => self.fetch.skip(fx.now),
            _ => {}
        }
    }

    /// Starts the download if the offer can be proven now, and otherwise asks `helper` for more hand-overs.
    fn prove(&mut self, fx: &mut Effects, offer: Arc<SnapshotOffer>, offerer: PeerId, helper: PeerId) {
        let Certified { block, certificate } = &offer.block;
        let header = Certified { block: block.header.clone(), certificate: certificate.clone() };
        let whole = block.hash() == block.header.hash()
            && offer.epoch_state.hash() == block.header.epoch_state
            && offer.outline.matches(block.header.state_root);
        if whole && block.header.epoch > self.trust.epoch() {
            self.fetch.clear();
            self.fetch.want(fx.now, Some(helper));
            self.stage = Stage::Proving(offer, offerer);
        } else if whole && self.trust.verify(&header).is_ok() {
            tracing::info!(height = block.header.height, accounts = offer.outline.accounts(), "downloading a snapshot");
            self.stage = Stage::Downloading(Download::new(offer, offerer));
        } else {
            fx.penalize(offerer, "offered a forged snapshot");
            self.fetch.skip(fx.now);
            self.stage = Stage::Asking;
        }
    }

    pub(crate) fn on_checked(&mut self, fx: &mut Effects, job: &CheckChunk, found: Option<(Chunk, Write)>) -> Progress {
        let Stage::Downloading(download) = &mut self.stage else { return Progress::Going };
        download
            .on_checked(fx, job, found)
            .map_or(Progress::Going, |state| Progress::Done(download.offer.clone(), state))
    }
}
