//! Runs a request's calls, each on the right thread, whatever transport brought it.

pub(crate) mod api;
pub(crate) mod connection;
pub(crate) mod dispatch;
mod priority;
mod queue;
mod receipt_wait;
mod shared_check;
mod submit;
mod thread_pool;
