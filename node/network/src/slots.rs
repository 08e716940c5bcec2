//! How many peers a node keeps, and which one goes when there is one more.
//!
//! Each class has its own slots, so strangers who dial us displace neither seat holders nor peers of our own choice.
//! A newcomer is never refused, since it may share an address with those who fill the slots.

use std::cmp::Reverse;

use libp2p::PeerId;
use libp2p::core::ConnectedPoint;
use sherd_primitives::FastMap;
use tokio::time::Instant;

use crate::origin::{Origin, keep_most_crowded};

const MAX_PREFERRED: usize = 512;
const MAX_OUTBOUND: usize = 64;
const MAX_INBOUND: usize = 128;

/// What a peer is to this node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    /// A wanted peer, or one of our relays. It needs no slot.
    Needed,
    Preferred,
    Stranger,
}

struct Slot {
    origin: Origin,
    is_outbound: bool,
    since: Instant,
}

#[derive(Default)]
pub(crate) struct Slots(FastMap<PeerId, Slot>);

impl Slots {
    pub(crate) fn on_connected(&mut self, peer: PeerId, endpoint: &ConnectedPoint, now: Instant) {
        let origin = Origin::of(endpoint);
        let slot = self.0.entry(peer).or_insert(Slot { origin, is_outbound: false, since: now });
        slot.origin = origin;
        slot.is_outbound |= endpoint.is_dialer();
    }

    pub(crate) fn free(&mut self, peer: &PeerId) {
        self.0.remove(peer);
    }

    /// How many peers are more than strangers who dialled us.
    pub(crate) fn chosen(&self, standing: impl Fn(&PeerId) -> Standing) -> usize {
        self.0.iter().filter(|(peer, slot)| slot.is_outbound || standing(peer) != Standing::Stranger).count()
    }

    /// A peer to evict, if some class has too many. `last_heard` is when it last sent a direct message.
    pub(crate) fn surplus(
        &self,
        standing: impl Fn(&PeerId) -> Standing,
        last_heard: impl Fn(&PeerId) -> Option<Instant>,
    ) -> Option<PeerId> {
        let (mut preferred, mut outbound, mut inbound) = (Vec::new(), Vec::new(), Vec::new());
        for (peer, slot) in &self.0 {
            match standing(peer) {
                Standing::Needed => {}
                Standing::Preferred => preferred.push((peer, slot)),
                Standing::Stranger if slot.is_outbound => outbound.push((peer, slot)),
                Standing::Stranger => inbound.push((peer, slot)),
            }
        }
        let classes = [(inbound, MAX_INBOUND), (outbound, MAX_OUTBOUND), (preferred, MAX_PREFERRED)];
        let (mut crowd, _) = classes.into_iter().find(|(peers, limit)| peers.len() > *limit)?;
        keep_most_crowded(&mut crowd, |(_, slot)| slot.origin);
        // The oldest third and the most active third stay. Of the rest the oldest goes, so each has time to speak.
        let third = crowd.len() / 3;
        crowd.sort_unstable_by_key(|(_, slot)| slot.since);
        let mut rest = crowd.split_off(third);
        rest.sort_by_cached_key(|(peer, slot)| Reverse((last_heard(peer), slot.since)));
        rest[third..].iter().min_by_key(|(_, slot)| slot.since).map(|(peer, _)| **peer)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use libp2p::Multiaddr;
    use libp2p::core::Endpoint;

    use super::*;

    #[test]
    fn a_flood_displaces_only_its_own_kind() {
        let from = |host: u8| ConnectedPoint::Listener {
            local_addr: Multiaddr::empty(),
            send_back_addr: format!("/ip4/192.0.2.{host}/tcp/1").parse().unwrap(),
        };
        let address = from(1).get_remote_address().clone();
        let dialled = ConnectedPoint::Dialer { address, role_override: Endpoint::Dialer, port_use: Default::default() };
        let [old, neighbour, chosen, seated, active] = [(); 5].map(|()| PeerId::random());
        let late = [(neighbour, from(2)), (chosen, dialled), (seated, from(1)), (active, from(1))];
        let flood = |count| (0..count).map(|_| (PeerId::random(), from(1)));
        let arrivals = [(old, from(1))].into_iter().chain(flood(100)).chain(late).chain(flood(1_000));

        let (mut slots, start) = (Slots::default(), Instant::now());
        let standing = |peer: &PeerId| if *peer == seated { Standing::Preferred } else { Standing::Stranger };
        for (second, (peer, endpoint)) in (0..).zip(arrivals) {
            slots.on_connected(peer, &endpoint, start + Duration::from_secs(second));
            if let Some(evicted) = slots.surplus(standing, |peer| (*peer == active).then_some(start)) {
                assert!(![peer, old, neighbour, chosen, seated, active].contains(&evicted));
                slots.free(&evicted);
            }
        }
        assert_eq!((slots.0.len(), slots.chosen(standing)), (MAX_INBOUND + 2, 2));
    }
}
