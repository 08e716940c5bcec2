//! O3, O5: following Raft's leader. It takes every transfer and approval, and its presence is what tells an idle chain
//! from a halted one. A member knows it from its seat, and any other node asks the members.

use std::sync::Arc;

use sherd_consensus::{Certified, Height, View};
use sherd_directory::FinalBlock;
use sherd_primitives::{Millis, PeerId};

use super::Node;
use crate::effects::{Leader, Wake};
use crate::{LoggedBlock, Message, Sender, Verdict};

/// How often a node asks the members, and sends again the approvals that it holds.
const WATCH_EVERY: Millis = 500;
/// A leader that has been silent for this long is no longer named.
const LEADER_SHOWN_FOR: Millis = 4 * WATCH_EVERY;

#[derive(Default)]
pub(super) struct LeaderWatch {
    pub(super) ask_at: Millis,
    /// When a leader last showed that this node's chain is the latest.
    pub(super) heard_at: Option<Millis>,
    /// The term whose leadership this member is transferring, because it is about to stop.
    leaving: Option<(u64, View)>,
}

impl Node {
    pub(super) fn watch_leader(&mut self) -> Wake {
        if !self.chain.ledger.consensus().has_log() {
            return None;
        }
        if let Some(leader) = self.seats.raft.as_mut().and_then(|seat| seat.announce_leader(&mut self.fx)) {
            self.watch.heard_at = Some(self.fx.now);
            self.note_leader(leader);
        }
        if self.watch.ask_at <= self.fx.now {
            self.watch.ask_at = self.fx.now + WATCH_EVERY;
            let (fx, ledger) = (&mut self.fx, &self.chain.ledger);
            let directory = &ledger.committees().directory;
            if self.seats.raft.is_none() {
                let members: Vec<_> = directory.peers().filter(|peer| fx.peers.contains(peer)).collect();
                fx.send(members, Message::Watch(directory.id()));
            }
            self.pending.send_approvals(fx, ledger);
        }
        Some(self.watch.ask_at)
    }

    /// A new leader has nothing that was sent to the last.
    fn note_leader(&mut self, leader: Leader) {
        if self.fx.leader.is_none_or(|last| (last.epoch, last.term) < (leader.epoch, leader.term)) {
            tracing::info!(term = leader.term, "the leader is {}", leader.peer);
            self.fx.leader = Some(leader);
            self.entry.reshard(&self.chain.ledger);
            self.pending.send_approvals(&mut self.fx, &self.chain.ledger);
        }
    }

    /// Takes a member's word that it leads, and works on the block at `height`.
    pub(super) fn on_leading(&mut self, peer: PeerId, sender: Sender, term: View, height: Height) {
        if !sender.is(peer, &self.chain.ledger.committees().directory) {
            return;
        }
        self.note_leader(Leader { epoch: sender.committee.epoch, term, peer });
        if height > self.chain.ledger.height() + 1 {
            self.catch_up.fetch.prefer(&self.fx, peer);
        } else {
            self.watch.heard_at = Some(self.fx.now);
            self.confirm_membership();
        }
    }

    /// Takes a block that the leader sent whole, and from then on treats it like one that came by gossip.
    pub(super) fn on_committed(&mut self, peer: PeerId, sender: Sender, committed: &Certified<LoggedBlock>) {
        let (ledger, Certified { block: logged, certificate }) = (self.chain.ledger.clone(), committed);
        if !sender.is(peer, &ledger.committees().directory) || logged.block.header.height <= ledger.height() {
            return;
        }
        let block = Arc::new(Certified { block: FinalBlock::clone(&logged.block), certificate: certificate.clone() });
        let microblock = logged.microblock.clone().map(|microblock| ledger.verify_named(microblock, None)).transpose();
        match (self.receive_block(peer, &block, &[], &logged.changes), microblock) {
            (Some(Verdict::Reject), _) | (_, Err(_)) => self.fx.penalize(peer, "sent a forged final block"),
            (Some(Verdict::Accept), Ok(Some(microblock))) if block.block.body.microblocks == [microblock.id()] => {
                logged.store_batches(&mut self.fx);
                self.microblocks.insert(&mut self.fx, &ledger, microblock);
            }
            _ => {}
        }
    }

    pub(super) fn leave(&mut self) {
        let is_transferring_leadership =
            self.seats.raft.as_mut().is_some_and(|seat| seat.transfer_leadership(&self.fx));
        self.watch.leaving =
            self.fx.leader.filter(|_| is_transferring_leadership).map(|leader| (leader.epoch, leader.term));
    }

    /// Whether, after [`Event::Leave`](crate::Event::Leave), another member has yet to take over from this one, and can.
    pub fn is_transferring_leadership(&self) -> bool {
        self.fx.leader.is_some_and(|leader| self.watch.leaving == Some((leader.epoch, leader.term)))
            && self.seats.raft.as_ref().is_some_and(|seat| seat.reaches_quorum(&self.fx))
    }

    pub(super) fn live_leader(&self) -> Option<PeerId> {
        self.fx.leader.filter(|_| self.fx.now - self.alive_at() < LEADER_SHOWN_FOR).map(|leader| leader.peer)
    }

    /// When the network last showed that it can make blocks, or this node started.
    pub(super) fn alive_at(&self) -> Millis {
        self.chain.applied_at.max(self.watch.heard_at.unwrap_or(0))
    }
}
