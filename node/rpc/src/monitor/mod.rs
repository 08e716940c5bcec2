//! The health of the node and of its committees, and its metrics.

mod committees;
mod health;
mod metrics;
mod problems;

pub(crate) use self::committees::CommitteeHealth;
pub(crate) use self::health::Health;
pub(crate) use self::metrics::render_metrics;
pub(crate) use self::problems::delay;
