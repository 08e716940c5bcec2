//! The node's whole interface to the world.

use std::sync::Arc;

use sherd_directory::Approval;
use sherd_pow::Work;
use sherd_primitives::{Millis, PeerId, Transfer};
use sherd_shard::{PoolUpdate, Rejection};

use crate::{Gossip, Job, Message, Notice, Outcome, VisibleChain, Write};

/// The time, as a driver reads it.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    /// Never goes back. All timers use it.
    pub monotonic: Millis,
    /// Unix time, only for stamping and judging new final blocks (F4).
    pub unix: Millis,
}

/// Something that happened.
#[derive(Debug)]
pub enum Event {
    /// A connection to a peer of this network is up.
    PeerUp(PeerId),
    /// The last connection to it is gone.
    PeerDown(PeerId),
    /// A direct message from an authenticated peer.
    Message(PeerId, Message),
    /// Gossip that this peer relayed. The number comes back in [`Action::Judge`].
    Gossip(u64, PeerId, Gossip),
    /// Transfers from users, each checked singly already. The number comes back in [`Action::Answer`].
    Submit(u64, Vec<Transfer>),
    /// A member's approval of a change, from a user.
    Approve(Box<Approval>),
    /// This many of users' transfers are queuing for their first check, and more will follow. Repeat it while that lasts.
    Backlog(usize),
    /// The miner found a nonce for the latest [`Action::Mine`], or for one before.
    Solved(u64),
    /// The operator is stopping the node. Keep stepping it, briefly, while it [transfers its leadership](crate::Node::is_transferring_leadership).
    Leave,
    /// A [`Job`] finished.
    Done(Outcome),
}

/// What becomes of a piece of gossip.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// Valid: relay it.
    Accept,
    /// Late, early or repeated. The sender is not to blame.
    Ignore,
    /// Forged. The driver penalizes the peer that relayed it.
    Reject,
}

/// Something for the driver to do.
#[derive(Debug)]
pub enum Action {
    /// Send one message to each of these peers. It may be lost.
    Send(Vec<PeerId>, Message),
    /// Start gossip.
    Publish(Gossip),
    /// Relay gossip, or not.
    Judge(u64, Verdict),
    /// A peer sent what no honest peer would.
    Penalize(PeerId, &'static str),
    /// Keep connections to these peers, in place of the ones named before.
    Want(Vec<PeerId>),
    /// These peers hold seats, and come first wherever room is short. They replace the ones named before.
    Prefer(Vec<PeerId>),
    /// Run this off the node's thread, and bring its outcome back.
    Run(Job),
    /// Start mining this, or stop.
    Mine(Option<Work>),
    /// Tell users how each of their transfers fared. The accepted ones are on disk.
    Answer(u64, Vec<Result<(), Rejection>>),
    /// Readers may now see this much of the chain.
    Show(Arc<VisibleChain>),
    /// Readers may now see these changes to the entry pool. A final transfer leaves it only once it is indexed.
    ShowPool(PoolUpdate),
    /// Tell the operator.
    Log(Notice),
    /// The node cannot go on, for the reason given.
    Stop(String),
}

/// The result of one [`Node::step`](crate::Node::step).
#[must_use]
#[derive(Debug, Default)]
pub struct Step {
    pub(crate) writes: Vec<Write>,
    pub(crate) sync: bool,
    pub(crate) actions: Vec<Action>,
}

impl Step {
    /// Whether there is nothing to write or do.
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.actions.is_empty()
    }

    /// Adds a later step, so that both share one write.
    pub fn append(&mut self, mut later: Step) {
        self.writes.append(&mut later.writes);
        self.sync |= later.sync;
        self.actions.append(&mut later.actions);
    }

    /// Saves the step and releases its actions. Steps must be saved in order, and a failed save must stop the node.
    ///
    /// `save` applies the writes atomically. If its flag is set, they and all before them must survive a power cut.
    pub fn persist<E>(self, save: impl FnOnce(Vec<Write>, bool) -> Result<(), E>) -> Result<Vec<Action>, E> {
        if !self.writes.is_empty() || self.sync {
            save(self.writes, self.sync)?;
        }
        Ok(self.actions)
    }
}
