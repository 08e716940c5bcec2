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

use crate::budget::{Account, Budget, Charge};
use crate::message::Lane;
use crate::stats::Counters;

/// How long messages wait for a peer to be found and dialled.
const REACH_TIMEOUT: Duration = Duration::from_secs(5);
/// Past this many sessions, messages for strangers that are not connected are dropped.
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
    sender: mpsc::UnboundedSender<(Bytes, Charge)>,
    /// Held by one connection's writer at a time, which keeps the order when two nodes dial each other at once.
    pub(crate) receiver: tokio::sync::Mutex<mpsc::UnboundedReceiver<(Bytes, Charge)>>,
    cost: AtomicUsize,
}

impl Queue {
    fn new() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self { sender, receiver: receiver.into(), cost: AtomicUsize::new(0) }
    }

    fn push(&self, bytes: Bytes, limit: usize, account: &Arc<Account>) -> bool {
        let cost = bytes.len() + MESSAGE_OVERHEAD;
        let add = |queued| Some(queued + cost).filter(|&queued| queued <= limit);
        self.cost.fetch_update(Relaxed, Relaxed, add).is_ok() && self.sender.send((bytes, account.charge(cost))).is_ok()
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
    pub(crate) account: Arc<Account>,
    /// When the peer last sent a whole direct message.
    pub(crate) last_heard: Mutex<Option<Instant>>,
    connected: AtomicBool,
    created: Instant,
    counters: Arc<Counters>,
}

impl Session {
    fn new(account: Arc<Account>, counters: &Arc<Counters>) -> Arc<Self> {
        Arc::new(Self {
            queues: [Queue::new(), Queue::new()],
            our_number: RandomState::new().hash_one(()),
            their_number: OnceLock::new(),
            account,
            last_heard: Mutex::default(),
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
    budget: Arc<Budget>,
    counters: Arc<Counters>,
}

impl SendQueues {
    pub(crate) fn new(budget: Arc<Budget>, counters: Arc<Counters>) -> Self {
        Self { sessions: Mutex::default(), needs_dial: Notify::new(), budget, counters }
    }

    pub(crate) fn send(&self, to: PeerId, lane: Lane, bytes: Bytes) {
        let size = bytes.len();
        if size > lane.max_bytes() {
            return self.counters.refuse_send(size, "it is larger than its lane allows");
        }
        let Some(session) = self.session_for_sending(to) else {
            return self.counters.refuse_send(size, "too many peers are being dialled");
        };
        if !session.queue(lane).push(bytes, queue_limit(lane), &session.account) {
            self.counters.refuse_send(size, "its peer is not keeping up");
        }
    }

    fn session_for_sending(&self, peer: PeerId) -> Option<Arc<Session>> {
        let mut sessions = self.sessions.lock();
        if !sessions.contains_key(&peer) && (sessions.len() < MAX_SESSIONS || self.budget.is_preferred(&peer.into())) {
            sessions.insert(peer, Session::new(self.budget.account(peer.into()), &self.counters));
            self.needs_dial.notify_one();
        }
        sessions.get(&peer).cloned()
    }

    /// The session for a new connection, with whatever was waiting for it.
    pub(crate) fn connect(&self, peer: PeerId) -> Arc<Session> {
        let mut sessions = self.sessions.lock();
        let session =
            sessions.entry(peer).or_insert_with(|| Session::new(self.budget.account(peer.into()), &self.counters));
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

    pub(crate) fn last_heard(&self, peer: PeerId) -> Option<Instant> {
        *self.sessions.lock().get(&peer)?.last_heard.lock()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_for_a_peer_that_is_never_reached_are_dropped_and_counted() {
        let counters = Arc::new(Counters::default());
        let (queues, peer) = (SendQueues::new(Arc::default(), counters.clone()), PeerId([1; 32]));
        queues.send(peer, Lane::Urgent, Bytes::new());
        queues.send(peer, Lane::Bulk, Bytes::new());
        assert_eq!(queues.awaited(Instant::now()), [peer]);
        assert_eq!(queues.awaited(Instant::now() + REACH_TIMEOUT), []);
        assert_eq!(counters.read().dropped_sends, 2);
    }
}
