//! A store in memory with a real disk's promise: each write is atomic, and only a synced one must survive a power cut.

use std::collections::BTreeMap;
use std::ops::Bound;

use bytes::Bytes;
use sherd_core::{Store, StoreError, Table, Write};

/// A key and what it held before.
type Undo = (Table, Vec<u8>, Option<Bytes>);

/// One host's disk.
#[derive(Default)]
pub struct Disk {
    tables: BTreeMap<Table, BTreeMap<Vec<u8>, Bytes>>,
    /// How to take back each write since the last sync, oldest first.
    unsynced: Vec<Vec<Undo>>,
}

impl Disk {
    /// The bytes of all keys and values.
    pub fn bytes(&self) -> usize {
        self.tables.values().flatten().map(|(key, value)| key.len() + value.len()).sum()
    }

    pub(crate) fn write(&mut self, writes: Vec<Write>) {
        let mut undo = Vec::with_capacity(writes.len());
        for write in writes {
            let (Write::Put(table, ..) | Write::Delete(table, _) | Write::DeleteBelow(table, _)) = write;
            let rows = self.tables.entry(table).or_default();
            match write {
                Write::Put(_, key, value) => undo.push((table, key.clone(), rows.insert(key, value))),
                Write::Delete(_, key) => undo.push((table, key.clone(), rows.remove(&key))),
                Write::DeleteBelow(_, end) => {
                    undo.extend(rows.extract_if(..end, |_, _| true).map(|(key, value)| (table, key, Some(value))));
                }
            }
        }
        self.unsynced.push(undo);
    }

    pub(crate) fn sync(&mut self) {
        self.unsynced.clear();
    }

    /// How many writes a power cut could lose.
    pub(crate) fn unsynced(&self) -> usize {
        self.unsynced.len()
    }

    /// Keeps the first `surviving` unsynced writes and loses the rest.
    pub(crate) fn cut_power(&mut self, surviving: usize) {
        for (table, key, before) in std::mem::take(&mut self.unsynced).into_iter().skip(surviving).flatten().rev() {
            let rows = self.tables.entry(table).or_default();
            match before {
                Some(value) => rows.insert(key, value),
                None => rows.remove(&key),
            };
        }
    }
}

impl Store for Disk {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        Ok(self.tables.get(&table).and_then(|rows| rows.get(key)).cloned())
    }

    fn scan(&self, table: Table, from: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<(), StoreError> {
        if let Some(rows) = self.tables.get(&table) {
            rows.range::<[u8], _>((Bound::Included(from), Bound::Unbounded)).all(|(key, value)| visit(key, value));
        }
        Ok(())
    }
}
