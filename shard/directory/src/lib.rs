//! The final chain: epochs, rosters, the merging of microblocks, the state tree and rewards.
//! Rules E1 to E8, F1 to F7 and U1 to U4 of `docs/protocol.md`.
//!
//! A [`Ledger`] is the whole state after one final block, and [`Ledger::extend`] is the one way to the next. Proposers,
//! voters, followers and `sherd audit` all go through it.

mod attestation;
mod block;
mod claim;
mod committees;
mod endorsement;
mod epoch;
mod genesis;
mod ledger;
mod merge;
mod rewards;
mod roster;
mod state;
mod timing;
mod trust;
mod upgrade;

pub use attestation::{Attestations, Shares, Statement};
pub use block::{FinalBlock, FinalBody, FinalHeader};
pub use claim::{Challenge, Claim, ClaimError, Claimant, Solution, Solutions};
pub use committees::Committees;
pub use endorsement::EndorsementPolicy;
pub use epoch::{EpochPhase, EpochState, ShardTip};
pub use genesis::{Allocation, Founder, Genesis, GenesisError, Profile, Seating};
pub use ledger::{BlockError, Ledger, Transition};
pub use merge::MergeError;
pub use rewards::Payout;
pub use roster::{DirectorySeat, Roster};
pub use state::*;
pub use timing::Timing;
pub use trust::{EpochProof, TrustAnchor, TrustError};
pub use upgrade::Signals;
