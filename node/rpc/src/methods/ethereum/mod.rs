//! Ethereum's API. Every block is final, so `latest`, `safe` and `finalized` name the same one.
//!
//! Amounts are in wei and nonces count from 0. What is unknown or pending is `null`, since an error stops clients.

mod accounts;
mod blocks;
mod calls;
mod filters;
mod format;
mod logs;
mod node;
mod overrides;
mod pool;
mod send;
mod subscriptions;
mod tag;
mod traces;
mod transfers;

pub(crate) use self::send::{answer_submission, read_submission};
pub(crate) use self::subscriptions::Subscriptions;
use crate::methods::definition::Method;

pub(crate) const METHODS: &[&[Method]] = &[
    send::METHODS,
    accounts::METHODS,
    calls::METHODS,
    logs::METHODS,
    filters::METHODS,
    traces::METHODS,
    pool::METHODS,
    transfers::METHODS,
    blocks::METHODS,
    subscriptions::METHODS,
    node::METHODS,
];
