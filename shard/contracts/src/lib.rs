//! Ethereum's contracts, on `revm`. Rules X1 to X7 of `docs/protocol.md`.
//!
//! A [`Machine`] runs calls one after another over a [`State`] that it only reads, and gives their [`Receipt`]s and
//! their net changes as [`Leaves`].

mod code;
mod environment;
mod leaves;
mod machine;
mod overlay;
mod receipt;
mod state;

pub use code::{Code, Contract};
pub use environment::Environment;
pub use leaves::{Leaves, Slot};
pub use machine::{Changes, Machine};
pub use receipt::{Log, Move, Outcome, Receipt};
pub use state::{State, Unreadable};
