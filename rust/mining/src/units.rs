//! Cuts a history into what is counted: runs, or the stretches of a stream that do or do not end in the label.

use std::ops::Range;

use crate::{History, folds};

/// With so many empty stretches for each other unit, that anything happens is news by itself.
const MOSTLY_EMPTY: usize = 10;

/// What an alert is judged against.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Look {
    /// Other runs, or other stretches with events. Otherwise any symbol would foretell a failure in working hours.
    Usual,
    /// Stretches with no event too.
    AmongAllTime,
    /// As usual, but an alert in a labelled run counts only before the label.
    WarningsOnly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A run with the label, or the time in which a warning of it is right.
    Labelled,
    /// A run without it, or a stretch with events that is as long as a warning may be.
    Control,
    /// A shorter stretch. Less happens in it, so any symbol would seem to favour the labelled ones over it.
    Partial,
    /// A stretch of any length with no event, in which only a timer can fire.
    Empty,
}

#[derive(Clone, Copy)]
pub struct Unit {
    /// The next unit of its key begins then. The last of a key never ends.
    end: i64,
    /// When the label came.
    pub due: i64,
    pub key: u32,
    first_event: u32,
    pub kind: Kind,
    pub fold: u8,
    /// How many it adds to a total. One that adds none counts only where a timer fires in it.
    pub weight: u8,
    /// Its label says nothing that another has not.
    pub is_echo: bool,
}

impl Unit {
    /// Whether the search and the tests count it. The figures count all.
    pub fn is_evidence(&self) -> bool {
        self.kind != Kind::Partial && !self.is_echo
    }
}

/// So many with the label and without.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Counts {
    pub labelled: u32,
    pub others: u32,
}

impl Counts {
    #[inline(always)]
    pub fn add(&mut self, kind: Kind, weight: u8) {
        self.labelled += u32::from(kind == Kind::Labelled) * u32::from(weight);
        self.others = self.others.saturating_add(u32::from(kind != Kind::Labelled) * u32::from(weight));
    }

    pub fn share(self) -> f64 {
        f64::from(self.labelled) / (f64::from(self.labelled) + f64::from(self.others)).max(1.0)
    }
}

impl FromIterator<(Kind, u8)> for Counts {
    fn from_iter<I: IntoIterator<Item = (Kind, u8)>>(kinds: I) -> Self {
        let mut counts = Self::default();
        kinds.into_iter().for_each(|(kind, weight)| counts.add(kind, weight));
        counts
    }
}

pub struct Units {
    /// In order of key and time.
    pub all: Vec<Unit>,
    of_event: Vec<u32>,
    pub holds_out_time: bool,
    pub before: Option<i64>,
    look: Look,
}

impl Units {
    pub fn new(history: &History, marks: &[(u32, i64)], before: Option<i64>, look: Look) -> Self {
        let (mut all, mut later) = (Vec::new(), marks);
        for key in 0..history.key_count() as u32 {
            let own;
            (own, later) = later.split_at(later.partition_point(|mark| mark.0 <= key));
            let first_event = history.events_of(key).start as u32;
            let whole = Unit {
                end: i64::MAX,
                due: 0,
                key,
                first_event,
                kind: Kind::Control,
                fold: 0,
                weight: 1,
                is_echo: false,
            };
            match (before, own.first()) {
                (Some(before), _) => cut(whole, history.times_of(key), own, (before, look), &mut all),
                (None, Some(&(_, due))) => all.push(Unit { due, kind: Kind::Labelled, ..whole }),
                (None, None) => all.push(whole),
            }
        }
        let ends = all.iter().skip(1).map(|unit| unit.first_event).chain([history.events() as u32]);
        let mut of_event = Vec::with_capacity(history.events());
        ends.zip(0..).for_each(|(end, number)| of_event.resize(end as usize, number));
        let holds_out_time = folds::assign(&mut all, history, before);
        Self { all, of_event, holds_out_time, before, look }
    }

    #[inline(always)]
    pub fn counts_alert(&self, unit: usize, time: impl Fn() -> i64) -> bool {
        self.look != Look::WarningsOnly
            || self.all[unit].kind != Kind::Labelled
            || time() < self.all[unit].due
    }

    pub fn is_mostly_empty(&self) -> bool {
        let gaps = self.all.windows(2).filter(|pair| pair[1].kind == Kind::Empty && pair[1].end < i64::MAX);
        let empty: f64 = gaps.map(|pair| pair[1].end.abs_diff(pair[0].end) as f64).sum();
        let others = self.all.iter().filter(|unit| unit.kind != Kind::Empty).count();
        self.before.is_some_and(|before| empty / before as f64 >= (MOSTLY_EMPTY * others) as f64)
    }

    /// The unit in which an alert falls that comes so long after an event.
    #[inline(always)]
    pub fn of_alert(&self, history: &History, event: usize, wait: i64) -> usize {
        let mut unit = self.of_event[event] as usize;
        while wait > 0 && self.all[unit].end < history.times[event].saturating_add(wait).saturating_add(1) {
            unit += 1;
        }
        unit
    }

    /// The events of some units of one key, with those up to `reach` nanoseconds before them.
    pub fn events_leading_to(&self, history: &History, units: Range<usize>, reach: i64) -> Range<usize> {
        let key = self.all[units.start].key;
        let earlier = units.start.checked_sub(1).map(|unit| &self.all[unit]).filter(|unit| unit.key == key);
        let since = earlier.map_or(i64::MIN, |unit| unit.end.saturating_sub(reach));
        let start =
            history.events_of(key).start + history.times_of(key).partition_point(|&time| time < since);
        start..self.all.get(units.end).map_or(history.events(), |unit| unit.first_event as usize)
    }

    /// Of those that are evidence.
    pub fn totals(&self, counts: impl Fn(usize) -> bool) -> Counts {
        let counted = self.all.iter().enumerate().filter(|&(at, unit)| unit.is_evidence() && counts(at));
        counted.map(|(_, unit)| (unit.kind, unit.weight)).collect()
    }

    /// How often the label came.
    pub fn occurrences(&self, counts: impl Fn(&Unit) -> bool) -> u32 {
        self.all.iter().filter(|unit| unit.kind == Kind::Labelled && counts(unit)).count() as u32
    }

    /// The share of alerts that would be right, if every event gave one.
    pub fn chance(&self, counts: impl Fn(&Unit) -> bool) -> f64 {
        Counts::from_iter(self.all.iter().filter(|unit| counts(unit)).map(|unit| (unit.kind, unit.weight)))
            .share()
    }
}

/// Cuts one key's stream. Its controls are counted off from its first event, so that a short life is one.
fn cut(whole: Unit, times: &[i64], marks: &[(u32, i64)], (before, look): (i64, Look), units: &mut Vec<Unit>) {
    let slot_of = |time: i64| time - (time.abs_diff(times[0]) % before as u64) as i64;
    let (mut now, mut event) = (times[0], 0);
    let mut dues = marks.iter().map(|&(_, due)| due).peekable();
    while now < i64::MAX {
        while dues.next_if(|&due| due <= now).is_some() {}
        let due = dues.peek().copied();
        let warning = due.map_or(i64::MAX, |due| due.saturating_sub(before));
        let next = times.get(event).filter(|&&time| time < warning).map(|&time| slot_of(time));
        let (end, kind) = match (due, next) {
            (Some(due), _) if warning <= now => (due, Kind::Labelled),
            (_, Some(slot)) if slot == now && slot.saturating_add(before) <= warning => {
                (slot.saturating_add(before), Kind::Control)
            }
            (_, Some(slot)) if slot <= now => (warning.min(slot.saturating_add(before)), Kind::Partial),
            _ => (next.unwrap_or(warning), Kind::Empty),
        };
        let events = times[event..].partition_point(|&time| time < end);
        let weight = match (look, kind) {
            (Look::AmongAllTime, Kind::Empty) if end < i64::MAX => {
                (end.abs_diff(now) / before as u64).min(255) as u8
            }
            (Look::AmongAllTime, Kind::Labelled) => 1,
            _ => u8::from(events > 0),
        };
        units.push(Unit {
            end,
            due: end,
            kind,
            weight,
            first_event: whole.first_event + event as u32,
            ..whole
        });
        event += events;
        now = end;
    }
}

#[cfg(test)]
mod tests {
    use super::{Kind::*, *};

    #[test]
    fn a_stream_is_cut_at_each_warning_and_each_slot() {
        let history =
            History::new([0, 12, 21, 30, 36, 71].map(|time| ("press", "x", time)).into_iter()).unwrap();
        let units = Units::new(&history, &[(0, 33), (0, 35)], Some(10), Look::Usual);
        let cuts: Vec<_> = units.all.iter().map(|unit| (unit.end, unit.kind)).collect();
        let ends = [10, 20, 23, 33, 35, 40, 70, 80, i64::MAX];
        let kinds = [Control, Control, Partial, Labelled, Labelled, Partial, Empty, Control, Empty];
        assert_eq!(cuts, Vec::from_iter(ends.into_iter().zip(kinds)));
        assert_eq!([0, 2, 3, 5].map(|wait| units.of_alert(&history, 3, wait)), [3, 3, 4, 5]);
    }
}
