//! U2: the rules version rises at a hand-over, once a quorum of the directory has signalled that it knows the next.
//!
//! A proposer signals in its block, and a miner in its claim.

use serde::{Deserialize, Serialize};
use sherd_primitives::{BlsKey, Committee, Member, RulesVersion};

/// The keys whose latest signal is above the epoch's rules, sorted.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signals(Vec<(BlsKey, RulesVersion)>);

impl Signals {
    /// Notes the latest signal of a key, which may be lower than its last.
    pub(crate) fn record(&mut self, key: BlsKey, signal: RulesVersion, current: RulesVersion) {
        match (self.0.binary_search_by_key(&key, |entry| entry.0), signal > current) {
            (Ok(at), true) => self.0[at].1 = signal,
            (Ok(at), false) => drop(self.0.remove(at)),
            (Err(at), true) => self.0.insert(at, (key, signal)),
            (Err(_), false) => {}
        }
    }

    /// The latest version that `key` has signalled, if that is above the epoch's.
    pub fn of(&self, key: &BlsKey) -> Option<RulesVersion> {
        self.0.binary_search_by_key(key, |entry| entry.0).ok().map(|at| self.0[at].1)
    }

    /// The highest version that a quorum of `members` has signalled, if that is above the epoch's.
    fn of_quorum(&self, members: &[Member]) -> Option<RulesVersion> {
        let weight: u64 = members.iter().map(|member| u64::from(member.seats)).sum();
        let mut signalled: Vec<_> =
            members.iter().filter_map(|member| Some((self.of(&member.identity.key)?, member.seats))).collect();
        signalled.sort_unstable_by(|a, b| b.cmp(a));
        let mut seats = 0;
        signalled.into_iter().find_map(|(version, more)| {
            seats += u64::from(more);
            (seats >= weight - Committee::tolerance_of(weight)).then_some(version)
        })
    }

    /// The rules of the epoch that `incoming` serves. `proposed` is the signal in the hand-over block.
    ///
    /// The outgoing directory needs a quorum too. Its members that lack the new rules stop when they see the hand-over
    /// certified, and the rest may have to decide it again without them.
    pub(crate) fn hand_over(
        &mut self,
        current: RulesVersion,
        proposed: RulesVersion,
        [outgoing, incoming]: [&[Member]; 2],
    ) -> RulesVersion {
        let next = if current.counts_signals() {
            self.of_quorum(outgoing).min(self.of_quorum(incoming)).unwrap_or(current)
        } else {
            proposed.clamp(current, RulesVersion::V2)
        };
        self.0.retain(|(key, signal)| *signal > next && incoming.iter().any(|member| member.identity.key == *key));
        next
    }
}
