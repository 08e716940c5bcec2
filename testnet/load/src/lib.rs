//! The load generator behind `sherd bench`. It gives a figure only for transfers that it has shown to be final.
//!
//! A run funds new senders and signs everything first, so that the clock times the network and not this tool.

mod assembler;
mod contract;
mod curve;
mod endpoint;
mod finality;
mod latency;
mod loops;
mod network;
mod options;
mod prepare;
mod report;
mod storage;
mod submit;
mod throughput;
mod usage;
mod verify;
mod workload;

use anyhow::Context;

pub use crate::curve::Curve;
use crate::endpoint::Endpoint;
pub use crate::network::Network;
pub use crate::options::{CallLoad, Node, Options, Recipients, Target};
use crate::prepare::Prepared;
pub use crate::report::{Checks, Conservation, Latency, Measurement, NodeUsage, Report, Sample, Usage};
use crate::submit::Submitter;
use crate::usage::Meters;
use crate::verify::Baseline;

/// Takes one line of progress at a time.
pub type Progress<'a> = &'a (dyn Fn(std::fmt::Arguments) + Sync);

/// Prepares a run, times it and verifies its outcome.
pub fn run(target: &Target, options: &Options, progress: Progress) -> anyhow::Result<Report> {
    let endpoint = Endpoint::open(target.rpc.clone(), options.patience)?;
    let Prepared { timed: workload, loops } = prepare::prepare(&endpoint, &target.funder, options, progress)?;
    let signed = workload.sign(options.batch, progress);
    let submitter = Submitter::new(&endpoint, &signed, options.record.as_deref())?;
    let (network, node_version) = (Network::read(&endpoint)?, endpoint.call_if_served("web3_clientVersion")?);
    let baseline = Baseline::read(&endpoint, &target.nodes, &workload)?;

    let timed = || {
        let meters = Meters::read(&target.nodes);
        progress(format_args!("Sending {} transfers to {}", workload.count, target.rpc.url()));
        let timing = match options.latency {
            true => latency::measure(&submitter, options, progress)?,
            false => throughput::measure(&submitter, options, progress)?,
        };
        Ok((timing, Meters::read(&target.nodes).since(&meters)))
    };
    let ((timing, spent), loops) = match &loops {
        Some(loops) => loops::beside(&endpoint, loops, progress, timed)?,
        None => (timed()?, loops::Paid::default()),
    };
    let (before, after) = (baseline.status(), endpoint.status()?);

    progress(format_args!("Verifying"));
    let (checks, fees) = baseline.verify(&endpoint, &target.nodes, &workload, loops).context("verification failed")?;
    let statuses = before.zip(after.as_ref());
    let epochs = statuses.map(|(before, after)| before.epoch..=after.epoch);
    Ok(Report {
        transfers: workload.count,
        senders: workload.senders.len(),
        form: options.form,
        recipients: options.recipients,
        call: options.call,
        gas_per_call: options.call.and(fees.checked_div(workload.terms.price.0 * workload.count as u128)),
        slots: options.slots,
        loops: loops.count,
        tps: workload.count as f64 / timing.seconds,
        offered_tps: submitter.offered() as f64 / timing.sending_seconds,
        refusals: submitter.refusals(),
        outages: endpoint.outages(),
        tool_cpu_percent: spent.own_cpu().map(|cpu| 100.0 * cpu.as_secs_f64() / timing.seconds),
        timing,
        hand_overs: statuses.map(|(before, after)| after.epoch.saturating_sub(before.epoch)),
        // The count starts again with the node.
        view_changes: statuses
            .filter(|(before, _)| before.has_shards())
            .and_then(|(before, after)| after.view_changes.checked_sub(before.view_changes)),
        checks,
        usage: epochs.map(|epochs| spent.per_transfer(&endpoint, epochs, workload.count)).transpose()?.flatten(),
        network,
        node_version,
        cores: std::thread::available_parallelism().ok().map(usize::from),
        options: options.clone(),
    })
}
