//! A long JSON array, encoded as it grows, so that its items are never all in memory beside it.

use serde::Serialize;
use serde_json::value::RawValue;

use super::envelope::Json;

#[derive(Default)]
pub(crate) struct List {
    encoded: Vec<u8>,
    len: usize,
}

impl List {
    pub(crate) fn push(&mut self, item: impl Serialize) {
        self.encoded.push(if self.len == 0 { b'[' } else { b',' });
        serde_json::to_writer(&mut self.encoded, &item).expect("results are plain data");
        self.len += 1;
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn bytes(&self) -> usize {
        self.encoded.len()
    }

    pub(crate) fn finish(mut self) -> Json {
        self.encoded.extend_from_slice(if self.len == 0 { b"[]" } else { b"]" });
        let text = String::from_utf8(self.encoded).expect("JSON is UTF-8");
        RawValue::from_string(text).expect("each item was encoded as JSON")
    }
}
