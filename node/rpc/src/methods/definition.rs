//! What a method declares: its name, its parameters, and where it runs.

use sherd_primitives::Form;

use crate::chain::Chain;
use crate::jsonrpc::{Answer, Param, Params};

pub(crate) type Query = fn(&Chain, &Params) -> Answer;

/// What a call does to a WebSocket's subscriptions.
#[derive(Clone, Copy)]
pub(crate) enum Change {
    Subscribe,
    Unsubscribe,
}

/// Where and how a method runs.
#[derive(Clone, Copy)]
pub(crate) enum Run {
    /// It reads a little memory, so it runs on the connection's own task.
    Instant(Query),
    /// It may wait for the disk or the node, so it runs on a reader thread.
    Blocking(Query),
    /// Blocking with parameters that pass the test, and otherwise instant.
    BlockingIf(fn(&Params) -> bool, Query),
    /// Blocking, and null until the transfer that its first parameter names is final. It may wait for that.
    Receipt(Query),
    /// It submits a transfer, along with all others in its batch.
    Submit(Form),
    /// It changes a WebSocket's subscriptions.
    Subscription(Change),
}

pub(crate) struct Method {
    pub(crate) name: &'static str,
    pub(crate) summary: &'static str,
    pub(crate) params: &'static [Param],
    /// The JSON types that the result may have, with `|` between them.
    pub(crate) result: &'static str,
    pub(crate) run: Run,
}
