//! The last part of the step to the next ledger: the state tree, and the header that commits to it all.

use std::sync::Arc;

use sherd_consensus::Origin;
use sherd_contracts::Leaves;
use sherd_primitives::{Millis, RulesVersion};
use sherd_shard::VerifiedMicroblock;

use super::extend::require;
use super::{BlockError, Ledger, Transition};
use crate::calls::block_hash_leaf;
use crate::{CallSummary, Calls, Committees, EpochState, FinalBlock, FinalBody, FinalHeader, Payout, StateTree, merge};

/// The next block and ledger, but for the state tree.
pub(super) struct Draft {
    pub(super) origin: Origin,
    pub(super) timestamp: Millis,
    pub(super) body: FinalBody,
    pub(super) microblocks: Vec<VerifiedMicroblock>,
    pub(super) state: EpochState,
    pub(super) next_rules: RulesVersion,
    pub(super) payouts: Vec<Payout>,
    pub(super) has_new_committees: bool,
    pub(super) restarts: bool,
}

/// What the directory says that a block's calls did.
type Certified = Option<(CallSummary, Arc<Leaves>)>;

impl Ledger {
    /// Applies the deltas, the payouts and then the calls.
    pub(super) fn seal(&self, draft: Draft, certified: Certified) -> Result<Transition, BlockError> {
        let (merged, accounts) =
            merge::apply(&self.state, self.committees.shards.len(), &draft.microblocks, &draft.payouts)?;
        let mut changed =
            if self.rules().has_contracts() { block_hash_leaf(self.height(), self.hash) } else { Leaves::default() };
        let merged = merged.with(&changed);
        let (calls, summary) = self.calls(&merged, &draft, certified)?;
        let state = merged.with(&calls.changes);
        changed.accounts = accounts;
        changed.accounts.retain(|(address, _)| calls.changes.account(address).is_none());
        changed.append(&calls.changes);

        let Draft { origin, timestamp, body, microblocks, state: mut epoch_state, next_rules, payouts, .. } = draft;
        let fees = calls.fees(&microblocks).ok_or(BlockError::Broken("its calls mint coins"))?;
        epoch_state.pot = epoch_state.pot.saturating_add(fees);
        let (transfers, hands_over) =
            (microblocks.iter().map(VerifiedMicroblock::transfers).sum(), epoch_state.epoch() != self.epoch());
        let header = FinalHeader {
            height: self.height() + 1,
            epoch: self.epoch(),
            parent: self.hash,
            timestamp,
            origin,
            body: body.hash(),
            transfers,
            total_transfers: self.header.total_transfers + u64::from(transfers),
            state_root: state.root(),
            epoch_state: epoch_state.hash(),
            hands_over,
            next_directory: if hands_over {
                FinalHeader::directory_hash(&epoch_state.roster.directory_members())
            } else {
                self.header.next_directory
            },
            rules: self.rules(),
            next_rules,
            recovery: self.header.next_recovery(),
            restarts: draft.restarts,
            calls: summary,
        };
        let mut ledger = Self { hash: header.hash(), header: Arc::new(header.clone()), state, ..self.clone() };
        if draft.has_new_committees {
            let domain = header.next_recovery().unwrap_or(self.genesis_hash);
            ledger.committees = Arc::new(Committees::new(domain, next_rules, &epoch_state, &self.crypto));
            (ledger.settings, ledger.supply) =
                (Arc::new(epoch_state.settings(&self.genesis)), epoch_state.supply(&self.genesis));
        }
        ledger.epoch_state = Arc::new(epoch_state);
        Ok(Transition { block: FinalBlock { header, body }, microblocks, ledger, changed, calls, payouts })
    }

    fn calls(
        &self,
        merged: &StateTree,
        draft: &Draft,
        certified: Certified,
    ) -> Result<(Calls, Option<CallSummary>), BlockError> {
        let (height, count) = (self.height() + 1, draft.microblocks.iter().map(|it| it.delta.calls.len()).sum());
        match (count, certified) {
            (0, _) => Ok((Calls::default(), None)),
            (_, Some((summary, changes))) => {
                require(summary.count as usize == count, "it miscounts its calls")?;
                Ok((Calls::adopt(merged, height, changes)?, Some(summary)))
            }
            (_, None) => {
                let coinbase =
                    self.committees.directory.members()[usize::from(draft.origin.proposer)].identity.reward_to;
                let block = draft.body.environment(self.genesis.transfers, height, draft.timestamp, coinbase);
                let (calls, summary) = Calls::run(merged, &block, &draft.microblocks);
                Ok((calls, Some(summary)))
            }
        }
    }
}
