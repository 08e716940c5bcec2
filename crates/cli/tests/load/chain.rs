//! A real chain, made by `sherd testnet` and `sherd bench`, whose lookup node's database a test can then edit.

use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;
use sherd_core::{Store, Table, Write};
use sherd_storage::Database;
use sherd_testnet::Folder;
use tempfile::TempDir;

pub(crate) struct Chain(TempDir);

/// Runs `sherd` with `--json`. Gives its result, or its complaint.
fn sherd(words: &str, path: PathBuf) -> Result<Value, String> {
    let output = Command::new(env!("CARGO_BIN_EXE_sherd")).args(words.split(' ')).arg(path).output().unwrap();
    match output.status.success() {
        true => Ok(serde_json::from_slice(&output.stdout).unwrap_or_default()),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}

impl Chain {
    pub(crate) fn start() -> Self {
        let chain = Self(TempDir::new().unwrap());
        chain.run("testnet up --detach --rpc-port 0 --shards 2 --shard-size 1 --directory-size 1").unwrap();
        chain
    }

    pub(crate) fn run(&self, words: &str) -> Result<Value, String> {
        sherd(&format!("{words} --dir"), self.0.path().into())
    }

    pub(crate) fn data(&self, node: &str) -> PathBuf {
        self.0.path().join("nodes").join(node)
    }

    pub(crate) fn audit(&self, node: &str) -> Result<Value, String> {
        sherd("audit --json --data", self.data(node))
    }

    /// Stops the network once the lookup node has indexed this block.
    pub(crate) fn stop_after(&self, height: &Value) {
        let (rpc, start) = (Folder::new(self.0.path()).unwrap().load().unwrap().connect().unwrap(), Instant::now());
        while rpc.call::<Value>("sherd_status", ()).unwrap()["indexed_height"].as_u64() < height.as_u64() {
            assert!(start.elapsed() < Duration::from_secs(60), "the index does not catch up");
            thread::sleep(Duration::from_millis(20));
        }
        self.run("testnet down").unwrap();
    }

    pub(crate) fn database(&self) -> Database {
        Database::open(&sherd_node::database_path(&self.data("lookup"))).unwrap()
    }

    pub(crate) fn entries(&self, table: Table) -> Vec<(Vec<u8>, Vec<u8>)> {
        let mut entries = Vec::new();
        let mut keep = |key: &[u8], value: &[u8]| {
            entries.push((key.to_vec(), value.to_vec()));
            true
        };
        self.database().scan(table, &[], &mut keep).unwrap();
        entries
    }

    /// Audits the chain as these writes leave it, and then undoes them.
    pub(crate) fn audit_with(&self, writes: Vec<Write>) -> Result<Value, String> {
        let database = self.database();
        let undo = |write: &Write| {
            let (Write::Put(table, key, _) | Write::Delete(table, key) | Write::DeleteBelow(table, key)) = write;
            let before = database.get(*table, key).unwrap();
            before.map_or(Write::Delete(*table, key.clone()), |value| Write::Put(*table, key.clone(), value))
        };
        let undo = writes.iter().map(undo).collect();
        database.write(writes, false).unwrap();
        drop(database);
        let outcome = self.audit("lookup");
        self.database().write(undo, false).unwrap();
        outcome
    }
}

impl Drop for Chain {
    fn drop(&mut self) {
        drop(self.run("testnet reset"));
    }
}
