//! C2, the normal case: a proposal, then two rounds in which votes go to the leader and one certificate comes back.

use sherd_primitives::{Group, Hash, MemberIndex, Millis};

use super::{Candidate, Output, Record, Replica};
use crate::{Ballot, Block, Certificate, Certified, Evidence, Message, Ordering, Phase, Proposal, Vote};

impl<B: Block> Replica<B> {
    pub(super) fn on_proposal(&mut self, now: Millis, from: MemberIndex, proposal: Proposal<B>) {
        let Proposal { view, block, signature, opening, .. } = proposal;
        if view < self.record.view {
            return;
        }
        if from != self.leader_of(view) || view != opening.as_ref().map_or(0, |proof| proof.view) {
            return self.refuse_leader(from, "proposed out of turn");
        }
        let hash = block.hash();
        let vote = Vote { ballot: Ballot { view, ..self.ballot(Phase::Prepare, hash) }, signature };
        if view == self.record.view && self.round.votes.contains_key(&(Phase::Prepare, from)) {
            return self.note_vote(from, vote);
        }
        let (mut required, mut repeated) = (None, false);
        if let Some(proof) = opening {
            if self.record.opening.as_ref() != Some(&proof) && !proof.holds(&self.committee, self.height()) {
                return self.blame(from, "forged a view-change proof");
            }
            (required, repeated) = (proof.required(&self.committee), proof.highest.is_some());
            self.open_view(now, proof);
        }
        self.expect_block(now);
        // C4: a block that may have been committed somewhere is the only one that a later view can have.
        let allowed = match required {
            Some(required) => hash == required,
            None => block.origin().view == view && self.schedule.admits(&self.committee, block.origin()),
        };
        if !allowed {
            return self.refuse_leader(from, "proposed a block that its view does not allow");
        }
        self.note_vote(from, vote);
        // C6: after a restart, the record still holds the one block of this view.
        if self.record.voted.is_none() {
            self.round.candidate = Some(Candidate { block, hash, from, repeated });
        }
    }

    /// Who leads, and what it may propose, follow from the parent. A captured shard can show honest members rival ones.
    fn refuse_leader(&mut self, member: MemberIndex, why: &'static str) {
        if self.committee.id().group == Group::Directory { self.blame(member, why) } else { self.disregard(member) }
    }

    /// Votes as far as the record allows. A leader also sends its lead to whoever has not answered it.
    pub(super) fn cast_votes(&mut self, now: Millis, block: Hash) {
        let prepare = self.own_vote(Phase::Prepare, block);
        let prepared = self.prepared_in_this_view().cloned();
        let commit = prepared.is_some().then(|| self.own_vote(Phase::Commit, block));
        let leader = self.leader();
        if leader != self.me {
            return self.send([leader], Message::Vote(commit.unwrap_or(prepare)));
        }
        let Some(proposed) = self.record.voted.clone() else { return };
        let (height, view, opening) = (self.height(), self.record.view, self.record.opening.clone());
        let proposal = Proposal { height, view, block: proposed, signature: prepare.signature, opening };
        self.send(self.yet_to_vote(Phase::Prepare), Message::Proposal(Box::new(proposal)));
        if let Some(certificate) = prepared {
            self.announce_prepared(block, certificate);
        }
        self.count_votes(now);
    }

    fn announce_prepared(&mut self, block: Hash, certificate: Certificate) {
        let message = Message::Certificate { height: self.height(), phase: Phase::Prepare, block, certificate };
        self.send(self.yet_to_vote(Phase::Commit), message);
    }

    fn own_vote(&mut self, phase: Phase, block: Hash) -> Vote {
        let ballot = self.ballot(phase, block);
        *self.round.votes.entry((phase, self.me)).or_insert_with(|| ballot.sign(&self.committee, &self.signer))
    }

    fn yet_to_vote(&self, phase: Phase) -> Vec<MemberIndex> {
        self.others().filter(|&member| !self.round.votes.contains_key(&(phase, member))).collect()
    }

    fn prepared_in_this_view(&self) -> Option<&Certificate> {
        self.record.prepared.as_ref().map(|prepared| &prepared.certificate).filter(|cert| cert.view == self.record.view)
    }

    pub(super) fn on_vote(&mut self, now: Millis, from: MemberIndex, vote: Vote) {
        if vote.ballot.view == self.record.view && self.leads() {
            self.note_vote(from, vote);
            self.count_votes(now);
        }
    }

    /// Keeps a member's first vote of a phase. A different second one is evidence (C7).
    fn note_vote(&mut self, member: MemberIndex, vote: Vote) {
        let first = *self.round.votes.entry((vote.ballot.phase, member)).or_insert_with(|| {
            self.round.heard[vote.ballot.phase as usize] += self.committee.weigh([member]);
            vote
        });
        if first.ballot == vote.ballot {
            return;
        }
        let evidence = Evidence { committee: self.committee.id(), member, votes: [first, vote] };
        if evidence.holds(&self.committee) {
            self.disregard(member);
            self.outputs.push(Output::Evidence(Box::new(evidence)));
        } else {
            self.blame(member, "forged a vote");
        }
    }

    pub(super) fn count_votes(&mut self, now: Millis) {
        let Some(block) = self.round.approved else { return };
        if self.prepared_in_this_view().is_none() {
            if !self.has_quorum(Phase::Prepare) || self.awaits_everyone(now) {
                return;
            }
            let Some(certificate) = self.certify(Phase::Prepare, block) else { return };
            if self.takes_fast_path(&certificate) {
                return self.announce_decided(block, certificate);
            }
            self.lock(now, certificate.clone());
            self.own_vote(Phase::Commit, block);
            self.announce_prepared(block, certificate);
        }
        if let Some(certificate) = self.certify(Phase::Commit, block) {
            self.announce_decided(block, certificate);
        }
    }

    fn announce_decided(&mut self, block: Hash, certificate: Certificate) {
        let (height, phase) = (self.height(), Phase::Commit);
        self.send(self.others(), Message::Certificate { height, phase, block, certificate: certificate.clone() });
        self.decide(self.me, block, certificate);
    }

    /// The weight that has voted in a phase, for whatever block.
    pub(super) fn heard(&self, phase: Phase) -> u64 {
        self.round.heard[phase as usize] + self.committee.weigh([self.me])
    }

    fn has_quorum(&self, phase: Phase) -> bool {
        self.heard(phase) >= self.committee.quorum()
    }

    fn certify(&mut self, phase: Phase, block: Hash) -> Option<Certificate> {
        if !self.has_quorum(phase) {
            return None;
        }
        let ballot = self.ballot(phase, block);
        loop {
            let matching = self.round.votes.iter().filter(|(_, vote)| vote.ballot == ballot);
            let votes: Vec<_> = matching.map(|((_, member), vote)| (*member, vote.signature)).collect();
            if self.committee.weigh(votes.iter().map(|vote| vote.0)) < self.committee.quorum() {
                return None;
            }
            match Certificate::assemble(&self.committee, ballot, None, &votes) {
                Ok(certificate) => return Some(certificate),
                Err(forgers) if forgers.is_empty() => return None,
                Err(forgers) => forgers.into_iter().for_each(|forger| self.blame(forger, "forged a vote")),
            }
        }
    }

    pub(super) fn on_prepared(&mut self, now: Millis, from: MemberIndex, block: Hash, certificate: Certificate) {
        if certificate.view != self.record.view || from != self.leader() || self.prepared_in_this_view().is_some() {
            return;
        }
        // Whoever reports a prepared block must be able to supply it, so only a block that we approved counts.
        if self.round.approved != Some(block) {
            self.round.early = Some((block, certificate));
        } else if certificate.verify(&self.committee, self.height(), Phase::Prepare, block).is_ok() {
            self.lock(now, certificate);
            self.speak(now);
        } else {
            self.blame(from, "forged a prepare certificate");
        }
    }

    fn lock(&mut self, now: Millis, certificate: Certificate) {
        self.record.prepared = self.record.voted.clone().map(|block| Certified { block, certificate });
        self.unsaved = true;
        self.restart_timer(now);
    }

    /// A commit certificate is final whatever its view, even one that this member has left.
    pub(super) fn on_committed(&mut self, from: MemberIndex, block: Hash, certificate: Certificate) {
        if self.round.heard_commit && self.round.approved != Some(block) {
            return;
        }
        match certificate.verify(&self.committee, self.height(), Phase::Commit, block) {
            Ok(()) => self.decide(from, block, certificate),
            Err(_) => self.blame(from, "forged a commit certificate"),
        }
    }

    /// A member that may lack the block carries on. Its sender could withhold it, and the rest need this vote to commit
    /// it again.
    fn decide(&mut self, from: MemberIndex, block: Hash, certificate: Certificate) {
        self.decided = self.round.approved == Some(block);
        self.round.heard_commit = true;
        self.outputs.push(Output::Decided { block, certificate, from });
    }

    /// E7: a member too slow for the quorum shows the next leader that it is there.
    ///
    /// `before` is its record until now. A captured shard can commit a rival to the block that this member voted for.
    pub(super) fn vote_late(&mut self, before: &Record<B>) {
        let is_consistent = |ballot: &Ballot| match &before.prepared {
            Some(Certified { block, certificate }) if before.height == ballot.height => {
                certificate.view < ballot.view || (certificate.view == ballot.view && block.hash() == ballot.block)
            }
            _ => true,
        };
        if let Some(ballot) = self.missed_ballot(self.me).filter(is_consistent) {
            let vote = ballot.sign(&self.committee, &self.signer);
            self.send([self.leader()], Message::LateVote(vote));
        }
    }

    pub(super) fn on_late_vote(&mut self, from: MemberIndex, vote: Vote) {
        if self.missed_ballot(from) == Some(vote.ballot) {
            self.late_votes.insert(from, vote.signature);
        }
    }

    /// The parent's commit ballot, if neither its certificate nor the chain shows `member`.
    fn missed_ballot(&self, member: MemberIndex) -> Option<Ballot> {
        let (ballot, certificate) = self.parent_commit()?;
        (!self.schedule.has_seen(member) && !certificate.votes.signers.contains(member.into())).then_some(ballot)
    }

    fn parent_commit(&self) -> Option<(Ballot, &Certificate)> {
        let certificate = self.parent_certificate.as_ref()?;
        Some((certificate.ballot(self.height() - 1, Phase::Commit, self.schedule.parent()?), certificate))
    }

    /// The parent's certificate with the late votes added, if it shows anyone new: every member pays to check it.
    pub(super) fn attendance(&mut self) -> Option<Certificate> {
        loop {
            let (ballot, base) = self.parent_commit()?;
            let late: Vec<_> = self.late_votes.iter().map(|(member, signature)| (*member, *signature)).collect();
            if late.is_empty() {
                let news = base.votes.signers.iter().any(|member| !self.schedule.has_seen(member as MemberIndex));
                return news.then(|| base.clone());
            }
            match Certificate::assemble(&self.committee, ballot, Some(base), &late) {
                Ok(certificate) => return Some(certificate),
                Err(forgers) if forgers.is_empty() => return None,
                Err(forgers) => forgers.into_iter().for_each(|forger| self.blame(forger, "forged a late vote")),
            }
        }
    }
}
