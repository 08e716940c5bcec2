//! Direct messages on their way out. Each peer and lane has its own queue, so a slow reader holds up no one else.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use sherd_primitives::{FastMap, PeerId};
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;

use crate::message::Lane;
use crate::stats::Counters;

/// How long messages wait for a peer to be found and dialled.
const REACH_TIMEOUT: Duration = Duration::from_secs(5);
/// Past this many sessions, messages for peers that are not connected are dropped.
const MAX_SESSIONS: usize = 2048;
/// What a queued message costs beyond its bytes, so that empty ones fill a queue too.
const MESSAGE_OVERHEAD: usize = 64;

const fn queue_limit(lane: Lane) -> usize {
    match lane {
        Lane::Urgent => 4 << 20,
        Lane::Bulk => 32 << 20,
    }
}

/// One lane's messages for one peer.
pub(crate) struct Queue {
    sender: mpsc::UnboundedSender<Bytes>,
    /// Held by one connection's writer at a time, which keeps the order when two nodes dial each other at once.
    pub(crate) receiver: tokio::sync::Mutex<mpsc::UnboundedReceiver<Bytes>>,
    cost: AtomicUsize,
}

impl Queue {
    fn new() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self { sender, receiver: receiver.into(), cost: AtomicUsize::new(0) }
    }

    fn push(&self, bytes: Bytes, limit: usize) -> bool {
        let add = |cost| Some(cost + bytes.len() + MESSAGE_OVERHEAD).filter(|&cost| cost <= limit);
        self.cost.fetch_update(Relaxed, Relaxed, add).is_ok() && self.sender.send(bytes).is_ok()
    }

    /// Gives back the room of a message that has left the queue.
    pub(crate) fn release(&self, bytes: &Bytes) {
        self.cost.fetch_sub(bytes.len() + MESSAGE_OVERHEAD, Relaxed);
    }
}

/// What all connections to one peer share. It ends with the last of them.
pub(crate) struct Session {
    queues: [Queue; 2],
    /// A random number, by which the peer can tell that we have lost or forgotten our earlier connections to it.
    pub(crate) our_number: u64,
    pub(crate) their_number: OnceLock<u64>,
    /// Whether a direct message has passed since the last look for idle peers.
    pub(crate) used: AtomicBool,
    connected: AtomicBool,
    created: Instant,
    counters: Arc<Counters>,
}

impl Session {
    fn new(counters: &Arc<Counters>) -> Arc<Self> {
        Arc::new(Self {
            queues: [Queue::new(), Queue::new()],
            our_number: RandomState::new().hash_one(()),
            their_number: OnceLock::new(),
            used: AtomicBool::new(true),
            connected: AtomicBool::new(false),
            created: Instant::now(),
            counters: counters.clone(),
        })
    }

    pub(crate) fn queue(&self, lane: Lane) -> &Queue {
        &self.queues[lane as usize]
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.counters.drop_sends(self.queues.iter_mut().map(|queue| queue.receiver.get_mut().len()).sum());
    }
}

/// The sessions to all peers that are connected or have messages waiting.
pub(crate) struct SendQueues {
    sessions: Mutex<FastMap<PeerId, Arc<Session>>>,
    /// Signalled when a message waits for a peer that is not connected.
    pub(crate) needs_dial: Notify,
    counters: Arc<Counters>,
}

impl SendQueues {
    pub(crate) fn new(counters: Arc<Counters>) -> Self {
        Self { sessions: Mutex::default(), needs_dial: Notify::new(), counters }
    }

    pub(crate) fn send(&self, to: PeerId, lane: Lane, bytes: Bytes) {
        let size = bytes.len();
        if size > lane.max_bytes() {
            return self.counters.refuse_send(size, "it is larger than its lane allows");
        }
        let Some(session) = self.session_for_sending(to) else {
            return self.counters.refuse_send(size, "too many peers are being dialled");
        };
        session.used.store(true, Relaxed);
        if !session.queue(lane).push(bytes, queue_limit(lane)) {
            self.counters.refuse_send(size, "its peer is not keeping up");
        }
    }

    fn session_for_sending(&self, peer: PeerId) -> Option<Arc<Session>> {
        let mut sessions = self.sessions.lock();
        if !sessions.contains_key(&peer) && sessions.len() < MAX_SESSIONS {
            sessions.insert(peer, Session::new(&self.counters));
            self.needs_dial.notify_one();
        }
        sessions.get(&peer).cloned()
    }

    /// The session for a new connection, with whatever was waiting for it.
    pub(crate) fn connect(&self, peer: PeerId) -> Arc<Session> {
        let mut sessions = self.sessions.lock();
        let session = sessions.entry(peer).or_insert_with(|| Session::new(&self.counters));
        session.connected.store(true, Relaxed);
        session.clone()
    }

    pub(crate) fn disconnect(&self, peer: PeerId) {
        self.sessions.lock().remove(&peer);
    }

    /// Drops messages that have waited too long for a connection, and names the peers still waited for.
    pub(crate) fn awaited(&self, now: Instant) -> Vec<PeerId> {
        let mut sessions = self.sessions.lock();
        sessions.retain(|_, session| session.connected.load(Relaxed) || now < session.created + REACH_TIMEOUT);
        sessions.iter().filter(|(_, session)| !session.connected.load(Relaxed)).map(|(&peer, _)| peer).collect()
    }

    /// The peers with which no direct message has passed since the last call, newest first.
    pub(crate) fn idle(&self) -> Vec<PeerId> {
        let sessions = self.sessions.lock();
        let mut idle: Vec<_> = sessions.iter().filter(|(_, session)| !session.used.swap(false, Relaxed)).collect();
        idle.sort_by_key(|(_, session)| std::cmp::Reverse(session.created));
        idle.into_iter().map(|(&peer, _)| peer).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_for_a_peer_that_is_never_reached_are_dropped_and_counted() {
        let counters = Arc::new(Counters::default());
        let (queues, peer) = (SendQueues::new(counters.clone()), PeerId([1; 32]));
        queues.send(peer, Lane::Urgent, Bytes::new());
        queues.send(peer, Lane::Bulk, Bytes::new());
        assert_eq!(queues.awaited(Instant::now()), [peer]);
        assert_eq!(queues.awaited(Instant::now() + REACH_TIMEOUT), []);
        assert_eq!(counters.read().dropped_sends, 2);
    }
}
