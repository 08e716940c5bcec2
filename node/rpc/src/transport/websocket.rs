//! A WebSocket, which carries JSON-RPC and Zilliqa's queries side by side.
//!
//! A subscriber is notified of every block once and in order. If it cannot, the socket closes, so that it knows.

use std::error::Error;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use http::{Request, StatusCode};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use sherd_consensus::Height;
use sherd_node::Priority;
use soketto::base::Error::PayloadTooLarge;
use soketto::connection::{Error as SocketError, Sender};
use soketto::handshake::http::Server;
use tokio::time::{Instant, interval_at, timeout};
use tokio_util::compat::{Compat, TokioAsyncReadCompatExt};

use super::close::Close;
use super::response::{Response, TEXT, response};
use crate::jsonrpc::{RpcError, code};
use crate::limits::{MAX_REQUEST_BYTES, TRANSFER_TIMEOUT};
use crate::methods::ethereum::Subscriptions;
use crate::methods::zilliqa::Queries;
use crate::service::api::Api;
use crate::service::connection::Connection;
use crate::service::dispatch::{self, track_unread};

/// Writing to a client that has vanished is what frees its connection.
const PING_EVERY: Duration = Duration::from_secs(30);

type BoxError = Box<dyn Error + Send + Sync>;

pub(crate) fn handshake<B>(request: &Request<B>) -> Response {
    match Server::new().receive_request(request) {
        Ok(accepted) => accepted.map(|()| Default::default()),
        Err(error) => response(StatusCode::BAD_REQUEST, TEXT, format!("not a WebSocket handshake: {error}\n")),
    }
}

struct Session {
    api: Arc<Api>,
    connection: Arc<Connection>,
    sender: Sender<Compat<TokioIo<Upgraded>>>,
    subscriptions: Subscriptions,
    queries: Queries,
    /// The last block that the client was notified of, or that came before it subscribed.
    notified: Height,
}

/// Runs until either side ends the connection. Gives the reason to send, unless the client has left or takes nothing.
pub(crate) async fn serve(api: Arc<Api>, connection: Arc<Connection>, upgrade: OnUpgrade) -> Option<Close> {
    run(api, connection, upgrade).await.err()?.downcast_ref().copied()
}

async fn run(api: Arc<Api>, connection: Arc<Connection>, upgrade: OnUpgrade) -> Result<(), BoxError> {
    let mut builder = Server::new().into_builder(TokioIo::new(upgrade.await?).compat());
    builder.set_max_message_size(MAX_REQUEST_BYTES);
    builder.set_max_frame_size(MAX_REQUEST_BYTES);
    let (sender, receiver) = builder.finish();
    // As a stream, a half-received message survives the other branches of `select`.
    let mut messages = pin!(stream::unfold(receiver, async |mut receiver| {
        let mut message = Vec::new();
        Some((receiver.receive_data(&mut message).await.map(|_| message), receiver))
    }));
    let (mut visible, mut pings) = (api.node.watch(), interval_at(Instant::now() + PING_EVERY, PING_EVERY));
    let mut accepted = api.accepted.subscribe();
    let mut session = Session {
        api,
        connection,
        sender,
        subscriptions: Default::default(),
        queries: Default::default(),
        notified: 0,
    };
    loop {
        let notified = session.notified;
        let new_block = async { visible.wait_for(|chain| chain.latest().height() > notified).await.is_ok() };
        let next_accepted = session.subscriptions.next_accepted();
        let new_transfer =
            async { accepted.wait_for(|it| next_accepted.is_some_and(|next| it.count > next)).await.is_ok() };
        tokio::select! {
            Some(message) = messages.next() => match message {
                Ok(message) => session.answer(message).await?,
                Err(SocketError::Closed | SocketError::Io(_)) => return Ok(()),
                Err(SocketError::MessageTooLarge { .. } | SocketError::Codec(PayloadTooLarge { .. })) => {
                    return Err(Close::TooLarge.into());
                }
                Err(_) => return Err(Close::Malformed.into()),
            },
            running = new_block, if session.is_subscribed() => match running {
                true => session.notify().await?,
                false => return Err(Close::Stopping.into()),
            },
            true = new_transfer, if next_accepted.is_some() => session.notify_accepted().await?,
            _ = pings.tick() => session.ping().await?,
        }
    }
}

fn why_close(error: RpcError) -> Close {
    if error.code == code::LIMIT { Close::Overloaded } else { Close::MissingBlock }
}

impl Session {
    fn is_subscribed(&self) -> bool {
        !self.subscriptions.is_empty() || !self.queries.is_empty()
    }

    async fn answer(&mut self, message: Vec<u8>) -> Result<(), BoxError> {
        if !self.is_subscribed() {
            self.notified = self.api.chain().height();
        }
        let reply = if Queries::owns(&message) {
            self.queries.answer(&self.api.chain(), message).into()
        } else {
            dispatch::answer(&self.api, &self.connection, &message, Some(&mut self.subscriptions)).await
        };
        if reply.is_empty() { Ok(()) } else { self.send(&reply).await }
    }

    /// Sends the notifications for the next block, unless the client is too far behind for that.
    async fn notify(&mut self) -> Result<(), BoxError> {
        Close::if_lagging(self.notified, self.api.chain().height())?;
        self.notified += 1;
        let cached = self.api.block_cache.entry(self.notified);
        let (subscriptions, mut queries) = (self.subscriptions.clone(), std::mem::take(&mut self.queries));
        let read = self.api.read(Priority::Interactive, move |chain| {
            let notification = queries.notify(chain, &cached);
            (queries, notification, subscriptions.notify(chain, &cached))
        });
        let (queries, notification, heads) = read.await;
        self.queries = queries;
        self.send_all(notification.into_iter().chain(heads.map_err(why_close)?)).await
    }

    /// Sends the notifications for some of the transfers that were accepted since the last.
    async fn notify_accepted(&mut self) -> Result<(), BoxError> {
        let mut subscriptions = std::mem::take(&mut self.subscriptions);
        let read =
            self.api.read(Priority::Interactive, move |chain| (subscriptions.notify_accepted(chain), subscriptions));
        let (frames, subscriptions) = read.await;
        self.subscriptions = subscriptions;
        self.send_all(frames.map_err(why_close)?.into_iter()).await
    }

    async fn send_all(&mut self, frames: impl Iterator<Item = Vec<u8>>) -> Result<(), BoxError> {
        for frame in frames {
            let frame = track_unread(&self.api, frame).map_err(|_| Close::Overloaded)?;
            self.send(&frame).await?;
        }
        Ok(())
    }

    async fn send(&mut self, text: &[u8]) -> Result<(), BoxError> {
        let text = std::str::from_utf8(text)?;
        let sending = async {
            self.sender.send_text(text).await?;
            self.sender.flush().await
        };
        Ok(timeout(TRANSFER_TIMEOUT, sending).await??)
    }

    async fn ping(&mut self) -> Result<(), BoxError> {
        Ok(timeout(TRANSFER_TIMEOUT, self.sender.send_ping([].as_slice().try_into()?)).await??)
    }
}
