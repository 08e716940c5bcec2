//! One machine: what survives a crash, and the process that does not.

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use sherd_contracts::Receipt;
use sherd_core::{Action, Archive, Event, Node, Notice, Step, VisibleChain, Write};
use sherd_primitives::{BlsSecret, Crypto, FastMap, FastSet, Hash, Identity, PeerId, Transfer};
use sherd_shard::PoolIndex;

use super::links::Envelope;
use super::miner::Miner;
use crate::crypto::Meter;
use crate::liars::Liar;
use crate::{Disk, HostId, HostSpec, Micros, Traffic, Usage};

/// A simulated machine.
pub struct Host {
    /// Its settings. The node reads its own when it starts.
    pub spec: HostSpec,
    /// Its node's keys and reward address.
    pub identity: Identity,
    /// Its disk.
    pub disk: Disk,
    /// What it has sent.
    pub sent: Traffic,
    /// The time that its steps and jobs took, by its [`Costs`](crate::Costs).
    pub cpu: Micros,
    /// Why its node last stopped of its own accord.
    pub stopped: Option<String>,
    /// What its node has told its operator.
    pub notices: Vec<Notice>,
    /// How often honest nodes have penalized it.
    pub penalties: u64,
    /// How many packets it has held back or made up, or sent as a twin.
    pub lies: u64,
    /// How often its node has started.
    pub starts: u64,
    pub(super) secret: BlsSecret,
    pub(super) transport: [u8; 32],
    pub(super) meter: Arc<Meter>,
    pub(super) process: Option<Box<Process>>,
    /// Milliseconds by which its wall clock is ahead.
    pub(super) skew: i64,
    pub(super) disk_is_full: bool,
    pub(super) liar: Option<Box<dyn Liar>>,
    /// It runs another host's keys.
    pub(super) is_twin: bool,
    /// When its urgent and bulk lanes have sent all that they hold.
    pub(super) uplink_free_at: [Micros; 2],
}

impl Host {
    pub(super) fn new(
        spec: HostSpec,
        secret: BlsSecret,
        transport: [u8; 32],
        identity: Identity,
        crypto: Arc<dyn Crypto>,
    ) -> Self {
        Self {
            spec,
            identity,
            disk: Disk::default(),
            sent: Traffic::default(),
            cpu: 0,
            stopped: None,
            notices: Vec::new(),
            penalties: 0,
            lies: 0,
            starts: 0,
            secret,
            transport,
            meter: Arc::new(Meter::new(crypto)),
            process: None,
            skew: 0,
            disk_is_full: false,
            liar: None,
            is_twin: false,
            uplink_free_at: [0; 2],
        }
    }

    /// Its node, while that runs.
    pub fn node(&self) -> Option<&Node> {
        self.process.as_ref().map(|process| &process.node)
    }

    /// What its node shows to readers.
    pub fn visible(&self) -> Option<&VisibleChain> {
        self.process.as_ref()?.visible.as_deref()
    }

    /// What its node shows to readers of its entry pool.
    pub fn pool(&self) -> Option<&PoolIndex> {
        self.process.as_ref().map(|process| &process.pool)
    }

    /// The chain on its disk.
    pub fn archive(&self) -> Archive<'_> {
        Archive(&self.disk)
    }

    /// The receipt on its disk for a call that it can locate.
    pub fn receipt(&self, id: &Hash) -> Option<Receipt> {
        let (location, mut first) = (self.archive().locate(id).expect("the disk reads")?, None);
        let keep = |receipt| {
            first = Some(receipt);
            false
        };
        self.archive().each_receipt(location.height, location.position, keep).expect("the disk reads");
        first.filter(|it| it.position == location.position).map(|it| it.receipt)
    }

    /// All the cryptography that it has done.
    pub fn usage(&self) -> Usage {
        self.meter.total()
    }

    pub(super) fn is_answering(&self) -> bool {
        self.process.as_ref().is_some_and(|process| !process.submissions.is_empty())
    }

    pub(super) fn runs_incarnation(&self, incarnation: u64) -> bool {
        self.process.is_some() && self.starts == incarnation
    }
}

/// A running node and its driver's queues.
pub(super) struct Process {
    pub(super) node: Node,
    pub(super) started_at: Micros,
    pub(super) urgent: VecDeque<Event>,
    pub(super) bulk: VecDeque<Event>,
    /// The time of the one scheduled step that counts.
    pub(super) step_at: Option<Micros>,
    pub(super) busy_until: Micros,
    /// Steps in a row that had no event and asked for another at once.
    pub(super) idle_spins: u32,
    /// Steps that wait for the disk.
    pub(super) unsaved: Step,
    /// While the disk syncs: the writes that the referee will want to see, and the actions that wait.
    pub(super) syncing: Option<(Vec<Write>, Vec<Action>)>,
    pub(super) workers_free_at: Vec<Micros>,
    pub(super) executors_free_at: [Micros; 2],
    pub(super) pool: PoolIndex,
    pub(super) miner: Option<Miner>,
    pub(super) visible: Option<Arc<VisibleChain>>,
    /// Transfers whose users wait for an answer, by ticket.
    pub(super) submissions: FastMap<u64, Vec<Transfer>>,
    pub(super) peers: BTreeSet<PeerId>,
    pub(super) wanted: Vec<PeerId>,
    pub(super) relink_is_due: bool,
    pub(super) seen_gossip: FastSet<Hash>,
    /// Gossip that awaits a verdict, and who relayed it.
    pub(super) unjudged: FastMap<u64, (HostId, Rc<Envelope>)>,
}

impl Process {
    pub(super) fn new(node: Node, now: Micros, spec: &HostSpec) -> Self {
        Self {
            node,
            started_at: now,
            urgent: VecDeque::new(),
            bulk: VecDeque::new(),
            step_at: None,
            busy_until: now,
            idle_spins: 0,
            unsaved: Step::default(),
            syncing: None,
            workers_free_at: vec![now; spec.costs.workers],
            executors_free_at: [now; 2],
            pool: PoolIndex::new(&spec.limits),
            miner: None,
            visible: None,
            submissions: FastMap::default(),
            peers: BTreeSet::new(),
            wanted: Vec::new(),
            relink_is_due: false,
            seen_gossip: FastSet::default(),
            unjudged: FastMap::default(),
        }
    }
}
