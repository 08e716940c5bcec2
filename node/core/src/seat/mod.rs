//! A node's seat in one committee. One driver runs any seat: its [`Application`] builds and judges blocks, in jobs,
//! and an [`Ordering`] decides them. The directory and a shard use PBFT; a Raft network's members are the third application.

mod application;
mod directory;
mod pbft;
mod raft;
mod shard;

use sherd_consensus::{Block, Candidate, Certificate, Height, Ordering, Output, Timeliness, View};
use sherd_primitives::{Committee, CommitteeId, Hash, MemberIndex, Millis, PeerId, Signer};
use sherd_shard::pace::{self, RoundPace};

pub(crate) use self::application::{Application, Context};
use self::application::{Judgement, Round, SeatMessage, Work};
pub(crate) use self::directory::{CLOCK_TOLERANCE, DirectoryApp, Endorsement};
pub use self::raft::LoggedBlock;
pub(crate) use self::raft::{CheckedForwards, RaftApp, next_logged_block};
pub(crate) use self::shard::{CheckedBatches, ShardApp};
use crate::effects::{Effects, Internal, Wake, earliest};
use crate::{Archive, JobKind, Message, SeatStatus, Sender, StoreError};

/// A view lasts for this many slow rounds if that is longer than its timeout, up to `MAX_TIMEOUTS` times as long.
const SLOW_ROUNDS: Millis = 4;
const MAX_TIMEOUTS: Millis = 4;

/// Whether a message could be used at another time, and if so when.
pub(crate) enum Arrival {
    /// It was used, or never can be.
    Handled,
    /// It is for a later height.
    Early,
}

/// What a seat's job is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Build(View),
    Judge(Hash),
}

/// The result of a seat's job: a block with its effects, or what is wrong with it.
pub(crate) struct Execution<A: Application> {
    pub(crate) committee: CommitteeId,
    height: Height,
    purpose: Purpose,
    result: Result<A::Executed, String>,
}

/// A verified commit certificate, and the peer that it came from.
struct Decision {
    block: Hash,
    certificate: Certificate,
    from: PeerId,
}

/// What a seat forgets with each height.
struct Progress<A: Application> {
    /// The job under way. There is one at a time.
    job: Option<Purpose>,
    /// The view at the last step.
    view: Option<View>,
    /// The last view for which a block was built.
    built_in: Option<View>,
    /// The valid blocks.
    executed: Vec<(Hash, A::Executed)>,
    /// The committee can decide a block while this member is still executing it.
    decision: Option<Decision>,
    /// When other members could first have started their view timers.
    work_since: Option<Millis>,
    execution_time: Millis,
    /// See [`application::Due::transfers`].
    transfers: usize,
}

impl<A: Application> Progress<A> {
    fn new() -> Self {
        Self {
            job: None,
            view: None,
            built_in: None,
            executed: Vec::new(),
            decision: None,
            work_since: None,
            execution_time: 0,
            transfers: 0,
        }
    }

    fn has_executed(&self, block: Hash) -> bool {
        self.executed.iter().any(|(hash, _)| *hash == block)
    }
}

pub(crate) struct Seat<A: Application> {
    pub(crate) app: A,
    ordering: A::Ordering,
    view_timeout: Millis,
    pace: RoundPace,
    progress: Progress<A>,
}

impl<A: Application> Seat<A> {
    /// Takes the seat of `signer` in the application's committee, if it has one. After a restart, `saved` is the disk.
    pub(crate) fn new(
        app: Option<A>,
        cx: &Context,
        signer: &Signer,
        saved: Option<Archive>,
    ) -> Result<Option<Self>, StoreError> {
        let Some(app) = app else { return Ok(None) };
        let (ordering, view_timeout) = (app.start(cx, signer.clone(), saved)?, cx.ledger.timing().view_timeout_ms);
        Ok(ordering.map(|ordering| Self {
            app,
            ordering,
            view_timeout,
            pace: RoundPace::default(),
            progress: Progress::new(),
        }))
    }

    /// Moves to the height after the committee's last certified block. Call it whenever that chain may have grown.
    pub(crate) fn follow(&mut self, cx: &mut Context) {
        if let Some(tip) = self.app.follow(cx, self.ordering.height()) {
            self.ordering.enter(cx.fx.now, tip);
            if let Some(round) = self.pace.enter(cx.fx.now) {
                cx.fx.round_times.record(self.committee().id().group, round);
            }
            self.progress = Progress::new();
        }
    }

    /// Hands a consensus message to the ordering, or answers one for a finished height (C4).
    pub(crate) fn receive(
        &mut self,
        cx: &mut Context,
        peer: PeerId,
        sender: Sender,
        message: &SeatMessage<A>,
    ) -> Arrival {
        match self.ordering.timeliness(message) {
            _ if !sender.is(peer, self.committee()) => cx.fx.penalize(peer, "spoke for a seat that is not its own"),
            Timeliness::Current => {
                self.ordering.receive(cx.fx.now, sender.member, message.clone());
                self.flush(cx);
            }
            Timeliness::Early => {
                self.app.catch_up(cx, peer);
                return Arrival::Early;
            }
            Timeliness::Stuck => cx.fx.send([peer], Message::Ahead(sender.committee, self.ordering.height())),
            Timeliness::Late => {}
        }
        Arrival::Handled
    }

    /// Proposes a block that was built, or votes for one that was judged.
    pub(crate) fn on_executed(&mut self, cx: &mut Context, Execution { height, purpose, result, .. }: Execution<A>) {
        if self.progress.job.take_if(|job| (height, purpose) == (self.ordering.height(), *job)).is_none() {
            return;
        }
        let group = self.committee().id().group;
        match (result, purpose) {
            (Ok(executed), _) => {
                let (block, hash) = (A::block(&executed), A::block(&executed).hash());
                assert!(
                    matches!(purpose, Purpose::Build(_)) || purpose == Purpose::Judge(hash),
                    "a job keeps its block"
                );
                if purpose == Purpose::Build(self.ordering.view()) {
                    self.ordering.propose(cx.fx.now, block.clone());
                }
                self.app.on_executed(cx, &executed);
                self.progress.executed.push((hash, executed));
                self.approve_if_executed(cx.fx.now);
            }
            (Err(why), Purpose::Build(_)) => tracing::error!(height, "cannot make a block for the {group}: {why}"),
            (Err(why), Purpose::Judge(hash)) => self.refuse(hash, &why),
        }
        self.flush(cx);
    }

    /// Takes a verified commit certificate that came by gossip. Returns false if this seat has not begun on that block.
    pub(crate) fn on_certified(
        &mut self,
        cx: &mut Context,
        block: Hash,
        certificate: &Certificate,
        from: PeerId,
    ) -> bool {
        let is_known = self.progress.has_executed(block) || self.progress.job == Some(Purpose::Judge(block));
        if is_known {
            self.progress.decision = Some(Decision { block, certificate: certificate.clone(), from });
            self.conclude(cx);
        }
        is_known
    }

    /// Whether the height is decided, and waits only for this seat's own job.
    pub(crate) fn is_concluding(&self) -> bool {
        self.progress.decision.is_some()
    }

    /// Starts the view timer once a block is due, and the job that judges or builds one.
    pub(crate) fn advance(&mut self, cx: &mut Context) -> Wake {
        let (now, due_at) = (cx.fx.now, self.due_at(cx));
        if due_at.is_some_and(|time| time <= now) && self.reaches_quorum(cx.fx) {
            self.ordering.expect_block(now);
        }
        if self.progress.view.replace(self.ordering.view()).is_some_and(|last| last != self.ordering.view()) {
            self.pace.note_failure();
        }
        if self.ordering.candidate().is_some() || self.ordering.must_propose() {
            self.pace.note_proposal(now);
        }
        let judge_at = self.judge(cx);
        self.note_leader(cx.fx);
        self.ordering.tick(now);
        self.note_leader(cx.fx);
        self.build(cx);
        let round = Round {
            pace: &self.pace,
            has_candidate: self.ordering.candidate().is_some(),
            has_block: self.progress.job.is_some() || !self.progress.executed.is_empty(),
        };
        let upkeep_at = self.app.upkeep(cx, round);
        self.flush(cx);
        earliest([due_at.filter(|&time| time > now), judge_at, upkeep_at, self.ordering.wake_at()])
    }

    /// Whatever the pace, a leader leaves half of a view timeout for its round.
    fn due_at(&mut self, cx: &mut Context) -> Option<Millis> {
        let due = self.app.due(cx, &mut self.pace, self.ordering.leads())?;
        (self.progress.execution_time, self.progress.transfers) = (due.execution_time, due.transfers);
        self.progress.work_since = due.has_work.then(|| self.progress.work_since.unwrap_or(cx.fx.now));
        let latest =
            self.progress.work_since.filter(|_| self.ordering.leads()).map(|since| since + self.view_timeout / 2);
        earliest([Some(due.at), latest])
    }

    /// C4: a connected leader gets longer for slow rounds and large blocks. Liars can cause both, so there is a limit.
    fn note_leader(&mut self, fx: &Effects) {
        let is_reachable = self.leader().is_some_and(|leader| fx.reaches(&leader));
        let for_its_size = self.view_timeout + pace::checking_time(self.progress.transfers);
        let slowness = (SLOW_ROUNDS * self.pace.slow_round()).max(for_its_size).min(MAX_TIMEOUTS * self.view_timeout);
        let allowance = self.progress.execution_time + slowness - self.view_timeout;
        self.ordering.note_leader(fx.now, is_reachable, allowance);
        if self.ordering.leads() {
            self.ordering.note_members(fx.reached(self.committee()) == self.committee().weight());
        }
    }

    fn judge(&mut self, cx: &mut Context) -> Wake {
        self.approve_if_executed(cx.fx.now);
        let candidate @ &Candidate { hash, from, .. } =
            self.ordering.candidate().filter(|_| self.progress.job.is_none())?;
        match self.app.judge(cx, candidate, self.peer(from)) {
            Judgement::Execute(work) => self.start(cx.fx, Purpose::Judge(hash), work),
            Judgement::Wait(until) => return until,
            Judgement::Invalid(why) => self.refuse(hash, why),
        }
        None
    }

    fn approve_if_executed(&mut self, now: Millis) {
        if self.ordering.candidate().is_some_and(|candidate| self.progress.has_executed(candidate.hash)) {
            self.ordering.approve(now);
        }
    }

    fn refuse(&mut self, block: Hash, why: &str) {
        if let Some(candidate) = self.ordering.candidate().filter(|candidate| candidate.hash == block) {
            let (group, from) = (self.committee().id().group, self.peer(candidate.from));
            tracing::warn!(
                height = self.ordering.height(),
                "refused the block that {from} proposed to the {group}: {why}"
            );
            self.ordering.refuse();
        }
    }

    fn build(&mut self, cx: &mut Context) {
        let view = self.ordering.view();
        if self.ordering.must_propose()
            && self.progress.job.is_none()
            && self.progress.built_in != Some(view)
            && let Some(work) = self.app.build(cx, || self.ordering.origin())
        {
            self.progress.built_in = Some(view);
            self.start(cx.fx, Purpose::Build(view), work);
        }
    }

    fn start(&mut self, fx: &mut Effects, purpose: Purpose, work: Work<A>) {
        assert!(self.progress.job.replace(purpose).is_none(), "a seat runs one job at a time");
        let (committee, height) = (self.committee().id(), self.ordering.height());
        fx.run(JobKind::Execute, move |_| Ok(A::job_result(Execution { committee, height, purpose, result: work() })));
    }

    /// Saves what the ordering promised, sends what it said, and acts on what it decided.
    fn flush(&mut self, cx: &mut Context) {
        let (fx, sender) = (&mut *cx.fx, Sender { committee: self.committee().id(), member: self.ordering.me() });
        for output in self.ordering.drain(|record| self.app.save(fx, record)) {
            match output {
                Output::Send(to, message) => {
                    fx.send(to.into_iter().map(|to| self.peer(to)), self.app.message(sender, message))
                }
                Output::Decided { block, certificate, from } => {
                    self.progress.decision = Some(Decision { block, certificate, from: self.peer(from) });
                }
                Output::Behind(member) => cx.blocks.hint(fx, self.peer(member)),
                Output::Evidence(evidence) => fx.tell(Internal::Evidence(evidence)),
                Output::Misbehaved(member, why) => fx.penalize(self.peer(member), why),
            }
        }
        self.conclude(cx);
    }

    fn conclude(&mut self, cx: &mut Context) {
        let Progress { job, executed, decision, .. } = &mut self.progress;
        let Some(Decision { block, certificate, from }) = decision.take_if(|it| *job != Some(Purpose::Judge(it.block)))
        else {
            return;
        };
        match executed.iter().position(|(hash, _)| *hash == block) {
            Some(at) => {
                let led = from == cx.fx.me;
                let decided = self.app.decided(cx.fx, executed.swap_remove(at).1, certificate, led);
                cx.fx.tell(decided);
            }
            None => self.app.catch_up(cx, from),
        }
    }

    pub(crate) fn committee(&self) -> &Committee {
        self.ordering.committee()
    }

    /// Whether enough members are connected to decide anything.
    pub(crate) fn reaches_quorum(&self, fx: &Effects) -> bool {
        fx.reached(self.committee()) >= self.ordering.quorum()
    }

    fn leader(&self) -> Option<PeerId> {
        self.ordering.leader().map(|leader| self.peer(leader))
    }

    fn peer(&self, member: MemberIndex) -> PeerId {
        self.committee().members()[usize::from(member)].identity.peer_id
    }

    pub(crate) fn status(&self) -> SeatStatus {
        SeatStatus {
            group: self.committee().id().group,
            seats: self.committee().members()[usize::from(self.ordering.me())].seats,
            height: self.ordering.height(),
            view: self.ordering.view(),
            leader: self.leader(),
        }
    }
}
