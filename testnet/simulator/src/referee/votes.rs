//! C4, C6: what each key has signed binds it, across crashes too.

use std::collections::{BTreeMap, BTreeSet};

use sherd_consensus::{Ballot, Height, Phase, View};
use sherd_primitives::{Committee, CommitteeId, FastMap, Hash, MemberIndex};

use super::{Check, CheckResult, is_quorum};
use crate::PbftMessage;

/// The votes and reports at one height of one committee.
#[derive(Default)]
struct HeightVotes {
    votes: BTreeMap<(MemberIndex, View, Phase), Hash>,
    reported: BTreeMap<MemberIndex, View>,
    committers: BTreeMap<(View, Hash), BTreeSet<MemberIndex>>,
    /// The first block that a quorum voted to commit. Someone may hold a certificate for it.
    committed: Option<(View, Hash)>,
}

#[derive(Default)]
pub(super) struct Votes(FastMap<(CommitteeId, Height), HeightVotes>);

impl Votes {
    pub(super) fn record(&mut self, committee: &Committee, member: MemberIndex, pbft: PbftMessage) -> CheckResult {
        let votes = self.0.entry((committee.id(), pbft.height())).or_default();
        match pbft {
            PbftMessage::Proposal(ballot) | PbftMessage::Vote(ballot) => votes.vote(committee, member, ballot),
            // A leader's commit vote never travels alone. It has cast it by the time it sends either certificate.
            PbftMessage::Certificate(ballot) => {
                votes.vote(committee, member, Ballot { phase: Phase::Commit, ..ballot })
            }
            PbftMessage::LateVote(ballot) => votes.sign(member, ballot),
            PbftMessage::Report { height, view, lock } => votes.report(member, height, view, lock),
        }
    }
}

impl HeightVotes {
    fn sign(&mut self, member: MemberIndex, ballot: Ballot) -> CheckResult {
        if *self.votes.entry((member, ballot.view, ballot.phase)).or_insert(ballot.block) == ballot.block {
            return Ok(());
        }
        Err((Check::DoubleVote, format!("signed {ballot:?} after another block")))
    }

    fn vote(&mut self, committee: &Committee, member: MemberIndex, ballot: Ballot) -> CheckResult {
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

    fn report(&mut self, member: MemberIndex, height: Height, view: View, lock: Option<View>) -> CheckResult {
        let reported = self.reported.entry(member).or_default();
        *reported = view.max(*reported);
        let own_commits = self.committers.iter().filter(|(_, committers)| committers.contains(&member));
        match own_commits.map(|((view, _), _)| *view).filter(|committed| *committed < view).max() {
            committed if committed <= lock => Ok(()),
            _ => Err((Check::BrokenReport, format!("hid its commit vote from view {view} of height {height}"))),
        }
    }
}
