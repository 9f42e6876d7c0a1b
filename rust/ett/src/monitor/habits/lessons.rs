//! A sample of the history as the checks learn from it: numbered, and cut into runs.

use std::{cmp::Reverse, sync::Arc};

use super::cutting::{Close, Cutting};
use crate::{
    model::{Edge, Excerpt, Names},
    monitor::{
        checks::Together,
        mask::Mask,
        trail::{EDGE, STRANGER, Sym, Trail},
    },
    stops,
};

/// Unless most have, so many runs must have ended for endings to be judged.
const LEAST_ENDS: usize = 10;

/// What comes next in a run.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    /// An event, with the nanoseconds since the one before.
    Step(Sym, f32),
    End,
    /// The excerpt stops before the run does.
    Break,
}

/// Excerpts in order of time, with the symbols of one norm.
pub struct Numbered {
    pub excerpts: Vec<Arc<Excerpt>>,
    /// The commonest come first, so that a [`Mask`] holds them.
    pub symbols: Names,
    /// By the excerpts' own ids.
    numbers: Vec<Sym>,
}

impl Numbered {
    pub fn of(excerpts: Vec<Arc<Excerpt>>, names: &Names) -> Self {
        let mut counts = vec![0_usize; names.all().len()];
        excerpts.iter().flat_map(|each| &each.events).for_each(|(symbol, _)| counts[symbol.index()] += 1);
        let mut used: Vec<_> = names.all().iter().zip(counts).filter(|&(_, count)| count > 0).collect();
        used.sort_unstable_by_key(|&(name, count)| (Reverse(count), name));
        used.truncate(EDGE.into());
        // By name within each part, so that learning a little more seldom changes a number.
        let common = used.len().min(Mask::WIDTH);
        used[..common].sort_unstable();
        used[common..].sort_unstable();
        let mut symbols = Names::default();
        used.iter().for_each(|(name, _)| _ = symbols.intern(name));
        let numbers = names.all().iter().map(|name| number_in(&symbols, name)).collect();
        Self { excerpts, symbols, numbers }
    }

    pub fn events<'a>(&'a self, excerpt: &'a Excerpt) -> impl Iterator<Item = (Sym, f32)> + Clone + 'a {
        excerpt.events.iter().map(|&(symbol, gap)| (self.numbers[symbol.index()], gap))
    }
}

pub fn number_in(symbols: &Names, name: &str) -> Sym {
    symbols.find(name).map_or(STRANGER, |number| number as Sym)
}

pub struct Lessons {
    pub sample: Numbered,
    pub cutting: Cutting,
    /// By run, the excerpt that it lies in, and whether it was seen as fully as any: those are the `runs`.
    pub places: Vec<(u32, bool)>,
    pub runs: usize,
    pub has_ends: bool,
    pub together: Together,
}

impl Lessons {
    pub fn of(sample: Numbered, cutting: Cutting) -> Self {
        let mut lessons = Self {
            sample,
            cutting,
            places: Vec::new(),
            runs: 0,
            has_ends: false,
            together: Together::default(),
        };
        let mut ends = Vec::new();
        for (at, excerpt) in (0..).zip(&lessons.sample.excerpts) {
            lessons.walk(excerpt, &mut 0, &mut |_, run, moment| {
                if !matches!(moment, Moment::Step(..)) {
                    ends.push((at, run.is_whole, moment == Moment::End));
                }
            });
        }
        let begun = ends.iter().filter(|&&(_, is_whole, _)| is_whole).count();
        let ended = ends.iter().filter(|&&(_, is_whole, has_ended)| is_whole && has_ended).count();
        lessons.has_ends = ended >= LEAST_ENDS || 2 * ended > begun;
        let is_full = |is_whole, has_ended| begun == 0 || (is_whole && (has_ended || !lessons.has_ends));
        lessons.places =
            ends.iter().map(|&(at, is_whole, has_ended)| (at, is_full(is_whole, has_ended))).collect();
        lessons.runs = lessons.places.iter().filter(|&&(_, is_full)| is_full).count();
        lessons.together = Together::of(&lessons);
        lessons
    }

    /// How many symbols the checks on pairs cover, and which.
    pub fn width(&self) -> usize {
        self.sample.symbols.all().len().min(Mask::WIDTH)
    }

    pub fn paired(&self) -> impl Iterator<Item = u8> + use<> {
        (0..=u8::MAX).take(self.width())
    }

    /// Shows `visit` each moment, with its run's number and the trail up to it.
    pub fn replay(&self, mut visit: impl FnMut(usize, &Trail, Moment)) {
        let mut number = 0;
        for excerpt in &self.sample.excerpts {
            self.walk(excerpt, &mut number, &mut |number, run, moment| {
                visit(
                    number,
                    run,
                    if moment == Moment::End && !self.has_ends { Moment::Break } else { moment },
                )
            });
        }
    }

    fn walk(&self, excerpt: &Excerpt, number: &mut usize, visit: &mut impl FnMut(usize, &Trail, Moment)) {
        let mut events = self.sample.events(excerpt).peekable();
        let Some(&(first, _)) = events.peek() else { return };
        let is_start = excerpt.opening == if self.cutting.is_endless() { Edge::Switch } else { Edge::Run };
        let mut run = self.cutting.open(first, is_start);
        for (symbol, gap) in events {
            if !stops::is_timed(gap) {
                run.recent.fill(STRANGER);
            }
            visit(*number, &run, Moment::Step(symbol, gap));
            let mut close = |run: &mut Trail, close: Close| {
                visit(*number, run, if close == Close::Whole { Moment::End } else { Moment::Break });
                run.restart(close == Close::Whole);
                *number += 1;
            };
            if self.cutting.reopens(&run, symbol) {
                close(&mut run, Close::Whole);
            }
            self.cutting.push(&mut run, symbol, gap).into_iter().for_each(|how| close(&mut run, how));
        }
        if run.length > 0 {
            let has_ended = !self.cutting.is_endless() && excerpt.closing == Edge::Run;
            visit(*number, &run, if has_ended { Moment::End } else { Moment::Break });
            *number += 1;
        }
    }
}
