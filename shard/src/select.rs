//! What a leader puts in its microblock.

use std::cmp::Reverse;

use sherd_primitives::{Address, Bitmap, FastMap, Hash, Route, Transfer};

use crate::call_share::CallShare;
use crate::pool::Held;
use crate::{Accounts, CallRoom, CheckedBatch, Delta, Execution, MicroHeader, Selection};

/// A pool's batches at one moment, oldest first.
pub struct PoolSnapshot {
    pub(crate) held: Vec<Held>,
    pub(crate) pending: usize,
    pub(crate) batch_bytes: usize,
}

impl PoolSnapshot {
    /// The same, for a microblock that travels with its batches, which may take this many bytes.
    pub fn within(self, batch_bytes: usize) -> Self {
        Self { batch_bytes, ..self }
    }

    /// The batch with this digest.
    pub fn batch(&self, digest: &Hash) -> Option<&CheckedBatch> {
        self.held.iter().map(|held| &*held.batch).find(|batch| batch.digest == *digest)
    }

    /// Chooses and executes the transfers of the next microblock.
    pub fn select(&self, accounts: &Accounts, room: CallRoom) -> (Vec<Selection>, Delta) {
        let mut order: Vec<_> = self.held.iter().collect();
        // Arrival order keeps each sender's nonces in sequence, so price reorders only when some must wait anyway.
        if self.pending > MicroHeader::MAX_TRANSFERS {
            order.sort_by_cached_key(|held| Reverse(held.transfers().map(|(_, transfer)| transfer.fee()).max()));
        }
        let in_order = order.iter().flat_map(|held| held.transfers()).map(|(_, transfer)| transfer);
        let (best_bids, mut calls) = (self.best_bids(), CallShare::new(in_order, accounts, room));
        let (mut execution, mut selections, mut named, mut bytes) = (Execution::new(accounts), Vec::new(), 0, 0);
        let mut batch_bytes = self.batch_bytes;
        for held in order {
            let mut applied = Bitmap::new(held.batch.slots());
            if selections.len() == MicroHeader::MAX_BATCHES || named + applied.capacity() > MicroHeader::MAX_NAMED {
                break;
            }
            let Some(bytes_left) = batch_bytes.checked_sub(held.batch.bytes()) else { break };
            for (at, transfer) in held.transfers() {
                let Ok(route) = accounts.route(transfer) else { continue };
                // A bid that cannot go in must not hold up the nonce, or the shard would make empty blocks for ever.
                let best = best_bids[&(transfer.sender(), transfer.nonce())];

                let outbid = transfer.fee() < best.fee()
                    && execution.is_funded(best)
                    && accounts.route(best).is_ok_and(|route| route == Route::Plain || calls.admits(best));
                let is_call = route == Route::Call;
                let size = Delta::TRANSFER_BYTES + if is_call { transfer.call_bytes() } else { 0 };
                let has_room = bytes + size <= Delta::MAX_BYTES && (!is_call || calls.admits(transfer));
                if has_room && !outbid && execution.apply_as(transfer, route) {
                    applied.insert(at);
                    bytes += size;
                    if is_call {
                        calls.take(transfer);
                    }
                }
            }
            if applied.count() > 0 {
                (named, batch_bytes) = (named + applied.capacity(), bytes_left);
                selections.push(Selection { batch: held.batch.digest, applied });
            }
        }
        (selections, execution.finish())
    }

    fn best_bids(&self) -> FastMap<(Address, u64), &Transfer> {
        let mut best = FastMap::with_capacity_and_hasher(self.pending, Default::default());
        for (_, transfer) in self.held.iter().flat_map(Held::transfers) {
            let bid: &mut &Transfer = best.entry((transfer.sender(), transfer.nonce())).or_insert(transfer);
            if transfer.fee() > bid.fee() {
                *bid = transfer;
            }
        }
        best
    }
}
