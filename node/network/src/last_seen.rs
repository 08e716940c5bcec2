//! Where each peer was last seen, so that an operator can be told which machine is missing.

use libp2p::core::ConnectedPoint;
use libp2p::multiaddr::Protocol;
use libp2p::{Multiaddr, PeerId};
use sherd_primitives::FastMap;
use tokio::time::Instant;

use crate::address;

/// How many peers are remembered that are neither connected nor preferred.
const MAX_OTHERS: usize = 1024;

#[derive(Default)]
pub(crate) struct LastSeen(FastMap<PeerId, (Multiaddr, Instant)>);

impl LastSeen {
    pub(crate) fn on_connected(&mut self, peer: PeerId, endpoint: &ConnectedPoint) {
        let host: Multiaddr = address::seen_at(endpoint).iter().take(2).collect();
        self.note(peer, if endpoint.is_relayed() { host.with(Protocol::P2pCircuit) } else { host });
    }

    pub(crate) fn note(&mut self, peer: PeerId, address: Multiaddr) {
        self.0.insert(peer, (address, Instant::now()));
    }

    pub(crate) fn get(&self, peer: &PeerId) -> Option<Multiaddr> {
        self.0.get(peer).map(|(address, _)| address.clone())
    }

    /// Forgets the oldest of those that need not be kept.
    pub(crate) fn trim(&mut self, must_keep: impl Fn(&PeerId) -> bool) {
        let mut others: Vec<_> =
            self.0.iter().filter(|(peer, _)| !must_keep(peer)).map(|(&peer, (_, at))| (*at, peer)).collect();
        others.sort_unstable();
        for (_, peer) in others.iter().rev().skip(MAX_OTHERS) {
            self.0.remove(peer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passing_strangers_cannot_push_out_a_missing_member() {
        let (mut seen, member) = (LastSeen::default(), PeerId::random());
        seen.note(member, Multiaddr::empty());
        (0..2 * MAX_OTHERS).for_each(|_| seen.note(PeerId::random(), Multiaddr::empty()));
        seen.trim(|peer| *peer == member);
        assert_eq!((seen.0.len(), seen.get(&member)), (MAX_OTHERS + 1, Some(Multiaddr::empty())));
    }
}
