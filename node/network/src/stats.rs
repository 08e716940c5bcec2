//! What the network has done, readable from any thread.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use libp2p::PeerId;
use parking_lot::Mutex;

/// A repeating warning is logged at most this often.
const QUIET_PERIOD: Duration = Duration::from_secs(30);
/// How long a report that the identity is in use stands. A refused node dials again well within it.
const REPORT_LIFE: Duration = Duration::from_secs(60);

/// The network's figures at one moment. Totals run from the start.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Stats {
    /// Peers that are up.
    pub peers: usize,
    /// Bytes received, with stream framing and without encryption overhead.
    pub bytes_in: u64,
    /// Bytes sent, counted in the same way.
    pub bytes_out: u64,
    /// Messages given up on: too large, past a queue's limit, or with no one to take them.
    pub dropped_sends: u64,
    /// Gossip discarded because strangers sent too much, too much awaited a verdict, or the verdict came too late.
    pub dropped_gossip: u64,
    /// Penalties given to peers.
    pub penalties: u64,
    /// Peers disconnected to keep within the limits on connections and memory.
    pub evictions: u64,
    /// Why the handshake last refused a peer.
    pub last_refusal: Option<String>,
    /// Why this node's identity seems to be in use by another process, while it does. It may rest on one peer's word.
    pub identity_in_use: Option<String>,
}

/// The live figures behind [`Stats`].
#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) peers: AtomicUsize,
    pub(crate) bytes_in: AtomicU64,
    pub(crate) bytes_out: AtomicU64,
    pub(crate) dropped_gossip: AtomicU64,
    pub(crate) penalties: AtomicU64,
    pub(crate) evictions: AtomicU64,
    dropped_sends: AtomicU64,
    last_refusal: Mutex<Option<String>>,
    /// Who last said so, when, and what to tell the operator.
    identity_in_use: Mutex<Option<(PeerId, Instant, String)>>,
    identity_warning: LogLimiter,
    drop_warning: LogLimiter,
    refusal_warning: LogLimiter,
}

impl Counters {
    /// Counts messages whose loss is routine, such as those for a peer that has gone.
    pub(crate) fn drop_sends(&self, count: usize) {
        self.dropped_sends.fetch_add(count as u64, Relaxed);
    }

    /// Counts a message whose loss the operator should hear of.
    pub(crate) fn refuse_send(&self, bytes: usize, why: &str) {
        self.drop_sends(1);
        if self.drop_warning.is_due() {
            tracing::warn!(total = self.dropped_sends.load(Relaxed), "dropped a message of {bytes} bytes: {why}");
        }
    }

    pub(crate) fn refuse_peer(&self, why: String) {
        if self.refusal_warning.is_due() {
            tracing::warn!("{why}");
        }
        *self.last_refusal.lock() = Some(why);
    }

    pub(crate) fn find_identity_in_use(&self, witness: PeerId, evidence: String) {
        let report = format!(
            "this node's identity is in use elsewhere: {evidence}. If a copy of this data directory is running, as \
             after restoring a backup, stop one of the two"
        );
        let earlier = self.identity_in_use.lock().replace((witness, Instant::now(), report.clone()));
        // Once for as long as it lasts. The limiter is for a peer that keeps taking its word back.
        if earlier.is_none_or(|(_, at, _)| at.elapsed() >= REPORT_LIFE) && self.identity_warning.is_due() {
            tracing::warn!("{report}");
        }
    }

    /// The peer has admitted this node, and so takes back its report.
    pub(crate) fn find_identity_free(&self, peer: PeerId) {
        self.identity_in_use.lock().take_if(|(witness, ..)| *witness == peer);
    }

    pub(crate) fn read(&self) -> Stats {
        let identity_in_use = self.identity_in_use.lock().clone().filter(|(_, at, _)| at.elapsed() < REPORT_LIFE);
        Stats {
            peers: self.peers.load(Relaxed),
            bytes_in: self.bytes_in.load(Relaxed),
            bytes_out: self.bytes_out.load(Relaxed),
            dropped_sends: self.dropped_sends.load(Relaxed),
            dropped_gossip: self.dropped_gossip.load(Relaxed),
            penalties: self.penalties.load(Relaxed),
            evictions: self.evictions.load(Relaxed),
            last_refusal: self.last_refusal.lock().clone(),
            identity_in_use: identity_in_use.map(|(.., report)| report),
        }
    }
}

/// Keeps one kind of warning from filling the log.
#[derive(Default)]
pub(crate) struct LogLimiter(Mutex<Option<Instant>>);

impl LogLimiter {
    /// True at most once per quiet period.
    pub(crate) fn is_due(&self) -> bool {
        let mut last = self.0.lock();
        let due = last.is_none_or(|last| last.elapsed() >= QUIET_PERIOD);
        if due {
            *last = Some(Instant::now());
        }
        due
    }
}
