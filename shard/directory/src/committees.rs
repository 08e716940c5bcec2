//! The committees that check an epoch's signatures. They follow from its roster, so they are never stored or sent.

use std::sync::Arc;

use sherd_primitives::{Committee, CommitteeId, Crypto, Group, Hash, RulesVersion};

use crate::Roster;

/// The committees of one roster, ready to check signatures.
pub struct Committees {
    /// Certifies final blocks.
    pub directory: Arc<Committee>,
    /// Certify microblocks. There is at least one.
    pub shards: Vec<Arc<Committee>>,
}

impl Committees {
    /// Seats a roster.
    pub fn new(domain: Hash, rules: RulesVersion, roster: &Roster, crypto: &Arc<dyn Crypto>) -> Self {
        let seat = |group, members| {
            Arc::new(Committee::new(domain, rules, CommitteeId { epoch: roster.epoch, group }, members, crypto.clone()))
        };
        let shards =
            (0..).zip(roster.serving_shards()).map(|(index, members)| seat(Group::Shard(index), members)).collect();
        Self { directory: seat(Group::Directory, roster.directory_members()), shards }
    }

    /// The directory, then the shards.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Committee>> {
        std::iter::once(&self.directory).chain(&self.shards)
    }

    /// The committee with this id, if it is of this epoch.
    pub fn get(&self, id: CommitteeId) -> Option<&Arc<Committee>> {
        self.all().find(|committee| committee.id() == id)
    }
}
