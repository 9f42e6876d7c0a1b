//! The step after the last one or two symbols. A run counts once for each step, however often it takes it.

use foldhash::HashMap;

use super::{Bar, Check, Measure, Oddity, Rarity};
use crate::{
    model::Shape,
    monitor::{
        habits::{Lessons, Moment},
        trail::{EDGE, STRANGER, Sym, Trail},
    },
};

pub struct Steps<const AFTER: usize> {
    /// The learned steps, with their runs, and their rarity if that passes the bar.
    known: HashMap<u64, (u32, Option<Rarity>)>,
    /// For each learned context, the rarity of any other step.
    others: HashMap<u64, Option<Rarity>>,
    /// Runs have a last step, to their end.
    judges_ends: bool,
}

/// Runs, each counted once.
#[derive(Default)]
pub struct Runs {
    pub count: u32,
    latest: Option<usize>,
}

impl Runs {
    pub fn add(&mut self, run: usize) {
        self.count += u32::from(self.latest.replace(run) != Some(run));
    }
}

impl<const AFTER: usize> Steps<AFTER> {
    const MEASURE: Measure = if AFTER == 1 { Measure::AfterOne } else { Measure::AfterTwo };

    #[inline]
    fn context(run: &Trail) -> &[Sym] {
        &run.last[run.last.len() - AFTER..]
    }

    #[inline]
    fn packed(context: &[Sym]) -> u64 {
        context.iter().fold(0, |word, &symbol| (word | u64::from(symbol)) << Sym::BITS)
    }

    /// What followed `context` in learning, with how many runs it did in.
    pub fn after(&self, context: &[Sym]) -> impl Iterator<Item = (Sym, u32)> {
        let context = Self::packed(context);
        let steps = self.known.iter().filter(move |&(step, _)| step >> Sym::BITS == context >> Sym::BITS);
        steps.map(|(&step, &(runs, _))| (step as Sym, runs))
    }
}

impl<const AFTER: usize> Check for Steps<AFTER> {
    fn learn(lessons: &Lessons, bar: &Bar) -> Self {
        let judges_ends = lessons.has_ends && !lessons.cutting.is_endless();
        let (mut steps, mut contexts) = (HashMap::<u64, Runs>::default(), HashMap::<u64, Runs>::default());
        lessons.replay(|number, run, moment| {
            let next = match moment {
                Moment::Step(symbol, _) => symbol,
                Moment::End if judges_ends => EDGE,
                _ => return,
            };
            if !Self::context(run).contains(&STRANGER) {
                let context = Self::packed(Self::context(run));
                steps.entry(context | u64::from(next)).or_default().add(number);
                contexts.entry(context).or_default().add(number);
            }
        });
        let context_of = |step: u64| step >> Sym::BITS << Sym::BITS;
        let mut totals = HashMap::<u64, u32>::default();
        steps.iter().for_each(|(&step, runs)| *totals.entry(context_of(step)).or_default() += runs.count);
        // A run that leaves a context in several ways weighs as several, but is shown as one.
        let weigh = |context: u64, alike| {
            let rarity = bar.weigh(Self::MEASURE, alike, totals[&context])?;
            Some(Rarity { of: contexts[&context].count - u32::from(bar.leaves_out), ..rarity })
        };
        let known =
            steps.iter().map(|(&step, runs)| (step, (runs.count, weigh(context_of(step), runs.count))));
        let others = contexts.keys().map(|&context| (context, weigh(context, 0)));
        Self { known: known.collect(), others: others.collect(), judges_ends }
    }

    #[inline]
    fn at_step(&self, run: &Trail, symbol: Sym, odd: &mut Vec<Oddity>) {
        let context = Self::packed(Self::context(run));
        let rarity = match self.known.get(&(context | u64::from(symbol))) {
            Some(&(_, rarity)) => rarity,
            None => self.others.get(&context).copied().flatten(),
        };
        if let Some(rarity) = rarity {
            let mut symbols = [symbol; 3];
            symbols[..AFTER].copy_from_slice(Self::context(run));
            let shape = if symbol == STRANGER { Shape::New } else { Shape::Step };
            odd.push(Oddity { shape, symbols, times: 0, rarity });
        }
    }

    fn at_end(&self, run: &Trail, odd: &mut Vec<Oddity>) {
        if self.judges_ends {
            self.at_step(run, EDGE, odd);
        }
    }
}
