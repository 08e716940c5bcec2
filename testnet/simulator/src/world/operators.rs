//! Operators: they approve changes, and restart a chain that has lost its directory.

use sherd_core::{Event, Survey};
use sherd_directory::{Approval, Change, NewMember, Recovery};

use super::World;
use crate::HostId;

impl World {
    /// What `sherd identity` prints on a host.
    pub fn new_member(&self, host: HostId) -> NewMember {
        NewMember::of(&self.config.keys(host, &self.crypto).2.founder()).expect("a node signs for its peer id")
    }

    /// A host's signature for a change, as the chain now stands.
    pub fn approval(&self, host: HostId, change: Change) -> Approval {
        let (ledger, signer) = (self.ledger(), self.signer(host));
        Approval::new(ledger.committees().directory.domain(), ledger.epoch_state().governance.counter, change, &signer)
    }

    /// Hands an approval to a running host.
    pub fn submit_approval(&mut self, host: HostId, approval: Approval) {
        self.enqueue(host, Event::Approve(Box::new(approval)));
    }

    /// Asks a running host to stop, as a signal does, and ends it once it has handed over.
    pub fn stop_cleanly(&mut self, host: HostId) {
        self.enqueue(host, Event::Leave);
        self.run_for(5);
        let _ = self
            .run_until(1_000, |world| world.hosts[host].node().is_none_or(|node| !node.is_transferring_leadership()));
        self.kill(host);
    }

    /// Writes a recovery from what one host's disk holds.
    pub fn write_recovery(&self, host: HostId, founders: &[HostId]) -> Recovery {
        let (genesis, recovery) = (self.ledger().genesis().clone(), self.hosts[host].spec.recovery.clone());
        let survey = Survey::open(self.hosts[host].archive(), genesis, recovery, self.crypto.clone());
        let founders = founders.iter().map(|&founder| self.new_member(founder)).collect();
        survey
            .ok()
            .flatten()
            .expect("the host has a chain")
            .conclude(founders, self.unix())
            .expect("the founders are real")
    }

    /// Starts every running host again, with a recovery.
    pub fn follow_recovery(&mut self, recovery: &Recovery) {
        self.referee.follow(recovery.clone());
        let running: Vec<_> = (0..self.hosts.len()).filter(|&host| self.hosts[host].node().is_some()).collect();
        running.iter().for_each(|&host| self.kill(host));
        for host in running {
            self.hosts[host].spec.recovery = recovery.clone();
            self.start(host);
        }
    }
}
