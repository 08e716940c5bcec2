//! The protocol promises nothing with more than f faulty weight in a committee, and a reshuffle can put more there.
//!
//! So liars are admitted anew for each epoch, for as long as each of their committees stays within f. The others
//! behave until the next.

use std::collections::BTreeSet;

use sherd_directory::Ledger;
use sherd_primitives::{BlsKey, Committee, CommitteeId, Identity, PeerId};

use super::is_quorum;

#[derive(Default)]
pub(super) struct FaultBudget {
    liars: Vec<Identity>,
    distrusted: BTreeSet<PeerId>,
    /// Who may lie in each epoch.
    admitted: BTreeSet<(u64, PeerId)>,
}

impl FaultBudget {
    pub(super) fn add_liar(&mut self, liar: Identity, ledger: &Ledger) {
        if !self.is_liar(&liar) {
            self.liars.push(liar);
            self.distrust(liar);
            self.admit(liar, ledger);
        }
    }

    pub(super) fn distrust(&mut self, identity: Identity) {
        self.distrusted.insert(identity.peer_id);
    }

    /// Admits liars to the epoch that `ledger` begins. They take turns at being first.
    pub(super) fn admit_all(&mut self, ledger: &Ledger) {
        let count = self.liars.len();
        (0..count).for_each(|at| self.admit(self.liars[(at + ledger.epoch() as usize) % count], ledger));
    }

    fn admit(&mut self, liar: Identity, ledger: &Ledger) {
        let admitted = self.liars.iter().filter(|other| self.allows(other, ledger.epoch()));
        let keys: Vec<BlsKey> = admitted.chain([&liar]).map(|liar| liar.key).collect();
        let tolerates = |committee: &Committee| {
            let lying = committee.weigh(keys.iter().filter_map(|key| committee.index_of(key)));
            3 * lying < committee.weight()
        };
        if ledger.committees().all().all(|committee| tolerates(committee)) {
            self.admitted.insert((ledger.epoch(), liar.peer_id));
        }
    }

    /// The shards in which a liar is a quorum alone. Its twin needs no network to certify a rival there.
    pub(super) fn run_by_one_liar(&self, ledger: &Ledger) -> Vec<CommitteeId> {
        let is_run = |shard: &Committee| self.liars.iter().any(|liar| is_quorum(shard, shard.index_of(&liar.key)));
        ledger.committees().shards.iter().filter(|shard| is_run(shard)).map(|shard| shard.id()).collect()
    }

    pub(super) fn is_liar(&self, identity: &Identity) -> bool {
        self.liars.contains(identity)
    }

    pub(super) fn trusts(&self, identity: &Identity) -> bool {
        !self.distrusted.contains(&identity.peer_id)
    }

    pub(super) fn allows(&self, identity: &Identity, epoch: u64) -> bool {
        self.admitted.contains(&(epoch, identity.peer_id))
    }
}
