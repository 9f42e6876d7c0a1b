//! The units on which a search rates shapes: all that are left to it, or a sample.

use crate::{
    History,
    ladder::{Ladder, MOST_WINDOWS},
    matching::Matcher,
    pattern::Shape,
    units::{Counts, Kind, Unit, Units, scattered},
};

/// A sample has every labelled unit, and one in so many of the others, but no fewer than these.
const MOST_THINNING: usize = 16;
const LEAST_EVENTS: usize = 20_000;
const LEAST_UNITS: usize = 1000;
/// So many in a row are sampled together, since each needs the events before it.
const SAMPLED_TOGETHER: usize = 32;

pub struct Scope<'a> {
    units: &'a Units,
    /// For each unit, its kind if it counts.
    kinds: Vec<Option<Kind>>,
    /// By symbol, the events from which a match may end in a unit that counts.
    starts: Vec<Vec<u32>>,
    pub totals: Counts,
}

impl<'a> Scope<'a> {
    pub fn whole(history: &History, ladder: &Ladder, units: &'a Units, is_left: &[bool]) -> Self {
        // The steps and a closing absence may each take the widest window.
        Self::of(history, units, ladder.widest().saturating_mul(2), |unit| is_left[unit])
    }

    /// None if it would not be much smaller.
    pub fn sample(history: &History, ladder: &Ladder, units: &'a Units, is_left: &[bool]) -> Option<Self> {
        let thinning = MOST_THINNING.min(history.events() / LEAST_EVENTS).min(units.all.len() / LEAST_UNITS);
        let is_drawn =
            |unit: usize| (scattered((unit / SAMPLED_TOGETHER) as u64) >> 32).is_multiple_of(thinning as u64);
        let counts =
            |unit: usize| is_left[unit] && (units.all[unit].kind == Kind::Labelled || is_drawn(unit));
        (thinning > 2).then(|| Self::of(history, units, ladder.widest(), counts))
    }

    fn of(history: &History, units: &'a Units, reach: i64, counts: impl Fn(usize) -> bool) -> Self {
        let kind = |(at, unit): (usize, &Unit)| Some(unit.kind).filter(|_| counts(at));
        let mut kinds: Vec<_> = units.all.iter().enumerate().map(kind).collect();
        let (mut starts, mut first, mut reached) = (vec![Vec::new(); history.commonest.len()], 0, 0);
        while first < kinds.len() {
            let is_alike = |&unit: &usize| {
                kinds[unit].is_some() == kinds[first].is_some() && units.all[unit].key == units.all[first].key
            };
            let end = first + (first..kinds.len()).take_while(is_alike).count();
            if kinds[first].is_some() {
                let events = units.events_leading_to(history, first..end, reach);
                for event in events.start.max(reached)..events.end {
                    starts[history.symbols[event] as usize].push(event as u32);
                }
                reached = events.end;
            }
            first = end;
        }
        kinds.iter_mut().for_each(|kind| _ = kind.take_if(|kind| *kind == Kind::Partial));
        Self { units, kinds, starts, totals: units.totals(counts) }
    }

    /// The units in which a shape fires, for each window of the ladder.
    pub fn tally(&self, shape: &Shape, matcher: &Matcher, ladder: &Ladder) -> [Counts; MOST_WINDOWS] {
        let mut tally = [Counts::default(); MOST_WINDOWS];
        let mut count = |(unit, quickest): (usize, i64)| {
            if let Some(&Some(kind)) = self.kinds.get(unit) {
                tally[ladder.windows.partition_point(|&window| window < quickest)].add(kind);
            }
        };
        let (mut open, wait) = ((usize::MAX, 0), shape.wait());
        matcher.each(shape, &self.starts[shape.steps[0] as usize], ladder.widest(), |last, taken| match self
            .units
            .of_alert(matcher.history, last, wait)
        {
            unit if unit == open.0 => open.1 = open.1.min(taken),
            unit => count(std::mem::replace(&mut open, (unit, taken))),
        });
        count(open);
        for window in 1..MOST_WINDOWS {
            tally[window].labelled += tally[window - 1].labelled;
            tally[window].others += tally[window - 1].others;
        }
        tally
    }
}
