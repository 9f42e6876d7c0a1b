//! What the runs of one group usually do, worked out from a sample of its history.

mod calibration;
mod cutting;
mod keys;
mod lessons;
mod paces;

use std::{
    hash::BuildHasher,
    sync::{Arc, OnceLock},
};

use foldhash::quality::FixedState;

use self::lessons::{Numbered, number_in};
pub use self::{
    calibration::Calibration,
    cutting::{Close, Cutting, Unit},
    keys::Keys,
    lessons::{Lessons, Moment},
    paces::{LEAST_GAPS, Pace, Paces, Timed},
};
use super::{
    checks::{Check, Checks, Measure, Oddity, Rarity},
    finding::Expectation,
    trail::{EDGE, STRANGER, Sym, Trail},
};
use crate::{
    model::{Excerpt, Fact, Name, Names, Shape, Talk},
    options::Options,
};

pub struct Habits {
    pub lessons: Lessons,
    pub keys: Keys,
    pub checks: Checks,
    pub calibration: Calibration,
    pub paces: Paces,
    /// The mean number of events in a run.
    pub length: f64,
    /// By symbol, and last for the start. Worded when first needed.
    expectations: Vec<OnceLock<Arc<Expectation>>>,
}

/// A fact that is rarer than is usual on this log, with the evidence.
#[derive(Clone, Debug, PartialEq)]
pub struct Doubt {
    pub fact: Fact,
    pub rarity: Rarity,
    /// The symbol whose runs it is held against, or that a new symbol came after.
    pub witness: Option<Name>,
}

impl Doubt {
    /// Where it is about a new symbol, the step that led to it.
    pub fn step_to_new(&self) -> Option<Fact> {
        let is_it = self.fact.shape == Shape::New && self.rarity.measure == Measure::AfterOne;
        let after = self.witness.as_deref().filter(|_| is_it)?;
        Some(Fact::new(Shape::Step, [after, self.fact.last()]))
    }
}

impl Habits {
    /// `excerpts` are in order of time, and their symbols in `names`.
    pub fn of(
        excerpts: Vec<Arc<Excerpt>>,
        talk: &Talk,
        names: &Names,
        options: &Options,
        are_endless: Option<bool>,
    ) -> Self {
        let mut sample = Numbered::of(excerpts, names);
        if sample.excerpts.is_empty() {
            // The user's limits hold even for a model that kept no sample.
            let named = options.limits.iter().flat_map(|limit| [&limit.after, &limit.symbol]);
            named.for_each(|name| _ = sample.symbols.intern(name));
        }
        let finals: Vec<_> =
            options.final_symbols.iter().map(|name| number_in(&sample.symbols, name)).collect();
        let keys = Keys::of(&sample, talk, &finals, are_endless, options.hours.as_deref());
        let cutting = Cutting::of(&sample, &keys);
        let lessons = Lessons::of(sample, cutting);
        let calibration = Calibration::of(&lessons, options.false_alarms, options.vetted);
        let mut paces = Paces::default();
        if options.timed {
            paces = Paces::of(&lessons, &options.limits, !options.vetted);
            calibration::bound(&mut paces, &lessons, options.false_alarms);
        }
        let mut events = 0;
        lessons.replay(|number, _, moment| {
            events += usize::from(lessons.places[number].1 && matches!(moment, Moment::Step(..)));
        });
        Self {
            checks: Checks::learn(&lessons, &calibration.bar),
            length: (events as f64 / lessons.runs.max(1) as f64).max(1.0),
            expectations: vec![OnceLock::new(); lessons.sample.symbols.all().len() + 1],
            lessons,
            keys,
            calibration,
            paces,
        }
    }

    /// Of how runs are cut, and of which steps are timed. They do not depend on the numbers of symbols.
    pub fn digests(&self) -> (u64, u64) {
        let markers: Vec<_> =
            self.lessons.cutting.markers.iter().map(|marker| self.name(marker.into())).collect();
        let step = |pace: &Pace| (self.name(pace.after), self.name(pace.symbol), pace.occurrence);
        let steps: Vec<_> = self.paces.all.iter().map(step).collect();
        (
            FixedState::default().hash_one((self.lessons.cutting.unit, markers)),
            FixedState::default().hash_one(steps),
        )
    }

    pub fn symbols(&self) -> &Names {
        &self.lessons.sample.symbols
    }

    pub fn number(&self, name: &str) -> Sym {
        if name.is_empty() { EDGE } else { number_in(self.symbols(), name) }
    }

    /// The start and the end have the empty one.
    pub fn name(&self, symbol: Sym) -> Name {
        self.symbols().all().get(usize::from(symbol)).cloned().unwrap_or_default()
    }

    /// What followed a symbol in learning.
    pub fn expectation(&self, after: Sym) -> Arc<Expectation> {
        let worded = || {
            let next = self
                .checks
                .after_one
                .after(std::slice::from_ref(&after))
                .filter(|&(symbol, _)| symbol != EDGE);
            let named = next.map(|(symbol, runs)| (&**self.symbols().name(symbol.into()), runs.into()));
            Arc::new(Expectation::of(named.collect()))
        };
        match after {
            STRANGER => Arc::default(),
            _ => self.expectations[usize::from(after).min(self.expectations.len() - 1)]
                .get_or_init(worded)
                .clone(),
        }
    }

    pub fn score(&self, doubts: &[Doubt]) -> f32 {
        self.calibration.bar.score(&super::checks::greatest(doubts.iter().map(|doubt| doubt.rarity)))
    }

    /// An oddity of `run`, by name. `event` is that of the symbol at hand.
    pub fn doubt(&self, oddity: &Oddity, run: &Trail, event: &str) -> Doubt {
        let Oddity { shape, symbols, times, rarity } = *oddity;
        let named = |count: usize| Fact::new(shape, symbols[..count].iter().map(|&symbol| self.name(symbol)));
        let (fact, witness) = match shape {
            Shape::New => (Fact::new(shape, [event]), Some(run.last[1]).filter(|&after| after != STRANGER)),
            Shape::Set => (Fact::new(shape, run.seen.iter().map(|symbol| self.name(symbol.into()))), None),
            Shape::Step if matches!(rarity.measure, Measure::AfterTwo | Measure::Added) => (named(3), None),
            Shape::Without | Shape::With | Shape::Often | Shape::Seldom => (named(1), Some(symbols[1])),
            _ => (named(2), None),
        };
        Doubt { fact: Fact { times, ..fact }, rarity, witness: witness.map(|symbol| self.name(symbol)) }
    }

    /// What it means for a step to be late, or early.
    pub fn timing_fact(&self, pace: &Pace, is_late: bool) -> Fact {
        Fact::new(
            if is_late { Shape::Late } else { Shape::Early },
            [pace.after, pace.symbol].map(|each| self.name(each)),
        )
    }
}
