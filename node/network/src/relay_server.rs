//! What a node relays for peers that cannot be dialled.

use std::time::Duration;

use libp2p::relay;

/// libp2p's own limits suit a moment of hole punching. Here a circuit carries a member's traffic for good.
pub(crate) fn config() -> relay::Config {
    relay::Config {
        max_reservations: 32,
        max_circuits: 256,
        max_circuits_per_peer: 64,
        max_circuit_duration: Duration::from_secs(7 * 24 * 3600),
        max_circuit_bytes: 0, // No limit.
        reservation_rate_limiters: Vec::new(),
        circuit_src_rate_limiters: Vec::new(),
        ..relay::Config::default()
    }
}
