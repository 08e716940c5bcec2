//! When a node jumps to a snapshot, and what follows once it has one. [`FastSync`] finds and proves it.

use sherd_consensus::Height;
use sherd_directory::{Chunk, TrustAnchor};
use sherd_primitives::{Millis, PeerId};

use super::{Checkpoint, SYNCING_FOR};
use crate::effects::Wake;
use crate::sync::{CheckChunk, FastSync, Progress};
use crate::{Node, Reply, Write};

/// A node this far behind prefers a snapshot. A new one has no state to lose, and prefers it sooner.
const SNAPSHOT_GAP: Height = 1_024;
const NEW_NODE_SNAPSHOT_GAP: Height = 32;
/// A snapshot must gain this many blocks, so that a false claim cannot make a healthy node download one.
const MIN_SNAPSHOT_GAIN: Height = 8;
/// How long after a failed snapshot the node sticks to blocks.
const SNAPSHOT_COOLDOWN: Millis = 5_000;
/// How long a lookup looks for pruned blocks at least. After a start, another lookup may not be its peer yet.
const LOOKUP_SEARCH: Millis = 5_000;

impl Node {
    /// Decides, from what a peer says it has, whether to try for a snapshot.
    pub(super) fn start_fast_sync(&mut self, peer: PeerId, first: Height, tip: Height) -> bool {
        let (fx, catch_up, ledger) = (&self.fx, &mut self.catch_up, &self.chain.ledger);
        if catch_up.fast.is_some() || catch_up.fetch.last_asked() != Some(peer) {
            return false;
        }
        let height = ledger.height();
        let gone = first > height + 1;
        if gone || (tip <= height && catch_up.refusals > 0) {
            if catch_up.refusals == 0 {
                catch_up.refused_since = fx.now;
            }
            catch_up.refusals += 1;
            catch_up.fetch.skip(fx.now);
        }
        let wanted = if self.chain.head.lookup {
            // A lookup wants every block, and settles for less only after asking every peer twice. It cannot wait for
            // all to say that they pruned it: some never answer, and some are as far behind.
            gone && catch_up.refusals > 2 * fx.peers.len() + 4 && fx.now >= catch_up.refused_since + LOOKUP_SEARCH
        } else {
            gone || tip.saturating_sub(height) > if height == 0 { NEW_NODE_SNAPSHOT_GAP } else { SNAPSHOT_GAP }
        };
        if wanted && fx.now >= catch_up.fast_allowed_at {
            let trust = match &catch_up.checkpoint {
                Some(Checkpoint::Ahead(_, trust)) => trust.clone(),
                _ => TrustAnchor::of(ledger),
            };
            // Never the checkpoint itself, whose certificate nobody may be known to check.
            // A chain without idle blocks may never get that far past those that every peer has pruned.
            let is_stranded = !ledger.consensus().has_idle_blocks() && catch_up.refusals > fx.peers.len();
            let gain = if is_stranded { 1 } else { MIN_SNAPSHOT_GAIN };
            let at_least = (trust.height() + 1).max(height + gain);
            catch_up.fast = Some(FastSync::start(fx, trust, at_least, Some(peer)));
        }
        catch_up.fast.is_some()
    }

    pub(super) fn advance_fast_sync(&mut self) -> Wake {
        let rules = self.catch_up.fast.as_ref()?.rules();
        if self.knows(rules)
            && let Progress::Going(wake) = self.catch_up.fast.as_mut()?.advance(&mut self.fx)
        {
            return wake;
        }
        (self.catch_up.fast, self.catch_up.fast_allowed_at) = (None, self.fx.now + SNAPSHOT_COOLDOWN);
        None
    }

    pub(in crate::node) fn on_snapshot_reply(&mut self, peer: PeerId, reply: Reply) {
        if let Some(fast) = &mut self.catch_up.fast {
            fast.on_reply(&mut self.fx, peer, reply);
        }
    }

    pub(in crate::node) fn on_chunk_checked(&mut self, job: &CheckChunk, found: Option<(Chunk, Write)>) {
        let done = self.catch_up.fast.as_mut().and_then(|fast| fast.on_checked(&mut self.fx, job, found));
        let Some((offer, state)) = done else { return };
        self.catch_up.fast = None;
        if offer.block.block.header.height <= self.chain.ledger.height() {
            return;
        }
        if let Some(Checkpoint::Ahead(hash, _)) = self.catch_up.checkpoint.take() {
            self.chain.head.checkpoint = Some(hash);
        }
        self.install(&offer, state);
        self.catch_up.behind_until = self.fx.now + SYNCING_FOR;
        self.catch_up.fetch.restart(self.fx.now, job.peer());
    }
}
