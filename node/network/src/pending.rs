//! The limit on incoming handshakes. A new one is never refused: the oldest from the most crowded address gives way.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use futures::future::{AbortHandle, BoxFuture, abortable};
use libp2p::core::transport::{Boxed, DialOpts, ListenerId, TransportError, TransportEvent};
use libp2p::{Multiaddr, Transport};

use crate::address;
use crate::origin::{Origin, keep_most_crowded};

/// To end another's handshake from the same address, one must open this many connections while it lasts.
const MAX_HANDSHAKES: usize = 512;

pub(crate) struct LimitPending<T> {
    inner: Boxed<T>,
    /// Oldest first. Those that are over have aborted themselves.
    pending: Vec<(Origin, AbortHandle)>,
}

impl<T: 'static> LimitPending<T> {
    pub(crate) fn new(inner: Boxed<T>) -> Self {
        Self { inner, pending: Vec::new() }
    }

    fn add(&mut self, origin: Origin, handle: AbortHandle) {
        self.pending.retain(|(_, handle)| !handle.is_aborted());
        self.pending.push((origin, handle));
        if self.pending.len() > MAX_HANDSHAKES {
            let mut crowd: Vec<_> = self.pending.iter().collect();
            keep_most_crowded(&mut crowd, |(origin, _)| *origin);
            crowd[0].1.abort();
        }
    }
}

impl<T: 'static> Transport for LimitPending<T> {
    type Output = T;
    type Error = io::Error;
    type ListenerUpgrade = BoxFuture<'static, io::Result<T>>;
    type Dial = BoxFuture<'static, io::Result<T>>;

    fn listen_on(&mut self, id: ListenerId, address: Multiaddr) -> Result<(), TransportError<io::Error>> {
        self.inner.listen_on(id, address)
    }

    fn remove_listener(&mut self, id: ListenerId) -> bool {
        self.inner.remove_listener(id)
    }

    fn dial(&mut self, address: Multiaddr, options: DialOpts) -> Result<Self::Dial, TransportError<io::Error>> {
        self.inner.dial(address, options)
    }

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<TransportEvent<Self::ListenerUpgrade, io::Error>> {
        let event = ready!(Pin::new(&mut self.inner).poll(cx));
        let TransportEvent::Incoming { listener_id, upgrade, local_addr, send_back_addr } = event else {
            return Poll::Ready(event);
        };
        let (handshake, handle) = abortable(upgrade);
        self.add(Origin::at(address::dialled_from(&local_addr, &send_back_addr)), handle.clone());
        let upgrade = handshake.map(move |outcome| {
            handle.abort();
            outcome.unwrap_or_else(|_| Err(io::Error::other("too many handshakes are under way")))
        });
        Poll::Ready(TransportEvent::Incoming { listener_id, upgrade: upgrade.boxed(), local_addr, send_back_addr })
    }
}

#[cfg(test)]
mod tests {
    use libp2p::core::transport::dummy::DummyTransport;

    use super::*;

    #[test]
    fn a_flood_ends_its_own_oldest_handshakes_and_no_other_hosts() {
        let mut limit = LimitPending::new(Transport::boxed(DummyTransport::<()>::new()));
        let mut start = |address: &str| {
            let (handle, _) = AbortHandle::new_pair();
            limit.add(Origin::at(&address.parse().unwrap()), handle.clone());
            handle
        };
        let neighbour = start("/ip4/192.0.2.1");
        let flood: Vec<_> = (0..MAX_HANDSHAKES + 9).map(|_| start("/ip4/192.0.2.2")).collect();
        assert!(!neighbour.is_aborted());
        assert!(flood[..10].iter().all(AbortHandle::is_aborted) && !flood[10..].iter().any(AbortHandle::is_aborted));
    }
}
