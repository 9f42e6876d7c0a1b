//! The two spellings of time that nearly every device uses.

use chrono::DateTime;

/// Nanoseconds since 1970, from a number of `unit`s (in nanoseconds) or from RFC 3339.
/// A time beyond 64 bits saturates: it is a bad clock, not a bad message.
pub fn read_time(text: &str, unit: i64) -> Option<i64> {
    let text = text.trim();
    if let Some(nanos) = read_decimal(text, unit) {
        return Some(nanos);
    }
    if let Ok(time) = DateTime::parse_from_rfc3339(text) {
        return Some(time.timestamp_nanos_opt().unwrap_or(time.timestamp().signum() * i64::MAX));
    }
    text.parse::<f64>().ok().filter(|count| count.is_finite()).map(|count| (count * unit as f64) as i64)
}

/// Digit by digit, since a float cannot hold today's time to the nanosecond.
fn read_decimal(text: &str, unit: i64) -> Option<i64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut nanos = whole.parse::<i64>().ok()?.saturating_mul(unit);
    let mut weight = if whole.starts_with('-') { -unit } else { unit };
    for digit in fraction.chars() {
        weight /= 10;
        nanos = nanos.saturating_add(i64::from(digit.to_digit(10)?) * weight);
    }
    Some(nanos)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings() {
        let rows = [
            ("1700000000.123456789", Some(1_700_000_000_123_456_789)),
            ("-0.5", Some(-500_000_000)),
            ("1.5e3", Some(1_500_000_000_000)),
            ("1700000000000", Some(i64::MAX)),
            ("1970-01-01 01:00:01.5+01:00", Some(1_500_000_000)),
            ("9999-01-01T00:00:00Z", Some(i64::MAX)),
            ("1970-01-01T00:00:00", None),
            ("inf", None),
        ];
        for (text, expected) in rows {
            assert_eq!(read_time(text, 1_000_000_000), expected, "{text}");
        }
    }
}
