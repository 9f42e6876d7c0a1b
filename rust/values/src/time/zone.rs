//! Wall-clock times as instants, across changes of daylight saving.

use jiff::{
    Timestamp,
    civil::DateTime,
    tz::{AmbiguousOffset, Offset, TimeZone},
};

use super::{DAY, SECOND};
use crate::wording::quoted;

#[derive(Clone, Debug)]
pub struct Zone {
    pub name: String,
    rules: TimeZone,
}

/// When a zone's clocks showed a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placed {
    Once(i64),
    /// The clocks went back over it.
    Twice(i64, i64),
    /// They went forward over it.
    Never,
}

impl Zone {
    /// From a name such as `Europe/Berlin`, or an offset such as `+01:00`.
    pub fn new(name: &str) -> Result<Self, String> {
        let rules = match name {
            "UTC" => Some(TimeZone::UTC),
            _ if name.starts_with(['+', '-']) => offset(name).map(TimeZone::fixed),
            _ => TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()),
        };
        let advice = "give a name such as 'Europe/Berlin' or an offset such as '+01:00'";
        let rules = rules.ok_or_else(|| format!("timezone {} is unknown: {advice}", quoted(name)))?;
        Ok(Self { name: name.to_owned(), rules })
    }

    pub fn is_utc(&self) -> bool {
        self.name == "UTC"
    }

    pub fn place(&self, wall: i64) -> Placed {
        if self.is_utc() {
            return Placed::Once(wall);
        }
        let at = |offset: Offset| wall.saturating_sub(i64::from(offset.seconds()) * SECOND);
        match self.rules.to_ambiguous_timestamp(Offset::UTC.to_datetime(timestamp(wall))).offset() {
            AmbiguousOffset::Unambiguous { offset } => Placed::Once(at(offset)),
            AmbiguousOffset::Fold { before, after } => Placed::Twice(at(before), at(after)),
            AmbiguousOffset::Gap { .. } => Placed::Never,
        }
    }

    /// The offset in nanoseconds that it means by some letters, in the year around a time.
    pub(super) fn offset_of(&self, letters: &str, near: i64) -> Option<i64> {
        [0, -1, 1, -91, 91, -182, 182].into_iter().find_map(|days| {
            let then = self.rules.to_offset_info(timestamp(near.saturating_add(days * DAY)));
            (then.abbreviation() == letters).then(|| i64::from(then.offset().seconds()) * SECOND)
        })
    }

    /// What its clocks showed at an instant, in minutes since midnight.
    pub fn minute_of_day(&self, instant: i64) -> i64 {
        let wall = self.rules.to_datetime(timestamp(instant));
        i64::from(wall.hour()) * 60 + i64::from(wall.minute())
    }

    /// When its clocks first showed a time, or would have. Past the range of times, it is the nearest end.
    pub(super) fn instant(&self, wall: DateTime) -> i64 {
        self.rules.to_timestamp(wall).map_or(i64::MAX, |time| time.as_second().saturating_mul(SECOND))
    }

    /// What its clocks showed at an instant, in a `strftime` format.
    pub fn format(&self, second: i64, format: &str) -> Option<String> {
        Some(Timestamp::from_second(second).ok()?.to_zoned(self.rules.clone()).strftime(format).to_string())
    }
}

pub(super) fn timestamp(nanos: i64) -> Timestamp {
    Timestamp::from_second(nanos.div_euclid(SECOND)).unwrap_or_default()
}

fn offset(text: &str) -> Option<Offset> {
    let (hours, minutes) =
        text[1..].split_once(':').filter(|(hours, minutes)| hours.len() + minutes.len() == 4)?;
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?);
    let seconds = (i32::from(hours) * 60 + i32::from(minutes)) * if text.starts_with('-') { -60 } else { 60 };
    Offset::from_seconds(seconds).ok().filter(|_| hours < 24 && minutes < 60)
}

/// The one reading that puts rows in order, either way, if there is one: their clock steps back once in each
/// unbroken row of such times. So a log may be in order as a whole, or device by device.
///
/// `early` has each row's first possible time, and `twice` the place and the second time of those with two.
pub fn settle_by_order(early: &[i64], twice: &[(usize, i64)]) -> Option<Vec<i64>> {
    let settled = |backwards: bool| {
        let (mut times, mut rows) = (early.to_vec(), twice.to_vec());
        if backwards {
            rows.reverse();
        }
        let is_unbroken =
            |a: usize, b: usize| a.abs_diff(b) == 1 && early[a].abs_diff(early[b]) <= DAY as u64;
        for night in rows.chunk_by(|a, b| is_unbroken(a.0, b.0)) {
            let mut steps_back = (1..night.len()).filter(|&at| early[night[at].0] < early[night[at - 1].0]);
            let second_pass = steps_back.next().filter(|_| steps_back.next().is_none())?;
            night[second_pass..].iter().for_each(|&(row, late)| times[row] = late);
        }
        let is_in_order = |&(row, _): &(usize, i64)| {
            let around = &times[row.saturating_sub(1)..times.len().min(row + 2)];
            around.is_sorted_by(|a, b| if backwards { a >= b } else { a <= b })
        };
        twice.iter().all(is_in_order).then_some(times)
    };
    settled(false).xor(settled(true))
}
