//! Reads of the chain and the pool, in no API's format.

mod past;
mod reader;
mod transfer_state;

pub(crate) use self::reader::Chain;
pub(crate) use self::transfer_state::TransferState;
