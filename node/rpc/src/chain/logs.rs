//! Finds the logs that match a filter.

use sherd_contracts::Log;
use sherd_directory::{BlockReceipt, FinalBlock};
use sherd_primitives::{Address, Hash, Transfer};

use super::Chain;
use crate::jsonrpc::RpcError;

/// How many transfers are read at once for their ids, since calls with logs tend to lie together.
const ID_PAGE: u32 = 64;

/// An empty list matches anything.
#[derive(Clone, Default)]
pub(crate) struct LogFilter {
    /// Sorted.
    pub(crate) addresses: Vec<Address>,
    /// The choices for each of a log's first topics. Each list is sorted.
    pub(crate) topics: Vec<Vec<Hash>>,
}

impl LogFilter {
    pub(crate) fn matches(&self, log: &Log) -> bool {
        fn allows<T: Ord>(choices: &[T], value: &T) -> bool {
            choices.is_empty() || choices.binary_search(value).is_ok()
        }
        allows(&self.addresses, &log.address)
            && self.topics.len() <= log.topics.len()
            && self.topics.iter().zip(&log.topics).all(|(choices, topic)| allows(choices, topic))
    }
}

/// A log, and where it is in its block.
pub(crate) struct BlockLog<'a> {
    pub(crate) log: &'a Log,
    pub(crate) index: u32,
    pub(crate) transfer: Hash,
    pub(crate) position: u32,
}

/// On a reader thread only.
impl Chain<'_> {
    /// Visits a block's matching logs in order, until `visit` fails.
    pub(crate) fn each_log(
        &self,
        block: &FinalBlock,
        filter: &LogFilter,
        mut visit: impl FnMut(BlockLog) -> Result<(), RpcError>,
    ) -> Result<(), RpcError> {
        let (mut first, mut page) = (0, Vec::<Transfer>::new());
        let mut search = |BlockReceipt { position, first_log, receipt, .. }| {
            for (log, index) in receipt.logs.iter().zip(first_log..).filter(|(log, _)| filter.matches(log)) {
                if (position - first) as usize >= page.len() {
                    (first, page) = (position, self.transfers(block, position..position + ID_PAGE)?);
                }
                let transfer =
                    page.get((position - first) as usize).ok_or_else(|| self.not_kept("a log's transfer"))?;
                visit(BlockLog { log, index, transfer: transfer.id(), position })?;
            }
            Ok(())
        };
        let mut result = Ok(());
        let is_kept = self.each_receipt(&block.header, |receipt| {
            result = search(receipt);
            result.is_ok()
        })?;
        if is_kept { result } else { Err(self.lacks_receipts(&block.header)) }
    }
}
