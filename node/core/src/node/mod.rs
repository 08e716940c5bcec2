//! The node itself: its parts, and what wakes each of them.
//!
//! A step has two halves. First every event goes to the part that it concerns, and so does whatever the parts tell each
//! other in return. Then each part, once and in order, starts what is due and says when it next needs waking.

mod answers;
mod apply;
mod boot;
mod catch_up;
mod governance;
mod inbox;
mod leader;
mod publish;
mod seats;
mod skew;
mod trouble;

use std::collections::BTreeMap;
use std::sync::Arc;

use sherd_consensus::{Certified, Height};
use sherd_directory::{Claimant, FinalBlock, Ledger, Statement};
use sherd_primitives::{BlsSignature, CommitteeId, Group, Millis};
use sherd_shard::VerifiedMicroblock;

pub(crate) use self::boot::restore;
pub use self::boot::{BootError, Config};
use self::catch_up::CatchUp;
use self::leader::LeaderWatch;
use self::seats::Seats;
use self::skew::Skew;
use crate::disk::Rebase;
use crate::effects::{Effects, Internal, Wake, earliest};
use crate::entry::Entry;
use crate::history::HistoryBuilder;
use crate::holding::Holding;
use crate::indexer::Indexer;
use crate::job::JobResult;
use crate::microblocks::Microblocks;
use crate::mining::Mining;
use crate::pending::Pending;
use crate::seat::Context;
use crate::sync::{Backfill, Server};
use crate::visible::Visibility;
use crate::{Action, Clock, Event, Gossip, Head, Status, Step, Verdict};

/// The longest that a node sleeps.
const MAX_SLEEP: Millis = 1_000;

/// The final chain, as far as this node has it.
struct Chain {
    ledger: Ledger,
    /// The last block.
    tip: Arc<Certified<FinalBlock>>,
    head: Head,
    applied_at: Millis,
    /// The epochs still on disk and the heights that began them, oldest first.
    kept_epochs: Vec<(u64, u64)>,
    rebase: Rebase,
}

/// One node, whatever its roles.
pub struct Node {
    config: Config,
    keys: Claimant,
    fx: Effects,
    wake_at: Millis,
    chain: Chain,
    microblocks: Microblocks,
    pending: Pending,
    seats: Seats,
    entry: Entry,
    indexer: Indexer,
    history: HistoryBuilder,
    visibility: Visibility,
    mining: Mining,
    catch_up: CatchUp,
    backfill: Backfill,
    server: Server,
    holding: Holding,
    skew: Skew,
    watch: LeaderWatch,
    /// Every directory member asks for the same one.
    last_answer: Option<(Statement, BlsSignature)>,
    /// When the last block before a halt came, once that halt is logged.
    halted_since: Option<Millis>,
    logged_accusations: BTreeMap<Group, (CommitteeId, Height)>,
}

impl Node {
    /// Handles `events`, then starts whatever has become possible or due.
    pub fn step(&mut self, clock: Clock, events: impl IntoIterator<Item = Event>) -> Step {
        assert!(clock.monotonic >= self.fx.now, "the monotonic clock never goes back");
        (self.fx.now, self.fx.unix) = (clock.monotonic, clock.unix);
        self.handle_internal();
        for event in events {
            self.handle(event);
            self.handle_internal();
        }
        let (now, wake) = (self.fx.now, self.advance());
        self.wake_at = if self.fx.internal.is_empty() { wake.unwrap_or(Millis::MAX).min(now + MAX_SLEEP) } else { now };
        std::mem::take(&mut self.fx.step)
    }

    /// When [`Node::step`] must next be called, even with no event, in monotonic time. It may be at once.
    pub fn wake_at(&self) -> Millis {
        self.wake_at
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::PeerUp(peer) => {
                if self.fx.is_seated(&peer) {
                    self.watch.ask_at = 0;
                }
                if self.fx.peers.insert(peer) && self.fx.peers.len() == 1 {
                    self.catch_up.fetch.restart(self.fx.now, Some(peer));
                }
            }
            Event::PeerDown(peer) => self.fx.forget(&peer),
            Event::Message(peer, message) => self.on_message(peer, message),
            Event::Gossip(id, peer, gossip) => self.on_gossip(id, peer, gossip),
            Event::Submit(ticket, transfers) => {
                let syncing = self.is_syncing();
                self.entry.submit(&mut self.fx, &self.chain.ledger, syncing, ticket, &transfers);
            }
            Event::Approve(approval) => self.approve(&approval),
            Event::Backlog(depth) => self.entry.on_backlog(self.fx.now, depth),
            Event::Solved(nonce) => self.mining.on_solved(nonce),
            Event::Leave => self.leave(),
            Event::Done(outcome) => match *outcome.0 {
                Ok(result) => self.on_job_result(result),
                Err(error) => self.fx.stop(format_args!("cannot read the database: {error}")),
            },
        }
    }

    fn on_job_result(&mut self, result: JobResult) {
        let (seats, mut cx) = self.seats();
        match result {
            JobResult::FinalBlock(execution) => {
                if let Some(seat) = seats.directory(execution.committee) {
                    seat.on_executed(&mut cx, execution);
                }
            }
            JobResult::Microblock(execution) => {
                if let Some(seat) = seats.shard(execution.committee) {
                    seat.on_executed(&mut cx, execution);
                }
            }
            JobResult::LoggedBlock(execution) => {
                if let Some(seat) = seats.raft(execution.committee.epoch) {
                    seat.on_executed(&mut cx, execution);
                }
            }
            JobResult::Forwards(checked) => {
                if let Some(seat) = seats.raft(checked.epoch) {
                    seat.app.on_checked(cx.fx, cx.ledger, checked);
                }
            }
            JobResult::Checked(checked) => {
                if let Some(seat) = seats.shard(checked.committee) {
                    seat.app.on_checked(cx.fx, cx.ledger, checked);
                }
            }
            JobResult::Endorsement(endorsement) => {
                if let Some(seat) = &mut seats.directory {
                    seat.app.on_endorsement(cx.fx, endorsement);
                }
            }
            JobResult::Imported(imported) => self.on_imported(imported),
            JobResult::Served(peer, reply, bytes) => self.server.on_served(&mut self.fx, peer, reply, bytes),
            JobResult::Indexed(part, indexed) => {
                let resolved = self.indexer.on_indexed(&mut self.fx, part, indexed);
                resolved.iter().for_each(|(id, lost)| self.entry.resolve(id, *lost));
            }
            JobResult::History(run) => self.history.on_run(&mut self.fx, run),
            JobResult::Backfilled(done) => {
                self.backfill.on_filled(&mut self.fx, &mut self.chain.head, &mut self.indexer, done);
            }
            JobResult::ChunkChecked(job, found) => self.on_chunk_checked(&job, found),
            JobResult::ChunkEncoded(height, chunk) => {
                self.chain.rebase.on_chunk(&mut self.fx, &mut self.chain.head, height, chunk);
            }
        }
    }

    fn handle_internal(&mut self) {
        while let Some(internal) = self.fx.internal.pop_front() {
            match internal {
                Internal::Message(message) => self.on_message(self.fx.me, message),
                Internal::FinalBlockDecided { transition, block, led } => {
                    if led {
                        self.publish_block(&transition, &block);
                    }
                    self.apply_decided(*transition, block);
                }
                Internal::MicroblockDecided { microblock, led } => {
                    let microblock = VerifiedMicroblock::trusted(microblock);
                    if led {
                        self.publish_microblock(&microblock);
                    }
                    self.microblocks.insert(&mut self.fx, &self.chain.ledger, microblock);
                }
                Internal::MicroblockChecked(header) => {
                    if let (Seats { directory: Some(seat), .. }, cx) = self.seats() {
                        seat.app.on_checked_by_seat(&cx, *header);
                    }
                }
                Internal::Evidence(evidence) => {
                    if self.pending.receive_evidence(&self.chain.ledger, &evidence) == Verdict::Accept {
                        self.fx.act(Action::Publish(Gossip::Evidence(evidence)));
                    }
                }
                Internal::ChainGrew => {
                    let (seats, mut cx) = self.seats();
                    seats.follow(&mut cx);
                    self.retry_held();
                }
            }
        }
    }

    /// Seats come first, since they tell the fetchers what is missing. Users are answered last, when readers can see why.
    fn advance(&mut self) -> Wake {
        let syncing = self.is_syncing();
        let (seats, mut cx) = self.seats();
        let (seats_at, leader_at) = (seats.advance(&mut cx), self.watch_leader());
        let (blocks_at, halt_at) = (self.catch_up(), self.watch_for_halt());
        let (fx, Chain { ledger, head, .. }) = (&mut self.fx, &self.chain);
        let unbroken = self.backfill.gaps().first().map_or(head.height, |gap| gap.start() - 1);
        self.history.advance(fx, head, self.visibility.latest(), self.indexer.indexed_height(unbroken).min(unbroken));
        earliest([
            seats_at,
            leader_at,
            blocks_at,
            halt_at,
            self.backfill.advance(fx, ledger, &self.indexer),
            self.microblocks.advance(fx, ledger),
            self.mining.advance(fx, ledger, syncing),
            self.indexer.advance(fx, ledger, head),
            self.visibility.advance(fx, ledger, head, &self.indexer, self.backfill.gaps()),
            self.entry.advance(fx, ledger, syncing),
        ])
    }

    /// The seats, and the rest of the node as they see it.
    fn seats(&mut self) -> (&mut Seats, Context<'_>) {
        let cx = Context {
            fx: &mut self.fx,
            ledger: &self.chain.ledger,
            tip: &self.chain.tip,
            microblocks: &mut self.microblocks,
            pending: &self.pending,
            blocks: &mut self.catch_up.fetch,
            entry: &self.entry,
            lookup: self.chain.head.lookup,
        };
        (&mut self.seats, cx)
    }

    /// The state after the last final block. Readers on other threads use [`VisibleChain`](crate::VisibleChain).
    pub fn ledger(&self) -> &Ledger {
        &self.chain.ledger
    }

    /// How the node is doing.
    pub fn status(&self) -> Status {
        Status {
            identity: self.keys.identity,
            height: self.chain.ledger.height(),
            last_block_age: self.fx.now - self.chain.applied_at,
            leader: self.live_leader(),
            leader_age: self.watch.heard_at.map(|time| self.fx.now - time),
            syncing: self.is_syncing(),
            snapshot_progress: self.catch_up.snapshot_progress(),
            peers: self.fx.peers.iter().copied().collect(),
            seats: self.seats.status(),
            miner: self.mining.state(),
            earned: self.chain.head.earned,
            entry_pending: self.entry.pending(),
            shard_pending: self.seats.pending(),
            held_bytes: self.holding.bytes(),
            clock_skew: self.skew.confirmed(),
            problems: self.problems(),
            counters: self.fx.counters,
            round_times: self.fx.round_times,
            times_to_final: self.entry.times_to_final(),
        }
    }
}
