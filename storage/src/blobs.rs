//! When RocksDB collects the garbage in its blob files.
//!
//! A blob file goes only when all its values have, so one proof can keep megabytes of deleted batches. Collection
//! copies the live values out. Left on, it would do so at every compaction, and an archive would copy itself without
//! end. So it is on only while there is more garbage than there is to copy.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use rocksdb::{ColumnFamily, DB, Error};

const CHECK_EVERY_BYTES: usize = 8 << 20;
/// Less than this is not worth a compaction.
const MIN_GARBAGE_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub(crate) struct BlobCollection {
    written: AtomicUsize,
    is_on: AtomicBool,
}

impl BlobCollection {
    pub(crate) fn on_write(&self, db: &DB, family: &ColumnFamily, bytes: usize) -> Result<(), Error> {
        if self.written.fetch_add(bytes, Relaxed) + bytes < CHECK_EVERY_BYTES {
            return Ok(());
        }
        self.written.store(0, Relaxed);
        let read = |name: &str| db.property_int_value_cf(family, name).map(Option::unwrap_or_default);
        let (all, garbage) = (read("rocksdb.live-blob-file-size")?, read("rocksdb.live-blob-file-garbage-size")?);
        let is_due = garbage >= MIN_GARBAGE_BYTES.max(all / 2);
        if self.is_on.swap(is_due, Relaxed) != is_due {
            db.set_options_cf(family, &[("enable_blob_garbage_collection", &is_due.to_string())])?;
        }
        Ok(())
    }
}
