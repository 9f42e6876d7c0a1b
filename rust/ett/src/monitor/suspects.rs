//! What the checks that count make of the history itself.

use std::collections::BTreeMap;

use super::{
    checks::{Bar, Check, Checks, Oddity, greatest},
    habits::{Doubt, Habits, Moment},
    trail::{Sym, Trail},
    wording,
};
use crate::model::{Fact, Ruling};

/// So many runs are tried with a fault put in.
const TRIALS: usize = 200;

/// The learned runs that would be flagged for one reason, had each been left out.
pub struct Suspects {
    pub reason: Doubt,
    /// One for each run.
    pub keys: Vec<String>,
}

/// The commonest first. What the user has accepted is left out.
pub fn suspects(habits: &Habits, rulings: Option<&BTreeMap<Fact, Ruling>>) -> Vec<Suspects> {
    let (lessons, calibration) = (&habits.lessons, &habits.calibration);
    let checks = Checks::learn(lessons, &Bar { leaves_out: true, ..calibration.bar });
    let (mut found, mut odd, mut doubts) = (BTreeMap::<Fact, Suspects>::new(), Vec::new(), Vec::new());
    // How many doubts the run had after each event.
    let mut ends = Vec::new();
    lessons.replay(|number, run, moment| {
        let (excerpt, is_full) = lessons.places[number];
        if !is_full || !calibration.is_suspect[number] {
            return;
        }
        match moment {
            Moment::Step(symbol, _) => checks.at_step(run, symbol, &mut odd),
            Moment::End if run.is_whole => checks.at_end(run, &mut odd),
            _ => {}
        }
        doubts.extend(odd.drain(..).map(|oddity| habits.doubt(&oddity, run, "")));
        // As in monitoring, the reason is what was known when the limit was passed.
        let so_far = |count: &usize| habits.score(&doubts[..*count]) > calibration.limit;
        if matches!(moment, Moment::Step(..)) {
            ends.push(doubts.len());
            return;
        }
        let known = ends.drain(..).find(so_far).unwrap_or(doubts.len());
        let is_accepted = |doubt: &Doubt| {
            matches!(rulings.and_then(|all| all.get(&doubt.fact)), Some(Ruling::Pardoned | Ruling::Normal))
        };
        if let Some(reason) = wording::headline(&doubts[..known]).filter(|reason| !is_accepted(reason)) {
            let new = || Suspects { reason: reason.clone(), keys: Vec::new() };
            let key = lessons.sample.excerpts[excerpt as usize].key.clone();
            found.entry(reason.fact.clone()).or_insert_with(new).keys.push(key);
        }
        doubts.clear();
    });
    let mut found: Vec<_> = found.into_values().collect();
    found.sort_by_key(|suspects| std::cmp::Reverse(suspects.keys.len()));
    found
}

/// The share of learned runs that are flagged once a step is dropped, repeated or swapped with the next.
pub fn sensitivity(habits: &Habits) -> Option<f64> {
    let (lessons, calibration) = (&habits.lessons, &habits.calibration);
    let every = lessons.places.len().div_ceil(TRIALS);
    let (mut flagged, mut tried, mut start, mut symbols) = (0, 0, Trail::default(), Vec::new());
    lessons.replay(|number, run, moment| {
        if !number.is_multiple_of(every) || !lessons.places[number].1 || calibration.is_suspect[number] {
            return;
        }
        if let Moment::Step(symbol, _) = moment {
            if symbols.is_empty() {
                start = run.clone();
            }
            return symbols.push(symbol);
        }
        if symbols.len() > 2 {
            // Any place but the last, which may be what ends a cycle.
            let at = (tried / 3 * 7) % (symbols.len() - 2);
            match tried % 3 {
                0 => _ = symbols.remove(at),
                1 => symbols.insert(at, symbols[at]),
                _ => symbols.swap(at, at + 1),
            }
            let odd = oddities(habits, start.clone(), &symbols, moment == Moment::End);
            let score = calibration.bar.score(&greatest(odd.iter().map(|oddity| oddity.rarity)));
            (flagged, tried) = (flagged + usize::from(score > calibration.limit), tried + 1);
        }
        symbols.clear();
    });
    (tried > 0).then(|| flagged as f64 / tried as f64)
}

fn oddities(habits: &Habits, mut run: Trail, symbols: &[Sym], ends: bool) -> Vec<Oddity> {
    let mut odd = Vec::new();
    for &symbol in symbols {
        habits.checks.at_step(&run, symbol, &mut odd);
        run.push(symbol, 0.0);
    }
    if ends && run.is_whole {
        habits.checks.at_end(&run, &mut odd);
    }
    odd
}
