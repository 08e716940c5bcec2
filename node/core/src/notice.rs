//! What a node tells its operator, in words that say who and why. The driver knows where peers are, so it names them.

use sherd_consensus::{Consensus, Height};
use sherd_directory::{Change, Timing};
use sherd_primitives::{Group, Hash, Millis, PeerId};

/// A longer list is cut short.
const MAX_NAMES: usize = 12;

/// How long without a final block makes a halt: two idle steps, and two leaders that fail in a row.
pub fn halt_after(timing: &Timing) -> Millis {
    2 * timing.step_cap_ms() + 3 * timing.view_timeout_ms
}

/// Something that is wrong now.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Problem {
    /// No final block comes, or can.
    Halted {
        /// What has stopped.
        consensus: Consensus,
        /// The last final block.
        height: Height,
        /// Since when.
        duration: Millis,
        /// The directory's members that this node is not connected to.
        missing: Vec<PeerId>,
        /// How many of their seats a quorum needs.
        lacking: u64,
    },
    /// A shard is accused of having stopped (R2).
    ShardStalled {
        /// The shard.
        shard: u16,
        /// Its members that have yet to answer.
        missing: Vec<PeerId>,
    },
    /// Directory members did not answer an accusation, and still hold seats (R4).
    Absent {
        /// Who.
        missing: Vec<PeerId>,
        /// How many more seats the directory can lose.
        spare: u64,
    },
}

/// Something that has happened. Each is logged once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Notice {
    /// A problem began.
    Began(Problem),
    /// A halt ended.
    Resumed {
        /// How long it took.
        after: Millis,
    },
    /// A block needed more than one leader.
    ViewChange {
        /// Its committee.
        group: Group,
        /// Its height there.
        height: Height,
        /// The leaders that failed.
        missed: Vec<PeerId>,
    },
    /// Members must answer, or lose their seats.
    Accused {
        /// Their committee.
        group: Group,
        /// Who.
        members: Vec<PeerId>,
    },
    /// A shard began a new term.
    Replaced {
        /// The shard.
        shard: u16,
        /// The term.
        term: u32,
        /// Who did not answer.
        absent: Vec<PeerId>,
        /// Who took their seats, or `None` if the directory serves the range.
        successors: Option<Vec<PeerId>>,
    },
    /// Absent members left the directory at a hand-over.
    Evicted(Vec<PeerId>),
    /// Governance carried out a change.
    Changed(Change),
    /// A recovery restarted the chain.
    Restarted {
        /// The restart block.
        height: Height,
        /// Its hash.
        recovery: Hash,
    },
}

fn list(peers: &[PeerId], name: &dyn Fn(PeerId) -> String) -> String {
    let more = peers.len().checked_sub(MAX_NAMES).filter(|&more| more > 0).map(|more| format!("{more} more"));
    peers.iter().take(MAX_NAMES).map(|&peer| name(peer)).chain(more).collect::<Vec<_>>().join(", ")
}

fn seats(count: u64) -> String {
    format!("{count} seat{}", if count == 1 { "" } else { "s" })
}

impl Problem {
    /// Its name, for programs.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Halted { .. } => "halted",
            Self::ShardStalled { .. } => "shard_stalled",
            Self::Absent { .. } => "directory_members_absent",
        }
    }

    /// The members that it is about.
    pub fn missing(&self) -> &[PeerId] {
        match self {
            Self::Halted { missing, .. } | Self::ShardStalled { missing, .. } | Self::Absent { missing, .. } => missing,
        }
    }

    /// What it is, and what would end it.
    pub fn describe(&self, name: &dyn Fn(PeerId) -> String) -> String {
        let missing = list(self.missing(), name);
        match *self {
            Self::Halted { consensus, height, duration, lacking, .. } => {
                let (sign, members, needed) = match consensus.has_mining() {
                    true => ("block", "directory members", format!("members with {} are", seats(lacking))),
                    false => {
                        ("leader", "members", format!("{lacking} of them {}", if lacking == 1 { "is" } else { "are" }))
                    }
                };
                let halt = format!("the chain has halted: no {sign} for {} s, since block {height}", duration / 1_000);
                if lacking == 0 {
                    return format!("{halt}. A quorum of the {members} is connected; check their logs and clocks");
                }
                format!(
                    "{halt}. These {members} are out of this node's reach: {missing}. Check that this node is not the \
                     one cut off. The chain goes on once {needed} back; if they are lost for good, use `sherd recover`"
                )
            }
            Self::ShardStalled { shard, .. } if missing.is_empty() => {
                format!("shard {shard} is stalled, though its members answer; if that lasts, the directory takes over")
            }
            Self::ShardStalled { shard, .. } => {
                format!("shard {shard} is stalled; these members are replaced unless they answer: {missing}")
            }
            Self::Absent { spare, .. } => format!(
                "these directory members do not answer: {missing}. The directory can lose {} more. Start them again; \
                 otherwise a miner's seat goes at a hand-over, and a founder's with `sherd govern remove-member`",
                seats(spare)
            ),
        }
    }
}

impl Notice {
    /// Whether it is bad news.
    pub fn is_trouble(&self) -> bool {
        !matches!(self, Self::Resumed { .. } | Self::Changed(_) | Self::Restarted { .. })
    }

    /// What happened, to whom and why.
    pub fn describe(&self, name: &dyn Fn(PeerId) -> String) -> String {
        let list = |peers| list(peers, name);
        let of = |group: &Group| if *group == Group::Directory { "the directory".into() } else { group.to_string() };
        match self {
            Self::Began(problem) => problem.describe(name),
            Self::Resumed { after } => format!("the chain goes on, after a halt of {} s", after / 1_000),
            Self::ViewChange { group, height, missed } => {
                format!(
                    "view change in {} at its height {height}: no block came in time from {}",
                    of(group),
                    list(missed)
                )
            }
            Self::Accused { group: Group::Directory, members } => {
                format!("directory members are accused, since the chain has not seen them lately: {}", list(members))
            }
            Self::Accused { group, members } if members.is_empty() => {
                format!("{group} is stalled, so its members were accused, and all have answered")
            }
            Self::Accused { group, members } => {
                format!(
                    "{group} is stalled, so its members are accused, and these have yet to answer: {}",
                    list(members)
                )
            }
            Self::Replaced { shard, term, absent, successors } => {
                let why = match absent[..] {
                    [] => "its members answer but make nothing that can be merged".into(),
                    _ => format!("no answer came from {}", list(absent)),
                };
                let who = match successors {
                    Some(successors) => format!("They are replaced by {}", list(successors)),
                    None => "The directory serves its range until the hand-over".into(),
                };
                format!("shard {shard} begins term {term}: {why}. {who}")
            }
            Self::Evicted(members) => {
                format!("these members did not answer, and have left the directory: {}", list(members))
            }
            Self::Changed(change) => format!("governance has carried out `{change}`"),
            Self::Restarted { height, recovery } => {
                format!("the recovery {recovery} restarts the chain at block {height}")
            }
        }
    }
}
