//! Durations as people type them, such as `90s` or `1h 30m`.

use std::time::Duration;

use anyhow::ensure;

/// Even as years, this many stay below 2^63 seconds. `humantime` panics on parts that add up to exactly 2^64.
const MAX_DIGITS: usize = 11;

pub(crate) fn parse(text: &str) -> anyhow::Result<Duration> {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    ensure!(digits <= MAX_DIGITS, "a duration has at most {MAX_DIGITS} digits: use a larger unit");
    Ok(humantime::parse_duration(text)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_too_long_to_count_is_refused() {
        assert_eq!(parse("1h 30m 500ms").unwrap(), Duration::from_millis(5_400_500));
        assert!(parse("99999999999y").unwrap().as_secs() < 1 << 63);
        assert!(parse("18446744073709551615s 1000ms").unwrap_err().to_string().contains("at most 11 digits"));
    }
}
