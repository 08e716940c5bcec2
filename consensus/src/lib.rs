//! Ordering an opaque block: by PBFT, the same code for shards and the directory, or by [`raft`]. Rules C1 to C8 and O1
//! to O5 of `docs/protocol.md`.
//!
//! Both are an [`Ordering`], with no clock, socket or disk. Its owner feeds it messages and the time, executes the blocks
//! it is offered, and collects what it wants said through [`Ordering::drain`], which hands over what to save first.

mod block;
mod evidence;
mod kind;
mod message;
mod ordering;
pub mod raft;
mod replica;
mod report;
mod schedule;
mod vote;

pub use block::{Block, Certified, Origin};
pub use evidence::Evidence;
pub use kind::Consensus;
pub use message::{Message, Proposal};
pub use ordering::{Candidate, Ordering, Output, Timeliness};
pub use replica::{Record, Replica, view_timeout};
pub use report::{Lock, Prepared, Report, ViewProof};
pub use schedule::LeaderSchedule;
pub use vote::{Ballot, Certificate, Phase, Vote};

/// A block's number in its committee's chain.
pub type Height = u64;

/// How many leaders have been given up on at one height.
pub type View = u32;
