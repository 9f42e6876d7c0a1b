//! The units on which a search rates shapes: all that are left to it, or a sample.

use crate::{
    History,
    folds::{FOLDS, scattered},
    ladder::{Ladder, MOST_WINDOWS},
    matching::{Matcher, sifted},
    pattern::Shape,
    stats::Table,
    units::{Counts, Kind, Unit, Units},
};

/// A sample has about so many labelled units, if there are more.
const LABELLED: usize = 400;
/// It has one in so many of the others, but no fewer than these.
const MOST_THINNING: usize = 128;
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
    totals: Counts,
    /// About how many labels the search had before it set any aside.
    pub occurrences: f64,
}

impl<'a> Scope<'a> {
    pub fn whole(history: &History, ladder: &Ladder, units: &'a Units, is_left: &[bool]) -> Self {
        // The steps and a closing absence may each take the widest window.
        Self::of(history, units, ladder.widest().saturating_mul(2), |unit| is_left[unit])
    }

    /// None if it would not be much smaller.
    pub fn sample(history: &History, ladder: &Ladder, units: &'a Units, is_left: &[bool]) -> Option<Self> {
        let thinning = MOST_THINNING.min(history.events() / LEAST_EVENTS).min(units.all.len() / LEAST_UNITS);
        let labelled_thinning = (units.totals(|unit| is_left[unit]).labelled as usize / LABELLED).max(1);
        let is_drawn =
            |number: usize, one_in: usize| (scattered(number as u64) >> 32).is_multiple_of(one_in as u64);
        let counts = |unit: usize| match units.all[unit].kind {
            _ if !is_left[unit] => false,
            Kind::Labelled => is_drawn(unit, labelled_thinning),
            _ => is_drawn(unit / SAMPLED_TOGETHER, thinning),
        };
        (thinning > 2).then(|| Self::of(history, units, ladder.widest(), counts))
    }

    fn of(history: &History, units: &'a Units, reach: i64, counts: impl Fn(usize) -> bool) -> Self {
        let kind = |(at, unit): (usize, &Unit)| Some(unit.kind).filter(|_| unit.is_evidence() && counts(at));
        let kinds: Vec<_> = units.all.iter().enumerate().map(kind).collect();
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
        let occurrences =
            f64::from(units.totals(|_| true).labelled) * f64::from(FOLDS - 1) / f64::from(FOLDS);
        Self { units, kinds, starts, totals: units.totals(counts), occurrences }
    }

    /// What hits in this scope would come to in another, with its totals.
    pub fn scaled_to(&self, whole: &Self, hits: Counts) -> Table {
        let (own, all) = (Table::of(hits, self.totals), Table::of(hits, whole.totals));
        let scale = |all: f64, own: f64| all.max(1.0) / own.max(1.0);
        Table {
            right: own.right * scale(all.labelled, own.labelled),
            wrong: own.wrong * scale(all.others, own.others),
            ..all
        }
    }

    /// The units in which a shape fires, for each window of the ladder.
    pub fn tally(&self, shape: &Shape, matcher: &Matcher, ladder: &Ladder) -> [Counts; MOST_WINDOWS] {
        let mut tally = [Counts::default(); MOST_WINDOWS];
        let (wait, starts) = (shape.wait(), &self.starts[shape.steps[0] as usize]);
        let alerts =
            sifted(matcher.matches(shape, starts, ladder.widest()).into_iter().map(|(last, taken)| {
                let unit = self.units.of_alert(matcher.history, last as usize, wait);
                let time = || matcher.history.times[last as usize] + wait;
                ((unit, taken), self.kinds[unit].is_some() & self.units.counts_alert(unit, time))
            }));
        for of_unit in alerts.chunk_by(|a, b| a.0 == b.0) {
            let quickest = of_unit.iter().map(|&(_, taken)| taken).min().unwrap_or_default();
            let counts = &mut tally[ladder.windows.partition_point(|&window| window < quickest)];
            self.kinds[of_unit[0].0].into_iter().for_each(|kind| counts.add(kind, 1));
        }
        for window in 1..MOST_WINDOWS {
            tally[window].labelled += tally[window - 1].labelled;
            tally[window].others += tally[window - 1].others;
        }
        tally
    }
}
