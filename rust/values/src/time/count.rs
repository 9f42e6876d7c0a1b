//! Numbers of some unit, as nanoseconds. They go digit by digit, since a float cannot hold today's time.

/// More digits than any time in nanoseconds has, and few enough to multiply by any unit.
const MOST_DIGITS: usize = 22;

/// The decimal number times `unit`, cut towards zero, or None if it is no number. A huge one saturates.
pub fn scaled(text: &str, unit: i64) -> Option<i128> {
    if let Ok(whole) = text.parse::<i64>() {
        return Some(i128::from(whole) * i128::from(unit));
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let digits = whole.bytes().chain(fraction.bytes());
    if whole.len() + fraction.len() == 0 || !digits.clone().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let mut significant = digits.skip_while(|&digit| digit == b'0');
    let kept =
        significant.by_ref().take(MOST_DIGITS).fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0'));
    let power = i64::from(exponent.parse::<i16>().ok()?) + significant.count() as i64 - fraction.len() as i64;
    let (size, factor) =
        (kept * i128::from(unit), 10i128.saturating_pow(power.unsigned_abs().min(99) as u32));
    let size = if power < 0 { size / factor } else { size.saturating_mul(factor) };
    Some(if text.starts_with('-') { -size } else { size })
}

/// What [`scaled`] makes of a finite float's shortest digits, which are those that an export of it has.
pub fn scaled_float(float: f64, unit: i64) -> i128 {
    // Nearly always those end at a microsecond or before.
    let micros = (float * (unit as f64 / 1e3)).round();
    if unit >= 1000 && micros.abs() < 4e15 && micros / (unit as f64 / 1e3) == float {
        return i128::from(micros as i64) * 1000;
    }
    scaled(&format!("{float:e}"), unit).unwrap_or(if float < 0.0 { i128::MIN } else { i128::MAX })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::SECOND;

    #[test]
    fn digits_are_exact() {
        let rows = [
            ("1700000000.123456789", Some(1_700_000_000_123_456_789)),
            ("-0,5", Some(-500_000_000)),
            ("1.5e3", Some(1_500_000_000_000)),
            ("1e-300", Some(0)),
            ("1e300", Some(i128::MAX)),
            (".", None),
            ("1e", None),
            ("inf", None),
        ];
        for (text, expected) in rows {
            assert_eq!(scaled(text, SECOND), expected, "{text}");
        }
    }

    #[test]
    fn a_float_is_the_time_that_its_text_is() {
        for float in [1700000000.1, 1700000000.1234567, 1e-9, -0.3, 1700000000123.456, 5e17] {
            for unit in [1, 1000, 1_000_000, SECOND] {
                assert_eq!(Some(scaled_float(float, unit)), scaled(&float.to_string(), unit), "{float}");
            }
        }
    }
}
