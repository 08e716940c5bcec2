//! What can be done to a running network.

use rand::RngExt;
use sherd_core::Write;
use sherd_primitives::{CommitteeId, Member, Millis, Signer};

use super::World;
use crate::liars::Liar;
use crate::{Check, HostId, HostSpec, LinkFaults, Packet, PacketAction};

impl World {
    /// Ends a host's process. Steps not yet saved are lost with their actions; the disk keeps what it was given.
    pub fn kill(&mut self, host: HostId) {
        if let Some(process) = self.hosts[host].process.take() {
            process.syncing.iter().for_each(|(writes, _)| self.referee.keep_batches(writes));
            tracing::info!(ms = self.now(), "host {host} goes down");
            self.referee.reachable.retain(|member| *member != self.hosts[host].identity);
            self.relink_all();
        }
    }

    /// Ends a host for good, unless the directory would then have more than f faulty weight. Says whether it did.
    pub fn depart(&mut self, host: HostId) -> bool {
        // While only a liar has seen a hand-over, the old directory must still decide it, and the referee knows the new one.
        let is_current =
            |at: HostId| self.hosts[at].node().is_some_and(|node| node.ledger().epoch() == self.ledger().epoch());
        let is_shared = (0..self.hosts.len()).any(|at| at != host && self.is_honest(at) && is_current(at));
        let departs = is_shared && self.referee.admit_departure(host);
        if departs {
            self.kill(host);
        }
        departs
    }

    /// Promises that links stay sound from now on, so that no honest host that keeps running may be found absent.
    pub fn guard_seats(&mut self) {
        self.referee.reachable =
            self.hosts.iter().filter(|host| host.node().is_some()).map(|host| host.identity).collect();
    }

    /// Kills a host and discards its latest unsynced writes: all of them half the time, and otherwise any number.
    pub fn cut_power(&mut self, host: HostId) {
        self.kill(host);
        let disk = &mut self.hosts[host].disk;
        disk.cut_power(if self.rng.random() { 0 } else { self.rng.random_range(0..=disk.unsynced()) });
    }

    /// Cuts a running host's power, and starts it again after `outage`.
    pub fn reboot(&mut self, host: HostId, outage: Millis) {
        if self.hosts[host].process.is_some() {
            self.cut_power(host);
            self.after(outage, move |world| world.start(host));
        }
    }

    /// Suspends a host's node. Its clocks run on, and its peers notice nothing.
    pub fn freeze(&mut self, host: HostId, duration: Millis) {
        tracing::info!(ms = self.now(), "host {host} freezes for {duration} ms");
        if let Some(process) = &mut self.hosts[host].process {
            process.busy_until = process.busy_until.max(self.now + duration * 1_000);
        }
    }

    /// Sets a host's wall clock this many milliseconds ahead.
    pub fn skew_clock(&mut self, host: HostId, ahead: i64) {
        tracing::info!(ms = self.now(), "host {host} has a clock {ahead} ms ahead");
        self.hosts[host].skew = ahead;
    }

    /// Makes every write of a host fail, or succeed again.
    pub fn set_disk_full(&mut self, host: HostId, full: bool) {
        self.hosts[host].disk_is_full = full;
    }

    /// A host's settings. Its costs and hash rate count at once, and the rest when it next starts.
    pub fn spec_mut(&mut self, host: HostId) -> &mut HostSpec {
        &mut self.hosts[host].spec
    }

    /// Sets the random faults of every link.
    pub fn set_link_faults(&mut self, faults: LinkFaults) {
        tracing::info!(ms = self.now(), "{faults:?}");
        self.links.faults = faults;
    }

    /// Loses everything from the first hosts to the second. Hosts notice only a link that is cut both ways.
    pub fn cut(&mut self, from: &[HostId], to: &[HostId]) {
        tracing::info!(ms = self.now(), "nothing gets from {from:?} to {to:?}");
        self.links.cuts.extend(from.iter().flat_map(|&from| to.iter().map(move |&to| (from, to))));
        self.relink_all();
    }

    /// Cuts these hosts off from all others, both ways.
    pub fn partition(&mut self, side: &[HostId]) {
        let rest: Vec<_> = (0..self.hosts.len()).filter(|host| !side.contains(host)).collect();
        self.cut(side, &rest);
        self.cut(&rest, side);
    }

    /// Shows every packet from now on, with its sender and receiver, to `interceptor`.
    pub fn intercept(&mut self, interceptor: impl FnMut(HostId, HostId, &Packet) -> PacketAction + 'static) {
        self.links.interceptors.push(Box::new(interceptor));
    }

    /// Mends every link, and removes every interceptor.
    pub fn heal(&mut self) {
        tracing::info!(ms = self.now(), "all links heal");
        self.links.cuts.clear();
        self.links.interceptors.clear();
        self.relink_all();
    }

    /// Puts a liar between a host's node and the network. It lies in each epoch whose committees can tolerate it.
    pub fn corrupt(&mut self, host: HostId, liar: Box<dyn Liar>) {
        tracing::info!("host {host} lies: {liar:?}");
        self.referee.add_liar(self.hosts[host].identity);
        self.hosts[host].liar = Some(liar);
    }

    /// Starts a second, unmodified node with a host's keys. It is heard in each epoch whose committees can tolerate it.
    pub fn add_twin(&mut self, host: HostId) -> HostId {
        self.referee.add_liar(self.hosts[host].identity);
        let twin = self.add_host_with_keys_of(host, self.hosts[host].spec.clone());
        tracing::info!("host {host} lies: host {twin} is its twin");
        self.hosts[twin].is_twin = true;
        twin
    }

    /// Takes a host's voting key, after which it no longer counts as honest.
    pub fn steal_key(&mut self, host: HostId) -> Signer {
        self.referee.distrust(self.hosts[host].identity);
        self.signer(host)
    }

    pub(crate) fn signer(&self, host: HostId) -> Signer {
        Signer::new(self.crypto.clone(), self.hosts[host].secret.clone())
    }

    /// Expects rival certificates of a shard.
    pub(crate) fn mark_captured(&mut self, shard: CommitteeId) {
        self.referee.mark_captured(shard);
    }

    /// Takes the key of every member of one of this epoch's shards, which can then certify anything.
    pub fn capture_shard(&mut self, shard: u16) -> Vec<Signer> {
        tracing::info!(ms = self.now(), "shard {shard} is captured");
        let committee = self.ledger().committees().shards[usize::from(shard)].clone();
        self.mark_captured(committee.id());
        let host_of = |member: &Member| self.hosts.iter().position(|host| host.identity.key == member.identity.key);
        let hosts: Vec<_> = committee.members().iter().filter_map(host_of).collect();
        hosts.into_iter().map(|host| self.steal_key(host)).collect()
    }

    /// Puts something on a hostile host's disk, for its node to serve.
    pub fn plant(&mut self, host: HostId, write: Write) {
        self.hosts[host].disk.write(vec![write]);
    }

    /// Records a failure that only the caller can see.
    pub(crate) fn fail(&mut self, check: Check, what: String) {
        self.referee.fail(check, what);
    }

    /// Whether a host has never been given a liar or a twin, nor lost its key.
    pub fn is_honest(&self, host: HostId) -> bool {
        self.referee.trusts(&self.hosts[host].identity)
    }
}
