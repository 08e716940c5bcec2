//! Lets binaries and tests find a prebuilt, shared RocksDB when they start.
//!
//! Link arguments do not pass to dependents, so every crate that links RocksDB names this file as its build script.

use std::env;

fn main() {
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    println!("cargo::rerun-if-env-changed=ROCKSDB_STATIC");
    let (Ok(folder), None) = (env::var("ROCKSDB_LIB_DIR"), env::var_os("ROCKSDB_STATIC")) else { return };
    println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // The library may want a newer C++ runtime than the linker sees. It finds its own beside it.
        println!("cargo::rustc-link-arg=-Wl,--allow-shlib-undefined");
    }
}
