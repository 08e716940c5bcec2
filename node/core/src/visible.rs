//! What readers see of the chain. Nonces, receipts and blocks appear together, so a block waits for its index.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use sherd_consensus::Height;
use sherd_contracts::{Code, Leaves, Slot, State, Unreadable};
use sherd_directory::{Ledger, Payout};
use sherd_primitives::{Account, Address, Amount, Hash, Millis};
use sherd_shard::VerifiedMicroblock;

use crate::effects::{Effects, Wake};
use crate::indexer::Indexer;
use crate::{Action, Gaps, Head};

/// How long a block waits for bodies that are slow to come.
const MAX_WAIT: Millis = 2_000;
const MAX_WAITING: usize = 32;
/// A state can be read for this long after the next block is shown, within the two bounds below.
const RECENT_FOR: Millis = 60_000;
const MAX_RECENT_BLOCKS: usize = 8_192;
const MAX_RECENT_BYTES: usize = 128 << 20;
/// About what a microblock takes in memory besides its delta.
const MICROBLOCK_BYTES: usize = 2_048;

/// What a block did to the state. Undoing it on demand takes far less memory than keeping the state before it.
struct Effect {
    microblocks: Vec<VerifiedMicroblock>,
    payouts: Vec<Payout>,
    /// What its calls changed, as it was before them.
    overwritten: Leaves,
}

impl Effect {
    fn bytes(&self) -> usize {
        let deltas = self.microblocks.iter().map(|microblock| MICROBLOCK_BYTES + microblock.bytes());
        deltas.sum::<usize>() + size_of_val(&*self.payouts) + self.overwritten.bytes()
    }

    /// An account before the block, given the one after.
    fn undo(&self, address: &Address, after: Account) -> Account {
        let mut account = self.overwritten.account(address).unwrap_or(after);
        for payout in self.payouts.iter().filter(|payout| payout.to == *address) {
            account.balance = Amount(account.balance.0.saturating_sub(payout.amount.0));
        }
        self.microblocks.iter().rev().fold(account, |account, microblock| microblock.delta.undo(address, account))
    }
}

/// An immutable picture of the chain, safe to read from any thread. All that it names is on disk.
pub struct VisibleChain {
    latest: Ledger,
    /// Of consecutive blocks, ending with the latest.
    recent: Vec<Arc<Effect>>,
    /// The state that the node itself has reached, which may be ahead. Its entry pool follows this one.
    pub applied: Ledger,
    /// Whether this node indexes every transfer.
    pub lookup: bool,
    /// The oldest block from which every block is stored with its microblocks.
    pub first_height: Height,
    /// What a lookup lacks below that.
    pub gaps: Gaps,
    /// Every stored block up to here is indexed. Later ones may be too.
    pub indexed_height: Height,
}

impl VisibleChain {
    /// The latest state.
    pub fn latest(&self) -> &Ledger {
        &self.latest
    }

    /// The oldest height that [`VisibleChain::state_at`] answers for.
    pub fn oldest_state(&self) -> Height {
        self.latest.height() - self.recent.len() as Height
    }

    /// The state after the block at `height`, if that is recent enough.
    pub fn state_at(&self, height: Height) -> Option<RecentState<'_>> {
        let later = self.recent.get(usize::try_from(height.checked_sub(self.oldest_state())?).ok()?..)?;
        Some(RecentState { latest: &self.latest, later })
    }
}

/// The latest state with some blocks undone.
pub struct RecentState<'a> {
    latest: &'a Ledger,
    later: &'a [Arc<Effect>],
}

impl State for RecentState<'_> {
    fn account(&self, address: &Address) -> Result<Account, Unreadable> {
        Ok(self.later.iter().rev().fold(self.latest.account(address), |account, effect| effect.undo(address, account)))
    }

    fn code(&self, address: &Address) -> Result<Option<Code>, Unreadable> {
        let height = self.latest.height() - self.later.len() as Height;
        Ok(self.latest.state().code_at(address, height).cloned())
    }

    fn slot(&self, slot: &Slot) -> Result<Hash, Unreadable> {
        let overwritten = self.later.iter().find_map(|effect| effect.overwritten.slot(slot));
        Ok(overwritten.unwrap_or_else(|| self.latest.state().slot(slot)))
    }
}

impl fmt::Debug for VisibleChain {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "VisibleChain at {}", self.latest().height())
    }
}

/// The effects of the last blocks, each with when it was shown.
#[derive(Default)]
struct Recent {
    effects: VecDeque<(Arc<Effect>, Millis)>,
    bytes: usize,
}

impl Recent {
    fn push(&mut self, now: Millis, effect: Effect) {
        self.bytes += effect.bytes();
        self.effects.push_back((Arc::new(effect), now));
    }

    /// Drops those that are past a bound, and gives the rest.
    fn trim(&mut self, now: Millis) -> Vec<Arc<Effect>> {
        while let Some((effect, shown)) = self.effects.front()
            && (shown + RECENT_FOR < now || self.effects.len() > MAX_RECENT_BLOCKS || self.bytes > MAX_RECENT_BYTES)
        {
            self.bytes -= effect.bytes();
            self.effects.pop_front();
        }
        self.effects.iter().map(|(effect, _)| effect.clone()).collect()
    }
}

pub(crate) struct Visibility {
    latest: Ledger,
    recent: Recent,
    waiting: VecDeque<(Ledger, Effect, Millis)>,
    published: Option<[Height; 4]>,
}

impl Visibility {
    pub(crate) fn starting_at(ledger: &Ledger) -> Self {
        let (recent, waiting) = Default::default();
        Self { latest: ledger.clone(), recent, waiting, published: None }
    }

    pub(crate) fn latest(&self) -> &Ledger {
        &self.latest
    }

    pub(crate) fn push(
        &mut self,
        now: Millis,
        ledger: &Ledger,
        merged: &[VerifiedMicroblock],
        payouts: &[Payout],
        mut overwritten: Leaves,
    ) {
        let (before, block_hash) =
            (self.waiting.back().map_or(&self.latest, |(last, ..)| last), Slot::of_block_hash(ledger.height() - 1));
        // The zero address sorts first.
        overwritten.slots.insert(0, (block_hash, before.state().slot(&block_hash)));
        let effect = Effect { microblocks: merged.to_vec(), payouts: payouts.to_vec(), overwritten };
        self.waiting.push_back((ledger.clone(), effect, now + MAX_WAIT));
    }

    pub(crate) fn advance(
        &mut self,
        fx: &mut Effects,
        applied: &Ledger,
        head: &Head,
        indexer: &Indexer,
        gaps: &Gaps,
    ) -> Wake {
        while let Some((ledger, _, deadline)) = self.waiting.front()
            && (indexer.is_indexed(ledger.height()) || self.waiting.len() > MAX_WAITING || *deadline <= fx.now)
            && let Some((ledger, effect, _)) = self.waiting.pop_front()
        {
            self.latest = ledger;
            self.recent.push(fx.now, effect);
        }
        let height = head.height - self.waiting.len() as Height;
        assert_eq!(self.latest.height(), height, "blocks are shown in order");
        let indexed_height = indexer.indexed_height(height).min(height);
        let heights = [head.height, height, indexed_height, gaps.first().map_or(0, |gap| *gap.start())];
        if self.published.replace(heights) != Some(heights) {
            fx.act(Action::Show(Arc::new(VisibleChain {
                latest: self.latest.clone(),
                recent: self.recent.trim(fx.now),
                applied: applied.clone(),
                lookup: head.lookup,
                first_height: head.first_height,
                gaps: gaps.clone(),
                indexed_height,
            })));
        }
        self.waiting.front().map(|(.., deadline)| *deadline)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn overwriting(slots: usize) -> Effect {
        let overwritten = Leaves { slots: vec![(Slot::of_block_hash(0), Hash::ZERO); slots], ..Leaves::default() };
        Effect { microblocks: Vec::new(), payouts: Vec::new(), overwritten }
    }

    #[test]
    fn a_state_is_kept_for_a_minute_after_the_next_is_shown() {
        let mut recent = Recent::default();
        [0, 5_000].into_iter().for_each(|now| recent.push(now, overwriting(1)));
        assert_eq!([60_000, 60_001, 65_000, 65_001].map(|now| recent.trim(now).len()), [2, 1, 1, 0]);
        assert_eq!(recent.bytes, 0);
    }

    #[test]
    fn the_oldest_states_make_way_past_8192_blocks_or_128_mib() {
        let mut recent = Recent::default();
        (0..8_200).for_each(|block| recent.push(0, overwriting(usize::from(block >= 8))));
        let kept = recent.trim(0);
        assert!(kept.len() == 8_192 && kept.iter().all(|effect| effect.overwritten.len() == 1));

        // Each takes a little over 32 MiB.
        (0..4).for_each(|_| recent.push(0, overwriting(400_000)));
        assert_eq!(recent.trim(0).len(), 3);
    }
}
