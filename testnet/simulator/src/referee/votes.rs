//! C4, C6, C8: what each key has signed binds it, across crashes too.

use std::collections::{BTreeMap, BTreeSet};

use sherd_consensus::{Ballot, Height, Lock, Phase, View};
use sherd_primitives::{Committee, CommitteeId, FastMap, Hash, MemberIndex, RulesVersion};

use super::{Check, CheckResult, is_quorum};
use crate::PbftMessage;

/// The votes and reports at one height of one committee.
#[derive(Default)]
struct HeightVotes {
    votes: BTreeMap<(MemberIndex, View, Phase), Hash>,
    reported: BTreeMap<MemberIndex, View>,
    voters: BTreeMap<(View, Phase, Hash), BTreeSet<MemberIndex>>,
    /// The first block whose votes decide it. Someone may hold a certificate for it.
    committed: Option<(View, Hash)>,
}

#[derive(Default)]
pub(super) struct Votes(FastMap<(CommitteeId, Height), HeightVotes>);

impl Votes {
    pub(super) fn record(&mut self, committee: &Committee, member: MemberIndex, pbft: PbftMessage) -> CheckResult {
        let votes = self.0.entry((committee.id(), pbft.height())).or_default();
        match pbft {
            PbftMessage::Proposal(ballot) | PbftMessage::Vote(ballot) => votes.vote(committee, member, ballot),
            // A leader's commit vote never travels alone. It has cast it by the time it sends the prepare certificate.
            PbftMessage::Certificate(ballot) if ballot.phase == Phase::Prepare => {
                votes.vote(committee, member, Ballot { phase: Phase::Commit, ..ballot })
            }
            // C8: this one may hold only prepare votes, so it is no vote.
            PbftMessage::Certificate(Ballot { view, block, .. }) => {
                votes.committed.get_or_insert((view, block));
                Ok(())
            }
            PbftMessage::LateVote(ballot) => votes.sign(member, ballot),
            PbftMessage::Report { height, view, lock } => votes.report(committee, member, height, view, lock),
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
        let Ballot { view, phase, block, .. } = ballot;
        let voters = self.voters.entry((view, phase, block)).or_default();
        voters.insert(member);
        if decides(committee, ballot, voters.iter().copied()) {
            self.committed.get_or_insert((view, block));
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

    fn report(
        &mut self,
        committee: &Committee,
        member: MemberIndex,
        height: Height,
        view: View,
        lock: Lock,
    ) -> CheckResult {
        let reported = self.reported.entry(member).or_default();
        *reported = view.max(*reported);
        let hid = |what| Err((Check::BrokenReport, format!("hid its {what} from view {view} of height {height}")));
        let commits =
            self.voters.iter().filter(|((_, phase, _), voters)| *phase == Phase::Commit && voters.contains(&member));
        if commits.map(|((view, ..), _)| *view).filter(|committed| *committed < view).max() > lock.prepared_in() {
            return hid("commit vote");
        }
        match self.votes.get(&(member, 0, Phase::Prepare)).filter(|_| has_fast_path(committee)) {
            Some(&block) if lock.prepared_in().is_none() && lock != Lock::Voted(block) => hid("vote in view 0"),
            _ => Ok(()),
        }
    }
}

/// C8, worked out here so that a slip in the nodes' own rule shows.
fn has_fast_path(committee: &Committee) -> bool {
    committee.rules() >= RulesVersion::V2 && committee.members().len() <= 32
}

/// C2, C8: whether the votes of these distinct members for `ballot` decide its block.
pub(super) fn decides(committee: &Committee, ballot: Ballot, voters: impl Iterator<Item = MemberIndex>) -> bool {
    match ballot.phase {
        Phase::Commit => is_quorum(committee, voters),
        Phase::Prepare => ballot.view == 0 && has_fast_path(committee) && voters.count() == committee.members().len(),
    }
}
