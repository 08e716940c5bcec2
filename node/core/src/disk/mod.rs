//! What a node keeps on disk, over any ordered key-value store.
//!
//! The state lives in memory. The disk holds a *base*, a snapshot in chunks, and one record of changed leaves per block
//! since. When those records outgrow the base, a new base replaces both. That costs a few sequential bytes per changed
//! account, where a key per account would cost more than the rest of a node's work on a transfer.

mod archive;
mod gaps;
mod rebase;
mod schema;

use bytes::Bytes;

pub use self::archive::Archive;
pub(crate) use self::archive::applied;
pub use self::gaps::Gaps;
pub(crate) use self::rebase::Rebase;
pub(crate) use self::schema::key;
pub use self::schema::{EpochRecord, Head, Location, Table};

/// The disk failed, or holds what this node never wrote.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

impl StoreError {
    /// Damage that trying again will not mend, with the way out.
    pub fn damaged(cause: impl std::fmt::Display) -> Self {
        Self(format!(
            "the database is damaged. Move the data directory's db folder away, or put a backup in its place, and \
             start the node: it keeps its keys and fetches the chain from its peers. If it holds a seat, first let the \
             chain go on without it. Cause: {cause}"
        ))
    }
}

/// The reading half of a store. Writes reach it through [`Step::persist`](crate::Step::persist).
pub trait Store: Send + Sync {
    /// The value under a key.
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Bytes>, StoreError>;

    /// Visits keys and values in order from `from` on, until `visit` returns false.
    fn scan(&self, table: Table, from: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<(), StoreError>;
}

/// One change to a store.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Write {
    /// Sets a key.
    Put(Table, Vec<u8>, Bytes),
    /// Removes a key.
    Delete(Table, Vec<u8>),
    /// Removes every key below this one.
    DeleteBelow(Table, Vec<u8>),
}

impl Write {
    pub(crate) fn put(table: Table, key: Vec<u8>, value: &impl serde::Serialize) -> Self {
        Self::Put(table, key, sherd_primitives::codec::encode(value).into())
    }
}
