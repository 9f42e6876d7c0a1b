//! A beam search for the pattern that says most about a label, less the cost of its parts.

use std::cmp::Reverse;

use ettflow_values::interrupt::{self, Interrupted};
use hashbrown::HashSet;
use rayon::{ThreadPool, prelude::*};

use crate::{
    History, LEAST_SUPPORT, Pattern,
    history::Symbol,
    ladder::Ladder,
    matching::Matcher,
    pattern::{MOST_STEPS, Shape},
    scope::Scope,
    units::{Counts, Units},
};

const BEAM: usize = 6;
/// So many symbols are tried in a pattern: the best by themselves, and then the commonest.
const SYMBOLS: usize = 40;
const BEST_SYMBOLS: usize = 30;
/// Of the shapes that were rated on a sample, so many are rated on all.
const SHORTLIST: usize = 24;
/// Each part must earn this share of the surprise too, or a large history would grow idle ones.
const SHARE_FOR_A_PART: f64 = 0.005;
/// A pattern must come before this share of the labels. A large history has endless flukes that are rarer.
const LEAST_RECALL: f64 = 0.01;
/// So many shapes are rated between two checks for an interruption.
const RATED_AT_ONCE: usize = 256;

pub struct Search<'a> {
    matcher: Matcher<'a>,
    ladder: &'a Ladder,
    pool: &'a ThreadPool,
}

#[derive(Clone)]
struct Rated {
    pattern: Pattern,
    hits: Counts,
    score: f64,
}

/// One search, among the units that earlier patterns have left.
struct Round<'a> {
    whole: Scope<'a>,
    sample: Option<Scope<'a>>,
    seen: HashSet<Shape>,
}

impl<'a> Search<'a> {
    pub fn new(history: &'a History, ladder: &'a Ladder, pool: &'a ThreadPool) -> Self {
        Self { matcher: Matcher::new(history), ladder, pool }
    }

    pub fn history(&self) -> &'a History<'a> {
        self.matcher.history
    }

    /// None if no pattern is worth its cost.
    pub fn best(&mut self, units: &Units, is_left: &[bool]) -> Result<Option<Pattern>, Interrupted> {
        let (history, ladder) = (self.matcher.history, self.ladder);
        let (whole, sample) = self.pool.join(
            || Scope::whole(history, ladder, units, is_left),
            || Scope::sample(history, ladder, units, is_left),
        );
        let singles =
            self.rate(Vec::from_iter(history.commonest.iter().map(|&one| Shape::of(one))), &whole, &whole)?;
        let Some(mut best) = singles.first().cloned() else { return Ok(None) };
        let promising = singles.iter().take(BEST_SYMBOLS).map(|single| single.pattern.shape.steps[0]);
        let symbols =
            first_distinct(promising.chain(history.commonest.iter().copied()), SYMBOLS, |&symbol| symbol);
        self.matcher.prepare(&symbols, self.pool);

        // A symbol that nearly every unit has says nothing alone, but may begin a pattern.
        let mut widespread = singles.clone();
        widespread.retain(|single| symbols.contains(&single.pattern.shape.steps[0]));
        widespread.sort_by_key(|single| Reverse(single.hits.labelled));
        let seeds = singles.into_iter().take(BEAM).chain(widespread.into_iter().take(BEAM));
        let mut beam = first_distinct(seeds, 2 * BEAM, |seed| seed.pattern.shape.clone());
        let mut round = Round { whole, sample, seen: HashSet::new() };
        for depth in 0..MOST_STEPS + 3 {
            let near = beam.iter().flat_map(|held| held.pattern.shape.neighbours(&symbols)).collect();
            let mut found = self.screen(near, &mut round)?;
            found.extend(self.silences(if depth == 0 { &beam } else { &beam[..1] }, &symbols, &mut round)?);
            rank(&mut found);
            if round.sample.is_some() {
                let shortlist = found.into_iter().take(SHORTLIST).map(|rated| rated.pattern.shape);
                found = self.rate(shortlist.collect(), &round.whole, &round.whole)?;
            }
            match found.first() {
                Some(first) if first.score > best.score => best = first.clone(),
                // Two steps may say little where three say much.
                Some(_) if depth == 0 => {}
                _ => break,
            }
            beam = first_distinct(found, BEAM, |rated| rated.hits);
        }
        Ok((best.score > 0.0).then_some(best.pattern))
    }

    /// Closing absences: of each symbol for a few waits, and of the best symbols for all.
    fn silences(
        &self,
        beam: &[Rated],
        symbols: &[Symbol],
        round: &mut Round,
    ) -> Result<Vec<Rated>, Interrupted> {
        let waits = &self.ladder.waits;
        let few = [1, 3, 5].map(|sixths| waits[waits.len() * sixths / 6]);
        let mut shapes = Vec::new();
        for (held, wait) in beam.iter().flat_map(|held| few.map(|wait| (held, wait))) {
            shapes.extend(symbols.iter().map(|&symbol| held.pattern.shape.then_no(symbol, wait)));
        }
        let rough = self.screen(shapes, round)?;
        let best = rough.iter().take(BEAM).map(|rated| &rated.pattern.shape);
        let mut shapes = Vec::new();
        for shape in best.chain(beam.iter().map(|held| &held.pattern.shape)) {
            shapes.extend(
                shape
                    .silence
                    .iter()
                    .flat_map(|&(symbol, _)| waits.iter().map(move |&wait| shape.then_no(symbol, wait))),
            );
        }
        Ok([self.screen(shapes, round)?, rough].concat())
    }

    /// Rates those that the round has not seen, on its sample if it has one.
    fn screen(&self, mut shapes: Vec<Shape>, round: &mut Round) -> Result<Vec<Rated>, Interrupted> {
        shapes.retain(|shape| round.seen.insert(shape.clone()));
        self.rate(shapes, round.sample.as_ref().unwrap_or(&round.whole), &round.whole)
    }

    /// Each with its best window, and the best first. One that seldom comes true is left out.
    fn rate(&self, shapes: Vec<Shape>, scope: &Scope, whole: &Scope) -> Result<Vec<Rated>, Interrupted> {
        let mut rated = Vec::new();
        for some in shapes.chunks(RATED_AT_ONCE) {
            interrupt::check()?;
            let each = some.par_iter().with_max_len(1).filter_map(|shape| self.rate_one(shape, scope, whole));
            self.pool.install(|| rated.par_extend(each));
        }
        rank(&mut rated);
        Ok(rated)
    }

    fn rate_one(&self, shape: &Shape, scope: &Scope, whole: &Scope) -> Option<Rated> {
        let least = LEAST_RECALL * scope.occurrences;
        let tally = self.ladder.windows.iter().zip(scope.tally(shape, &self.matcher, self.ladder));
        let rated = tally.filter_map(|(&window, hits)| {
            let table = scope.scaled_to(whole, hits);
            // For runs, any window but the whole run is one more thing chosen.
            let is_narrowed = self.ladder.before.is_none() && window < self.ladder.widest();
            (hits.labelled >= LEAST_SUPPORT && table.right >= least)
                .then(|| (table.surprise() - f64::from(is_narrowed), window, hits))
        });
        // The widest of equals leaves the most room for a slower case.
        let (surprise, window, hits) = rated.max_by(|a, b| a.0.total_cmp(&b.0))?;
        let pattern =
            Pattern { shape: shape.clone(), within: if shape.steps.len() > 1 { window } else { 0 } };
        Some(Rated { pattern, hits, score: surprise - self.cost(shape, surprise) })
    }

    /// What a shape's surprise must exceed, for it to be worth having.
    pub fn cost(&self, shape: &Shape, surprise: f64) -> f64 {
        let choices = self.matcher.history.commonest.len().clamp(2, SYMBOLS) as f64;
        shape.parts() * (choices.ln() + SHARE_FOR_A_PART * surprise.max(0.0))
    }

    /// The unit and the time of each alert of the latest [`Self::best`], in order.
    pub fn alerts(&self, pattern: &Pattern, units: &Units) -> Vec<(usize, i64)> {
        let (history, shape) = (self.matcher.history, &pattern.shape);
        let starts = (0..).zip(&history.symbols).filter(|(_, symbol)| **symbol == shape.steps[0]);
        let matches =
            self.matcher.matches(shape, &Vec::from_iter(starts.map(|(event, _)| event)), pattern.within);
        let alert = |last| (units.of_alert(history, last, shape.wait()), history.times[last] + shape.wait());
        let alerts = matches.into_iter().map(|(last, _)| alert(last as usize));
        alerts.filter(|&(unit, time)| units.counts_alert(unit, || time)).collect()
    }
}

/// The best first, and of equals the one that fires soonest.
fn rank(rated: &mut [Rated]) {
    rated.sort_by(|a, b| {
        b.score.total_cmp(&a.score).then(a.pattern.shape.wait().cmp(&b.pattern.shape.wait()))
    });
}

fn first_distinct<T, K: PartialEq>(
    items: impl IntoIterator<Item = T>,
    most: usize,
    of: impl Fn(&T) -> K,
) -> Vec<T> {
    let mut kept: Vec<T> = Vec::new();
    for item in items {
        if kept.len() < most && kept.iter().all(|other| of(other) != of(&item)) {
            kept.push(item);
        }
    }
    kept
}
