//! A node's seat in one committee. One driver runs any seat: its [`Application`] builds and judges blocks, in jobs,
//! and a PBFT replica orders them. The directory and a shard are the two applications.

mod application;
mod directory;
mod shard;

use sherd_consensus::{Block, Candidate, Certificate, Height, Output, Record, Replica, View};
use sherd_primitives::{Committee, CommitteeId, Hash, MemberIndex, Millis, PeerId, Signer};
use sherd_shard::pace::RoundPace;

pub(crate) use self::application::{Application, Context};
use self::application::{Judgement, NextHeight, Round, Work};
pub(crate) use self::directory::{DirectoryApp, Endorsement};
pub(crate) use self::shard::{CheckedBatches, ShardApp};
use crate::disk::key;
use crate::effects::{Effects, Internal, Wake, earliest};
use crate::{JobKind, Message, SeatStatus, Sender, Table, Write};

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
    /// The last view for which a block was built.
    built_in: Option<View>,
    /// The valid blocks.
    executed: Vec<(Hash, A::Executed)>,
    /// The committee can decide a block while this member is still executing it.
    decision: Option<Decision>,
    /// When other members could first have started their view timers.
    work_since: Option<Millis>,
    execution_time: Millis,
}

impl<A: Application> Progress<A> {
    fn new() -> Self {
        Self { job: None, built_in: None, executed: Vec::new(), decision: None, work_since: None, execution_time: 0 }
    }

    fn has_executed(&self, block: Hash) -> bool {
        self.executed.iter().any(|(hash, _)| *hash == block)
    }
}

pub(crate) struct Seat<A: Application> {
    pub(crate) app: A,
    replica: Replica<A::Block>,
    view_timeout: Millis,
    pace: RoundPace,
    progress: Progress<A>,
}

impl<A: Application> Seat<A> {
    /// Takes the seat of `signer` in the application's committee, if it has one. `saved` is its last vote record.
    pub(crate) fn new(app: A, signer: &Signer, view_timeout: Millis, saved: Option<Record<A::Block>>) -> Option<Self> {
        let replica = Replica::new(app.committee().clone(), signer.clone(), view_timeout, saved)?;
        Some(Self { app, replica, view_timeout, pace: RoundPace::default(), progress: Progress::new() })
    }

    /// Moves to the height after the committee's last certified block. Call it whenever that chain may have grown.
    pub(crate) fn follow(&mut self, cx: &mut Context) {
        if let Some(NextHeight { schedule, parent_certificate, parent_transfers }) =
            self.app.follow(cx, self.replica.height())
        {
            self.replica.enter(cx.fx.now, schedule, parent_certificate);
            self.pace.enter(cx.fx.now, parent_transfers as usize);
            self.progress = Progress::new();
        }
    }

    /// Hands a consensus message to the replica, or answers one for a finished height (C4).
    pub(crate) fn receive(
        &mut self,
        cx: &mut Context,
        peer: PeerId,
        sender: Sender,
        message: &sherd_consensus::Message<A::Block>,
    ) -> Arrival {
        use sherd_consensus::Message::{Proposal, Report};
        if !sender.is(peer, self.replica.committee()) {
            cx.fx.penalize(peer, "spoke for a seat that is not its own");
        } else if message.height() > self.replica.height() {
            self.app.catch_up(cx, peer);
            return Arrival::Early;
        } else if message.height() == self.replica.height() {
            self.replica.receive(cx.fx.now, sender.member, message.clone());
            self.flush(cx);
        } else if matches!(message, Proposal(_) | Report(_)) {
            // Votes that merely missed their quorum are normal, and need no answer.
            cx.fx.send([peer], Message::Ahead(sender.committee, self.replica.height()));
        }
        Arrival::Handled
    }

    /// Proposes a block that was built, or votes for one that was judged.
    pub(crate) fn on_executed(&mut self, cx: &mut Context, Execution { height, purpose, result, .. }: Execution<A>) {
        if self.progress.job.take_if(|job| (height, purpose) == (self.replica.height(), *job)).is_none() {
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
                if purpose == Purpose::Build(self.replica.view()) {
                    self.replica.propose(cx.fx.now, block.clone());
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
        if due_at.is_some_and(|time| time <= now) && cx.fx.reaches_quorum(self.committee()) {
            self.replica.expect_block(now);
        }
        if self.replica.candidate().is_some() || self.replica.must_propose() {
            self.pace.note_proposal(now);
        }
        let judge_at = self.judge(cx);
        self.note_leader(cx.fx);
        self.replica.tick(now);
        self.note_leader(cx.fx);
        self.build(cx);
        let round = Round {
            pace: &self.pace,
            has_candidate: self.replica.candidate().is_some(),
            has_block: self.progress.job.is_some() || !self.progress.executed.is_empty(),
        };
        let upkeep_at = self.app.upkeep(cx, round);
        self.flush(cx);
        earliest([due_at.filter(|&time| time > now), judge_at, upkeep_at, self.replica.wake_at()])
    }

    /// Whatever the pace, a leader leaves half of a view timeout for its round.
    fn due_at(&mut self, cx: &mut Context) -> Option<Millis> {
        let due = self.app.due(cx, &mut self.pace, self.replica.leads())?;
        self.progress.execution_time = due.execution_time;
        self.progress.work_since = due.has_work.then(|| self.progress.work_since.unwrap_or(cx.fx.now));
        let latest =
            self.progress.work_since.filter(|_| self.replica.leads()).map(|since| since + self.view_timeout / 2);
        earliest([Some(due.at), latest])
    }

    fn note_leader(&mut self, fx: &Effects) {
        self.replica.note_leader(fx.now, fx.reaches(&self.peer(self.replica.leader())), self.progress.execution_time);
    }

    fn judge(&mut self, cx: &mut Context) -> Wake {
        self.approve_if_executed(cx.fx.now);
        let candidate @ &Candidate { hash, from, .. } =
            self.replica.candidate().filter(|_| self.progress.job.is_none())?;
        match self.app.judge(cx, candidate, self.peer(from)) {
            Judgement::Execute(work) => self.start(cx.fx, Purpose::Judge(hash), work),
            Judgement::Wait(until) => return until,
            Judgement::Invalid(why) => self.refuse(hash, why),
        }
        None
    }

    fn approve_if_executed(&mut self, now: Millis) {
        if self.replica.candidate().is_some_and(|candidate| self.progress.has_executed(candidate.hash)) {
            self.replica.approve(now);
        }
    }

    fn refuse(&mut self, block: Hash, why: &str) {
        if let Some(candidate) = self.replica.candidate().filter(|candidate| candidate.hash == block) {
            let (group, from) = (self.committee().id().group, self.peer(candidate.from));
            tracing::warn!(
                height = self.replica.height(),
                "refused the block that {from} proposed to the {group}: {why}"
            );
            self.replica.refuse();
        }
    }

    fn build(&mut self, cx: &mut Context) {
        let view = self.replica.view();
        if self.replica.must_propose()
            && self.progress.job.is_none()
            && self.progress.built_in != Some(view)
            && let Some(work) = self.app.build(cx, || self.replica.origin())
        {
            self.progress.built_in = Some(view);
            self.start(cx.fx, Purpose::Build(view), work);
        }
    }

    fn start(&mut self, fx: &mut Effects, purpose: Purpose, work: Work<A>) {
        assert!(self.progress.job.replace(purpose).is_none(), "a seat runs one job at a time");
        let (committee, height) = (self.committee().id(), self.replica.height());
        fx.run(JobKind::Execute, move |_| Ok(A::job_result(Execution { committee, height, purpose, result: work() })));
    }

    /// Saves what the replica promised, sends what it said, and acts on what it decided.
    fn flush(&mut self, cx: &mut Context) {
        let (fx, sender) = (&mut *cx.fx, Sender { committee: self.committee().id(), member: self.replica.me() });
        let save =
            |record: &Record<_>| fx.write_synced(Write::put(Table::Votes, key::committee(sender.committee), record));
        for output in self.replica.drain(save) {
            match output {
                Output::Send(to, message) => {
                    fx.send(to.into_iter().map(|to| self.peer(to)), A::message(sender, message))
                }
                Output::Decided { block, certificate, from } => {
                    self.progress.decision = Some(Decision { block, certificate, from: self.peer(from) });
                }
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
            Some(at) => cx.fx.tell(A::decided(executed.swap_remove(at).1, certificate, from == cx.fx.me)),
            None => self.app.catch_up(cx, from),
        }
    }

    pub(crate) fn committee(&self) -> &Committee {
        self.replica.committee()
    }

    fn peer(&self, member: MemberIndex) -> PeerId {
        self.committee().members()[usize::from(member)].identity.peer_id
    }

    pub(crate) fn status(&self) -> SeatStatus {
        SeatStatus {
            group: self.committee().id().group,
            seats: self.committee().members()[usize::from(self.replica.me())].seats,
            height: self.replica.height(),
            view: self.replica.view(),
            leader: self.peer(self.replica.leader()),
        }
    }
}
