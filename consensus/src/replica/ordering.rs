//! PBFT as an [`Ordering`]: all that a replica's owner calls.

use sherd_primitives::{Committee, MemberIndex, Millis};

use super::{Record, Replica, UNREACHABLE_DIVISOR};
use crate::{
    Block, Candidate, Certificate, Height, LeaderSchedule, Message, Ordering, Origin, Output, Phase, Timeliness, View,
};

impl<B: Block> Ordering for Replica<B> {
    type Block = B;
    type Message = Message<B>;
    /// The schedule after the last block, and that block's certificate.
    type Tip = (LeaderSchedule, Option<Certificate>);
    type Origin = Origin;
    type Record = Record<B>;

    fn committee(&self) -> &Committee {
        &self.committee
    }

    fn quorum(&self) -> u64 {
        self.committee.quorum()
    }

    fn leader(&self) -> Option<MemberIndex> {
        Some(Replica::leader(self))
    }

    fn enter(&mut self, now: Millis, (schedule, parent_certificate): Self::Tip) {
        Replica::enter(self, now, schedule, parent_certificate);
    }

    /// C4: votes that merely missed their quorum are normal, and need no answer.
    fn timeliness(&self, message: &Message<B>) -> Timeliness {
        match message {
            _ if message.height() > self.height() => Timeliness::Early,
            _ if message.height() == self.height() => Timeliness::Current,
            Message::Proposal(_) | Message::Report(_) => Timeliness::Stuck,
            _ => Timeliness::Late,
        }
    }

    fn me(&self) -> MemberIndex {
        self.me
    }

    fn height(&self) -> Height {
        self.schedule.height()
    }

    fn view(&self) -> View {
        self.record.view
    }

    fn leads(&self) -> bool {
        self.leader() == self.me
    }

    /// Handles a message from another member. The owner holds back those of later heights.
    fn receive(&mut self, now: Millis, from: MemberIndex, message: Message<B>) {
        let stranger = from == self.me || self.committee.member(from).is_none();
        if stranger || self.decided || message.height() != self.height() || self.liars.contains(&from) {
            return;
        }
        match message {
            Message::Proposal(proposal) => self.on_proposal(now, from, *proposal),
            Message::Vote(vote) => self.on_vote(now, from, vote),
            Message::Certificate { phase: Phase::Prepare, block, certificate, .. } => {
                self.on_prepared(now, from, block, certificate)
            }
            Message::Certificate { phase: Phase::Commit, block, certificate, .. } => {
                self.on_committed(from, block, certificate)
            }
            Message::Report(report) => self.on_report(now, from, *report),
            Message::LateVote(vote) => self.on_late_vote(from, vote),
        }
    }

    /// Says that a block is due. Until then no timer runs, so an idle committee is silent.
    fn expect_block(&mut self, now: Millis) {
        if !self.decided && self.is_open() && self.round.deadline.is_none() {
            self.restart_timer(now);
        }
    }

    /// Says whether the leader is connected. C4: a run of dead leaders then costs little, and does not double the wait.
    ///
    /// X7: a connected leader gets `allowance` on top of each timeout, for blocks that can be slow to execute.
    fn note_leader(&mut self, now: Millis, is_connected: bool, allowance: Millis) {
        self.round.allowance = if is_connected { allowance } else { 0 };
        let is_suspect = !is_connected && self.record.view > 0 && self.round.deadline.is_some();
        let until = self.round.unreachable_until.unwrap_or(now + self.timeout / UNREACHABLE_DIVISOR);
        self.round.unreachable_until = is_suspect.then_some(until);
    }

    /// Says whether every member is connected, so that a leader may hope for all their votes.
    fn note_members(&mut self, are_all_connected: bool) {
        self.are_all_connected = are_all_connected;
    }

    fn tick(&mut self, now: Millis) {
        if self.wake_at().is_none_or(|at| now < at) {
            return;
        }
        match self.deadline() {
            Some(deadline) if deadline <= now => self.ask_for_view(now, self.record.view.saturating_add(1)),
            _ if self.round.last_votes_due.is_some_and(|due| due <= now) => self.count_votes(now),
            _ => self.speak(now),
        }
    }

    fn wake_at(&self) -> Option<Millis> {
        let times = [self.deadline(), self.round.repeat_at, self.round.last_votes_due];
        times.into_iter().flatten().min().filter(|_| !self.decided)
    }

    fn must_propose(&self) -> bool {
        let free_choice = self.required_block().is_none();
        let due = !self.decided && self.is_open() && self.round.deadline.is_some();
        due && free_choice && self.record.voted.is_none() && self.leads()
    }

    fn origin(&mut self) -> Origin {
        Origin { proposer: self.me, view: self.record.view, attendance: self.attendance() }
    }

    fn propose(&mut self, now: Millis, block: B) {
        if self.must_propose() {
            self.round.candidate = Some(Candidate { hash: block.hash(), block, from: self.me, repeated: false });
            self.approve(now);
        }
    }

    fn candidate(&self) -> Option<&Candidate<B>> {
        self.round.candidate.as_ref().filter(|_| !self.decided)
    }

    /// Votes for the candidate. The owner has found it valid, and has stored all that it names.
    fn approve(&mut self, now: Millis) {
        let Some(Candidate { block, hash, .. }) = self.round.candidate.take() else { return };
        self.record.voted = Some(block);
        self.unsaved = true;
        (self.round.approved, self.round.approved_at) = (Some(hash), now);
        self.restart_timer(now);
        self.speak(now);
        if let Some((block, certificate)) = self.round.early.take() {
            self.on_prepared(now, self.leader(), block, certificate);
        }
    }

    /// Drops an invalid candidate. The timer then ends the view.
    fn refuse(&mut self) {
        self.round.candidate = None;
    }

    fn drain(&mut self, save: impl FnOnce(&Record<B>)) -> Vec<Output<Message<B>>> {
        if std::mem::take(&mut self.unsaved) {
            save(&self.record);
        }
        std::mem::take(&mut self.outputs)
    }
}
