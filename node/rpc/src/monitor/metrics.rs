//! Prometheus's text format. Every label is a fixed word or a number, so none needs escaping.
//!
//! A value that the node cannot give is left out, and never reported as zero. `docs/monitoring.md` lists them all.

use std::fmt::Display;

use sherd_core::{Counters, RoundTimes, Status};
use sherd_directory::EpochPhase;
use sherd_primitives::{Group, Histogram, Millis};

use super::committees::CommitteeHealth;
use super::health::Health;
use crate::chain::Chain;

const PHASES: [(&str, EpochPhase); 4] = [
    ("settled", EpochPhase::Settled),
    ("mining", EpochPhase::Mining),
    ("drawing", EpochPhase::Drawing),
    ("announced", EpochPhase::Announced),
];

#[derive(Default)]
struct TextEncoder(String);

impl TextEncoder {
    fn family(&mut self, name: &str, kind: &str, help: &str) {
        self.0 += &format!("# HELP sherd_{name} {help}\n# TYPE sherd_{name} {kind}\n");
    }

    fn gauge(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, "gauge", help);
        self.0 += &format!("sherd_{name} {value}\n");
    }

    fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.family(name, "counter", help);
        self.0 += &format!("sherd_{name} {value}\n");
    }

    fn gauges<L: Display, V: Display>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        samples: impl IntoIterator<Item = (L, V)>,
    ) {
        self.family(name, "gauge", help);
        for (which, value) in samples {
            self.0 += &format!("sherd_{name}{{{label}=\"{which}\"}} {value}\n");
        }
    }

    /// Each comes with its labels, which end in a comma.
    fn histograms<'a>(&mut self, name: &str, help: &str, all: impl IntoIterator<Item = (&'a str, Histogram)>) {
        self.family(name, "histogram", help);
        for (labels, histogram) in all {
            let finite = histogram.cumulative().map(|(bound, count)| (seconds(bound).to_string(), count));
            for (bound, count) in finite.chain([("+Inf".into(), histogram.count())]) {
                self.0 += &format!("sherd_{name}_bucket{{{labels}le=\"{bound}\"}} {count}\n");
            }
            let labels = labels.strip_suffix(',').map_or(String::new(), |labels| format!("{{{labels}}}"));
            self.0 += &format!("sherd_{name}_sum{labels} {}\n", seconds(histogram.sum()));
            self.0 += &format!("sherd_{name}_count{labels} {}\n", histogram.count());
        }
    }
}

fn seconds(time: Millis) -> f64 {
    time as f64 / 1e3
}

fn committee(group: Group) -> String {
    group.to_string().replace(' ', "-")
}

pub(crate) fn render_metrics(chain: &Chain, status: Option<&Status>) -> String {
    let (mut out, health) = (TextEncoder::default(), Health::of(chain, status));
    out.gauges("build_info", "The release.", "version", [(env!("CARGO_PKG_VERSION"), 1)]);
    out.gauge("healthy", "1 while /health answers 200.", u8::from(health.healthy));
    out.gauge("last_block_age_seconds", "Time since the last final block.", seconds(health.last_block_age_ms));
    out.gauge("problems", "Problems that /health lists.", health.problems.len());
    final_chain(&mut out, chain);
    traffic(&mut out, chain);
    let has_mining = chain.latest().consensus().has_mining();
    if has_mining {
        phases_and_work(&mut out, chain);
    }
    if let Some(status) = status {
        let all = CommitteeHealth::of_all(chain.latest(), status);
        let RoundTimes { directory, shards } = status.round_times;
        let rounds = if has_mining {
            committees(&mut out, &all, status);
            vec![("role=\"directory\",", directory), ("role=\"shard\",", shards)]
        } else {
            named_members(&mut out, &all[0], status);
            vec![("", directory)]
        };
        out.histograms("round_seconds", "Time from a proposal to the next height, where this node votes.", rounds);
        protocol(&mut out, status, if has_mining { "shard" } else { "leader" });
    }
    out.0
}

fn final_chain(out: &mut TextEncoder, chain: &Chain) {
    let ledger = chain.latest();
    let header = ledger.header();
    out.gauge("height", "The last final block.", header.height);
    out.gauge("indexed_height", "The last block whose transfers are indexed.", chain.visible.indexed_height);
    out.counter("transfers_total", "Final transfers since genesis.", header.total_transfers);
    out.gauge("accounts", "Accounts in the state.", ledger.state().len());
    out.gauge("epoch", "The current epoch.", ledger.epoch());
}

fn phases_and_work(out: &mut TextEncoder, chain: &Chain) {
    let (ledger, node) = (chain.latest(), chain.node);
    let (header, epoch_state, timing) = (ledger.header(), ledger.epoch_state(), ledger.timing());
    out.gauge("last_block_view", "The view in which the last final block was proposed.", header.origin.view);
    let current = PHASES.map(|(name, phase)| (name, u8::from(phase == epoch_state.phase)));
    out.gauges("phase", "1 for the current phase.", "phase", current);
    let planned = PHASES.map(|(name, phase)| (name, seconds(phase.duration(timing))));
    out.gauges("phase_planned_seconds", "The chain time that the settings give each phase.", "phase", planned);
    out.gauge("phase_elapsed_seconds", "Chain time in this phase.", seconds(epoch_state.time - epoch_state.phase_time));
    out.gauge("phase_left_seconds", "Chain time until the next phase.", seconds(epoch_state.phase_time_left(timing)));
    let silences = (0..).zip(&epoch_state.shards);
    let silences =
        silences.map(|(shard, tip)| (committee(Group::Shard(shard)), seconds(epoch_state.time - tip.merged_at)));
    out.gauges("shard_silence_seconds", "Chain time since a shard's last merged microblock.", "committee", silences);
    out.gauge("hash_rate", "Nonces per second in the last mining window.", node.hash_rate());
    out.counter("hashes_total", "Nonces tried.", node.nonces_tried());
}

fn traffic(out: &mut TextEncoder, chain: &Chain) {
    let network = chain.node.network().stats();
    out.gauge("peers", "Connected peers.", network.peers);
    out.counter("received_bytes_total", "Bytes from peers.", network.bytes_in);
    out.counter("sent_bytes_total", "Bytes to peers.", network.bytes_out);
    out.counter("dropped_sends_total", "Messages to peers that were given up.", network.dropped_sends);
    out.counter("dropped_gossip_total", "Gossip discarded before it was judged.", network.dropped_gossip);
    out.counter("penalties_total", "Penalties given to peers.", network.penalties);
    out.counter("evictions_total", "Peers disconnected to keep within limits.", network.evictions);
}

fn committees(out: &mut TextEncoder, all: &[CommitteeHealth], status: &Status) {
    let mut each = |name, help, value: fn(&CommitteeHealth) -> Option<i64>| {
        out.gauges(name, help, "committee", all.iter().filter_map(|it| Some((committee(it.group), value(it)?))));
    };
    each("committee_height", "The committee's last block in the final chain.", |it| Some(it.height as i64));
    each("term", "How often the committee's members were replaced this epoch.", |it| Some(it.term.into()));
    each("view", "The current view of each committee that this node sits in.", |it| it.view.map(i64::from));
    each("members", "Members of the committee.", |it| Some(it.members as i64));
    each("members_down", "Members that this node takes to be down.", |it| Some(it.down.len() as i64));
    each("members_unconnected", "Members with no connection to this node.", |it| Some(it.unconnected.len() as i64));
    each("members_benched", "Members passed over for missing a turn to lead.", |it| Some(it.benched.len() as i64));
    each("members_unseen", "Members that the chain has not shown this term.", |it| Some(it.unseen.len() as i64));
    each("spare_seats", "How many more seats may go down before the quorum is lost.", |it| it.spare_seats);
    let seats = status.seats.iter().map(|seat| (committee(seat.group), seat.seats));
    out.gauges("seats", "This node's seats.", "committee", seats);
    let Counters { endorsed, view_changes, .. } = status.counters;
    out.counter("endorsed_transfers_total", "Transfers whose signatures were checked to endorse them.", endorsed);
    out.counter("view_changes_total", "Final blocks and microblocks that needed more than one view.", view_changes);
}

fn named_members(out: &mut TextEncoder, members: &CommitteeHealth, status: &Status) {
    out.gauge("members", "Members of the network.", members.members);
    out.gauge("members_unconnected", "Members with no connection to this node.", members.unconnected.len());
    if let Some(spare) = members.spare_seats {
        out.gauge("spare_members", "How many more members may go down before the majority is lost.", spare);
    }
    out.gauge("has_leader", "1 while this node knows a leader.", u8::from(status.leader.is_some()));
    let leads = status.seats.iter().any(|seat| seat.leader == Some(status.identity.peer_id));
    out.gauge("is_leader", "1 while this node leads.", u8::from(leads));
    if let Some(term) = members.view {
        out.gauge("raft_term", "This member's term, which starts anew with each epoch.", term);
    }
}

/// `builder` names the pool from which blocks are built.
fn protocol(out: &mut TextEncoder, status: &Status, builder: &str) {
    let Counters { accepted, refused, checked, forgeries, .. } = status.counters;
    out.gauge("syncing", "1 while the node catches up.", u8::from(status.syncing));
    out.gauge("earned_coins", "What this node's key was paid in the blocks that it applied.", status.earned);
    let pools = [("entry", status.entry_pending), (builder, status.shard_pending)];
    out.gauges("pool_transfers", "Transfers that wait for a final block.", "pool", pools);
    out.gauge("held_bytes", "Bytes of messages that came early.", status.held_bytes);
    let skew = status.clock_skew.unwrap_or(0) as f64 / 1e3;
    out.gauge("clock_skew_seconds", "How far the clock is ahead of the chain's, or 0 if it is close.", skew);
    out.counter("accepted_transfers_total", "Transfers accepted from users.", accepted);
    out.counter("refused_transfers_total", "Well-signed transfers refused.", refused);
    out.counter("checked_transfers_total", "Transfers whose signatures were checked in batches.", checked);
    let waits = [("", status.times_to_final)];
    out.histograms("time_to_final_seconds", "Time from accepting a transfer until its nonce is spent.", waits);
    out.counter("forgeries_total", "Messages that no honest peer would send.", forgeries);
}
