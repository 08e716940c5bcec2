//! Asking for something until it comes: first the peer that seems to have it, then each other peer in turn.

use sherd_primitives::{Millis, PeerId};

use crate::effects::Effects;

/// How long something that is probably on its way gets before it is asked for.
pub(crate) const GRACE: Millis = 100;
const FIRST_RETRY: Millis = 300;
const MAX_DOUBLINGS: u32 = 3;

#[derive(Default)]
pub(crate) struct Fetch {
    due: Option<Millis>,
    hinted: Option<PeerId>,
    /// Requests since the last progress.
    attempts: u32,
    turn: usize,
    last_asked: Option<PeerId>,
    followed_hint: bool,
}

impl Fetch {
    /// Asks at `time` at the latest. Once asking has begun, hints are ignored, or a liar could draw every request.
    pub(crate) fn want(&mut self, time: Millis, peer: Option<PeerId>) {
        if self.attempts == 0 && self.due.is_none_or(|due| time < due) {
            (self.due, self.hinted) = (Some(time), peer);
        }
    }

    /// Like [`Fetch::want`], for a peer that only claims to have it. Such peers get every other request at most.
    pub(crate) fn hint(&mut self, now: Millis, peer: PeerId) {
        self.want(now + GRACE, Some(peer).filter(|_| !self.followed_hint));
    }

    /// Moves on to the next peer at once, because the last one answered that it cannot help.
    pub(crate) fn skip(&mut self, now: Millis) {
        self.due = self.due.map(|due| due.min(now + GRACE));
    }

    /// Stops asking.
    pub(crate) fn clear(&mut self) {
        (self.due, self.hinted, self.attempts) = (None, None, 0);
    }

    pub(crate) fn attempts(&self) -> u32 {
        self.attempts
    }

    /// Whether the latest request went to `peer`.
    pub(crate) fn asked(&self, peer: &PeerId) -> bool {
        self.last_asked == Some(*peer)
    }

    /// Whom to ask now, if it is time. `candidates` lists who may have it.
    pub(crate) fn poll(
        &mut self,
        fx: &mut Effects,
        candidates: impl FnOnce(&Effects) -> Vec<PeerId>,
    ) -> Option<PeerId> {
        if !fx.reached(self.due?) {
            return None;
        }
        self.followed_hint = self.hinted.is_some();
        let peer = self.hinted.take().or_else(|| {
            let candidates = candidates(fx);
            self.turn += 1;
            // Nodes start at different places, so that they do not all ask the same peer.
            candidates.get((self.turn + usize::from(fx.me.0[0])).checked_rem(candidates.len())?).copied()
        });
        let retry_at = fx.now + (FIRST_RETRY << self.attempts.min(MAX_DOUBLINGS));
        self.due = Some(retry_at);
        fx.reached(retry_at);
        self.last_asked = peer;
        self.attempts += u32::from(peer.is_some());
        peer
    }
}

/// Every connected peer.
pub(crate) fn anyone(fx: &Effects) -> Vec<PeerId> {
    fx.peers.iter().copied().collect()
}
