//! JSON-RPC 2.0 itself: requests, replies, parameters and errors.

mod envelope;
mod error;
mod list;
mod params;

pub(crate) use self::envelope::{Answer, Call, Json, Request, Text, encode, error_reply, merge, reply, to_bytes};
pub(crate) use self::error::{RpcError, code};
pub(crate) use self::list::List;
pub(crate) use self::params::{Number, Param, Params};
