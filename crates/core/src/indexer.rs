//! S8: final blocks carry no transfer bodies, so whoever must answer for a transfer fetches them from the signers.
//!
//! A lookup node does that for every block. Any other node does it where a block spent the nonce of a transfer that it
//! accepted, to tell final from replaced. The work left is on disk, written with the block, so a restart loses none.

use std::collections::{BTreeMap, BTreeSet};

use sherd_consensus::Height;
use sherd_primitives::{FastMap, FastSet, Hash, Millis, PeerId, TransferRules};
use sherd_shard::{Batch, MicroHeader};

use crate::disk::{Chore, applied, key};
use crate::effects::Effects;
use crate::{Archive, Head, Location, Request, StoreError, Table, Write};

/// Blocks being read or fetched at once.
const MAX_ACTIVE: usize = 4;
const FIRST_RETRY: Millis = 500;
const MAX_DOUBLINGS: u32 = 6;
/// After this many failed fetches, a block's transfers stop taking room in the entry node's pool.
const PATIENCE: u32 = 12;

/// A job that indexes one block, or finds what is missing for that.
pub(crate) struct IndexBlock {
    pub(crate) height: Height,
    head: Head,
}

pub(crate) enum Indexed {
    Missing {
        epoch: u64,
        digests: Vec<Hash>,
        signers: Vec<PeerId>,
    },
    /// `lost` are this node's transfers that the block did not apply, though it spent their nonces.
    Done {
        writes: Vec<Write>,
        lost: FastSet<Hash>,
    },
}

impl IndexBlock {
    pub(crate) fn run(&self, archive: Archive, rules: &TransferRules) -> Result<Indexed, StoreError> {
        let pruned = || Ok(Indexed::Done { writes: Vec::new(), lost: FastSet::default() });
        let Some(Chore { shards, spent }) = archive.read(Table::Chores, &key::number(self.height))? else {
            return pruned();
        };
        let Some(block) = archive.block(self.height)?.map(|certified| certified.block) else { return pruned() };
        let Some(headers) = archive.micro_headers(&block)? else { return pruned() };
        let epoch = block.header.epoch;

        let (mut parts, mut start) = (Vec::new(), 0);
        for header in &headers {
            let mut digests = Vec::new();
            for selection in &header.block.selections {
                if shards.contains(&header.block.shard) {
                    match archive.batch(epoch, &selection.batch)? {
                        Some(batch) => parts.push((start, selection, batch)),
                        None => digests.push(selection.batch),
                    }
                }
                start += selection.applied.count() as u32;
            }
            if !digests.is_empty() {
                let members = archive
                    .epoch(epoch)?
                    .and_then(|record| record.roster.serving_shards().into_iter().nth(header.block.shard.into()));
                let signed = members
                    .into_iter()
                    .flatten()
                    .enumerate()
                    .filter(|(at, _)| header.certificate.votes.signers.contains(*at));
                return Ok(Indexed::Missing {
                    epoch,
                    digests,
                    signers: signed.map(|(_, member)| member.identity.peer_id).collect(),
                });
            }
        }

        let (mut writes, mut lost): (_, FastSet<_>) = (Vec::new(), spent.into_iter().collect());
        for (start, selection, batch) in parts {
            for (position, transfer) in
                (start..).zip(applied(&batch, selection, 0..usize::MAX, rules).unwrap_or_default())
            {
                if lost.remove(&transfer.id()) || self.head.lookup {
                    let key = key::hash(self.head.generation(epoch), &transfer.id());
                    writes.push(Write::put(Table::Locations, key, &Location { height: self.height, position }));
                }
            }
        }
        Ok(Indexed::Done { writes, lost })
    }
}

#[derive(Default)]
struct Task {
    spent: Vec<Hash>,
    failures: u32,
}

struct Asked {
    peer: PeerId,
    epoch: u64,
    digests: FastSet<Hash>,
    until: Millis,
}

#[derive(Default)]
pub(crate) struct Indexer {
    tasks: BTreeMap<Height, Task>,
    /// Tasks that are neither running nor waiting for a reply, by when they may run.
    schedule: BTreeSet<(Millis, Height)>,
    running: usize,
    asked: BTreeMap<Height, Asked>,
}

impl Indexer {
    pub(crate) fn load(archive: Archive) -> Result<Self, StoreError> {
        let mut indexer = Self::default();
        archive.0.scan(Table::Chores, &[], &mut |key, _| {
            key::leading_number(key).into_iter().for_each(|height| indexer.enqueue(0, height, Vec::new()));
            true
        })?;
        Ok(indexer)
    }

    fn enqueue(&mut self, time: Millis, height: Height, spent: Vec<Hash>) {
        self.tasks.insert(height, Task { spent, failures: 0 });
        self.schedule.insert((time, height));
    }

    pub(crate) fn add(&mut self, fx: &mut Effects, height: Height, chore: Chore) {
        if !chore.shards.is_empty() {
            fx.write(Write::put(Table::Chores, key::number(height), &chore));
            self.enqueue(fx.now, height, chore.spent);
        }
    }

    /// The height up to which nothing is left to do.
    pub(crate) fn indexed_height(&self, tip: Height) -> Height {
        self.tasks.first_key_value().map_or(tip, |(height, _)| height - 1)
    }

    pub(crate) fn is_indexed(&self, height: Height) -> bool {
        !self.tasks.contains_key(&height)
    }

    pub(crate) fn advance(&mut self, fx: &mut Effects, head: &Head) {
        let overdue: Vec<_> =
            self.asked.extract_if(.., |_, asked| fx.reached(asked.until)).map(|(height, _)| height).collect();
        overdue.into_iter().for_each(|height| self.retry(fx.now, height, true));
        while let Some(&(time, height)) = self.schedule.first().filter(|_| self.running + self.asked.len() < MAX_ACTIVE)
        {
            if !fx.reached(time) {
                break;
            }
            self.schedule.pop_first();
            self.running += 1;
            fx.run(IndexBlock { height, head: head.clone() });
        }
    }

    fn retry(&mut self, now: Millis, height: Height, failed: bool) {
        let Some(task) = self.tasks.get_mut(&height) else { return };
        task.failures += u32::from(failed);
        // The first few tries go to other signers at once. After that the bodies are rare, and asking is slowed.
        let wait = task
            .failures
            .checked_sub(4)
            .filter(|_| failed)
            .map_or(0, |beyond| FIRST_RETRY << (beyond / 4).min(MAX_DOUBLINGS));
        self.schedule.insert((now + wait, height));
    }

    /// Returns this node's transfers that are now resolved, each with whether it lost its nonce to another.
    pub(crate) fn on_indexed(&mut self, fx: &mut Effects, height: Height, indexed: Indexed) -> Vec<(Hash, bool)> {
        self.running -= 1;
        let Some(task) = self.tasks.get_mut(&height) else { return Vec::new() };
        match indexed {
            Indexed::Done { writes, lost } => {
                fx.write_all(writes);
                fx.write(Write::Delete(Table::Chores, key::number(height)));
                let spent = self.tasks.remove(&height).map(|task| task.spent).unwrap_or_default();
                spent.into_iter().map(|id| (id, lost.contains(&id))).collect()
            }
            Indexed::Missing { epoch, mut digests, mut signers } => {
                let given_up = if task.failures >= PATIENCE { std::mem::take(&mut task.spent) } else { Vec::new() };
                signers.retain(|peer| *peer != fx.me);
                let turn = height as usize % signers.len().max(1);
                signers.rotate_left(turn);
                signers.sort_by_key(|peer| !fx.reaches(peer));
                // Signers prune in time, but other lookup nodes keep everything.
                signers.extend(&fx.peers);
                match (task.failures as usize).checked_rem(signers.len()).map(|at| signers[at]) {
                    Some(peer) => {
                        digests.truncate(MicroHeader::MAX_BATCHES);
                        let until = fx.now + 2 * FIRST_RETRY * Millis::from(1 + task.failures.min(8));
                        self.asked
                            .insert(height, Asked { peer, epoch, digests: digests.iter().copied().collect(), until });
                        fx.ask(peer, Request::Batches(epoch, digests));
                    }
                    None => self.retry(fx.now, height, true),
                }
                given_up.into_iter().map(|id| (id, false)).collect()
            }
        }
    }

    /// Stores those of `batches` that were asked for. A certified microblock names each, so none needs checking.
    pub(crate) fn on_batches(&mut self, fx: &mut Effects, peer: PeerId, batches: &FastMap<Hash, Batch>) {
        let helps = |asked: &Asked| batches.keys().any(|digest| asked.digests.contains(digest));
        let mut answered: Vec<_> =
            self.asked.iter().filter(|(_, asked)| helps(asked)).map(|(height, _)| *height).collect();
        if batches.is_empty() {
            answered.extend(self.asked.iter().find(|(_, asked)| asked.peer == peer).map(|(height, _)| *height));
        }
        for height in answered {
            let Some(asked) = self.asked.remove(&height) else { continue };
            let wanted = batches.iter().filter(|(digest, _)| asked.digests.contains(digest));
            fx.write_all(wanted.map(|(digest, batch)| Write::batch(asked.epoch, digest, batch)));
            self.retry(fx.now, height, batches.is_empty());
        }
    }
}
