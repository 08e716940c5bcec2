//! V1, V3: which microblocks the directory must vouch for, and whose turn that is.

use std::fmt;

use serde::{Deserialize, Serialize};
use sherd_consensus::Height;
use sherd_primitives::MemberIndex;
use sherd_shard::{MicroHeader, VerifiedMicroblock};

use crate::{Ledger, Shares, Statement};

/// Who must have checked a microblock's signatures before it is merged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EndorsementPolicy {
    /// Its shard, and more than f weight of the directory.
    #[default]
    Directory,
    /// Its shard alone, whose quorum can then empty any account in its range.
    Shard,
}

impl fmt::Display for EndorsementPolicy {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl std::str::FromStr for EndorsementPolicy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let named = |policy: &Self| text.trim().eq_ignore_ascii_case(&policy.to_string());
        [Self::Directory, Self::Shard].into_iter().find(named).ok_or("expected `directory` or `shard`")
    }
}

impl Ledger {
    /// The policy that the next block is under.
    pub fn endorsement_policy(&self) -> EndorsementPolicy {
        if self.rules().has_endorsement() { self.settings().endorsement } else { EndorsementPolicy::Shard }
    }

    /// Whether a microblock may be merged only once it is endorsed.
    ///
    /// An empty one debits nobody. Where the directory serves the range, more than f of its weight has checked each
    /// signature (S9).
    pub fn needs_endorsement(&self, header: &MicroHeader) -> bool {
        self.endorsement_policy() == EndorsementPolicy::Directory
            && !header.selections.is_empty()
            && !self.epoch_state().directory_serves(header.shard)
    }

    /// Whether one of these directory members at least is honest.
    pub(crate) fn are_enough_endorsers(&self, members: impl IntoIterator<Item = MemberIndex>) -> bool {
        let directory = &self.committees().directory;
        directory.weigh(members) > directory.tolerance()
    }

    /// Whether `microblock` could be merged with `shares`, if they prove real.
    pub fn is_endorsed(&self, microblock: &VerifiedMicroblock, shares: &Shares) -> bool {
        !self.needs_endorsement(&microblock.header)
            || self.are_enough_endorsers(shares.signers(&Statement::Endorses(microblock.id())))
    }

    /// The directory, in groups of just over f weight. The first endorses this microblock, and each next one steps in if
    /// those before are slow. Members that seem to be down come last.
    ///
    /// Each microblock's first group begins where the last one's ended, so all seats share the work evenly.
    pub fn endorsers(&self, shard: u16, height: Height, is_up: impl Fn(MemberIndex) -> bool) -> Vec<Vec<MemberIndex>> {
        let (directory, schedule) = (&self.committees().directory, &self.epoch_state().directory);
        let seat = (height % directory.weight() + u64::from(shard)) * (directory.tolerance() + 1) % directory.weight();
        let mut order: Vec<_> = directory.indices().collect();
        let first = directory.holder_of(&order, seat);
        order.rotate_left(first);
        order.sort_by_key(|&member| schedule.is_benched(member) || !is_up(member));
        let (mut groups, mut weight) = (Vec::<Vec<_>>::new(), u64::MAX);
        for member in order {
            if weight > directory.tolerance() {
                groups.push(Vec::new());
                weight = 0;
            }
            weight += directory.weigh([member]);
            groups.last_mut().expect("a group was begun").push(member);
        }
        groups
    }
}
