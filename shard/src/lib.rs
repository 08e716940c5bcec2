//! The path of a transfer from its entry node to a microblock. Rules S1 to S8 of `docs/protocol.md`.
//!
//! ```text
//! EntryPool (entry node) ─▶ owner seals a Batch ─▶ every member's Pool ─▶ Execution ─▶ Microblock with its Delta
//! ```

mod authorise;
mod batch;
mod call_share;
mod chain;
mod delta;
mod entry_pool;
mod execution;
mod microblock;
pub mod pace;
mod parking;
mod pool;
mod screen;
mod select;

pub use authorise::{Unauthorised, check_signatures};
pub use batch::{Batch, CheckedBatch};
pub use call_share::{CallOrder, CallRoom};
pub use chain::{Objection, ShardChain};
pub use delta::{Credit, Debit, Delta, DeltaError};
pub use entry_pool::{
    Admission, DropReason, EntryPool, EntryPoolLimits, Forward, OWNERS_PER_ENTRY, PoolIndex, PoolStatus, PoolUpdate,
    Rejection, Routes,
};
pub use execution::{Accounts, Execution, FinalState};
pub use microblock::{MicroHeader, Microblock, MicroblockError, MicroblockId, Selection, VerifiedMicroblock};
pub use parking::Parking;
pub use pool::BatchPool;
pub use select::PoolSnapshot;
