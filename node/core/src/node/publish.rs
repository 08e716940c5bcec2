//! What a leader does with a block that it has certified, so that every node gets it.

use std::sync::Arc;

use sherd_consensus::Certified;
use sherd_directory::{FinalBlock, Transition};
use sherd_shard::VerifiedMicroblock;

use super::Node;
use crate::{Action, Gossip, Message};

impl Node {
    /// F8: a small one goes only to the members of the directory that have no seat in its shard.
    pub(super) fn publish_microblock(&mut self, microblock: &VerifiedMicroblock) {
        let (ledger, committees) = (&self.chain.ledger, self.chain.ledger.committees());
        match committees.get(microblock.header.committee()) {
            Some(shard) if ledger.is_small(microblock) => {
                let members = committees.directory.members().iter().map(|member| member.identity);
                let outsiders = members.filter(|it| shard.index_of(&it.key).is_none()).map(|it| it.peer_id);
                self.fx.send(outsiders, Message::Microblock(microblock.shared()));
            }
            _ => self.fx.act(Action::Publish(Gossip::Microblock(microblock.shared()))),
        }
    }

    /// The small microblocks that it has no room for are published before it.
    pub(super) fn publish_block(&mut self, transition: &Transition, block: &Arc<Certified<FinalBlock>>) {
        let (body, merged) = (&block.block.body, &transition.microblocks);
        for left in merged.iter().filter(|it| body.certificate_of(&it.id()).is_none() && self.chain.ledger.is_small(it))
        {
            self.fx.act(Action::Publish(Gossip::Microblock(left.shared())));
        }
        let changes = transition.carried_changes();
        self.fx.act(Action::Publish(Gossip::Block(block.clone(), body.carried_of(merged), changes)));
    }
}
