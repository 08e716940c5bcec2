//! Yamux for libp2p. Unlike libp2p's own adapter, it charges the peer for its streams, and it always closes.
//!
//! A task of its own moves the frames. libp2p's task for the connection polls every protocol's handler whenever it
//! wakes, which would cost more than all else that a direct message needs.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, FutureExt};
use libp2p::core::muxing::{StreamMuxer, StreamMuxerEvent};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Sleep, sleep};

use crate::budget::Account;
use crate::identity::Order;
use crate::socket::Socket;
use crate::stream::{MULTISTREAM_HEADER, Stream};
use crate::unread::{FRAME_BYTES, Unread};

/// Room for every circuit that a relay may open to one client, beside a connection's own streams.
const MAX_STREAMS: usize = 512;
/// New streams that wait for their protocol to be negotiated. More are reset.
const MAX_WAITING_STREAMS: usize = 64;
/// How far the receive windows of one connection may grow in all, to fill a long and fast link.
const WINDOW_GROWTH_BYTES: usize = 16 << 20;
/// Yamux first sends all that it holds. Towards a peer that is cut off, with the socket full, that lasts until TCP
/// gives up many minutes later. Meanwhile the peer would count as connected, and never be dialled again.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Muxer<T> {
    /// The driver's task holds it weakly, so the socket closes as soon as this is dropped.
    driver: Arc<Mutex<Driver<T>>>,
    task: JoinHandle<io::Error>,
    account: Arc<Account>,
    waiting: mpsc::Receiver<Stream>,
    orders: mpsc::UnboundedReceiver<Order>,
    close_deadline: Option<Pin<Box<Sleep>>>,
}

/// Moves frames between the socket and the streams.
struct Driver<T> {
    connection: yamux::Connection<Socket<T>>,
    account: Arc<Account>,
    unread: Arc<Mutex<Unread>>,
    waiting: mpsc::Sender<Stream>,
    waker: Waker,
    /// Yamux wakes only the task that polled it last, so the driver leaves it to the one that closes it.
    is_closing: bool,
}

impl<T: AsyncRead + AsyncWrite + Unpin> Driver<T> {
    /// Returns why the connection ended.
    async fn run(driver: Weak<Mutex<Self>>) -> io::Error {
        poll_fn(|cx| driver.upgrade().map_or(Poll::Pending, |driver| driver.lock().poll(cx))).await
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<io::Error> {
        if self.is_closing {
            return Poll::Pending;
        }
        self.waker.clone_from(cx.waker());
        while !self.account.is_closed() {
            match ready!(self.connection.poll_next_inbound(cx)).unwrap_or(Err(yamux::ConnectionError::Closed)) {
                Ok(opened) => drop(self.waiting.try_send(self.stream(opened, false))),
                Err(error) => return Poll::Ready(io::Error::other(error)),
            }
        }
        Poll::Ready(evicted())
    }

    fn poll_outbound(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Stream>> {
        let stream = ready!(self.connection.poll_new_outbound(cx)).map_err(io::Error::other)?;
        // Yamux starts to watch a new stream only when it is next polled.
        self.waker.wake_by_ref();
        Poll::Ready(Ok(self.stream(stream, true)))
    }

    fn stream(&self, stream: yamux::Stream, is_ours: bool) -> Stream {
        Stream::new(stream, is_ours, self.unread.clone(), self.account.clone())
    }
}

fn evicted() -> io::Error {
    io::Error::other("the peer was evicted")
}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Muxer<T> {
    pub(crate) fn new(socket: Socket<T>, mode: yamux::Mode, orders: mpsc::UnboundedReceiver<Order>) -> Self {
        let mut config = yamux::Config::default();
        config
            .set_max_num_streams(MAX_STREAMS)
            .set_max_connection_receive_window(Some(MAX_STREAMS * yamux::DEFAULT_CREDIT as usize + WINDOW_GROWTH_BYTES))
            .set_split_send_size(FRAME_BYTES);
        let (account, unread) = (socket.account.clone(), socket.unread.clone());
        let connection = yamux::Connection::new(socket, config, mode);
        let (opened, waiting) = mpsc::channel(MAX_WAITING_STREAMS);
        let driver = Arc::new(Mutex::new(Driver {
            connection,
            account: account.clone(),
            unread,
            waiting: opened,
            waker: Waker::noop().clone(),
            is_closing: false,
        }));
        let task = tokio::spawn(Driver::run(Arc::downgrade(&driver)));
        Self { driver, task, account, waiting, orders, close_deadline: None }
    }
}

impl<T> Drop for Muxer<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A living peer answers the start of any negotiation. Data that was already on its way proves nothing.
async fn probe(mut stream: Stream, mut answer: oneshot::Sender<()>) {
    let echo = async {
        stream.write_all(MULTISTREAM_HEADER).await?;
        stream.read_exact(&mut [0]).await
    };
    tokio::select! {
        Ok(()) = echo => drop(answer.send(())),
        () = answer.closed() => {}
    }
}

impl<T: AsyncRead + AsyncWrite + Unpin> StreamMuxer for Muxer<T> {
    type Substream = Stream;
    type Error = io::Error;

    fn poll_inbound(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<Stream>> {
        self.waiting.poll_recv(cx).map(|stream| stream.ok_or_else(|| io::ErrorKind::BrokenPipe.into()))
    }

    fn poll_outbound(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<Stream>> {
        self.driver.lock().poll_outbound(cx)
    }

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<StreamMuxerEvent>> {
        while let Poll::Ready(Some(order)) = self.orders.poll_recv(cx) {
            let Order::Probe(answer) = order else {
                return Poll::Ready(Err(io::Error::other("another process took the peer's place")));
            };
            if let Poll::Ready(stream) = self.as_mut().poll_outbound(cx)? {
                tokio::spawn(probe(stream, answer));
            }
        }
        if self.account.is_closed() {
            return Poll::Ready(Err(evicted()));
        }
        self.task.poll_unpin(cx).map(|ended| Err(ended.unwrap_or_else(io::Error::other)))
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // Any order means that a new connection waits for this one to go.
        if self.account.is_closed() || matches!(self.orders.poll_recv(cx), Poll::Ready(Some(_))) {
            return Poll::Ready(Ok(()));
        }
        let closed = {
            let mut driver = self.driver.lock();
            driver.is_closing = true;
            driver.connection.poll_close(cx)
        };
        match closed {
            Poll::Pending => {
                self.close_deadline.get_or_insert_with(|| Box::pin(sleep(CLOSE_TIMEOUT))).poll_unpin(cx).map(Ok)
            }
            Poll::Ready(closed) => Poll::Ready(closed.map_err(io::Error::other)),
        }
    }
}

#[cfg(test)]
mod tests {
    use libp2p::core::muxing::StreamMuxerExt;

    use super::*;
    use crate::budget::Budget;

    struct CutOff;

    impl AsyncRead for CutOff {
        fn poll_read(self: Pin<&mut Self>, _: &mut Context<'_>, _: &mut [u8]) -> Poll<io::Result<usize>> {
            Poll::Pending
        }
    }

    impl AsyncWrite for CutOff {
        fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, _: &[u8]) -> Poll<io::Result<usize>> {
            Poll::Pending
        }

        fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
            Poll::Pending
        }

        fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
            Poll::Pending
        }
    }

    #[tokio::test]
    async fn a_connection_that_can_send_nothing_still_closes() {
        let account = Budget::default().account(libp2p::PeerId::random());
        let muxer = Muxer::new(
            Socket::new(CutOff, Arc::default(), account, Default::default()),
            yamux::Mode::Client,
            mpsc::unbounded_channel().1,
        );
        tokio::time::timeout(Duration::from_secs(30), muxer.close()).await.unwrap().unwrap();
    }
}
