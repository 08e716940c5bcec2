//! Getting final blocks that this node did not vote on: by gossip, by fetching, or by jumping to a snapshot.

mod checkpoint;
mod snapshot;

use std::collections::BTreeMap;
use std::sync::Arc;

use sherd_consensus::{Certified, Height};
use sherd_contracts::Leaves;
use sherd_directory::{FinalBlock, FullBlock, Ledger, Transition, TrustAnchor};
use sherd_primitives::{Hash, Millis, PeerId};
use sherd_shard::Microblock;

use self::checkpoint::Checkpoint;
use super::Node;
use crate::effects::{Wake, earliest};
use crate::fetch::{Fetch, GRACE, anyone};
use crate::job::JobResult;
use crate::sync::{FastSync, Imported, Source, Verified, is_generous};
use crate::{JobKind, Request, Verdict};

/// How many blocks ahead of the chain gossip is kept.
const WINDOW: Height = 32;
/// How long a reply that left more to fetch counts as a sign of being behind.
const SYNCING_FOR: Millis = 2_000;

/// A block, and the changes that it carries.
type Gossiped = (Arc<Certified<FinalBlock>>, Option<Arc<Leaves>>);

pub(super) struct CatchUp {
    /// Certified blocks that wait for their parents or microblocks.
    future: BTreeMap<Height, Gossiped>,
    pub(super) fetch: Fetch,
    /// Whether a job is executing gossiped blocks, and whether one is executing a reply.
    importing_gossip: bool,
    importing_reply: bool,
    behind_until: Millis,
    /// Answers that lacked the next block, from the first that said it was pruned.
    refusals: usize,
    /// When that first one came.
    refused_since: Millis,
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
            importing_gossip: false,
            importing_reply: false,
            behind_until: 0,
            refusals: 0,
            refused_since: 0,
            fast: None,
            fast_allowed_at: 0,
            checkpoint,
        }
    }

    /// The directory makes blocks even when idle, so silence means that gossip was lost or the chain has halted.
    pub(super) fn on_progress(&mut self, now: Millis, ledger: &Ledger) {
        self.future.retain(|height, _| *height > ledger.height());
        self.refusals = 0;
        self.fast.take_if(|fast| fast.height().is_some_and(|snapshot| snapshot <= ledger.height()));
        self.fetch.clear();
        self.fetch.want(now + if self.future.is_empty() { ledger.timing().step_cap_ms() } else { GRACE }, None);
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
            || self.awaits_restart()
    }

    /// R6: whether the chain has yet to reach a restart in this node's recovery.
    pub(super) fn awaits_restart(&self) -> bool {
        self.chain.ledger.recovery().after(self.chain.ledger.height()).is_some()
    }

    /// Executes what can be executed, and asks for what is overdue.
    pub(super) fn catch_up(&mut self) -> Wake {
        self.import_gossip();
        let ledger = &self.chain.ledger;
        if !self.catch_up.importing_reply
            && let Some(block) = ledger.recovery().block_after(ledger.height())
        {
            self.import(self.fx.me, 0, vec![block]);
        }
        let now = self.fx.now;
        let (snapshot_at, synced_at) =
            (self.advance_fast_sync(), Some(self.catch_up.behind_until).filter(|&at| at > now));
        let (fx, catch_up) = (&mut self.fx, &mut self.catch_up);
        // Until a snapshot is proven it may be a liar's, so blocks are still fetched.
        let is_busy = catch_up.snapshot_progress().is_some()
            || catch_up.importing_gossip
            || catch_up.importing_reply
            || self.seats.directory.as_ref().is_some_and(|seat| seat.is_concluding());
        if is_busy {
            return earliest([snapshot_at, synced_at]);
        }
        match (catch_up.fetch.poll(fx, anyone), &catch_up.checkpoint) {
            (None, _) => {}
            (Some(peer), &Some(Checkpoint::Unseen(hash))) => {
                if catch_up.fetch.attempts() % 32 == 16 {
                    tracing::warn!("no peer has the checkpoint block {hash}; check the hash, or use a more recent one");
                }
                fx.ask(peer, Request::Checkpoint(hash));
            }
            (Some(peer), _) => fx.ask(peer, Request::Blocks(self.chain.ledger.height() + 1)),
        }
        earliest([snapshot_at, synced_at, catch_up.fetch.due()])
    }

    /// X5: whether this node runs the calls of a block that merges `microblocks`, though it could apply their changes.
    pub(super) fn needs_receipts<'a>(&self, microblocks: impl IntoIterator<Item = &'a Microblock>) -> bool {
        self.chain.head.lookup || self.entry.awaits_a_call(microblocks)
    }

    /// Starts a job on the gossiped blocks that follow the chain and have their microblocks.
    fn import_gossip(&mut self) {
        if self.catch_up.importing_gossip || self.catch_up.importing_reply {
            return;
        }
        let (ledger, mut blocks) = (&self.chain.ledger, Vec::new());
        for height in ledger.height() + 1.. {
            let Some((block, _)) = self.catch_up.future.get(&height) else { break };
            let Some(merged) = self.microblocks.get_all(&block.block.body.microblocks) else { break };
            let Some((block, changes)) = self.catch_up.future.remove(&height) else { break };
            let changes = changes.filter(|_| !self.needs_receipts(merged.iter().map(|microblock| &**microblock)));
            blocks.push(Verified { block, merged, changes });
        }
        if !blocks.is_empty() {
            let (ledger, known_rules) = (ledger.clone(), self.config.known_rules);
            self.catch_up.importing_gossip = true;
            self.fx.run(JobKind::Execute, move |_| {
                Ok(JobResult::Imported(Imported::gossiped(ledger, known_rules, blocks)))
            });
        }
    }

    /// Checks a gossiped block. `None` means that it is too early to tell.
    pub(super) fn receive_block(
        &mut self,
        peer: PeerId,
        block: &Arc<Certified<FinalBlock>>,
        carried: &[Arc<Microblock>],
        changes: &Option<Arc<Leaves>>,
    ) -> Option<Verdict> {
        let (ledger, FinalBlock { header, body }) = (&self.chain.ledger, &block.block);
        let is_whole = || header.carries(changes.as_deref()) && body.carries(carried);
        if header.height <= ledger.height()
            || self.catch_up.future.contains_key(&header.height)
            || self.catch_up.is_blind()
        {
            return Some(if *block == self.chain.tip && is_whole() { Verdict::Accept } else { Verdict::Ignore });
        }
        self.catch_up.fetch.hint(&self.fx, peer);
        let is_next = header.height == ledger.height() + 1;
        let is_of_later_term = !is_next && carried.iter().any(|it| !ledger.committees().serves(it.header.committee()));
        if header.epoch > ledger.epoch() || header.height > ledger.height() + WINDOW || is_of_later_term {
            return None;
        }
        if TrustAnchor::of(ledger).check_block(block).is_err() || !is_whole() {
            return Some(Verdict::Reject);
        }
        for microblock in carried {
            let Ok(verified) = ledger.verify_named(microblock.clone(), Some(&microblock.certificate)) else {
                return Some(Verdict::Reject);
            };
            self.microblocks.insert(&mut self.fx, ledger, verified);
        }
        let (seats, mut cx) = self.seats();
        if !seats
            .directory
            .as_mut()
            .is_some_and(|seat| seat.on_certified(&mut cx, header.hash(), &block.certificate, peer))
        {
            self.catch_up.future.insert(header.height, (block.clone(), changes.clone()));
        }
        Some(Verdict::Accept)
    }

    pub(super) fn on_blocks(&mut self, peer: PeerId, first: Height, tip: Height, blocks: Vec<FullBlock>) {
        self.indexer.note_history(&self.fx, peer, first);
        let Some(blocks) = self.backfill.on_blocks(&self.fx, &self.chain.head, peer, blocks) else { return };
        if blocks.is_empty() {
            self.catch_up.fetch.note_empty_answer(peer);
        }
        if self.catch_up.is_blind()
            || self.catch_up.importing_reply
            || self.catch_up.snapshot_progress().is_some()
            || self.start_fast_sync(peer, first, tip)
            || blocks.is_empty()
        {
            return;
        }
        self.import(peer, tip, blocks);
    }

    /// Starts a job on blocks from `peer`, which says that it has `tip`. Those of a recovery are from this node itself.
    fn import(&mut self, peer: PeerId, tip: Height, mut blocks: Vec<FullBlock>) {
        for FullBlock { microblocks, changes, .. } in &mut blocks {
            changes.take_if(|_| self.needs_receipts(microblocks.iter().map(|microblock| &**microblock)));
        }
        let (ledger, known_rules) = (self.chain.ledger.clone(), self.config.known_rules);
        self.catch_up.importing_reply = true;
        self.fx.run(JobKind::Execute, move |_| {
            Ok(JobResult::Imported(Imported::fetched(ledger, known_rules, blocks, peer, tip)))
        });
    }

    /// A user can send this node a call while a job applies that call's changes.
    fn lacks_receipts(&self, Transition { block, microblocks, calls, .. }: &Transition) -> bool {
        block.header.calls.is_some()
            && calls.receipts.is_empty()
            && self.needs_receipts(microblocks.iter().map(|microblock| &**microblock))
    }

    /// Applies a block that this node's seat decided.
    pub(super) fn apply_decided(&mut self, transition: Transition, block: Arc<Certified<FinalBlock>>) {
        if self.lacks_receipts(&transition) {
            self.catch_up.importing_gossip = true;
            return self.import_again(Imported { blocks: vec![(transition, block)], source: None });
        }
        self.apply_fresh(transition, block);
    }

    /// Repeats a job, and this time runs every call.
    fn import_again(&mut self, Imported { blocks, source }: Imported) {
        let (ledger, known_rules) = (self.chain.ledger.clone(), self.config.known_rules);
        let ahead = blocks.into_iter().filter(|(transition, _)| transition.ledger.height() > ledger.height());
        let blocks = ahead.map(|(it, block)| Verified { block, merged: it.microblocks, changes: None }).collect();
        self.fx.run(JobKind::Execute, move |_| {
            Ok(JobResult::Imported(Imported { source, ..Imported::gossiped(ledger, known_rules, blocks) }))
        });
    }

    pub(super) fn on_imported(&mut self, Imported { blocks, source }: Imported) {
        if blocks.iter().any(|(transition, _)| self.lacks_receipts(transition)) {
            return self.import_again(Imported { blocks, source });
        }
        let Some(Source { peer, tip, sent_forgery }) = source else {
            self.catch_up.importing_gossip = false;
            return blocks.into_iter().for_each(|(transition, block)| self.apply_fresh(transition, block));
        };
        if peer == self.fx.me && blocks.is_empty() {
            let height = self.chain.ledger.height();
            return self.fx.stop(format_args!("the recovery does not follow block {height} of this node's chain"));
        }
        self.catch_up.importing_reply = false;
        let (before, transfers_before) = (self.chain.ledger.height(), self.chain.ledger.header().total_transfers);
        for (transition, block) in blocks {
            self.apply(transition, block);
        }
        let (now, height) = (self.fx.now, self.chain.ledger.height());
        if sent_forgery {
            return self.fx.penalize(peer, "sent a forged final block");
        }
        if height == before {
            return;
        }
        if tip > height {
            let transfers = self.chain.ledger.header().total_transfers - transfers_before;
            let generous = is_generous(height - before, transfers);
            self.catch_up.fetch.restart(now, generous.then_some(peer));
        }
        // The claimed tip is unproven, so it counts only from a peer that has just supplied a good many real blocks.
        self.catch_up.behind_until = if height >= before + 4 && tip > height + 4 { now + SYNCING_FOR } else { 0 };
        if self.is_syncing() && height / 1_024 > before / 1_024 {
            tracing::info!("catching up: block {height} of {tip}");
        }
    }
}
