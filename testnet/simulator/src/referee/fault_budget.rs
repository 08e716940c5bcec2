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
    /// Gone for good. They count against the directory's f, since nothing steps in for a directory.
    departed: Vec<BlsKey>,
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
        // A seat that was won under the first rules with another's peer id stays useless for as long as it lasts.
        let seats = ledger.committees().all().flat_map(|committee| committee.members()).map(|member| member.identity);
        let misnamed = seats.filter(|seat| self.liars.iter().any(|liar| liar.key == seat.key && liar != seat));
        let keys: Vec<_> = misnamed.map(|seat| seat.key).chain(self.lying(ledger)).chain([liar.key]).collect();
        let (committees, faulty) = (ledger.committees(), [&keys[..], &self.departed].concat());
        if tolerates(&committees.directory, &faulty) && committees.shards.iter().all(|shard| tolerates(shard, &keys)) {
            self.admitted.insert((ledger.epoch(), liar.peer_id));
        }
    }

    fn lying(&self, ledger: &Ledger) -> Vec<BlsKey> {
        self.liars.iter().filter(|liar| self.allows(liar, ledger.epoch())).map(|liar| liar.key).collect()
    }

    /// Whether the directory could do without one more member. If so, that member counts as gone.
    pub(super) fn admit_departure(&mut self, identity: Identity, ledger: &Ledger) -> bool {
        let faulty = [&self.lying(ledger)[..], &self.departed, &[identity.key]].concat();
        let is_tolerated = tolerates(&ledger.committees().directory, &faulty);
        if is_tolerated {
            self.departed.push(identity.key);
            self.distrust(identity);
        }
        is_tolerated
    }

    /// The shards whose successors have given liars more than f.
    pub(super) fn overrun(&self, ledger: &Ledger) -> Vec<CommitteeId> {
        let (shards, lying) = (ledger.committees().shards.iter(), self.lying(ledger));
        shards.filter(|shard| !tolerates(shard, &lying)).map(|shard| shard.id()).collect()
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

fn tolerates(committee: &Committee, faulty: &[BlsKey]) -> bool {
    let members = (0..).zip(committee.members()).filter(|(_, member)| faulty.contains(&member.identity.key));
    3 * committee.weigh(members.map(|(at, _)| at)) < committee.weight()
}
