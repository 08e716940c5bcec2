//! Answering other nodes' fetches. Replies are bounded in bytes, and each peer has few under way.

use std::sync::Arc;

use sherd_consensus::{Certified, Height};
use sherd_directory::{FinalBlock, FinalHeader, Ledger, StateTree};
use sherd_primitives::{Millis, PeerId, codec};
use sherd_shard::{MicroHeader, Microblock};

use super::budget::Budget;
use crate::effects::Effects;
use crate::job::JobResult;
use crate::{Archive, JobKind, Message, Reply, Request, SnapshotOffer, StoreError};

/// A reply takes no further item once it has this many bytes.
pub const REPLY_BYTES: usize = 2 << 20;
/// All nodes offer the same snapshots, so that a download can use many peers: hand-overs, and every so many blocks.
const SNAPSHOT_EVERY: Height = 256;
const MAX_SNAPSHOTS: usize = 3;
/// An older snapshot is kept while someone has asked for it this recently.
const SNAPSHOT_IDLE: Millis = 30_000;

/// A job that reads one reply from the disk, or from a snapshot's state.
struct Serve {
    request: Request,
    snapshot: Option<(Arc<SnapshotOffer>, StateTree)>,
}

/// Takes items until one is missing or the reply is full. `size` counts the bytes of one.
fn gather<T>(
    items: impl Iterator<Item = Result<Option<T>, StoreError>>,
    size: impl Fn(&T) -> usize,
) -> Result<Vec<T>, StoreError> {
    let (mut gathered, mut bytes) = (Vec::new(), 0);
    for item in items {
        let Some(item) = item? else { break };
        bytes += size(&item);
        // A first item may be of any valid size, but one that large must then travel alone.
        if bytes > REPLY_BYTES && !gathered.is_empty() {
            break;
        }
        gathered.push(item);
    }
    Ok(gathered)
}

/// U2: a node that lacks the new rules could not read what follows them, and must still see the hand-over to them.
fn end_at_upgrade<T>(items: &mut Vec<T>, header: impl Fn(&T) -> &FinalHeader) {
    if let Some(last) = items.iter().position(|item| header(item).next_rules > header(item).rules) {
        items.truncate(last + 1);
    }
}

fn microblock_size(microblock: &Arc<Microblock>) -> usize {
    1_024 + 104 * microblock.header.selections.len() + microblock.delta.bytes(microblock.header.transfers())
}

impl Serve {
    fn run(&self, archive: Archive) -> Result<Reply, StoreError> {
        Ok(match &self.request {
            Request::Blocks(from) => {
                let (first, tip) = archive.head()?.map_or((0, 0), |head| (head.first_height, head.height));
                let stored = (*from..=tip).take(Reply::MAX_BLOCKS).map(|height| archive.block_for_peer(height));
                let mut blocks = gather(stored, |full| {
                    let claims = full.block.block.body.claims.iter().map(|claim| 256 + 8 * claim.nonces.len());
                    full.microblocks
                        .iter()
                        .map(microblock_size)
                        .chain(claims)
                        .chain(full.changes.iter().map(|it| it.bytes()))
                        .sum()
                })?;
                end_at_upgrade(&mut blocks, |full| &full.block.block.header);
                Reply::Blocks { first, tip, blocks }
            }
            Request::Microblocks { epoch, shard, term, from } => {
                let ids = archive.microblock_ids(*epoch, *shard, *from, Reply::MAX_BLOCKS)?;
                let stored = ids.iter().map(|id| archive.microblock(*epoch, id));
                let current = stored.filter(|stored| !matches!(stored, Ok(Some(it)) if it.header.term != *term));
                Reply::Microblocks(gather(current, microblock_size)?)
            }
            Request::Named(epoch, ids) => {
                let stored = ids.iter().take(Reply::MAX_BLOCKS).map(|id| archive.microblock(*epoch, id));
                Reply::Microblocks(gather(stored, microblock_size)?)
            }
            Request::Batches(epoch, digests) => {
                let held = digests
                    .iter()
                    .map(|digest| archive.batch(*epoch, digest))
                    .filter(|batch| !matches!(batch, Ok(None)));
                Reply::Batches(gather(held, |batch| batch.0.len())?)
            }
            Request::EpochProofs(from) => {
                let mut proofs = archive.epoch_proofs(*from)?;
                end_at_upgrade(&mut proofs, |proof| &proof.header.block);
                Reply::EpochProofs(proofs)
            }
            Request::Checkpoint(hash) => Reply::Checkpoint(archive.checkpoint(hash)?.map(Box::new)),
            Request::Prepared => Reply::Prepared(archive.prepared_block()?),
            Request::Snapshot(_) => Reply::Snapshot(self.snapshot.as_ref().map(|(offer, _)| offer.clone())),
            Request::Chunk(height, index) => {
                let snapshot = self.snapshot.as_ref().filter(|(offer, _)| *index < offer.outline.chunks());
                Reply::Chunk(*height, *index, snapshot.map(|(offer, state)| state.chunk(&offer.outline, *index)))
            }
        })
    }
}

struct Snapshot {
    offer: Arc<SnapshotOffer>,
    state: StateTree,
    asked_at: Option<Millis>,
}

impl Snapshot {
    fn height(&self) -> Height {
        self.offer.block.block.header.height
    }
}

#[derive(Default)]
pub(crate) struct Server {
    budget: Budget,
    /// Oldest first. They share all unchanged accounts with the live state.
    snapshots: Vec<Snapshot>,
}

impl Server {
    /// Keeps the state after `block` if it is one that all nodes offer.
    pub(crate) fn follow(&mut self, now: Millis, ledger: &Ledger, block: &Certified<FinalBlock>) {
        let newest = self.snapshots.last().map(Snapshot::height);
        let scheduled = ledger.header().hands_over || ledger.height().is_multiple_of(SNAPSHOT_EVERY);
        self.snapshots.retain(|old| {
            old.asked_at.is_some_and(|at| now < at + SNAPSHOT_IDLE) || (Some(old.height()) == newest && !scheduled)
        });
        if scheduled {
            // Or whoever keeps asking for old snapshots would keep new ones from being offered.
            self.snapshots.drain(..(self.snapshots.len() + 1).saturating_sub(MAX_SNAPSHOTS));
            self.pin(ledger, block);
        }
    }

    fn pin(&mut self, ledger: &Ledger, block: &Certified<FinalBlock>) {
        if self.snapshots.len() < MAX_SNAPSHOTS {
            let offer = SnapshotOffer {
                block: block.clone(),
                epoch_state: ledger.epoch_state().clone(),
                outline: ledger.state().outline(),
            };
            self.snapshots.push(Snapshot { offer: Arc::new(offer), state: ledger.state().clone(), asked_at: None });
        }
    }

    /// `tip` is the last block, whose state is `ledger`.
    pub(crate) fn on_request(
        &mut self,
        fx: &mut Effects,
        ledger: &Ledger,
        tip: &Certified<FinalBlock>,
        peer: PeerId,
        request: Request,
    ) {
        if matches!(&request, Request::Batches(_, digests) if digests.len() > MicroHeader::MAX_BATCHES) {
            return fx.penalize(peer, "asked for too many batches");
        }
        if !self.budget.admit(fx.now, peer, fx.is_seated(&peer)) {
            return;
        }
        let snapshot = match request {
            Request::Snapshot(at_least) => {
                if self.snapshots.last().map(Snapshot::height) < Some(at_least) && at_least <= ledger.height() {
                    self.pin(ledger, tip);
                }
                self.snapshots.last_mut().filter(|snapshot| snapshot.height() >= at_least)
            }
            Request::Chunk(height, _) => self.snapshots.iter_mut().find(|snapshot| snapshot.height() == height),
            _ => None,
        };
        let snapshot = snapshot.map(|snapshot| {
            snapshot.asked_at = Some(fx.now);
            (snapshot.offer.clone(), snapshot.state.clone())
        });
        let job = Serve { request, snapshot };
        fx.run(JobKind::Read, move |archive| {
            let reply = job.run(archive)?;
            let bytes = codec::encoded_len(&reply);
            Ok(JobResult::Served(peer, reply, bytes))
        });
    }

    pub(crate) fn on_served(&mut self, fx: &mut Effects, peer: PeerId, reply: Reply, bytes: usize) {
        self.budget.spend(peer, fx.is_seated(&peer), bytes);
        fx.send([peer], Message::Reply(reply));
    }
}
