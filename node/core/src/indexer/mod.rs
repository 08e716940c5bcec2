//! S8: final blocks carry no transfer bodies, so whoever must answer for a transfer fetches them from the signers.
//!
//! A lookup node does that for every block. Any other node does it where a block spent the nonce of a transfer that it
//! accepted, to tell final from replaced. The work left is on disk, written with the block, so a restart loses none.

mod job;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sherd_consensus::Height;
use sherd_directory::Ledger;
use sherd_primitives::{FastMap, FastSet, Hash, Millis, PeerId, Transfer};
use sherd_shard::Batch;

pub(crate) use self::job::{BlockPart, Indexed};
use self::job::{IndexBlock, Missing};
use crate::disk::key;
use crate::effects::{Effects, Wake, earliest};
use crate::fetch::{Fetch, anyone};
use crate::job::JobResult;
use crate::{Archive, Head, JobKind, Request, StoreError, Table, Write};

/// Parts being read or fetched at once. Those that have failed before get a quarter of that, to hold up no new block.
pub const MAX_INDEX_TASKS: usize = 8;
const TIMEOUT: Millis = 1_000;
/// A part that this many requests have not helped makes way for others, and gets another pass after a pause.
const REQUESTS_PER_PASS: u32 = 3;
const PAUSE: Millis = 500;
/// After this many passes, what did come is indexed, and the block's transfers stop taking room in the pool.
const PASSES_TO_SALVAGE: u32 = 4;

struct Task {
    spent: Arc<[Transfer]>,
    failed_passes: u32,
    /// For a block that fills a gap, the peer that served it.
    source: Option<PeerId>,
}

#[derive(Default)]
pub(crate) struct Indexer {
    tasks: BTreeMap<BlockPart, Task>,
    /// Tasks that wait for their job, by when it may run. That is 0 unless a pass has just failed or the block is old.
    queue: BTreeSet<(Millis, BlockPart)>,
    running: usize,
    fetching: BTreeMap<BlockPart, (Missing, Fetch)>,
    /// Peers that last said they have the chain from its start, and so are likely lookup nodes.
    archives: BTreeSet<PeerId>,
    /// Who last supplied bodies that their signers had not, as happens all through an old chain.
    helper: Option<PeerId>,
}

/// Signers prune in time, and lookup nodes keep everything. So passes go to signers, who may only have been out of
/// reach, then to likely lookup nodes, then to anyone.
fn candidates(fx: &Effects, missing: &Missing, archives: &BTreeSet<PeerId>, height: Height, pass: u32) -> Vec<PeerId> {
    let mut signers: Vec<_> = missing.signers.iter().copied().filter(|peer| *peer != fx.me).collect();
    if signers.iter().any(|peer| fx.reaches(peer)) {
        signers.retain(|peer| fx.reaches(peer));
    }
    let mut peers = match pass % 3 {
        0 => signers,
        1 => archives.iter().copied().collect(),
        _ => Vec::new(),
    };
    if peers.is_empty() {
        peers = anyone(fx);
    }
    // Parts start at different peers, and each pass where the last one to this group ended.
    let first = (height as usize + (pass / 3 * REQUESTS_PER_PASS) as usize) % peers.len().max(1);
    peers.rotate_left(first);
    peers
}

impl Indexer {
    pub(crate) fn load(archive: Archive) -> Result<Self, StoreError> {
        let mut indexer = Self::default();
        archive.0.scan(Table::Unindexed, &[], &mut |key, _| {
            let part = key::leading_number(key).zip(key.last_chunk().copied().map(u16::from_be_bytes));
            part.into_iter().for_each(|part| indexer.enqueue(part, Vec::new()));
            true
        })?;
        Ok(indexer)
    }

    fn enqueue(&mut self, part: BlockPart, spent: Vec<Transfer>) {
        self.tasks.insert(part, Task { spent: spent.into(), failed_passes: 0, source: None });
        self.queue.insert((0, part));
    }

    /// `spent` are this node's transfers whose nonces that part of the block spent.
    pub(crate) fn add(&mut self, fx: &mut Effects, part: BlockPart, spent: Vec<Transfer>) {
        let ids: Vec<_> = spent.iter().map(Transfer::id).collect();
        fx.write(Write::put(Table::Unindexed, key::shard(part.0, part.1), &ids));
        self.enqueue(part, spent);
    }

    /// The same for a block that fills a gap. It waits for new blocks, and its bodies are first asked of `source`.
    pub(crate) fn add_old(&mut self, fx: &mut Effects, part: BlockPart, source: PeerId) {
        fx.write(Write::put(Table::Unindexed, key::shard(part.0, part.1), &Vec::<Hash>::new()));
        self.tasks.insert(part, Task { spent: Arc::default(), failed_passes: 0, source: Some(source) });
        self.queue.insert((fx.now.max(1), part));
    }

    /// Whether more than `parts` are left to do of the blocks below `height`.
    pub(crate) fn has_backlog_below(&self, height: Height, parts: usize) -> bool {
        self.tasks.range(..(height, 0)).nth(parts).is_some()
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

    pub(crate) fn advance(&mut self, fx: &mut Effects, ledger: &Ledger, head: &Head) -> Wake {
        self.fetching.retain(|part, (missing, fetch)| {
            let task = self.tasks.get_mut(part).expect("a part is fetched only while it has a task");
            if fetch.is_due(fx.now) && fetch.attempts() == REQUESTS_PER_PASS {
                task.failed_passes += 1;
                self.queue.insert((fx.now + PAUSE, *part));
                return false;
            }
            if let Some(peer) = fetch.poll(fx, |fx| candidates(fx, missing, &self.archives, part.0, task.failed_passes))
            {
                fx.ask(peer, Request::Batches(missing.epoch, missing.digests.clone()));
            }
            true
        });
        while fx.is_due(self.next_start())
            && let Some((_, part)) = self.queue.pop_first()
        {
            self.running += 1;
            let task = &self.tasks[&part];
            let (checked, salvage) = (task.spent.clone(), task.failed_passes == PASSES_TO_SALVAGE);
            let job = IndexBlock { part, ledger: ledger.clone(), head: head.clone(), checked, salvage };
            fx.run(JobKind::Read, move |archive| job.run(archive).map(|indexed| JobResult::Indexed(part, indexed)));
        }
        earliest(self.fetching.values().map(|(_, fetch)| fetch.due()).chain([self.next_start()]))
    }

    fn next_start(&self) -> Wake {
        let &(time, _) = self.queue.first()?;
        let room = if time == 0 { MAX_INDEX_TASKS } else { MAX_INDEX_TASKS / 4 };
        (self.running + self.fetching.len() < room).then_some(time)
    }

    /// Returns this node's transfers that are now resolved, each with whether it lost its nonce to another.
    pub(crate) fn on_indexed(&mut self, fx: &mut Effects, part: BlockPart, indexed: Indexed) -> Vec<(Hash, bool)> {
        self.running -= 1;
        let task = self.tasks.get_mut(&part).expect("a task outlives its job");
        let Indexed { writes, lost, missing, theft } = indexed;
        if let Some(theft) = theft {
            fx.stop(theft);
            return Vec::new();
        }
        fx.write_all(writes);
        let Some(missing) = missing else {
            fx.write(Write::Delete(Table::Unindexed, key::shard(part.0, part.1)));
            let spent = self.tasks.remove(&part).map(|task| task.spent).unwrap_or_default();
            return spent.iter().map(|transfer| (transfer.id(), lost.contains(&transfer.id()))).collect();
        };
        let mut fetch = Fetch::with_timeout(TIMEOUT);
        fetch.want(fx.now, task.source.or(self.helper).filter(|_| task.failed_passes == 0));
        self.fetching.insert(part, (missing, fetch));
        let given_up =
            if task.failed_passes >= PASSES_TO_SALVAGE { std::mem::take(&mut task.spent) } else { Arc::default() };
        given_up.iter().map(|transfer| (transfer.id(), false)).collect()
    }

    /// Stores those of `batches` that were asked for. A certified microblock names each, so only its size is checked.
    pub(crate) fn on_batches(&mut self, fx: &mut Effects, peer: PeerId, batches: &FastMap<Hash, Batch>) {
        let mut stored = FastSet::default();
        self.fetching.retain(|part, (missing, fetch)| {
            let found = missing.digests.iter().filter_map(|digest| batches.get_key_value(digest));
            let found: Vec<_> = found.filter(|(_, batch)| batch.unpack().is_some()).collect();
            if found.is_empty() {
                if batches.is_empty() && fetch.last_asked() == Some(peer) {
                    fetch.skip(fx.now);
                }
                return true;
            }
            let fresh = found.into_iter().filter(|(digest, _)| stored.insert((missing.epoch, **digest)));
            fx.write_all(fresh.map(|(digest, batch)| Write::batch(missing.epoch, digest, batch)));
            if self.tasks[part].source.is_none() {
                self.helper = (!missing.signers.contains(&peer)).then_some(peer);
            }
            self.queue.insert((0, *part));
            false
        });
    }
}
