//! O3: transfers on their way into the leader's pool. It takes a member's word for their signatures, and nobody else's.

use std::collections::{BTreeMap, VecDeque};

use sherd_directory::Ledger;
use sherd_primitives::{PeerId, Transfer};
use sherd_shard::Batch;
use sherd_shard::pace::{AMPLE, ENTRY_WINDOW};

use crate::JobKind;
use crate::effects::Effects;
use crate::job::JobResult;

/// The most transfers that wait in one queue. Each counts as its [slots](Batch::slots), which bounds their bytes.
const MAX_WAITING: usize = 4 * ENTRY_WINDOW;

pub(crate) struct CheckedForwards {
    pub(crate) epoch: u64,
    pub(super) from_members: bool,
    /// Each with its transfers, or `None` if one of them is bad.
    pub(super) batches: Vec<(PeerId, Option<Vec<Transfer>>)>,
}

#[derive(Default)]
struct PeerQueue {
    batches: VecDeque<(Batch, usize)>,
    load: usize,
}

/// Forwards that wait for a job. There is one job at a time, which keeps each sender's nonces in order.
#[derive(Default)]
pub(super) struct Forwards {
    by_peer: BTreeMap<PeerId, PeerQueue>,
    load: usize,
    is_busy: bool,
}

impl Forwards {
    /// Past the limit, the peer with most waiting loses its newest, so that no flood shuts another out.
    pub(super) fn push(&mut self, fx: &mut Effects, peer: PeerId, batch: Batch) {
        let Some(slots) = batch.unpack().map(|parts| batch.slots(parts.len())) else {
            return fx.penalize(peer, "sent a malformed batch");
        };
        let queue = self.by_peer.entry(peer).or_default();
        queue.batches.push_back((batch, slots));
        (queue.load, self.load) = (queue.load + slots, self.load + slots);
        while self.load > MAX_WAITING
            && let Some(hog) = self.by_peer.values_mut().max_by_key(|queue| queue.load)
            && let Some((_, slots)) = hog.batches.pop_back()
        {
            (hog.load, self.load) = (hog.load - slots, self.load - slots);
        }
    }

    /// Takes about one job's worth, from each peer in turn.
    fn take(&mut self) -> (Vec<PeerId>, Vec<Batch>) {
        let (mut taken, left) = (Vec::new(), self.load.saturating_sub(AMPLE));
        while self.load > left {
            for (peer, queue) in &mut self.by_peer {
                if let Some((batch, slots)) = queue.batches.pop_front() {
                    (queue.load, self.load) = (queue.load - slots, self.load - slots);
                    taken.push((*peer, batch));
                }
            }
        }
        self.by_peer.retain(|_, queue| queue.load > 0);
        taken.into_iter().unzip()
    }

    /// Starts a job that decodes what waits, and checks its signatures unless it is `from_members`.
    pub(super) fn advance(&mut self, fx: &mut Effects, ledger: &Ledger, from_members: bool) {
        if self.is_busy || self.load == 0 {
            return;
        }
        self.is_busy = true;
        let (epoch, crypto, rules) = (ledger.epoch(), ledger.crypto().clone(), ledger.genesis().transfers);
        let (peers, batches) = self.take();
        fx.run(JobKind::Check, move |_| {
            let transfers = if from_members {
                batches.iter().map(|batch| batch.read(&rules)).collect()
            } else {
                Batch::check_all(&batches, &*crypto, &rules)
            };
            let batches = peers.into_iter().zip(transfers).collect();
            Ok(JobResult::Forwards(CheckedForwards { epoch, from_members, batches }))
        });
    }

    pub(super) fn on_checked(&mut self) {
        self.is_busy = false;
    }
}
