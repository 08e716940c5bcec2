//! Words from a node, which must not steer a terminal.

const MAX_SHOWN_CHARS: usize = 400;

/// One short line, without control characters or marks that reorder text.
pub fn printable(text: &str) -> String {
    let reorders =
        |c: char| matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let spaced = text.chars().map(|c| if c.is_whitespace() { ' ' } else { c });
    spaced.filter(|&c| !c.is_control() && !reorders(c)).take(MAX_SHOWN_CHARS).collect()
}
