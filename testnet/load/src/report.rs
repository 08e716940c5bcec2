//! The outcome of a run, as JSON and as text. What only sherd can tell is `None` for other endpoints.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use serde::Serialize;
use sherd_primitives::Form;

use crate::{CallLoad, Network, Options, Recipients};

/// A run in which every transfer became final and every check passed.
#[derive(Debug, Serialize)]
pub struct Report {
    /// How many transfers were timed.
    pub transfers: usize,
    /// How many accounts sent them.
    pub senders: usize,
    /// How they were signed.
    pub form: Form,
    /// Who was paid.
    pub recipients: Recipients,
    /// What they called, unless they were plain.
    pub call: Option<CallLoad>,
    /// The mean gas that a call paid for.
    pub gas_per_call: Option<u128>,
    /// The storage slots that were filled first.
    pub slots: usize,
    /// The endless loops that ran beside them, each until its gas was gone.
    pub loops: usize,
    /// Transfers made final each second.
    pub tps: f64,
    /// What the clock showed.
    #[serde(flatten)]
    pub timing: Measurement,
    /// Transfers offered each second while any were left to send, retries included.
    pub offered_tps: f64,
    /// How often a transfer was refused for lack of room, and sent again.
    pub refusals: u64,
    /// How often the endpoint stopped answering.
    pub outages: u64,
    /// The share of one core that this tool took while the clock ran.
    pub tool_cpu_percent: Option<f64>,
    /// Epochs that ended while the clock ran.
    pub hand_overs: Option<u64>,
    /// Blocks that needed more than one view.
    pub view_changes: Option<u64>,
    /// What was verified afterwards.
    pub checks: Checks,
    /// What the nodes spent, if they are on this machine.
    pub usage: Option<Usage>,
    /// The network's layout and settings.
    pub network: Option<Network>,
    /// What the endpoint says it runs.
    pub node_version: Option<String>,
    /// The cores that this tool could use. A local testnet shares them.
    pub cores: Option<usize>,
    /// What the run was asked to do.
    pub options: Options,
}

/// What the clock showed.
#[derive(Debug, Serialize)]
pub struct Measurement {
    /// From the first request until the last transfer was final.
    pub seconds: f64,
    /// From the first request until the last transfer was taken.
    pub sending_seconds: f64,
    /// The rate in each tenth of the transfers. Empty when latency is measured.
    pub tenths_tps: Vec<f64>,
    /// From submitting to final, when that is measured.
    pub latency: Option<Latency>,
    /// From submitting until the endpoint took the request, when latency is measured.
    pub answer_latency: Option<Latency>,
    /// The wait for a balance or a nonce, when reads are timed.
    pub read_latency: Option<Latency>,
    /// One for each request, when latency is measured.
    #[serde(skip)]
    pub samples: Vec<Sample>,
}

/// One timed request.
#[derive(Debug)]
pub struct Sample {
    /// When it was to be sent, from the start of the run.
    pub due: Duration,
    /// From then until the endpoint had taken all its transfers.
    pub to_answer: Duration,
    /// From then until all were final.
    pub to_final: Duration,
}

/// Percentiles of a wait.
#[derive(Debug, Serialize)]
pub struct Latency {
    /// The median.
    pub p50_ms: f64,
    /// Nine in ten took no longer.
    pub p90_ms: f64,
    /// 99 in 100 took no longer.
    pub p99_ms: f64,
    /// The longest.
    pub max_ms: f64,
}

/// What was verified after a run.
#[derive(Debug, Serialize)]
pub struct Checks {
    /// Senders with the exact nonce and balance: all of them. A call's fee is held only to its gas limit.
    pub senders: usize,
    /// Recipients with the exact balance: all of them, or a sample.
    pub recipients: usize,
    /// Storage slots that hold what the timed calls must have left there.
    pub slots: usize,
    /// How far the fees could be followed.
    pub conservation: Conservation,
    /// Nodes with the same block hash and state root: all that still run.
    pub nodes_agreeing: usize,
    /// The block at which they were compared.
    pub agreed_height: Option<u64>,
}

/// How far a run's fees could be followed. `sherd audit` accounts for every coin.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Conservation {
    /// The fees and the new supply are in the pot or with the members, to the wei.
    Exact,
    /// No more than that was found, but a hand-over paid accounts that this run cannot see.
    Bounded,
    /// Others sent transfers meanwhile, or the endpoint is not sherd's.
    Unchecked,
}

/// What the nodes spent.
#[derive(Debug, Serialize)]
pub struct Usage {
    /// The mean over the shard members.
    pub shard_member: Option<NodeUsage>,
    /// The node that took the most processor time.
    pub busiest: NodeUsage,
    /// Every node that ran throughout.
    pub nodes: Vec<NodeUsage>,
}

/// What one node spent.
#[derive(Debug, Serialize)]
pub struct NodeUsage {
    /// Which node.
    pub name: String,
    /// Whether it sat in a shard in at least half of the run's epochs.
    pub shard_member: bool,
    /// Microseconds of processor time for each final transfer.
    pub cpu_us: f64,
    /// Bytes from peers for each final transfer.
    pub bytes_in: f64,
    /// Bytes to peers for each final transfer.
    pub bytes_out: f64,
    /// The most resident memory since the node started.
    pub peak_mb: f64,
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let Self { transfers, senders, tps, offered_tps, refusals, outages, checks, .. } = self;
        let Measurement { seconds, tenths_tps, latency, answer_latency, read_latency, .. } = &self.timing;
        let kind = if self.call.is_some() { "calls" } else { "transfers" };
        write!(out, "{transfers} {kind} from {senders} senders were final in {seconds:.2} s: {tps:.0} a second")?;
        if let Some(latency) = latency {
            write!(out, "\nLatency   {latency:.0}")?;
            answer_latency.iter().try_for_each(|latency| write!(out, "\nAnswers   {latency:.1}"))?;
            read_latency.iter().try_for_each(|latency| write!(out, "\nReads     {latency:.1}"))?;
        } else {
            write!(out, "\nTenths   ")?;
            tenths_tps.iter().try_for_each(|rate| write!(out, " {rate:.0}"))?;
        }
        if let Some(gas) = self.gas_per_call {
            write!(out, "\nGas       {gas} a call, with {} storage slots filled first", self.slots)?;
        }
        if self.loops > 0 {
            write!(out, "\nBeside    {} endless loops, each of which used up its gas", self.loops)?;
        }
        write!(out, "\nOffered   {offered_tps:.0} a second, with {refusals} refusals and {outages} outages")?;
        if let Some(percent) = self.tool_cpu_percent {
            write!(out, ", using {percent:.1}% of a core")?;
        }
        if let Some(hand_overs) = self.hand_overs {
            write!(out, "\nCrossed   {hand_overs} hand-overs")?;
            self.view_changes.iter().try_for_each(|count| write!(out, " and {count} view changes"))?;
        }
        write!(out, "\nVerified  {checks}")?;
        self.usage.iter().try_for_each(|usage| write!(out, "\n\n{usage}"))
    }
}

impl Display for Latency {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let (Self { p50_ms, p90_ms, p99_ms, max_ms }, digits) = (self, out.precision().unwrap_or(0));
        write!(out, "median {p50_ms:.digits$} ms, 90% {p90_ms:.digits$} ms, ")?;
        write!(out, "99% {p99_ms:.digits$} ms, most {max_ms:.digits$} ms")
    }
}

impl Display for Checks {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self.slots {
            0 => write!(out, "{} senders and {} recipients, to the wei\n          ", self.senders, self.recipients)?,
            slots => write!(out, "{} senders and {slots} storage slots\n          ", self.senders)?,
        }
        out.write_str(match self.conservation {
            Conservation::Exact => "fees and new supply are all in the pot or paid as rewards",
            Conservation::Bounded => "no coins appeared; some rewards went to accounts that this run cannot see",
            Conservation::Unchecked => "fees were not followed, which needs a sherd chain that nobody else is using",
        })?;
        self.agreed_height.iter().try_for_each(|height| {
            write!(out, "\n          {} nodes agree on the hash and state root of block {height}", self.nodes_agreeing)
        })
    }
}

impl Display for Usage {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{:<32}{:>8}{:>10}{:>11}{:>9}", "For each transfer", "CPU µs", "bytes in", "bytes out", "peak MB")?;
        for NodeUsage { name, shard_member, cpu_us, bytes_in, bytes_out, peak_mb } in &self.nodes {
            let role = if *shard_member { ", in a shard" } else { "" };
            let name = format!("{name}{role}{}", if *name == self.busiest.name { ", busiest" } else { "" });
            write!(out, "\n{name:<32}{cpu_us:>8.1}{bytes_in:>10.0}{bytes_out:>11.0}{peak_mb:>9.0}")?;
        }
        self.shard_member.iter().try_for_each(|NodeUsage { name, cpu_us, bytes_in, bytes_out, peak_mb, .. }| {
            write!(out, "\n{name:<32}{cpu_us:>8.1}{bytes_in:>10.0}{bytes_out:>11.0}{peak_mb:>9.0}")
        })
    }
}
