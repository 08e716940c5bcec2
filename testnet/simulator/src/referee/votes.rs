//! C4, C6: what each key has said binds it, across crashes too.

use std::collections::{BTreeMap, BTreeSet};

use sherd_consensus::{Ballot, Height, Phase, View};
use sherd_primitives::{Committee, CommitteeId, FastMap, Hash, MemberIndex};

use super::{Check, Verdict, is_quorum};
use crate::Speech;

/// All that was said at one height of one committee.
#[derive(Default)]
struct Minutes {
    votes: BTreeMap<(MemberIndex, View, Phase), Hash>,
    reported: BTreeMap<MemberIndex, View>,
    committers: BTreeMap<(View, Hash), BTreeSet<MemberIndex>>,
    /// The first block that a quorum voted to commit. Someone may hold a certificate for it.
    committed: Option<(View, Hash)>,
}

#[derive(Default)]
pub(super) struct Votes(FastMap<(CommitteeId, Height), Minutes>);

impl Votes {
    pub(super) fn hear(&mut self, committee: &Committee, member: MemberIndex, speech: Speech) -> Verdict {
        let minutes = self.0.entry((committee.id(), speech.height())).or_default();
        match speech {
            Speech::Proposal(ballot) | Speech::Vote(ballot) => minutes.vote(committee, member, ballot),
            // A leader's commit vote never travels alone. It has cast it by the time it sends either certificate.
            Speech::Certificate(ballot) => minutes.vote(committee, member, Ballot { phase: Phase::Commit, ..ballot }),
            Speech::LateVote(ballot) => minutes.sign(member, ballot),
            Speech::Report { height, view, lock } => minutes.report(member, height, view, lock),
        }
    }
}

impl Minutes {
    fn sign(&mut self, member: MemberIndex, ballot: Ballot) -> Verdict {
        if *self.votes.entry((member, ballot.view, ballot.phase)).or_insert(ballot.block) == ballot.block {
            return Ok(());
        }
        Err((Check::DoubleVote, format!("signed {ballot:?} after another block")))
    }

    fn vote(&mut self, committee: &Committee, member: MemberIndex, ballot: Ballot) -> Verdict {
        let Ballot { view, block, .. } = ballot;
        if ballot.phase == Phase::Commit {
            let committers = self.committers.entry((view, block)).or_default();
            committers.insert(member);
            if is_quorum(committee, committers.iter().copied()) {
                self.committed.get_or_insert((view, block));
            }
        }
        self.sign(member, ballot)?;
        if let Some(reported) = self.reported.get(&member).filter(|reported| view < **reported) {
            return Err((Check::BrokenReport, format!("signed {ballot:?} after reporting view {reported}")));
        }
        match self.committed.filter(|committed| committed.0 < view && committed.1 != block) {
            Some((earlier, _)) => Err((Check::AbandonedCommit, format!("signed {ballot:?} against view {earlier}"))),
            None => Ok(()),
        }
    }

    fn report(&mut self, member: MemberIndex, height: Height, view: View, lock: Option<View>) -> Verdict {
        let reported = self.reported.entry(member).or_default();
        *reported = view.max(*reported);
        let own_commits = self.committers.iter().filter(|(_, committers)| committers.contains(&member));
        match own_commits.map(|((view, _), _)| *view).filter(|committed| *committed < view).max() {
            committed if committed <= lock => Ok(()),
            _ => Err((Check::BrokenReport, format!("hid its commit vote from view {view} of height {height}"))),
        }
    }
}
