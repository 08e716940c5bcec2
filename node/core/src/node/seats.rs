//! The seats that a node holds in the current epoch.

use sherd_directory::Ledger;
use sherd_primitives::{CommitteeId, PeerId};

use super::Node;
use crate::disk::key;
use crate::effects::{Internal, Wake, earliest};
use crate::seat::{Application, Context, DirectoryApp, Seat, ShardApp};
use crate::{Action, Archive, SeatStatus, StoreError, Table};

#[derive(Default)]
pub(super) struct Seats {
    pub(super) directory: Option<Seat<DirectoryApp>>,
    pub(super) shards: Vec<Seat<ShardApp>>,
}

impl Seats {
    pub(super) fn directory(&mut self, id: CommitteeId) -> Option<&mut Seat<DirectoryApp>> {
        self.directory.as_mut().filter(|seat| seat.committee().id() == id)
    }

    pub(super) fn shard(&mut self, id: CommitteeId) -> Option<&mut Seat<ShardApp>> {
        self.shards.iter_mut().find(|seat| seat.committee().id() == id)
    }

    pub(super) fn follow(&mut self, cx: &mut Context) {
        self.shards.iter_mut().for_each(|seat| seat.follow(cx));
        self.directory.iter_mut().for_each(|seat| seat.follow(cx));
    }

    pub(super) fn advance(&mut self, cx: &mut Context) -> Wake {
        let shards_at = earliest(self.shards.iter_mut().map(|seat| seat.advance(cx)));
        earliest([shards_at, self.directory.as_mut().and_then(|seat| seat.advance(cx))])
    }

    pub(super) fn status(&self) -> Vec<SeatStatus> {
        self.directory.iter().map(Seat::status).chain(self.shards.iter().map(Seat::status)).collect()
    }
}

impl Node {
    /// Takes this node's seats in the current epoch, with the vote records in `saved` after a restart.
    pub(super) fn take_seats(&mut self, saved: Option<Archive>) -> Result<(), StoreError> {
        let (now, ledger) = (self.fx.now, &self.chain.ledger);
        let directory = self.seat(DirectoryApp::new(ledger, &self.signer, self.config.known_rules), saved)?;
        let mut shards = Vec::new();
        for shard in 0..ledger.committees().shards.len() as u16 {
            if let Some(app) = ShardApp::new(now, ledger, shard, &self.identity.key) {
                shards.extend(self.seat(app, saved)?);
            }
        }
        self.seats = Seats { directory, shards };
        let seats: Vec<_> =
            self.seats.status().iter().map(|seat| format!("{} in {}", seat.seats, seat.group)).collect();
        tracing::info!(
            height = ledger.height(),
            shards = ledger.committees().shards.len(),
            rules = ledger.rules().0,
            "epoch {}, seats: {}",
            ledger.epoch(),
            if seats.is_empty() { "none".into() } else { seats.join(", ") }
        );
        self.fx.tell(Internal::ChainGrew);
        self.dial_committees();
        Ok(())
    }

    fn seat<A: Application>(&self, app: A, saved: Option<Archive>) -> Result<Option<Seat<A>>, StoreError> {
        let record = saved.map(|archive| archive.read(Table::Votes, &key::committee(app.committee().id())));
        let view_timeout = self.chain.ledger.genesis().timing.view_timeout_ms;
        Ok(Seat::new(app, &self.signer, view_timeout, record.transpose()?.flatten()))
    }

    /// E5: a node dials its next committees before the hand-over.
    pub(super) fn dial_committees(&mut self) {
        let peers = self.colleagues(&self.chain.ledger);
        self.fx.act(Action::Want(peers));
    }

    /// The other members of this node's committees, present and announced.
    fn colleagues(&self, ledger: &Ledger) -> Vec<PeerId> {
        let state = ledger.epoch_state();
        let committees = std::iter::once(&state.roster)
            .chain(&state.next_roster)
            .flat_map(|roster| roster.shards.iter().cloned().chain([roster.directory_members()]));
        let mine = committees.filter(|members| members.iter().any(|member| member.identity.key == self.identity.key));
        let mut peers: Vec<_> =
            mine.flatten().map(|member| member.identity.peer_id).filter(|peer| *peer != self.fx.me).collect();
        peers.sort_unstable();
        peers.dedup();
        peers
    }
}
