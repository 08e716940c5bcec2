//! The step from one ledger to the next, with every rule that a final block must keep.

use std::sync::Arc;

use sherd_consensus::{Evidence, Origin};
use sherd_primitives::{BlsKey, Hash, Millis};
use sherd_shard::VerifiedMicroblock;

use super::{Ledger, Transition};
use crate::{Agenda, Claim, ClaimError, Committees, FinalBlock, FinalBody, FinalHeader, MergeError, merge, rewards};

/// Why a final block is invalid.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BlockError {
    /// It breaks the rule named.
    #[error("{0}")]
    Broken(&'static str),
    /// It merges what it may not.
    #[error(transparent)]
    Merge(#[from] MergeError),
    /// It records a bad claim.
    #[error(transparent)]
    Claim(#[from] ClaimError),
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), BlockError> {
    if holds { Ok(()) } else { Err(BlockError::Broken(otherwise)) }
}

impl Ledger {
    /// Makes the next block from `body` and as much as it can merge of each shard's known `chains`.
    pub fn propose(
        &self,
        origin: Origin,
        timestamp: Millis,
        body: FinalBody,
        chains: &[Vec<VerifiedMicroblock>],
    ) -> Result<Transition, BlockError> {
        let attempt = |chains: Vec<_>| {
            let merged = self.fill_block(&chains);
            let microblocks = merged.iter().map(VerifiedMicroblock::id).collect();
            self.extend(origin.clone(), timestamp, FinalBody { microblocks, ..body.clone() }, merged)
        };
        // Only a captured shard certifies an invalid delta, so they are not looked for until one shows.
        attempt(chains.iter().map(Vec::as_slice).collect())
            .or_else(|_| attempt(chains.iter().map(|chain| self.mergeable(chain)).collect()))
    }

    /// Makes the next block from what its proposer chose. [`Ledger::check_signatures`] checks the rest.
    pub fn extend(
        &self,
        origin: Origin,
        timestamp: Millis,
        body: FinalBody,
        microblocks: Vec<VerifiedMicroblock>,
    ) -> Result<Transition, BlockError> {
        require(timestamp > self.header.timestamp, "its timestamp does not rise")?;
        let height = self.height() + 1;
        let mut agenda = Agenda::clone(&self.agenda);
        agenda.epoch_parent.get_or_insert(self.hash);
        agenda.time += (timestamp - self.header.timestamp).min(self.genesis.timing.step_cap_ms());
        agenda.beacon = Hash::of("sherd/beacon", &(agenda.beacon, body.reveal));
        // The agenda is part of the block's hash, so the rota cannot hold that hash. See `Ledger::rota`.
        agenda.directory.advance(&self.committees.directory, Hash::ZERO, &origin);
        let transfers = self.merge_into(&mut agenda, &body, &microblocks)?;
        self.record_claims(&mut agenda, &body.claims)?;
        self.record_evidence(&mut agenda, &body.evidence)?;

        let (mut committees, mut payouts) = (self.committees.clone(), Vec::new());
        if let Some(roster) = agenda.turn_phase(&self.genesis, height, &committees) {
            payouts = rewards::pay(&mut agenda, &committees, self.genesis.epoch_reward);
            committees = Arc::new(Committees::new(self.genesis_hash(), &roster, &self.crypto));
            agenda.retarget(&self.genesis);
            agenda.begin_epoch(height, roster, &committees);
        }
        let (state, changed) = merge::apply(&self.state, self.committees.shards.len(), &microblocks, &payouts)?;
        let header = FinalHeader {
            height,
            epoch: self.epoch(),
            parent: self.hash,
            timestamp,
            origin,
            body: body.hash(),
            transfers,
            total_transfers: self.header.total_transfers + u64::from(transfers),
            state_root: state.root(),
            agenda: agenda.hash(),
            hands_over: agenda.epoch() != self.epoch(),
            next_directory: FinalHeader::directory_hash(committees.directory.members()),
        };
        let ledger = Self {
            hash: header.hash(),
            header: Arc::new(header.clone()),
            state,
            agenda: Arc::new(agenda),
            committees,
            ..self.clone()
        };
        Ok(Transition { block: FinalBlock { header, body }, microblocks, ledger, changed, payouts })
    }

    /// Executes someone else's block, and checks that its header is the one that results.
    pub fn replay(&self, block: &FinalBlock, microblocks: Vec<VerifiedMicroblock>) -> Result<Transition, BlockError> {
        let FinalBlock { header, body } = block;
        require((header.height, header.parent) == (self.height() + 1, self.hash), "it does not follow the last block")?;
        let transition = self.extend(header.origin.clone(), header.timestamp, body.clone(), microblocks)?;
        require(transition.block.header == *header, "its header is not what executing it gives")?;
        Ok(transition)
    }

    /// Checks the signatures inside the next block, skipping claims that are `known` to be good.
    ///
    /// Directory members do this before they vote. Other nodes rely on the block's certificate for it.
    pub fn check_signatures(&self, block: &FinalBlock, known: impl Fn(&Claim) -> bool) -> Result<(), BlockError> {
        let FinalBlock { header, body } = block;
        require(
            self.committees.directory.signed_by(header.origin.proposer, &self.reveal_digest(), &body.reveal),
            "its reveal is forged",
        )?;
        if let Some(challenge) = self.challenge() {
            body.claims
                .iter()
                .filter(|claim| !known(claim))
                .try_for_each(|claim| challenge.check_signature(claim, &*self.crypto))?;
        }
        let holds = |evidence: &Evidence| {
            self.committees.get(evidence.committee).is_some_and(|committee| evidence.holds(committee))
        };
        require(body.evidence.iter().all(holds), "its evidence is forged")
    }

    fn merge_into(
        &self,
        agenda: &mut Agenda,
        body: &FinalBody,
        microblocks: &[VerifiedMicroblock],
    ) -> Result<u32, BlockError> {
        require(body.microblocks.len() <= FinalBody::MAX_MICROBLOCKS, "it merges too many microblocks")?;
        require(body.microblocks.is_sorted_by(|a, b| a < b), "its microblocks are out of order")?;
        require(
            microblocks.iter().map(VerifiedMicroblock::id).eq(body.microblocks.iter().copied()),
            "it names other microblocks",
        )?;
        let transfers = microblocks.iter().map(VerifiedMicroblock::transfers).sum();
        require(transfers <= FinalBody::MAX_TRANSFERS, "it merges too many transfers")?;
        for run in microblocks.chunk_by(|a, b| a.header.shard == b.header.shard) {
            for (at, microblock) in run.iter().enumerate() {
                self.check_link(&run[..at], microblock)?;
                let shard = usize::from(microblock.header.shard);
                let tip = &mut agenda.shards[shard];
                tip.rota.advance(&self.committees.shards[shard], microblock.id().hash, &microblock.header.origin);
                tip.merged_at = agenda.time;
                tip.transfers += u64::from(microblock.transfers());
                agenda.pot = agenda.pot.saturating_add(microblock.delta.fees);
            }
        }
        Ok(transfers)
    }

    fn record_claims(&self, agenda: &mut Agenda, claims: &[Claim]) -> Result<(), BlockError> {
        require(claims.len() <= FinalBody::MAX_CLAIMS, "it records too many claims")?;
        for claim in claims {
            let challenge =
                self.challenge().ok_or(BlockError::Broken("it records a claim outside the mining window"))?;
            let useful = self.agenda.record(&self.genesis, &mut agenda.solutions, &challenge.check_work(claim)?);
            require(useful, "it records a claim that wins nothing")?;
        }
        Ok(())
    }

    fn record_evidence(&self, agenda: &mut Agenda, evidence: &[Evidence]) -> Result<(), BlockError> {
        require(evidence.len() <= FinalBody::MAX_EVIDENCE, "it records too much evidence")?;
        for evidence in evidence {
            let key = self.accused(evidence).filter(|key| !agenda.forfeited.contains(key));
            agenda.forfeited.push(key.ok_or(BlockError::Broken("it records stale evidence"))?);
        }
        Ok(())
    }

    /// The key that `evidence` is against, if it sits in this epoch and has yet to forfeit.
    pub fn accused(&self, evidence: &Evidence) -> Option<BlsKey> {
        let key = self.committees.get(evidence.committee)?.member(evidence.member)?.identity.key;
        (!self.agenda.forfeited.contains(&key)).then_some(key)
    }
}
