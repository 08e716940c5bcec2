//! PBFT as an [`Ordering`].

use sherd_primitives::{Committee, MemberIndex, Millis};

use super::{Record, Replica};
use crate::{
    Block, Candidate, Certificate, Height, LeaderSchedule, Message, Ordering, Origin, Output, Timeliness, View,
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
        Replica::me(self)
    }

    fn height(&self) -> Height {
        Replica::height(self)
    }

    fn view(&self) -> View {
        Replica::view(self)
    }

    fn leads(&self) -> bool {
        Replica::leads(self)
    }

    fn receive(&mut self, now: Millis, from: MemberIndex, message: Message<B>) {
        Replica::receive(self, now, from, message);
    }

    fn expect_block(&mut self, now: Millis) {
        Replica::expect_block(self, now);
    }

    fn note_leader(&mut self, now: Millis, is_reachable: bool, allowance: Millis) {
        Replica::note_leader(self, now, is_reachable, allowance);
    }

    fn note_members(&mut self, are_all_connected: bool) {
        Replica::note_members(self, are_all_connected);
    }

    fn tick(&mut self, now: Millis) {
        Replica::tick(self, now);
    }

    fn wake_at(&self) -> Option<Millis> {
        Replica::wake_at(self)
    }

    fn must_propose(&self) -> bool {
        Replica::must_propose(self)
    }

    fn origin(&mut self) -> Origin {
        Replica::origin(self)
    }

    fn propose(&mut self, now: Millis, block: B) {
        Replica::propose(self, now, block);
    }

    fn candidate(&self) -> Option<&Candidate<B>> {
        Replica::candidate(self)
    }

    fn approve(&mut self, now: Millis) {
        Replica::approve(self, now);
    }

    fn refuse(&mut self) {
        Replica::refuse(self);
    }

    fn drain(&mut self, save: impl FnOnce(&Record<B>)) -> Vec<Output<Message<B>>> {
        Replica::drain(self, save)
    }
}
