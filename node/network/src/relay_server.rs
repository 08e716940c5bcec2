//! What a node relays for peers that cannot be dialled. Strangers get only part of its circuits.

use std::sync::Arc;
use std::time::Duration;

use libp2p::{Multiaddr, PeerId, relay};
use parking_lot::Mutex;

use crate::budget::Budget;
use crate::rate::Bucket;

const MAX_CIRCUITS: usize = 256;
const MAX_STRANGERS_CIRCUITS: usize = 96;
/// A circuit may take a minute to open, and is not reported until then. So strangers' requests are paced as well.
const STRANGERS_REQUESTS_PER_SECOND: u32 = 1;
const STRANGERS_REQUESTS_BURST: u32 = 48;
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

/// The two ends of each open circuit.
#[derive(Clone, Default)]
pub(crate) struct Circuits(Arc<Mutex<Vec<(PeerId, PeerId)>>>);

impl Circuits {
    pub(crate) fn on_event(&self, event: &relay::Event) {
        let mut open = self.0.lock();
        match *event {
            relay::Event::CircuitReqAccepted { src_peer_id, dst_peer_id } => open.push((src_peer_id, dst_peer_id)),
            relay::Event::CircuitClosed { src_peer_id, dst_peer_id, .. } => {
                if let Some(closed) = open.iter().position(|ends| *ends == (src_peer_id, dst_peer_id)) {
                    open.swap_remove(closed);
                }
            }
            _ => {}
        }
    }

    pub(crate) fn on_disconnected(&self, peer: PeerId) {
        self.0.lock().retain(|&(source, target)| source != peer && target != peer);
    }

    /// libp2p's own limits suit a moment of hole punching. Here a circuit carries a member's traffic for good.
    pub(crate) fn config(&self, budget: Arc<Budget>) -> relay::Config {
        let (open, mut requests) =
            (self.0.clone(), Bucket::new(STRANGERS_REQUESTS_PER_SECOND, STRANGERS_REQUESTS_BURST));
        let admits = move |source: PeerId, _: &Multiaddr, now: std::time::Instant| {
            let strangers = || open.lock().iter().filter(|(source, _)| !budget.is_preferred(source)).count();
            budget.is_preferred(&source) || (strangers() < MAX_STRANGERS_CIRCUITS && requests.try_take(1, now.into()))
        };
        relay::Config {
            // A reservation costs nothing beyond its connection, which is limited already, and lasts as long.
            max_reservations: usize::MAX,
            reservation_duration: YEAR,
            reservation_rate_limiters: Vec::new(),
            max_circuits: MAX_CIRCUITS,
            max_circuits_per_peer: 64,
            max_circuit_duration: YEAR,
            max_circuit_bytes: 0, // No limit.
            circuit_src_rate_limiters: vec![Box::new(admits)],
            ..relay::Config::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strangers_leave_circuits_for_seat_holders() {
        let (circuits, budget, seated) = (Circuits::default(), Arc::new(Budget::default()), PeerId::random());
        budget.set_preferred([seated].into_iter().collect());
        let (mut limiter, start) =
            (circuits.config(budget).circuit_src_rate_limiters.remove(0), std::time::Instant::now());
        let mut opens = |src_peer_id, second| {
            let admitted = limiter.try_next(src_peer_id, &Multiaddr::empty(), start + Duration::from_secs(second));
            if admitted {
                circuits.on_event(&relay::Event::CircuitReqAccepted { src_peer_id, dst_peer_id: seated });
            }
            admitted
        };
        assert_eq!((0..1_000).filter(|&second| opens(PeerId::random(), second)).count(), MAX_STRANGERS_CIRCUITS);
        assert!(opens(seated, 1_000));
        circuits.on_disconnected(seated);
        assert!(opens(PeerId::random(), 1_000));
    }
}
