//! A whole node as a plain value: events in, actions out, with no clock, socket, thread or disk of its own.
//!
//! The real node and the simulator drive this same code. A driver calls [`Node::step`] and gets a [`Step`]; the only
//! way to its actions is through [`Step::persist`], so nothing is said before what it promises is on disk (C6).

mod audit;
mod disk;
mod effects;
mod entry;
mod event;
mod fetch;
mod history;
mod holding;
mod indexer;
mod job;
mod microblocks;
mod mining;
mod node;
mod notice;
mod pending;
mod seat;
mod status;
mod sync;
mod visible;
mod wire;

pub use audit::{Audit, AuditError, audit};
pub use disk::{Archive, EpochRecord, Gaps, Head, Location, Store, StoreError, Table, Write};
pub use event::{Action, Clock, Event, Step, Verdict};
pub use history::{EntryKind, History, HistoryCursor, HistoryEntry, HistoryError, PastState};
pub use indexer::MAX_INDEX_TASKS;
pub use job::{Job, JobKind, Outcome};
pub use mining::MinerState;
pub use node::{BootError, Config, Node};
pub use notice::{Notice, Problem, halt_after};
pub use seat::LoggedBlock;
pub use status::{Counters, RoundTimes, SeatStatus, Status};
pub use sync::{REPLY_BYTES, Survey};
pub use visible::{RecentState, VisibleChain};
pub use wire::{Gossip, Message, Reply, Request, Sender, SnapshotOffer};
