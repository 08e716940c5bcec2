//! Text from outside: files as editors save them, and words from a node, which must not steer a terminal.

use std::io::{self, Read};

use zeroize::Zeroizing;

const MAX_FILE_BYTES: usize = 64 << 10;
const MAX_SHOWN_CHARS: usize = 400;

/// Reads a small file that may hold a secret, as UTF-8 or as its byte-order mark says.
pub fn read_text(source: impl Read) -> io::Result<Zeroizing<String>> {
    // Allocated once, so that growing leaves no copy behind.
    let mut bytes = Zeroizing::new(Vec::with_capacity(MAX_FILE_BYTES + 1));
    if source.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_FILE_BYTES {
        return Err(io::Error::other("it is over 64 KiB, which no key or password file is"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(Zeroizing::new(text.into_owned())),
        (_, _, true) => Err(io::Error::other("it is not Unicode text: save it as UTF-8")),
    }
}

/// One short line, without control characters or marks that reorder text.
pub fn printable(text: &str) -> String {
    let reorders =
        |c: char| matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let spaced = text.chars().map(|c| if c.is_whitespace() { ' ' } else { c });
    spaced.filter(|&c| !c.is_control() && !reorders(c)).take(MAX_SHOWN_CHARS).collect()
}
