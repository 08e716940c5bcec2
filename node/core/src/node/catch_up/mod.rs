//! Getting final blocks that this node did not vote on: by gossip, by fetching, or by jumping to a snapshot.

mod checkpoint;
mod snapshot;

use std::collections::BTreeMap;
use std::sync::Arc;

use sherd_consensus::{Block, Certified, Height, Phase};
use sherd_directory::{FinalBlock, Ledger};
use sherd_primitives::{Hash, Millis, PeerId};
use sherd_shard::VerifiedMicroblock;

use self::checkpoint::Checkpoint;
use super::Node;
use crate::effects::Effects;
use crate::fetch::{Fetch, GRACE, anyone};
use crate::sync::{FastSync, Progress};
use crate::{FullBlock, Request, Verdict};

/// How many blocks ahead of the chain gossip is kept.
const WINDOW: Height = 32;
/// How long after a failed snapshot the node sticks to blocks.
const SNAPSHOT_COOLDOWN: Millis = 5_000;
/// How long a reply that left more to fetch counts as a sign of being behind.
const SYNCING_FOR: Millis = 2_000;
/// A peer is asked again only after a reply this large, so that a slow one cannot keep a node behind.
const GENEROUS_BLOCKS: Height = 32;
const GENEROUS_TRANSFERS: u64 = 8_192;

pub(super) struct CatchUp {
    /// Certified blocks that wait for their parents or microblocks.
    future: BTreeMap<Height, Arc<Certified<FinalBlock>>>,
    fetch: Fetch,
    behind_until: Millis,
    /// Answers that lacked the next block, from the first that said it was pruned.
    refusals: usize,
    fast: Option<FastSync>,
    fast_allowed_at: Millis,
    checkpoint: Option<Checkpoint>,
}

impl CatchUp {
    pub(super) fn new(now: Millis, checkpoint: Option<Hash>) -> Self {
        let mut fetch = Fetch::default();
        fetch.want(now, None);
        let checkpoint = checkpoint.map(Checkpoint::Unseen);
        Self {
            future: BTreeMap::new(),
            fetch,
            behind_until: 0,
            refusals: 0,
            fast: None,
            fast_allowed_at: 0,
            checkpoint,
        }
    }

    /// Notes that `peer` seems to have later blocks.
    pub(super) fn hint(&mut self, fx: &Effects, peer: PeerId) {
        if peer == fx.me { self.fetch.want(fx.now + GRACE, None) } else { self.fetch.hint(fx.now, peer) }
    }

    pub(super) fn ask_at_once(&mut self, now: Millis, peer: Option<PeerId>) {
        self.fetch.clear();
        self.fetch.want(now, peer);
    }

    /// The directory makes blocks even when idle, so silence means that gossip was lost or the chain has halted.
    pub(super) fn on_progress(&mut self, now: Millis, ledger: &Ledger) {
        self.future.retain(|height, _| *height > ledger.height());
        self.refusals = 0;
        self.fast.take_if(|fast| fast.height().is_some_and(|snapshot| snapshot <= ledger.height()));
        self.fetch.clear();
        self.fetch.want(now + if self.future.is_empty() { ledger.genesis().timing.step_cap_ms() } else { GRACE }, None);
    }

    pub(super) fn snapshot_progress(&self) -> Option<(u32, u32)> {
        self.fast.as_ref()?.progress()
    }

    fn is_blind(&self) -> bool {
        matches!(self.checkpoint, Some(Checkpoint::Unseen(_)))
    }
}

impl Node {
    /// Only proven signs count, or any peer could make this node refuse transfers.
    pub(super) fn is_syncing(&self) -> bool {
        self.fx.now < self.catch_up.behind_until
            || self.catch_up.snapshot_progress().is_some()
            || self.catch_up.checkpoint.is_some()
    }

    /// Applies what can be applied, and asks for what is overdue.
    pub(super) fn catch_up(&mut self) {
        while let Some(block) = self.catch_up.future.get(&(self.chain.ledger.height() + 1)).cloned()
            && let Some(merged) = self.microblocks.get_all(&block.block.body.microblocks)
        {
            self.catch_up.future.remove(&block.block.header.height);
            self.execute(block, merged);
            self.skew.observe(self.fx.unix, self.chain.ledger.header().timestamp);
        }
        let (fx, catch_up) = (&mut self.fx, &mut self.catch_up);
        fx.reached(catch_up.behind_until);
        match catch_up.fast.as_mut().map(|fast| fast.advance(fx)) {
            Some(Progress::GaveUp) => (catch_up.fast, catch_up.fast_allowed_at) = (None, fx.now + SNAPSHOT_COOLDOWN),
            // Until a snapshot is proven it may be a liar's, so blocks are still fetched.
            _ if catch_up.snapshot_progress().is_some() => return,
            _ => {}
        }
        if let Some(peer) = catch_up.fetch.poll(fx, anyone) {
            let Some(Checkpoint::Unseen(hash)) = catch_up.checkpoint else {
                return fx.ask(peer, Request::Blocks(self.chain.ledger.height() + 1));
            };
            if catch_up.fetch.attempts() % 32 == 16 {
                tracing::warn!("no peer has the checkpoint block {hash}; check the hash, or use a more recent one");
            }
            fx.ask(peer, Request::Checkpoint(hash));
        }
    }

    /// Checks a gossiped block. `None` means that it is too early to tell.
    pub(super) fn receive_block(&mut self, peer: PeerId, block: &Arc<Certified<FinalBlock>>) -> Option<Verdict> {
        let (ledger, header) = (&self.chain.ledger, &block.block.header);
        if header.height <= ledger.height()
            || self.catch_up.future.contains_key(&header.height)
            || self.catch_up.is_blind()
        {
            return Some(if *block == self.chain.tip { Verdict::Accept } else { Verdict::Ignore });
        }
        self.catch_up.hint(&self.fx, peer);
        if header.epoch > ledger.epoch() || header.height > ledger.height() + WINDOW {
            return None;
        }
        if !self.is_certified(block) {
            return Some(Verdict::Reject);
        }
        self.catch_up.future.insert(header.height, block.clone());
        Some(Verdict::Accept)
    }

    fn is_certified(&self, Certified { block, certificate }: &Certified<FinalBlock>) -> bool {
        certificate
            .verify(&self.chain.ledger.committees().directory, block.header.height, Phase::Commit, block.hash())
            .is_ok()
    }

    /// F2: even a certified block is executed here, so a captured directory can stop this node but not fool it.
    fn execute(&mut self, block: Arc<Certified<FinalBlock>>, merged: Vec<VerifiedMicroblock>) {
        match self.chain.ledger.replay(&block.block, merged) {
            Ok(transition) => self.apply(transition, block),
            Err(error) => {
                tracing::error!(height = block.block.header.height, "the directory certified an invalid block: {error}")
            }
        }
    }

    pub(super) fn on_blocks(&mut self, peer: PeerId, first: Height, tip: Height, blocks: Vec<FullBlock>) {
        self.indexer.note_history(&self.fx, peer, first);
        let (before, transfers_before) = (self.chain.ledger.height(), self.chain.ledger.header().total_transfers);
        if self.catch_up.is_blind()
            || self.catch_up.snapshot_progress().is_some()
            || self.start_fast_sync(peer, first, tip)
        {
            return;
        }
        for FullBlock { block, microblocks } in blocks {
            let ledger = &self.chain.ledger;
            if block.block.header.height != ledger.height() + 1 {
                continue;
            }
            let shards = &ledger.committees().shards;
            let verify = |(id, microblock): (_, Arc<_>)| match self.microblocks.get(id) {
                Some(known) => Some(known.clone()),
                None => VerifiedMicroblock::verify(microblock, shards.get(usize::from(id.shard))?, shards.len())
                    .ok()
                    .filter(|verified| verified.id() == *id),
            };
            let named = &block.block.body.microblocks;
            let whole = named.len() == microblocks.len() && self.is_certified(&block);
            match whole.then(|| named.iter().zip(microblocks).map(verify).collect()).flatten() {
                Some(merged) => self.execute(block, merged),
                None => return self.fx.penalize(peer, "sent a forged final block"),
            }
        }
        let (now, height) = (self.fx.now, self.chain.ledger.height());
        if height > before && tip > height {
            let transfers = self.chain.ledger.header().total_transfers - transfers_before;
            let generous = height - before >= GENEROUS_BLOCKS || transfers >= GENEROUS_TRANSFERS;
            self.catch_up.ask_at_once(now, generous.then_some(peer));
        }
        // The claimed tip is unproven, so it counts only from a peer that has just supplied a good many real blocks.
        if height > before {
            self.catch_up.behind_until = if height >= before + 4 && tip > height + 4 { now + SYNCING_FOR } else { 0 };
            if self.is_syncing() && height / 1_024 > before / 1_024 {
                tracing::info!("catching up: block {height} of {tip}");
            }
        }
    }
}
