//! Words from a node, which must not steer a terminal.

const MAX_SHOWN_CHARS: usize = 400;

/// One short line, without control characters or marks that reorder text.
pub fn printable(text: &str) -> String {
    printable_up_to(text, MAX_SHOWN_CHARS)
}

/// The same, for a line that may have up to `max_chars`.
pub fn printable_up_to(text: &str, max_chars: usize) -> String {
    let reorders =
        |c: char| matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let spaced = text.chars().map(|c| if c.is_whitespace() { ' ' } else { c });
    spaced.filter(|&c| !c.is_control() && !reorders(c)).take(max_chars).collect()
}
