//! The one way in which a request is repeated: ask the peer that seems to have it, then each other peer in turn, with a
//! timeout that doubles.

use sherd_primitives::{Millis, PeerId};

use crate::effects::Effects;

/// How long something that is probably on its way gets before it is asked for.
pub(crate) const GRACE: Millis = 100;
/// The first timeout for a reply that a vote may be waiting for.
const URGENT_TIMEOUT: Millis = 300;
const MAX_DOUBLINGS: u32 = 3;

pub(crate) struct Fetch {
    timeout: Millis,
    due: Option<Millis>,
    hinted: Option<PeerId>,
    /// Requests since the last progress.
    attempts: u32,
    turn: usize,
    last_asked: Option<PeerId>,
    followed_hint: bool,
}

impl Default for Fetch {
    fn default() -> Self {
        Self::with_timeout(URGENT_TIMEOUT)
    }
}

impl Fetch {
    pub(crate) fn with_timeout(timeout: Millis) -> Self {
        Self { timeout, due: None, hinted: None, attempts: 0, turn: 0, last_asked: None, followed_hint: false }
    }

    /// Asks at `time` at the latest. Once asking has begun, hints are ignored, or a liar could draw every request.
    pub(crate) fn want(&mut self, time: Millis, peer: Option<PeerId>) {
        if self.attempts == 0 && self.due.is_none_or(|due| time < due) {
            (self.due, self.hinted) = (Some(time), peer);
        }
    }

    /// Like [`Fetch::want`], for a peer that only claims to have it. Such peers get every other request at most.
    pub(crate) fn hint(&mut self, fx: &Effects, peer: PeerId) {
        self.want(fx.now + GRACE, Some(peer).filter(|peer| *peer != fx.me && !self.followed_hint));
    }

    /// Like [`Fetch::hint`], for a peer whose word counts. It need not wait until strangers have failed to answer.
    pub(crate) fn prefer(&mut self, fx: &Effects, peer: PeerId) {
        if self.attempts > 0 && self.last_asked != Some(peer) {
            self.clear();
        }
        self.want(fx.now + GRACE, Some(peer).filter(|peer| *peer != fx.me));
    }

    /// Starts over, and asks at once.
    pub(crate) fn restart(&mut self, now: Millis, peer: Option<PeerId>) {
        self.clear();
        self.want(now, peer);
    }

    /// Moves on to the next peer shortly, because the last one answered that it cannot help.
    pub(crate) fn skip(&mut self, now: Millis) {
        self.due = self.due.map(|due| due.min(now + GRACE));
    }

    /// Notes that `peer` has answered in time and has nothing more. That is no reason to give the next one longer.
    pub(crate) fn note_empty_answer(&mut self, peer: PeerId) {
        if self.last_asked == Some(peer) {
            self.attempts = self.attempts.min(1);
        }
    }

    /// Stops asking.
    pub(crate) fn clear(&mut self) {
        (self.due, self.hinted, self.attempts) = (None, None, 0);
    }

    pub(crate) fn attempts(&self) -> u32 {
        self.attempts
    }

    /// Whom the latest request went to.
    pub(crate) fn last_asked(&self) -> Option<PeerId> {
        self.last_asked
    }

    /// When [`Fetch::poll`] next names a peer.
    pub(crate) fn due(&self) -> Option<Millis> {
        self.due
    }

    pub(crate) fn is_due(&self, now: Millis) -> bool {
        self.due.is_some_and(|due| due <= now)
    }

    /// Whom to ask now, if it is time. `candidates` lists who may have it.
    pub(crate) fn poll(&mut self, fx: &Effects, candidates: impl FnOnce(&Effects) -> Vec<PeerId>) -> Option<PeerId> {
        if !self.is_due(fx.now) {
            return None;
        }
        self.followed_hint = self.hinted.is_some();
        let peer = self.hinted.take().or_else(|| {
            let candidates = candidates(fx);
            self.turn += 1;
            // Nodes start at different places, so that they do not all ask the same peer.
            candidates.get((self.turn + usize::from(fx.me.0[0])).checked_rem(candidates.len())?).copied()
        });
        self.due = Some(fx.now + (self.timeout << self.attempts.min(MAX_DOUBLINGS)));
        self.last_asked = peer;
        self.attempts += u32::from(peer.is_some());
        peer
    }
}

/// Every connected peer.
pub(crate) fn anyone(fx: &Effects) -> Vec<PeerId> {
    fx.peers.iter().copied().collect()
}
