//! What the owner of a seat asks of the protocol that orders its blocks.

use sherd_primitives::{Committee, Hash, MemberIndex, Millis};

use crate::{Block, Certificate, Evidence, Height, View};

/// A block that waits for its owner to execute it.
#[derive(Debug, Clone)]
pub struct Candidate<B> {
    /// The block.
    pub block: B,
    /// Its hash.
    pub hash: Hash,
    /// A member that should hold the data that the block names.
    pub from: MemberIndex,
    /// It was accepted before, so the clock must not judge it again (F4).
    pub repeated: bool,
}

/// What an ordering protocol asks of its owner.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Output<M> {
    /// Send a message to other members.
    Send(Vec<MemberIndex>, M),
    /// The height is decided. The owner applies the block and calls [`Ordering::enter`].
    Decided {
        /// The block's hash.
        block: Hash,
        /// A verified commit certificate.
        certificate: Certificate,
        /// Who supplied it: this member itself, if it led.
        from: MemberIndex,
    },
    /// This member has decided blocks that the owner must fetch.
    Behind(MemberIndex),
    /// A member voted twice.
    Evidence(Box<Evidence>),
    /// A member sent what no honest member would.
    Misbehaved(MemberIndex, &'static str),
}

/// How a message stands to the height that its receiver is at.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Timeliness {
    /// It can be used now.
    Current,
    /// It is for a later height.
    Early,
    /// It is of no more use, which is normal.
    Late,
    /// Its sender is still at a finished height, and should be told.
    Stuck,
}

/// One member's part in deciding one height after another. It has no clock, socket or disk.
///
/// PBFT offers a [`Candidate`] before it votes, and Raft once the block is committed. The owner need not know which.
pub trait Ordering {
    /// What it orders.
    type Block: Block;
    /// What members say to each other. The channel authenticates the sender.
    type Message: Clone;
    /// What it needs to know of the chain's last block.
    type Tip;
    /// What a new block must record of how it was proposed.
    type Origin;
    /// What it needs on disk.
    type Record;

    /// The members.
    fn committee(&self) -> &Committee;

    /// This member.
    fn me(&self) -> MemberIndex;

    /// The weight that decides.
    fn quorum(&self) -> u64;

    /// The height being decided.
    fn height(&self) -> Height;

    /// Rises when the leader of a height changes: PBFT's view, or Raft's term.
    fn view(&self) -> View;

    /// The leader of that view, if it is known.
    fn leader(&self) -> Option<MemberIndex>;

    /// Whether that is this member.
    fn leads(&self) -> bool;

    /// Starts on the height after `tip`, however the owner came by that block.
    fn enter(&mut self, now: Millis, tip: Self::Tip);

    /// Whether [`Ordering::receive`] can use a message now.
    fn timeliness(&self, message: &Self::Message) -> Timeliness;

    /// Takes a member's message.
    fn receive(&mut self, now: Millis, from: MemberIndex, message: Self::Message);

    /// Notes that a block is due.
    fn expect_block(&mut self, now: Millis);

    /// Notes whether the leader is connected, and how long its block may take to execute.
    fn note_leader(&mut self, now: Millis, is_reachable: bool, allowance: Millis);

    /// Notes whether every member is connected.
    fn note_members(&mut self, _are_all_connected: bool) {}

    /// Acts on the timers that have run out.
    fn tick(&mut self, now: Millis);

    /// When the next one does.
    fn wake_at(&self) -> Option<Millis>;

    /// Whether the owner should build a block.
    fn must_propose(&self) -> bool;

    /// What that block must record.
    fn origin(&mut self) -> Self::Origin;

    /// Offers that block to the others.
    fn propose(&mut self, now: Millis, block: Self::Block);

    /// The block that the owner should execute.
    fn candidate(&self) -> Option<&Candidate<Self::Block>>;

    /// Says that the candidate is valid.
    fn approve(&mut self, now: Millis);

    /// Says that it is not.
    fn refuse(&mut self);

    /// Collects what is to be done. `save` first gets whatever must be on disk before that.
    fn drain(&mut self, save: impl FnOnce(&Self::Record)) -> Vec<Output<Self::Message>>;
}
