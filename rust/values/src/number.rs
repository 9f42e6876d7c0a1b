//! Text where a number or a truth value is needed.

use crate::text;

/// How programs and sensors say that there is no reading, in any case. As a key or a symbol, each is a name.
const NO_READING: [&str; 14] = [
    "",
    "-",
    "--",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "-nan",
    "nat",
    "null",
    "none",
    "\\n",
    "unavailable",
    "unknown",
];

/// Parts of the words that historians and drivers write in place of a number, such as "I/O Timeout".
const STATUS: [&str; 12] = [
    "bad",
    "timeout",
    "timed out",
    "fail",
    "err",
    "fault",
    "invalid",
    "uncertain",
    "offline",
    "connect",
    "no data",
    "shutdown",
];

/// The text is not of the type that is needed.
#[derive(Debug, PartialEq, Eq)]
pub struct Misfit;

/// The text without its outer blanks, unless it says that there is no reading.
pub fn reading(text: &str) -> Option<&str> {
    let text = text::trimmed(text);
    let is_missing = !text.starts_with(|letter: char| letter.is_ascii_digit())
        && NO_READING.iter().any(|word| word.eq_ignore_ascii_case(text));
    (!is_missing).then_some(text)
}

/// Text with no digit is no number that was written oddly, as `20,5` and `12 kg` are.
pub fn is_word(text: &str) -> bool {
    !text.contains(|letter: char| letter.is_numeric())
}

/// Whether it says by itself why there is no number. A spreadsheet's errors begin with `#`.
pub fn is_status(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    text::trimmed(&text).starts_with('#') && text.ends_with(['!', '?'])
        || is_word(&text) && STATUS.iter().any(|part| text.contains(part))
}

/// A truth value counts as 1 or 0.
pub fn float(text: &str) -> Result<Option<f64>, Misfit> {
    let Some(digits) = reading(text) else { return Ok(None) };
    digits.parse().map(Some).or_else(|_| Ok(flag(digits)?.map(f64::from)))
}

/// It keeps every digit of a number that a float would round.
pub fn integer(text: &str) -> Result<Option<i64>, Misfit> {
    let Some(digits) = reading(text) else { return Ok(None) };
    match text::whole_number(digits).unwrap_or(digits).parse() {
        Ok(integer) => Ok(Some(integer)),
        Err(_) => float(digits)?.map_or(Ok(None), whole),
    }
}

/// A float as an integer, if that changes nothing. NaN and infinity are no reading.
pub fn whole(float: f64) -> Result<Option<i64>, Misfit> {
    const BOUND: f64 = i64::MAX as f64;
    match float {
        _ if !float.is_finite() => Ok(None),
        _ if float.fract() == 0.0 && float.abs() < BOUND => Ok(Some(float as i64)),
        _ => Err(Misfit),
    }
}

pub fn flag(text: &str) -> Result<Option<bool>, Misfit> {
    match reading(text).and_then(text::name).as_deref() {
        None => Ok(None),
        Some("true" | "1") => Ok(Some(true)),
        Some("false" | "0") => Ok(Some(false)),
        Some(_) => Err(Misfit),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readings() {
        assert_eq!([" 20.5\0", "+1e3", "007"].map(float), [20.5, 1000.0, 7.0].map(|each| Ok(Some(each))));
        assert!(["", "NaN", "N/A", "Unavailable"].map(float).iter().all(|read| *read == Ok(None)));
        assert!(["20,5", "hot", "0x10", "on"].map(float).iter().all(|read| *read == Err(Misfit)));
        let integers = ["9007199254740993.0", "2e1", "inf", "1.5", "9223372036854775808"].map(integer);
        assert_eq!(integers, [Ok(Some((1 << 53) + 1)), Ok(Some(20)), Ok(None), Err(Misfit), Err(Misfit)]);
        assert_eq!(
            ["True", "0.0", "", "2"].map(flag),
            [Ok(Some(true)), Ok(Some(false)), Ok(None), Err(Misfit)]
        );
    }
}
