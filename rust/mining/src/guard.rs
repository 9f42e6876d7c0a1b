//! Tests each pattern on the units that its search did not see.

use ettflow_values::interrupt::Interrupted;

use crate::{
    History, Pattern, Progress,
    folds::FOLDS,
    search::Search,
    stats::chance_of,
    units::{Counts, Kind, Unit, Units},
};

const MOST_ROUNDS: i32 = 12;
/// A key with so many units is compared only with itself. Otherwise whatever is typical of the machine that
/// fails most would seem to warn of it.
const LEAST_UNITS_ALONE: usize = 5;
/// One lucky hit must not be enough, however few the false alarms.
const LEAST_HELD_HITS: u32 = 2;
/// A pattern that is right so often, and so many times as often as chance, is useful even if all that it
/// says is that a key is busy.
const PLAINLY_USEFUL: (f64, f64) = (0.5, 2.0);

pub struct Proven {
    pub pattern: Pattern,
    /// The units in which it fires, in order.
    pub hits: Vec<usize>,
    /// The surprise that its parts are worth.
    pub cost: f64,
    pub figures: Figures,
}

/// Of the folds that were held out from a search that found the pattern.
#[derive(Clone, Copy)]
pub struct Figures {
    pub right: u32,
    pub wrong: u32,
    pub occurrences: u32,
    /// The precision of an alert at every event.
    pub chance: f64,
    /// The median nanoseconds from the first alert to the label.
    pub lead: i64,
}

impl Figures {
    pub fn precision(&self) -> f64 {
        Counts { labelled: self.right, others: self.wrong }.share()
    }

    pub fn recall(&self) -> f64 {
        f64::from(self.right) / f64::from(self.occurrences)
    }

    pub fn is_warning(&self) -> bool {
        self.lead > 0
    }

    fn of(alerts: &[(usize, i64)], units: &Units, is_unseen: impl Fn(&Unit) -> bool) -> Self {
        let unseen =
            alerts.iter().map(|&(unit, time)| (&units.all[unit], time)).filter(|(unit, _)| is_unseen(unit));
        let right = unseen.clone().filter(|(unit, _)| unit.kind == Kind::Labelled);
        let mut leads: Vec<_> = right.map(|(unit, time)| unit.due.saturating_sub(time)).collect();
        leads.sort_unstable();
        Self {
            right: leads.len() as u32,
            wrong: (unseen.count() - leads.len()) as u32,
            occurrences: units.occurrences(&is_unseen),
            chance: units.chance(is_unseen),
            lead: leads.get(leads.len() / 2).copied().unwrap_or(0),
        }
    }
}

struct Trial {
    pattern: Pattern,
    alerts: Vec<(usize, i64)>,
    fold: u8,
    chance: f64,
}

/// Holds out each fold in turn. The chance that any pattern passes by luck is at most `significance`.
pub fn passed<E: From<Interrupted>>(
    search: &mut Search,
    units: &Units,
    significance: f64,
    progress: Progress<E>,
) -> Result<Vec<Proven>, E> {
    let mut trials = Vec::new();
    for fold in 0..FOLDS {
        let mut is_left: Vec<_> = units.all.iter().map(|unit| unit.fold != fold).collect();
        let mut is_held: Vec<_> = is_left.iter().map(|is_left| !is_left).collect();
        for round in 0..MOST_ROUNDS {
            // Nobody knows how many rounds there will be, but few is usual.
            progress((f64::from(fold) + 1.0 - 0.6f64.powi(round)) / f64::from(FOLDS))?;
            let Some(pattern) = search.best(units, &is_left)? else { break };
            let mut alerts = search.alerts(&pattern, units);
            let busy = among_events(search.history(), units, &is_held, &alerts);
            alerts.dedup_by_key(|(unit, _)| *unit);
            let strata = strata(units, &is_held, &alerts);
            let caught: u32 = strata.iter().map(|(hits, _)| hits.labelled).sum();
            let mut chance = if caught < LEAST_HELD_HITS { 1.0 } else { chance_of(&strata) };
            let held = Figures::of(&alerts, units, |unit| unit.fold == fold);
            if held.precision() < PLAINLY_USEFUL.0.max(PLAINLY_USEFUL.1 * held.chance) {
                chance = chance.max(chance_of(&[busy]));
            }
            alerts.iter().for_each(|&(unit, _)| (is_left[unit], is_held[unit]) = (false, false));
            trials.push(Trial { pattern, alerts, fold, chance });
        }
    }
    let mut proven: Vec<Proven> = Vec::new();
    for Trial { pattern, alerts, .. } in
        trials.iter().filter(|trial| trial.chance * trials.len() as f64 <= significance)
    {
        let found_without = trials.iter().filter(|trial| trial.pattern == *pattern).map(|trial| trial.fold);
        let found_without: Vec<_> = found_without.collect();
        let is_unseen = |unit: &Unit| found_without.contains(&unit.fold);
        if proven.iter().all(|other| other.pattern != *pattern) {
            let (hits, cost) =
                (alerts.iter().map(|&(unit, _)| unit).collect(), search.cost(&pattern.shape, 0.0));
            proven.push(Proven {
                pattern: pattern.clone(),
                hits,
                cost,
                figures: Figures::of(alerts, units, is_unseen),
            });
        }
    }
    Ok(proven)
}

/// The hits and the totals of each key that has many units, and first those of all the others together.
fn strata(units: &Units, is_held: &[bool], alerts: &[(usize, i64)]) -> Vec<(Counts, Counts)> {
    let (mut strata, mut number) = (vec![Default::default()], 0);
    let mut alerts = alerts.iter().map(|&(unit, _)| unit).peekable();
    for of_key in units.all.chunk_by(|a, b| a.key == b.key) {
        let is_alone = of_key.iter().filter(|unit| unit.weight > 0).count() >= LEAST_UNITS_ALONE;
        strata.extend(is_alone.then(<(Counts, Counts)>::default));
        let place = if is_alone { strata.len() - 1 } else { 0 };
        let (hits, totals) = &mut strata[place];
        for unit in of_key {
            let is_hit = alerts.next_if_eq(&number).is_some();
            if is_held[number] && unit.is_evidence() {
                totals.add(unit.kind, unit.weight.max(is_hit.into()));
                hits.add(unit.kind, is_hit.into());
            }
            number += 1;
        }
    }
    strata
}

/// The hits and the totals, with events for the controls. Labels that fall on events at random fall where
/// there are many, so any symbol that comes in bursts would seem to warn of them.
fn among_events(
    history: &History,
    units: &Units,
    is_held: &[bool],
    alerts: &[(usize, i64)],
) -> (Counts, Counts) {
    let is_tested = |unit: &usize| {
        is_held[*unit] && units.all[*unit].is_evidence() && units.all[*unit].kind == Kind::Labelled
    };
    let caught =
        alerts.chunk_by(|a, b| a.0 == b.0).map(|of_unit| of_unit[0].0).filter(is_tested).count() as u32;
    let mut hits = Counts { labelled: caught, others: 0 };
    let mut totals = Counts { labelled: units.totals(|unit| is_held[unit]).labelled.max(caught), others: 0 };
    let mut alerts = alerts.iter().map(|&(unit, time)| (units.all[unit].key, time)).peekable();
    let mut latest = None;
    for event in (0..history.events()).filter(|&event| is_held[units.of_alert(history, event, 0)]) {
        // An alert anywhere in a run is one of all its events.
        let (key, now) = (history.keys[event], units.before.map_or(i64::MAX, |_| history.times[event]));
        while let Some(alert) = alerts.next_if(|&alert| alert < (key, now)) {
            latest = Some(alert);
        }
        let stands = |time: i64| units.before.is_none_or(|before| now.saturating_sub(time) <= before);
        hits.others += u32::from(latest.is_some_and(|(of, time)| of == key && stands(time)));
        totals.others += 1;
    }
    (hits, totals)
}
