//! One yamux stream, which charges its peer for the buffers of the protocol that runs on it.
//!
//! Gossipsub, Kademlia and identify collect each message in a buffer that never shrinks, and report nothing of it. All
//! put a varint length before each message, so the largest that a stream has carried gives the size of those buffers.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use futures::{AsyncRead, AsyncWrite};
use parking_lot::Mutex;

use crate::budget::{Account, Charge};
use crate::unread::Unread;

/// What each end of a stream writes first, before the name of a protocol.
pub(crate) const MULTISTREAM_HEADER: &[u8] = b"\x13/multistream/1.0.0\n";
const GOSSIP: &[u8] = b"/meshsub/";
/// Protocols that charge for their own buffers, or have only small ones.
const UNBUFFERED: [&[u8]; 4] = [b"/sherd/urgent", b"/sherd/bulk", b"/ipfs/ping/", b"/libp2p/circuit/"];

/// What a stream is for, going by the first protocol that this end names on it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Unnamed,
    Unbuffered,
    Buffered,
    GossipProposed,
    GossipOut,
}

pub(crate) struct Stream {
    inner: yamux::Stream,
    is_ours: bool,
    used_for: Use,
    unread: Arc<Mutex<Unread>>,
    account: Arc<Account>,
    incoming: Lengths,
    largest_write: usize,
    buffers: Charge,
    is_drained: bool,
}

impl Stream {
    pub(crate) fn new(inner: yamux::Stream, is_ours: bool, unread: Arc<Mutex<Unread>>, account: Arc<Account>) -> Self {
        unread.lock().on_opened(inner.id().val());
        let (used_for, incoming, buffers) = (Use::Unnamed, Lengths::default(), account.charge(0));
        Self { inner, is_ours, used_for, unread, account, incoming, largest_write: 0, buffers, is_drained: false }
    }

    fn learn_use(&mut self, written: &[u8]) {
        let Some((_length, name)) = written.strip_prefix(MULTISTREAM_HEADER).unwrap_or(written).split_first() else {
            return;
        };
        self.used_for = match self.used_for {
            Use::Unnamed if self.is_ours && name.starts_with(GOSSIP) => Use::GossipProposed,
            Use::Unnamed if UNBUFFERED.iter().any(|known| name.starts_with(known)) => Use::Unbuffered,
            Use::Unnamed => Use::Buffered,
            Use::GossipProposed if !name.starts_with(GOSSIP) => Use::GossipOut,
            known => known,
        };
    }

    fn charge(&mut self) {
        // A buffer doubles as it grows, but no page of it is used before that many bytes have come.
        let read_buffer = self.incoming.total.min(self.incoming.largest.saturating_mul(2));
        self.buffers.set(read_buffer + self.largest_write);
    }

    fn set_drained(&mut self, is_drained: bool) {
        match (std::mem::replace(&mut self.is_drained, is_drained), is_drained) {
            (false, true) => _ = self.account.drained_gossip_streams.fetch_add(1, Relaxed),
            (true, false) => _ = self.account.drained_gossip_streams.fetch_sub(1, Relaxed),
            _ => {}
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.set_drained(false);
        self.unread.lock().on_dropped(self.inner.id().val());
    }
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let count = ready!(Pin::new(&mut self.inner).poll_read(cx, buffer))?;
        self.unread.lock().on_read(self.inner.id().val(), count);
        if self.used_for != Use::Unbuffered {
            self.incoming.follow(&buffer[..count]);
            self.charge();
        }
        Poll::Ready(Ok(count))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.learn_use(bytes);
        if self.used_for != Use::Unbuffered {
            self.set_drained(false);
            self.largest_write = self.largest_write.max(bytes.len());
            self.charge();
        }
        Pin::new(&mut self.inner).poll_write(cx, bytes)
    }

    /// Gossipsub flushes after each message, and at once writes the next if there is one.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.inner).poll_flush(cx))?;
        if self.used_for == Use::GossipOut {
            self.set_drained(true);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_close(cx)
    }
}

/// Follows a run of messages, each after its length as a varint.
#[derive(Default)]
struct Lengths {
    total: usize,
    largest: usize,
    body_left: usize,
    length: usize,
    shift: u32,
}

impl Lengths {
    fn follow(&mut self, mut bytes: &[u8]) {
        self.total = self.total.saturating_add(bytes.len());
        loop {
            let body = self.body_left.min(bytes.len());
            self.body_left -= body;
            let Some((&byte, rest)) = bytes[body..].split_first() else { return };
            bytes = rest;
            let part = usize::from(byte & 0x7f).saturating_mul(2usize.saturating_pow(self.shift));
            (self.length, self.shift) = (self.length.saturating_add(part), self.shift.saturating_add(7));
            if byte < 0x80 {
                (self.body_left, self.shift) = (std::mem::take(&mut self.length), 0);
                self.largest = self.largest.max(self.body_left);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_length_is_found_however_the_bytes_are_split_and_no_length_overflows() {
        let bytes = [&[2, 0xff, 0xff, 0xac, 0x02][..], &[0xff; 300], &[0, 1, 0xff]].concat();
        for piece in [1, 4, 1_000] {
            let mut lengths = Lengths::default();
            bytes.chunks(piece).for_each(|bytes| lengths.follow(bytes));
            assert_eq!((lengths.largest, lengths.body_left), (300, 0));
            lengths.follow(&[&[0xff; 40][..], &[1, 2, 3]].concat());
            assert_eq!(lengths.largest, usize::MAX);
        }
    }
}
