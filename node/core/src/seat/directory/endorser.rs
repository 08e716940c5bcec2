//! V2, V3: a directory member's part in endorsing one shard's microblocks.
//!
//! When it is this member's turn, the shard sends it the header and the bodies while it is still voting. Otherwise the
//! member steps in only if a certified microblock stays unendorsed, and fetches the bodies.

use std::collections::BTreeMap;

use sherd_directory::{Ledger, Shares};
use sherd_primitives::{CommitteeId, FastMap, FastSet, Hash, MemberIndex, Millis, PeerId};
use sherd_shard::pace::{BODIES_GRACE, RoundPace};
use sherd_shard::{Batch, MicroHeader, MicroblockId, ShardChain, Unauthorised};

use crate::effects::{Effects, Wake, earliest};
use crate::fetch::Fetch;
use crate::job::JobResult;
use crate::seat::Context;
use crate::{JobKind, Request, Write};

/// The bytes that shards may have sent ahead of their headers, in all. One member may use twice its even share.
const MAX_PUSHED_BYTES: usize = 64 << 20;
/// How long a body waits for a header that names it.
const BODY_WAIT: Millis = 2_000;
/// Microblocks of one shard that are being gathered or checked at once.
const MAX_ACTIVE: usize = 2;
/// A member whose headers have gone uncertified this often gets no more checks ahead of a certificate.
const MAX_WASTED: u32 = 8;
const FETCH_TIMEOUT: Millis = 1_000;

/// The result of checking one microblock, with its bodies.
pub(crate) struct Endorsement {
    pub(crate) epoch: u64,
    pub(crate) id: MicroblockId,
    result: Result<Vec<(Hash, Batch)>, Unauthorised>,
}

enum State {
    /// Other members have the turn, until this time.
    Standby(Millis),
    Gathering(Fetch),
    Checking,
    /// With when to send the endorsement, which is again and again until the microblock is merged.
    Endorsed(Millis),
    Refused,
}

struct Task {
    header: MicroHeader,
    is_certified: bool,
    state: State,
}

struct Body {
    batch: Batch,
    since: Millis,
    /// `None` if it was fetched.
    pushed_by: Option<MemberIndex>,
}

pub(super) struct Endorser {
    /// The shard, in its current term.
    committee: CommitteeId,
    tasks: BTreeMap<MicroblockId, Task>,
    bodies: FastMap<Hash, Body>,
    pushed: FastMap<MemberIndex, usize>,
    wasted: FastMap<MemberIndex, u32>,
}

fn gathering(ask_at: Millis, first: Option<PeerId>) -> State {
    let mut fetch = Fetch::with_timeout(FETCH_TIMEOUT);
    fetch.want(ask_at, first);
    State::Gathering(fetch)
}

/// Whether a microblock at this height could be merged soon. The shard may be a few final blocks ahead of this node.
pub(super) fn is_near(ledger: &Ledger, id: &MicroblockId) -> bool {
    let window = |(next, _)| next..next + 2 * ShardChain::MAX_LEAD as u64;
    ledger.next_microblock(id.shard).is_some_and(|next| window(next).contains(&id.height))
}

impl Endorser {
    pub(super) fn new(committee: CommitteeId) -> Self {
        let (tasks, bodies, pushed, wasted) = Default::default();
        Self { committee, tasks, bodies, pushed, wasted }
    }

    /// Takes a header that `member` of the shard says it has just proposed.
    pub(super) fn on_proposed(&mut self, cx: &Context, member: MemberIndex, peer: PeerId, header: &MicroHeader) {
        let id = header.id();
        let rivals = self.tasks.iter().filter(|(other, _)| other.height == id.height && **other != id);
        let welcome = header.origin.proposer == member
            && is_near(cx.ledger, &id)
            && cx.ledger.needs_endorsement(header)
            && self.wasted.get(&member) < Some(&MAX_WASTED)
            && rivals.count() < 2;
        if welcome && !self.tasks.contains_key(&id) {
            let state = gathering(cx.fx.now + BODIES_GRACE, Some(peer));
            self.tasks.insert(id, Task { header: header.clone(), is_certified: false, state });
        }
    }

    /// Takes a batch that `member`, one of `members` in one of `shards`, says a proposal names.
    pub(super) fn on_body(&mut self, now: Millis, member: MemberIndex, batch: &Batch, members: usize, shards: usize) {
        self.forget_bodies(now);
        let (budget, own) = (MAX_PUSHED_BYTES / shards, self.pushed.get(&member).copied().unwrap_or(0));
        let has_room = own < 2 * budget / members && self.pushed.values().sum::<usize>() < budget;
        if has_room && batch.unpack().is_some() {
            self.bodies.entry(batch.digest()).or_insert_with(|| {
                *self.pushed.entry(member).or_default() += charge(batch);
                Body { batch: batch.clone(), since: now, pushed_by: Some(member) }
            });
        }
    }

    pub(super) fn on_fetched(&mut self, now: Millis, peer: PeerId, batches: &FastMap<Hash, Batch>) {
        for Task { header, state, .. } in self.tasks.values_mut() {
            let State::Gathering(fetch) = state else { continue };
            let held = self.bodies.len();
            for selection in &header.selections {
                // A batch may be no larger than its marks, which the header's size limit counts.
                if let Some(batch) = batches.get(&selection.batch).filter(|batch| selection.marked(batch).is_ok()) {
                    self.bodies.entry(selection.batch).or_insert(Body {
                        batch: batch.clone(),
                        since: now,
                        pushed_by: None,
                    });
                }
            }
            if self.bodies.len() > held {
                fetch.restart(now, Some(peer));
            } else if batches.is_empty() && fetch.last_asked() == Some(peer) {
                fetch.skip(now);
            }
        }
    }

    /// This node's own seat in the shard has checked and stored all that `header` names.
    pub(super) fn on_checked_by_seat(&mut self, now: Millis, header: MicroHeader) {
        let task =
            self.tasks.entry(header.id()).or_insert(Task { header, is_certified: false, state: State::Checking });
        task.state = State::Endorsed(now);
    }

    pub(super) fn on_checked(&mut self, fx: &mut Effects, Endorsement { epoch, id, result }: Endorsement) {
        let Some(task) = self.tasks.get_mut(&id).filter(|task| matches!(task.state, State::Checking)) else { return };
        fx.counters.endorsed += u64::from(task.header.transfers());
        task.state = match result {
            Ok(bodies) => {
                fx.write_all(bodies.iter().map(|(digest, batch)| Write::batch(epoch, digest, batch)));
                State::Endorsed(fx.now)
            }
            Err(why) => {
                tracing::warn!(hash = %id.hash, "refused to endorse microblock {} of shard {}: {why}", id.height, id.shard);
                State::Refused
            }
        };
        // The room is needed for the next microblock's bodies.
        task.header.selections.clone().iter().for_each(|selection| self.forget_body(&selection.batch));
    }

    /// Forgets the microblocks that can no longer be merged.
    pub(super) fn follow(&mut self, now: Millis, ledger: &Ledger, committee: CommitteeId, merged: &[MicroblockId]) {
        if committee != self.committee {
            *self = Self::new(committee);
        }
        for (id, task) in self.tasks.extract_if(.., |id, _| !is_near(ledger, id)) {
            if !task.is_certified && !merged.contains(&id) {
                *self.wasted.entry(task.header.origin.proposer).or_default() += 1;
            }
        }
        self.forget_bodies(now);
    }

    /// Starts what is due, and returns the microblocks whose endorsements are to be sent.
    pub(super) fn advance(
        &mut self,
        cx: &mut Context,
        shard: u16,
        me: MemberIndex,
        shares: &Shares,
        pace: &RoundPace,
    ) -> (Vec<MicroblockId>, Wake) {
        let (now, timeout) = (cx.fx.now, cx.ledger.timing().view_timeout_ms);
        let mut wake = self.note_certified(cx, shard, me, shares, pace);
        let (mut endorsed, mut checking) = (Vec::new(), 0);
        // Certified microblocks go first, so that no proposal that goes nowhere keeps one waiting.
        let mut tasks: Vec<_> = self.tasks.iter_mut().collect();
        tasks.sort_by_key(|(_, task)| (!matches!(task.state, State::Checking), !task.is_certified));
        for (id, task) in tasks {
            match &mut task.state {
                State::Endorsed(send_at) => {
                    if *send_at <= now {
                        endorsed.push(*id);
                        // An uncertified rival must not take the certified one's place among the shares.
                        *send_at = if task.is_certified { now + timeout } else { Millis::MAX };
                    }
                    wake = earliest([wake, Some(*send_at)]);
                }
                State::Checking => checking += 1,
                // Who has code is judged at the microblock's base (X2).
                State::Gathering(_) if checking < MAX_ACTIVE && task.header.base <= cx.ledger.height() => {
                    checking += 1;
                    wake = earliest([wake, gather(cx, *id, task, &self.bodies)]);
                }
                State::Gathering(_) | State::Standby(_) | State::Refused => {}
            }
        }
        (endorsed, wake)
    }

    /// Gives each certified microblock a task, and steps in for those that have waited out the other members' turns.
    fn note_certified(&mut self, cx: &Context, shard: u16, me: MemberIndex, shares: &Shares, pace: &RoundPace) -> Wake {
        let (now, ledger, mut wake) = (cx.fx.now, cx.ledger, None);
        let timeout = ledger.timing().view_timeout_ms;
        let chain = cx.microblocks.chain(ledger, shard).take(ShardChain::MAX_LEAD);
        for microblock in chain.filter(|microblock| ledger.needs_endorsement(&microblock.header)) {
            let task = self.tasks.entry(microblock.id()).or_insert_with(|| {
                let groups = cx.endorsers(shard, microblock.header.height);
                let turn = groups.iter().take_while(|group| !group.contains(&me)).count() as Millis;
                let state = State::Standby(now + turn * pace.patience(microblock.transfers() as usize));
                Task { header: microblock.header.clone(), is_certified: true, state }
            });
            task.is_certified = true;
            match &mut task.state {
                State::Endorsed(send_at @ Millis::MAX) => *send_at = now + timeout,
                &mut State::Standby(until) => {
                    // Endorsements that do not get it merged may be forged, or not have reached any leader.
                    let until = until + if ledger.is_endorsed(microblock, shares) { 2 * timeout } else { 0 };
                    if until <= now {
                        let proposer =
                            ledger.committees().shards[usize::from(shard)].member(microblock.header.origin.proposer);
                        task.state = gathering(
                            now,
                            proposer.map(|member| member.identity.peer_id).filter(|it| cx.fx.reaches(it)),
                        );
                    } else {
                        wake = earliest([wake, Some(until)]);
                    }
                }
                _ => {}
            }
        }
        wake
    }

    fn forget_bodies(&mut self, now: Millis) {
        let mut old: FastSet<_> =
            self.bodies.iter().filter(|(_, body)| body.since + BODY_WAIT <= now).map(|it| *it.0).collect();
        for task in self
            .tasks
            .values()
            .filter(|task| !old.is_empty() && matches!(task.state, State::Gathering(_)))
            .collect::<Vec<_>>()
        {
            task.header.selections.iter().for_each(|selection| _ = old.remove(&selection.batch));
        }
        old.iter().for_each(|digest| self.forget_body(digest));
    }

    fn forget_body(&mut self, digest: &Hash) {
        if let Some(Body { batch, pushed_by: Some(member), .. }) = self.bodies.remove(digest) {
            *self.pushed.entry(member).or_default() -= charge(&batch);
        }
    }
}

/// Each body counts as a kilobyte at least, which bounds their number too.
fn charge(batch: &Batch) -> usize {
    batch.0.len().max(1_024)
}

/// Starts the check if every body is there, and otherwise asks for the rest when that is due.
fn gather(cx: &mut Context, id: MicroblockId, task: &mut Task, bodies: &FastMap<Hash, Body>) -> Wake {
    let State::Gathering(fetch) = &mut task.state else { return None };
    let (epoch, digests) = (task.header.epoch, task.header.selections.iter().map(|selection| selection.batch));
    let missing: Vec<_> = digests.clone().filter(|digest| !bodies.contains_key(digest)).collect();
    if !missing.is_empty() {
        // Members of the directory hold what they have endorsed, and so does this node's own disk after a restart.
        let committees = cx.ledger.committees();
        let holders = committees.shards[usize::from(id.shard)].peers().chain(committees.directory.peers());
        if let Some(peer) = fetch.poll(cx.fx, |fx| holders.filter(|peer| fx.reaches(peer)).collect()) {
            cx.fx.ask(peer, Request::Batches(epoch, missing));
        }
        return fetch.due();
    }
    let batches: Vec<_> = digests.map(|digest| bodies[&digest].batch.clone()).collect();
    let (header, ledger) = (task.header.clone(), cx.ledger.clone());
    task.state = State::Checking;
    cx.fx.run(JobKind::Check, move |_| {
        let digests = header.selections.iter().map(|selection| selection.batch);
        let signed = header.signed_transfers(&batches, &**ledger.crypto(), &ledger.genesis().transfers);
        let authorised = signed.and_then(|transfers| header.check_delta(&transfers, ledger.rules(), &ledger));
        let result = authorised.map(|()| digests.zip(batches).collect());
        Ok(JobResult::Endorsement(Endorsement { epoch, id, result }))
    });
    None
}
