//! Who is missing from each committee, as far as one node can tell.
//!
//! What the chain records (benched, unseen) is the same on every node, and comes late. A lost connection shows at
//! once, but means something only where this node would be connected: in its own committees, and where it reaches half
//! the seats.

use serde::Serialize;
use sherd_consensus::{Height, LeaderSchedule, View};
use sherd_core::Status;
use sherd_directory::Ledger;
use sherd_primitives::{Committee, FastSet, Group, Member, MemberIndex, PeerId};

/// One committee. Members are named by their indices among those who sit in it now.
#[derive(Serialize)]
pub(crate) struct CommitteeHealth {
    #[serde(skip)]
    pub(super) group: Group,
    #[serde(skip)]
    pub(super) members: usize,
    /// How often its members were replaced this epoch (R3).
    pub(super) term: u32,
    /// Whether it is a shard that the directory serves.
    served_by_directory: bool,
    /// Its last block in the final chain.
    pub(super) height: Height,
    /// The view it is in, which only a member knows.
    pub(super) view: Option<View>,
    /// Who leads that view, or else who is next in turn. Raft has none during an election.
    leader: Option<MemberIndex>,
    /// Passed over as leaders, for missing a turn (C5).
    pub(super) benched: Vec<MemberIndex>,
    /// Not shown by any origin this term (R1).
    pub(super) unseen: Vec<MemberIndex>,
    /// Without a connection to this node.
    pub(super) unconnected: Vec<MemberIndex>,
    /// Unconnected, and either benched or expected to be connected.
    pub(super) down: Vec<MemberIndex>,
    /// The seats of members that are not down, less a quorum. `None` if this node has too few connections to tell.
    pub(super) spare_seats: Option<i64>,
}

impl CommitteeHealth {
    /// The directory, then each shard. Named members are one committee.
    pub(crate) fn of_all(ledger: &Ledger, status: &Status) -> Vec<Self> {
        let reached = status.peers.iter().copied().chain([status.identity.peer_id]).collect();
        let committees = ledger.committees().all().zip(ledger.epoch_state().schedules());
        let reaches_network = reaches_half(ledger.committees().all().flat_map(|it| it.members()), &reached);
        committees
            .take(if ledger.consensus().has_mining() { usize::MAX } else { 1 })
            .map(|(committee, schedule)| Self::of(committee, schedule, ledger, status, &reached, reaches_network))
            .collect()
    }

    fn of(
        committee: &Committee,
        schedule: &LeaderSchedule,
        ledger: &Ledger,
        status: &Status,
        reached: &FastSet<PeerId>,
        reaches_network: bool,
    ) -> Self {
        let those = |test: &dyn Fn(MemberIndex) -> bool| committee.indices().filter(|&at| test(at)).collect::<Vec<_>>();
        let peer = |at: MemberIndex| committee.members()[usize::from(at)].identity.peer_id;
        let (group, epoch_state) = (committee.id().group, ledger.epoch_state());
        let tolerance = ledger.consensus().tolerance(committee.weight());
        let seat = status.seats.iter().find(|seat| seat.group == group);
        // Only mined members lead in turn, and have their attendance recorded. Every node dials all named ones.
        let has_turns = ledger.consensus().has_mining();
        let expects_all =
            !has_turns || seat.is_some() || reaches_network || reaches_half(committee.members().iter(), reached);
        let unconnected = those(&|at| !reached.contains(&peer(at)));
        let down: Vec<_> = unconnected.iter().copied().filter(|&at| expects_all || schedule.is_benched(at)).collect();
        let leader = seat.map_or(status.leader, |seat| seat.leader);
        let next_in_turn = || has_turns.then(|| schedule.leader(committee, 0));
        Self {
            group,
            members: committee.members().len(),
            term: committee.id().term,
            served_by_directory: matches!(group, Group::Shard(shard) if epoch_state.directory_serves(shard)),
            height: schedule.height() - 1,
            view: seat.map(|seat| seat.view),
            leader: committee.indices().find(|&at| Some(peer(at)) == leader).or_else(next_in_turn),
            benched: those(&|at| has_turns && schedule.is_benched(at)),
            unseen: those(&|at| has_turns && !epoch_state.has_seen(group, at)),
            spare_seats: expects_all.then(|| tolerance as i64 - committee.weigh(down.iter().copied()) as i64),
            unconnected,
            down,
        }
    }
}

fn reaches_half<'a>(members: impl Iterator<Item = &'a Member>, reached: &FastSet<PeerId>) -> bool {
    let sign = |member: &Member| if reached.contains(&member.identity.peer_id) { 1 } else { -1 };
    members.map(|member| sign(member) * i64::from(member.seats)).sum::<i64>() >= 0
}
