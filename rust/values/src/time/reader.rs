//! Reads a time that is text or a number.

use std::{ops::Range, sync::Arc};

use super::{
    DAY, FARTHEST, Placed, SECOND, Zone, count,
    spelling::{KNOWN, PACKED, Spelled, Spelling, plain_iso},
};
use crate::{number::reading, wording::quoted};

const UNITS: [(&str, i64); 4] = [("s", SECOND), ("ms", 1_000_000), ("us", 1000), ("ns", 1)];
const OUT_OF_RANGE: &str = "is outside the years 1678 to 2261";
pub(super) const FORMAT_OPTION: &str = "time_format (--time-format)";
const ZONE_ADVICE: &str =
    "Give times with their offsets, or a fixed offset such as '+01:00' as timezone (--timezone)";
const NO_DATE: &str = "has no date. If another column has it, name both, as in --time Date --time Time";
/// The day number of 1970-01-01 in a spreadsheet.
const EXCEL_1970: i128 = 25_569;

/// The days since 1970 around 0001-01-01 and 9999-12-31.
const PLACEHOLDERS: [Range<i128>; 2] = [-719_164..-719_160, 2_932_894..2_932_899];
/// How far a date with no year may be ahead, by a fast clock or another zone.
pub(super) const AHEAD: i64 = 2 * DAY;

/// Why a value is no time.
#[derive(Debug, PartialEq, Eq)]
pub struct Unreadable {
    /// Words to follow the value, such as "is not a time".
    pub problem: String,
    /// If it is only too far off to be held, the nearest that can be: the mark of a bad clock.
    pub nearest: Option<i64>,
    /// It is in the year 1 or 9999, which programs write for no time at all.
    is_placeholder: bool,
}

impl From<String> for Unreadable {
    fn from(problem: String) -> Self {
        Self { problem, nearest: None, is_placeholder: false }
    }
}

/// Nanoseconds since 1970, before the zone is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    Instant(i64),
    Wall(i64),
}

impl Written {
    /// None in the year 1 or 9999.
    pub fn new(nanos: i128, is_zoned: bool) -> Result<Option<Self>, Unreadable> {
        unless_placeholder(Self::dated(nanos, is_zoned))
    }

    fn dated(nanos: i128, is_zoned: bool) -> Result<Self, Unreadable> {
        let is_placeholder = || PLACEHOLDERS.iter().any(|days| days.contains(&(nanos / i128::from(DAY))));
        let nanos = held(nanos, || OUT_OF_RANGE.to_owned())
            .map_err(|far| Unreadable { is_placeholder: is_placeholder(), ..far })?;
        Ok(if is_zoned { Self::Instant(nanos) } else { Self::Wall(nanos) })
    }
}

pub(super) fn unless_placeholder(read: Result<Written, Unreadable>) -> Result<Option<Written>, Unreadable> {
    read.map(Some).or_else(|fault| if fault.is_placeholder { Ok(None) } else { Err(fault) })
}

fn held(nanos: i128, problem: impl FnOnce() -> String) -> Result<i64, Unreadable> {
    let nearest = nanos.clamp((-FARTHEST).into(), FARTHEST.into()) as i64;
    if i128::from(nearest) == nanos {
        Ok(nearest)
    } else {
        Err(Unreadable { problem: problem(), nearest: Some(nearest), is_placeholder: false })
    }
}

/// One way in which text may be a time.
#[derive(Clone, Debug)]
pub(super) enum Form {
    /// A number of the unit.
    Count,
    /// A spreadsheet's day number.
    Days,
    Spelled(Arc<Spelling>),
}

impl PartialEq for Form {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Spelled(one), Self::Spelled(other)) => Arc::ptr_eq(one, other),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

impl Form {
    pub fn fits(&self, text: &str) -> bool {
        match self {
            Self::Spelled(spelling) => spelling.read(text).is_some(),
            _ => count::scaled(text, 1).is_some(),
        }
    }

    fn resembles(&self, text: &str) -> bool {
        if let Self::Spelled(spelling) = self { spelling.resembles(text) } else { self.fits(text) }
    }
}

/// What the rest of a column, or the time of arrival, says of a value.
#[derive(Default)]
pub(super) struct Context<'a> {
    pub example: Option<&'a str>,
    /// The latest that a date with no year may be, if the clock is not to say.
    pub latest: Option<i64>,
}

pub(super) fn now() -> i64 {
    jiff::Timestamp::now().as_second().saturating_mul(SECOND)
}

/// The options `time_unit`, `time_format` and `timezone`, ready for use.
#[derive(Clone, Debug)]
pub struct TimeReader {
    unit: (&'static str, i64),
    /// The format as it was given, and what it stands for.
    format: Option<(String, Form)>,
    pub zone: Zone,
}

impl TimeReader {
    /// `format` is one of `strptime`, or `epoch` or `excel`. An error names the option at fault.
    pub fn new(unit: &str, format: Option<&str>, zone: &str) -> Result<Self, String> {
        let known = UNITS.into_iter().find(|(name, _)| *name == unit);
        let unit =
            known.ok_or_else(|| format!("time_unit must be one of s, ms, us, ns, not {}", quoted(unit)))?;
        let form = |format: &str| match format {
            "epoch" => Ok(Form::Count),
            "excel" => Ok(Form::Days),
            _ => Spelling::from_format(format).map(|spelling| Form::Spelled(Arc::new(spelling))),
        };
        let format = format.map(|format| form(format).map(|form| (format.to_owned(), form))).transpose()?;
        Ok(Self { unit, format, zone: Zone::new(zone)? })
    }

    /// The nanoseconds that a typed integer counts, unless the format spells dates with digits.
    pub fn unit_of_integers(&self) -> Option<i64> {
        matches!(self.format, None | Some((_, Form::Count))).then_some(self.unit.1)
    }

    pub fn read_integer(&self, integer: i64) -> Result<Written, Unreadable> {
        let counted = self
            .unit_of_integers()
            .and_then(|unit| self.counted(i128::from(integer) * i128::from(unit)).ok());
        counted.map_or_else(|| self.read_number(&integer.to_string()), Ok)
    }

    /// NaN is no time.
    pub fn read_float(&self, float: f64) -> Result<Option<Written>, Unreadable> {
        match self.format {
            _ if float.is_nan() => Ok(None),
            None | Some((_, Form::Count)) => self.counted(count::scaled_float(float, self.unit.1)).map(Some),
            _ => self.read_number(&float.to_string()).map(Some),
        }
    }

    /// A number that came typed, though in digits. It is a date only where it cannot be a count.
    pub fn read_number(&self, digits: &str) -> Result<Written, Unreadable> {
        match &self.format {
            Some((_, form)) => self.read_as(form, digits, &Context::default()),
            None => self.read_as(&Form::Count, digits, &Context::default()).or_else(|far| {
                self.read_as(&Form::Spelled(PACKED.clone()), digits, &Context::default()).map_err(|_| far)
            }),
        }
    }

    /// Reads a text by itself, as a column that held nothing else would be read.
    pub fn read_text(&self, text: &str) -> Result<Option<Written>, Unreadable> {
        self.read_alone(text, None)
    }

    /// Likewise, at a time that stands for now.
    pub fn read_text_at(&self, text: &str, now: i64) -> Result<Option<Written>, Unreadable> {
        self.read_alone(text, Some(now.saturating_add(AHEAD)))
    }

    fn read_alone(&self, text: &str, latest: Option<i64>) -> Result<Option<Written>, Unreadable> {
        let Some(text) = reading(text) else { return Ok(None) };
        let mut forms = self.forms_like(text);
        if forms.len() > 1 {
            forms.retain(|form| form.fits(text));
        }
        unless_placeholder(self.read_by(&forms, text, &Context { example: None, latest }))
    }

    /// The forms that a text looks like, the likeliest first.
    pub(super) fn forms_like(&self, text: &str) -> Vec<Form> {
        let packed = || Form::Spelled(PACKED.clone());
        let mut forms = match &self.format {
            Some((_, form)) => return vec![form.clone()],
            None if plain_iso(text).is_some() => return vec![Form::Spelled(KNOWN[0].clone())],
            None if !Form::Count.fits(text) => {
                KNOWN.iter().cloned().map(Form::Spelled).chain([packed()]).collect()
            }
            None if !text.starts_with("19") && !text.starts_with("20") => return vec![Form::Count],
            // 20240105 is likelier to be a date than a second in August 1970.
            None if self.counts_seconds_unasked() => vec![packed(), Form::Count],
            None => vec![Form::Count, packed()],
        };
        forms.retain(|form| form.resembles(text));
        forms
    }

    pub(super) fn counts_seconds_unasked(&self) -> bool {
        self.format.is_none() && self.unit.1 == SECOND
    }

    /// Reads by the first form, provided that no other spelling gives another time.
    pub(super) fn read_by(
        &self,
        forms: &[Form],
        text: &str,
        context: &Context,
    ) -> Result<Written, Unreadable> {
        let (form, rivals) = forms.split_first().ok_or_else(|| self.misfit(context.example))?;
        for rival in rivals {
            if let (Form::Spelled(one), Form::Spelled(other)) = (form, rival)
                && one.read(text) != other.read(text)
            {
                return Err(ambiguous(one, other, text).into());
            }
        }
        self.read_as(form, text, context)
    }

    fn read_as(&self, form: &Form, text: &str, context: &Context) -> Result<Written, Unreadable> {
        let misfit = || self.misfit(context.example);
        match form {
            Form::Count if may_be_grouped(text) => {
                Err("may have a decimal comma or a thousands separator: write a point".to_owned().into())
            }
            Form::Count
                if self.format.is_none()
                    && text.len() == 6
                    && text.starts_with('0')
                    && !text.contains(['.', ',']) =>
            {
                Err(NO_DATE.to_owned().into())
            }
            Form::Count => self.counted(count::scaled(text, self.unit.1).ok_or_else(misfit)?),
            // A spreadsheet keeps times on the wall clock, to the millisecond.
            Form::Days => {
                let millis = count::scaled(text, DAY).ok_or_else(misfit)?.saturating_add(500_000) / 1_000_000;
                Written::dated((millis * 1_000_000).saturating_sub(EXCEL_1970 * i128::from(DAY)), false)
            }
            Form::Spelled(spelling) => {
                let mut spelled = spelling.read(text).ok_or_else(misfit)?;
                if spelling.has_date && !spelling.has_year {
                    let latest = context.latest.unwrap_or_else(|| now().saturating_add(AHEAD));
                    spelled = spelling.read_up_to(text, latest).ok_or_else(misfit)?;
                } else if !spelling.has_date {
                    // On a live stream, it is the mark of a clock that was never set.
                    return Err(Unreadable { nearest: Some(0), ..NO_DATE.to_owned().into() });
                }
                self.in_zone(spelled)
            }
        }
    }

    fn in_zone(&self, Spelled { nanos, is_zoned, letters }: Spelled) -> Result<Written, Unreadable> {
        let written = Written::dated(nanos, is_zoned)?;
        let (Written::Wall(wall), Some(letters)) = (written, letters) else { return Ok(written) };
        let letters = String::from_utf8_lossy(letters.trim_ascii());
        let offset = self.zone.offset_of(&letters, wall).ok_or_else(|| {
            format!("has the letters {letters}, which {} does not use: give the zone that does as timezone (--timezone)", self.zone.name)
        })?;
        Ok(Written::Instant(wall - offset))
    }

    fn counted(&self, nanos: i128) -> Result<Written, Unreadable> {
        let advice = "set time_unit (--time-unit) to the column's unit, one of s, ms, us, ns";
        held(nanos, || format!("{OUT_OF_RANGE} with time_unit='{}': {advice}", self.unit.0))
            .map(Written::Instant)
    }

    pub(super) fn misfit(&self, example: Option<&str>) -> Unreadable {
        Unreadable::from(match (&self.format, example) {
            (Some((format, _)), _) => format!("is not a time in the {FORMAT_OPTION} {}", quoted(format)),
            (None, None) => format!("is not a time in a known spelling. If it is one, give {FORMAT_OPTION}"),
            (None, Some(example)) => format!(
                "is not a time spelled like the column's others, such as {}. One {FORMAT_OPTION} must fit the whole column",
                quoted(example)
            ),
        })
    }

    /// The instant, and the second one if the clocks showed this time twice.
    #[inline]
    pub fn place(&self, written: Written) -> Result<(i64, Option<i64>), Unreadable> {
        let placed = match written {
            Written::Instant(instant) => Placed::Once(instant),
            Written::Wall(wall) => self.zone.place(wall),
        };
        match placed {
            Placed::Once(instant) => Ok((instant, None)),
            Placed::Twice(early, late) => Ok((early, Some(late))),
            Placed::Never => Err(format!(
                "never happened in {}: the clocks went forward over it. {ZONE_ADVICE}",
                self.zone.name
            )
            .into()),
        }
    }

    /// The instant, or of two the one that is nearer to a known time, such as that of arrival.
    pub fn place_near(&self, written: Written, near: i64) -> Result<i64, Unreadable> {
        let (early, late) = self.place(written)?;
        Ok(late.filter(|late| late.abs_diff(near) < early.abs_diff(near)).unwrap_or(early))
    }

    pub fn unsettled(&self) -> String {
        let zone = &self.zone.name;
        format!(
            "happened twice in {zone}, as the clocks went back, and the rows' order does not say which. {ZONE_ADVICE}"
        )
    }
}

fn may_be_grouped(text: &str) -> bool {
    text.trim_start_matches(['+', '-']).split_once(',').is_some_and(|(whole, rest)| {
        (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3
    })
}

fn ambiguous(one: &Spelling, other: &Spelling, text: &str) -> String {
    format!(
        "is ambiguous: day and month cannot be told apart, as both {} and {} fit. Give {FORMAT_OPTION}, such as {}",
        one.name,
        other.name,
        quoted(&format_like(one, text))
    )
}

/// A format to suggest: the spelling's order, with the punctuation and the clock of a text.
fn format_like(spelling: &Spelling, text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    let half = lower.strip_suffix("am").or(lower.strip_suffix("pm")).map(str::len);
    let after_clock = text.find(':').unwrap_or(text.len());
    let zone = text[after_clock..].find(['+', '-', 'Z']).map(|at| after_clock + at);
    let of_date = spelling.name.split('%').filter_map(|directive| directive.chars().next());
    let mut fields = of_date.chain([if half.is_some() { 'I' } else { 'H' }, 'M', 'S', 'f']);
    let mut format = Vec::new();
    for piece in text.as_bytes()[..zone.or(half).unwrap_or(text.len())]
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
    {
        match piece[0].is_ascii_digit().then(|| fields.next()).flatten() {
            Some('Y') if piece.len() == 2 => format.extend(b"%y"),
            Some(field) => format.extend([b'%', field as u8]),
            None => format.extend(piece),
        }
    }
    let ending = if zone.is_some() {
        "%z"
    } else if half.is_some() {
        "%p"
    } else {
        ""
    };
    String::from_utf8_lossy(&format).into_owned() + ending
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_by_itself() {
        let reader = TimeReader::new("s", None, "Europe/Berlin").unwrap();
        let read = |text| reader.read_text(text).and_then(|read| reader.place_near(read.unwrap(), 0));
        for text in
            ["20270115T080000Z", "Fri, 15 Jan 2027 08:00:00 GMT", "15.01.2027 09:00", "1.8e9", "202701150900"]
        {
            assert_eq!(read(text), Ok(1_800_000_000 * SECOND), "{text}");
        }
        assert!(read("01/02/27 8:00 pm").unwrap_err().problem.ends_with("'%d/%m/%y %I:%M %p'"));
        assert_eq!(read("1800000000000").unwrap_err().nearest, Some(FARTHEST));
        assert_eq!(read("2027-03-28 02:30").unwrap_err().nearest, None);
    }

    #[test]
    fn a_typed_number_is_a_count_unless_the_format_says_otherwise() {
        let read = |format, digits| TimeReader::new("s", format, "UTC").unwrap().read_number(digits).unwrap();
        assert_eq!(read(None, "20270115"), Written::Instant(20_270_115 * SECOND));
        assert_eq!(read(None, "20270115080000"), Written::Wall(1_800_000_000 * SECOND));
        assert_eq!(read(Some("excel"), "25569.333333333336"), Written::Wall(8 * 3600 * SECOND));
    }
}
