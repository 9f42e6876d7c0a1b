//! Keys, symbols and labels. What looks the same to a person is the same name.

use std::{
    borrow::Cow,
    fmt::{Display, LowerExp},
};

use unicode_normalization::{UnicodeNormalization, is_nfc};

const NO_BREAK_SPACE: char = '\u{a0}';

/// Text without unseen differences: outer blanks, trailing NULs, no-break spaces, and accents stored apart.
pub fn tidy(text: &str) -> Cow<'_, str> {
    let text = trimmed(text);
    if text.is_ascii() || (is_nfc(text) && !text.contains(NO_BREAK_SPACE)) {
        return text.into();
    }
    text.nfc().map(|letter| if letter == NO_BREAK_SPACE { ' ' } else { letter }).collect()
}

/// Firmware sends text in buffers of a fixed size, which it fills up with spaces or NULs.
pub fn trimmed(text: &str) -> &str {
    text.trim_start().trim_end_matches(|letter: char| letter == '\0' || letter.is_whitespace())
}

/// The key, symbol or label that a text stands for. Empty text stands for none.
pub fn name(text: &str) -> Option<Cow<'_, str>> {
    Some(match tidy(text) {
        text if text.is_empty() => return None,
        Cow::Borrowed(text) => respelled(text).into(),
        Cow::Owned(text) => respelled(&text).to_owned().into(),
    })
}

/// Exports write the `1` and the `true` of a device as `1.0` and `True`.
fn respelled(text: &str) -> &str {
    let flag = || ["true", "false"].into_iter().find(|flag| flag.eq_ignore_ascii_case(text));
    whole_number(text).or_else(flag).unwrap_or(text)
}

/// The digits of a whole number that has nothing but zeros after any point. `007` is no number, but a name.
pub(crate) fn whole_number(text: &str) -> Option<&str> {
    let (whole, zeros) = text.split_once('.').unwrap_or((text, "0"));
    let digits = whole.strip_prefix('-').unwrap_or(whole);
    if zeros.is_empty() || zeros.bytes().any(|digit| digit != b'0') {
        return None;
    }
    match digits.as_bytes() {
        b"0" => Some("0"),
        [b'1'..=b'9', rest @ ..] if rest.iter().all(u8::is_ascii_digit) => Some(whole),
        _ => None,
    }
}

/// Whether ASCII text is surely its own [`name`]. It looks at the two ends alone, and so errs towards no.
#[inline(always)]
pub fn is_plainly_a_name(ascii: &[u8]) -> bool {
    let (Some(&first), Some(&last)) = (ascii.first(), ascii.last()) else { return false };
    let may_be_number = (first <= b'9') & (last == b'0');
    let may_be_flag =
        (ascii.len().wrapping_sub(4) <= 1) & (last | 0x20 == b'e') & matches!(first | 0x20, b't' | b'f');
    (first > b' ') & (last > b' ') & !may_be_number & !may_be_flag
}

/// Whether texts that lie end to end are surely all their own names. It errs towards no, and is much quicker
/// than a look at each: with no blank, point or accent, only a text as long as "", "-0" or a flag may differ.
#[inline]
pub fn are_plainly_names(bytes: &[u8], lengths: impl Iterator<Item = u32>) -> bool {
    lengths.fold(true, |all, length| all & (length != 0) & (length != 2) & (length | 1 != 5))
        && bytes.iter().fold(true, |all, byte| all & byte.is_ascii_graphic() & (*byte != b'.'))
}

pub fn of_flag(flag: bool) -> &'static str {
    if flag { "true" } else { "false" }
}

/// The shortest text that gives a float back, with an exponent where JavaScript writes one. NaN has none.
pub fn of_float<F: Copy + Into<f64> + Display + LowerExp>(float: F) -> Option<String> {
    let wide: f64 = float.into();
    Some(match wide.abs() {
        size if size.is_nan() => return None,
        // One gap makes pandas hold a column of ids as floats.
        size if size < 1e21 && size.fract() == 0.0 => (wide as i128).to_string(),
        1e21..f64::INFINITY => format!("{float:e}").replace('e', "e+"),
        ..1e-6 => format!("{float:e}"),
        _ => float.to_string(),
    })
}

/// The name of a number that came typed, though in digits, as in JSON. One too large for a float has none.
pub fn of_digits(digits: &str) -> Option<Cow<'_, str>> {
    match whole_number(digits) {
        Some(whole) => Some(whole.into()),
        None => of_float(digits.parse().ok().filter(|float: &f64| float.is_finite())?).map(Cow::Owned),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn texts() {
        let rows = [
            (" RUN \0\0", Some("RUN")),
            ("Ku\u{308}che\u{a0}1\u{3000}", Some("Küche 1")),
            ("", None),
            (" \0", None),
            ("1.00", Some("1")),
            ("-12.0", Some("-12")),
            ("-0.0", Some("0")),
            ("-0", Some("0")),
            ("TRUE ", Some("true")),
            ("False", Some("false")),
        ];
        for (text, expected) in rows {
            assert_eq!(name(text).as_deref(), expected, "{text:?}");
        }
        for itself in ["007", "007.0", "12E3", "1.10", "1.", "+1", "NA", "nan", "On", "a\0b", "1.0.0", "-"] {
            assert_eq!(name(itself).as_deref(), Some(itself));
        }
    }

    #[test]
    fn numbers() {
        let floats = [1.0, -0.0, 1.1, 12e3, 1e-7, 1e21, 2f64.powi(60), f64::INFINITY];
        let names = ["1", "0", "1.1", "12000", "1e-7", "1e+21", "1152921504606846976", "inf"];
        assert_eq!(floats.map(|float| of_float(float).unwrap()), names);
        assert_eq!((of_float(0.1f32).as_deref(), of_float(f64::NAN)), (Some("0.1"), None));
        let typed = ["1.10", "2e1", "-0.0", "0.10000000000000001", "123456789012345678901234"];
        assert_eq!(typed.map(|digits| of_digits(digits).unwrap()), ["1.1", "20", "0", "0.1", typed[4]]);
        assert_eq!(of_digits("1e999"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_name_is_its_own_name(text in "[ \\x00\t.01e\u{308}\u{a0}-]{0,6}|(?i:true|false)[ 0]?") {
            let named = name(&text);
            prop_assert_eq!(named.as_deref().and_then(name), named.clone());
            let lengths = [text.len() as u32].into_iter();
            if (text.is_ascii() && is_plainly_a_name(text.as_bytes())) || are_plainly_names(text.as_bytes(), lengths) {
                prop_assert_eq!(named.as_deref(), Some(&*text));
            }
        }
    }
}
