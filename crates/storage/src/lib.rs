//! The chain in RocksDB.
