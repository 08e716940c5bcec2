//! Routing what peers send: to a part of the node, into the holding area if it is early, or nowhere.

use sherd_primitives::{CommitteeId, FastMap, Group, PeerId};

use super::Node;
use crate::holding::{Early, Held};
use crate::seat::Arrival;
use crate::{Action, Gossip, Message, Reply, Verdict};

impl Node {
    pub(super) fn on_message(&mut self, peer: PeerId, message: Message) {
        if let Some(early) = self.route(peer, message) {
            self.holding.hold(Held::new(self.fx.now, peer, Early::Message(early)));
        }
    }

    pub(super) fn on_gossip(&mut self, id: u64, peer: PeerId, gossip: Gossip) {
        let verdict = self.check(peer, &gossip);
        self.fx.counters.forgeries += u64::from(verdict == Some(Verdict::Reject));
        self.fx.act(Action::Judge(id, verdict.unwrap_or(Verdict::Ignore)));
        if verdict.is_none() {
            self.holding.hold(Held::new(self.fx.now, peer, Early::Gossip(gossip)));
        }
    }

    pub(super) fn retry_held(&mut self) {
        for held in self.holding.take(self.fx.now) {
            let still_early = held.retry(|peer, item| match item {
                Early::Message(message) => self.route(peer, message).map(Early::Message),
                Early::Gossip(gossip) => self.check_or_blame(peer, &gossip).is_none().then_some(Early::Gossip(gossip)),
            });
            still_early.into_iter().for_each(|held| self.holding.hold(held));
        }
    }

    /// Checks and uses gossip, however it came. `None` means that it is too early to tell.
    fn check(&mut self, peer: PeerId, gossip: &Gossip) -> Option<Verdict> {
        let ledger = &self.chain.ledger;
        let verdict = match gossip {
            Gossip::Block(block) => self.receive_block(peer, block),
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
        let arrival = match message {
            Message::Directory(sender, _)
            | Message::Shard(sender, _)
            | Message::Batch(sender, _)
            | Message::Offer(sender, _) => self.route_to_seat(peer, sender.committee, &message),
            Message::Forward { committee, .. } => self.route_to_seat(peer, committee, &message),
            Message::Claim(ref claim) => {
                self.check_or_blame(peer, &Gossip::Claim(claim.clone())).map_or(Arrival::Early, |_| Arrival::Handled)
            }
            Message::Ahead(committee, height) => {
                self.on_ahead(peer, committee, height);
                Arrival::Handled
            }
            Message::Request(request) => {
                self.server.on_request(&mut self.fx, &self.chain.ledger, &self.chain.tip, peer, request);
                return None;
            }
            Message::Reply(reply) => {
                self.on_reply(peer, reply);
                return None;
            }
        };
        matches!(arrival, Arrival::Early).then_some(message)
    }

    fn route_to_seat(&mut self, peer: PeerId, committee: CommitteeId, message: &Message) -> Arrival {
        let (fx, ledger) = (&mut self.fx, &self.chain.ledger);
        if committee.epoch < ledger.epoch() {
            fx.send([peer], Message::Ahead(ledger.committees().directory.id(), ledger.height() + 1));
            return Arrival::Handled;
        }
        if committee.epoch > ledger.epoch()
            || matches!(message, Message::Forward { base, .. } if *base > ledger.height())
        {
            self.catch_up.fetch.hint(fx, peer);
            return Arrival::Early;
        }
        let (seats, mut cx) = self.seats();
        if let Message::Directory(sender, message) = message {
            let seat = seats.directory(committee);
            return seat.map_or(Arrival::Handled, |seat| seat.receive(&mut cx, peer, *sender, message));
        }
        // Anyone can put this node's peer id in a claim, so honest peers may write to seats that it does not hold.
        let Some(seat) = seats.shard(committee) else { return Arrival::Handled };
        match message {
            Message::Shard(sender, message) => return seat.receive(&mut cx, peer, *sender, message),
            Message::Batch(sender, batch) if sender.is(peer, seat.committee()) => {
                seat.app.on_batch(cx.fx, peer, Some(sender.member), batch.clone());
            }
            Message::Offer(sender, digests) if sender.is(peer, seat.committee()) => {
                seat.app.on_offer(cx.fx, peer, sender.member, digests);
            }
            Message::Forward { batch, .. } => seat.app.on_batch(cx.fx, peer, None, batch.clone()),
            _ => {}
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
                self.seats.shards.iter_mut().for_each(|seat| seat.app.on_fetched(&mut self.fx, peer, &batches));
            }
            Reply::Checkpoint(proof) => self.on_checkpoint(peer, proof),
            Reply::EpochProofs(_) | Reply::Snapshot(_) | Reply::Chunk(..) => self.on_snapshot_reply(peer, reply),
        }
    }
}
