//! Catching up, and helping others to. Nothing that a peer says is believed until a certificate proves it.

mod backfill;
mod budget;
mod download;
mod fast;
mod import;
mod serve;
mod survey;

pub(crate) use self::backfill::{Backfill, Backfilled};
pub(crate) use self::download::CheckChunk;
pub(crate) use self::fast::{FastSync, Progress};
pub(crate) use self::import::{Imported, Source, Verified, is_generous};
pub use self::serve::REPLY_BYTES;
pub(crate) use self::serve::Server;
pub use self::survey::Survey;
