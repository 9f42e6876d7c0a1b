//! Tight timing. An event is timed from the recent one that foretells it best, and may be late or early.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{
    calibration::quantile,
    cutting::Unit,
    lessons::{Lessons, Moment, number_in},
};
use crate::{
    monitor::{
        mask::Mask,
        timing::LEAST_DELAY,
        trail::{RECENT, STRANGER, Sym, Trail},
    },
    options::Limit,
};

pub const LEAST_GAPS: usize = 20;
/// A step is tight if nineteen in twenty of its gaps are under this many times the shortest twentieth.
const MOST_SPREAD: f32 = 2.5;
/// And if it takes this many ticks of the clock.
const LEAST_TICKS: f32 = 2.0;
/// However regular a step was, a side of its spread counts as at least this share of it.
const LEAST_SIDE: f32 = 0.03;
/// A pause lasts half an hour or more, and this many times the median. It came so often, within this factor.
const SHORTEST_PAUSE: f32 = 1800e9;
const PAUSE_OVER_MEDIAN: f32 = 50.0;
const LEAST_PAUSES: usize = 3;
const PAUSES_ALIKE: f32 = 1.5;
/// Times from a symbol's first, second, and later occurrences in a run are kept apart.
const OCCURRENCES: u8 = 3;

#[derive(Clone)]
pub struct Pace {
    pub after: Sym,
    pub symbol: Sym,
    /// From 1; or 0 for any.
    pub occurrence: u8,
    pub count: usize,
    /// In nanoseconds, as are all times here.
    pub median: f32,
    /// From the median to the 5th and 95th percentiles, as logarithms. One of these is a lateness of 1.
    sides: [f32; 2],
    spread: f32,
    is_tight: bool,
    /// The least and the most that it may take.
    pub bounds: [f32; 2],
    /// Those that a user has set.
    pub set: [Option<f32>; 2],
    /// How many learned events were timed by it.
    pub uses: usize,
    /// How early, and how late, it has been for a stretch of the history.
    pub wander: [f32; 2],
    /// Its bounds lie this many times further out than those of other steps.
    pub tails: [f32; 2],
    /// The lengths of the stops that it was seen to make again and again, as over night.
    pauses: Vec<f32>,
}

/// An event that was timed.
#[derive(Clone, Copy)]
pub struct Timed {
    pub pace: u16,
    pub gap: f32,
    /// Negative if it was early.
    pub lateness: f32,
    /// How many symbols lie between it and the one that it was timed from.
    pub back: u8,
    pub is_out: bool,
}

#[derive(Default)]
pub struct Paces {
    pub all: Vec<Pace>,
    /// By symbol, the best first.
    choices: Vec<SmallVec<[u16; 4]>>,
    /// By symbol, those that nearly all of its runs have. Any other took time that earlier ones do not allow for.
    regulars: Vec<Mask>,
    counts_occurrences: bool,
    /// The clock's resolution.
    tick: f32,
    /// The lateness that the bounds lie at.
    pub limit: f32,
}

impl Paces {
    /// With no bounds yet but the `limits`, which unless it `learns` are all that it has.
    pub fn of(lessons: &Lessons, limits: &[Limit], learns: bool) -> Self {
        let (symbols, together) = (&lessons.sample.symbols, &lessons.together);
        let regulars =
            |a| lessons.paired().filter(|&b| 10 * together.both(a, b) >= 9 * together.with(a)).collect();
        let gaps = lessons.sample.excerpts.iter().flat_map(|excerpt| excerpt.gaps());
        let mut paces = Self {
            regulars: lessons.paired().map(regulars).collect(),
            counts_occurrences: lessons.cutting.unit != Unit::Window,
            tick: tick_of(gaps.collect()),
            ..Self::default()
        };
        let gaps = paces.gather(lessons);
        for limit in limits {
            let (after, symbol) = (number_in(symbols, &limit.after), number_in(symbols, &limit.symbol));
            let own = gaps.iter().filter(|&&((anchor, own, _), _)| (anchor, own) == (after, symbol));
            let pace = paces.pace((after, symbol, 0), own.flat_map(|(_, gaps)| gaps).copied().collect());
            let set = [limit.least, limit.most].map(|bound| Some(bound? as f32));
            let pace = Pace { set, is_tight: pace.is_tight && learns && pace.count >= LEAST_GAPS, ..pace };
            paces.all.extend((after.max(symbol) != STRANGER).then_some(pace));
        }
        for (step, gaps) in gaps.into_iter().filter(|(_, gaps)| learns && gaps.len() >= LEAST_GAPS) {
            paces.all.push(paces.pace(step, gaps));
        }
        paces.all.truncate(u16::MAX.into());
        paces.choices = vec![SmallVec::new(); symbols.all().len()];
        let mut order = Vec::from_iter((0..).zip(&paces.all));
        order.sort_by(|(_, a), (_, b)| b.is_set().cmp(&a.is_set()).then(a.spread.total_cmp(&b.spread)));
        order.into_iter().for_each(|(id, pace)| paces.choices[usize::from(pace.symbol)].push(id));
        for choices in &mut paces.choices {
            while choices.last().is_some_and(|&id| !paces.all[usize::from(id)].is_judged()) {
                choices.pop();
            }
        }
        paces
    }

    /// The gaps to each symbol from each that it could be timed from.
    fn gather(&self, lessons: &Lessons) -> Vec<((Sym, Sym, u8), Vec<f32>)> {
        let mut gaps = HashMap::<_, Vec<f32>>::default();
        lessons.replay(|_, run, moment| {
            let Moment::Step(symbol, gap) = moment else { return };
            let Some(occurrence) = self.occurrence(run, symbol).filter(|_| symbol != STRANGER) else {
                return;
            };
            let anchors = self.anchors(run, symbol);
            for (back, &after) in
                anchors.iter().enumerate().filter(|&(back, after)| !anchors[..back].contains(after))
            {
                gaps.entry((after, symbol, occurrence)).or_default().push(since(run, symbol, back, gap));
            }
        });
        let mut gaps = Vec::from_iter(gaps);
        gaps.sort_unstable_by_key(|&(step, _)| step);
        gaps
    }

    fn pace(&self, (after, symbol, occurrence): (Sym, Sym, u8), mut gaps: Vec<f32>) -> Pace {
        let [low, median, high] = [0.05, 0.5, 0.95].map(|share| quantile(&mut gaps, share));
        let least = LEAST_SIDE.max((self.tick / (median + self.tick)).ln_1p());
        let sides = [self.log_ratio(median, low), self.log_ratio(high, median)].map(|side| side.max(least));
        Pace {
            after,
            symbol,
            occurrence,
            count: gaps.len(),
            median,
            sides,
            spread: high - low,
            is_tight: sides[0] + sides[1] < MOST_SPREAD.ln() && median >= LEAST_TICKS * self.tick,
            bounds: [0.0, f32::INFINITY],
            set: [None; 2],
            uses: 0,
            wander: [0.0; 2],
            tails: [1.0; 2],
            pauses: Vec::new(),
        }
    }

    #[inline]
    fn log_ratio(&self, a: f32, b: f32) -> f32 {
        ((a + self.tick) / (b + self.tick)).ln()
    }

    /// The gap that has this lateness.
    pub fn gap_at(&self, pace: &Pace, lateness: f32) -> f32 {
        ((pace.median + self.tick) * pace.log_ratio(lateness).exp() - self.tick).max(0.0)
    }

    /// Puts each learned bound at this lateness.
    pub fn bound(&mut self, limit: f32) {
        self.limit = limit;
        for at in 0..self.all.len() {
            let (pace, delay) = (&self.all[at], LEAST_DELAY as f32);
            let least = self.gap_at(pace, -limit * pace.tails[0]).min(pace.median - delay).max(0.0);
            let most = self.gap_at(pace, limit * pace.tails[1]).max(pace.median + delay);
            let [least, most] = if pace.is_tight { [least, most] } else { [0.0, f32::INFINITY] };
            let most = pace.set[1].unwrap_or(most.max(pace.set[0].unwrap_or(0.0)));
            self.all[at].bounds = [pace.set[0].unwrap_or(if least < most { least } else { 0.0 }), most];
        }
    }

    /// None where the run was not seen from its start.
    #[inline]
    fn occurrence(&self, run: &Trail, symbol: Sym) -> Option<u8> {
        match u8::try_from(symbol) {
            Ok(common) if self.counts_occurrences && !run.is_repeat(symbol) => {
                run.is_whole.then(|| run.count(common).min(OCCURRENCES - 1) + 1)
            }
            _ => Some(0),
        }
    }

    /// The recent symbols that this one may be timed from, the latest first.
    #[inline]
    fn anchors<'a>(&self, run: &'a Trail, symbol: Sym) -> &'a [Sym] {
        let regulars = self.regulars.get(usize::from(symbol)).filter(|_| !run.is_repeat(symbol));
        let is_regular =
            |&other: &Sym| regulars.zip(u8::try_from(other).ok()).is_some_and(|(all, other)| all.has(other));
        let regular = run.recent.iter().take_while(|other| is_regular(other)).count();
        &run.recent[..regular + usize::from(regular < RECENT && run.recent[regular] != STRANGER)]
    }

    /// Times an event that comes `gap` after the run's last, if its best anchor is tight.
    #[inline]
    pub fn time(&self, run: &Trail, symbol: Sym, gap: f32) -> Option<Timed> {
        let choices = self.choices.get(usize::from(symbol)).filter(|choices| !choices.is_empty())?;
        let (anchors, occurrence) = (self.anchors(run, symbol), self.occurrence(run, symbol));
        // In mid-run it is known only of a symbol that never comes twice.
        let never_twice = || choices.iter().all(|&id| self.all[usize::from(id)].occurrence <= 1);
        let occurrence = occurrence.or_else(|| never_twice().then_some(1));
        let (id, pace, back) = choices.iter().find_map(|&id| {
            let pace = &self.all[usize::from(id)];
            let back = match pace.is_set() {
                true if run.is_repeat(symbol) => (pace.after == symbol).then_some(0),
                true => run
                    .recent
                    .iter()
                    .take_while(|&&other| other != symbol)
                    .position(|&other| other == pace.after),
                false if Some(pace.occurrence) == occurrence => {
                    anchors.iter().position(|&other| other == pace.after)
                }
                false => None,
            };
            Some((id, pace, back?))
        })?;
        let gap = since(run, symbol, back, gap);
        let ratio = self.log_ratio(gap, pace.median);
        (pace.is_judged() && !pace.is_pause(gap)).then(|| Timed {
            pace: id,
            gap,
            lateness: ratio / pace.sides[usize::from(ratio > 0.0)],
            back: back as u8,
            is_out: gap < pace.bounds[0] || gap > pace.bounds[1],
        })
    }
}

impl Pace {
    /// Of a time with this lateness to the median.
    pub fn log_ratio(&self, lateness: f32) -> f32 {
        self.sides[usize::from(lateness > 0.0)] * lateness
    }

    pub fn find_pauses(&mut self, gaps: impl Iterator<Item = f32>) {
        let mut long: Vec<_> =
            gaps.filter(|&gap| gap > SHORTEST_PAUSE.max(PAUSE_OVER_MEDIAN * self.median)).collect();
        long.sort_unstable_by(f32::total_cmp);
        let alike = long.windows(LEAST_PAUSES).filter(|gaps| gaps[LEAST_PAUSES - 1] < PAUSES_ALIKE * gaps[0]);
        self.pauses = alike.map(|gaps| gaps[1]).filter(|_| self.set[1].is_none()).collect();
        self.pauses.dedup_by(|longer, kept| *longer < 1.05 * *kept);
    }

    #[inline]
    pub fn is_pause(&self, gap: f32) -> bool {
        self.pauses.iter().any(|pause| (1.0 / PAUSES_ALIKE..PAUSES_ALIKE).contains(&(gap / pause)))
    }

    pub fn is_set(&self) -> bool {
        self.set != [None; 2]
    }

    pub fn is_judged(&self) -> bool {
        self.is_tight || self.is_set()
    }
}

/// The least difference between any two gaps, or zero and one, that is more than rounding.
fn tick_of(mut gaps: Vec<f32>) -> f32 {
    gaps.push(0.0);
    gaps.sort_unstable_by(f32::total_cmp);
    let steps = gaps.windows(2).filter(|pair| pair[1] - pair[0] > 1e3 + 1e-5 * pair[1]);
    steps.map(|pair| pair[1] - pair[0]).min_by(f32::total_cmp).unwrap_or(1.0)
}

/// Time in a state runs on across repeats, which are themselves timed from the event before.
#[inline]
fn since(run: &Trail, symbol: Sym, back: usize, gap: f32) -> f32 {
    if run.is_repeat(symbol) { gap } else { run.ages[back] + gap }
}
