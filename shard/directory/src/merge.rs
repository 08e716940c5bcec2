//! F1, F2: a final block merges each shard's next run of microblocks, and every node checks every delta.
//!
//! So a captured shard can neither mint nor touch another range. An invalid delta ends that shard's run.

use std::sync::Arc;

use sherd_consensus::Certificate;
use sherd_primitives::{Account, Address, Amount};
use sherd_shard::{Credit, Debit, DeltaError, Microblock, MicroblockError, VerifiedMicroblock};

use crate::{FinalBody, Ledger, Payout, StateTree};

/// Why a microblock cannot be merged next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum MergeError {
    /// It is of another epoch or term, merged already, not the child of the shard's last, or on an older base than that.
    #[error("a microblock does not continue its shard's chain")]
    NotNext,
    /// Its delta does not fit the accounts.
    #[error(transparent)]
    Delta(#[from] DeltaError),
}

impl Ledger {
    /// Checks that `microblock` is the child of `run`, the microblocks of its shard that the same block merges before it.
    pub(crate) fn check_link(
        &self,
        run: &[VerifiedMicroblock],
        microblock: &VerifiedMicroblock,
    ) -> Result<(), MergeError> {
        let header = &microblock.header;
        let merged = self.next_microblock(header.shard).ok_or(MergeError::NotNext)?;
        let next = run.last().map_or(merged, |last| (last.header.height + 1, last.id().hash));
        let least_base = run.last().map_or(self.least_base(header.shard), |last| last.header.base);
        let suits_rules = match self.rules().has_contracts() {
            true => (least_base..=self.height()).contains(&header.base),
            false => microblock.delta.calls.is_empty(),
        };
        let follows =
            self.committees().serves(header.committee()) && (header.height, header.parent) == next && suits_rules;
        if follows { Ok(()) } else { Err(MergeError::NotNext) }
    }

    /// Checks a microblock that a final block of this epoch names. F8: `carried` is a certificate that the block holds.
    pub fn verify_named(
        &self,
        microblock: Arc<Microblock>,
        carried: Option<&Certificate>,
    ) -> Result<VerifiedMicroblock, MicroblockError> {
        let shards = &self.committees().shards;
        let committee = shards.get(usize::from(microblock.header.shard)).ok_or(MicroblockError::Malformed)?;
        // O3: a log's microblocks have no certificate, and count only because a final block names them.
        let is_backed = match self.consensus().has_log() {
            true => microblock.certificate.is_blank(),
            false => carried == Some(&microblock.certificate),
        };
        let verify = if is_backed { VerifiedMicroblock::verify_contents } else { VerifiedMicroblock::verify };
        verify(microblock, committee, shards.len())
    }

    /// As much of one shard's `chain` as the next block could merge. It reads every sender, so it is for suspects.
    pub fn mergeable<'a>(&self, chain: &'a [VerifiedMicroblock]) -> &'a [VerifiedMicroblock] {
        let fits = |at: &usize| {
            let (run, next) = (&chain[..*at], &chain[*at]);
            let covered = |debit: &Debit| {
                let after = |account, earlier: &VerifiedMicroblock| earlier.delta.effect_on(&debit.address, account);
                debit.apply(run.iter().fold(self.account(&debit.address), after)).is_ok()
            };
            self.check_link(run, next).is_ok() && next.delta.debits.iter().all(covered)
        };
        &chain[..(0..chain.len()).take_while(fits).count()]
    }

    /// Takes as much of each shard's chain as one block holds. Shards take turns, so none crowds out another.
    pub(crate) fn fill_block(&self, chains: &[&[VerifiedMicroblock]]) -> Vec<VerifiedMicroblock> {
        let (mut taken, mut count, mut bytes, mut gas) = (vec![0; chains.len()], 0, 0, 0);
        for lap in 0..chains.iter().map(|chain| chain.len()).max().unwrap_or(0) {
            for shard in (0..chains.len()).map(|at| (at + self.height() as usize) % chains.len()) {
                let Some(next) = chains[shard].get(lap).filter(|_| taken[shard] == lap) else { continue };
                if FinalBody::holds(count + 1, bytes + next.bytes(), gas + next.gas()) {
                    (taken[shard], count, bytes, gas) = (lap + 1, count + 1, bytes + next.bytes(), gas + next.gas());
                }
            }
        }
        chains.iter().zip(taken).flat_map(|(chain, taken)| chain[..taken].iter().cloned()).collect()
    }
}

/// One step in an account's part of a block.
enum Change<'a> {
    Debit(&'a Debit),
    Credit(&'a Amount),
}

/// Checks and applies linked microblocks of `shards` shards, and payouts, in one walk of the tree.
///
/// Also returns the accounts changed.
pub(crate) fn apply(
    state: &StateTree,
    shards: usize,
    microblocks: &[VerifiedMicroblock],
    payouts: &[Payout],
) -> Result<(StateTree, Vec<(Address, Account)>), MergeError> {
    let steps = microblocks.iter().map(|microblock| microblock.delta.debits.len() + microblock.delta.credits.len());
    let mut changes = Vec::with_capacity(steps.sum::<usize>() + payouts.len());
    // A shard may spend what its own earlier microblocks credited. It cannot have known of any other credit in this
    // block, so those come after every debit.
    let mut later: Vec<_> = payouts.iter().map(|payout| (payout.to, Change::Credit(&payout.amount))).collect();
    for run in microblocks.chunk_by(|a, b| a.header.shard == b.header.shard) {
        for (at, microblock) in run.iter().enumerate() {
            changes.extend(microblock.delta.debits.iter().map(|debit| (debit.address, Change::Debit(debit))));
            for Credit { address, amount } in &microblock.delta.credits {
                let spendable = at + 1 < run.len() && address.is_in_shard(microblock.header.shard, shards);
                if spendable { &mut changes } else { &mut later }.push((*address, Change::Credit(amount)));
            }
        }
    }
    changes.append(&mut later);
    // Every delta conserves coins, so a sum saturates only in a block that some debit fails.
    Ok(state.update(&changes, |change, account| match change {
        Change::Debit(debit) => debit.apply(account),
        Change::Credit(amount) => Ok(Account { balance: account.balance.saturating_add(**amount), ..account }),
    })?)
}
