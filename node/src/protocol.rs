//! The protocol thread: it gathers events, most urgent first, and steps the core.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant, SystemTime};

use sherd_core::{Clock, Event, Gossip, Node, Step};
use sherd_directory::Approval;
use sherd_network::{Inbox, Topic};
use sherd_primitives::{Millis, codec};
use tokio::sync::{mpsc, watch};

use crate::handle::Shared;
use crate::submissions;

/// How many events one step takes from each source, so that none starves the others.
const URGENT_PER_STEP: usize = 64;
const BULK_PER_STEP: usize = 16;
/// After this long, even an empty step goes to the disk thread, to show that both threads work.
const HEARTBEAT: Duration = Duration::from_millis(500);

/// How long a stopping leader waits for another member to take over.
const LEAVE_LIMIT: Duration = Duration::from_secs(1);

/// Reads both clocks.
#[derive(Clone, Copy)]
pub(crate) struct Stopwatch(pub(crate) Instant);

impl Stopwatch {
    pub(crate) fn read(self) -> Clock {
        let unix = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Clock { monotonic: self.0.elapsed().as_millis() as Millis, unix: unix.as_millis() as Millis }
    }
}

pub(crate) fn topic_of(gossip: &Gossip) -> Topic {
    match gossip {
        Gossip::Block(..) => Topic::Blocks,
        Gossip::Microblock(_) => Topic::Microblocks,
        Gossip::Claim(_) | Gossip::Evidence(_) => Topic::Claims,
    }
}

pub(crate) struct Protocol {
    pub(crate) node: Node,
    pub(crate) stopwatch: Stopwatch,
    pub(crate) shared: Arc<Shared>,
    pub(crate) inbox: Inbox,
    pub(crate) submissions: submissions::Receiver,
    pub(crate) approvals: mpsc::Receiver<Box<Approval>>,
    /// Outcomes of jobs and of mining. The core limits how many can be under way.
    pub(crate) results: mpsc::UnboundedReceiver<Event>,
    pub(crate) steps: SyncSender<Step>,
    pub(crate) stop: watch::Receiver<bool>,
    pub(crate) tickets: u64,
}

impl Protocol {
    /// Runs until it is told to stop and has transferred any leadership, or the disk thread has stopped.
    pub(crate) async fn run(mut self) {
        let mut leave_by = None;
        while leave_by.is_none_or(|time| self.node.is_transferring_leadership() && Instant::now() < time) {
            let wake_at = self.stopwatch.0 + Duration::from_millis(self.node.wake_at());
            let first = tokio::select! {
                biased;
                _ = self.stop.changed(), if leave_by.is_none() => {
                    leave_by = Some(Instant::now() + LEAVE_LIMIT);
                    Some(Event::Leave)
                }
                Some(event) = self.inbox.urgent.recv() => self.decode(event),
                Some(event) = self.results.recv() => Some(event),
                Some(event) = self.inbox.bulk.recv() => self.decode(event),
                () = sleep_until(wake_at) => None,
                () = self.submissions.ready() => None,
                Some(approval) = self.approvals.recv() => Some(Event::Approve(approval)),
            };
            let events = self.gather(first);
            let step = self.node.step(self.stopwatch.read(), events);
            *self.shared.status.lock() = (Arc::new(self.node.status()), Instant::now());
            let is_heartbeat_due = self.shared.saved_at.lock().elapsed() > HEARTBEAT;
            if (!step.is_empty() || is_heartbeat_due) && self.steps.send(step).is_err() {
                return;
            }
        }
    }

    fn gather(&mut self, first: Option<Event>) -> Vec<Event> {
        let mut events = Vec::from_iter(first);
        let mut received: Vec<_> =
            std::iter::from_fn(|| self.inbox.urgent.try_recv().ok()).take(URGENT_PER_STEP).collect();
        received.extend(std::iter::from_fn(|| self.inbox.bulk.try_recv().ok()).take(BULK_PER_STEP));
        events.extend(received.into_iter().filter_map(|event| self.decode(event)));
        events.extend(std::iter::from_fn(|| self.results.try_recv().ok()));
        events.extend(self.take_submissions());
        events.extend(self.approvals.try_recv().ok().map(Event::Approve));
        events.extend(Some(self.shared.backlog.load(Ordering::Relaxed)).filter(|&depth| depth > 0).map(Event::Backlog));
        events
    }

    fn decode(&self, event: sherd_network::Event) -> Option<Event> {
        let network = &self.shared.network;
        match event {
            sherd_network::Event::PeerUp(peer) => Some(Event::PeerUp(peer)),
            sherd_network::Event::PeerDown(peer) => Some(Event::PeerDown(peer)),
            sherd_network::Event::Direct { from, bytes } => match codec::decode(&bytes) {
                Ok(message) => Some(Event::Message(from, message)),
                Err(error) => {
                    if !error.is_from_later_release() {
                        network.penalize(from, "sent an undecodable message");
                    }
                    None
                }
            },
            sherd_network::Event::Gossip { id, from, topic, bytes } => {
                let verdict = match codec::decode(&bytes) {
                    Ok(gossip) if topic_of(&gossip) == topic => return Some(Event::Gossip(id.0, from, gossip)),
                    Err(error) if error.is_from_later_release() => sherd_network::Verdict::Ignore,
                    _ => sherd_network::Verdict::Reject,
                };
                network.judge(id, verdict);
                None
            }
        }
    }

    fn take_submissions(&mut self) -> Option<Event> {
        let (transfers, waiters) = self.submissions.take()?;
        self.tickets += 1;
        self.shared.waiting.lock().insert(self.tickets, waiters);
        Some(Event::Submit(self.tickets, transfers))
    }
}

/// Tokio rounds a timer up to its next millisecond, even one that is due already.
async fn sleep_until(time: Instant) {
    if Instant::now() < time {
        tokio::time::sleep_until(time.into()).await;
    }
}
