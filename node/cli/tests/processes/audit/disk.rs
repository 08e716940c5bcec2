//! The database of a stopped lookup node, for a test to read and edit.

use sherd_core::{Store, Table, Write};
use sherd_storage::Database;

use crate::sandbox::Sandbox;

pub(super) const LOOKUP: &str = "net/nodes/lookup";
pub(super) const AUDIT: &str = "sherd audit --data net/nodes/lookup";

pub(super) struct Disk<'a>(pub(super) &'a Sandbox);

impl Disk<'_> {
    pub(super) fn database(&self) -> Database {
        Database::open(&sherd_node::database_path(&self.0.path(LOOKUP))).unwrap()
    }

    pub(super) fn entries(&self, table: Table) -> Vec<(Vec<u8>, Vec<u8>)> {
        let mut entries = Vec::new();
        let mut keep = |key: &[u8], value: &[u8]| {
            entries.push((key.to_vec(), value.to_vec()));
            true
        };
        self.database().scan(table, &[], &mut keep).unwrap();
        entries
    }

    /// Runs `look` on the database as these writes leave it, and then undoes them.
    pub(super) fn with<T>(&self, writes: Vec<Write>, look: impl FnOnce(&Sandbox) -> T) -> T {
        let database = self.database();
        let undo = |write: &Write| {
            let (Write::Put(table, key, _) | Write::Delete(table, key) | Write::DeleteBelow(table, key)) = write;
            let before = database.get(*table, key).unwrap();
            before.map_or(Write::Delete(*table, key.clone()), |value| Write::Put(*table, key.clone(), value))
        };
        let undo = writes.iter().map(undo).collect();
        database.write(writes, false).unwrap();
        drop(database);
        let outcome = look(self.0);
        self.database().write(undo, false).unwrap();
        outcome
    }
}
