//! A node is healthy only while it follows a live chain.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::Serialize;
use sherd_consensus::{Consensus, Height, View};
use sherd_core::{Status, halt_after};
use sherd_primitives::{Group, Millis};

use super::problems::ProblemReport;
use crate::chain::Chain;

/// Longer than three dead leaders in a row take to pass, with the default timeouts.
const STALL_MS: Millis = 20_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    Live,
    Syncing,
    Stalled,
    Stuck,
}

#[derive(Serialize)]
pub(crate) struct Health {
    pub(crate) healthy: bool,
    pub(crate) state: State,
    reason: String,
    /// Reported whether or not they make the node unhealthy.
    pub(crate) problems: Vec<ProblemReport>,
    height: Height,
    /// The directory's view if this node sits in it, and otherwise the view that made the last block.
    view: View,
    peers: usize,
    pub(crate) last_block_age_ms: Millis,
    /// The time since the last final block, or since Raft's leader was last heard of if that is less.
    silence_ms: Millis,
}

impl Health {
    /// `status` is `None` if the protocol thread gave none.
    pub(crate) fn of(chain: &Chain, status: Option<&Status>) -> Self {
        let (header, node) = (chain.latest().header(), chain.node);
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as Millis;
        let (age, peers) = (age(now, header.timestamp, status), node.network().stats().peers);
        let (timing, consensus) = (chain.latest().timing(), chain.latest().consensus());
        let limit = STALL_MS.max(2 * timing.step_cap_ms());
        // An idle Raft network makes no blocks, and its leader shows that it is live.
        let silence = status.and_then(|status| status.leader_age).map_or(age, |heard| heard.min(age));
        let (mut state, mut reason) = classify(consensus, status.map(|status| status.syncing), silence, limit, peers);
        if state == State::Live && status.is_some_and(|status| chain.is_syncing(status)) {
            (state, reason) =
                (State::Syncing, "the node has no peer yet, so it cannot tell whether it is behind".into());
        } else if state == State::Live && silence >= halt_after(timing) {
            let (sign, silence, limit) = (consensus.sign_of_life(), silence / 1_000, limit / 1_000);
            reason = format!("no {sign} for {silence} s; the node counts as stalled after {limit} s");
        }
        let seat = status.iter().flat_map(|status| &status.seats).find(|seat| seat.group == Group::Directory);
        Self {
            healthy: state == State::Live,
            state,
            reason,
            problems: ProblemReport::all(chain, status),
            height: header.height,
            view: seat.map_or(header.origin.view, |seat| seat.view),
            peers,
            last_block_age_ms: age,
            silence_ms: silence,
        }
    }
}

/// The timestamp exposes a node that restarted into a halt, and the node's own count is proof against a slow clock.
fn age(now: Millis, timestamp: Millis, status: Option<&Status>) -> Millis {
    let skew = status.and_then(|status| status.clock_skew).unwrap_or(0);
    let by_timestamp = now.saturating_add_signed(skew.saturating_neg()).saturating_sub(timestamp);
    by_timestamp.max(status.map_or(0, |status| status.last_block_age))
}

fn classify(consensus: Consensus, syncing: Option<bool>, age: Millis, limit: Millis, peers: usize) -> (State, String) {
    match syncing {
        None => (
            State::Stuck,
            "the protocol thread or the disk does not answer; check the node's log, disk and load".into(),
        ),
        Some(true) => (State::Syncing, "the node is catching up with the chain".into()),
        Some(false) if age > limit => {
            let cause = match peers {
                0 => "the node has no peers, so check its network and bootnodes",
                _ if consensus.has_mining() => {
                    "the directory may have lost its quorum, or this node is cut off from it"
                }
                _ => "too few members may be up, or this node is cut off from them",
            };
            (State::Stalled, format!("no {} for {} s: {cause}", consensus.sign_of_life(), age / 1_000))
        }
        Some(false) => (State::Live, "the node follows a live chain".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_answering_node_with_a_recent_block_is_live() {
        let state = |syncing, age| classify(Consensus::Pbft, syncing, age, STALL_MS, 0).0;
        assert_eq!(state(Some(false), STALL_MS), State::Live);
        assert_eq!(state(Some(false), STALL_MS + 1), State::Stalled);
        assert_eq!(state(Some(true), 0), State::Syncing);
        assert_eq!(state(None, 0), State::Stuck);
    }
}
