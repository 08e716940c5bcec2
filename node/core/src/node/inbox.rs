//! Routing what peers send: to a part of the node, into the holding area if it is early, or nowhere.

use sherd_primitives::{CommitteeId, FastMap, Group, PeerId};

use super::Node;
use crate::holding::{Early, Held};
use crate::seat::Arrival;
use crate::{Action, Gossip, Message, Reply, Verdict};

/// How many final blocks ahead of this node a forward may be, and still wait for them.
const MAX_FORWARD_LEAD: u64 = 8;

impl Node {
    pub(super) fn on_message(&mut self, peer: PeerId, message: Message) {
        if let Some(early) = self.route(peer, message) {
            self.holding.hold(&self.fx, Held::new(self.fx.now, peer, Early::Message(early)));
        }
    }

    pub(super) fn on_gossip(&mut self, id: u64, peer: PeerId, gossip: Gossip) {
        let verdict = self.check(peer, &gossip);
        self.fx.counters.forgeries += u64::from(verdict == Some(Verdict::Reject));
        self.fx.act(Action::Judge(id, verdict.unwrap_or(Verdict::Ignore)));
        if verdict.is_none() {
            self.holding.hold(&self.fx, Held::new(self.fx.now, peer, Early::Gossip(gossip)));
        }
    }

    pub(super) fn retry_held(&mut self) {
        for held in self.holding.take(self.fx.now) {
            let still_early = held.retry(|peer, item| match item {
                Early::Message(message) => self.route(peer, message).map(Early::Message),
                Early::Gossip(gossip) => self.check_or_blame(peer, &gossip).is_none().then_some(Early::Gossip(gossip)),
            });
            still_early.into_iter().for_each(|held| self.holding.hold(&self.fx, held));
        }
    }

    /// Checks and uses gossip, however it came. `None` means that it is too early to tell.
    fn check(&mut self, peer: PeerId, gossip: &Gossip) -> Option<Verdict> {
        let ledger = &self.chain.ledger;
        let verdict = match gossip {
            Gossip::Block(block, carried, changes) => self.receive_block(peer, block, carried, changes),
            Gossip::Microblock(microblock) => self.microblocks.receive(&mut self.fx, ledger, peer, microblock),
            Gossip::Claim(claim) => self.pending.receive_claim(ledger, claim),
            Gossip::Evidence(evidence) => Some(self.pending.receive_evidence(ledger, evidence)),
        };
        if verdict.is_none() {
            self.catch_up.fetch.hint(&self.fx, peer);
        }
        verdict
    }

    /// The same for what has no verdict to carry the blame.
    fn check_or_blame(&mut self, peer: PeerId, gossip: &Gossip) -> Option<Verdict> {
        self.check(peer, gossip).inspect(|&verdict| {
            if verdict == Verdict::Reject {
                self.fx.penalize(peer, "passed on a forgery");
            }
        })
    }

    /// Gives the message back if it is early.
    fn route(&mut self, peer: PeerId, message: Message) -> Option<Message> {
        if let Some(committee) = message.committee() {
            return matches!(self.route_to_seat(peer, committee, &message), Arrival::Early).then_some(message);
        }
        match message {
            Message::Claim(ref claim) => {
                return self.check_or_blame(peer, &Gossip::Claim(claim.clone())).is_none().then_some(message);
            }
            Message::Microblock(ref microblock) => {
                return self.check_or_blame(peer, &Gossip::Microblock(microblock.clone())).is_none().then_some(message);
            }
            Message::Accused(seat, key, accused_at) => self.on_accused(peer, seat, key, accused_at),
            Message::Approval(approval) => {
                if self.pending.receive_approval(&self.chain.ledger, &approval) == Verdict::Reject {
                    self.fx.penalize(peer, "passed on a forged approval");
                }
            }
            Message::Ahead(committee, height) => self.on_ahead(peer, committee, height),
            Message::Request(request) => {
                self.server.on_request(&mut self.fx, &self.chain.ledger, &self.chain.tip, peer, request);
            }
            Message::Reply(reply) => self.on_reply(peer, reply),
            _ => unreachable!("every other message is for a committee"),
        }
        None
    }

    fn route_to_seat(&mut self, peer: PeerId, committee: CommitteeId, message: &Message) -> Arrival {
        let (fx, ledger) = (&mut self.fx, &self.chain.ledger);
        let (epoch, term) = (ledger.epoch(), ledger.epoch_state().term(committee.group).map_or(0, |term| term.number));
        if (committee.epoch, committee.term) < (epoch, term) {
            fx.send([peer], Message::Ahead(ledger.committees().directory.id(), ledger.height() + 1));
            return Arrival::Handled;
        }
        if (committee.epoch, committee.term) > (epoch, term) {
            self.catch_up.fetch.hint(fx, peer);
            return if committee.epoch <= epoch + 1 { Arrival::Early } else { Arrival::Handled };
        }
        // The credits that fund these transfers may be in a block that is on its way. If they cannot wait, they are tried now.
        if let Message::Forward { base, batch, .. } = message
            && *base > ledger.height()
        {
            self.catch_up.fetch.hint(fx, peer);
            if *base <= ledger.height() + MAX_FORWARD_LEAD && self.holding.room(fx, &peer) > 2 * batch.0.len() {
                return Arrival::Early;
            }
        }
        let (seats, mut cx) = self.seats();
        if let Some(seat) = &mut seats.raft {
            return seat.on_message(&mut cx, peer, message);
        }
        match message {
            // Elsewhere no one member's word counts.
            Message::Leading(..) | Message::Committed(..) if !cx.ledger.consensus().has_log() => {}
            Message::Leading(sender, term, height) => self.on_leading(peer, *sender, *term, *height),
            Message::Committed(sender, committed) => self.on_committed(peer, *sender, committed),
            Message::Directory(sender, message) => {
                return seats
                    .directory(committee)
                    .map_or(Arrival::Handled, |seat| seat.receive(&mut cx, peer, *sender, message));
            }
            Message::Proposing(sender, _)
            | Message::Proposed(sender, _)
            | Message::Body(sender, _)
            | Message::Attest(sender, ..) => {
                seats.directory.iter_mut().for_each(|seat| seat.app.on_message(&mut cx, peer, *sender, message));
            }
            Message::Overdue(_) => {
                seats.directory.iter_mut().for_each(|seat| seat.app.on_overdue(cx.ledger, committee))
            }
            _ => match (message, seats.shard(committee)) {
                (Message::Shard(sender, message), Some(seat)) => return seat.receive(&mut cx, peer, *sender, message),
                (Message::Batch(sender, batch), Some(seat)) if sender.is(peer, seat.committee()) => {
                    seat.app.on_batch(cx.fx, peer, Some(sender.member), batch.clone());
                }
                (Message::Offer(sender, digests), Some(seat)) if sender.is(peer, seat.committee()) => {
                    seat.app.on_offer(cx.fx, peer, sender.member, digests);
                }
                (Message::Vouch(sender, digests), Some(seat)) if sender.is(peer, seat.committee()) => {
                    seat.app.on_vouch(sender.member, digests);
                }
                (Message::Forward { batch, .. }, Some(seat)) => seat.app.on_batch(cx.fx, peer, None, batch.clone()),
                // Under the first rules a claim could name any peer id, so honest peers may write to a seat that is not here.
                _ => {}
            },
        }
        Arrival::Handled
    }

    fn on_ahead(&mut self, peer: PeerId, committee: CommitteeId, height: u64) {
        let ledger = &self.chain.ledger;
        match committee.group {
            Group::Shard(shard)
                if committee.epoch == ledger.epoch() && height > self.microblocks.next_height(ledger, shard) =>
            {
                self.microblocks.want(&self.fx, shard, peer);
            }
            Group::Directory if height > ledger.height() + 1 => self.catch_up.fetch.hint(&self.fx, peer),
            _ if committee.epoch > ledger.epoch() => self.catch_up.fetch.hint(&self.fx, peer),
            _ => {}
        }
    }

    fn on_reply(&mut self, peer: PeerId, reply: Reply) {
        match reply {
            _ if !self.fx.expects_reply(&peer) => {}
            _ if !reply.is_bounded() => self.fx.penalize(peer, "sent an oversized reply"),
            Reply::Blocks { first, tip, blocks } => self.on_blocks(peer, first, tip, blocks),
            Reply::Microblocks(microblocks) => {
                for microblock in microblocks {
                    if self.check_or_blame(peer, &Gossip::Microblock(microblock)) == Some(Verdict::Reject) {
                        break;
                    }
                }
            }
            Reply::Batches(batches) => {
                let batches: FastMap<_, _> = batches.into_iter().map(|batch| (batch.digest(), batch)).collect();
                self.indexer.on_batches(&mut self.fx, peer, &batches);
                self.seats.directory.iter_mut().for_each(|seat| seat.app.on_fetched(self.fx.now, peer, &batches));
                self.seats.shards.iter_mut().for_each(|seat| seat.app.on_fetched(&mut self.fx, peer, &batches));
            }
            // Only `sherd recover` asks for that.
            Reply::Prepared(_) => {}
            Reply::Checkpoint(proof) => self.on_checkpoint(peer, proof),
            Reply::EpochProofs(_) | Reply::Snapshot(_) | Reply::Chunk(..) => self.on_snapshot_reply(peer, reply),
        }
    }
}
