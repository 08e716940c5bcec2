//! A lookup fetches the blocks that it skipped, oldest first, whenever a peer has them.
//!
//! They are checked and run as in any sync, on a second ledger. That one is replayed from the stored blocks when a peer
//! first helps, so the list of gaps is all that a restart needs.

use sherd_consensus::{Certified, Height};
use sherd_directory::{EpochProof, FinalBlock, FullBlock, Ledger, Transition};
use sherd_primitives::{Millis, PeerId};
use sherd_shard::VerifiedMicroblock;

use super::{Imported, is_generous};
use crate::disk::key;
use crate::effects::{Effects, Wake};
use crate::fetch::{Fetch, anyone};
use crate::indexer::{BlockPart, Indexer};
use crate::job::JobResult;
use crate::{Archive, Gaps, Head, JobKind, Request, StoreError, Table, Write};

const TIMEOUT: Millis = 1_000;
/// No more is fetched while this many parts of earlier blocks wait for their bodies.
const MAX_UNINDEXED: usize = 128;
/// One job replays stored blocks until it has this many, or has changed this many leaves.
const REPLAY_BLOCKS: Height = 256;
const REPLAY_LEAVES: usize = 65_536;

/// Blocks from the start of the oldest gap on.
struct Offer {
    peer: PeerId,
    blocks: Vec<FullBlock>,
}

/// What a job did.
pub(crate) struct Backfilled {
    ledger: Ledger,
    /// The offer, while the ledger has yet to reach it.
    waiting: Option<Offer>,
    peer: PeerId,
    sent_forgery: bool,
    was_generous: bool,
    /// Whether it reached the gap's end, and that is not the block that the snapshot was of.
    is_other_chain: bool,
    writes: Vec<Write>,
    parts: Vec<BlockPart>,
}

pub(crate) struct Backfill {
    gaps: Gaps,
    ledger: Option<Ledger>,
    offer: Option<Offer>,
    running: bool,
    fetch: Fetch,
    refusals: usize,
}

impl Backfill {
    pub(crate) fn load(fx: &mut Effects, archive: Archive, head: &Head) -> Result<Self, StoreError> {
        let gaps = archive.gaps(head)?;
        fx.write_all(gaps.first().map(|_| gaps.save()));
        Ok(Self { gaps, ledger: None, offer: None, running: false, fetch: Fetch::with_timeout(TIMEOUT), refusals: 0 })
    }

    pub(crate) fn gaps(&self) -> &Gaps {
        &self.gaps
    }

    /// Notes a jump from the block at `from` to a snapshot at `to`.
    pub(crate) fn skip(&mut self, fx: &mut Effects, from: Height, to: Height) {
        self.gaps.add(from + 1..=to);
        fx.write(self.gaps.save());
        tracing::warn!(
            "no peer served blocks {} to {to}, so this lookup skipped them and cannot tell which transfers they hold; \
             it fetches them once it reaches a lookup that has them, so give it one as a bootnode",
            from + 1
        );
    }

    pub(crate) fn advance(&mut self, fx: &mut Effects, latest: &Ledger, indexer: &Indexer) -> Wake {
        let gap = self.gaps.first().filter(|_| !self.running)?;
        if let Some(offer) = self.offer.take() {
            self.running = true;
            let (ledger, latest) = (self.ledger.take(), latest.clone());
            fx.run(JobKind::Read, move |archive| {
                fill(archive, ledger, &latest, gap.into_inner(), offer).map(JobResult::Backfilled)
            });
            return None;
        }
        if indexer.has_backlog_below(*gap.start(), MAX_UNINDEXED) {
            return None;
        }
        if self.fetch.due().is_none() {
            self.fetch.want(fx.now, None);
        }
        if let Some(peer) = self.fetch.poll(fx, anyone) {
            fx.ask(peer, Request::Blocks(*gap.start()));
        }
        self.fetch.due()
    }

    /// Takes the blocks of a reply if they are from before `head`'s last gap ended, and otherwise gives them back.
    pub(crate) fn on_blocks(
        &mut self,
        fx: &Effects,
        head: &Head,
        peer: PeerId,
        blocks: Vec<FullBlock>,
    ) -> Option<Vec<FullBlock>> {
        let Some(gap) = self.gaps.first() else { return Some(blocks) };
        match blocks.first().map(|full| full.block.block.header.height) {
            Some(first) if first < head.first_height => {
                if first == *gap.start() && !self.running {
                    self.offer.get_or_insert(Offer { peer, blocks });
                }
                return None;
            }
            // Peers are asked in quick turn, with a pause after each round.
            None if self.fetch.last_asked() == Some(peer) => {
                self.fetch.note_empty_answer(peer);
                self.refusals += 1;
                if !self.refusals.is_multiple_of(fx.peers.len()) {
                    self.fetch.skip(fx.now);
                }
            }
            _ => {}
        }
        Some(blocks)
    }

    pub(crate) fn on_filled(&mut self, fx: &mut Effects, head: &mut Head, indexer: &mut Indexer, done: Backfilled) {
        let Backfilled { ledger, waiting, peer, sent_forgery, was_generous, is_other_chain, writes, parts } = done;
        let height = ledger.height();
        if is_other_chain {
            return fx.stop(format_args!(
                "peers served a chain that does not lead to this node's block {height}; \
                 sync into a new data directory from other peers"
            ));
        }
        (self.ledger, self.offer, self.running) = (Some(ledger), waiting, false);
        if sent_forgery {
            fx.penalize(peer, "sent a forged final block");
        }
        if writes.is_empty() {
            return;
        }
        fx.write_all(writes);
        parts.into_iter().for_each(|part| indexer.add_old(fx, part, peer));
        self.gaps.fill(height);
        fx.write(self.gaps.save());
        self.fetch.restart(fx.now, (was_generous && !sent_forgery).then_some(peer));
        if self.gaps.first().is_none() {
            (head.first_height, self.ledger) = (0, None);
            fx.write(head.save());
            tracing::info!("this lookup has fetched all the blocks that it skipped");
        }
    }
}

/// Brings `ledger` towards the gap from `first` to `last`, and once it is there, through the blocks on offer.
fn fill(
    archive: Archive,
    ledger: Option<Ledger>,
    latest: &Ledger,
    (first, last): (Height, Height),
    Offer { peer, mut blocks }: Offer,
) -> Result<Backfilled, StoreError> {
    let found = || Ledger::found(latest.genesis().clone(), latest.crypto().clone()).ledger;
    let ledger =
        ledger.map_or_else(|| found().following(latest.recovery().clone()), Ok).map_err(StoreError::damaged)?;
    let (ledger, writes, parts) = (replay(archive, ledger, first - 1)?, Vec::new(), Vec::new());
    let mut done = Backfilled {
        ledger,
        waiting: None,
        peer,
        sent_forgery: false,
        was_generous: false,
        is_other_chain: false,
        writes,
        parts,
    };
    if done.ledger.height() + 1 < first {
        return Ok(Backfilled { waiting: Some(Offer { peer, blocks }), ..done });
    }
    blocks.retain(|full| full.block.block.header.height <= last);
    // X5: only running the calls gives their receipts.
    blocks.iter_mut().for_each(|full| full.changes = None);
    let imported = Imported::fetched(done.ledger.clone(), latest.rules(), blocks, peer, last);
    done.sent_forgery = imported.source.is_some_and(|source| source.sent_forgery);
    let transfers = imported.blocks.iter().map(|(_, block)| u64::from(block.block.header.transfers)).sum();
    done.was_generous = is_generous(imported.blocks.len() as Height, transfers);
    imported.blocks.into_iter().for_each(|(transition, block)| done.store(transition, &block));
    if done.ledger.height() == last {
        done.is_other_chain = archive.block(last)?.is_none_or(|own| own.block.header != *done.ledger.header());
    }
    Ok(done)
}

/// Applies some of the stored blocks up to `goal`. They were checked when they came, and their calls were run.
fn replay(archive: Archive, mut ledger: Ledger, goal: Height) -> Result<Ledger, StoreError> {
    let (goal, mut leaves) = (goal.min(ledger.height() + REPLAY_BLOCKS), 0);
    while ledger.height() < goal && leaves < REPLAY_LEAVES {
        let height = ledger.height() + 1;
        let damaged = || StoreError::damaged(format_args!("the stored block {height} is missing or damaged"));
        let FullBlock { block, microblocks, .. } = archive.full_block(height)?.ok_or_else(damaged)?;
        let merged = microblocks.into_iter().map(VerifiedMicroblock::trusted).collect();
        let transition = ledger.follow(&block.block, merged, archive.call_changes(height)?).map_err(|_| damaged())?;
        (ledger, leaves) = (transition.ledger, leaves + transition.changed.len());
    }
    Ok(ledger)
}

impl Backfilled {
    /// All that a lookup keeps of a block, but for the state, which is past it already.
    fn store(&mut self, transition: Transition, block: &Certified<FinalBlock>) {
        let Transition { microblocks, ledger, calls, payouts, .. } = transition;
        let (writes, header) = (&mut self.writes, &block.block.header);
        writes.extend(microblocks.iter().flat_map(Write::microblock));
        writes.extend(Write::block(0, block, &ledger));
        if header.calls.is_some() {
            writes.push(Write::put(Table::CallChanges, key::number(header.height), &calls.changes));
            writes.extend(Write::receipts(header.height, &calls.receipts));
        }
        if header.hands_over {
            let proof = EpochProof::new(block, ledger.committees().directory.members().to_vec());
            writes.extend([Write::proof(&proof), Write::epoch(&ledger, payouts)]);
        }
        let with_bodies = microblocks.iter().filter(|microblock| microblock.transfers() > 0);
        self.parts.extend(with_bodies.map(|microblock| (header.height, microblock.header.shard)));
        self.parts.dedup();
        self.ledger = ledger;
    }
}
