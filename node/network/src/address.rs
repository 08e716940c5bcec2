//! Which addresses may be used. A distant peer can never point us at our own machine's loopback ports.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};

use libp2p::Multiaddr;
use libp2p::core::ConnectedPoint;
use libp2p::multiaddr::Protocol;

use crate::config::Error;

/// The most addresses kept for one peer.
const MAX_ADDRESSES: usize = 12;

/// Whether the address starts with a host and a TCP port.
pub fn is_dialable(address: &Multiaddr) -> bool {
    use Protocol::{Dns, Dns4, Dns6, Ip4, Ip6, Tcp};
    let mut parts = address.iter();
    matches!((parts.next(), parts.next()), (Some(Ip4(_) | Ip6(_) | Dns(_) | Dns4(_) | Dns6(_)), Some(Tcp(1..))))
}

/// Whether dialling the address reaches this machine over loopback.
pub fn is_loopback(address: &Multiaddr) -> bool {
    match address.iter().next() {
        Some(Protocol::Ip4(ip)) => ip.is_loopback(),
        Some(Protocol::Ip6(ip)) => ip.to_canonical().is_loopback(),
        Some(Protocol::Dns(name) | Protocol::Dns4(name) | Protocol::Dns6(name)) => {
            name.trim_end_matches('.').rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case("localhost"))
        }
        _ => false,
    }
}

/// Whether the peer at the other end runs on this machine. Behind a relay it could be anywhere.
pub(crate) fn is_on_this_machine(endpoint: &ConnectedPoint) -> bool {
    !endpoint.is_relayed() && is_loopback(endpoint.get_remote_address())
}

/// Where the other end of a connection is, or its relay.
pub(crate) fn seen_at(endpoint: &ConnectedPoint) -> &Multiaddr {
    match endpoint {
        ConnectedPoint::Dialer { address, .. } => address,
        ConnectedPoint::Listener { local_addr, send_back_addr } => dialled_from(local_addr, send_back_addr),
    }
}

/// The same for an incoming connection. libp2p gives a relay's address as the local one.
pub(crate) fn dialled_from<'a>(local: &'a Multiaddr, remote: &'a Multiaddr) -> &'a Multiaddr {
    if is_relayed(local) { local } else { remote }
}

/// From how far a host can be reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    Machine,
    Private,
    Public,
}

pub(crate) fn scope(address: &Multiaddr) -> Scope {
    match address.iter().next() {
        _ if is_loopback(address) => Scope::Machine,
        Some(Protocol::Ip4(ip)) if ip.is_private() || ip.is_link_local() => Scope::Private,
        Some(Protocol::Ip6(ip)) if ip.is_unique_local() || ip.is_unicast_link_local() => Scope::Private,
        _ => Scope::Public,
    }
}

/// Whether the address leads through a relay.
pub(crate) fn is_relayed(address: &Multiaddr) -> bool {
    address.iter().any(|part| part == Protocol::P2pCircuit)
}

/// Keeps, of the addresses a peer told us, those we are willing to dial.
pub(crate) fn keep_usable(addresses: &mut Vec<Multiaddr>, told_on_this_machine: bool) {
    addresses.retain(|address| is_dialable(address) && (told_on_this_machine || !is_loopback(address)));
    // A machine with many bridges has many private addresses, which must not push out its public one.
    addresses.sort_by_key(|address| scope(address) == Scope::Private);
    addresses.truncate(MAX_ADDRESSES);
}

/// Fails if the port is taken. libp2p binds with `SO_REUSEPORT`, and would silently share it with another node.
pub(crate) fn check_free(address: &Multiaddr) -> Result<(), Error> {
    let socket = match address.iter().collect::<Vec<_>>()[..] {
        [Protocol::Ip4(ip), Protocol::Tcp(port)] => SocketAddr::from((ip, port)),
        [Protocol::Ip6(ip), Protocol::Tcp(port)] => SocketAddr::from((ip, port)),
        _ => return Err(Error::Address(address.clone())),
    };
    TcpListener::bind(socket).map(drop).map_err(|cause| match cause.kind() {
        ErrorKind::AddrInUse => Error::PortInUse { port: socket.port(), address: address.clone() },
        _ => Error::Listen { address: address.clone(), cause },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usable(address: &str, told_on_this_machine: bool) -> bool {
        let mut addresses = vec![address.parse().unwrap()];
        keep_usable(&mut addresses, told_on_this_machine);
        !addresses.is_empty()
    }

    #[test]
    fn loopback_addresses_are_believed_only_from_this_machine() {
        for host in ["ip4/127.0.0.1", "ip4/127.9.9.9", "ip6/::1", "ip6/::ffff:127.0.0.1", "dns/a.LocalHost."] {
            let address = format!("/{host}/tcp/1");
            assert!(usable(&address, true) && !usable(&address, false), "{address}");
        }
    }

    #[test]
    fn private_addresses_are_kept_and_other_transports_are_not() {
        assert!(usable("/ip4/10.0.0.1/tcp/1", false));
        assert!(!usable("/ip4/10.0.0.1/udp/1", false));
        assert!(!usable("/ip4/10.0.0.1/tcp/0", false));
    }
}
