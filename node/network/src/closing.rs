//! A connection that is told to close always does.
//!
//! Yamux first sends all that it holds. Towards a peer that is cut off, with the socket full, that lasts until TCP
//! gives up many minutes later. Meanwhile the peer would count as connected, and never be dialled again.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use libp2p::core::muxing::{StreamMuxer, StreamMuxerEvent, StreamMuxerExt};
use tokio::time::{Sleep, sleep};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct CloseTimeout<M> {
    muxer: M,
    deadline: Option<Pin<Box<Sleep>>>,
}

impl<M> CloseTimeout<M> {
    pub(crate) fn new(muxer: M) -> Self {
        Self { muxer, deadline: None }
    }
}

impl<M: StreamMuxer + Unpin> StreamMuxer for CloseTimeout<M> {
    type Substream = M::Substream;
    type Error = M::Error;

    fn poll_inbound(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<M::Substream, M::Error>> {
        self.muxer.poll_inbound_unpin(cx)
    }

    fn poll_outbound(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<M::Substream, M::Error>> {
        self.muxer.poll_outbound_unpin(cx)
    }

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<StreamMuxerEvent, M::Error>> {
        StreamMuxerExt::poll_unpin(&mut self.muxer, cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), M::Error>> {
        match self.muxer.poll_close_unpin(cx) {
            Poll::Pending => self.deadline.get_or_insert_with(|| Box::pin(sleep(CLOSE_TIMEOUT))).poll_unpin(cx).map(Ok),
            closed => closed,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use futures::io::Cursor;

    use super::*;

    struct CutOff;

    impl StreamMuxer for CutOff {
        type Substream = Cursor<Vec<u8>>;
        type Error = io::Error;

        fn poll_inbound(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<Self::Substream>> {
            Poll::Pending
        }

        fn poll_outbound(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<Self::Substream>> {
            Poll::Pending
        }

        fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<StreamMuxerEvent>> {
            Poll::Pending
        }

        fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
            Poll::Pending
        }
    }

    #[tokio::test]
    async fn a_connection_that_can_send_nothing_still_closes() {
        tokio::time::timeout(Duration::from_secs(30), CloseTimeout::new(CutOff).close()).await.unwrap().unwrap();
    }
}
