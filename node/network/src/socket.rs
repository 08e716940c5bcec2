//! The layer between yamux and noise: it counts bytes, and joins runs of large frames into fewer writes.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use futures::{AsyncRead, AsyncWrite};

use crate::stats::Counters;

/// The most that yamux puts in one frame.
pub(crate) const FRAME_BYTES: usize = 16 << 10;

pub(crate) struct Socket<T> {
    inner: T,
    counters: Arc<Counters>,
    /// The last write was a full frame, so more of its message probably follows.
    expects_more: bool,
}

impl<T> Socket<T> {
    pub(crate) fn new(inner: T, counters: Arc<Counters>) -> Self {
        Self { inner, counters, expects_more: false }
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Socket<T> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let count = ready!(Pin::new(&mut self.inner).poll_read(cx, buffer))?;
        self.counters.bytes_in.fetch_add(count as u64, Relaxed);
        Poll::Ready(Ok(count))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Socket<T> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let count = ready!(Pin::new(&mut self.inner).poll_write(cx, bytes))?;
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
