//! Committees and the weighing of their signatures.
//!
//! C1: with total weight W a quorum is ⌊2W/3⌋ + 1, and f is W minus that. Any two quorums then share more than f.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Bitmap, BlsKey, BlsSignature, Crypto, Hash, Identity, PeerId, RulesVersion};

/// A position in a committee's member list, and in its bitmaps.
pub type MemberIndex = u16;

/// Which of an epoch's committees.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Group {
    /// Makes final blocks.
    Directory,
    /// Makes the microblocks of the shard with this index.
    Shard(u16),
}

impl fmt::Display for Group {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Directory => formatter.write_str("directory"),
            Self::Shard(index) => write!(formatter, "shard {index}"),
        }
    }
}

/// One committee of one epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct CommitteeId {
    /// The epoch it serves.
    pub epoch: u64,
    /// Its job in that epoch.
    pub group: Group,
    /// R3: how often members have been replaced in that job. A committee is never edited in place.
    pub term: u32,
}

crate::extended!(CommitteeId { epoch, group } + { term });

impl CommitteeId {
    /// The directory of an epoch, which has only the one term.
    pub const fn directory(epoch: u64) -> Self {
        Self { epoch, group: Group::Directory, term: 0 }
    }
}

/// One key's place in a committee. It signs once and counts with all its seats (E1).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Who it is.
    pub identity: Identity,
    /// Its voting weight.
    pub seats: u32,
}

/// Several members' signatures over one message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MultiSignature {
    /// Who signed.
    pub signers: Bitmap,
    /// The sum of their signatures.
    pub signature: BlsSignature,
}

/// Why a committee does not stand behind a signature. No honest node passes such a signature on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum SignatureError {
    /// A bitmap is short or long, or names a member twice.
    #[error("the list of signers does not fit the committee")]
    Misfit,
    /// The signers hold too few seats.
    #[error("the signers are short of a quorum")]
    NoQuorum,
    /// The pairing check failed.
    #[error("the signature is not the signers'")]
    Forged,
}

/// The members that decide one chain of blocks for one epoch.
pub struct Committee {
    domain: Hash,
    rules: RulesVersion,
    id: CommitteeId,
    members: Vec<Member>,
    weight: u64,
    crypto: Arc<dyn Crypto>,
}

impl Committee {
    /// `members` have distinct keys, each with a proof of possession behind it.
    pub fn new(
        domain: Hash,
        rules: RulesVersion,
        id: CommitteeId,
        members: Vec<Member>,
        crypto: Arc<dyn Crypto>,
    ) -> Self {
        let weight = members.iter().map(|member| u64::from(member.seats)).sum();
        Self { domain, rules, id, members, weight, crypto }
    }

    /// The most weight that may be faulty among `weight` seats.
    pub fn tolerance_of(weight: u64) -> u64 {
        weight.saturating_sub(2 * weight / 3 + 1)
    }

    /// What every signature covers, so that it counts on no other chain: the hash of the genesis or of a recovery.
    pub fn domain(&self) -> Hash {
        self.domain
    }

    /// The rules of its epoch.
    pub fn rules(&self) -> RulesVersion {
        self.rules
    }

    /// Which committee this is.
    pub fn id(&self) -> CommitteeId {
        self.id
    }

    /// The members, in bitmap order.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// The member at an index that may come from a peer.
    pub fn member(&self, index: MemberIndex) -> Option<&Member> {
        self.members.get(usize::from(index))
    }

    /// Every member's index.
    pub fn indices(&self) -> std::ops::Range<MemberIndex> {
        0..self.members.len() as MemberIndex
    }

    /// Every member's node.
    pub fn peers(&self) -> impl Iterator<Item = PeerId> + '_ {
        self.members.iter().map(|member| member.identity.peer_id)
    }

    /// Where `key` sits, if it does.
    pub fn index_of(&self, key: &BlsKey) -> Option<MemberIndex> {
        self.members.iter().position(|member| member.identity.key == *key).map(|index| index as MemberIndex)
    }

    /// All seats, W.
    pub fn weight(&self) -> u64 {
        self.weight
    }

    /// Whether it has so few members that each can afford to hear from all the others (C8, S9).
    pub fn is_small(&self) -> bool {
        self.members.len() <= 32
    }

    /// C8: whether every member's prepare vote in view 0 decides a block.
    pub fn has_fast_path(&self) -> bool {
        self.rules.has_fast_path() && self.is_small()
    }

    /// The most weight that may be faulty, f.
    pub fn tolerance(&self) -> u64 {
        Self::tolerance_of(self.weight)
    }

    /// The weight that decides.
    pub fn quorum(&self) -> u64 {
        self.weight - self.tolerance()
    }

    /// The seats of distinct members, together.
    pub fn weigh(&self, indices: impl IntoIterator<Item = MemberIndex>) -> u64 {
        indices.into_iter().filter_map(|index| self.member(index)).map(|member| u64::from(member.seats)).sum()
    }

    /// The place in `line` of the member that holds a seat, when their seats are numbered from 0 in that order.
    pub fn holder_of(&self, line: &[MemberIndex], seat: u64) -> usize {
        let mut passed = 0;
        let before = line.iter().take_while(|&&member| {
            passed += self.weigh([member]);
            passed <= seat
        });
        before.count()
    }

    /// The set of these members.
    pub fn bitmap(&self, indices: impl IntoIterator<Item = MemberIndex>) -> Bitmap {
        Bitmap::of(self.members.len(), indices.into_iter().map(usize::from))
    }

    /// The cryptography that its members use.
    pub fn crypto(&self) -> &dyn Crypto {
        &*self.crypto
    }

    /// Whether one member signed `message`.
    pub fn signed_by(&self, index: MemberIndex, message: &Hash, signature: &BlsSignature) -> bool {
        self.member(index).is_some_and(|member| self.crypto.verify_one(&member.identity.key, message, signature))
    }

    /// Checks that disjoint groups, which together are a quorum, each signed their message. Cheap checks go first.
    pub fn verify_quorum(&self, groups: &[(Hash, &Bitmap)], signature: &BlsSignature) -> Result<(), SignatureError> {
        let mut all = Bitmap::new(self.members.len());
        for (_, signers) in groups {
            if !signers.fits(self.members.len()) || signers.count() == 0 || signers.iter().any(|at| all.contains(at)) {
                return Err(SignatureError::Misfit);
            }
            signers.iter().for_each(|index| all.insert(index));
        }
        if self.weigh(all.iter().map(|index| index as MemberIndex)) < self.quorum() {
            return Err(SignatureError::NoQuorum);
        }
        let keys = |signers: &Bitmap| signers.iter().map(|index| self.members[index].identity.key).collect();
        let groups: Vec<_> = groups.iter().map(|(message, signers)| (*message, keys(signers))).collect();
        if self.crypto.verify(&groups, signature) { Ok(()) } else { Err(SignatureError::Forged) }
    }
}
