//! What a final transfer did and paid. Every API shows these figures, since a call's are not in what was signed.

use std::ops::Range;
use std::sync::Arc;

use sherd_contracts::{Log, Move, Receipt};
use sherd_directory::{BlockReceipt, Calls, FinalBlock, FinalHeader};
use sherd_primitives::{Address, Amount, Form, Route, Transfer};
use sherd_shard::Microblock;

use super::{BlockLog, Chain};
use crate::jsonrpc::RpcError;

const PLAIN_GAS: u64 = Form::Ethereum.gas();

pub(crate) struct FinalTransfer {
    pub(crate) transfer: Transfer,
    pub(crate) position: u32,
    /// The gas of its block up to and with it, counting 21,000 for each plain transfer.
    pub(crate) cumulative_gas: u64,
    /// How many of its block's logs come before its own.
    pub(crate) first_log: u32,
    /// `None` for a plain transfer.
    pub(crate) receipt: Option<Receipt>,
}

impl FinalTransfer {
    pub(crate) fn succeeded(&self) -> bool {
        self.receipt.as_ref().is_none_or(Receipt::succeeded)
    }

    pub(crate) fn fee(&self) -> Amount {
        self.receipt.as_ref().map_or(self.transfer.fee(), |it| it.fee(self.transfer.price()))
    }

    /// The gas that it paid for, in the units of `api`.
    pub(crate) fn gas_used(&self, api: Form) -> u64 {
        self.receipt.as_ref().map_or_else(|| self.transfer.details().gas_in(api).used, |it| gas_in(api, it.gas_used))
    }

    pub(crate) fn logs(&self) -> &[Log] {
        self.receipt.as_ref().map_or(&[], |receipt| &receipt.logs)
    }

    pub(crate) fn block_logs(&self) -> impl Iterator<Item = BlockLog<'_>> {
        let (transfer, position) = (self.transfer.id(), self.position);
        self.logs().iter().zip(self.first_log..).map(move |(log, index)| BlockLog { log, index, transfer, position })
    }

    /// The contract that it created.
    pub(crate) fn created(&self) -> Option<Address> {
        (self.transfer.creates() && self.succeeded()).then(|| self.transfer.recipient())
    }

    /// What its sender paid its recipient, which may be nothing, and then the coins that contracts moved.
    pub(crate) fn moves(&self) -> impl Iterator<Item = Move> {
        let amount = if self.succeeded() { self.transfer.amount() } else { Amount::ZERO };
        let own = Move { from: self.transfer.sender(), to: Some(self.transfer.recipient()), amount };
        let moves = self.receipt.as_ref().map_or(&[][..], |receipt| receipt.inner_moves(own));
        [own].into_iter().chain(moves.iter().copied())
    }
}

fn fee(price: Amount, gas: u64) -> Amount {
    Amount(price.0.saturating_mul(gas.into()))
}

/// Ethereum's gas in the units of `api`, rounded up.
pub(crate) fn gas_in(api: Form, gas: u64) -> u64 {
    gas.div_ceil(PLAIN_GAS / api.gas())
}

/// The gas of a block's calls, and 21,000 for each plain transfer.
pub(crate) fn block_gas(header: &FinalHeader) -> u64 {
    let (calls, gas) = header.calls.map_or((0, 0), |calls| (calls.count, calls.gas_used));
    u64::from(header.transfers.saturating_sub(calls)) * PLAIN_GAS + gas
}

/// The most that a transfer can pay in fees, if it runs as a call.
pub(crate) fn greatest_call_fee(transfer: &Transfer) -> Amount {
    fee(transfer.price(), transfer.gas_limit())
}

impl Chain<'_> {
    /// The fee of a transfer that is not final: for a call, the most that it can come to.
    pub(crate) fn offered_fee(&self, transfer: &Transfer) -> Amount {
        match self.latest().route(transfer) {
            Ok(Route::Call) => greatest_call_fee(transfer),
            _ => transfer.fee(),
        }
    }

    /// Visits a block's receipts in order, until `visit` returns false. Says whether the node has them.
    pub(crate) fn each_receipt(
        &self,
        header: &FinalHeader,
        mut visit: impl FnMut(BlockReceipt) -> bool,
    ) -> Result<bool, RpcError> {
        let mut is_kept = header.calls.is_none();
        if !is_kept {
            self.archive().each_receipt(header.height, 0, |receipt| {
                is_kept = true;
                visit(receipt)
            })?;
        }
        Ok(is_kept)
    }

    pub(crate) fn lacks_receipts(&self, header: &FinalHeader) -> RpcError {
        self.not_kept(format_args!("the receipts of block {}", header.height))
    }

    /// Those of a block's transfers that are at `positions`.
    pub(crate) fn final_transfers(
        &self,
        block: &FinalBlock,
        positions: Range<u32>,
    ) -> Result<Vec<FinalTransfer>, RpcError> {
        self.with_receipts(&block.header, positions.start, self.transfers(block, positions)?)
    }

    pub(crate) fn final_transfer(
        &self,
        transfer: Transfer,
        header: &FinalHeader,
        position: u32,
    ) -> Result<FinalTransfer, RpcError> {
        Ok(self.with_receipts(header, position, vec![transfer])?.remove(0))
    }

    /// `transfers` are consecutive, from position `first` on.
    pub(crate) fn with_receipts(
        &self,
        header: &FinalHeader,
        first: u32,
        transfers: Vec<Transfer>,
    ) -> Result<Vec<FinalTransfer>, RpcError> {
        let (end, mut receipts) = (first.saturating_add(transfers.len() as u32), Vec::new());
        if header.calls.is_some() {
            self.archive().each_receipt(header.height, first, |receipt| {
                let is_wanted = receipt.position < end;
                receipts.push(receipt);
                is_wanted
            })?;
        }
        // Only plain transfers lie between `first` and the next call or the block's end.
        let less_plain = |gas: u64, next: u32| gas.saturating_sub(u64::from(next.saturating_sub(first)) * PLAIN_GAS);
        let mut cumulative_gas = match receipts.first() {
            Some(next) => less_plain(next.cumulative_gas - next.receipt.gas_used, next.position),
            None if self.each_receipt(header, |_| false)? => less_plain(block_gas(header), header.transfers),
            None => self.gas_before_plain(header, first..end)?,
        };
        let mut receipts = receipts.into_iter().peekable();
        let settle = |(transfer, position)| {
            let call = receipts.next_if(|it| it.position == position);
            cumulative_gas = call.as_ref().map_or(cumulative_gas + PLAIN_GAS, |it| it.cumulative_gas);
            let first_log = call.as_ref().map_or(0, |it| it.first_log);
            FinalTransfer { transfer, position, cumulative_gas, first_log, receipt: call.map(|it| it.receipt) }
        };
        Ok(transfers.into_iter().zip(first..end).map(settle).collect())
    }

    /// Without a block's receipts only plain transfers can be shown, and each earlier call counts as their average.
    fn gas_before_plain(&self, header: &FinalHeader, positions: Range<u32>) -> Result<u64, RpcError> {
        let microblocks = self.microblocks(&self.stored_block(header.height)?.block)?;
        let calls = || Calls::of(microblocks.iter().map(|microblock| &**microblock)).map(|(position, _)| position);
        if calls().any(|position| positions.contains(&position)) {
            return Err(self.lacks_receipts(header));
        }
        let earlier = calls().filter(|position| *position < positions.start).count() as u64;
        let of_calls = header.calls.and_then(|all| (all.gas_used * earlier).checked_div(all.count.into()));
        Ok((u64::from(positions.start) - earlier) * PLAIN_GAS + of_calls.unwrap_or(0))
    }

    /// All the fees of a block, or `None` if that takes receipts which the node lacks.
    pub(crate) fn block_fees(
        &self,
        header: &FinalHeader,
        microblocks: &[Arc<Microblock>],
    ) -> Result<Option<Amount>, RpcError> {
        let mut fees = microblocks.iter().map(|it| it.delta.fees).fold(Amount::ZERO, Amount::saturating_add);
        let prices: Vec<_> = Calls::of(microblocks.iter().map(|it| &**it)).map(|(_, call)| call.gas_price).collect();
        if let (Some(calls), Some(&price)) = (header.calls, prices.first())
            && prices.iter().all(|other| *other == price)
        {
            return Ok(Some(fees.saturating_add(fee(price, calls.gas_used))));
        }
        let mut prices = prices.into_iter();
        let is_kept = self.each_receipt(header, |it| {
            fees = fees.saturating_add(it.receipt.fee(prices.next().unwrap_or_default()));
            true
        })?;
        Ok(is_kept.then_some(fees))
    }
}
