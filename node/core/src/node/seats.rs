//! The seats that a node holds in the current epoch.

use std::collections::BTreeSet;

use sherd_consensus::Consensus;
use sherd_directory::Claimant;
use sherd_primitives::{Committee, CommitteeId};

use super::Node;
use crate::effects::{Internal, Wake, earliest};
use crate::seat::{Context, DirectoryApp, RaftApp, Seat, ShardApp};
use crate::{Action, Archive, SeatStatus, StoreError};

#[derive(Default)]
pub(super) struct Seats {
    pub(super) directory: Option<Seat<DirectoryApp>>,
    pub(super) shards: Vec<Seat<ShardApp>>,
    pub(super) raft: Option<Seat<RaftApp>>,
}

impl Seats {
    /// Keeps the seats whose committees still serve, and takes the new ones. O1: here the consensus picks them.
    fn renew(mut self, cx: &Context, keys: &Claimant, saved: Option<Archive>) -> Result<Self, StoreError> {
        let (ledger, signer, mut seats) = (cx.ledger, &keys.signer, Self::default());
        let serves = |committee: &Committee| ledger.committees().serves(committee.id());
        match ledger.consensus() {
            Consensus::Raft => {
                seats.raft = match self.raft.filter(|seat| serves(seat.committee())) {
                    Some(kept) => Some(kept),
                    None => Seat::new(RaftApp::new(ledger, keys), cx, signer, saved)?,
                };
            }
            Consensus::Pbft => {
                seats.directory = match self.directory.filter(|seat| serves(seat.committee())) {
                    Some(kept) => Some(kept),
                    None => Seat::new(DirectoryApp::new(ledger, keys), cx, signer, saved)?,
                };
                for (shard, committee) in (0..).zip(&ledger.committees().shards) {
                    seats.shards.extend(
                        match self.shards.iter().position(|it| it.committee().id() == committee.id()) {
                            Some(kept) => Some(self.shards.swap_remove(kept)),
                            None => {
                                Seat::new(ShardApp::new(cx.fx.now, ledger, shard, &signer.key()), cx, signer, saved)?
                            }
                        },
                    );
                }
            }
        }
        Ok(seats)
    }

    pub(super) fn raft(&mut self, epoch: u64) -> Option<&mut Seat<RaftApp>> {
        self.raft.as_mut().filter(|seat| seat.committee().id().epoch == epoch)
    }

    pub(super) fn directory(&mut self, id: CommitteeId) -> Option<&mut Seat<DirectoryApp>> {
        self.directory.as_mut().filter(|seat| seat.committee().id() == id)
    }

    pub(super) fn shard(&mut self, id: CommitteeId) -> Option<&mut Seat<ShardApp>> {
        self.shards.iter_mut().find(|seat| seat.committee().id() == id)
    }

    pub(super) fn follow(&mut self, cx: &mut Context) {
        self.shards.iter_mut().for_each(|seat| seat.follow(cx));
        self.directory.iter_mut().for_each(|seat| seat.follow(cx));
        self.raft.iter_mut().for_each(|seat| seat.follow(cx));
    }

    pub(super) fn advance(&mut self, cx: &mut Context) -> Wake {
        let shards_at = earliest(self.shards.iter_mut().map(|seat| seat.advance(cx)));
        let directory_at = self.directory.as_mut().and_then(|seat| seat.advance(cx));
        earliest([shards_at, directory_at, self.raft.as_mut().and_then(|seat| seat.advance(cx))])
    }

    pub(super) fn status(&self) -> Vec<SeatStatus> {
        let directory = self.directory.iter().map(Seat::status).chain(self.raft.iter().map(Seat::status));
        directory.chain(self.shards.iter().map(Seat::status)).collect()
    }

    /// How many checked transfers wait in their pools.
    pub(super) fn pending(&self) -> usize {
        self.shards.iter().map(|seat| seat.app.pending()).chain(self.raft.iter().map(|seat| seat.app.pending())).sum()
    }
}

impl Node {
    /// Leaves the committees that have ended and joins the new ones, with the vote records in `saved` after a restart.
    ///
    /// R6: a node takes no part in an epoch that its recovery cuts short.
    pub(super) fn take_seats(&mut self, saved: Option<Archive>) -> Result<(), StoreError> {
        let (keys, takes_part) = (self.keys.clone(), !self.awaits_restart());
        let (seats, cx) = self.seats();
        *seats = if takes_part { std::mem::take(seats).renew(&cx, &keys, saved)? } else { Seats::default() };
        self.watch.ask_at = 0;
        self.log_seats();
        self.fx.tell(Internal::ChainGrew);
        self.dial_committees();
        Ok(())
    }

    fn log_seats(&self) {
        let (ledger, seats) = (&self.chain.ledger, self.seats.status());
        let (height, epoch, rules) = (ledger.height(), ledger.epoch(), ledger.rules().0);
        if !ledger.consensus().has_mining() {
            let members = ledger.committees().directory.members().len();
            let role = if seats.is_empty() { "not a member" } else { "a member" };
            return tracing::info!(height, members, rules, "epoch {epoch}, in which this node is {role}");
        }
        let seats: Vec<_> = seats.iter().map(|seat| format!("{} in {}", seat.seats, seat.group)).collect();
        let seats = if seats.is_empty() { "none".into() } else { seats.join(", ") };
        tracing::info!(height, shards = ledger.committees().shards.len(), rules, "epoch {epoch}, seats: {seats}");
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
                // O3: without gossip of blocks, every node needs the members.
                if ledger.consensus().has_log() || members.iter().any(|member| member.identity.key == key) {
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
