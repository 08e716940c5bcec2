//! Making a final block this node's own. F6: the block, its state changes and its indexes go into one write.

use std::sync::Arc;

use sherd_consensus::{Certified, Height};
use sherd_directory::{Calls, EpochProof, FinalBlock, Ledger, StateTree, Transition};
use sherd_primitives::{Millis, RulesVersion};
use sherd_shard::VerifiedMicroblock;

use super::Node;
use crate::disk::{Rebase, key};
use crate::effects::Internal;
use crate::microblocks::Microblocks;
use crate::visible::Visibility;
use crate::{SnapshotOffer, Table, Write};

/// S8: by default a pruning node keeps this many epochs, or this long if that is more. Governance can change their length.
const KEEP_EPOCHS: u64 = 4;
const KEEP_MS: Millis = 300_000;

impl Node {
    /// Applies a block that has only just been made, so that its timestamp says something about this node's clock.
    pub(super) fn apply_fresh(&mut self, transition: Transition, block: Arc<Certified<FinalBlock>>) {
        let timestamp = block.block.header.timestamp;
        if self.apply(transition, block) {
            self.skew.observe(self.fx.unix, timestamp);
            self.confirm_membership();
        }
    }

    /// Applies a block that `transition` executed and `block` certifies, and says whether it did.
    ///
    /// A job's block is no longer the next one if it also came another way.
    pub(super) fn apply(&mut self, transition: Transition, block: Arc<Certified<FinalBlock>>) -> bool {
        let Transition { microblocks: merged, ledger, changed, calls, payouts, .. } = transition;
        assert_eq!(*ledger.header(), block.block.header, "the block that is stored is the one that was executed");
        if block.block.header.parent != self.chain.ledger.hash()
            || !self.knows(ledger.rules())
            || !self.passes_checkpoint(&ledger)
        {
            return false;
        }
        self.log_block(&ledger, &merged);
        self.store_calls(ledger.height(), &merged, &calls);
        let (fx, head, header) = (&mut self.fx, &mut self.chain.head, &block.block.header);
        let earned = payouts.iter().filter(|payout| payout.key == self.keys.identity.key);
        head.earned = earned.fold(head.earned, |sum, payout| sum.saturating_add(payout.amount));
        head.changes += changed.len() as u64;
        if !changed.is_empty() {
            fx.write(Write::put(Table::Changes, key::number(header.height), &changed));
        }
        let unstored = merged.iter().filter(|microblock| self.microblocks.get(&microblock.id()).is_none());
        fx.write_all(unstored.flat_map(Write::microblock));
        fx.write_all(head.advance(&block, &ledger));

        for run in merged.chunk_by(|a, b| a.header.shard == b.header.shard) {
            let spent = self.entry.settle(fx, run);
            if !spent.is_empty() || (head.lookup && run.iter().any(|microblock| microblock.transfers() > 0)) {
                self.indexer.add(fx, (header.height, run[0].header.shard), spent);
            }
        }
        let origins = merged.iter().map(|microblock| &microblock.header.origin).chain([&header.origin]);
        fx.counters.view_changes += origins.filter(|origin| origin.view > 0).count() as u64;
        self.visibility.push(fx.now, &ledger, &merged, &payouts, calls.overwritten);
        self.chain.rebase.consider(fx, head, &ledger, self.config.min_changes_per_base);
        tracing::debug!(height = header.height, transfers = header.transfers, "final block");

        let newly_announced =
            ledger.epoch_state().next_roster.is_some() && self.chain.ledger.epoch_state().next_roster.is_none();
        let last = self.move_to(ledger, block);
        if self.chain.tip.block.header.hands_over {
            self.fx.write(Write::epoch(&self.chain.ledger, payouts));
            self.begin_epoch();
        } else {
            self.continue_epoch(&last, &merged);
        }
        if newly_announced {
            self.dial_committees();
        }
        true
    }

    fn store_calls(&mut self, height: Height, merged: &[VerifiedMicroblock], calls: &Calls) {
        if merged.iter().any(|microblock| !microblock.delta.calls.is_empty()) {
            self.fx.write(Write::put(Table::CallChanges, key::number(height), &calls.changes));
            if self.needs_receipts(merged.iter().map(|microblock| &**microblock)) {
                self.fx.write_all(Write::receipts(height, &calls.receipts));
            }
        }
    }

    /// U2: stops the node, before anything is written, if the chain continues under rules that it lacks.
    pub(super) fn knows(&mut self, rules: RulesVersion) -> bool {
        rules.require(self.config.known_rules).map_err(|unknown| self.fx.stop(unknown)).is_ok()
    }

    /// Jumps ahead to a proven snapshot whose chunks are on disk.
    pub(super) fn install(&mut self, offer: &SnapshotOffer, state: StateTree) {
        let (old, header) = (&self.chain.ledger, &offer.block.block.header);
        let restored = Ledger::restore(
            old.genesis().clone(),
            old.crypto().clone(),
            header.clone(),
            offer.epoch_state.clone(),
            state,
        );
        let keeps_roster =
            |new: &Ledger| new.epoch() > old.epoch() || new.epoch_state().roster == old.epoch_state().roster;
        let Some(ledger) = restored.filter(keeps_roster).and_then(|new| new.following(old.recovery().clone()).ok())
        else {
            return tracing::error!(height = header.height, "the directory certified an impossible state");
        };
        tracing::info!(height = ledger.height(), accounts = ledger.state().len(), "snapshot installed");
        let (fx, head) = (&mut self.fx, &mut self.chain.head);
        head.first_height = header.height + 1;
        if head.lookup {
            self.backfill.skip(fx, old.height(), header.height);
        } else {
            fx.write_all(head.prune(header.epoch, header.height));
            self.chain.kept_epochs.clear();
        }
        fx.write_all(head.rebase(header.height, offer.outline.chunks(), 0));
        fx.write_all(head.advance(&offer.block, &ledger));
        if ledger.epoch() > old.epoch() {
            fx.write(Write::epoch(&ledger, Vec::new()));
        }
        self.chain.rebase = Rebase::default();
        self.visibility = Visibility::starting_at(&ledger);
        self.entry.skip_to(fx.now, &ledger);
        let last = self.move_to(ledger, Arc::new(offer.block.clone()));
        if last.epoch() == self.chain.ledger.epoch() {
            // Seats keep their vote records, which a new seat would lack.
            self.continue_epoch(&last, &[]);
            self.dial_committees();
        } else {
            self.begin_epoch();
        }
    }

    /// `last` is the ledger that this node had before.
    fn continue_epoch(&mut self, last: &Ledger, merged: &[VerifiedMicroblock]) {
        let (now, ledger) = (self.fx.now, &self.chain.ledger);
        self.microblocks.forget_merged(ledger, merged);
        let lasting = self.seats.shards.iter_mut().filter(|seat| ledger.committees().serves(seat.committee().id()));
        lasting.for_each(|seat| seat.app.on_final_block(now, ledger, merged));
        if last.committees().all().all(|committee| ledger.committees().serves(committee.id())) {
            self.fx.tell(Internal::ChainGrew);
        } else {
            self.reseat();
        }
    }

    fn reseat(&mut self) {
        self.entry.reshard(&self.chain.ledger);
        self.take_seats(None).expect("new seats read no disk");
    }

    /// Returns the ledger that it leaves.
    fn move_to(&mut self, ledger: Ledger, block: Arc<Certified<FinalBlock>>) -> Ledger {
        assert!(ledger.height() > self.chain.ledger.height(), "the final chain only grows");
        self.server.follow(self.fx.now, &ledger, &block);
        self.catch_up.on_progress(self.fx.now, &ledger);
        self.pending.follow(&ledger);
        self.pending.send_approvals(&mut self.fx, &ledger);
        (self.chain.tip, self.chain.applied_at) = (block, self.fx.now);
        std::mem::replace(&mut self.chain.ledger, ledger)
    }

    /// F3: what the old shards had not merged is void, and entry nodes send its transfers to the new ones.
    fn begin_epoch(&mut self) {
        let (fx, chain) = (&mut self.fx, &mut self.chain);
        let ledger = &chain.ledger;
        if ledger.header().hands_over {
            fx.write(Write::proof(&EpochProof::new(&chain.tip, ledger.committees().directory.members().to_vec())));
        }
        fx.write_all(
            [Table::Votes, Table::RaftLog].map(|table| Write::DeleteBelow(table, key::number(ledger.epoch()))),
        );
        if !chain.head.lookup {
            if let Some(oldest) = ledger.epoch().checked_sub(self.config.keep_proofs) {
                fx.write(Write::DeleteBelow(Table::Proofs, key::number(oldest)));
            }
            chain.kept_epochs.push((ledger.epoch(), ledger.epoch_state().epoch_start));
            let keep_epochs = self.config.keep_epochs.unwrap_or(KEEP_EPOCHS.max(KEEP_MS / ledger.timing().epoch_ms));
            let expired = chain
                .kept_epochs
                .iter()
                .take_while(|(epoch, _)| epoch.saturating_add(keep_epochs) < ledger.epoch())
                .count();
            if chain.kept_epochs.drain(..expired).count() > 0 {
                let (epoch, start) = chain.kept_epochs[0];
                fx.write_all(chain.head.prune(epoch, start));
            }
        }
        self.microblocks = Microblocks::new(ledger);
        self.reseat();
    }
}
