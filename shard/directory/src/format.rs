//! The version of a JSON file, which is read before the rest of it.

use serde::Deserialize;

/// A file's `version` alone, since a later format would otherwise fail on some field that is beside the point.
pub fn format_version(text: &str) -> serde_json::Result<u32> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    serde_json::from_str(text).map(|Versioned { version }| version)
}
