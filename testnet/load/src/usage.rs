//! What the nodes spent while the clock ran. It comes from `/proc`, so systems without one report nothing.

use std::fs;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Deserialize;
use sherd_primitives::{FastMap, PeerId};

use crate::endpoint::{Endpoint, Status};
use crate::{Node, NodeUsage, Usage};

/// Linux gives processor time in hundredths of a second.
const TICK: Duration = Duration::from_millis(10);

/// Readings at one moment, or the difference of two.
pub(crate) struct Meters {
    own_cpu: Option<Duration>,
    /// Leaves out a node that could not be read, such as one that was killed.
    nodes: Vec<Meter>,
}

struct Meter {
    name: String,
    peer_id: PeerId,
    has_shards: bool,
    cpu: Duration,
    peak_bytes: u64,
    bytes_in: u64,
    bytes_out: u64,
}

impl Meter {
    fn read(node: &Node) -> Option<Self> {
        let status @ Status { peer_id, bytes_in, bytes_out, .. } = node.rpc.call("sherd_status", ()).ok()?;
        let (cpu, peak_bytes) = (cpu_time(node.pid)?, peak_memory(node.pid)?);
        Some(Self {
            name: node.name.clone(),
            peer_id,
            has_shards: status.has_shards(),
            cpu,
            peak_bytes,
            bytes_in,
            bytes_out,
        })
    }
}

fn cpu_time(pid: u32) -> Option<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // User and system time are the 12th and 13th fields after the command's name, which may hold spaces.
    let ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    ticks.map(|ticks| Some(TICK * ticks.parse::<u32>().ok()?)).sum()
}

fn peak_memory(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(1024 * status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<u64>().ok()?)
}

impl Meters {
    pub(crate) fn read(nodes: &[Node]) -> Self {
        Self { own_cpu: cpu_time(std::process::id()), nodes: nodes.iter().filter_map(Meter::read).collect() }
    }

    pub(crate) fn since(self, earlier: &Self) -> Self {
        let difference = |now: Meter| {
            let then = earlier.nodes.iter().find(|then| then.name == now.name)?;
            Some(Meter {
                cpu: now.cpu.checked_sub(then.cpu)?,
                bytes_in: now.bytes_in.checked_sub(then.bytes_in)?,
                bytes_out: now.bytes_out.checked_sub(then.bytes_out)?,
                ..now
            })
        };
        let own_cpu = self.own_cpu.zip(earlier.own_cpu).map(|(now, then)| now.saturating_sub(then));
        Self { own_cpu, nodes: self.nodes.into_iter().filter_map(difference).collect() }
    }

    pub(crate) fn own_cpu(&self) -> Option<Duration> {
        self.own_cpu
    }

    /// Divides what was spent over `epochs` by the transfers made final.
    pub(crate) fn per_transfer(
        &self,
        endpoint: &Endpoint,
        epochs: RangeInclusive<u64>,
        transfers: usize,
    ) -> anyhow::Result<Option<Usage>> {
        let Some(busiest) = self.nodes.iter().max_by_key(|meter| meter.cpu) else { return Ok(None) };
        // The range is the node's word, so it is counted only once every epoch in it has shown a roster.
        let (served, epoch_count) = (epochs_in_shards(endpoint, epochs.clone())?, epochs.count());
        let usage = |meter: &Meter| NodeUsage {
            name: meter.name.clone(),
            shard_member: meter.has_shards
                && served.get(&meter.peer_id).is_some_and(|served| 2 * served >= epoch_count),
            cpu_us: meter.cpu.as_micros() as f64 / transfers as f64,
            bytes_in: meter.bytes_in as f64 / transfers as f64,
            bytes_out: meter.bytes_out as f64 / transfers as f64,
            peak_mb: meter.peak_bytes as f64 / 1e6,
        };
        let nodes: Vec<_> = self.nodes.iter().map(usage).collect();
        let members: Vec<_> = nodes.iter().filter(|node| node.shard_member).collect();
        let mean =
            |figure: fn(&NodeUsage) -> f64| members.iter().copied().map(figure).sum::<f64>() / members.len() as f64;
        let shard_member = (!members.is_empty()).then(|| NodeUsage {
            name: format!("mean of {} shard members", members.len()),
            shard_member: true,
            cpu_us: mean(|node| node.cpu_us),
            bytes_in: mean(|node| node.bytes_in),
            bytes_out: mean(|node| node.bytes_out),
            peak_mb: mean(|node| node.peak_mb),
        });
        Ok(Some(Usage { shard_member, busiest: usage(busiest), nodes }))
    }
}

#[derive(Deserialize)]
struct Roster {
    shards: Vec<Vec<Member>>,
}

#[derive(Deserialize)]
struct Member {
    peer_id: PeerId,
}

fn epochs_in_shards(endpoint: &Endpoint, epochs: RangeInclusive<u64>) -> anyhow::Result<FastMap<PeerId, usize>> {
    let mut served = FastMap::default();
    for epoch in epochs {
        let Roster { shards } = endpoint.call("sherd_getRoster", [epoch])?;
        shards.into_iter().flatten().for_each(|member| *served.entry(member.peer_id).or_default() += 1);
    }
    Ok(served)
}
