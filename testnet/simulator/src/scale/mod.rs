//! Networks too large to run: one real committee of any size, and a model of many. See `docs/scale.md`.
//!
//! A [`CommitteeBench`] runs the product's replicas with real signatures. [`UnitCosts`] times the rest of the
//! product's code, and a [`Design`] plays those costs through a model of the whole network.

mod committee;
mod costs;
mod design;
mod fixture;
mod model;
mod timeline;

use rustix::time::{ClockId, clock_gettime};

pub use committee::{CommitteeBench, ConsensusCost};
pub use costs::{Curve, UnitCosts};
pub use design::{Design, Figures};

/// A time or a duration.
pub type Seconds = f64;

/// The shards of the modelled network.
pub const SHARDS: usize = 6;
/// The seats of each of its committees, one to a node.
pub const SEATS: usize = 600;

/// Does `work`, and also returns the CPU time that this thread spent on it.
fn timed<T>(work: impl FnOnce() -> T) -> (T, Seconds) {
    timed_by(ClockId::ThreadCPUTime, work)
}

fn timed_by<T>(clock: ClockId, work: impl FnOnce() -> T) -> (T, Seconds) {
    let read = || {
        let time = clock_gettime(clock);
        time.tv_sec as Seconds + time.tv_nsec as Seconds / 1e9
    };
    let began = read();
    (work(), read() - began)
}
