//! The methods of the three APIs, what they share, and the table that lists them.

pub(crate) mod block_cache;
mod call_outcome;
pub(crate) mod definition;
pub(crate) mod ethereum;
mod sherd;
pub(crate) mod submit_error;
pub(crate) mod submit_options;
pub(crate) mod table;
mod version;
pub(crate) mod zilliqa;
