//! Working hours: when a clock runs that stands still outside them.

use std::{ops::Range, sync::OnceLock};

use jiff::{
    SignedDuration, Timestamp,
    civil::{Date, Time},
};

use super::{DAY, SECOND, Zone};
use crate::wording::quoted;

const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const MINUTES_A_DAY: i64 = 24 * 60;
/// Working times are listed when first needed, a page of 2^55 ns at a time. That is some fourteen months.
const PAGE_BITS: u32 = 55;
const PAGES: usize = 1 << (64 - PAGE_BITS);

/// From Monday.
type Days = [bool; 7];

#[derive(Debug, PartialEq)]
struct Shift {
    /// Those on which it begins.
    days: Days,
    /// From the midnight before it begins.
    minutes: Range<i64>,
}

#[derive(Debug, PartialEq)]
enum Holiday {
    Dates(Date, Date),
    Yearly { month: i8, day: i8 },
}

#[derive(Debug)]
pub struct Calendar {
    zone: Zone,
    shifts: Vec<Shift>,
    holidays: Vec<Holiday>,
    pages: Vec<OnceLock<Vec<Range<i64>>>>,
}

impl PartialEq for Calendar {
    fn eq(&self, other: &Self) -> bool {
        (&self.zone.name, &self.shifts, &self.holidays) == (&other.zone.name, &other.shifts, &other.holidays)
    }
}

impl Calendar {
    /// From such as `mon-fri`; `06:00-22:00` or `sat 08:00-12:00`; and `2027-05-01` or `12-25`.
    pub fn new(days: &[String], times: &[String], zone: &str, holidays: &[String]) -> Result<Self, String> {
        let usual = read_days(&days.join(","))?;
        let shifts = times.iter().map(|text| read_shift(text, usual)).collect::<Result<Vec<_>, _>>()?;
        if shifts.is_empty() {
            return Err("times is empty, so the clocks would never run".into());
        }
        let holidays = holidays.iter().map(|text| read_holiday(text)).collect::<Result<_, _>>()?;
        Ok(Self { zone: Zone::new(zone)?, shifts, holidays, pages: vec![OnceLock::new(); PAGES] })
    }

    /// What a clock shows at `to` that showed `waited` at `from`. After the first stop it is set back by `grace`.
    pub fn waited(&self, from: i64, mut waited: i64, to: i64, mut grace: i64) -> i64 {
        let mut reached = from;
        for work in self.work(from, to).take_while(|work| work.start <= to) {
            if work.start > reached {
                waited -= std::mem::take(&mut grace).min(waited);
            }
            reached = work.end;
            waited = waited.saturating_add(work.end.min(to).saturating_sub(work.start));
        }
        waited
    }

    /// When that clock shows `limit`, which is no less than `waited`.
    pub fn due(&self, from: i64, mut waited: i64, limit: i64, mut grace: i64) -> i64 {
        let mut reached = from;
        for work in self.work(from, i64::MAX) {
            if work.start > reached {
                waited -= std::mem::take(&mut grace).min(waited);
            }
            if limit - waited < work.end - work.start {
                return work.start + (limit - waited);
            }
            (reached, waited) = (work.end, waited + (work.end - work.start));
        }
        i64::MAX
    }

    /// The working times from `from` on, in order, at least as far as `to`.
    fn work(&self, from: i64, to: i64) -> impl Iterator<Item = Range<i64>> {
        let pages = (from >> PAGE_BITS)..=(to >> PAGE_BITS);
        pages.flat_map(move |page| {
            let all = self.pages[(page + PAGES as i64 / 2) as usize].get_or_init(|| self.list(page));
            let ahead = &all[all.partition_point(|work| work.end <= from)..];
            ahead.iter().map(move |work| work.start.max(from)..work.end)
        })
    }

    fn list(&self, page: i64) -> Vec<Range<i64>> {
        let (first, end) = (page << PAGE_BITS, (page << PAGE_BITS).saturating_add(1 << PAGE_BITS));
        // A zone's offset and a shift's length each reach a day further.
        let dates = (first.div_euclid(DAY) - 3..end.div_euclid(DAY) + 2).filter_map(|day| {
            Some(jiff::tz::Offset::UTC.to_datetime(Timestamp::from_second(day * (DAY / SECOND)).ok()?).date())
        });
        let mut all = Vec::new();
        for date in dates.filter(|&date| !self.holidays.iter().any(|holiday| holiday.covers(date))) {
            let at = |minute: i64| {
                let wall =
                    date.to_datetime(Time::midnight()).saturating_add(SignedDuration::from_mins(minute));
                self.zone.instant(wall).clamp(first, end)
            };
            let weekday = date.weekday().to_monday_zero_offset() as usize;
            let begun = self.shifts.iter().filter(|shift| shift.days[weekday]);
            all.extend(begun.map(|shift| at(shift.minutes.start)..at(shift.minutes.end)));
        }
        all.retain(|work| !work.is_empty());
        all.sort_unstable_by_key(|work| work.start);
        all.dedup_by(|later, kept| {
            let joins = later.start <= kept.end;
            kept.end = if joins { kept.end.max(later.end) } else { kept.end };
            joins
        });
        all
    }
}

impl Holiday {
    fn covers(&self, date: Date) -> bool {
        match *self {
            Self::Dates(first, last) => (first..=last).contains(&date),
            Self::Yearly { month, day } => (month, day) == (date.month(), date.day()),
        }
    }
}

fn ends(text: &str) -> Option<(&str, &str)> {
    text.split_once(['-', '–']).map(|(first, last)| (first.trim(), last.trim()))
}

fn read_days(text: &str) -> Result<Days, String> {
    let number = |name: &str| {
        let name = name.to_lowercase();
        WEEKDAYS.iter().position(|day| name.len() >= 2 && day.starts_with(&name))
    };
    let mut days = Days::default();
    for part in text.split(',').map(str::trim) {
        let (first, last) = ends(part).unwrap_or((part, part));
        let (first, last) = number(first)
            .zip(number(last))
            .ok_or_else(|| format!("days must be like 'mon-fri' or 'sat', not {}", quoted(part)))?;
        (0..=(last + 7 - first) % 7).for_each(|later| days[(first + later) % 7] = true);
    }
    Ok(days)
}

/// Of a clock such as `06:30`.
pub fn minute_of_day(clock: &str) -> Option<i64> {
    let (hours, minutes) = clock.split_once(':')?;
    let (hours, minutes) = (i64::from(hours.parse::<u8>().ok()?), i64::from(minutes.parse::<u8>().ok()?));
    Some(60 * hours + minutes).filter(|&minute| minutes < 60 && minute <= MINUTES_A_DAY)
}

fn read_shift(text: &str, usual: Days) -> Result<Shift, String> {
    let (days, clocks) = text.split_at(text.find(|letter: char| letter.is_ascii_digit()).unwrap_or(0));
    let (start, end) =
        ends(clocks).and_then(|(start, end)| minute_of_day(start).zip(minute_of_day(end))).ok_or_else(
            || format!("times must be like '06:00-22:00' or 'sat 08:00-12:00', not {}", quoted(text)),
        )?;
    let days = if days.trim().is_empty() { usual } else { read_days(days)? };
    Ok(Shift { days, minutes: start..if end > start { end } else { end + MINUTES_A_DAY } })
}

fn read_holiday(text: &str) -> Result<Holiday, String> {
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    let dates = first.trim().parse().ok().zip(last.trim().parse().ok()).filter(|(first, last)| first <= last);
    // In a leap year, so that any day is one.
    let yearly = || format!("2000-{}", text.trim()).parse::<Date>().ok();
    dates
        .map(|(first, last)| Holiday::Dates(first, last))
        .or_else(|| yearly().map(|date| Holiday::Yearly { month: date.month(), day: date.day() }))
        .ok_or_else(|| {
            let forms = "'2027-05-01', '2027-08-02..2027-08-13', or '12-25' for every year";
            format!("holidays must be like {forms}, not {}", quoted(text))
        })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const HOUR: i64 = 3600 * SECOND;

    fn berlin(days: &str, times: &[&str], holidays: &[&str]) -> Result<Calendar, String> {
        let owned = |texts: &[&str]| texts.iter().map(ToString::to_string).collect::<Vec<_>>();
        Calendar::new(&owned(&[days]), &owned(times), "Europe/Berlin", &owned(holidays))
    }

    fn at(text: &str) -> i64 {
        text.parse::<Timestamp>().unwrap().as_second() * SECOND
    }

    #[test]
    fn hours_are_counted_as_the_wall_clock_shows_them() {
        let (monday, next) = (at("2027-03-22T00:00+01:00"), at("2027-03-29T12:00+02:00"));
        for (days, times, holidays, hours) in [
            ("mon-fri", &["06:00-14:00", "14:00-22:00"][..], &[][..], 5 * 16 + 6),
            ("Mon - Friday", &["6:00 – 22:00", "sat 08:00-12:00"], &["2027-03-26"], 4 * 16 + 4 + 6),
            ("tue", &["00:00-24:00", "10:00-11:00"], &["03-24"], 24),
            ("sun-tue", &["00:00-24:00"], &["2027-03-22..2027-03-23"], 23 + 12),
            // The clocks go forward in this night.
            ("sat", &["22:00-06:00"], &["03-28"], 7),
        ] {
            assert_eq!(
                berlin(days, times, holidays).unwrap().waited(monday, 0, next, 0),
                hours * HOUR,
                "{days}"
            );
        }
    }

    #[test]
    fn what_cannot_be_read_is_named() {
        assert!(berlin("mon-fry", &["06:00-22:00"], &[]).unwrap_err().contains("'mon-fry'"));
        assert!(berlin("mon", &["6am-10pm"], &[]).unwrap_err().contains("'6am-10pm'"));
        assert!(berlin("mon", &["06:00-22:00"], &["25.12."]).unwrap_err().contains("'25.12.'"));
        assert!(berlin("mon", &[], &[]).unwrap_err().contains("never run"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn a_limit_is_reached_when_it_is_due(from: i64, waited in 0..HOUR, more in 0..9000 * HOUR, grace in 0..HOUR) {
            let calendar = berlin("mon-fri", &["06:00-22:00"], &["12-25"]).unwrap();
            let (limit, due) = (waited + more, calendar.due(from, waited, waited + more, grace));
            prop_assume!(due < i64::MAX);
            prop_assert_eq!(calendar.waited(from, waited, due, grace), limit);
            prop_assert_eq!(calendar.waited(from, waited, due + 1, grace), limit + 1);
        }
    }
}
