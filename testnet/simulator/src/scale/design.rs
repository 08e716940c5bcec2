//! The choices that the model can vary, and what it reports.

use sherd_network::PUBLISH_BYTES;

use super::model::{Model, WORKERS};
use super::{Seconds, UnitCosts};

/// A rate is sustained while the mean time to final stays under this.
const MAX_TIME_TO_FINAL: Seconds = 10.0;

/// The product as built, or with changes.
#[derive(Debug, Clone, Copy)]
pub struct Design {
    /// How many bytes of copies a publisher sends beyond its mesh.
    pub publish_bytes: f64,
    /// How many cores share a large merge. Its shared part is assumed to divide evenly among them.
    pub merge_cores: usize,
    /// Whether the directory endorses microblocks (V1).
    pub is_endorsed: bool,
}

/// What the model gives at one offered rate.
#[derive(Debug, Clone)]
pub struct Figures {
    /// Transfers made final per second.
    pub rate: f64,
    /// The mean time from an entry node's acceptance until it shows the transfer as final.
    pub time_to_final: Seconds,
    /// The share in use of each resource and limit.
    pub utilisation: Vec<(&'static str, f64)>,
}

impl Design {
    /// The product today. One worker is left out of the merge, since checks take up to that much meanwhile.
    pub const AS_BUILT: Self =
        Self { publish_bytes: PUBLISH_BYTES as f64, merge_cores: WORKERS - 1, is_endorsed: true };

    /// Runs the model with users offering this many transfers a second.
    pub fn run(self, costs: &UnitCosts, offered: f64) -> Figures {
        Model::new(self, costs, offered).run()
    }

    /// The highest rate that the model sustains, to within a thousand transfers a second.
    pub fn capacity(self, costs: &UnitCosts) -> f64 {
        let (mut sustained, mut too_much) = (0.0, 512_000.0);
        while too_much - sustained > 1_000.0 {
            let offered = f64::midpoint(sustained, too_much);
            let figures = self.run(costs, offered);
            let keeps_up = figures.rate > 0.99 * offered && figures.time_to_final < MAX_TIME_TO_FINAL;
            *(if keeps_up { &mut sustained } else { &mut too_much }) = offered;
        }
        sustained
    }
}

#[cfg(test)]
mod tests {
    use sherd_directory::FinalBody;

    use super::super::model::DELAY;
    use super::super::{ConsensusCost, Curve};
    use super::*;

    /// A network in which nothing costs anything but [`Ledger::extend`](sherd_directory::Ledger::extend).
    fn only_extend(per_transfer: Seconds) -> UnitCosts {
        let line = |slope| Curve(vec![(0, 0.0), (1, slope)]);
        UnitCosts {
            consensus: ConsensusCost::default(),
            check: line(0.0),
            entry_pool: 0.0,
            pool: 0.0,
            build: 0.0,
            judge: 0.0,
            receive: 0.0,
            extend: line(per_transfer),
            shared: line(0.0),
            commit: line(0.0),
            index: 0.0,
            body_bytes: 1.0,
            delta_bytes: 1.0,
            selection_bytes: 1.0,
        }
    }

    #[test]
    fn a_light_load_all_becomes_final_after_two_rounds_of_consensus() {
        let figures = Design::AS_BUILT.run(&only_extend(0.0), 10_000.0);
        assert!((9_900.0..10_100.0).contains(&figures.rate), "{figures:?}");
        assert!((10.0 * DELAY..40.0 * DELAY).contains(&figures.time_to_final), "{figures:?}");
    }

    #[test]
    fn an_overloaded_directory_makes_one_full_block_per_two_executions_and_five_delays() {
        let (per_transfer, full) = (10e-6, f64::from(FinalBody::MAX_TRANSFERS));
        let expected = full / (2.0 * full * per_transfer + 5.0 * DELAY);
        let figures = Design::AS_BUILT.run(&only_extend(per_transfer), 200_000.0);
        assert!((0.9..1.03).contains(&(figures.rate / expected)), "{expected} {figures:?}");
    }
}
