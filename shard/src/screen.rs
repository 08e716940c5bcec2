//! S4: which transfers an owner seals, which it parks, and which it forgets.

use sherd_primitives::{Address, Amount, FastMap, FastSet, Millis, Transfer};

use crate::{Accounts, BatchPool, Execution, Parking};

impl BatchPool {
    /// Picks from `offered` and `parking` what is worth a batch: new transfers that would apply after the pool's, or
    /// that outbid one. Those that are early are parked.
    ///
    /// Anything else would cost every member a check and disk space, and its sender nothing.
    pub fn screen(
        &self,
        now: Millis,
        mut offered: Vec<Transfer>,
        parking: &mut Parking,
        accounts: &Accounts,
    ) -> Vec<Transfer> {
        parking.sweep(now);
        offered.retain(|transfer| !self.has_transfer(&transfer.id()));
        let mut senders: FastSet<_> = parking.take_woken();
        senders.extend(offered.iter().map(Transfer::sender));
        if senders.is_empty() {
            return Vec::new();
        }
        let pooled = self.transfers().filter(|transfer| senders.contains(&transfer.sender()));
        let mut line: Vec<_> = pooled.map(|transfer| (transfer, false)).collect();
        line.extend(offered.iter().map(|transfer| (transfer, true)));
        line.sort_by_key(|(transfer, _)| transfer.nonce());

        let (execution, best_fees) = (Execution::new(accounts), FastMap::default());
        let mut screen = Screen { now, pool: self, parking, execution, best_fees, kept: Vec::new() };
        for (transfer, is_offered) in line {
            // Of equal bids, a pooled one goes before a parked one, and that before a new one.
            screen.release(transfer.sender(), transfer.nonce().saturating_add(is_offered.into()));
            if screen.takes(transfer) {
                screen.kept.extend(is_offered.then(|| transfer.clone()));
            } else if is_offered && let Some(account) = screen.execution.account(transfer.sender()) {
                screen.parking.park(now, transfer, account);
            }
        }
        let mut waiting: Vec<_> = senders.into_iter().filter(|sender| screen.parking.has(sender)).collect();
        waiting.sort_unstable();
        waiting.into_iter().for_each(|sender| screen.release(sender, u64::MAX));
        screen.kept
    }
}

/// A trial run of each sender's transfers, in nonce order.
struct Screen<'a> {
    now: Millis,
    pool: &'a BatchPool,
    parking: &'a mut Parking,
    execution: Execution<'a>,
    /// The fee to beat at each sender's latest nonce.
    best_fees: FastMap<Address, Amount>,
    kept: Vec<Transfer>,
}

impl Screen<'_> {
    fn takes(&mut self, transfer: &Transfer) -> bool {
        let outbids = self.best_fees.get(&transfer.sender()).is_some_and(|&fee| transfer.fee() > fee);
        let is_taken = self.execution.apply(transfer) || (outbids && self.execution.could_replace(transfer));
        if is_taken {
            self.best_fees.insert(transfer.sender(), transfer.fee());
        }
        is_taken
    }

    /// Tries the sender's parked transfers below `end` whose turn has come. Each gets one try.
    fn release(&mut self, sender: Address, end: u64) {
        while self.parking.has(&sender)
            && let Some(account) = self.execution.account(sender)
            && let Some((transfer, until)) = self.parking.take_first(sender, end.min(account.nonce.saturating_add(1)))
        {
            if self.now < until && !self.pool.has_transfer(&transfer.id()) && self.takes(&transfer) {
                self.kept.push(transfer);
            }
        }
    }
}
