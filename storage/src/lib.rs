//! The node's [`Store`] in RocksDB. What the keys and values mean is `sherd-core`'s business.
//!
//! All tables share one write-ahead log, so a synced write also makes every earlier write durable, and a crash leaves
//! a prefix of whole writes.

mod blobs;
mod options;

use std::path::{Path, PathBuf};

use bytes::Bytes;
use rocksdb::{ColumnFamily, DB, ErrorKind, ReadOptions, WriteBatch, WriteOptions};
use sherd_core::{Store, StoreError, Table, Write};

use crate::blobs::BlobCollection;

/// One node's database. Only one process can have it open.
pub struct Database {
    db: DB,
    path: PathBuf,
    blob_collection: BlobCollection,
}

impl Database {
    /// Opens the database in `path`, and makes it if it is not there.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        match DB::open_cf_descriptors(&options::database(), path, options::families()) {
            Ok(db) => Ok(Self { db, path: path.to_owned(), blob_collection: BlobCollection::default() }),
            Err(error) if error.as_ref().contains("LOCK: ") => Err(StoreError(format!(
                "{} is in use by a running node; stop it, or use another data directory",
                path.display()
            ))),
            Err(error) => Err(failure("open", path, &error)),
        }
    }

    /// Opens a database that no node has open, without making or changing any file.
    pub fn open_read_only(path: &Path) -> Result<Self, StoreError> {
        match DB::open_cf_descriptors_read_only(&options::database(), path, options::families(), false) {
            Ok(db) => Ok(Self { db, path: path.to_owned(), blob_collection: BlobCollection::default() }),
            Err(error) => Err(failure("open", path, &error)),
        }
    }

    /// Applies `writes` atomically. With `sync`, they and all before them survive a power cut.
    pub fn write(&self, writes: Vec<Write>, sync: bool) -> Result<(), StoreError> {
        let size = |write: &Write| 64 + if let Write::Put(_, _, value) = write { value.len() } else { 0 };
        let (mut batch, mut full_key) = (WriteBatch::with_capacity_bytes(writes.iter().map(size).sum()), Vec::new());
        let (records, index) = (self.family(Table::Meta), self.family(Table::Locations));
        for write in &writes {
            let (Write::Put(table, key, _) | Write::Delete(table, key) | Write::DeleteBelow(table, key)) = write;
            let family = if options::is_index(*table) { index } else { records };
            full_key.clear();
            full_key.push(*table as u8);
            full_key.extend_from_slice(key);
            match write {
                Write::Put(.., value) => batch.put_cf(family, &full_key, value),
                Write::Delete(..) => batch.delete_cf(family, &full_key),
                Write::DeleteBelow(..) => batch.delete_range_cf(family, &full_key[..1], &full_key[..]),
            }
        }
        let mut options = WriteOptions::default();
        options.set_sync(sync);
        let bytes = batch.size_in_bytes();
        self.db.write_opt(batch, &options).map_err(|error| self.failure("write to", &error))?;
        self.blob_collection.on_write(&self.db, records, bytes).map_err(|error| self.failure("tidy", &error))
    }

    fn family(&self, table: Table) -> &ColumnFamily {
        self.db.cf_handle(options::family_name(table)).expect("both families are made on opening")
    }

    fn failure(&self, doing: &str, error: &rocksdb::Error) -> StoreError {
        failure(doing, &self.path, error)
    }
}

fn failure(doing: &str, path: &Path, error: &rocksdb::Error) -> StoreError {
    // RocksDB reports the loss of some of its files as a plain I/O error.
    let lacks_a_file = error.as_ref().contains("No such file") && path.join("CURRENT").exists();
    let cause = format!("cannot {doing} {}: {error}", path.display());
    if error.kind() == ErrorKind::Corruption || lacks_a_file { StoreError::damaged(cause) } else { StoreError(cause) }
}

impl Store for Database {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        let value = self.db.get_pinned_cf(self.family(table), [&[table as u8], key].concat());
        Ok(value.map_err(|error| self.failure("read", &error))?.map(|value| Bytes::copy_from_slice(&value)))
    }

    fn scan(&self, table: Table, from: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<(), StoreError> {
        let mut options = ReadOptions::default();
        options.set_iterate_upper_bound([table as u8 + 1]);
        let mut cursor = self.db.raw_iterator_cf_opt(self.family(table), options);
        cursor.seek([&[table as u8], from].concat());
        while cursor.item().is_some_and(|(key, value)| visit(&key[1..], value)) {
            cursor.next();
        }
        cursor.status().map_err(|error| self.failure("read", &error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(database: &Database, table: Table, from: &[u8]) -> Vec<u8> {
        let mut keys = Vec::new();
        database
            .scan(table, from, &mut |key, _| {
                keys.push(key[0]);
                true
            })
            .unwrap();
        keys
    }

    #[test]
    fn tables_stay_apart_and_survive_reopening() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open(folder.path()).unwrap();
        let tables = [Table::Deltas, Table::Batches, Table::Locations];
        let puts = tables
            .iter()
            .flat_map(|&table| (1..=4).map(move |key| Write::Put(table, vec![key], vec![key; 9_000].into())));
        database.write(puts.collect(), false).unwrap();
        database
            .write(vec![Write::DeleteBelow(Table::Batches, vec![3]), Write::Delete(Table::Locations, vec![2])], true)
            .unwrap();
        drop(database);

        let database = Database::open(folder.path()).unwrap();
        assert_eq!(keys(&database, Table::Deltas, &[2]), [2, 3, 4]);
        assert_eq!(keys(&database, Table::Batches, &[]), [3, 4]);
        assert_eq!(keys(&database, Table::Locations, &[]), [1, 3, 4]);
        assert_eq!(database.get(Table::Batches, &[4]).unwrap().unwrap(), vec![4; 9_000]);
        assert_eq!(database.get(Table::Batches, &[1]).unwrap(), None);
    }

    #[test]
    fn a_damaged_database_is_called_so_with_the_way_out() {
        let garble: fn(&Path) = |file| std::fs::write(file, [7; 100]).unwrap();
        let delete: fn(&Path) = |file| std::fs::remove_file(file).unwrap();
        for (name, damage) in
            [("CURRENT", garble), ("MANIFEST", garble), ("MANIFEST", delete), (".sst", garble), (".sst", delete)]
        {
            let folder = tempfile::tempdir().unwrap();
            let database = Database::open(folder.path()).unwrap();
            database.write(vec![Write::Put(Table::Meta, vec![1], vec![1].into())], true).unwrap();
            database.db.flush_cf(database.family(Table::Meta)).unwrap();
            drop(database);
            let files = folder.path().read_dir().unwrap().map(Result::unwrap);
            files
                .filter(|file| file.file_name().to_string_lossy().contains(name))
                .for_each(|file| damage(&file.path()));

            for open in [Database::open_read_only, Database::open] {
                let error = open(folder.path()).and_then(|database| database.get(Table::Meta, &[1])).unwrap_err().0;
                assert!(error.starts_with("the database is damaged. Move "), "{name}: {error}");
                assert!(error.contains(folder.path().to_str().unwrap()), "{name}: {error}");
            }
        }
    }

    #[test]
    fn a_second_opener_is_told_that_the_directory_is_in_use() {
        let folder = tempfile::tempdir().unwrap();
        let _first = Database::open(folder.path()).unwrap();
        let error = Database::open(folder.path()).err().unwrap().to_string();
        assert!(error.contains("is in use by a running node"), "{error}");
    }
}
