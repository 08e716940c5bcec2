//! What a seat's driver asks of the directory or of a shard.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sherd_consensus::{Block, Candidate, Certificate, Certified, Height, LeaderSchedule, Origin};
use sherd_directory::{FinalBlock, Ledger};
use sherd_primitives::{Committee, MemberIndex, Millis, PeerId};
use sherd_shard::pace::RoundPace;

use super::Execution;
use crate::effects::{Effects, Internal, Wake};
use crate::fetch::Fetch;
use crate::job::JobResult;
use crate::microblocks::Microblocks;
use crate::pending::Pending;
use crate::{Message, Sender};

/// The rest of the node, as a seat sees it.
pub(crate) struct Context<'a> {
    pub(crate) fx: &'a mut Effects,
    pub(crate) ledger: &'a Ledger,
    /// The ledger's last block.
    pub(crate) tip: &'a Certified<FinalBlock>,
    pub(crate) microblocks: &'a mut Microblocks,
    pub(crate) pending: &'a Pending,
    /// The fetch for final blocks.
    pub(crate) blocks: &'a mut Fetch,
}

impl Context<'_> {
    /// V3: the directory's members in the groups that take turns at a microblock, as far as this node can tell who is up.
    pub(crate) fn endorsers(&self, shard: u16, height: Height) -> Vec<Vec<MemberIndex>> {
        self.ledger.endorsers(shard, height, self.fx.is_up(&self.ledger.committees().directory))
    }
}

/// The body of a job that executes a block. It owns all that it reads.
pub(crate) type Work<A> = Box<dyn FnOnce() -> Result<<A as Application>::Executed, String> + Send>;

/// Where a committee's chain stands.
pub(crate) struct NextHeight {
    pub(crate) schedule: LeaderSchedule,
    pub(crate) parent_certificate: Option<Certificate>,
    pub(crate) parent_transfers: u32,
}

/// When the next block should be made.
pub(crate) struct Due {
    pub(crate) at: Millis,
    /// Whether there is anything for which another member might expect it sooner.
    pub(crate) has_work: bool,
    /// How long building and judging it could take, beyond what a view timeout allows for.
    pub(crate) execution_time: Millis,
}

/// What can be said of a proposed block without executing it.
pub(crate) enum Judgement<A: Application> {
    /// All that it names is at hand.
    Execute(Work<A>),
    /// Ask again at this time, or after the next event.
    Wait(Wake),
    /// No honest leader proposes it.
    Invalid(&'static str),
}

/// How far the current height has come.
pub(crate) struct Round<'a> {
    pub(crate) pace: &'a RoundPace,
    /// A proposal waits for this member's vote.
    pub(crate) has_candidate: bool,
    /// A block has been executed, or is being.
    pub(crate) has_block: bool,
}

/// The blocks of one committee. No method does work that grows with a block's transfers: that goes into a [`Work`].
pub(crate) trait Application: Sized + 'static {
    /// What the committee votes on.
    type Block: Block + Serialize + DeserializeOwned;
    /// A valid block with its effects.
    type Executed: Send;

    fn committee(&self) -> &Arc<Committee>;

    /// Takes in the committee's certified blocks, and says so if the next height is no longer `height`.
    fn follow(&mut self, cx: &mut Context, height: Height) -> Option<NextHeight>;

    /// Notes that `peer` has more of the committee's chain.
    fn catch_up(&self, cx: &mut Context, peer: PeerId);

    /// `None` while no block can be made.
    fn due(&mut self, cx: &mut Context, pace: &mut RoundPace, leads: bool) -> Option<Due>;

    fn build(&self, cx: &mut Context, origin: impl FnOnce() -> Origin) -> Option<Work<Self>>;

    /// `holder` should have all that the block names.
    fn judge(&mut self, cx: &mut Context, candidate: &Candidate<Self::Block>, holder: PeerId) -> Judgement<Self>;

    /// Sees each block that a job has built or found valid.
    fn on_executed(&mut self, cx: &mut Context, executed: &Self::Executed);

    /// The application's own timed work.
    fn upkeep(&mut self, cx: &mut Context, round: Round) -> Wake;

    fn block(executed: &Self::Executed) -> &Self::Block;

    fn message(sender: Sender, message: sherd_consensus::Message<Self::Block>) -> Message;

    fn job_result(execution: Execution<Self>) -> JobResult;

    /// How the node hears of a decided block. `led` says that this member made the certificate, and so must publish it.
    fn decided(executed: Self::Executed, certificate: Certificate, led: bool) -> Internal;
}
