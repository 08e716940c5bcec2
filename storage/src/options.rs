//! RocksDB's settings. Its defaults leave memory, open files and its own logs unbounded.

use rocksdb::{BlockBasedOptions, Cache, ColumnFamilyDescriptor, DBCompressionType, LogLevel, Options};
use sherd_core::Table;

const MIB: usize = 1 << 20;
const RECORDS: &str = rocksdb::DEFAULT_COLUMN_FAMILY_NAME;
const INDEX: &str = "index";

/// Tables with many small values under random keys. The rest hold few, large values, and would flush these too often.
pub(crate) fn is_index(table: Table) -> bool {
    matches!(table, Table::Locations | Table::Heights | Table::History | Table::SlotHistory | Table::LogIndex)
}

pub(crate) fn family_name(table: Table) -> &'static str {
    if is_index(table) { INDEX } else { RECORDS }
}

pub(crate) fn database() -> Options {
    let mut options = Options::default();
    options.create_if_missing(true);
    options.create_missing_column_families(true);
    options.set_max_open_files(96);
    options.set_max_total_wal_size(128 * MIB as u64);
    options.set_log_level(LogLevel::Warn);
    options.set_max_log_file_size(MIB);
    options.set_keep_log_file_num(2);
    options.set_max_manifest_file_size(8 * MIB);
    options.set_stats_dump_period_sec(0);
    // Flushing in small steps keeps a vote's sync from waiting behind megabytes of dirty pages.
    options.set_bytes_per_sync(MIB as u64);
    options
}

pub(crate) fn families() -> [ColumnFamilyDescriptor; 2] {
    let mut tables = BlockBasedOptions::default();
    tables.set_block_cache(&Cache::new_lru_cache(32 * MIB));
    tables.set_bloom_filter(10.0, false);
    let family = |write_buffer| {
        let mut options = Options::default();
        options.set_block_based_table_factory(&tables);
        options.set_write_buffer_size(write_buffer);
        // Hashes and signatures do not compress, and a build without a compressor must read what any other wrote.
        options.set_compression_type(DBCompressionType::None);
        options
    };
    let mut records = family(16 * MIB);
    // Batches and deltas are written once and dropped by age. In blob files, compaction never copies them.
    records.set_enable_blob_files(true);
    records.set_min_blob_size(2_048);
    // While `blobs` has collection switched on, it covers every file and starts compactions of its own.
    records.set_blob_gc_age_cutoff(1.0);
    records.set_blob_gc_force_threshold(0.25);
    [ColumnFamilyDescriptor::new(RECORDS, records), ColumnFamilyDescriptor::new(INDEX, family(32 * MIB))]
}
