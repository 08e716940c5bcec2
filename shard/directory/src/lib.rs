//! The final chain: epochs, rosters, the merging of microblocks, the state tree and rewards.
//! Rules E, F, R, U, V and X of `docs/protocol.md`.
//!
//! A [`Ledger`] is the whole state after one final block, and [`Ledger::extend`] is the one way to the next. Proposers,
//! voters, followers and `sherd audit` all go through it.

mod accusation;
mod attestation;
mod block;
mod calls;
mod carried;
mod claim;
mod committees;
mod endorsement;
mod epoch;
mod format;
mod genesis;
mod governance;
mod ledger;
mod merge;
mod recovery;
mod rewards;
mod roster;
mod settings;
mod state;
mod term;
mod timing;
mod trust;
mod upgrade;

pub use accusation::Accusation;
pub use attestation::{Attestations, Shares, Statement};
pub use block::{FinalBlock, FinalBody, FinalHeader, FullBlock};
pub use calls::{BlockReceipt, CallSummary, Calls};
pub use claim::{Challenge, Claim, ClaimError, Claimant, Solution, Solutions};
pub use committees::Committees;
pub use endorsement::EndorsementPolicy;
pub use epoch::{EpochPhase, EpochState, KeySet, ShardTip};
pub use format::format_version;
pub use genesis::{Allocation, Deployment, Founder, Genesis, GenesisError};
pub use governance::{Approval, Change, Electorate, Governance, GovernanceError, Motion, NewMember};
pub use ledger::{BlockError, Ledger, Transition};
pub use merge::MergeError;
pub use recovery::{Recovery, RecoveryError, Restart};
pub use rewards::Payout;
pub use roster::{Attendance, DirectorySeat, Roster};
pub use settings::{Profile, Seating, Setting, Settings};
pub use sherd_consensus::Consensus;
pub use state::*;
pub use term::{Presence, Seated, Service, Term};
pub use timing::Timing;
pub use trust::{EpochProof, TrustAnchor, TrustError};
pub use upgrade::Signals;
