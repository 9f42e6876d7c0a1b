//! Cuts a history into what is counted: runs, or the stretches of a stream that do or do not end in the label.

use std::ops::Range;

use crate::History;

pub const FOLDS: u8 = 3;
/// With fewer keys that have the label, a stream is held out by time, in so many stretches.
const LEAST_KEYS_HELD_OUT: usize = 2 * FOLDS as usize;
const STRETCHES: usize = 30;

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
}

/// So many with the label and without.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Counts {
    pub labelled: u32,
    pub others: u32,
}

impl Counts {
    #[inline(always)]
    pub fn add(&mut self, kind: Kind) {
        self.labelled += u32::from(kind == Kind::Labelled);
        self.others += u32::from(kind != Kind::Labelled);
    }

    pub fn share(self) -> f64 {
        f64::from(self.labelled) / f64::from(self.labelled + self.others).max(1.0)
    }
}

impl FromIterator<Kind> for Counts {
    fn from_iter<I: IntoIterator<Item = Kind>>(kinds: I) -> Self {
        let mut counts = Self::default();
        kinds.into_iter().for_each(|kind| counts.add(kind));
        counts
    }
}

pub struct Units {
    /// In order of key and time.
    pub all: Vec<Unit>,
    of_event: Vec<u32>,
    pub holds_out_time: bool,
    pub before: Option<i64>,
}

impl Units {
    pub fn new(history: &History, marks: &[(u32, i64)], before: Option<i64>) -> Self {
        let (mut all, mut later) = (Vec::new(), marks);
        for key in 0..history.key_count() as u32 {
            let own;
            (own, later) = later.split_at(later.partition_point(|mark| mark.0 <= key));
            let first_event = history.events_of(key).start as u32;
            let whole = Unit { end: i64::MAX, due: 0, key, first_event, kind: Kind::Control, fold: 0 };
            match (before, own.first()) {
                (Some(before), _) => cut(whole, history.times_of(key), own, before, &mut all),
                (None, Some(&(_, due))) => all.push(Unit { due, kind: Kind::Labelled, ..whole }),
                (None, None) => all.push(whole),
            }
        }
        let ends = all.iter().skip(1).map(|unit| unit.first_event).chain([history.events() as u32]);
        let mut of_event = Vec::with_capacity(history.events());
        ends.zip(0..).for_each(|(end, number)| of_event.resize(end as usize, number));
        let holds_out_time =
            before.is_some() && marks.chunk_by(|a, b| a.0 == b.0).count() < LEAST_KEYS_HELD_OUT;
        let stretch = all.len().div_ceil(STRETCHES);
        deal(match holds_out_time {
            true => all.chunks_mut(stretch).collect(),
            false => all.chunk_by_mut(|a, b| a.key == b.key).collect(),
        });
        Self { all, of_event, holds_out_time, before }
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

    /// Of the labelled units and the controls.
    pub fn totals(&self, counts: impl Fn(usize) -> bool) -> Counts {
        let kinds = self.all.iter().enumerate().filter(|&(at, _)| counts(at)).map(|(_, unit)| unit.kind);
        kinds.filter(|kind| matches!(kind, Kind::Labelled | Kind::Control)).collect()
    }

    /// The share of alerts that would be right, if every event gave one.
    pub fn chance(&self, counts: impl Fn(&Unit) -> bool) -> f64 {
        let kinds = self.all.iter().filter(|unit| counts(unit)).map(|unit| unit.kind);
        Counts::from_iter(kinds.filter(|&kind| kind != Kind::Empty)).share()
    }
}

/// Cuts one key's stream. Its controls are counted off from its first event, so that a short life is one.
fn cut(whole: Unit, times: &[i64], marks: &[(u32, i64)], before: i64, units: &mut Vec<Unit>) {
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
        units.push(Unit { end, due: end, kind, first_event: whole.first_event + event as u32, ..whole });
        event += times[event..].partition_point(|&time| time < end);
        now = end;
    }
}

/// Deals groups of units out to the folds, so that each gets about as many labels.
fn deal(mut groups: Vec<&mut [Unit]>) {
    groups.sort_by_cached_key(|group| {
        let labels = group.iter().filter(|unit| unit.kind == Kind::Labelled).count();
        // Keys may be named by a cycle of three, such as that of the shifts.
        (labels, scattered(group[0].key.into()))
    });
    for (group, fold) in groups.into_iter().zip((0..FOLDS).cycle()) {
        group.iter_mut().for_each(|unit| unit.fold = fold);
    }
}

/// A fixed order that looks like none.
pub fn scattered(number: u64) -> u64 {
    let mixed = number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

#[cfg(test)]
mod tests {
    use super::{Kind::*, *};

    #[test]
    fn a_stream_is_cut_at_each_warning_and_each_slot() {
        let history =
            History::new([0, 12, 21, 30, 36, 71].map(|time| ("press", "x", time)).into_iter()).unwrap();
        let units = Units::new(&history, &[(0, 33), (0, 35)], Some(10));
        let cuts: Vec<_> = units.all.iter().map(|unit| (unit.end, unit.kind)).collect();
        let ends = [10, 20, 23, 33, 35, 40, 70, 80, i64::MAX];
        let kinds = [Control, Control, Partial, Labelled, Labelled, Partial, Empty, Control, Empty];
        assert_eq!(cuts, Vec::from_iter(ends.into_iter().zip(kinds)));
        assert_eq!([0, 2, 3, 5].map(|wait| units.of_alert(&history, 3, wait)), [3, 3, 4, 5]);
    }
}
