//! Times of any form, as nanoseconds since 1970 in UTC.
//!
//! A [`TimeReader`] reads one value by itself, as a stream needs. A [`Survey`] reads a column, whose other
//! values may tell day from month. Both know the same spellings.

mod calendar;
pub(crate) mod count;
mod reader;
mod spelling;
mod survey;
mod zone;

use jiff::Timestamp;

pub use self::{
    calendar::{Calendar, minute_of_day},
    reader::{TimeReader, Unreadable, Written},
    survey::Survey,
    zone::{Placed, Zone, settle_by_order},
};

pub const SECOND: i64 = 1_000_000_000;
pub const DAY: i64 = 86_400 * SECOND;
/// Two days short of what 64 bits hold, so that no zone's offset can overflow.
pub const FARTHEST: i64 = i64::MAX - 2 * DAY;

/// ISO 8601 in UTC, to the microsecond.
pub fn iso(nanos: i64) -> String {
    format!("{:.6}", Timestamp::from_microsecond(nanos.div_euclid(1000)).unwrap_or_default())
}
