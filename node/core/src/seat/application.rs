//! What a seat's driver asks of the directory, of a shard, or of a Raft network's members.

use sherd_consensus::{Block, Candidate, Certificate, Certified, Height, Ordering};
use sherd_directory::{FinalBlock, Ledger};
use sherd_primitives::{MemberIndex, Millis, PeerId, Signer};
use sherd_shard::pace::RoundPace;

use super::Execution;
use crate::effects::{Effects, Internal, Wake};
use crate::entry::Entry;
use crate::fetch::Fetch;
use crate::job::JobResult;
use crate::microblocks::Microblocks;
use crate::pending::Pending;
use crate::{Archive, Message, Sender, StoreError};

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
    pub(crate) entry: &'a Entry,
    /// Whether the node indexes everything.
    pub(crate) lookup: bool,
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
pub(crate) type Tip<A> = <<A as Application>::Ordering as Ordering>::Tip;

/// What a seat's members say to each other.
pub(crate) type SeatMessage<A> = <<A as Application>::Ordering as Ordering>::Message;

/// When the next block should be made.
pub(crate) struct Due {
    pub(crate) at: Millis,
    /// Whether there is anything for which another member might expect it sooner.
    pub(crate) has_work: bool,
    /// How many transfers wait for it.
    pub(crate) transfers: usize,
    /// How long running its calls could take.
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
    type Block: Block;
    /// How it does.
    type Ordering: Ordering<Block = Self::Block>;
    /// A valid block with its effects.
    type Executed: Send;

    /// Takes the seat of `signer`, if it has one, with what `saved` holds of it after a restart.
    fn start(&self, cx: &Context, signer: Signer, saved: Option<Archive>)
    -> Result<Option<Self::Ordering>, StoreError>;

    /// Writes what the next messages depend on.
    fn save(&self, fx: &mut Effects, record: &<Self::Ordering as Ordering>::Record);

    /// Takes in the committee's certified blocks, and says so if the next height is no longer `height`.
    fn follow(&mut self, cx: &mut Context, height: Height) -> Option<Tip<Self>>;

    /// Notes that `peer` has more of the committee's chain.
    fn catch_up(&self, cx: &mut Context, peer: PeerId);

    /// `None` while no block can be made.
    fn due(&mut self, cx: &mut Context, pace: &mut RoundPace, leads: bool) -> Option<Due>;

    fn build(
        &mut self,
        cx: &mut Context,
        origin: impl FnOnce() -> <Self::Ordering as Ordering>::Origin,
    ) -> Option<Work<Self>>;

    /// `holder` should have all that the block names.
    fn judge(&mut self, cx: &mut Context, candidate: &Candidate<Self::Block>, holder: PeerId) -> Judgement<Self>;

    /// Sees each block that a job has built or found valid.
    fn on_executed(&mut self, cx: &mut Context, executed: &Self::Executed);

    /// The application's own timed work.
    fn upkeep(&mut self, cx: &mut Context, round: Round) -> Wake;

    fn block(executed: &Self::Executed) -> &Self::Block;

    fn message(&self, sender: Sender, message: SeatMessage<Self>) -> Message;

    fn job_result(execution: Execution<Self>) -> JobResult;

    /// How the node hears of a decided block. `led` says that this member made the certificate, and so must publish it.
    fn decided(&self, fx: &mut Effects, executed: Self::Executed, certificate: Certificate, led: bool) -> Internal;
}
