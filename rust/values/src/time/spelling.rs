//! Dates as people spell them. A spelling is a regular expression whose named groups are a time's fields.

use std::sync::{Arc, LazyLock, OnceLock};

use jiff::{civil::Date, tz::Offset};
use regex::bytes::{Regex, RegexBuilder};

use super::SECOND;
use crate::wording::quoted;

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const YEAR: &str = r"(?P<year>\d{4})";
const SHORT_YEAR: &str = r"(?P<short_year>\d\d)";
const MONTH: &str = r"(?P<month>\d\d?)";
const MONTH_NAME: &str = r"(?P<month_name>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?";
const DAY: &str = r"(?P<day>\d\d?)";
const HOUR: &str = r"(?P<hour>\d\d?)";
const WEEKDAY: &str = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?";
const FRACTION: &str = r"(?P<fraction>\d{1,9})\d*";
const HALF: &str = r"(?P<half>[ap])\.?m\.?";
const ZONE: &str = r"(?:(?P<zone>z|utc|gmt|(?:utc|gmt)?(?P<sign>[+-])(?P<zone_hour>\d\d?)(?::?(?P<zone_minute>\d\d))?)|(?P<letters>[a-z]{2,4}t|msk|wib|wita))";
const SPACE: &str = "(?:[ \t]|\u{a0}|\u{202f})";
const GAP: &str = r"(?:[-/]|\. ?)";

const DIRECTIVES: [(char, &str); 19] = [
    ('Y', YEAR),
    ('y', SHORT_YEAR),
    ('m', MONTH),
    ('b', MONTH_NAME),
    ('B', MONTH_NAME),
    ('d', DAY),
    ('e', DAY),
    ('j', r"(?P<day_of_year>\d{1,3})"),
    ('a', WEEKDAY),
    ('A', WEEKDAY),
    ('H', HOUR),
    ('I', HOUR),
    ('p', HALF),
    ('M', r"(?P<minute>\d\d?)"),
    ('S', r"(?P<second>\d\d?)"),
    ('f', FRACTION),
    ('z', ZONE),
    ('Z', ZONE),
    ('%', "%"),
];

/// Only the order of year, month and day has to hold for a whole column. Programs drop a clock's zero seconds
/// or fraction row by row, and no misreading can come of that. ISO 8601 is the first.
pub static KNOWN: LazyLock<[Arc<Spelling>; 10]> = LazyLock::new(|| {
    let time = format!(r"{HOUR}(?:[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,:]{FRACTION})?)?)?");
    let clock =
        format!(r"(?:(?:[t_:]|,?{SPACE}+(?:at |- )?){time}(?:{SPACE}*{HALF})?(?:{SPACE}*{ZONE})?|z)?");
    let dated = |name, date: String| Spelling::new(name, format!("(?:{WEEKDAY},? +)?{date}{clock}"));
    let (ordinal, either_year) = (format!("{DAY}(?:st|nd|rd|th)?"), format!("(?:{YEAR}|{SHORT_YEAR})"));
    [
        Spelling { is_iso: true, ..dated("%Y-%m-%d", format!(r"{YEAR}{GAP}{MONTH}{GAP}{DAY}\.?")) },
        // Every country that ends a date with a full stop puts the day before the month.
        dated("%d/%m/%Y", format!(r"{DAY}{GAP}{MONTH}{GAP}{either_year}\.?")),
        dated("%m/%d/%Y", format!("{MONTH}{GAP}{DAY}{GAP}{either_year}")),
        dated("%y-%m-%d", format!(r"{SHORT_YEAR}-(?P<month>\d\d)-(?P<day>\d\d)")),
        dated("%d %b %Y", format!(r"{ordinal}\.?[-/ ]?{MONTH_NAME},?[-/ ]?{either_year}")),
        dated("%b %d, %Y", format!("{MONTH_NAME}[-/ ]+{ordinal},?[-/ ]{YEAR}")),
        dated("%Y-%b-%d", format!("{YEAR}[-/ ]{MONTH_NAME}[-/ ]{DAY}")),
        Spelling::new(
            "%a %b %d %H:%M:%S %Y",
            format!("(?:{WEEKDAY} )?{MONTH_NAME} +{DAY} {time}(?: {ZONE})? {YEAR}"),
        ),
        // Only to say that it lacks a date.
        Spelling::new("%H:%M:%S", format!(r"{HOUR}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:{SPACE}*{HALF})?")),
        // As syslog writes.
        Spelling::new(
            "%b %d %H:%M:%S",
            format!(r"{MONTH_NAME} +{DAY} +{HOUR}:(?P<minute>\d\d):(?P<second>\d\d)(?:\.{FRACTION})?"),
        ),
    ]
    .map(Arc::new)
});

/// ISO 8601 with no punctuation, which may also be a number.
pub static PACKED: LazyLock<Arc<Spelling>> = LazyLock::new(|| {
    let date = r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)";
    let clock = format!(r"(?P<hour>\d\d):?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,]{FRACTION})?)?");
    Arc::new(Spelling::new("%Y%m%d", format!("{date}(?:[t _-]?{clock} ?{ZONE}?)?")))
});

#[derive(Debug)]
pub struct Spelling {
    /// How messages speak of it.
    pub name: String,
    pattern: String,
    /// Compiled when first needed, which for numbers and plain ISO 8601 is never.
    regex: OnceLock<Option<Regex>>,
    is_iso: bool,
    pub has_year: bool,
    /// More than a clock and a day of the month.
    pub has_date: bool,
}

/// What a spelling makes of a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spelled {
    /// Since 1970: in UTC if `is_zoned`, and otherwise on the wall clock.
    pub nanos: i128,
    pub is_zoned: bool,
    /// Such as CEST, which only a zone can explain.
    pub letters: Option<Letters>,
}

/// In capitals, and padded with spaces.
pub type Letters = [u8; 5];

/// The year that a date with none is first read in, since it has every day.
const LEAP_YEAR: i32 = 2000;

impl Spelling {
    fn new(name: &str, pattern: String) -> Self {
        let has = |groups: &[&str]| groups.iter().any(|group| pattern.contains(group));
        let has_year = has(&["<year>", "<short_year>"]);
        let has_date = has_year || has(&["<month", "<day_of_year>"]);
        Self { name: name.to_owned(), pattern, regex: OnceLock::new(), is_iso: false, has_year, has_date }
    }

    /// The spelling that a `strptime` format describes.
    pub fn from_format(format: &str) -> Result<Self, String> {
        let spelled_out = format.trim().replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S");
        let (mut pattern, mut letters) = (String::new(), spelled_out.chars().peekable());
        while let Some(letter) = letters.next() {
            if letter.is_whitespace() {
                while letters.next_if(|next| next.is_whitespace()).is_some() {}
                pattern.extend([SPACE, "+"]);
            } else if letter == '%' {
                letters.next_if(|flag| matches!(flag, '-' | ':'));
                pattern += directive(format, letters.next())?;
            } else {
                pattern += &regex::escape(&letter.to_string());
            }
        }
        let spelling = Self::new(format, pattern);
        // A group that is named twice does not compile.
        if spelling.regex().is_none_or(|regex| regex.captures_len() == 1) {
            let example = "'%d/%m/%Y %H:%M:%S'";
            return Err(format!(
                "time_format {} must be 'epoch', 'excel', or have one % code for each field, as in {example}",
                quoted(format)
            ));
        }
        Ok(spelling)
    }

    fn regex(&self) -> Option<&Regex> {
        let compile = || {
            RegexBuilder::new(&format!("^{}$", self.pattern))
                .unicode(false)
                .case_insensitive(true)
                .build()
                .ok()
        };
        self.regex.get_or_init(compile).as_ref()
    }

    /// Whether the text has this form, though perhaps with a date that no calendar has.
    pub fn resembles(&self, text: &str) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(text.as_bytes()))
    }

    pub fn read(&self, text: &str) -> Option<Spelled> {
        self.is_iso.then(|| plain_iso(text)).flatten().or_else(|| self.fields(text)?.spelled())
    }

    /// Reads a date with no year as the latest that is not after an instant.
    pub fn read_up_to(&self, text: &str, latest: i64) -> Option<Spelled> {
        let fields = self.fields(text)?;
        let year = i32::from(Offset::UTC.to_datetime(super::zone::timestamp(latest)).year());
        // A leap day may be eight years back.
        let mut readings = (year - 8..=year).rev().filter_map(|year| Fields { year, ..fields }.spelled());
        readings.find(|spelled| spelled.nanos <= latest.into())
    }

    fn fields(&self, text: &str) -> Option<Fields> {
        let regex = self.regex()?;
        let (groups, mut fields) = (regex.captures(text.as_bytes())?, Fields::default());
        let mut sign = 1;
        for (name, group) in regex.capture_names().zip(groups.iter()) {
            let (Some(name), Some(group)) = (name, group) else { continue };
            let (word, number) = (group.as_bytes(), digits(group.as_bytes()).unwrap_or(0));
            match name {
                "year" => fields.year = number,
                "short_year" => fields.year = number + if number < 69 { 2000 } else { 1900 },
                "month" => fields.month = number,
                "month_name" => {
                    fields.month =
                        (1..).zip(MONTHS).find(|(_, month)| month.as_bytes().eq_ignore_ascii_case(word))?.0
                }
                "day" => fields.day = number,
                "day_of_year" => fields.day_of_year = Some(number),
                "hour" => fields.hour = number,
                "minute" => fields.minute = number,
                "second" => fields.second = number,
                "fraction" => fields.nanos = fraction(word)?,
                "half" => fields.is_afternoon = Some(word.eq_ignore_ascii_case(b"p")),
                "letters" => {
                    fields.letters =
                        Some(std::array::from_fn(|at| word.get(at).map_or(b' ', u8::to_ascii_uppercase)))
                }
                "zone" => fields.offset = Some(0),
                "sign" => sign = if word == b"-" { -1 } else { 1 },
                "zone_hour" if number < 24 => fields.offset = Some(sign * number * 3600),
                "zone_minute" if number < 60 => fields.offset = Some(fields.offset? + sign * number * 60),
                _ => return None,
            }
        }
        Some(fields)
    }
}

fn directive(format: &str, letter: Option<char>) -> Result<&'static str, String> {
    DIRECTIVES.iter().find(|(known, _)| Some(*known) == letter).map(|&(_, pattern)| pattern).ok_or_else(
        || {
            let known = DIRECTIVES.map(|(letter, _)| format!("%{letter}")).join(" ");
            format!(
                "time_format {} has '%{}', which is none of {known}",
                quoted(format),
                String::from_iter(letter)
            )
        },
    )
}

/// What nearly every program writes, read many times faster than a regular expression would.
pub fn plain_iso(text: &str) -> Option<Spelled> {
    let (head, rest) = text.as_bytes().split_first_chunk::<19>()?;
    let [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', _, _, b':', _, _, b':', _, _] = head else {
        return None;
    };
    let (nanos, zone) = match rest {
        [b'.', rest @ ..] => {
            let (decimals, zone) =
                rest.split_at(rest.iter().take_while(|digit| digit.is_ascii_digit()).count());
            (fraction(decimals)?, zone)
        }
        _ => (0, rest),
    };
    let offset = match *zone {
        [] => None,
        [b'Z'] => Some(0),
        [sign @ (b'+' | b'-'), h, hh, ref minutes @ ..] => {
            let minutes = match *minutes {
                [] => 0,
                [b':', m @ b'0'..=b'5', mm] | [m @ b'0'..=b'5', mm] => digits(&[m, mm])?,
                _ => return None,
            };
            let seconds = digits(&[h, hh]).filter(|&hours| hours < 24)? * 3600 + minutes * 60;
            Some(if sign == b'-' { -seconds } else { seconds })
        }
        _ => return None,
    };
    let pair = |at: usize| digits(&head[at..at + 2]);
    let (year, month, day) = (digits(&head[..4])?, pair(5)?, pair(8)?);
    let (hour, minute, second) = (pair(11)?, pair(14)?, pair(17)?);
    Fields { year, month, day, hour, minute, second, nanos, offset, ..Fields::default() }.spelled()
}

/// Of one to nine digits.
fn digits(text: &[u8]) -> Option<i32> {
    let add = |sum: i32, digit: &u8| digit.is_ascii_digit().then(|| sum * 10 + i32::from(digit - b'0'));
    (1..=9).contains(&text.len()).then(|| text.iter().try_fold(0, add))?
}

fn fraction(decimals: &[u8]) -> Option<i32> {
    Some(digits(decimals)? * 10i32.pow(9 - decimals.len() as u32))
}

#[derive(Clone, Copy)]
struct Fields {
    year: i32,
    month: i32,
    day: i32,
    day_of_year: Option<i32>,
    hour: i32,
    is_afternoon: Option<bool>,
    minute: i32,
    second: i32,
    nanos: i32,
    offset: Option<i32>,
    letters: Option<Letters>,
}

impl Default for Fields {
    fn default() -> Self {
        let (day_of_year, is_afternoon, offset) = (None, None, None);
        Self {
            year: LEAP_YEAR,
            month: 1,
            day: 1,
            day_of_year,
            hour: 0,
            is_afternoon,
            minute: 0,
            second: 0,
            nanos: 0,
            offset,
            letters: None,
        }
    }
}

impl Fields {
    /// None unless the calendar has such a date, and a clock such a time. 24:00:00 and leap seconds run over.
    fn spelled(&self) -> Option<Spelled> {
        let mut date = Date::new(self.year as i16, self.month as i8, self.day as i8).ok()?;
        if let Some(day) = self.day_of_year {
            date = date.with().day_of_year(day as i16).build().ok()?;
        }
        let hour = match self.is_afternoon {
            None => self.hour,
            Some(is_afternoon) => (self.hour <= 12).then(|| self.hour % 12 + 12 * i32::from(is_afternoon))?,
        };
        let of_day = hour * 3600 + self.minute * 60 + self.second;
        let midnight = date.duration_since(Date::constant(1970, 1, 1)).as_secs();
        let seconds = midnight + i64::from(of_day - self.offset.unwrap_or(0));
        let nanos = i128::from(seconds) * i128::from(SECOND) + i128::from(self.nanos);
        (of_day <= 86_400 && self.minute < 60 && self.second <= 60).then_some(Spelled {
            nanos,
            is_zoned: self.offset.is_some(),
            letters: self.letters,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_way_agrees_with_the_pattern() {
        for date in ["2024-02-29", "2023-02-29", "0001-01-01", "2024-13-01"] {
            for clock in ["T23:59:60", " 24:00:00", "T25:00:00", "T08:00:00.5", "T08:00:00.123456789"] {
                for zone in ["", "Z", "+05:30", "-00:30", "+24:00", "+0530", "-08", "+0560"] {
                    let text = format!("{date}{clock}{zone}");
                    assert_eq!(
                        plain_iso(&text),
                        KNOWN[0].fields(&text).and_then(|read| read.spelled()),
                        "{text}"
                    );
                }
            }
        }
    }

    #[test]
    fn every_pattern_compiles() {
        assert!(KNOWN.iter().chain([&*PACKED]).all(|spelling| spelling.regex().is_some()));
    }
}
