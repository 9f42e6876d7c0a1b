//! The ways in which a column of text may hold numbers or truth values, where nothing says that it must.

use crate::number::{self, reading};

/// A 19th digit marks an id, which a number would spoil. So does a leading zero.
const MOST_DIGITS: usize = 18;
const SPACES: [char; 4] = [' ', '\u{a0}', '\u{202f}', '\''];

/// In order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    Integer,
    /// With this decimal mark, and perhaps the other between thousands.
    Decimal(char),
    Flag,
}

impl Notation {
    pub const ALL: [Self; 4] = [Self::Integer, Self::Decimal('.'), Self::Decimal(','), Self::Flag];

    /// Whether a reading is written so.
    pub fn fits(self, text: &str) -> bool {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        match self {
            Self::Integer => is_whole(unsigned),
            Self::Decimal(mark) => is_decimal(unsigned, mark),
            Self::Flag => ["true", "false"].iter().any(|flag| flag.eq_ignore_ascii_case(text)),
        }
    }

    /// The value of text that fits.
    pub fn float(self, text: &str) -> Option<f64> {
        let text = reading(text)?;
        let mark = if let Self::Decimal(mark) = self { mark } else { '.' };
        let plain = || {
            let kept = text.chars().filter(|&letter| !is_thousands(letter, mark));
            kept.map(|letter| if letter == mark { '.' } else { letter }).collect::<String>()
        };
        let as_written = if mark == '.' { number::float(text).ok() } else { None };
        as_written.or_else(|| number::float(&plain()).ok()).flatten()
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|digit| digit.is_ascii_digit())
}

fn is_whole(text: &str) -> bool {
    (1..=MOST_DIGITS).contains(&text.len()) && is_digits(text) && (text == "0" || !text.starts_with('0'))
}

fn is_thousands(letter: char, mark: char) -> bool {
    SPACES.contains(&letter) || (matches!(letter, '.' | ',') && letter != mark)
}

fn is_grouped(text: &str, mark: char) -> bool {
    let mut groups = text.split(|letter| is_thousands(letter, mark));
    groups.next().is_some_and(|first| first.len() <= 3 && first != "0" && is_whole(first))
        && groups.all(|group| group.len() == 3 && is_digits(group))
}

fn is_decimal(text: &str, mark: char) -> bool {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
    let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
    let has_digits = is_whole(whole) || is_grouped(whole, mark) || (whole.is_empty() && !fraction.is_empty());
    (has_digits && is_digits(fraction) && !exponent.is_empty() && is_digits(exponent))
        || ["inf", "infinity"].iter().any(|word| word.eq_ignore_ascii_case(text))
}

#[cfg(test)]
mod tests {
    use super::{Notation::*, *};

    #[test]
    fn what_fits_which() {
        let (point, comma) = (Decimal('.'), Decimal(','));
        let rows: [(&str, &[Notation]); 9] = [
            ("-12", &[Integer, point, comma]),
            ("1,234", &[point, comma]),
            ("1 234,5", &[comma]),
            ("0.123", &[point]),
            (".5e-3", &[point]),
            ("TRUE", &[Flag]),
            ("007", &[]),
            ("1234567890123456789", &[]),
            ("1.2.3", &[]),
        ];
        for (text, expected) in rows {
            let fitting: Vec<_> = Notation::ALL.into_iter().filter(|notation| notation.fits(text)).collect();
            assert_eq!(fitting, expected, "{text}");
        }
        assert_eq!([point, comma].map(|notation| notation.float("1.234")), [Some(1.234), Some(1234.0)]);
        assert_eq!(point.float("+1,234.5"), Some(1234.5));
    }
}
