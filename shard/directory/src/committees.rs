//! The committees that check an epoch's signatures. They follow from its state, so they are never stored or sent.

use std::sync::Arc;

use sherd_primitives::{Committee, CommitteeId, Crypto, Group, Hash, RulesVersion};

use crate::EpochState;

/// The committees of one epoch and term, ready to check signatures.
pub struct Committees {
    /// Certifies final blocks.
    pub directory: Arc<Committee>,
    /// Certify microblocks. There is at least one.
    pub shards: Vec<Arc<Committee>>,
}

impl Committees {
    /// Seats those that serve in `state`. `domain` is what all their signatures cover.
    pub fn new(domain: Hash, rules: RulesVersion, state: &EpochState, crypto: &Arc<dyn Crypto>) -> Self {
        let seat = |group, members| {
            let id = CommitteeId { epoch: state.epoch(), group, term: state.term(group).map_or(0, |term| term.number) };
            Arc::new(Committee::new(domain, rules, id, members, crypto.clone()))
        };
        let shards = (0..state.shards.len() as u16).map(|shard| seat(Group::Shard(shard), state.shard_members(shard)));
        Self { shards: shards.collect(), directory: seat(Group::Directory, state.roster.directory_members()) }
    }

    /// The directory, then the shards.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Committee>> {
        std::iter::once(&self.directory).chain(&self.shards)
    }

    /// Whether the committee with this id serves now.
    pub fn serves(&self, id: CommitteeId) -> bool {
        self.get(id).is_some()
    }

    /// The committee with this id, if it serves now.
    pub fn get(&self, id: CommitteeId) -> Option<&Arc<Committee>> {
        self.all().find(|committee| committee.id() == id)
    }
}
