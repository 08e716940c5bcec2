//! A few peers to start from next time. A peer is only ever noted at the host that it was really met on.

use libp2p::core::ConnectedPoint;
use libp2p::swarm::ConnectionId;
use libp2p::{Multiaddr, PeerId};
use sherd_primitives::FastMap;

use crate::address;

/// The most contacts. As bootnodes, dead ones take at most half of the dials that may be under way.
pub const MAX_CONTACTS: usize = 16;

#[derive(Default)]
pub(crate) struct Contacts {
    direct: FastMap<ConnectionId, ConnectedPoint>,
    noted: Vec<(PeerId, Multiaddr)>,
}

impl Contacts {
    pub(crate) fn on_connected(&mut self, connection: ConnectionId, endpoint: ConnectedPoint) {
        if !endpoint.is_relayed() {
            self.direct.insert(connection, endpoint);
        }
    }

    pub(crate) fn on_closed(&mut self, connection: ConnectionId) {
        self.direct.remove(&connection);
    }

    /// Where the peer at the other end of a direct connection listens: its host and its port.
    pub(crate) fn listen_address(&self, connection: ConnectionId, listening: &[Multiaddr]) -> Option<Multiaddr> {
        // Whatever a peer put after them is of no use.
        Some(listen_address(self.direct.get(&connection)?, listening)?.iter().take(2).collect())
    }

    /// Notes where `peer` listens. Only one that has gone makes room, so newcomers cannot push out the living.
    pub(crate) fn on_identified(
        &mut self,
        connection: ConnectionId,
        peer: PeerId,
        listening: &[Multiaddr],
        is_connected: impl Fn(&PeerId) -> bool,
    ) {
        let Some(Ok(address)) = self.listen_address(connection, listening).map(|address| address.with_p2p(peer)) else {
            return;
        };
        if let Some((_, known)) = self.noted.iter_mut().find(|(known, _)| *known == peer) {
            *known = address;
        } else if self.noted.len() < MAX_CONTACTS {
            self.noted.push((peer, address));
        } else if let Some(gone) = self.noted.iter_mut().find(|(known, _)| !is_connected(known)) {
            *gone = (peer, address);
        }
    }

    pub(crate) fn addresses(&self) -> Vec<Multiaddr> {
        self.noted.iter().map(|(_, address)| address.clone()).collect()
    }
}

/// The address that we dialled, or else one of the peer's own on the host that it dialled from.
fn listen_address<'a>(endpoint: &'a ConnectedPoint, listening: &'a [Multiaddr]) -> Option<&'a Multiaddr> {
    let remote = endpoint.get_remote_address();
    if endpoint.is_dialer() {
        return Some(remote);
    }
    let mut direct = listening.iter().filter(|address| address::is_dialable(address) && !address::is_relayed(address));
    direct.find(|address| address.iter().next() == remote.iter().next())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dialled_from_host_one() -> (Contacts, ConnectionId) {
        let (mut contacts, connection) = (Contacts::default(), ConnectionId::new_unchecked(0));
        let send_back_addr = "/ip4/192.0.2.1/tcp/50000".parse().unwrap();
        contacts.on_connected(connection, ConnectedPoint::Listener { local_addr: Multiaddr::empty(), send_back_addr });
        (contacts, connection)
    }

    #[test]
    fn a_peer_cannot_have_another_host_noted() {
        let ((mut contacts, connection), peer) = (dialled_from_host_one(), PeerId::random());
        let listening = ["/ip4/192.0.2.2/tcp/1", "/ip4/192.0.2.1/tcp/1"].map(|text| text.parse::<Multiaddr>().unwrap());
        contacts.on_identified(connection, peer, &listening[..1], |_| true);
        assert_eq!(contacts.addresses(), []);
        contacts.on_identified(connection, peer, &listening, |_| true);
        assert_eq!(contacts.addresses(), [listening[1].clone().with_p2p(peer).unwrap()]);
    }

    #[test]
    fn only_a_peer_that_has_gone_makes_room() {
        let (mut contacts, connection) = dialled_from_host_one();
        let listening = ["/ip4/192.0.2.1/tcp/1".parse().unwrap()];
        let mut peers: Vec<_> = (0..=MAX_CONTACTS).map(|_| PeerId::random()).collect();
        let noted = |contacts: &Contacts| contacts.noted.iter().map(|(peer, _)| *peer).collect::<Vec<_>>();
        for &peer in &peers {
            contacts.on_identified(connection, peer, &listening, |_| true);
        }
        assert_eq!(noted(&contacts), peers[..MAX_CONTACTS]);
        contacts.on_identified(connection, peers[MAX_CONTACTS], &listening, |peer| *peer != peers[3]);
        peers.swap_remove(3);
        assert_eq!(noted(&contacts), peers);
    }
}
