//! What a leader chooses to merge. V4: nothing that a shard or an endorser sends can make its block invalid.

use sherd_consensus::Origin;
use sherd_primitives::Millis;
use sherd_shard::VerifiedMicroblock;

use super::{BlockError, Ledger, Transition};
use crate::{Attestations, FinalBody, Shares, Statement};

impl Ledger {
    /// Makes the next block from `body` and as much as it can merge of each shard's known `chains`.
    ///
    /// Forged `shares` are taken out.
    pub fn propose(
        &self,
        origin: Origin,
        timestamp: Millis,
        body: FinalBody,
        chains: &[Vec<VerifiedMicroblock>],
        shares: &mut Shares,
    ) -> Result<Transition, BlockError> {
        let mut attempt = |chains: Vec<_>| {
            let (merged, attestations) = self.choose(&chains, shares);
            let microblocks = merged.iter().map(VerifiedMicroblock::id).collect();
            let body = FinalBody { microblocks, attestations, carried: self.choose_carried(&merged), ..body.clone() };
            self.extend(origin.clone(), timestamp, body, merged)
        };
        // Only a captured shard certifies an invalid delta, so they are not looked for until one shows.
        match attempt(chains.iter().map(Vec::as_slice).collect()) {
            Err(BlockError::Merge(_)) => attempt(chains.iter().map(|chain| self.mergeable(chain)).collect()),
            outcome => outcome,
        }
    }

    fn choose(&self, chains: &[&[VerifiedMicroblock]], shares: &mut Shares) -> (Vec<VerifiedMicroblock>, Attestations) {
        loop {
            let endorsed = |chain: &[_]| chain.iter().take_while(|next| self.is_endorsed(next, shares)).count();
            let merged = self.fill_block(&chains.iter().map(|chain| &chain[..endorsed(chain)]).collect::<Vec<_>>());
            let answers = shares
                .signatures
                .keys()
                .filter(|it| matches!(it, Statement::Answers { .. }) && it.committee(self).is_some());
            let statements: Vec<_> = self.endorsements_for(&merged).chain(answers.copied()).collect();
            let held = |shares: &Shares| shares.signatures.values().map(|signatures| signatures.len()).sum::<usize>();
            let held_before = held(shares);
            match shares.sum(self, &statements) {
                Some(attestations) => return (merged, attestations),
                None => assert!(held(shares) < held_before, "a wrong sum has a wrong part"),
            }
        }
    }
}
