//! Keeps a few of the patterns that passed, since each fold finds its own variants of the same ones.

use std::cmp::Reverse;

use crate::{
    guard::Proven,
    stats::Table,
    units::{Counts, Units},
};

const MOST_PATTERNS: usize = 12;
/// What a pattern must add to the F1 of the others, so that of two variants one goes.
const LEAST_GAIN: f64 = 0.002;
/// It must also make up for its cost, so that the plainer stays. A label caught is worth about so many nats.
const NATS_FOR_A_LABEL: f64 = 3.0;
/// A weak pattern is not worth telling unless it is right so many times as often as chance.
const LEAST_LIFT: f64 = 1.5;

/// How many of the chosen patterns fire in each unit.
struct Cover<'a> {
    units: &'a Units,
    depths: Vec<u8>,
}

impl Cover<'_> {
    fn change(&mut self, pattern: &Proven, by: i8) {
        pattern.hits.iter().for_each(|&unit| self.depths[unit] = self.depths[unit].saturating_add_signed(by));
    }

    fn count(&self, units: impl Iterator<Item = usize>) -> Counts {
        units.map(|unit| (self.units.all[unit].kind, 1)).collect()
    }

    /// Those of a pattern's hits that so many chosen ones have.
    fn at_depth(&self, pattern: &Proven, depth: u8) -> Counts {
        self.count(pattern.hits.iter().copied().filter(|&unit| self.depths[unit] == depth))
    }

    /// The pattern whose loss would cost the least F1 beyond what it must earn, and that much.
    fn least_useful(&self, chosen: &[Proven]) -> Option<(usize, f64)> {
        let all = self.count((0..self.depths.len()).filter(|&unit| self.depths[unit] > 0));
        let occurrences = self.units.occurrences(|_| true);
        let f1 = |lost: Counts| {
            let (right, wrong) = (all.labelled - lost.labelled, all.others - lost.others);
            2.0 * f64::from(right) / f64::from(right + wrong + occurrences)
        };
        let loss = |pattern: &Proven| {
            let owed = LEAST_GAIN + pattern.cost / NATS_FOR_A_LABEL / f64::from(occurrences);
            f1(Counts::default()) - f1(self.at_depth(pattern, 1)) - owed
        };
        chosen.iter().map(loss).enumerate().min_by(|a, b| a.1.total_cmp(&b.1))
    }
}

/// The strong ones come first, by how much they catch. No weak one ever takes the place of one.
pub fn choose(passed: Vec<Proven>, units: &Units, min_precision: f64) -> Vec<Proven> {
    let is_strong = |pattern: &Proven| pattern.figures.precision() >= min_precision;
    let (mut chosen, mut rest): (Vec<_>, Vec<_>) = passed.into_iter().partition(is_strong);
    let mut cover = Cover { units, depths: vec![0; units.all.len()] };
    chosen.iter().for_each(|pattern| cover.change(pattern, 1));
    while let Some((at, loss)) = cover.least_useful(&chosen)
        && ((loss < 0.0 && chosen.len() > 1) || chosen.len() > MOST_PATTERNS)
    {
        cover.change(&chosen[at], -1);
        rest.push(chosen.remove(at));
    }
    // A rare or weak cause adds little to the F1, but is still worth telling if the others do not explain it.
    while chosen.len() < MOST_PATTERNS {
        let left = units.totals(|unit| cover.depths[unit] == 0);
        let worth = |(at, pattern): (usize, &Proven)| {
            let own = cover.at_depth(pattern, 0);
            let gain = Table::of(own, left).surprise() - 2.0 * pattern.cost;
            let is_useful = match is_strong(pattern) {
                true => own.share() >= min_precision,
                false => pattern.figures.precision() >= LEAST_LIFT * pattern.figures.chance,
            };
            let is_variant = 2 * own.labelled < cover.count(pattern.hits.iter().copied()).labelled;
            // A first pattern has passed the guard on all units, and needs no more proof.
            (is_useful && !is_variant && (gain > 0.0 || chosen.is_empty()))
                .then_some((at, (is_strong(pattern), gain)))
        };
        let worthy = rest.iter().enumerate().filter_map(worth);
        let Some((at, _)) = worthy.reduce(|best, next| if next.1 > best.1 { next } else { best }) else {
            break;
        };
        cover.change(&rest[at], 1);
        chosen.push(rest.remove(at));
    }
    chosen.sort_by_cached_key(|pattern| {
        (!is_strong(pattern), Reverse(cover.count(pattern.hits.iter().copied()).labelled))
    });
    chosen
}
