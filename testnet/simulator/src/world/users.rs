//! Users: they submit transfers, and hold the network to each one that a node accepted.

use sherd_core::{Event, Location, Status};
use sherd_primitives::{Address, Millis, Transfer};
use sherd_shard::{DropReason, PoolStatus, Rejection};

use super::World;
use crate::calls::Action;
use crate::referee::Acceptance;
use crate::{Check, Host, HostId, wallets};

impl World {
    /// Offers transfers to a host. If it is down, they are lost.
    pub fn submit(&mut self, host: HostId, transfers: Vec<Transfer>) {
        if let Some(process) = &mut self.hosts[host].process {
            self.serial += 1;
            process.submissions.insert(self.serial, transfers.clone());
            self.enqueue(host, Event::Submit(self.serial, transfers));
        }
    }

    /// Tells a host that users are queuing at its RPC server.
    pub fn signal_backlog(&mut self, host: HostId) {
        if self.hosts[host].process.is_some() {
            self.enqueue(host, Event::Backlog(sherd_shard::pace::AMPLE));
        }
    }

    /// Offers a host the first `count` transfers of a wallet that no node has accepted yet.
    pub fn pay(&mut self, host: HostId, wallet: usize, count: usize) {
        let first = self.referee.next_free_nonce(&wallets::address(wallet));
        self.submit(host, (first..).take(count).map(|nonce| wallets::transfer(wallet, nonce)).collect());
    }

    /// Offers a host a wallet's calls to `contract`, from its first nonce that no node has accepted yet.
    pub fn call(&mut self, host: HostId, wallet: usize, contract: Address, actions: &[Action]) {
        let nonces = self.referee.next_free_nonce(&wallets::address(wallet))..;
        let sign = |(nonce, action): (u64, &Action)| wallets::sign(wallet, &action.call(wallet, nonce, contract));
        self.submit(host, nonces.zip(actions).map(sign).collect());
    }

    pub(super) fn on_answer(&mut self, host: HostId, ticket: u64, answers: &[Result<(), Rejection>]) {
        let transfers = self.process(host).submissions.remove(&ticket).expect("a submission is answered once");
        for (transfer, answer) in transfers.into_iter().zip(answers) {
            self.referee.on_answer(host, transfer, *answer);
        }
    }

    /// Runs until the network owes nothing, and returns how long that took. Past `bound`, the referee records a stall.
    ///
    /// Every accepted transfer that can apply must be final, its entry node must say so, a chain with idle blocks must have grown, and
    /// every running honest node must have the block that was then the latest.
    pub fn settle(&mut self, bound: Millis) -> Millis {
        let (start, height_before) = (self.now(), self.ledger().height());
        let least = height_before + u64::from(self.ledger().consensus().has_idle_blocks());
        let finished =
            self.run_until(bound, |world| world.ledger().height() >= least && world.unfinished_transfer().is_none());
        let height = self.ledger().height();
        let laggard = |world: &World| {
            let lags =
                |&host: &HostId| world.hosts[host].visible().is_some_and(|chain| chain.latest().height() < height);
            (0..world.hosts.len()).filter(|&host| world.is_honest(host)).find(lags)
        };
        let left = bound.saturating_sub(self.now() - start);
        if !finished
            || !self.run_until(left, |world| laggard(world).is_none() && world.misreported_transfer().is_none())
        {
            let why = (self.unfinished_transfer().or_else(|| laggard(self).map(|host| format!("host {host} lags"))))
                .or_else(|| self.misreported_transfer())
                .unwrap_or_else(|| "no block became final".into());
            self.referee.fail(Check::Stall, format!("after {bound} ms, at height {}: {why}", self.ledger().height()));
            self.log_hosts();
        }
        self.referee.audit();
        self.now() - start
    }

    fn log_hosts(&self) {
        for (id, node) in self.hosts.iter().enumerate().filter_map(|(id, host)| Some((id, host.node()?))) {
            let Status { height, syncing, seats, entry_pending, shard_pending, .. } = node.status();
            let seats: Vec<_> = seats.iter().map(|seat| (seat.group, seat.seats, seat.height, seat.view)).collect();
            tracing::info!(height, syncing, entry_pending, shard_pending, "host {id}: seats, heights, views {seats:?}");
        }
    }

    fn unfinished_transfer(&self) -> Option<String> {
        if self.hosts.iter().any(Host::is_answering) {
            return Some("a submission has no answer".into());
        }
        let Acceptance { transfer, entry } = self.referee.overdue(|acceptance| self.is_held(acceptance))?;
        Some(format!("nonce {} of {}, which host {entry} accepted, is not final", transfer.nonce(), transfer.sender()))
    }

    fn is_held(&self, Acceptance { transfer, entry }: &Acceptance) -> bool {
        let found = self.hosts[*entry].pool().and_then(|pool| pool.find(&transfer.id()));
        matches!(found, Some((_, PoolStatus::Pending | PoolStatus::Gapped)))
    }

    /// Whether some honest host still stores the transfer at `location`.
    fn anyone_has_body(&self, Location { height, position }: Location) -> bool {
        let rules = &self.ledger().genesis().transfers;
        (0..self.hosts.len()).filter(|&host| self.is_honest(host)).any(|host| {
            let archive = self.hosts[host].archive();
            let block = archive.block(height).expect("the disk reads");
            block.is_some_and(|block| {
                archive.transfers(&block.block, position..position + 1, rules).expect("the disk reads").is_some()
            })
        })
    }

    /// An entry node must locate a final transfer, unless it has pruned or skipped that block, every honest host has
    /// pruned the body, it dropped the transfer unfunded, or it dropped it for a higher bid while another node held it too.
    /// With a call that it locates, it must have the right receipt.
    fn misreported_transfer(&self) -> Option<String> {
        self.referee.spent_acceptances().find_map(|acceptance @ Acceptance { transfer, entry }| {
            let (host, id) = (&self.hosts[*entry], transfer.id());
            let (is_held, visible) = (self.is_held(acceptance), host.visible()?);
            let (reported, truth) = (host.archive().locate(&id).expect("the disk reads"), self.referee.location(&id));
            // A snapshot within an epoch prunes its earlier blocks, and leaves their locations.
if reported.is_some_and(|it| it.height >= visible.first_height) && !self.referee.has_receipt(&id, host.receipt(&id).as_ref()) {
                return Some(format!("host {entry} has the receipt {:?} for transfer {id}", host.receipt(&id)));
            }
            let is_gone = |truth: Location| truth.height < visible.first_height || !self.anyone_has_body(truth);
            let pooled = host.pool().and_then(|pool| pool.find(&id)).map(|(_, status)| status);
            let is_elsewhere = |other: &Acceptance| other.entry != *entry && other.transfer.id() == id;
            let was_outbid = matches!(pooled, Some(PoolStatus::Dropped(DropReason::Outbid))) && self.referee.spent_acceptances().any(is_elsewhere);
            let is_forgotten =
                reported.is_none() && (truth.is_some_and(is_gone) || self.referee.was_once_unfunded(&id) || was_outbid);
            (is_held || (reported != truth && !is_forgotten)).then(|| {
                format!(
                    "host {entry} has transfer {id} at {reported:?} (in its pool: {pooled:?}), though it is at {truth:?}"
                )
            })
        })
    }
}
