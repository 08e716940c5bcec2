//! The node itself: its parts, and the loop that lets each of them act.

mod apply;
mod boot;
mod catch_up;
mod inbox;
mod skew;

use std::sync::Arc;

use sherd_consensus::Certified;
use sherd_directory::{FinalBlock, Ledger};
use sherd_primitives::{Identity, Millis, Signer};
use sherd_shard::EntryPool;

pub use self::boot::{BootError, Config};
use self::catch_up::CatchUp;
use self::skew::Skew;
use crate::disk::Rebase;
use crate::effects::Effects;
use crate::entry::Entry;
use crate::holding::Holding;
use crate::indexer::Indexer;
use crate::job::JobResult;
use crate::microblocks::Microblocks;
use crate::mining::Mining;
use crate::pending::Pending;
use crate::seat::{Decided, DirectorySeat, ShardSeat};
use crate::sync::Server;
use crate::visible::Visibility;
use crate::{Action, Clock, Event, Gossip, Head, Status, Step, Verdict};

/// The longest that a node sleeps.
const MAX_SLEEP: Millis = 1_000;
/// A committee of one decides without waiting for anyone. This many passes, and the disk gets its turn.
const MAX_PASSES: usize = 16;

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
    identity: Identity,
    signer: Signer,
    fx: Effects,
    chain: Chain,
    microblocks: Microblocks,
    pending: Pending,
    directory_seat: Option<DirectorySeat>,
    shard_seats: Vec<ShardSeat>,
    entry: Entry,
    indexer: Indexer,
    visibility: Visibility,
    mining: Mining,
    catch_up: CatchUp,
    server: Server,
    holding: Holding,
    skew: Skew,
}

impl Node {
    /// Handles `events`, then does whatever has become possible or due.
    pub fn step(&mut self, clock: Clock, events: impl IntoIterator<Item = Event>) -> Step {
        (self.fx.now, self.fx.unix) = (clock.monotonic, clock.unix);
        let mut position = self.position();
        events.into_iter().for_each(|event| self.handle(event));
        let settled = (0..MAX_PASSES).any(|_| {
            self.follow_microblocks();
            if std::mem::replace(&mut position, self.position()) != position {
                self.retry_held();
            }
            self.fx.wake_at = self.fx.now + MAX_SLEEP;
            self.advance();
            self.follow_microblocks();
            let own_mail = std::mem::take(&mut self.fx.loopback);
            let settled = own_mail.is_empty() && position == self.position();
            own_mail.into_iter().for_each(|message| self.handle(Event::Message(self.fx.me, message)));
            settled
        });
        if !settled {
            self.fx.wake_at = self.fx.now;
        }
        std::mem::take(&mut self.fx.step)
    }

    /// When [`Node::step`] must next be called, even with no event, in monotonic time.
    pub fn wake_at(&self) -> Millis {
        self.fx.wake_at
    }

    /// Changes whenever a held message could have become usable, or a seat has new work.
    fn position(&self) -> (u64, u64, usize) {
        (self.chain.ledger.height(), self.shard_seats.iter().map(ShardSeat::height).sum(), self.microblocks.len())
    }

    fn follow_microblocks(&mut self) {
        self.shard_seats.iter_mut().for_each(|seat| seat.follow(self.fx.now, &self.microblocks));
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::PeerUp(peer) => {
                if self.fx.peers.insert(peer) && self.fx.peers.len() == 1 {
                    self.catch_up.ask_at_once(self.fx.now, Some(peer));
                }
            }
            Event::PeerDown(peer) => self.fx.forget(&peer),
            Event::Message(peer, message) => self.on_message(peer, message),
            Event::Gossip(id, peer, gossip) => self.on_gossip(id, peer, gossip),
            Event::Submit(ticket, transfers) => {
                let syncing = self.is_syncing();
                self.entry.submit(&mut self.fx, &self.chain.ledger, syncing, ticket, &transfers);
            }
            Event::Backlog => self.entry.on_backlog(self.fx.now),
            Event::Solved(nonce) => self.mining.on_solved(nonce),
            Event::Done(outcome) => match *outcome.0 {
                Ok(result) => self.on_job_result(result),
                Err(error) => self.fx.act(Action::Stop(format!("cannot read the database: {error}"))),
            },
        }
    }

    fn on_job_result(&mut self, result: JobResult) {
        let fx = &mut self.fx;
        match result {
            JobResult::Checked(checked) => {
                if let Some(seat) = self.shard_seats.iter_mut().find(|seat| seat.committee().id() == checked.committee)
                {
                    seat.follow(fx.now, &self.microblocks);
                    seat.on_checked(fx, &self.chain.ledger, checked);
                }
            }
            JobResult::Served(peer, reply) => self.server.on_served(fx, peer, reply),
            JobResult::Indexed(part, indexed) => {
                self.indexer.on_indexed(fx, part, indexed).iter().for_each(|(id, lost)| self.entry.resolve(id, *lost));
            }
            JobResult::ChunkChecked(job, found) => self.on_chunk_checked(&job, found),
            JobResult::ChunkEncoded(height, chunk) => {
                self.chain.rebase.on_chunk(fx, &mut self.chain.head, height, chunk)
            }
        }
    }

    fn advance(&mut self) {
        self.catch_up();
        self.follow_microblocks();
        self.advance_seats();
        let syncing = self.is_syncing();
        let (fx, Chain { ledger, head, .. }) = (&mut self.fx, &self.chain);
        self.microblocks.fetch(fx, ledger);
        for claim in self.mining.advance(fx, ledger, syncing) {
            self.pending.receive_claim(ledger, &claim);
        }
        if !syncing {
            self.entry.advance(fx, ledger);
        }
        self.indexer.advance(fx, head);
        self.visibility.advance(fx, head, &self.indexer);
    }

    fn advance_seats(&mut self) {
        let (fx, ledger, mut evidence) = (&mut self.fx, &self.chain.ledger, Vec::new());
        for seat in &mut self.shard_seats {
            if let Some(peer) = seat.advance(fx, ledger, &mut self.microblocks, &mut evidence) {
                self.catch_up.hint(fx, peer);
            }
        }
        let decided = self
            .directory_seat
            .as_mut()
            .and_then(|seat| seat.advance(fx, ledger, &mut self.microblocks, &self.pending, &mut evidence));
        for evidence in evidence {
            if self.pending.receive_evidence(ledger, &evidence) == Verdict::Accept {
                fx.act(Action::Publish(Gossip::Evidence(Box::new(evidence))));
            }
        }
        match decided {
            Some(Decided::Known { transition, certificate, led }) => {
                let block = Arc::new(Certified { block: transition.block.clone(), certificate });
                if led {
                    fx.act(Action::Publish(Gossip::Block(block.clone())));
                }
                self.apply(*transition, block);
                self.skew.observe(self.fx.unix, self.chain.ledger.header().timestamp);
            }
            Some(Decided::Unknown(peer)) => self.catch_up.hint(fx, peer),
            None => {}
        }
    }

    /// The state after the last final block. Readers on other threads use [`VisibleChain`](crate::View).
    pub fn ledger(&self) -> &Ledger {
        &self.chain.ledger
    }

    /// The transfers that this node accepted and that are not final.
    pub fn entry_pool(&self) -> &EntryPool {
        self.entry.entry_pool()
    }

    /// How the node is doing.
    pub fn status(&self) -> Status {
        let directory = self.directory_seat.iter().map(DirectorySeat::status);
        Status {
            identity: self.identity,
            height: self.chain.ledger.height(),
            last_block_age: self.fx.now - self.chain.applied_at,
            syncing: self.is_syncing(),
            snapshot_progress: self.catch_up.snapshot_progress(),
            peers: self.fx.peers.iter().copied().collect(),
            seats: directory.chain(self.shard_seats.iter().map(ShardSeat::status)).collect(),
            miner: self.mining.state(),
            earned: self.chain.head.earned,
            entry_pending: self.entry_pool().len(),
            shard_pending: self.shard_seats.iter().map(ShardSeat::pending).sum(),
            held_bytes: self.holding.bytes(),
            clock_skew: self.skew.confirmed(),
            counters: self.fx.counters,
        }
    }
}
