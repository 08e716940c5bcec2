//! F7: a node that was given a checkpoint follows no chain without it, and stops sooner than apply one.

use sherd_directory::{EpochProof, Ledger, TrustAnchor};
use sherd_primitives::{Hash, PeerId};

use crate::Node;

pub(super) enum Checkpoint {
    /// Only its hash is known, so no block can be trusted yet.
    Unseen(Hash),
    /// The chain has yet to reach it.
    Ahead(Hash, TrustAnchor),
}

impl Node {
    pub(in crate::node) fn on_checkpoint(&mut self, peer: PeerId, proof: Option<Box<EpochProof>>) {
        let Some(Checkpoint::Unseen(hash)) = self.catch_up.checkpoint else { return };
        let Some(proof) = proof else { return self.catch_up.fetch.skip(self.fx.now) };
        let mut trust = TrustAnchor::of(&self.chain.ledger);
        if trust.jump(hash, &proof).is_err() {
            return self.fx.penalize(peer, "sent a forged checkpoint");
        }
        let (height, head) = (trust.height(), &self.chain.head);
        if height <= head.height {
            let why = if height >= head.first_height {
                "is not on the stored chain; sync into a new data directory"
            } else {
                "is older than the stored chain; use a more recent one"
            };
            return self.fx.stop(format_args!("the checkpoint {hash} at height {height} {why}"));
        }
        self.catch_up.checkpoint = Some(Checkpoint::Ahead(hash, trust));
        self.catch_up.fetch.restart(self.fx.now, Some(peer));
    }

    /// Stops the node if `next` is at the checkpoint's height and is another block.
    pub(in crate::node) fn passes_checkpoint(&mut self, next: &Ledger) -> bool {
        let hash = match &self.catch_up.checkpoint {
            Some(Checkpoint::Ahead(hash, trust)) if trust.height() == next.height() => *hash,
            Some(Checkpoint::Unseen(hash)) if *hash == next.hash() => *hash,
            _ => return true,
        };
        if hash == next.hash() {
            (self.chain.head.checkpoint, self.catch_up.checkpoint) = (Some(hash), None);
        } else {
            self.fx.stop(format_args!(
                "peers served a chain without the checkpoint {hash}; sync into a new data directory from other peers"
            ));
        }
        hash == next.hash()
    }
}
