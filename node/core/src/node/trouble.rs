//! Noticing what the operator should know: a halt, and whatever a new block shows.

use std::collections::BTreeMap;

use sherd_consensus::{Height, LeaderSchedule};
use sherd_directory::Ledger;
use sherd_primitives::{Committee, CommitteeId, Group, MemberIndex, Millis, PeerId};
use sherd_shard::VerifiedMicroblock;

use super::Node;
use crate::effects::Wake;
use crate::{Action, Notice, Problem, halt_after};

/// What a block older than this shows is history, which a node that catches up does not log.
const RECENT: Millis = 60_000;

fn peers(committee: &Committee, members: impl IntoIterator<Item = MemberIndex>) -> Vec<PeerId> {
    members.into_iter().filter_map(|at| committee.member(at)).map(|member| member.identity.peer_id).collect()
}

fn absent_members<'a>(ledger: &'a Ledger, committee: &'a Committee) -> impl Iterator<Item = MemberIndex> + 'a {
    let absent = &ledger.epoch_state().absent;
    (0..).zip(committee.members()).filter(|(_, member)| absent.contains(&member.identity.key)).map(|(at, _)| at)
}

fn absent_from_directory(ledger: &Ledger) -> Option<Problem> {
    let directory = &ledger.committees().directory;
    let absent: Vec<_> = absent_members(ledger, directory).collect();
    let spare = directory.tolerance().saturating_sub(directory.weigh(absent.iter().copied()));
    (!absent.is_empty()).then(|| Problem::Absent { missing: peers(directory, absent), spare })
}

/// Anyone can have a healthy shard accused, and the next block then clears it. So only one that outlasts a block counts.
fn unanswered(ledger: &Ledger, committee: &Committee) -> Option<Vec<PeerId>> {
    let accusation = ledger.accusation(committee.id()).filter(|accusation| accusation.height < ledger.height())?;
    Some(peers(committee, accusation.unanswered.iter().map(|at| at as MemberIndex)))
}

impl Node {
    pub(super) fn problems(&self) -> Vec<Problem> {
        let ledger = &self.chain.ledger;
        let stalled = (0..).zip(&ledger.committees().shards).filter_map(|(shard, committee)| {
            Some(Problem::ShardStalled { shard, missing: unanswered(ledger, committee)? })
        });
        self.halt().into_iter().chain(stalled).chain(absent_from_directory(ledger)).collect()
    }

    fn halt(&self) -> Option<Problem> {
        let (ledger, directory) = (&self.chain.ledger, &self.chain.ledger.committees().directory);
        let duration = self.fx.now - self.alive_at();
        (duration >= halt_after(ledger.timing()) && self.catch_up.snapshot_progress().is_none()).then(|| {
            let missing = (0..).zip(directory.peers()).filter(|(_, peer)| !self.fx.reaches(peer)).map(|(at, _)| at);
            let missing: Vec<_> = missing.collect();
            let tolerance = ledger.consensus().tolerance(directory.weight());
            let lacking = directory.weigh(missing.iter().copied()).saturating_sub(tolerance);
            let (consensus, missing) = (ledger.consensus(), peers(directory, missing));
            Problem::Halted { consensus, height: ledger.height(), duration, missing, lacking }
        })
    }

    /// Logs a halt when it begins, and when it ends.
    pub(super) fn watch_for_halt(&mut self) -> Wake {
        let alive_at = self.alive_at();
        if let Some(since) = self.halted_since.take_if(|since| *since < alive_at) {
            self.fx.act(Action::Log(Notice::Resumed { after: alive_at - since }));
        }
        if self.halted_since.is_none()
            && let Some(halt) = self.halt()
        {
            self.halted_since = Some(alive_at);
            self.fx.act(Action::Log(Notice::Began(halt)));
        }
        Some(alive_at + halt_after(self.chain.ledger.timing())).filter(|&time| time > self.fx.now)
    }

    /// Logs what the block that leads from this node's ledger to `next` shows.
    pub(super) fn log_block(&mut self, next: &Ledger, merged: &[VerifiedMicroblock]) {
        let last = &self.chain.ledger;
        if self.fx.unix.saturating_sub(next.header().timestamp) < RECENT || next.header().restarts {
            let accused = accusations(next, &mut self.logged_accusations);
            let notices = view_changes(last, next, merged).into_iter().chain(accused).chain(changes(last, next));
            notices.for_each(|notice| self.fx.act(Action::Log(notice)));
        }
    }
}

/// A stalled shard is accused again and again, so each committee is `logged` once for the height at which it stands.
fn accusations(ledger: &Ledger, logged: &mut BTreeMap<Group, (CommitteeId, Height)>) -> Vec<Notice> {
    let committees = ledger.committees().all().zip(ledger.epoch_state().schedules());
    let fresh = committees.filter_map(|(committee, schedule)| {
        let (id, members) = (committee.id(), unanswered(ledger, committee)?);
        let stand = (id, if id.group == Group::Directory { ledger.accusation(id)?.height } else { schedule.height() });
        (logged.insert(id.group, stand) != Some(stand)).then_some(Notice::Accused { group: id.group, members })
    });
    fresh.collect()
}

fn view_changes(last: &Ledger, next: &Ledger, merged: &[VerifiedMicroblock]) -> Vec<Notice> {
    let mut notices = Vec::new();
    let mut note = |committee: &Committee, schedule: &LeaderSchedule, view: u32| {
        let views = (0..view).take(committee.members().len());
        let missed = peers(committee, views.map(|view| schedule.leader(committee, view)));
        let (group, height) = (committee.id().group, schedule.height());
        notices.extend((view > 0).then_some(Notice::ViewChange { group, height, missed }));
    };
    for run in merged.chunk_by(|a, b| a.header.shard == b.header.shard) {
        let shard = usize::from(run[0].header.shard);
        if run.iter().any(|microblock| microblock.header.origin.view > 0) {
            let (committee, mut schedule) =
                (&last.committees().shards[shard], last.epoch_state().shards[shard].schedule.clone());
            for microblock in run {
                note(committee, &schedule, microblock.header.origin.view);
                schedule.advance(committee, microblock.id().hash, &microblock.header.origin);
            }
        }
    }
    note(&last.committees().directory, &last.epoch_state().directory, next.header().origin.view);
    notices
}

fn changes(last: &Ledger, next: &Ledger) -> Vec<Notice> {
    let mut notices = Vec::new();
    for (old, new) in last.committees().all().zip(next.committees().all()).filter(|_| last.epoch() == next.epoch()) {
        if let Group::Shard(shard) = new.id().group
            && old.id() != new.id()
        {
            let absent = peers(old, absent_members(next, old));
            let gained = |at: &MemberIndex| {
                let before = new.member(*at).and_then(|member| old.index_of(&member.identity.key));
                new.weigh([*at]) > old.weigh(before)
            };
            let successors = peers(new, new.indices().filter(gained));
            let successors = (!next.epoch_state().directory_serves(shard)).then_some(successors);
            notices.push(Notice::Replaced { shard, term: new.id().term, absent, successors });
        }
    }
    let count = |ledger: &Ledger| absent_members(ledger, &ledger.committees().directory).count();
    notices.extend(absent_from_directory(next).filter(|_| count(next) > count(last)).map(Notice::Began));
    let enacted = |ledger: &Ledger| ledger.epoch_state().governance.enacted.clone();
    if next.header().restarts {
        notices.push(Notice::Restarted { height: next.height(), recovery: next.hash() });
    } else if next.header().hands_over {
        let (old, new) = (&last.committees().directory, &next.committees().directory);
        let has_left = |at: &MemberIndex| old.member(*at).is_some_and(|it| new.index_of(&it.identity.key).is_none());
        let evicted = peers(old, absent_members(last, old).filter(has_left));
        notices.extend((!evicted.is_empty()).then_some(Notice::Evicted(evicted)));
        notices.extend(enacted(last).map(Notice::Changed));
    }
    notices
}
