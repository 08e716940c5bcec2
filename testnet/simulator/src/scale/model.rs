//! The protocol as a pipeline, with no faults and no change of epoch.
//!
//! One typical node stands for all the members of a committee, and one for the entry nodes, which are also lookup
//! nodes. Transfers are counted in bundles and not followed singly. Limits and pacing are the product's own.

use std::collections::{BTreeSet, VecDeque};

use rand::{RngExt, SeedableRng};
use sherd_core::{MAX_INDEX_TASKS, REPLY_BYTES};
use sherd_directory::FinalBody;
use sherd_network::MESH_PEERS;
use sherd_primitives::{Committee, Millis};
use sherd_shard::pace::{ENTRY_WINDOW, RoundPace, SendPace};
use sherd_shard::{EntryPoolLimits, MicroHeader, OWNERS_PER_ENTRY, ShardChain};

use self::Node::{Directory, Entry, Member};
use self::Resource::{Executor, Link, Thread, Unindexed, Workers};
use super::timeline::Stage::{Alone, Wait, Work};
use super::timeline::Timeline;
use super::{Design, Figures, SEATS, SHARDS, Seconds, UnitCosts};
use crate::Rng;

// These are assumed. All other costs are measured.
/// The mean one-way delay. Each is drawn from within a fifth of it.
pub(super) const DELAY: Seconds = 0.075;
const LINK_BYTES_PER_SECOND: f64 = 1e9 / 8.0;
/// Of 8 cores, one runs the protocol thread, one executes blocks, and two are left to sockets and the disk.
pub(super) const WORKERS: usize = 4;
const ENTRY_NODES: f64 = 16.0;
const DISK_SYNC: Seconds = 0.002;
/// The protocol thread's step for one batch, beside the work on its transfers.
const STEP: Seconds = 50e-6;
/// TCP, noise and yamux headers, and the message's own.
const FRAMING_BYTES: f64 = 150.0;
const FINAL_BLOCK_BYTES: f64 = 1_500.0;

const MESH: f64 = MESH_PEERS as f64;
const OTHERS: f64 = SEATS as f64 - 1.0;
/// Rates and times are taken from the second half of a run.
const DURATION: Seconds = 400.0;
/// Users' transfers arrive in steps of this long.
const TICK: Seconds = 0.02;
const EPOCH: Millis = 300_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Node {
    Member(usize),
    Directory,
    Entry,
}

fn nodes() -> impl Iterator<Item = Node> {
    (0..SHARDS).map(Member).chain([Directory, Entry])
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Resource {
    /// The protocol thread.
    Thread(Node),
    /// The thread that executes blocks.
    Executor(Node),
    Workers(Node),
    /// The busier direction: an owner's sending, an entry node's or an endorser's receiving.
    Link(Node),
    /// The indexer's slots.
    Unindexed,
}

type Stage = super::timeline::Stage<Resource>;

/// Transfers that travel together.
#[derive(Clone, Copy, Default)]
struct Bundle {
    transfers: f64,
    batches: f64,
    /// The sum of the times at which they were accepted.
    accepted: Seconds,
}

impl Bundle {
    fn add(&mut self, other: Self) {
        self.transfers += other.transfers;
        self.batches += other.batches;
        self.accepted += other.accepted;
    }

    fn scaled(self, share: f64) -> Self {
        Self { transfers: self.transfers * share, batches: self.batches * share, accepted: self.accepted * share }
    }
}

enum Event {
    Tick,
    /// A shard's members have its owners' batches.
    Sealed(usize, Bundle),
    Pooled(usize, Bundle),
    /// A shard's leader has the commit certificate of the microblock at this height.
    Certified(usize, usize, Bundle),
    /// A microblock has crossed the network.
    Spread(usize, usize, Bundle),
    /// The directory has checked its certificate, or has its endorsements.
    Backed(usize, usize, Bundle),
    /// The directory's leader has the commit certificate for these runs of microblocks.
    Finalised(Vec<Vec<Bundle>>),
    BlockSpread(Vec<Vec<Bundle>>),
    /// A committee starts on its next height.
    Entered(Node),
    /// A shard's members have applied this many of its microblocks.
    Merged(usize, usize),
    /// The entry nodes have applied one shard's part of a final block.
    Applied(Bundle),
    Indexed(Bundle),
}

/// A committee's place in its rounds.
#[derive(Default)]
struct Rounds {
    under_way: bool,
    pace: RoundPace,
    blocks: usize,
    transfers: f64,
}

impl Rounds {
    fn enter(&mut self, now: Seconds) {
        self.under_way = false;
        self.pace.enter(millis(now));
    }

    fn begin(&mut self, now: Seconds, transfers: f64) {
        self.pace.note_proposal(millis(now));
        (self.under_way, self.blocks, self.transfers) = (true, self.blocks + 1, self.transfers + transfers);
    }

    fn mean_block(&self) -> f64 {
        self.transfers / self.blocks as f64
    }
}

#[derive(Default)]
struct Shard {
    rounds: Rounds,
    /// Transfers that its members are checking.
    checking: f64,
    pool: VecDeque<Bundle>,
    /// How many microblocks its members have seen merged.
    merged: usize,
    /// Its microblocks from the directory's next on, with gaps for those still on their way.
    mergeable: VecDeque<Option<Bundle>>,
    /// The heights that have one of their certificate and their endorsements.
    half_backed: BTreeSet<usize>,
    chosen: usize,
}

pub(super) struct Model<'a> {
    design: Design,
    costs: &'a UnitCosts,
    offered: f64,
    timeline: Timeline<Resource, Event>,
    rng: Rng,
    shards: [Shard; SHARDS],
    directory: Rounds,
    pace: SendPace,
    /// Accepted and not yet sent.
    unsent: Bundle,
    /// Accepted and not yet shown as final.
    held: f64,
    /// Transfers shown as final in the second half, and the sum of their waits.
    finished: (f64, Seconds),
    /// The shares of the entry nodes' room and of shard 0's lead in use, at each tick.
    samples: Vec<[f64; 2]>,
}

fn millis(time: Seconds) -> Millis {
    (time * 1e3) as Millis
}

fn sending(bytes: f64, copies: f64) -> Seconds {
    (bytes + FRAMING_BYTES) * copies / LINK_BYTES_PER_SECOND
}

impl<'a> Model<'a> {
    pub(super) fn new(design: Design, costs: &'a UnitCosts, offered: f64) -> Self {
        let resources = nodes()
            .flat_map(|node| [(Thread(node), 1), (Executor(node), 1), (Workers(node), WORKERS), (Link(node), 1)]);
        Self {
            design,
            costs,
            offered,
            timeline: Timeline::new(resources.chain([(Unindexed, MAX_INDEX_TASKS)])),
            rng: Rng::seed_from_u64(0),
            shards: Default::default(),
            directory: Rounds::default(),
            pace: SendPace::default(),
            unsent: Bundle::default(),
            held: 0.0,
            finished: (0.0, 0.0),
            samples: Vec::new(),
        }
    }

    pub(super) fn run(mut self) -> Figures {
        self.accept();
        while let Some(event) = self.timeline.next_event().filter(|_| self.timeline.now < DURATION) {
            self.handle(event);
            (0..SHARDS).for_each(|shard| self.propose_microblock(shard));
            self.propose_final_block();
        }
        let used = |resource| self.timeline.utilisation(resource);
        let sampled = |at: usize| self.samples.iter().map(|sample| sample[at]).sum::<f64>() / self.samples.len() as f64;
        let utilisation = vec![
            ("final block size", self.directory.mean_block() / f64::from(FinalBody::MAX_TRANSFERS)),
            ("microblock size", self.shards[0].rounds.mean_block() / MicroHeader::MAX_TRANSFERS as f64),
            ("shard's lead", sampled(1)),
            ("entry node: room", sampled(0)),
            ("shard member: protocol thread", used(Thread(Member(0)))),
            ("shard member: checkers", used(Workers(Member(0)))),
            ("shard member: uplink", used(Link(Member(0)))),
            ("directory member: protocol thread", used(Thread(Directory))),
            ("directory member: executor", used(Executor(Directory))),
            ("directory member: endorsing and merging", used(Workers(Directory))),
            ("directory member: link", used(Link(Directory))),
            ("entry node: protocol thread", used(Thread(Entry))),
            ("entry node: checks and indexing", used(Workers(Entry))),
            ("entry node: downlink", used(Link(Entry))),
            ("entry node: fetch slots", used(Unindexed)),
        ];
        let (transfers, waited) = self.finished;
        Figures { rate: transfers / (DURATION / 2.0), time_to_final: waited / transfers, utilisation }
    }

    fn handle(&mut self, event: Event) {
        let now = self.timeline.now;
        match event {
            Event::Tick => self.accept(),
            Event::Sealed(shard, bundle) => self.check(shard, bundle),
            Event::Pooled(shard, bundle) => {
                self.shards[shard].checking -= bundle.transfers;
                self.shards[shard].pool.push_back(bundle);
            }
            Event::Certified(shard, height, bundle) => {
                self.announce(Member(shard), 0.0);
                let stages = self.gossip(Member(shard), self.microblock_bytes(bundle), self.receiving(bundle));
                self.timeline.start(stages, Event::Spread(shard, height, bundle));
            }
            Event::Spread(shard, height, bundle) => {
                for node in nodes() {
                    self.timeline.start([Work(Link(node), sending(self.microblock_bytes(bundle), MESH - 1.0))], None);
                    let then = (node == Directory).then_some(Event::Backed(shard, height, bundle));
                    self.timeline.start([Work(Thread(node), self.receiving(bundle))], then);
                }
            }
            Event::Backed(shard, height, bundle) => {
                let Shard { mergeable, chosen, half_backed, .. } = &mut self.shards[shard];
                if self.design.is_endorsed && half_backed.insert(height) {
                    return;
                }
                half_backed.remove(&height);
                mergeable.resize(mergeable.len().max(height - *chosen), None);
                mergeable[height - *chosen - 1] = Some(bundle);
            }
            Event::Finalised(runs) => {
                let transfers = total(runs.iter().flatten()).transfers;
                self.announce(Directory, self.costs.commit.at(transfers));
                let stages = self.gossip(Directory, FINAL_BLOCK_BYTES, self.certificate());
                self.timeline.start(stages, Event::BlockSpread(runs));
            }
            Event::BlockSpread(runs) => self.apply(&runs),
            Event::Entered(node) => {
                let rounds =
                    if let Member(shard) = node { &mut self.shards[shard].rounds } else { &mut self.directory };
                rounds.enter(now);
            }
            Event::Merged(shard, count) => self.shards[shard].merged += count,
            Event::Applied(bundle) => self.index(bundle),
            Event::Indexed(bundle) => {
                self.held -= bundle.transfers;
                if now >= DURATION / 2.0 {
                    self.finished.0 += bundle.transfers;
                    self.finished.1 += now * bundle.transfers - bundle.accepted;
                }
            }
        }
    }

    fn delay(&mut self) -> Stage {
        Wait(DELAY * self.rng.random_range(0.8..1.2))
    }

    /// S3, S7: entry nodes accept what they have room for, and send it on when their pace says.
    fn accept(&mut self) {
        let now = self.timeline.now;
        let room = ENTRY_NODES * EntryPoolLimits::default().runnable.min(SHARDS * ENTRY_WINDOW) as f64;
        let transfers = (self.offered * TICK).min(room - self.held).max(0.0);
        self.held += transfers;
        self.unsent.add(Bundle { transfers, batches: 0.0, accepted: transfers * (now - TICK / 2.0 - DISK_SYNC) });
        let lead = self.shards[0].rounds.blocks - self.shards[0].merged;
        self.samples.push([self.held / room, lead as f64 / ShardChain::MAX_LEAD as f64]);
        self.timeline.start([Work(Workers(Entry), transfers / ENTRY_NODES * self.costs.check.at(1.0))], None);
        self.timeline.start([Work(Thread(Entry), transfers / ENTRY_NODES * self.costs.entry_pool)], None);
        self.timeline.start([Wait(TICK)], Event::Tick);

        let ready = Some((self.unsent.transfers / ENTRY_NODES) as usize / SHARDS).filter(|&ready| ready > 0);
        let in_flight = ((self.held - self.unsent.transfers) / ENTRY_NODES) as usize;
        if self.pace.send_at(millis(now), ready, in_flight, EPOCH).is_some_and(|at| at <= millis(now)) {
            self.pace.note_sent(millis(now), (self.held / ENTRY_NODES) as usize);
            let each = std::mem::take(&mut self.unsent).scaled(1.0 / SHARDS as f64);
            (0..SHARDS).for_each(|shard| self.seal(shard, each));
        }
    }

    /// S4: each owner checks what an entry node sends it, and sends that to every member as a batch.
    fn seal(&mut self, shard: usize, mut bundle: Bundle) {
        bundle.batches = hit(ENTRY_NODES * OWNERS_PER_ENTRY as f64, bundle.transfers);
        let (node, batch) = (Member(shard), bundle.transfers / bundle.batches);
        let stages = [
            Alone(Thread(Entry), 0.0),
            self.delay(),
            Work(Workers(node), self.costs.check.at(batch)),
            Work(Link(node), sending(batch * self.costs.body_bytes, OTHERS)),
            self.delay(),
            Work(Thread(node), bundle.batches * STEP),
        ];
        self.timeline.start(stages, Event::Sealed(shard, bundle));
    }

    /// S5: entry nodes do not send in step, so a member takes one job for each one's batches.
    fn check(&mut self, shard: usize, bundle: Bundle) {
        let (node, costs) = (Member(shard), self.costs);
        self.shards[shard].checking += bundle.transfers;
        let job = Work(Workers(node), costs.check.at(bundle.transfers / ENTRY_NODES));
        (1..ENTRY_NODES as usize).for_each(|_| self.timeline.start([job], None));
        self.timeline.start([job, Work(Thread(node), bundle.transfers * costs.pool)], Event::Pooled(shard, bundle));
    }

    /// V2, V3: on seeing a proposal, owners send their batches to a third of the directory, which checks them all and
    /// tells the rest. The typical member has its turn at every third microblock.
    fn endorse(&mut self, shard: usize, height: usize, block: Bundle) {
        let (costs, endorsers) = (self.costs, Committee::tolerance_of(SEATS as u64) as f64 + 1.0);
        let (bytes, owners) =
            (block.transfers * costs.body_bytes, hit(SEATS as f64, ENTRY_NODES * OWNERS_PER_ENTRY as f64));
        let has_turn = (height + shard).is_multiple_of(3);
        let in_turn = |resource, time| if has_turn { Work(resource, time) } else { Wait(time) };
        let stages = [
            Wait(costs.build * block.transfers + DISK_SYNC),
            self.delay(),
            Work(Link(Member(shard)), sending(bytes / owners, endorsers)),
            self.delay(),
            in_turn(Link(Directory), sending(bytes, 1.0)),
            in_turn(Thread(Directory), block.batches * STEP),
            in_turn(Workers(Directory), costs.check.at(block.transfers) + costs.judge * block.transfers),
            Wait(DISK_SYNC),
            self.delay(),
            Work(Thread(Directory), endorsers * STEP),
        ];
        self.timeline.start(stages, Event::Backed(shard, height, block));
    }

    /// S6, S7: the oldest transfers that fit, if the lead has room.
    fn propose_microblock(&mut self, index: usize) {
        let shard = &mut self.shards[index];
        let (now, pooled) = (millis(self.timeline.now), total(&shard.pool).transfers as usize);
        if shard.rounds.under_way
            || shard.rounds.blocks - shard.merged >= ShardChain::MAX_LEAD
            || pooled == 0
            || now < shard.rounds.pace.microblock_at(now, pooled, shard.checking as usize)
        {
            return;
        }
        let mut block = Bundle::default();
        while let Some(bundle) = shard.pool.pop_front() {
            let fits = ((MicroHeader::MAX_TRANSFERS as f64 - block.transfers) / bundle.transfers)
                .min((MicroHeader::MAX_BATCHES as f64 - block.batches) / bundle.batches);
            block.add(bundle.scaled(fits.min(1.0)));
            if fits < 1.0 {
                shard.pool.push_front(bundle.scaled(1.0 - fits));
                break;
            }
        }
        shard.rounds.begin(self.timeline.now, block.transfers);
        let (height, bytes) = (shard.rounds.blocks, block.batches * self.costs.selection_bytes);
        let [build, judge] = [self.costs.build, self.costs.judge].map(|cost| cost * block.transfers);
        let stages = self.round(Member(index), build, bytes, judge);
        self.timeline.start(stages, Event::Certified(index, height, block));
        if self.design.is_endorsed {
            self.endorse(index, height, block);
        }
    }

    /// F1: shards take turns until the block is full. The leader executes it, and only then can the members.
    fn propose_final_block(&mut self) {
        let ready = self.shards.each_ref().map(|shard| shard.mergeable.iter().map_while(Option::as_ref).count());
        let (now, Rounds { under_way, pace, .. }) = (millis(self.timeline.now), &mut self.directory);
        if *under_way || ready == [0; SHARDS] {
            return;
        }
        let is_expected = |(shard, ready): (&Shard, usize)| ready == 0 && shard.rounds.blocks > shard.chosen;
        if now < pace.final_block_at(now, self.shards.iter().zip(ready).any(is_expected)) {
            return;
        }
        let (mut runs, mut transfers) = (vec![Vec::new(); SHARDS], 0.0);
        for turn in 0..SHARDS * ShardChain::MAX_LEAD {
            let index = (turn + self.directory.blocks) % SHARDS;
            let (shard, room) = (&mut self.shards[index], f64::from(FinalBody::MAX_TRANSFERS) + 0.5 - transfers);
            if let Some(Some(bundle)) =
                shard.mergeable.pop_front_if(|next| next.is_some_and(|bundle| bundle.transfers <= room))
            {
                shard.chosen += 1;
                transfers += bundle.transfers;
                runs[index].push(bundle);
            }
        }
        self.directory.begin(self.timeline.now, transfers);
        let extend = self.extend(transfers);
        // Each microblock's endorsements are half as many as a round's votes. The beacon's reveal is one more signature.
        let endorsed = if self.design.is_endorsed { runs.iter().flatten().count() as f64 } else { 0.0 };
        let make = extend + endorsed * self.costs.consensus.leader / 4.0;
        let stages = self.round(Directory, make, FINAL_BLOCK_BYTES, extend + (endorsed + 1.0) * self.certificate());
        self.timeline.start(stages, Event::Finalised(runs));
    }

    /// C2, from making a block to the leader's commit certificate.
    fn round(&mut self, node: Node, make: Seconds, bytes: f64, judge: Seconds) -> Vec<Stage> {
        let count_votes = Alone(Thread(node), self.costs.consensus.leader / 2.0);
        vec![
            Work(Executor(node), make),
            Alone(Thread(node), DISK_SYNC),
            Alone(Link(node), sending(bytes, OTHERS)),
            self.delay(),
            Work(Executor(node), judge),
            Wait(DISK_SYNC),
            self.delay(),
            count_votes,
            Wait(DISK_SYNC),
            self.delay(),
            Work(Thread(node), self.certificate()),
            Wait(DISK_SYNC),
            self.delay(),
            count_votes,
        ]
    }

    /// The commit certificate reaches the members.
    fn announce(&mut self, node: Node, commit: Seconds) {
        let stages = [self.delay(), Work(Thread(node), self.certificate() + commit)];
        self.timeline.start(stages, Event::Entered(node));
    }

    /// A publisher's copies share its link. Each relay then checks the message on its protocol thread before sending.
    fn gossip(&mut self, publisher: Node, bytes: f64, check: Seconds) -> Vec<Stage> {
        let copies = OTHERS.min(MESH + (self.design.publish_bytes / bytes).floor());
        let mut stages = vec![Alone(Link(publisher), sending(bytes, copies)), self.delay()];
        for _ in 0..(((SHARDS + 1) * SEATS) as f64 / copies).log(MESH - 1.0).ceil() as usize {
            let relay = Member(self.rng.random_range(0..SHARDS));
            stages.extend([Alone(Thread(relay), check), Alone(Link(relay), sending(bytes, MESH - 1.0)), self.delay()]);
        }
        stages
    }

    /// F2: every node outside the directory replays the final block.
    fn apply(&mut self, runs: &[Vec<Bundle>]) {
        let transfers = total(runs.iter().flatten()).transfers;
        let replay = self.certificate() + self.extend(transfers) + self.costs.commit.at(transfers);
        let share = self.costs.shared.at(transfers) / self.design.merge_cores as f64;
        for node in nodes().flat_map(|node| std::iter::repeat_n(node, self.design.merge_cores)) {
            self.timeline.start([Work(Workers(node), share)], None);
        }
        self.timeline.start([Work(Executor(Entry), replay)], None);
        for (shard, run) in runs.iter().enumerate() {
            self.timeline.start([Work(Executor(Member(shard)), replay)], Event::Merged(shard, run.len()));
            self.timeline.start([Alone(Executor(Entry), 0.0)], (!run.is_empty()).then(|| Event::Applied(total(run))));
        }
    }

    /// S8: an entry node fetches one shard's bodies, a reply at a time, and indexes them.
    fn index(&mut self, bundle: Bundle) {
        let (bytes, reading) = (bundle.transfers * self.costs.body_bytes, bundle.transfers * self.costs.index);
        let round_trips = (bytes / REPLY_BYTES as f64).ceil() * 2.0 * DELAY;
        let (download, read) = (Work(Link(Entry), sending(bytes, 1.0)), Work(Workers(Entry), reading));
        self.timeline.start([download, read], None);
        let stages = [Work(Unindexed, round_trips + sending(bytes, 1.0) + reading), Alone(Link(Entry), 0.0)];
        self.timeline.start(stages, Event::Indexed(bundle));
    }

    /// How long executing a final block takes.
    fn extend(&self, transfers: f64) -> Seconds {
        self.costs.extend.at(transfers) + self.costs.shared.at(transfers) / self.design.merge_cores as f64
    }

    /// Half of a member's block is a vote and a certificate, which bounds the check of a certificate alone.
    fn certificate(&self) -> Seconds {
        self.costs.consensus.member / 2.0
    }

    fn receiving(&self, microblock: Bundle) -> Seconds {
        self.certificate() + microblock.transfers * self.costs.receive
    }

    fn microblock_bytes(&self, microblock: Bundle) -> f64 {
        microblock.transfers * self.costs.delta_bytes + microblock.batches * self.costs.selection_bytes
    }
}

/// How many of `targets` are hit by `throws` at random.
fn hit(targets: f64, throws: f64) -> f64 {
    targets * (1.0 - (-throws / targets).exp())
}

fn total<'a>(bundles: impl IntoIterator<Item = &'a Bundle>) -> Bundle {
    let mut sum = Bundle::default();
    bundles.into_iter().for_each(|bundle| sum.add(*bundle));
    sum
}
