//! PBFT over an opaque block, the same code for shards and the directory. Rules C1 to C7 of `docs/protocol.md`.
//!
//! A [`Replica`] has no clock, socket or disk. Its owner feeds it messages and the time, judges the blocks it is
//! offered, and collects what it wants said through [`Replica::drain`], which hands over the vote record first.

mod block;
mod evidence;
mod message;
mod replica;
mod report;
mod schedule;
mod vote;

pub use block::{Block, Certified, Origin};
pub use evidence::Evidence;
pub use message::{Message, Proposal};
pub use replica::{Candidate, Output, Record, Replica, view_timeout};
pub use report::{Lock, Prepared, Report, ViewProof};
pub use schedule::LeaderSchedule;
pub use vote::{Ballot, Certificate, Phase, Vote};

/// A block's number in its committee's chain.
pub type Height = u64;

/// How many leaders have been given up on at one height.
pub type View = u32;
