//! Accounts and transfers, against what real clients sign and against seeded tampering.

mod checks_agree;
mod ethereum_vectors;
mod text;
mod zilliqa_vectors;

use serde_json::Value;
use sherd_primitives::{Transfer, TransferRules};

const RULES: TransferRules = TransferRules::new(909);

/// The entries of one section of a vector file.
fn section(file: &str, name: &str) -> Vec<Value> {
    let vectors: Value = serde_json::from_str(file).unwrap();
    let entries = vectors[name].as_array().unwrap().clone();
    assert!(!entries.is_empty());
    entries
}

fn text<'a>(entry: &'a Value, field: &str) -> &'a str {
    entry[field].as_str().unwrap_or_else(|| panic!("{field} of {entry}"))
}

fn hex(entry: &Value, field: &str) -> Vec<u8> {
    const_hex::decode(text(entry, field)).unwrap()
}

fn number(entry: &Value, field: &str) -> u128 {
    entry[field].to_string().trim_matches('"').parse().unwrap()
}

/// A shard member and a later reader both see what the entry node saw.
fn assert_travels(transfer: &Transfer) {
    let bytes = transfer.bytes().clone();
    assert_eq!(Transfer::check_all(std::slice::from_ref(&bytes), &RULES), Ok(vec![transfer.clone()]));
    assert_eq!(Transfer::read(bytes, &RULES).as_ref(), Ok(transfer));
}
