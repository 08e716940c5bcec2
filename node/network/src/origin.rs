//! Where a connection comes from. Ids cost nothing, so room is always taken from the address that has the most.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use libp2p::Multiaddr;
use libp2p::core::ConnectedPoint;
use libp2p::multiaddr::Protocol;
use sherd_primitives::FastMap;

use crate::address;

/// The host at the other end. For a circuit that is the relay, whose own connections are counted apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    ip: Option<IpAddr>,
    is_relayed: bool,
}

impl Origin {
    pub(crate) fn of(endpoint: &ConnectedPoint) -> Self {
        Self::at(address::seen_at(endpoint))
    }

    pub(crate) fn at(address: &Multiaddr) -> Self {
        let ip = match address.iter().next() {
            Some(Protocol::Ip4(ip)) => Some(ip.into()),
            Some(Protocol::Ip6(ip)) => Some(ip.to_canonical()),
            _ => None,
        };
        // One IPv6 host has a whole /64.
        Self { ip, is_relayed: address::is_relayed(address) }.prefix(32, 64)
    }

    fn subnet(self) -> Self {
        self.prefix(24, 48)
    }

    fn prefix(self, v4_bits: u32, v6_bits: u32) -> Self {
        let ip = self.ip.map(|ip| match ip {
            IpAddr::V4(ip) => Ipv4Addr::from_bits(ip.to_bits() & (u32::MAX << (32 - v4_bits))).into(),
            IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() & (u128::MAX << (128 - v6_bits))).into(),
        });
        Self { ip, ..self }
    }
}

/// Keeps those at the most crowded host of the most crowded subnet, with all that tie.
pub(crate) fn keep_most_crowded<T>(items: &mut Vec<T>, origin: impl Fn(&T) -> Origin) {
    for group in [Origin::subnet, |host| host] {
        let mut counts = FastMap::<_, usize>::default();
        items.iter().for_each(|item| *counts.entry(group(origin(item))).or_default() += 1);
        let most = counts.values().max();
        items.retain(|item| counts.get(&group(origin(item))) == most);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn most_crowded(addresses: &[&'static str]) -> Vec<&'static str> {
        let mut addresses = addresses.to_vec();
        keep_most_crowded(&mut addresses, |address| Origin::at(&address.parse().unwrap()));
        addresses
    }

    #[test]
    fn spreading_over_a_subnet_gains_nothing() {
        let pair = ["/ip4/198.51.100.1/tcp/1", "/ip4/198.51.100.1/tcp/2"];
        let v4 = ["/ip4/192.0.2.1", "/ip4/192.0.2.2", "/ip6/::ffff:192.0.2.3"];
        let v6 = ["/ip6/2001:db8:0:1::1", "/ip6/2001:db8:0:2::1", "/ip6/2001:db8:0:2::2"];
        assert_eq!(most_crowded(&[&pair[..], &v4].concat()), v4);
        assert_eq!(most_crowded(&[&pair[..], &v6].concat()), v6[1..]);
    }

    #[test]
    fn circuits_do_not_count_against_their_relay() {
        let (relay, circuit) = ("/ip4/192.0.2.1/tcp/1", "/ip4/192.0.2.1/tcp/1/p2p-circuit");
        assert_eq!(most_crowded(&[relay, circuit, circuit]), [circuit, circuit]);
    }
}
