//! Reading one part of a block from the disk, to find where each of its transfers is.

use sherd_consensus::Height;
use sherd_primitives::{FastSet, Hash, PeerId, TransferRules};

use crate::disk::{applied, key};
use crate::{Archive, Head, Location, StoreError, Table, Write};

/// One shard's part of the final block at one height. Parts are indexed apart, so no shard holds up another's.
pub(crate) type BlockPart = (Height, u16);

/// A job that indexes one part, or finds what is missing for that.
pub(super) struct IndexBlock {
    pub(super) part: BlockPart,
    pub(super) head: Head,
    /// Index the batches at hand even if others are missing.
    pub(super) salvage: bool,
}

#[derive(Default)]
pub(crate) struct Indexed {
    pub(super) writes: Vec<Write>,
    /// This node's transfers that the block did not apply, though it spent their nonces. It counts if nothing is missing.
    pub(super) lost: FastSet<Hash>,
    pub(super) missing: Option<Missing>,
}

/// The batches that one microblock lacks.
pub(super) struct Missing {
    pub(super) epoch: u64,
    pub(super) digests: Vec<Hash>,
    pub(super) signers: Vec<PeerId>,
}

impl IndexBlock {
    pub(super) fn run(&self, archive: Archive, rules: &TransferRules) -> Result<Indexed, StoreError> {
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
