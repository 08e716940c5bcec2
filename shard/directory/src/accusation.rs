//! R2, R4: seats that seem to have stopped are accused, and those that do not answer are found absent.
//!
//! A liar can leave answers out of its blocks, and push chain time on. So a verdict waits for *witnesses*: proposers
//! with more than f weight, each of which says that it waited for answers by its own clock. One of them is honest, and
//! recorded every answer that it had.

use serde::{Deserialize, Serialize};
use sherd_consensus::{Height, LeaderSchedule, Origin};
use sherd_primitives::{Bitmap, BlsKey, Committee, CommitteeId, FastSet, Group, MemberIndex, Millis};

use crate::epoch::ENOUGH_LEADERS;
use crate::{Committees, EpochState, FinalBody, Ledger, Seated, Statement, Term, Timing};

/// An accusation against some of one committee's members.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accusation {
    /// The block that made it.
    pub height: Height,
    /// The accused that have yet to answer.
    pub unanswered: Bitmap,
    /// The directory's members that have since proposed a block after waiting for answers.
    pub witnesses: Bitmap,
}

/// A committee's place in [`EpochState::terms`].
pub(crate) fn place(group: Group) -> usize {
    match group {
        Group::Directory => 0,
        Group::Shard(shard) => 1 + usize::from(shard),
    }
}

impl Ledger {
    /// The open accusation against members of this committee.
    pub fn accusation(&self, committee: CommitteeId) -> Option<&Accusation> {
        self.committees().get(committee)?;
        self.epoch_state().terms.get(place(committee.group))?.accusation.as_ref()
    }

    /// Whether the next block's proposer may accuse a shard, on an entry node's word that it has stopped.
    pub fn may_accuse(&self, shard: u16) -> bool {
        let state = self.epoch_state();
        !state.directory_serves(shard) && state.term(Group::Shard(shard)).is_some_and(|term| term.accusation.is_none())
    }

    /// Takes a block's answers and accusations into `state`, and gives the verdicts that are due.
    ///
    /// Returns whether a shard has begun a new term.
    pub(crate) fn judge_accusations(&self, state: &mut EpochState, origin: &Origin, body: &FinalBody) -> bool {
        let (committees, timing) = (self.committees(), self.timing());
        state.take_answers(committees, origin, body);
        let mut concluded = Vec::new();
        for (committee, term) in committees.all().zip(&mut state.terms) {
            let Some(accusation) = &mut term.accusation else { continue };
            if body.waited_for >= accusation.height {
                accusation.witnesses.insert(origin.proposer.into());
            }
            let is_cleared = committee.id().group == Group::Directory && accusation.unanswered.count() == 0;
            if is_cleared || has_honest_witness(&committees.directory, &accusation.witnesses) {
                let absent: Vec<_> =
                    accusation.unanswered.iter().map(|at| committee.members()[at].identity.key).collect();
                concluded.push((committee, !absent.is_empty()));
                state.absent.extend(absent);
                term.accusation = None;
            }
        }
        let mut has_new_term = false;
        for (committee, any_absent) in concluded {
            if let Group::Shard(shard) = committee.id().group {
                has_new_term |= state.replace(shard, committee, any_absent, timing);
            }
        }
        state.accuse(committees, self.height() + 1, &body.accuses, timing);
        has_new_term
    }
}

fn has_honest_witness(directory: &Committee, witnesses: &Bitmap) -> bool {
    directory.weigh(witnesses.iter().map(|at| at as MemberIndex)) > directory.tolerance()
        || witnesses.count() as u64 > ENOUGH_LEADERS
}

impl EpochState {
    /// Proposing or voting in the directory is as good as an answer.
    fn take_answers(&mut self, committees: &Committees, origin: &Origin, body: &FinalBody) {
        let mut answer = |group, member: MemberIndex| {
            let Term { presence, accusation, .. } = &mut self.terms[place(group)];
            presence.get_mut(usize::from(member)).into_iter().for_each(|presence| presence.heard_at = self.time);
            accusation.iter_mut().for_each(|accusation| accusation.unanswered.remove(member.into()));
            let seat = committees.all().nth(place(group)).and_then(|committee| committee.member(member));
            seat.inspect(|seat| self.absent.remove(&seat.identity.key));
        };
        for (statement, signers) in &body.attestations.signers {
            if let Statement::Answers { committee, .. } = statement {
                signers.iter().for_each(|member| answer(committee.group, member as MemberIndex));
            }
        }
        origin.attendees().for_each(|member| answer(Group::Directory, member));
    }

    fn accuse(&mut self, committees: &Committees, height: Height, named: &[u16], timing: &Timing) {
        for committee in committees.all() {
            let (group, now) = (committee.id().group, self.time);
            let term = &self.terms[place(group)];
            let accused: Vec<_> = match group {
                _ if term.accusation.is_some() || term.number != committee.id().term => continue,
                Group::Directory => {
                    let is_silent = |&at: &MemberIndex| {
                        now - term.presence[usize::from(at)].heard_at >= timing.directory_silence_ms()
                            && !self.absent.contains(&committee.members()[usize::from(at)].identity.key)
                    };
                    committee.indices().filter(is_silent).collect()
                }
                Group::Shard(shard) => {
                    let limit = if named.contains(&shard) { timing.idle_block_ms } else { timing.shard_quiet_ms() };
                    let quiet = now - self.shards[usize::from(shard)].merged_at.max(term.began_at);
                    committee.indices().filter(|_| quiet >= limit && !self.directory_serves(shard)).collect()
                }
            };
            if !accused.is_empty() {
                let (unanswered, witnesses) = (committee.bitmap(accused), committees.directory.bitmap([]));
                self.terms[place(group)].accusation = Some(Accusation { height, unanswered, witnesses });
            }
        }
    }

    /// R2, R3: opens a shard's next term if its verdict calls for one.
    fn replace(&mut self, shard: u16, committee: &Committee, any_absent: bool, timing: &Timing) -> bool {
        // The time counts from the last merge and not from the term, so that giving up a seat at a time gains nothing.
        let stalled = self.time - self.shards[usize::from(shard)].merged_at;
        let seated = if stalled >= timing.shard_patience_ms(committee) {
            Seated::Directory
        } else if any_absent {
            let (seed, doubtful) =
                (self.epoch_parent.unwrap_or(self.beacon), self.doubtful(timing.attendance_gap_ms()));
            let successors = self.roster.with_successors(shard, seed, |key| self.absent.contains(key), &doubtful);
            successors.map_or(Seated::Directory, Seated::Replaced)
        } else {
            return false;
        };
        let at = place(Group::Shard(shard));
        let service = self.terms[at].close(committee.members(), self.time, timing, |it| self.absent.contains(&it.key));
        self.past_service.extend(service.collect::<Vec<_>>());
        let number = self.terms[at].number + 1;
        self.terms[at].seated = seated.clone();
        let members = self.shard_members(shard).len();
        self.terms[at] = Term::new(number, seated, members, self.time, self.terms[at].least_base);
        let schedule = &mut self.shards[usize::from(shard)].schedule;
        *schedule = LeaderSchedule::of_size(members, schedule.height());
        true
    }

    /// The keys that sit in some shard, and that the chain has not heard from there for `duration`.
    fn doubtful(&self, duration: Millis) -> FastSet<BlsKey> {
        let shards = (0..).zip(&self.terms[1..]);
        let members = shards.flat_map(|(shard, term)| self.shard_members(shard).into_iter().zip(&term.presence));
        members
            .filter(|(_, presence)| self.time - presence.heard_at > duration)
            .map(|(it, _)| it.identity.key)
            .collect()
    }
}
