//! Reading one part of a block from the disk, to find where each of its transfers is.
//!
//! V5: a lookup node first checks that they are signed and give their microblock's delta.

use std::sync::Arc;

use sherd_consensus::{Block, Certified, Height};
use sherd_directory::Ledger;
use sherd_primitives::{FastSet, Hash, PeerId, RulesVersion, Transfer};
use sherd_shard::{Batch, MicroHeader, Selection, Unauthorised, check_signatures};

use crate::disk::{applied, key};
use crate::{Archive, Head, Location, StoreError, Table, Write};

/// One shard's part of the final block at one height. Parts are indexed apart, so no shard holds up another's.
pub(crate) type BlockPart = (Height, u16);

/// A job that indexes one part, or finds what is missing for that.
pub(super) struct IndexBlock {
    /// The node's latest.
    pub(super) ledger: Ledger,
    pub(super) part: BlockPart,
    pub(super) head: Head,
    /// Transfers that this node checked when it accepted them.
    pub(super) checked: Arc<[Transfer]>,
    /// Index the batches at hand even if others are missing.
    pub(super) salvage: bool,
}

#[derive(Default)]
pub(crate) struct Indexed {
    pub(super) writes: Vec<Write>,
    /// This node's transfers that the block did not apply, though it spent their nonces. It counts if nothing is missing.
    pub(super) lost: FastSet<Hash>,
    pub(super) missing: Option<Missing>,
    /// The evidence, if the block takes what nobody gave.
    pub(super) theft: Option<String>,
}

/// The batches that one microblock lacks.
pub(super) struct Missing {
    pub(super) epoch: u64,
    pub(super) digests: Vec<Hash>,
    pub(super) signers: Vec<PeerId>,
}

/// A stored batch, and the position in the block of the first transfer marked in it.
type Body<'a> = (u32, &'a Selection, Batch);

impl IndexBlock {
    pub(super) fn run(&self, archive: Archive) -> Result<Indexed, StoreError> {
        let (height, shard) = self.part;
        let pruned = || Ok(Indexed::default());
        let Some(block) = archive.block(height)?.map(|certified| certified.block) else { return pruned() };
        let Some(headers) = archive.micro_headers(&block)? else { return pruned() };
        let epoch = block.header.epoch;

        let mut position =
            headers.iter().filter(|header| header.block.shard < shard).map(|header| header.block.transfers()).sum();
        let (mut microblocks, mut missing) = (Vec::new(), None);
        for header in headers.iter().filter(|header| header.block.shard == shard) {
            let (mut bodies, mut digests) = (Vec::new(), Vec::new());
            for selection in &header.block.selections {
                match archive.batch(epoch, &selection.batch)? {
                    Some(batch) => bodies.push((position, selection, batch)),
                    None => digests.push(selection.batch),
                }
                position += selection.applied.count() as u32;
            }
            if !digests.is_empty() && missing.is_none() {
                missing = Some(Missing { epoch, digests, signers: self.holders(archive, header)? });
            }
            if missing.is_some() && !self.salvage {
                return Ok(Indexed { missing, ..Indexed::default() });
            }
            microblocks.push((&header.block, bodies));
        }

        let spent: Vec<Hash> = archive.read(Table::Unindexed, &key::shard(height, shard))?.unwrap_or_default();
        let (mut found, mut lost): (_, FastSet<_>) = (Vec::new(), spent.into_iter().collect());
        for (header, bodies) in microblocks {
            match self.read(block.header.rules, header, &bodies) {
                Ok(located) => found.extend(located.into_iter().filter(|(id, _)| lost.remove(id) || self.head.lookup)),
                Err(why) => return Ok(Indexed { theft: Some(evidence(height, header, &why)), ..Indexed::default() }),
            }
        }
        // The store takes keys in order much faster.
        found.sort_unstable();
        let locate = |(id, position)| {
            Write::put(Table::Locations, key::hash(self.head.generation(epoch), &id), &Location { height, position })
        };
        Ok(Indexed { writes: found.into_iter().map(locate).collect(), lost, missing, theft: None })
    }

    /// The ids and positions of the transfers in one microblock's bodies.
    fn read(
        &self,
        version: RulesVersion,
        header: &MicroHeader,
        bodies: &[Body],
    ) -> Result<Vec<(Hash, u32)>, Unauthorised> {
        let rules = &self.ledger.genesis().transfers;
        if !self.head.lookup {
            let ids = |(start, selection, batch): &Body| {
                let transfers = applied(batch, selection, 0..usize::MAX, rules).unwrap_or_default();
                transfers.into_iter().map(|transfer| transfer.id()).zip(*start..)
            };
            return Ok(bodies.iter().flat_map(ids).collect());
        }
        let marked =
            bodies.iter().map(|(_, selection, batch)| selection.marked(batch)).collect::<Result<Vec<_>, _>>()?;
        let transfers = check_signatures(&marked.concat(), &self.checked, &**self.ledger.crypto(), rules)?;
        if bodies.len() == header.selections.len() {
            header.check_delta(&transfers, version, &self.ledger)?;
        }
        let positions = bodies.iter().flat_map(|(start, selection, _)| (*start..).take(selection.applied.count()));
        Ok(transfers.iter().map(Transfer::id).zip(positions).collect())
    }

    /// The nodes that certified a microblock, and so stored its batches. Nothing lists those of a term that has ended,
    /// and the directory, which endorsed it, stands in for them.
    fn holders(&self, archive: Archive, header: &Certified<MicroHeader>) -> Result<Vec<PeerId>, StoreError> {
        let members = match (self.ledger.committees().get(header.block.committee()), archive.epoch(header.block.epoch)?)
        {
            (Some(committee), _) => committee.members().to_vec(),
            (_, Some(record)) if header.block.term == 0 => {
                record.roster.serving_shards().into_iter().nth(header.block.shard.into()).unwrap_or_default()
            }
            (_, record) => {
                let directory = record.into_iter().flat_map(|record| record.roster.directory_members());
                return Ok(directory.map(|member| member.identity.peer_id).collect());
            }
        };
        // O3: one without a certificate went to every member.
        let signers = &header.certificate.votes.signers;
        let signed = members.iter().enumerate().filter(|(at, _)| signers.count() == 0 || signers.contains(*at));
        Ok(signed.map(|(_, member)| member.identity.peer_id).collect())
    }
}

fn evidence(height: Height, header: &MicroHeader, why: &Unauthorised) -> String {
    format!(
        "block {height} takes coins that nobody gave: it merges microblock {} of shard {} in epoch {}, with hash {}, and {why}. \
         A lookup node serves no such chain. Its data keeps the evidence, which `sherd audit` checks",
        header.height,
        header.shard,
        header.epoch,
        header.hash()
    )
}
