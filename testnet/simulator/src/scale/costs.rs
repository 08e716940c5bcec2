//! The CPU time and the bytes of each piece of the product's work, measured on the spot. Each is the best of a few runs.

use std::hint::black_box;

use rustix::time::ClockId;
use sherd_consensus::{Block, Origin};
use sherd_directory::{FinalBody, Ledger, Shares};
use sherd_primitives::{BlsSignature, RealCrypto, Transfer, codec};
use sherd_shard::{
    Batch, BatchPool, CheckedBatch, EntryPool, EntryPoolLimits, MicroHeader, Microblock, Routes, ShardChain,
    VerifiedMicroblock,
};

use super::fixture::{self, BATCH, Microblocks};
use super::{ConsensusCost, SEATS, SHARDS, Seconds, timed, timed_by};
use crate::wallets::RULES;

const REPEATS: usize = 3;
/// How many signed transfers the measurements use.
const SAMPLE: usize = sherd_shard::pace::AMPLE;

/// Times at a few sizes, in rising order.
#[derive(Debug, Clone)]
pub struct Curve(pub Vec<(usize, Seconds)>);

impl Curve {
    /// The time at any size, on the line through the two nearest measurements.
    pub fn at(&self, size: f64) -> Seconds {
        let above = self.0.partition_point(|point| (point.0 as f64) < size).clamp(1, self.0.len() - 1);
        let ((low, quick), (high, slow)) = (self.0[above - 1], self.0[above]);
        quick + (slow - quick) * (size - low as f64).max(0.0) / (high - low) as f64
    }
}

/// What the model charges. A plain time is for one transfer unless it says otherwise.
#[derive(Debug, Clone)]
pub struct UnitCosts {
    /// One block's consensus.
    pub consensus: ConsensusCost,
    /// Checking this many signatures together.
    pub check: Curve,
    /// An entry node's entry pool, from acceptance to final.
    pub entry_pool: Seconds,
    /// Digesting a batch, pooling it and retiring it.
    pub pool: Seconds,
    /// A leader's selection and execution.
    pub build: Seconds,
    /// A member's execution.
    pub judge: Seconds,
    /// Decoding, hashing and checking another shard's microblock, and encoding it for the disk.
    pub receive: Seconds,
    /// The part of [`Ledger::extend`] that runs on the calling thread, for a final block of this many transfers.
    pub extend: Curve,
    /// The part that it shares among the cores, summed over them.
    pub shared: Curve,
    /// Encoding that block's changes and freeing the state before it.
    pub commit: Curve,
    /// Reading a transfer's id out of its batch.
    pub index: Seconds,
    /// A transfer's bytes in a batch.
    pub body_bytes: f64,
    /// A transfer's bytes in a delta.
    pub delta_bytes: f64,
    /// A batch's bytes in a header.
    pub selection_bytes: f64,
}

/// The least of each time that `run` reports.
fn best<const N: usize>(mut run: impl FnMut() -> [Seconds; N]) -> [Seconds; N] {
    (0..REPEATS).map(|_| run()).fold([Seconds::MAX; N], |best, next| std::array::from_fn(|at| best[at].min(next[at])))
}

fn cpu<T>(work: impl FnOnce() -> T) -> Seconds {
    timed(|| drop(black_box(work()))).1
}

impl UnitCosts {
    /// The accounts in the state that is measured.
    pub const ACCOUNTS: usize = 4_000_000;

    /// Takes some seconds and a gigabyte. `consensus` comes from a full-size [`super::CommitteeBench`].
    pub fn measure(consensus: ConsensusCost) -> Self {
        let (transfers, mut microblocks) = (fixture::transfers(SAMPLE), Microblocks::among(Self::ACCOUNTS));
        let mut ledger = fixture::ledger(Self::ACCOUNTS, &transfers);
        let batches: Vec<_> = transfers.chunks(BATCH).map(Batch::pack).collect();
        let check = |size: usize| {
            let batches: Vec<_> = transfers[..size].chunks(BATCH).map(Batch::pack).collect();
            let (checked, time) = timed(|| Batch::check_all(&batches, &RealCrypto::default(), &RULES));
            assert!(checked.iter().all(Option::is_some));
            [time]
        };
        let check = Curve([1, BATCH, Batch::MAX_TRANSFERS, SAMPLE].map(|size| (size, best(|| check(size))[0])).into());

        let microblock = microblocks.next(&ledger, 0, SAMPLE);
        let read = |batch: &Batch| batch.unpack().into_iter().flatten().map(|bytes| Transfer::read(bytes, &RULES));
        let [entry_pool, receive, index, pool, build, judge] = best(|| {
            // A large final block comes first, which leaves the processor's caches as cold as a node's.
            merge(&mut ledger, &mut microblocks, SHARDS * SAMPLE / 4);
            let [pool, build, judge] = execute(&ledger, &VerifiedMicroblock::trusted(microblock.clone()), &transfers);
            let index = cpu(|| batches.iter().flat_map(read).filter_map(|read| Some(read.ok()?.id())).max());
            [pass_entry_pool(&ledger, &transfers), receive(&microblock), index, pool, build, judge]
        })
        .map(|time| time / SAMPLE as f64);

        let most = FinalBody::MAX_TRANSFERS as usize;
        let merges = [most / 64, most / 8, most / 4, most]
            .map(|size| (size, best(|| merge(&mut ledger, &mut microblocks, size))));
        let [extend, shared, commit] =
            [0, 1, 2].map(|part| Curve(merges.map(|(size, times)| (size, times[part])).into()));
        Self {
            consensus,
            check,
            entry_pool,
            pool,
            build,
            judge,
            receive,
            extend,
            shared,
            commit,
            index,
            body_bytes: batches.iter().map(|batch| batch.0.len()).sum::<usize>() as f64 / SAMPLE as f64,
            delta_bytes: codec::encode(&microblock.delta).len() as f64 / SAMPLE as f64,
            selection_bytes: codec::encode(&microblock.header.selections[0]).len() as f64,
        }
    }
}

fn pass_entry_pool(ledger: &Ledger, transfers: &[Transfer]) -> Seconds {
    let (mut entry_pool, mut spent) = (EntryPool::new(EntryPoolLimits::default(), 1), Vec::new());
    entry_pool.reshard(SHARDS);
    let routes = Routes { reachable: vec![vec![true; SEATS]; SHARDS], rotation: 0, spread: 0, leaders: Vec::new() };
    cpu(|| {
        for transfer in transfers {
            entry_pool.accept(0, transfer, ledger.account(&transfer.sender()), 0).expect("the transfer is funded");
        }
        black_box(entry_pool.dispatch(0, &routes).iter().map(|sent| Batch::pack(&sent.transfers)).collect::<Vec<_>>());
        transfers.iter().for_each(|transfer| entry_pool.settle(0, transfer.sender(), 1, &mut spent));
        spent.iter().for_each(|id| entry_pool.resolve(id, false));
    })
}

/// A shard member's times to pool, build and judge, with half its lead used up by copies of `unmerged`.
fn execute(ledger: &Ledger, unmerged: &VerifiedMicroblock, transfers: &[Transfer]) -> [Seconds; 3] {
    let (committee, schedule) =
        (ledger.committees().shards[0].clone(), ledger.epoch_state().shards[0].schedule.clone());
    let (mut chain, mut pool) =
        (ShardChain::new(committee, 0, SHARDS, schedule, ledger.hash(), 0), BatchPool::default());
    (0..ShardChain::MAX_LEAD / 2).for_each(|_| chain.push(unmerged.clone()));
    let pooling = cpu(|| {
        for (owner, part) in (0..).zip(transfers.chunks(BATCH)) {
            pool.insert(0, CheckedBatch { digest: Batch::pack(part).digest(), transfers: part.to_vec() }, owner);
        }
    });
    let ((header, _), build) = timed(|| chain.build(Origin::default(), &pool.snapshot(), 0, ledger));
    assert_eq!(header.transfers() as usize, transfers.len());
    // The leader has just read these accounts, and a member has not. So the member is charged for reading others too.
    let cold = cpu(|| unmerged.delta.debits.iter().map(|debit| ledger.account(&debit.address).nonce).max());
    let batches = chain.gather(&header, &pool, ledger.height()).expect("the pool has every batch");
    let judge = cpu(|| chain.judge(&header, &batches, ledger).expect("the leader is honest"));
    [pooling + cpu(|| pool.retire(&header.selections)), build, judge + cold]
}

/// [`VerifiedMicroblock::verify`] and what surrounds it, but for the certificate.
fn receive(microblock: &Microblock) -> Seconds {
    let bytes = codec::encode(microblock);
    cpu(|| {
        let microblock: Microblock = codec::decode(&bytes).expect("it was just encoded");
        let Microblock { header, delta, .. } = &microblock;
        delta.check(header.shard, SHARDS, MicroHeader::transfers(header)).expect("the delta is valid");
        (header.hash(), delta.hash(), codec::encode(&microblock))
    })
}

/// Moves `ledger` on by a block of this many transfers. Returns the times of `extend`, `shared` and `commit`.
fn merge(ledger: &mut Ledger, microblocks: &mut Microblocks, transfers: usize) -> [Seconds; 3] {
    let next = |shard| vec![VerifiedMicroblock::trusted(microblocks.next(ledger, shard, transfers / SHARDS))];
    let chains: Vec<_> = (0..SHARDS as u16).map(next).collect();
    let body = FinalBody::empty(BlsSignature([0; 48]), sherd_primitives::RulesVersion::LATEST);
    let propose =
        || ledger.propose(Origin::default(), ledger.header().timestamp + 1, body, &chains, &mut Shares::default());
    // This thread sleeps while the others work, so its own clock shows what cannot be shared.
    let ((transition, alone), in_all) = timed_by(ClockId::ProcessCPUTime, || timed(propose));
    let transition = transition.expect("the microblocks are valid");
    assert_eq!(transition.microblocks.len(), SHARDS);
    let commit = cpu(|| (codec::encode(&transition.changed), std::mem::replace(ledger, transition.ledger)));
    [alone, in_all - alone, commit]
}
