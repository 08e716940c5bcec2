//! Reads of the chain and the pool, in no API's format.

mod execution;
mod filters;
mod final_transfer;
mod logs;
mod past;
mod reader;
mod transfer_state;

pub(crate) use self::filters::{Accepted, Filter, Filters, Watched};
pub(crate) use self::final_transfer::{FinalTransfer, block_gas, gas_in, greatest_call_fee};
pub(crate) use self::logs::{BlockLog, LogFilter};
pub(crate) use self::reader::Chain;
pub(crate) use self::transfer_state::TransferState;
