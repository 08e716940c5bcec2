//! Between yamux and noise: it counts bytes, paces strangers, and joins runs of large frames into fewer writes.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use futures::{AsyncRead, AsyncWrite, FutureExt};
use parking_lot::Mutex;
use tokio::time::{Instant, Sleep, sleep};

use crate::budget::Account;
use crate::rate::Bucket;
use crate::stats::Counters;
use crate::unread::{FRAME_BYTES, Unread};

/// What is read from all strangers together, so that their junk leaves the processor to the protocol.
const STRANGERS_BYTES_PER_SECOND: u32 = 32 << 20;
/// What is read from each stranger beyond that, so that a quiet one never waits behind the loud.
const OWN_BYTES_PER_SECOND: u32 = 64 << 10;
/// What a read costs beyond its bytes, so that tiny frames are paced too.
const READ_OVERHEAD: usize = 128;

/// The rate that all strangers' sockets share.
#[derive(Clone)]
pub(crate) struct SharedRate(Arc<Mutex<Bucket>>);

impl Default for SharedRate {
    fn default() -> Self {
        Self(Arc::new(Bucket::new(STRANGERS_BYTES_PER_SECOND, STRANGERS_BYTES_PER_SECOND / 4).into()))
    }
}

pub(crate) struct Socket<T> {
    inner: T,
    counters: Arc<Counters>,
    pub(crate) account: Arc<Account>,
    pub(crate) unread: Arc<Mutex<Unread>>,
    own_rate: Bucket,
    shared_rate: SharedRate,
    pause: Option<Pin<Box<Sleep>>>,
    is_full: bool,
    /// The last write was a full frame, so more of its message probably follows.
    expects_more: bool,
}

impl<T> Socket<T> {
    pub(crate) fn new(inner: T, counters: Arc<Counters>, account: Arc<Account>, shared_rate: SharedRate) -> Self {
        let unread = Arc::new(Unread::new(account.charge(0), account.charge(0)).into());
        let own_rate = Bucket::new(OWN_BYTES_PER_SECOND, 2 * OWN_BYTES_PER_SECOND);
        Self {
            inner,
            counters,
            account,
            unread,
            own_rate,
            shared_rate,
            pause: None,
            is_full: false,
            expects_more: false,
        }
    }

    fn pace(&mut self, cost: usize) {
        let now = Instant::now();
        if !self.own_rate.try_take(cost, now) {
            let wait = self.shared_rate.0.lock().take(cost, now);
            self.pause = (!wait.is_zero()).then(|| Box::pin(sleep(wait)));
        }
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Socket<T> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        if let Some(pause) = &mut self.pause {
            ready!(pause.poll_unpin(cx));
            self.pause = None;
        }
        let count = ready!(Pin::new(&mut self.inner).poll_read(cx, buffer))?;
        self.counters.bytes_in.fetch_add(count as u64, Relaxed);
        if !self.account.is_preferred() {
            self.pace(count + READ_OVERHEAD);
        }
        let mut unread = self.unread.lock();
        // Yamux reads only after it has written all that it can.
        if !self.is_full {
            unread.on_all_sent();
        }
        Poll::Ready(unread.on_received(&buffer[..count]).map(|()| count))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Socket<T> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.inner).poll_write(cx, bytes);
        self.is_full = written.is_pending();
        let count = ready!(written)?;
        self.counters.bytes_out.fetch_add(count as u64, Relaxed);
        // Noise may take a frame in two parts; the second must not end the run.
        self.expects_more |= bytes.len() == FRAME_BYTES;
        Poll::Ready(Ok(count))
    }

    /// Yamux flushes after every frame, which costs a system call each. Putting that off by one poll lets it hand
    /// over the next frame first. Small messages, votes among them, are never put off.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if std::mem::take(&mut self.expects_more) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Pin::new(&mut self.inner).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_close(cx)
    }
}
