//! Runs a request's calls, each on the right thread, whatever transport brought it.

pub(crate) mod api;
pub(crate) mod dispatch;
pub(crate) mod priority;
mod queue;
mod receipt_wait;
mod submit;
mod thread_pool;
