//! S8: final blocks carry no transfer bodies, so whoever must answer for a transfer fetches them from the signers.
//!
//! A lookup node does that for every block. Any other node does it where a block spent the nonce of a transfer that it
//! accepted, to tell final from replaced. The work left is on disk, written with the block, so a restart loses none.

use std::collections::{BTreeMap, BTreeSet};

use sherd_consensus::Height;
use sherd_primitives::{FastMap, FastSet, Hash, Millis, PeerId, TransferRules};
use sherd_shard::Batch;

use crate::disk::{applied, key};
use crate::effects::Effects;
use crate::fetch::anyone;
use crate::{Archive, Head, Location, Request, StoreError, Table, Write};

/// Parts being read or fetched at once.
pub const MAX_INDEX_TASKS: usize = 8;
/// This many tries go to signers at once. After that the bodies seem rare, and asking is slowed.
const QUICK_TRIES: u32 = 4;
const FIRST_RETRY: Millis = 500;
const MAX_DOUBLINGS: u32 = 6;
/// After this many failed fetches, what did come is indexed, and the block's transfers stop taking room in the pool.
const PATIENCE: u32 = 12;

/// One shard's part of the final block at one height. Parts are indexed apart, so no shard holds up another's.
pub(crate) type BlockPart = (Height, u16);

/// A job that does one part, or finds what is missing for that.
pub(crate) struct IndexBlock {
    pub(crate) part: BlockPart,
    head: Head,
    /// Index the batches at hand even if others are missing.
    salvage: bool,
}

#[derive(Default)]
pub(crate) struct Indexed {
    writes: Vec<Write>,
    /// This node's transfers that the block did not apply, though it spent their nonces. It counts if nothing is missing.
    lost: FastSet<Hash>,
    missing: Option<Missing>,
}

/// The batches that one microblock lacks.
struct Missing {
    epoch: u64,
    digests: Vec<Hash>,
    signers: Vec<PeerId>,
}

impl IndexBlock {
    pub(crate) fn run(&self, archive: Archive, rules: &TransferRules) -> Result<Indexed, StoreError> {
        let (height, shard) = self.part;
        let pruned = || Ok(Indexed::default());
        let Some(block) = archive.block(height)?.map(|certified| certified.block) else { return pruned() };
        let Some(headers) = archive.micro_headers(&block)? else { return pruned() };
        let epoch = block.header.epoch;

        let mut position =
            headers.iter().filter(|header| header.block.shard < shard).map(|header| header.block.transfers()).sum();
        let (mut parts, mut missing) = (Vec::new(), None);
        for header in headers.iter().filter(|header| header.block.shard == shard) {
            let mut digests = Vec::new();
            for selection in &header.block.selections {
                match archive.batch(epoch, &selection.batch)? {
                    Some(batch) => parts.push((position, selection, batch)),
                    None => digests.push(selection.batch),
                }
                position += selection.applied.count() as u32;
            }
            if !digests.is_empty() && missing.is_none() {
                let members = archive
                    .epoch(epoch)?
                    .and_then(|record| record.roster.serving_shards().into_iter().nth(shard.into()));
                let signed = header.certificate.votes.signers.iter().filter_map(|at| members.as_ref()?.get(at));
                let signers = signed.map(|member| member.identity.peer_id).collect();
                missing = Some(Missing { epoch, digests, signers });
            }
            if missing.is_some() && !self.salvage {
                return Ok(Indexed { missing, ..Indexed::default() });
            }
        }

        let spent: Vec<Hash> = archive.read(Table::Unindexed, &key::shard(height, shard))?.unwrap_or_default();
        let (mut found, mut lost): (_, FastSet<_>) = (Vec::new(), spent.into_iter().collect());
        for (start, selection, batch) in parts {
            let transfers = applied(&batch, selection, 0..usize::MAX, rules).unwrap_or_default();
            let ids = transfers.iter().map(|transfer| transfer.id()).zip(start..);
            found.extend(ids.filter(|(id, _)| lost.remove(id) || self.head.lookup));
        }
        // The store takes keys in order much faster.
        found.sort_unstable();
        let locate = |(id, position)| {
            Write::put(Table::Locations, key::hash(self.head.generation(epoch), &id), &Location { height, position })
        };
        Ok(Indexed { writes: found.into_iter().map(locate).collect(), lost, missing })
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

/// Signers prune in time, and lookup nodes keep everything. So after the quick tries three groups take turns: signers,
/// who may only have been out of reach, likely lookup nodes, and anyone.
fn whom_to_ask(
    fx: &Effects,
    mut signers: Vec<PeerId>,
    archives: &BTreeSet<PeerId>,
    height: Height,
    failures: u32,
) -> Option<PeerId> {
    signers.retain(|peer| *peer != fx.me);
    let first = height as usize % signers.len().max(1);
    signers.rotate_left(first);
    signers.sort_by_key(|peer| !fx.reaches(peer));
    let mut groups = vec![signers, archives.iter().copied().collect(), anyone(fx)];
    groups.retain(|group| !group.is_empty());
    groups.truncate(if failures < QUICK_TRIES { 1 } else { groups.len() });
    let group = &groups[(failures as usize).checked_rem(groups.len())?];
    Some(group[failures as usize / groups.len() % group.len()])
}

#[derive(Default)]
pub(crate) struct Indexer {
    tasks: BTreeMap<BlockPart, Task>,
    /// Tasks that are neither running nor waiting for a reply, by when they may run.
    schedule: BTreeSet<(Millis, BlockPart)>,
    /// The same for tasks whose bodies nobody seems to have. They must not hold up new blocks.
    backed_off: BTreeSet<(Millis, BlockPart)>,
    running: usize,
    asked: BTreeMap<BlockPart, Asked>,
    /// Peers that last said they have the chain from its start, and so are likely lookup nodes.
    archives: BTreeSet<PeerId>,
}

impl Indexer {
    pub(crate) fn load(archive: Archive) -> Result<Self, StoreError> {
        let mut indexer = Self::default();
        archive.0.scan(Table::Unindexed, &[], &mut |key, _| {
            let part = key::leading_number(key).zip(key.last_chunk().copied().map(u16::from_be_bytes));
            part.into_iter().for_each(|part| indexer.enqueue(0, part, Vec::new()));
            true
        })?;
        Ok(indexer)
    }

    fn enqueue(&mut self, time: Millis, part: BlockPart, spent: Vec<Hash>) {
        self.tasks.insert(part, Task { spent, failures: 0 });
        self.schedule.insert((time, part));
    }

    /// `spent` are this node's transfers whose nonces that part of the block spent.
    pub(crate) fn add(&mut self, fx: &mut Effects, part: BlockPart, spent: Vec<Hash>) {
        fx.write(Write::put(Table::Unindexed, key::shard(part.0, part.1), &spent));
        self.enqueue(fx.now, part, spent);
    }

    /// Notes that `peer` says it has every block from `first` on.
    pub(crate) fn note_history(&mut self, fx: &Effects, peer: PeerId, first: Height) {
        self.archives.insert(peer);
        self.archives.retain(|archive| fx.reaches(archive) && (*archive != peer || first == 0));
    }

    /// The height up to which nothing is left to do.
    pub(crate) fn indexed_height(&self, tip: Height) -> Height {
        self.tasks.first_key_value().map_or(tip, |((height, _), _)| height - 1)
    }

    pub(crate) fn is_indexed(&self, height: Height) -> bool {
        self.tasks.range((height, 0)..(height + 1, 0)).next().is_none()
    }

    pub(crate) fn advance(&mut self, fx: &mut Effects, head: &Head) {
        let overdue: Vec<_> =
            self.asked.extract_if(.., |_, asked| fx.reached(asked.until)).map(|(part, _)| part).collect();
        overdue.into_iter().for_each(|part| self.retry(fx.now, part, true));
        for (line, room) in [(&mut self.schedule, MAX_INDEX_TASKS), (&mut self.backed_off, MAX_INDEX_TASKS / 4)] {
            while self.running + self.asked.len() < room
                && let Some(&(time, part)) = line.first()
                && fx.reached(time)
            {
                line.pop_first();
                self.running += 1;
                let salvage = self.tasks.get(&part).is_some_and(|task| task.failures == PATIENCE);
                fx.run(IndexBlock { part, head: head.clone(), salvage });
            }
        }
    }

    fn retry(&mut self, now: Millis, part: BlockPart, failed: bool) {
        let Some(task) = self.tasks.get_mut(&part) else { return };
        task.failures += u32::from(failed);
        match task.failures.checked_sub(QUICK_TRIES).filter(|_| failed) {
            None => self.schedule.insert((now, part)),
            Some(beyond) => self.backed_off.insert((now + (FIRST_RETRY << (beyond / 4).min(MAX_DOUBLINGS)), part)),
        };
    }

    /// Returns this node's transfers that are now resolved, each with whether it lost its nonce to another.
    pub(crate) fn on_indexed(&mut self, fx: &mut Effects, part: BlockPart, indexed: Indexed) -> Vec<(Hash, bool)> {
        self.running -= 1;
        let Some(task) = self.tasks.get_mut(&part) else { return Vec::new() };
        let Indexed { writes, lost, missing } = indexed;
        fx.write_all(writes);
        let Some(Missing { epoch, digests, signers }) = missing else {
            fx.write(Write::Delete(Table::Unindexed, key::shard(part.0, part.1)));
            let spent = self.tasks.remove(&part).map(|task| task.spent).unwrap_or_default();
            return spent.into_iter().map(|id| (id, lost.contains(&id))).collect();
        };
        let given_up = if task.failures >= PATIENCE { std::mem::take(&mut task.spent) } else { Vec::new() };
        match whom_to_ask(fx, signers, &self.archives, part.0, task.failures) {
            Some(peer) => {
                let until = fx.now + 2 * FIRST_RETRY * Millis::from(1 + task.failures.min(8));
                self.asked.insert(part, Asked { peer, epoch, digests: digests.iter().copied().collect(), until });
                fx.ask(peer, Request::Batches(epoch, digests));
            }
            None => self.retry(fx.now, part, true),
        }
        given_up.into_iter().map(|id| (id, false)).collect()
    }

    /// Stores those of `batches` that were asked for. A certified microblock names each, so only its size is checked.
    pub(crate) fn on_batches(&mut self, fx: &mut Effects, peer: PeerId, batches: &FastMap<Hash, Batch>) {
        let helps = |asked: &Asked| batches.keys().any(|digest| asked.digests.contains(digest));
        let mut answered: Vec<_> = self.asked.iter().filter(|(_, asked)| helps(asked)).map(|(part, _)| *part).collect();
        if batches.is_empty() {
            answered.extend(self.asked.iter().find(|(_, asked)| asked.peer == peer).map(|(part, _)| *part));
        }
        for part in answered {
            let Some(asked) = self.asked.remove(&part) else { continue };
            let wanted =
                batches.iter().filter(|(digest, batch)| asked.digests.contains(digest) && batch.unpack().is_some());
            let mut writes: Vec<_> = wanted.collect();
            writes.sort_unstable_by_key(|(digest, _)| *digest);
            self.retry(fx.now, part, writes.is_empty());
            fx.write_all(writes.into_iter().map(|(digest, batch)| Write::batch(asked.epoch, digest, batch)));
        }
    }
}
