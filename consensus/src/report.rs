//! C4: what members say when they give up on a view, and the proof that a quorum did.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sherd_primitives::codec::layout::field;
use sherd_primitives::{Bitmap, BlsSignature, Committee, Hash, MemberIndex, SignatureError};

use crate::{Certificate, Height, Phase, View};

/// What a member says it is bound to at one height. A later variant outranks an earlier one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lock {
    /// Nothing.
    None,
    /// C8: the block that it voted for in view 0. It has seen none prepared.
    Voted(Hash),
    /// The highest block that it saw prepared, and the view of that.
    Prepared(View, Hash),
}

impl Lock {
    /// The block, if there is one.
    pub fn block(self) -> Option<Hash> {
        match self {
            Self::None => None,
            Self::Voted(block) | Self::Prepared(_, block) => Some(block),
        }
    }

    /// The view in which the block was prepared, if it was.
    pub fn prepared_in(self) -> Option<View> {
        if let Self::Prepared(view, _) = self { Some(view) } else { None }
    }

    /// Whether a member of `committee` could report it for `view`.
    pub(crate) fn fits(self, committee: &Committee, view: View) -> bool {
        self.prepared_in() < Some(view) && (committee.has_fast_path() || !matches!(self, Self::Voted(_)))
    }
}

/// U3: the tag is one byte, since vote records of version 1 hold the first two as an `Option`.
impl Serialize for Lock {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::None => (0u8,).serialize(serializer),
            Self::Prepared(view, block) => (1u8, (view, block)).serialize(serializer),
            Self::Voted(block) => (2u8, block).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Lock {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Tagged;
        impl<'de> Visitor<'de> for Tagged {
            type Value = Lock;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a lock")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Lock, A::Error> {
                match field(&mut parts)? {
                    0u8 => Ok(Lock::None),
                    1 => field(&mut parts).map(|(view, block)| Lock::Prepared(view, block)),
                    2 => field(&mut parts).map(Lock::Voted),
                    _ => Err(A::Error::custom("an unknown kind of lock")),
                }
            }
        }
        deserializer.deserialize_tuple(2, Tagged)
    }
}

/// A prepare certificate and the block it is for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prepared {
    /// The block's hash.
    pub block: Hash,
    /// A quorum's prepare votes. In a report it is blank for a block that the member only voted for (C8).
    pub certificate: Certificate,
}

impl Prepared {
    /// The claim that this backs.
    pub fn lock(&self) -> Lock {
        match &self.certificate {
            certificate if certificate.is_blank() => Lock::Voted(self.block),
            certificate => Lock::Prepared(certificate.view, self.block),
        }
    }

    pub(crate) fn verify(&self, committee: &Committee, height: Height) -> Result<(), SignatureError> {
        self.certificate.verify(committee, height, Phase::Prepare, self.block)
    }
}

/// A member's promise to vote in no view below `view`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report<B> {
    /// The height in question.
    pub height: Height,
    /// The view it asks for.
    pub view: View,
    /// What backs its lock.
    pub prepared: Option<Prepared>,
    /// That block. Only the copy for the view's leader carries it.
    pub block: Option<B>,
    /// Over [`Report::digest`].
    pub signature: BlsSignature,
    /// The proof of the last view that the sender saw open, which pulls laggards up.
    pub opening: Option<ViewProof>,
}

impl<B> Report<B> {
    /// The message that a report signs. It covers the lock, so no leader can strip that out.
    pub fn digest(committee: &Committee, height: Height, view: View, lock: Lock) -> Hash {
        Hash::of("sherd/report", &(committee.domain(), committee.id(), height, view, lock))
    }

    /// What it claims.
    pub fn lock(&self) -> Lock {
        self.prepared.as_ref().map_or(Lock::None, Prepared::lock)
    }
}

/// A quorum's reports for one view, summed. It opens that view and fixes what its leader may propose.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ViewProof {
    /// The view that it opens.
    pub view: View,
    /// The reporters, grouped by what they claimed, so the check costs one pairing per distinct claim.
    pub claims: Vec<(Lock, Bitmap)>,
    /// The sum of their signatures.
    pub signature: BlsSignature,
    /// A block that was prepared no earlier than any claim. `None` only if nobody claimed a prepared one.
    pub highest: Option<Prepared>,
}

impl ViewProof {
    /// Whether a quorum reported, and `highest` is a real certificate that no report outranks.
    pub fn holds(&self, committee: &Committee, height: Height) -> bool {
        let claimed = self.claims.iter().filter_map(|(lock, _)| lock.prepared_in()).max();
        let shown = self.highest.as_ref().map(|prepared| prepared.certificate.view);
        self.claims.len() <= committee.members().len()
            && self.claims.iter().all(|(lock, _)| lock.fits(committee, self.view))
            && claimed <= shown
            && shown < Some(self.view)
            && self.is_signed(committee, height)
            && self.highest.as_ref().is_none_or(|prepared| prepared.verify(committee, height).is_ok())
    }

    /// The block that the view's leader must propose again, if an earlier view may have decided one.
    ///
    /// C8: if every member voted for a block, any quorum holds more than f honest weight that says so, and no rival can.
    pub fn required(&self, committee: &Committee) -> Option<Hash> {
        let mut voters = BTreeMap::<_, u64>::new();
        for (lock, members) in &self.claims {
            if let Lock::Voted(block) = lock {
                *voters.entry(*block).or_default() += committee.weigh(members.iter().map(|at| at as MemberIndex));
            }
        }
        let voted = voters.into_iter().find(|(_, weight)| *weight > committee.tolerance());
        self.highest.as_ref().map(|prepared| prepared.block).or(voted.map(|(block, _)| block))
    }

    pub(crate) fn is_signed(&self, committee: &Committee, height: Height) -> bool {
        let digest = |lock| Report::<()>::digest(committee, height, self.view, lock);
        let groups: Vec<_> = self.claims.iter().map(|(lock, signers)| (digest(*lock), signers)).collect();
        committee.verify_quorum(&groups, &self.signature).is_ok()
    }
}
