//! R5: getting approvals onto the chain.

use sherd_directory::Approval;

use super::Node;
use crate::Verdict;

impl Node {
    /// Holds an approval, and sends it to the directory's leaders until a block records it or makes it stale.
    pub(super) fn approve(&mut self, approval: &Approval) {
        if self.pending.receive_approval(&self.chain.ledger, approval) == Verdict::Accept {
            self.pending.send_approvals(&mut self.fx, &self.chain.ledger);
        }
    }

    /// A node that the members have voted in signs too, on a block just made, to show that it has caught up.
    pub(super) fn confirm_membership(&mut self) {
        let (ledger, key) = (self.chain.ledger.clone(), self.keys.identity.key);
        let governance = &ledger.epoch_state().governance;
        for motion in &governance.motions {
            let is_ours = motion.change.newcomer().is_some_and(|member| member.identity.key == key);
            if is_ours && !motion.approvers.contains(&key) && ledger.is_carried(motion) && !self.is_syncing() {
                let domain = ledger.committees().directory.domain();
                self.approve(&Approval::new(domain, governance.counter, motion.change.clone(), &self.keys.signer));
            }
        }
    }
}
