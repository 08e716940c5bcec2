//! S4: transfers travel in batches, which proposals name by digest.
//!
//! S5: the digest covers signatures and hints, so a failed check condemns the batch and never a transfer's id.

use bytes::{BufMut, Bytes};
use serde::{Deserialize, Serialize};
use sherd_primitives::{Crypto, Hash, Transfer, TransferRules};

/// Hinted transfers, each behind a two-byte length. Nothing about it has been checked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch(pub Bytes);

fn packed_len(transfer: &Transfer) -> usize {
    2 + transfer.bytes().len()
}

impl Batch {
    /// The most transfers in one batch. A lookup node reads a whole batch to show one transfer.
    pub const MAX_TRANSFERS: usize = 512;

    /// What one of those stands for. A batch of larger transfers counts as more of them, so every count bounds bytes too.
    const BYTES_PER_SLOT: usize = 2 + 1_024;

    /// Cuts transfers into runs that each fit one batch.
    pub fn split(mut transfers: &[Transfer]) -> impl Iterator<Item = &[Transfer]> {
        std::iter::from_fn(move || {
            let mut bytes = 0;
            let fitting = transfers.iter().take(Self::MAX_TRANSFERS).take_while(|transfer| {
                bytes += packed_len(transfer);
                bytes <= Self::MAX_TRANSFERS * Self::BYTES_PER_SLOT
            });
            transfers.split_off(..fitting.count()).filter(|run| !run.is_empty())
        })
    }

    /// How many transfers it counts as, given how many it holds. Its marks have a bit for each.
    pub fn slots(&self, transfers: usize) -> usize {
        Self::slots_for(transfers, self.0.len())
    }

    fn slots_for(transfers: usize, bytes: usize) -> usize {
        transfers.max(bytes.div_ceil(Self::BYTES_PER_SLOT))
    }

    /// Packs one run from [`Batch::split`].
    pub fn pack(transfers: &[Transfer]) -> Self {
        let mut bytes = Vec::with_capacity(transfers.iter().map(packed_len).sum());
        for transfer in transfers {
            bytes.put_u16_le(transfer.bytes().len() as u16);
            bytes.put_slice(transfer.bytes());
        }
        Self(bytes.into())
    }

    /// The name that proposals know it by.
    pub fn digest(&self) -> Hash {
        Hash::of_bytes("sherd/batch", &self.0)
    }

    /// The encoded transfers, or `None` if the batch is empty, ragged or past a limit.
    pub fn unpack(&self) -> Option<Vec<Bytes>> {
        let (mut rest, mut parts) = (self.0.clone(), Vec::new());
        while !rest.is_empty() {
            let len = usize::from(u16::from_le_bytes(*rest.first_chunk()?));
            if rest.len() < 2 + len || parts.len() == Self::MAX_TRANSFERS {
                return None;
            }
            parts.push(rest.slice(2..2 + len));
            rest = rest.slice(2 + len..);
        }
        (1..=Self::MAX_TRANSFERS).contains(&self.slots(parts.len())).then_some(parts)
    }

    /// Its transfers, for one whose signatures are known to be good. It does **not** check them.
    pub fn read(&self, rules: &TransferRules) -> Option<Vec<Transfer>> {
        self.unpack()?.into_iter().map(|part| Transfer::read(part, rules).ok()).collect()
    }

    /// Checks many batches in one multiplication. Only if that fails are they checked apart, to find the bad ones.
    pub fn check_all(batches: &[Batch], crypto: &dyn Crypto, rules: &TransferRules) -> Vec<Option<Vec<Transfer>>> {
        let together = batches.iter().map(Batch::unpack).collect::<Option<Vec<_>>>().and_then(|parts| {
            let mut checked = crypto.check_transfers(&parts.concat(), rules).ok()?.into_iter();
            Some(parts.iter().map(|part| Some(checked.by_ref().take(part.len()).collect())).collect())
        });
        together.unwrap_or_else(|| {
            batches.iter().map(|batch| crypto.check_transfers(&batch.unpack()?, rules).ok()).collect()
        })
    }
}

/// A batch whose every transfer is well formed and signed.
#[derive(Debug, Clone)]
pub struct CheckedBatch {
    /// The batch's digest.
    pub digest: Hash,
    /// Its transfers, in order.
    pub transfers: Vec<Transfer>,
}

impl CheckedBatch {
    /// See [`Batch::slots`].
    pub fn slots(&self) -> usize {
        Batch::slots_for(self.transfers.len(), self.bytes())
    }

    /// The length of the batch.
    pub fn bytes(&self) -> usize {
        self.transfers.iter().map(packed_len).sum()
    }
}
