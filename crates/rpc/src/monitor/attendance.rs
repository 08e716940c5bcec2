//! Who is missing from each committee, as far as one node can tell.
//!
//! The chain's word (benched, unseen) is the same on every node, and comes late. A lost connection shows at once, but
//! means little on a node that was never connected to most of the committee.

use serde::Serialize;
use sherd_consensus::{Height, Rota, View};
use sherd_core::Status;
use sherd_directory::Ledger;
use sherd_primitives::{Committee, FastSet, Group, MemberIndex, PeerId};

/// One committee. Members are named by their places in its roster.
#[derive(Serialize)]
pub(crate) struct Attendance {
    #[serde(skip)]
    pub(super) group: Group,
    #[serde(skip)]
    pub(super) members: usize,
    /// Its last block in the final chain.
    pub(super) height: Height,
    /// The view it is in, which only a member knows.
    pub(super) view: Option<View>,
    /// Who leads that view, or else who is next in turn.
    leader: MemberIndex,
    /// Passed over as leaders, for missing a turn (C5).
    pub(super) benched: Vec<MemberIndex>,
    /// Not shown by any origin this epoch (E7).
    pub(super) unseen: Vec<MemberIndex>,
    /// Without a connection to this node.
    pub(super) unconnected: Vec<MemberIndex>,
    /// Unconnected, and either benched or in a committee of which this node reaches at least half the seats.
    pub(super) down: Vec<MemberIndex>,
    /// The seats of members that are not down, less a quorum.
    pub(super) spare_seats: i64,
}

impl Attendance {
    /// The directory, then each shard.
    pub(crate) fn of_all(ledger: &Ledger, status: &Status) -> Vec<Self> {
        let reached = status.peers.iter().copied().chain([status.identity.peer_id]).collect();
        let agenda = ledger.agenda();
        let rotas = std::iter::once(&agenda.directory).chain(agenda.shards.iter().map(|tip| &tip.rota));
        let committees = ledger.committees().all().zip(rotas);
        committees.map(|(committee, rota)| Self::of(committee, rota, status, &reached)).collect()
    }

    fn of(committee: &Committee, rota: &Rota, status: &Status, reached: &FastSet<PeerId>) -> Self {
        let those = |test: &dyn Fn(MemberIndex) -> bool| committee.indices().filter(|&at| test(at)).collect::<Vec<_>>();
        let peer = |at: MemberIndex| committee.members()[usize::from(at)].identity.peer_id;
        let unconnected = those(&|at| !reached.contains(&peer(at)));
        let reaches_half = 2 * committee.weigh(unconnected.iter().copied()) <= committee.weight();
        let down: Vec<_> = unconnected.iter().copied().filter(|&at| reaches_half || rota.is_benched(at)).collect();
        let group = committee.id().group;
        let seat = status.seats.iter().find(|seat| seat.group == group);
        let leading = seat.and_then(|seat| committee.indices().find(|&at| peer(at) == seat.leader));
        Self {
            group,
            members: committee.members().len(),
            height: rota.height() - 1,
            view: seat.map(|seat| seat.view),
            leader: leading.unwrap_or_else(|| rota.leader(committee, 0)),
            benched: those(&|at| rota.is_benched(at)),
            unseen: those(&|at| !rota.has_seen(at)),
            spare_seats: committee.tolerance() as i64 - committee.weigh(down.iter().copied()) as i64,
            unconnected,
            down,
        }
    }
}
