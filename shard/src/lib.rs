//! The path of a transfer from its entry node to a microblock. Rules S1 to S8 of `docs/protocol.md`.
//!
//! ```text
//! Outbox (entry node) ─▶ owner seals a Batch ─▶ every member's Pool ─▶ Execution ─▶ Microblock with its Delta
//! ```

mod batch;
mod chain;
mod delta;
mod execution;
mod microblock;
mod outbox;
mod pool;

pub use batch::{Batch, CheckedBatch};
pub use chain::{Objection, ShardChain};
pub use delta::{Credit, Debit, Delta, DeltaError};
pub use execution::Execution;
pub use microblock::{MicroHeader, Microblock, MicroblockError, MicroblockId, Selection, VerifiedMicroblock};
pub use outbox::{
    Admission, DropReason, ENTRY_WINDOW, OWNERS_PER_ENTRY, Outbox, OutboxLimits, Parcel, Rejection, Routes, Standing,
};
pub use pool::Pool;
