//! F1, F2: a final block merges each shard's next run of microblocks, and every node checks every delta.
//!
//! So a captured shard can neither mint nor touch another range. An invalid delta ends that shard's run.

use sherd_primitives::{Account, Address, Amount};
use sherd_shard::{DeltaError, VerifiedMicroblock};

use crate::{FinalBody, Ledger, Payout, StateTree};

/// Why a microblock cannot be merged next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum MergeError {
    /// It is of another epoch, merged already, or not the child of the shard's last.
    #[error("a microblock does not continue its shard's chain")]
    NotNext,
    /// Its delta does not fit the accounts.
    #[error(transparent)]
    Delta(#[from] DeltaError),
}

impl Ledger {
    /// Checks that `microblock` may follow `run`, the microblocks of its shard that the same block merges before it.
    pub fn check_merge(&self, run: &[VerifiedMicroblock], microblock: &VerifiedMicroblock) -> Result<(), MergeError> {
        let header = &microblock.header;
        let merged = self.next_microblock(header.shard).ok_or(MergeError::NotNext)?;
        let next = run.last().map_or(merged, |last| (last.header.height + 1, last.id().hash));
        if header.epoch != self.epoch() || (header.height, header.parent) != next {
            return Err(MergeError::NotNext);
        }
        // Credits from other shards in this same block do not count: the shard cannot have known of them.
        for debit in &microblock.delta.debits {
            let after = |account, earlier: &VerifiedMicroblock| earlier.delta.effect_on(&debit.address, account);
            debit.apply(run.iter().fold(self.account(&debit.address), after))?;
        }
        Ok(())
    }

    /// Chooses what the next block merges from each shard's known `chains`. Shards take turns, so none crowds out another.
    pub fn choose_microblocks(&self, chains: &[Vec<VerifiedMicroblock>]) -> Vec<VerifiedMicroblock> {
        let (mut taken, mut count, mut transfers) = (vec![0; chains.len()], 0, 0);
        for lap in 0..chains.iter().map(Vec::len).max().unwrap_or(0) {
            for shard in (0..chains.len()).map(|at| (at + self.height() as usize) % chains.len()) {
                let Some(next) = chains[shard].get(lap).filter(|_| taken[shard] == lap) else { continue };
                let fits =
                    count < FinalBody::MAX_MICROBLOCKS && transfers + next.transfers() <= FinalBody::MAX_TRANSFERS;
                if fits && self.check_merge(&chains[shard][..lap], next).is_ok() {
                    (taken[shard], count, transfers) = (lap + 1, count + 1, transfers + next.transfers());
                }
            }
        }
        chains.iter().zip(taken).flat_map(|(chain, taken)| chain[..taken].iter().cloned()).collect()
    }
}

/// What one block does to one account.
#[derive(Clone, Copy, Default)]
struct Change {
    gained: Amount,
    spent: Amount,
    nonce: u64,
}

/// Applies checked microblocks and payouts in one walk of the tree. Also returns the accounts changed, sorted.
pub(crate) fn apply(
    state: &StateTree,
    microblocks: &[VerifiedMicroblock],
    payouts: &[Payout],
) -> (StateTree, Vec<(Address, Account)>) {
    let gain = |address, gained| (address, Change { gained, ..Change::default() });
    let mut changes: Vec<_> = payouts.iter().map(|payout| gain(payout.to, payout.amount)).collect();
    for delta in microblocks.iter().map(|microblock| &microblock.delta) {
        let debits = delta.debits.iter();
        changes.extend(debits.map(|debit| {
            (debit.address, Change { gained: Amount::ZERO, spent: debit.amount, nonce: debit.new_nonce })
        }));
        changes.extend(delta.credits.iter().map(|credit| gain(credit.address, credit.amount)));
    }
    // The stable sort merges the runs that are sorted already.
    changes.sort_by_key(|(address, _)| *address);
    // Turnover within one block can exceed the supply, but the balance that results cannot, so wrapping sums are exact.
    changes.dedup_by(|(address, later), (kept_address, kept)| {
        if address == kept_address {
            kept.gained.0 = kept.gained.0.wrapping_add(later.gained.0);
            kept.spent.0 = kept.spent.0.wrapping_add(later.spent.0);
            kept.nonce = kept.nonce.max(later.nonce);
        }
        address == kept_address
    });
    let mut changed: Vec<_> = changes.iter().map(|(address, _)| (*address, Account::default())).collect();
    let state = state.update(&changes, |at, before| {
        let (before, change) = (before.unwrap_or_default(), changes[at].1);
        let balance = Amount(before.balance.0.wrapping_add(change.gained.0).wrapping_sub(change.spent.0));
        changed[at].1 = Account { balance, nonce: before.nonce.max(change.nonce) };
        changed[at].1
    });
    (state, changed)
}
