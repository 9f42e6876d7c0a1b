//! What the checks make of the history itself.

use std::collections::BTreeMap;

use ettflow_values::wording::grouped;

use super::{
    checks::{Bar, Check, Checks, Oddity, Rarity, greatest},
    finding::Kind,
    habits::{Doubt, Habits, Moment, Pace},
    trail::{Sym, Trail},
    wording,
};
use crate::{
    events::Time,
    model::{Fact, Ruling, Shape},
};

/// So many runs are tried with a fault put in.
const TRIALS: usize = 200;

/// The learned runs that would be flagged for one reason, had each been left out.
pub struct Suspects {
    pub kind: Kind,
    pub fact: Fact,
    pub reason: String,
    /// Of a step that was out of time: the furthest.
    pub gap: Option<f32>,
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
            let new = || {
                // It was weighed without the run at hand.
                let rarity =
                    Rarity { alike: reason.rarity.alike + 1, of: reason.rarity.of + 1, ..reason.rarity };
                let (kind, fact) = (wording::kind_of(reason), reason.fact.clone());
                let reason = wording::evidenced(&Doubt { rarity, ..reason.clone() }, habits);
                Suspects { kind, fact, reason, gap: None, keys: Vec::new() }
            };
            let key = lessons.sample.excerpts[excerpt as usize].key.clone();
            found.entry(reason.fact.clone()).or_insert_with(new).keys.push(key);
        }
        doubts.clear();
    });
    let mut found: Vec<_> = found.into_values().chain(out_of_time(habits, rulings)).collect();
    found.sort_by_key(|suspects| std::cmp::Reverse(suspects.keys.len()));
    found
}

/// Of the other runs, those with a tight step out of its bounds.
fn out_of_time(habits: &Habits, rulings: Option<&BTreeMap<Fact, Ruling>>) -> Vec<Suspects> {
    let (lessons, paces) = (&habits.lessons, &habits.paces);
    let (mut found, mut latest) = (BTreeMap::<_, (&Pace, f32, Vec<String>)>::new(), None);
    lessons.replay(|number, run, moment| {
        let (Moment::Step(symbol, gap), (excerpt, true)) = (moment, lessons.places[number]) else { return };
        let Some(timed) = paces.time(run, symbol, gap).filter(|timed| timed.is_out) else { return };
        let pace = &paces.all[usize::from(timed.pace)];
        let is_late = timed.gap > pace.bounds[1];
        let fact = habits.timing_fact(pace, is_late);
        let is_accepted =
            rulings.and_then(|all| all.get(&fact)).is_some_and(|it| it.allows(&fact, timed.gap as Time));
        if !is_accepted && !habits.calibration.is_suspect[number] && latest.replace(number) != Some(number) {
            let (_, furthest, keys) = found.entry(fact).or_insert((pace, timed.gap, Vec::new()));
            *furthest = if is_late { furthest.max(timed.gap) } else { furthest.min(timed.gap) };
            keys.push(lessons.sample.excerpts[excerpt as usize].key.clone());
        }
    });
    let suspects = found.into_iter().map(|(fact, (pace, gap, keys))| {
        let (kind, count) =
            (if fact.shape == Shape::Late { Kind::Slow } else { Kind::Fast }, grouped(keys.len()));
        let (runs, unit) = (grouped(lessons.runs), habits.lessons.cutting.unit.name());
        let reason = format!(
            "{} (the furthest out in {count} of {runs} {unit}s)",
            wording::mistimed(&fact, pace, gap)
        );
        Suspects { kind, fact, reason, gap: Some(gap), keys }
    });
    suspects.collect()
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
        habits.lessons.cutting.push(&mut run, symbol, 0.0);
    }
    if ends && run.is_whole {
        habits.checks.at_end(&run, &mut odd);
    }
    odd
}
