//! One identity, one process. A second process under a peer's id is either its restart or a copy of it.
//!
//! A restart replaces the old connections, which no longer answer. A copy is refused and told why, so the original
//! keeps its connections. Only the holder of a key can make a peer decide about it.

use std::time::Duration;

use futures::FutureExt;
use futures::future::select_ok;
use libp2p::PeerId;
use parking_lot::Mutex;
use sherd_primitives::FastMap;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

/// How long a connection has to answer a probe, beside twice what its handshake took. A restart waits this long.
const PROBE_TIMEOUT: Duration = Duration::from_millis(75);
/// The same once the two processes are known to have run at the same time.
const PROBE_TIMEOUT_FOR_COPY: Duration = Duration::from_secs(2);
const PROBE_STEPS: u32 = 5;
/// Processes that started closer together than this are of one age, so that delays cannot make each seem the older.
const SAME_AGE: Duration = Duration::from_secs(1);

/// One run of a node.
#[derive(Clone, Copy)]
pub(crate) struct Process {
    /// Random.
    pub(crate) id: u64,
    uptime: Duration,
    as_of: Instant,
}

impl Process {
    pub(crate) fn new(id: u64, uptime: Duration) -> Self {
        Self { id, uptime, as_of: Instant::now() }
    }

    pub(crate) fn uptime(&self) -> Duration {
        self.uptime.saturating_add(self.as_of.elapsed())
    }
}

/// What a connection is asked to do.
pub(crate) enum Order {
    /// Answer if the other end does.
    Probe(oneshot::Sender<()>),
    Close,
}

#[derive(Clone)]
struct Connection {
    process: Process,
    round_trip: Duration,
    /// The last other process that was seen to run beside this one.
    copy: Option<u64>,
    orders: mpsc::UnboundedSender<Order>,
}

impl Connection {
    async fn probe(&self, rival: Process) -> Result<(), ()> {
        let (answer, mut answered) = oneshot::channel();
        self.orders.send(Order::Probe(answer)).map_err(drop)?;
        let wait = if self.copy == Some(rival.id) { PROBE_TIMEOUT_FOR_COPY } else { PROBE_TIMEOUT };
        // In steps, so that a stall of this node does not count against the peer.
        for _ in 0..PROBE_STEPS {
            if let Ok(answer) = timeout((wait + 2 * self.round_trip) / PROBE_STEPS, &mut answered).await {
                return answer.map_err(drop);
            }
        }
        Err(())
    }
}

/// Which process is behind each peer's connections.
#[derive(Default)]
pub(crate) struct Processes(Mutex<FastMap<PeerId, Vec<Connection>>>);

impl Processes {
    /// Returns the orders for a new connection, or nothing if another process holds the id.
    pub(crate) async fn admit(
        &self,
        peer: PeerId,
        process: Process,
        round_trip: Duration,
    ) -> Option<mpsc::UnboundedReceiver<Order>> {
        let (orders, receiver) = mpsc::unbounded_channel();
        let mut new = Connection { process, round_trip, copy: None, orders };
        while let Some(rivals) = self.try_add(peer, &new) {
            let holder = rivals[0].process;
            // An original that once answered too slowly takes its place back, and no restart is older than its past.
            if process.uptime() > holder.uptime().saturating_add(SAME_AGE) {
                new.copy = Some(holder.id);
            } else if select_ok(rivals.iter().map(|rival| rival.probe(process).boxed())).await.is_ok() {
                self.0.lock().get_mut(&peer).into_iter().flatten().for_each(|known| known.copy = Some(process.id));
                return None;
            }
            // Gossipsub subscribes only on a peer's first connection, so these must be gone before the new one comes.
            for rival in &rivals {
                rival.orders.send(Order::Close).ok();
                rival.orders.closed().await;
            }
        }
        Some(receiver)
    }

    /// Returns the connections of another process, if they stand in the way.
    fn try_add(&self, peer: PeerId, new: &Connection) -> Option<Vec<Connection>> {
        let mut peers = self.0.lock();
        peers.retain(|_, connections| {
            connections.retain(|connection| !connection.orders.is_closed());
            !connections.is_empty()
        });
        let connections = peers.entry(peer).or_default();
        if connections.first().is_some_and(|holder| holder.process.id != new.process.id) {
            return Some(connections.clone());
        }
        connections.push(new.clone());
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stands in for a connection, until it is told to close.
    fn obey(mut orders: mpsc::UnboundedReceiver<Order>, answers: bool) -> tokio::task::JoinHandle<()> {
        tokio::spawn(
            timeout(Duration::from_secs(30), async move {
                let mut unanswered = Vec::new();
                while let Some(Order::Probe(answer)) = orders.recv().await {
                    if answers { answer.send(()).unwrap() } else { unanswered.push(answer) }
                }
            })
            .map(Result::unwrap),
        )
    }

    #[tokio::test]
    async fn an_original_that_was_too_slow_once_takes_its_place_back_for_good() {
        let (processes, peer) = (Processes::default(), PeerId::random());
        let (original, copy) = (Process::new(1, Duration::from_secs(60)), Process::new(2, Duration::ZERO));
        let admit = |process| processes.admit(peer, process, Duration::ZERO);
        let stalled = obey(admit(original).await.unwrap(), false);
        let usurping = obey(admit(copy).await.unwrap(), true);
        stalled.await.unwrap();
        let _holding = obey(admit(original).await.unwrap(), true);
        usurping.await.unwrap();
        assert!(admit(copy).await.is_none());
    }
}
