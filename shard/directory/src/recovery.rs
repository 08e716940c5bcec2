//! R6: a directory that has lost its quorum for good is replaced by its operators, and by nothing else.
//!
//! A *restart* is a final block that no directory certifies. It hands over to a new one, whose signatures all cover its
//! hash. Only a node that was given the recovery file takes it for final.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sherd_consensus::{Certified, Height};
use sherd_primitives::{Crypto, FastSet, Hash, codec};

use crate::{FinalBlock, FinalBody, FinalHeader, FullBlock, Genesis, NewMember, format_version};

/// One restart of the chain.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Restart {
    /// The restart block's header. Its parent is the last block of the old directory, and its hash names the recovery.
    pub header: FinalHeader,
    /// The new directory.
    pub founders: Vec<NewMember>,
    /// That parent, if it was only prepared, since no node stores it as a block.
    #[serde(with = "as_hex")]
    pub adopted: Option<FullBlock>,
}

/// A recovery file: every restart that a chain has had, oldest first. A chain that has had none has the default.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Recovery(Arc<[Restart]>);

/// Why a recovery cannot be written or followed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RecoveryError {
    /// The text is not a recovery file.
    #[error("it is not what `sherd recover` writes: {0}")]
    Unreadable(String),
    /// It is of another network.
    #[error("it recovers the network with genesis {0}, not this one")]
    OtherNetwork(Hash),
    /// The founders are none, too many, repeated, or without their proofs.
    #[error("{0}")]
    Founders(&'static str),
    /// The stored chain has gone past it, or beside it.
    #[error(
        "the recovery would undo block {0}, which this node holds; run `sherd recover` on this node's data, or start with a new data directory"
    )]
    WouldUndo(Height),
    /// The stored chain has had a restart that the file lacks.
    #[error("the stored chain follows the recovery {0}; pass its file, or a later one, with --recovery")]
    Missing(Hash),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: u32,
    genesis: Hash,
    restarts: Vec<Restart>,
}

impl Recovery {
    const VERSION: u32 = 1;

    /// Reads a recovery file's text, and checks that it is for this network.
    pub fn parse(text: &str, genesis: Hash, crypto: &dyn Crypto) -> Result<Self, RecoveryError> {
        let unreadable = |why: &dyn ToString| RecoveryError::Unreadable(why.to_string());
        let text = text.trim_start_matches('\u{feff}');
        let version = format_version(text).map_err(|error| unreadable(&error))?;
        if version != Self::VERSION {
            return Err(unreadable(&format!("it has format {version}, and this release reads {}", Self::VERSION)));
        }
        let file: File = serde_json::from_str(text).map_err(|error| unreadable(&error))?;
        if file.genesis != genesis {
            return Err(RecoveryError::OtherNetwork(file.genesis));
        }
        let mut last: Option<&FinalHeader> = None;
        for Restart { header, founders, adopted } in &file.restarts {
            check_founders(founders, crypto)?;
            let follows =
                header.recovery == last.map(FinalHeader::hash) && header.height > last.map_or(0, |it| it.height);
            let is_parent = adopted.as_ref().is_none_or(|full| full.block.block.header.hash() == header.parent);
            if !(header.restarts && header.is_well_formed() && follows && is_parent) {
                return Err(unreadable(&"its blocks do not fit together"));
            }
            last = Some(header);
        }
        last.ok_or_else(|| unreadable(&"it has no restart"))?;
        Ok(Self(file.restarts.into()))
    }

    /// The text of its file.
    pub fn to_json(&self, genesis: Hash) -> String {
        let file = File { version: Self::VERSION, genesis, restarts: self.0.to_vec() };
        serde_json::to_string_pretty(&file).expect("a recovery has only string keys") + "\n"
    }

    /// The latest restart.
    pub fn last(&self) -> Option<&Restart> {
        self.0.last()
    }

    /// What nodes know it by: the hash of the latest restart block.
    pub fn hash(&self) -> Option<Hash> {
        self.last().map(|restart| restart.header.hash())
    }

    /// The restarts up to `restart`'s height, and then that one.
    pub(crate) fn with(&self, restart: Restart) -> Self {
        let earlier = self.0.iter().filter(|earlier| earlier.header.height < restart.header.height);
        Self(earlier.cloned().chain([restart.clone()]).collect())
    }

    /// The first restart above `height`.
    pub fn after(&self, height: Height) -> Option<&Restart> {
        self.0.iter().find(|restart| restart.header.height > height)
    }

    /// Whether the block with this hash is a restart, or the parent of one.
    pub(crate) fn vouches_for(&self, hash: Hash) -> bool {
        self.0.iter().any(|restart| restart.header.parent == hash || restart.header.hash() == hash)
    }

    /// Checks that a chain whose last block is `tip` can follow it without undoing anything.
    pub fn admits(&self, tip: &FinalHeader) -> Result<(), RecoveryError> {
        let passed = self.0.iter().rfind(|restart| restart.header.height <= tip.height).map(|it| &it.header);
        let is_known = |hash: &Hash| self.0.iter().any(|restart| restart.header.hash() == *hash);
        if let Some(unknown) = tip.next_recovery().filter(|hash| !is_known(hash)) {
            return Err(RecoveryError::Missing(unknown));
        }
        let is_beside = self
            .after(tip.height)
            .is_some_and(|next| next.header.height == tip.height + 1 && next.header.parent != tip.hash());
        if is_beside || passed.map(FinalHeader::hash) != tip.next_recovery() {
            return Err(RecoveryError::WouldUndo(tip.height));
        }
        Ok(())
    }

    /// The block after `height`, if the file holds it.
    pub fn block_after(&self, height: Height) -> Option<FullBlock> {
        let Restart { header, adopted, .. } = self.after(height)?;
        match header.height - height {
            1 => {
                let block = FinalBlock { header: header.clone(), body: FinalBody::uncertified(header.next_rules) };
                Some(FullBlock { block: Arc::new(Certified::by_nobody(block)), microblocks: Vec::new(), changes: None })
            }
            2 => adopted.clone(),
            _ => None,
        }
    }
}

pub(crate) fn check_founders(founders: &[NewMember], crypto: &dyn Crypto) -> Result<(), RecoveryError> {
    let (mut keys, mut peers) = (FastSet::default(), FastSet::default());
    let why = if !(1..=Genesis::MAX_DIRECTORY / 2).contains(&(founders.len() as u64)) {
        "a recovery names from 1 to 1,000 founders"
    } else if !founders.iter().all(|it| keys.insert(it.identity.key) && peers.insert(it.identity.peer_id)) {
        "a founder is listed twice"
    } else if !founders.iter().all(|founder| founder.holds_its_keys(crypto)) {
        "a founder has a wrong proof of possession; use the output of `sherd identity` unchanged"
    } else {
        return Ok(());
    };
    Err(RecoveryError::Founders(why))
}

/// A whole block is too large, and of too little interest, to spell out in JSON.
mod as_hex {
    use serde::de::Error;

    use super::*;

    pub(super) fn serialize<S: serde::Serializer>(block: &Option<FullBlock>, serializer: S) -> Result<S::Ok, S::Error> {
        block.as_ref().map(|block| const_hex::encode(codec::encode(block))).serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: serde::Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<FullBlock>, D::Error> {
        let decode =
            |hex: String| codec::decode(&const_hex::decode(hex).map_err(D::Error::custom)?).map_err(D::Error::custom);
        Option::deserialize(deserializer)?.map(decode).transpose()
    }
}
