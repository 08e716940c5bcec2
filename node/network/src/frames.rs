//! What travels on a lane's stream: the sender's session number, then messages, each after its length.
//!
//! A stream runs one way. Numbers are big-endian: eight bytes for the session, four for a length.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use sherd_primitives::PeerId;
use tokio::sync::{Mutex, mpsc};
use tokio::time::Instant;

use crate::budget::Charge;
use crate::message::{Event, Lane, MAX_URGENT_BYTES};
use crate::send_queue::Session;
use crate::unread::FRAME_BYTES;

/// The most that a claimed length allocates before any of the message has come.
const FIRST_ALLOCATION: usize = 256 << 10;

/// Why a stream ended.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum End {
    /// It was closed or broke.
    Closed,
    /// The peer has given up on us, and its earlier connections only look alive.
    NewSession,
    /// The peer announced a message above the lane's limit.
    Oversized,
}

impl From<io::Error> for End {
    fn from(_: io::Error) -> Self {
        Self::Closed
    }
}

/// The way into one lane's inbox.
#[derive(Clone)]
pub(crate) struct InboxSender {
    events: mpsc::Sender<Event>,
    strangers_turn: Arc<Mutex<()>>,
}

impl InboxSender {
    pub(crate) fn new(events: mpsc::Sender<Event>) -> Self {
        Self { events, strangers_turn: Arc::default() }
    }

    /// Strangers join the line for the inbox one at a time, so a seat holder waits behind one of them at most.
    /// An owner that has dropped the inbox wants none of its messages.
    async fn deliver(&self, from: PeerId, bytes: Bytes, is_preferred: bool) {
        let _turn = if is_preferred { None } else { Some(self.strangers_turn.lock().await) };
        // What is in the inbox is charged to no one, so a stranger's large message waits for it to be empty.
        let places = if is_preferred || bytes.len() <= MAX_URGENT_BYTES { 1 } else { self.events.max_capacity() };
        if let Some(place) = self.events.reserve_many(places).await.ok().and_then(|mut places| places.next()) {
            place.send(Event::Direct { from, bytes });
        }
    }
}

/// Sends what enters the queue. Small messages that wait together share a frame, and large ones are not copied.
pub(crate) async fn write(
    mut stream: impl AsyncWrite + Unpin,
    lane: Lane,
    session: &Session,
) -> Result<Infallible, End> {
    stream.write_all(&session.our_number.to_be_bytes()).await?;
    stream.flush().await?;
    let queue = session.queue(lane);
    let mut messages = queue.receiver.lock().await;
    let mut frame = Vec::new();
    while let Some((message, _charge)) = messages.recv().await {
        queue.release(&message);
        frame.extend_from_slice(&(message.len() as u32).to_be_bytes());
        let (head, rest) = message.split_at(message.len().min(FRAME_BYTES.saturating_sub(frame.len())));
        frame.extend_from_slice(head);
        if frame.len() >= FRAME_BYTES || messages.is_empty() {
            stream.write_all(&frame).await?;
            stream.write_all(rest).await?;
            stream.flush().await?;
            frame.clear();
        }
    }
    Err(End::Closed)
}

/// Delivers what the peer sends. While the inbox is full nothing more is read, which holds up this stream alone.
pub(crate) async fn read(
    mut stream: impl AsyncRead + Unpin,
    from: PeerId,
    lane: Lane,
    session: &Session,
    inbox: InboxSender,
) -> Result<Infallible, End> {
    let mut number = [0; 8];
    stream.read_exact(&mut number).await?;
    let number = u64::from_be_bytes(number);
    if *session.their_number.get_or_init(|| number) != number {
        return Err(End::NewSession);
    }
    loop {
        let mut charge = session.account.charge(0);
        let bytes = read_message(&mut stream, lane, &mut charge).await?;
        *session.last_heard.lock() = Some(Instant::now());
        inbox.deliver(from, bytes, session.account.is_preferred()).await;
    }
}

async fn read_message(stream: &mut (impl AsyncRead + Unpin), lane: Lane, charge: &mut Charge) -> Result<Bytes, End> {
    let mut length = [0; 4];
    stream.read_exact(&mut length).await?;
    let length = u32::from_be_bytes(length) as usize;
    if length > lane.max_bytes() {
        return Err(End::Oversized);
    }
    let mut message = Vec::new();
    while message.len() < length {
        let filled = message.len();
        let next = length.min(FIRST_ALLOCATION.max(filled * 4));
        charge.set(next);
        message.reserve_exact(next - filled);
        message.resize(next, 0);
        stream.read_exact(&mut message[filled..]).await?;
    }
    Ok(message.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_length_above_the_limit_is_refused_before_its_message_is_read() {
        let mut charge = crate::budget::Budget::default().account(libp2p::PeerId::random()).charge(0);
        for lane in Lane::ALL {
            let limit = lane.max_bytes() as u32;
            assert_eq!(read_message(&mut &(limit + 1).to_be_bytes()[..], lane, &mut charge).await, Err(End::Oversized));
            assert_eq!(read_message(&mut &limit.to_be_bytes()[..], lane, &mut charge).await, Err(End::Closed));
        }
    }
}
