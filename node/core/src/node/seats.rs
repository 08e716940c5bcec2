//! The seats that a node holds in the current epoch.

use std::collections::BTreeSet;

use sherd_primitives::CommitteeId;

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
    /// Leaves the committees that have ended and joins the new ones, with the vote records in `saved` after a restart.
    ///
    /// R6: a node takes no part in an epoch that its recovery cuts short.
    pub(super) fn take_seats(&mut self, saved: Option<Archive>) -> Result<(), StoreError> {
        let (now, ledger, key) = (self.fx.now, &self.chain.ledger, &self.keys.identity.key);
        let (mut old, takes_part) = (std::mem::take(&mut self.seats), !self.awaits_restart());
        self.seats.directory = match old.directory.take_if(|seat| ledger.committees().serves(seat.committee().id())) {
            Some(kept) => Some(kept),
            None => self.seat(DirectoryApp::new(ledger, &self.keys).filter(|_| takes_part), saved)?,
        };
        for (shard, committee) in (0..).zip(&ledger.committees().shards) {
            let seat = match old.shards.iter().position(|seat| seat.committee().id() == committee.id()) {
                Some(kept) => Some(old.shards.swap_remove(kept)),
                None => self.seat(ShardApp::new(now, ledger, shard, key).filter(|_| takes_part), saved)?,
            };
            self.seats.shards.extend(seat);
        }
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

    fn seat<A: Application>(&self, app: Option<A>, saved: Option<Archive>) -> Result<Option<Seat<A>>, StoreError> {
        let Some(app) = app else { return Ok(None) };
        let record = saved.map(|archive| archive.read(Table::Votes, &key::committee(app.committee().id())));
        let view_timeout = self.chain.ledger.timing().view_timeout_ms;
        Ok(Seat::new(app, &self.keys.signer, view_timeout, record.transpose()?.flatten()))
    }

    /// E5: a node dials its next committees before the hand-over. A shard's members dial the directory too (V3).
    pub(super) fn dial_committees(&mut self) {
        let (ledger, key) = (&self.chain.ledger, self.keys.identity.key);
        let current = ledger.committees().all().map(|committee| committee.members().to_vec()).collect();
        let next =
            ledger.epoch_state().next_roster.as_ref().map(|it| [&[it.directory_members()], &it.shards[..]].concat());
        let (mut wanted, mut seated) = (BTreeSet::new(), BTreeSet::new());
        for committees in std::iter::once::<Vec<_>>(current).chain(next) {
            for members in &committees {
                seated.extend(members.iter().map(|member| member.identity.peer_id));
                if members.iter().any(|member| member.identity.key == key) {
                    wanted.extend(members.iter().chain(&committees[0]).map(|member| member.identity.peer_id));
                }
            }
        }
        wanted.remove(&self.fx.me);
        self.fx.act(Action::Want(wanted.into_iter().collect()));
        self.fx.act(Action::Prefer(seated.iter().copied().collect()));
        self.fx.seated = seated;
    }
}
