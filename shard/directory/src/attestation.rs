//! What members attest to outside consensus. A final block carries all its attestations as one sum, checked once.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sherd_consensus::Height;
use sherd_primitives::{Bitmap, BlsSignature, Committee, CommitteeId, Hash, MemberIndex, Signer};
use sherd_shard::MicroblockId;

use crate::Ledger;

/// Something that members of one committee sign.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Statement {
    /// V2, by the directory: "I hold this microblock's transfers, and they authorise its delta."
    Endorses(MicroblockId),
    /// R2, by the accused: "I am here."
    Answers {
        /// Their committee.
        committee: CommitteeId,
        /// The block that accused them.
        accused_at: Height,
    },
}

impl Statement {
    /// Signs it as a member of `committee`.
    pub fn sign(&self, committee: &Committee, signer: &Signer) -> BlsSignature {
        signer.sign(&self.digest(committee))
    }

    fn digest(&self, committee: &Committee) -> Hash {
        self.digest_for(committee.domain(), committee.id())
    }

    /// What a member signs that knows only its committee's id.
    pub fn digest_for(&self, domain: Hash, committee: CommitteeId) -> Hash {
        Hash::of("sherd/statement", &(domain, committee, self))
    }

    /// Who may sign it, if the next block could record it.
    pub fn committee<'a>(&self, ledger: &'a Ledger) -> Option<&'a Committee> {
        match self {
            Self::Endorses(_) => Some(&ledger.committees().directory),
            &Self::Answers { committee, accused_at } => {
                ledger.accusation(committee).filter(|accusation| accusation.height == accused_at)?;
                ledger.committees().get(committee).map(|committee| &**committee)
            }
        }
    }
}

/// The attestations in one block.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attestations {
    /// The statements, rising, each with who signed it.
    pub signers: Vec<(Statement, Bitmap)>,
    /// The sum of all those signatures, if there are any.
    pub signature: Option<BlsSignature>,
}

impl Attestations {
    /// Whether each statement is there once, with signers that fit its committee.
    pub(crate) fn is_well_formed(&self, ledger: &Ledger) -> bool {
        let fits = |(statement, signers): &(Statement, Bitmap)| {
            signers.count() > 0 && statement.committee(ledger).is_some_and(|it| signers.fits(it.members().len()))
        };
        self.signers.is_empty() == self.signature.is_none()
            && self.signers.is_sorted_by(|a, b| a.0 < b.0)
            && self.signers.iter().all(fits)
    }

    /// Whether every listed member signed.
    pub(crate) fn is_signed(&self, ledger: &Ledger) -> bool {
        let group = |(statement, signers): &(Statement, Bitmap)| {
            let committee = statement.committee(ledger)?;
            let keys = signers.iter().map(|at| Some(committee.members().get(at)?.identity.key));
            Some((statement.digest(committee), keys.collect::<Option<_>>()?))
        };
        let groups: Option<Vec<_>> = self.signers.iter().map(group).collect();
        self.signature.is_none_or(|sum| groups.is_some_and(|groups| ledger.crypto().verify(&groups, &sum)))
    }
}

/// Single signatures that a directory member has been sent. None is checked until a leader sums it.
#[derive(Debug, Clone, Default)]
pub struct Shares {
    /// By statement and signer.
    pub signatures: BTreeMap<Statement, BTreeMap<MemberIndex, BlsSignature>>,
    /// The members whose signatures were found forged, and taken out.
    pub forgers: Vec<(CommitteeId, MemberIndex)>,
}

impl Shares {
    /// Who has signed a statement.
    pub fn signers(&self, statement: &Statement) -> impl Iterator<Item = MemberIndex> + '_ {
        self.signatures.get(statement).into_iter().flat_map(|signatures| signatures.keys().copied())
    }

    /// Sums the shares of rising `statements`. If that sum is wrong, it takes out the forged ones and returns `None`.
    ///
    /// Only this very sum may go into a block: forgeries can cancel in it, and not in a part of it.
    pub(crate) fn sum(&mut self, ledger: &Ledger, statements: &[Statement]) -> Option<Attestations> {
        let (mut sum, mut parts) = (Attestations::default(), Vec::new());
        for statement in statements {
            let (committee, signatures) = (statement.committee(ledger)?, self.signatures.get(statement)?);
            sum.signers.push((*statement, committee.bitmap(signatures.keys().copied())));
            parts.extend(signatures.values());
        }
        sum.signature = ledger.crypto().aggregate(&parts).filter(|_| !parts.is_empty());
        if sum.is_well_formed(ledger) && sum.is_signed(ledger) {
            return Some(sum);
        }
        for statement in statements {
            let (committee, signatures) = (statement.committee(ledger)?, self.signatures.get_mut(statement)?);
            let digest = statement.digest(committee);
            signatures.retain(|&member, signature| {
                let signer = (committee.id(), member);
                if !self.forgers.contains(&signer) && !committee.signed_by(member, &digest, signature) {
                    self.forgers.push(signer);
                }
                !self.forgers.contains(&signer)
            });
        }
        self.signatures.retain(|_, signatures| !signatures.is_empty());
        None
    }
}
