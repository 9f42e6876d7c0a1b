//! Durations, such as `1h10m` or `1.5 s`.

use crate::time::{FARTHEST, SECOND, count};

const UNITS: [(&[&str], i64); 8] = [
    (&["ns", "nanosecond", "nanoseconds"], 1),
    (&["us", "µs", "microsecond", "microseconds"], 1000),
    (&["ms", "millisecond", "milliseconds"], 1_000_000),
    (&["s", "sec", "secs", "second", "seconds"], SECOND),
    (&["m", "min", "mins", "minute", "minutes"], 60 * SECOND),
    (&["h", "hr", "hrs", "hour", "hours"], 3600 * SECOND),
    (&["d", "day", "days"], 86_400 * SECOND),
    (&["w", "week", "weeks"], 7 * 86_400 * SECOND),
];

pub const EXPECTED: &str = "a duration such as '30s' or '1h10m' (in ns, us, ms, s, m, h, d or w)";

/// Nanoseconds, or else what the text must be.
pub fn nanos(text: &str) -> Result<i64, &'static str> {
    let (mut rest, mut total) = (text.trim(), 0i128);
    loop {
        let (digits, after) =
            rest.split_at(rest.find(|c: char| !matches!(c, '0'..='9' | '.')).ok_or(EXPECTED)?);
        let after = after.trim_start();
        let (word, after) = after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
        let &(_, unit) = UNITS.iter().find(|(names, _)| names.contains(&word)).ok_or(EXPECTED)?;
        total = total.saturating_add(count::scaled(digits, unit).ok_or(EXPECTED)?);
        rest = after.trim_start();
        if rest.is_empty() {
            let fitting = i64::try_from(total).ok().filter(|&total| total <= FARTHEST);
            return fitting.ok_or("between zero and 292 years");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations() {
        assert_eq!(
            ["1h10m", " 0.1 seconds", "1m 30s"].map(nanos),
            [4200 * SECOND, SECOND / 10, 90 * SECOND].map(Ok)
        );
        for bad in ["10", "", "s", "-1s", "1M", "1h ago", "999999w", "1..2s"] {
            assert!(nanos(bad).is_err(), "{bad}");
        }
    }
}
