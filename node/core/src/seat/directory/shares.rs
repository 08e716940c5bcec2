//! The attestations that a directory member holds for whenever it leads.

use sherd_directory::{Ledger, Shares, Statement};
use sherd_primitives::{BlsSignature, CommitteeId, FastSet, Hash, MemberIndex};
use sherd_shard::MicroblockId;

use super::endorser::is_near;
use crate::Sender;

#[derive(Default)]
pub(super) struct SharePool {
    pub(super) shares: Shares,
    /// Each would cost a leader a check of every single share, again and again.
    forgers: FastSet<(CommitteeId, MemberIndex)>,
}

fn is_useful(ledger: &Ledger, statement: &Statement) -> bool {
    match statement {
        Statement::Endorses(id) => is_near(ledger, id),
        Statement::Answers { .. } => statement.committee(ledger).is_some(),
    }
}

impl SharePool {
    /// Keeps a share from an authenticated member. Its latest endorsement at each height replaces the one before.
    pub(super) fn insert(&mut self, ledger: &Ledger, sender: Sender, statement: Statement, signature: BlsSignature) {
        if !is_useful(ledger, &statement) || self.forgers.contains(&(sender.committee, sender.member)) {
            return;
        }
        if let Statement::Endorses(id) = statement {
            let [first, last] =
                [[0; 32], [0xff; 32]].map(|hash| Statement::Endorses(MicroblockId { hash: Hash(hash), ..id }));
            let rivals = self.shares.signatures.extract_if(first..=last, |_, signatures| {
                signatures.remove(&sender.member);
                signatures.is_empty()
            });
            rivals.for_each(drop);
        }
        self.shares.signatures.entry(statement).or_default().insert(sender.member, signature);
    }

    pub(super) fn remove_forger(&mut self, ledger: &Ledger, committee: CommitteeId, member: MemberIndex) {
        self.forgers.insert((committee, member));
        self.shares.signatures.retain(|statement, signatures| {
            if statement.committee(ledger).is_some_and(|signers| signers.id() == committee) {
                signatures.remove(&member);
            }
            !signatures.is_empty()
        });
    }

    /// Drops what the latest block used or made stale.
    pub(super) fn follow(&mut self, ledger: &Ledger) {
        self.shares.signatures.retain(|statement, signatures| {
            if let Statement::Answers { committee, .. } = statement
                && let Some(accusation) = ledger.accusation(*committee)
            {
                signatures.retain(|&member, _| accusation.unanswered.contains(member.into()));
            }
            is_useful(ledger, statement) && !signatures.is_empty()
        });
    }
}
