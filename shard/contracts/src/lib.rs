//! Ethereum's contracts, on `revm`. Rules X1 to X7 of `docs/protocol.md`.
//!
//! A [`Machine`] runs calls one after another over a [`State`] that it only reads, and gives their [`Receipt`]s and
//! their net changes as [`Leaves`]. For the APIs, a [`Simulation`] tries a call and a [`Replay`] traces final ones.

mod code;
mod environment;
mod leaves;
mod machine;
mod overlay;
mod reasons;
mod receipt;
mod self_destruct;
mod simulation;
mod state;
mod trace;

pub use code::{Code, Contract};
pub use environment::Environment;
pub use leaves::{Leaves, Slot};
pub use machine::{Changes, Machine};
pub use receipt::{Log, Move, Outcome, Receipt, revert_reason};
pub use simulation::{Accesses, CallError, Simulation};
pub use state::{State, Unreadable};
pub use trace::{Replay, frame_without_code};
