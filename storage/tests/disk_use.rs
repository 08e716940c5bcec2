//! The database takes about as much disk as what it still holds.

use std::fs;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use sherd_core::{Store, Table, Write};
use sherd_storage::Database;

const MIB: usize = 1 << 20;
/// Each of 8 MiB, so that every blob file gets a proof or two.
const EPOCHS: u64 = 96;

fn blob_files(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|kind| kind == "blob")).collect()
}

fn key(epoch: u64) -> Vec<u8> {
    epoch.to_be_bytes().into()
}

fn write_epoch(database: &Database, epoch: u64) {
    let proof = Write::Put(Table::Proofs, key(epoch), vec![epoch as u8; 4_000].into());
    let batch = Write::Put(Table::Batches, key(epoch), Bytes::from(vec![0; 8 * MIB]));
    database.write(vec![proof, batch], false).unwrap();
}

#[test]
fn small_values_that_stay_do_not_keep_the_files_of_large_ones_that_were_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(folder.path()).unwrap();
    let size = |path: &PathBuf| fs::metadata(path).map_or(0, |file| file.len() as usize);
    let mut least_in_last_third = usize::MAX;
    for epoch in 0..EPOCHS {
        write_epoch(&database, epoch);
        database.write(vec![Write::DeleteBelow(Table::Batches, key(epoch.saturating_sub(3)))], false).unwrap();
        if epoch >= EPOCHS * 2 / 3 {
            least_in_last_third = least_in_last_third.min(blob_files(folder.path()).iter().map(size).sum());
        }
    }
    // By then over 512 MiB had been written, of which 32 MiB were live.
    assert!(least_in_last_third < 256 * MIB, "{} MiB", least_in_last_third / MIB);
    for epoch in 0..EPOCHS {
        assert_eq!(database.get(Table::Proofs, &key(epoch)).unwrap().unwrap(), vec![epoch as u8; 4_000]);
    }
}

#[test]
fn an_archive_that_deletes_nothing_is_never_copied() {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(folder.path()).unwrap();
    (0..8).for_each(|epoch| write_epoch(&database, epoch));
    let early = blob_files(folder.path());
    (8..32).for_each(|epoch| write_epoch(&database, epoch));
    assert!(!early.is_empty() && early.iter().all(|file| file.exists()));
}
