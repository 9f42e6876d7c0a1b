//! Whether enough has been learned: each check's false alarms, estimated by leaving each case out.

use ettflow_values::wording::grouped;

use super::{
    finding::{Kind, percentage},
    habits::{Habits, LEAST_GAPS as LEAST_TIGHT_GAPS, Unit},
    norm::Norm,
    standard::Standard,
    suspects::{Suspects, sensitivity, suspects},
    timing::{LEAST_GAPS, Timing, Trial},
};
use crate::{
    events::Time,
    model::{Fact, Model, Name, Shape, State, Transition},
    options::Options,
    transducer::Transducer,
};

/// A check that can be silenced is silent above its rate of false alarms here. A run has many events.
const HIGHEST_FOR_RUNS: f64 = 0.01;
const HIGHEST_FOR_EVENTS: f64 = 0.005;
/// With fewer ended runs than this, their symbol sets are not judged.
const LEAST_RUNS: u64 = 10;
/// Below this share of trial faults found, the checks that count have little to say.
const LEAST_SENSITIVITY: f64 = 1.0 / 3.0;
const MOST_REASONS: usize = 50;
const MOST_KEYS: usize = 20;

const NO_TIMES: &str = "the detector has no time column";
const NO_ENDS: &str = "no learned run has ended: learn with complete=True, final symbols or a decay";

/// A check, or one reason for which learned runs are suspect.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReadinessRow {
    pub name: &'static str,
    /// `None` where nothing was learned to estimate it from.
    pub false_alarm_rate: Option<f64>,
    /// What the rate is a share of: "event", "run", "cycle" or "window".
    pub per: &'static str,
    pub is_silent: bool,
    /// Why it is silent, or what else there is to know.
    pub note: Option<String>,
    pub value: Name,
    /// Of suspects: the reason, and the first of their keys.
    pub facts: Vec<Fact>,
    pub keys: Vec<String>,
    /// In nanoseconds, if the reason is of time.
    pub gap: Option<f64>,
}

impl ReadinessRow {
    fn new(name: &'static str, flagged: u64, cases: u64, per: &'static str) -> Self {
        let false_alarm_rate = (cases > 0).then(|| (flagged as f64 / cases as f64).min(1.0));
        Self { name, false_alarm_rate, per, ..Self::default() }
    }

    fn silent_if(mut self, condition: bool, reason: impl Into<String>) -> Self {
        if condition && !self.is_silent {
            (self.is_silent, self.note) = (true, Some(reason.into()));
        }
        self
    }

    fn rate(&self) -> f64 {
        self.false_alarm_rate.unwrap_or(0.0)
    }

    fn silent_above(self, highest: f64) -> Self {
        let reason = format!("it would flag about {:.1}% of normal {}s", 100.0 * self.rate(), self.per);
        let is_too_high = self.rate() > highest;
        self.silent_if(is_too_high, reason)
    }

    pub fn is_active(&self) -> bool {
        !self.is_silent
    }
}

/// Silences the loose limits for `slow` and `stalled` if they would flag too much, and gives their rows.
pub fn gate(timing: &mut Timing, habits: &Habits, options: &Options, is_wary: bool) -> [ReadinessRow; 2] {
    let (slow, stalled) = (timing.slow_trial, timing.stall_trial);
    let mut check = |name, trial: Trial, subject, silence: fn(&mut Timing, bool)| {
        let row = ReadinessRow::new(name, trial.flagged, trial.gaps, "event")
            .silent_if(!options.timed, NO_TIMES)
            .silent_if(trial.gaps == 0, format!("no {subject} has been timed {LEAST_GAPS} times"));
        let of_runs = row.rate() * habits.length;
        let is_for_cases = is_wary && row.is_active() && !habits.keys.keep_talking;
        if is_for_cases && of_runs > options.false_alarms / 2.0 {
            silence(timing, true);
            let note = format!(
                "only steps that take a regular time are judged: all would flag about {:.1}% of normal runs",
                100.0 * of_runs.min(1.0)
            );
            return ReadinessRow { false_alarm_rate: None, note: Some(note), ..row };
        }
        let row = row.silent_above(HIGHEST_FOR_EVENTS);
        if row.is_silent {
            silence(timing, is_wary && options.timed);
        }
        row
    };
    [
        check("slow", slow, "step", Timing::silence_slow),
        check("stalled", stalled, "state that runs always leave", Timing::silence_stalled),
    ]
}

/// The graph's own checks of how runs end.
#[derive(Clone)]
pub struct Evidence {
    pub ending: ReadinessRow,
    pub symbol_set: ReadinessRow,
    pub ended_runs: u64,
}

impl Evidence {
    pub fn of(model: &Model) -> Self {
        let ended_runs = model.states.iter().map(State::ends).sum();
        let lone_endings = model.states.iter().filter(|state| state.ends() == 1).count() as u64;
        let sets = &model.symbol_sets;
        let (runs, lone_sets) =
            (sets.runs.values().sum(), sets.runs.values().filter(|&&runs| runs == 1).count() as u64);
        Self {
            ending: ReadinessRow::new("ending", lone_endings, ended_runs, "run")
                .silent_if(ended_runs == 0, NO_ENDS),
            symbol_set: ReadinessRow::new("symbol_set", lone_sets, runs, "run")
                .silent_if(sets.given_up, "the runs' sets of symbols are too varied to keep")
                .silent_if(runs == 0, NO_ENDS)
                .silent_if(runs < LEAST_RUNS, format!("fewer than {LEAST_RUNS} learned runs have ended"))
                .silent_above(HIGHEST_FOR_RUNS),
            ended_runs,
        }
    }
}

impl Transducer {
    pub fn readiness(&self, rare_below: u64) -> Vec<ReadinessRow> {
        self.with_standards(|norm, standards| {
            let of_group = |standard: &Standard| {
                let rows = match norm.counts {
                    true => by_counts(norm, standard, &self.options, rare_below),
                    false => by_graph(norm, standard, rare_below),
                };
                rows.into_iter()
                    .map(|row| ReadinessRow { value: standard.value.clone(), ..row })
                    .collect::<Vec<_>>()
            };
            standards.iter().flat_map(of_group).collect()
        })
    }
}

/// How many learned steps were on the chosen transitions, and on any.
fn steps_on(model: &Model, chosen: impl Fn(&Transition) -> bool) -> (u64, u64) {
    let count = |transition: &Transition| transition.count;
    let chosen = model.transitions.iter().filter(|transition| chosen(transition) && !transition.accepted);
    (chosen.map(count).sum(), model.transitions.iter().map(count).sum())
}

fn by_graph(norm: &Norm, standard: &Standard, rare_below: u64) -> Vec<ReadinessRow> {
    let (lone, steps) = steps_on(&norm.model, |transition| transition.count == 1);
    let (rare, _) = steps_on(&norm.model, |transition| (2..=rare_below).contains(&transition.count));
    vec![
        ReadinessRow::new("unexpected", lone, steps, "event"),
        ReadinessRow::new("rare", rare, steps, "event").silent_if(rare_below == 0, "rare_below is 0"),
        standard.slow.clone(),
        standard.stalled.clone(),
        norm.evidence.ending.clone(),
        norm.evidence.symbol_set.clone(),
    ]
}

fn by_counts(norm: &Norm, standard: &Standard, options: &Options, rare_below: u64) -> Vec<ReadinessRow> {
    let (habits, lessons) = (&standard.habits, &standard.habits.lessons);
    let (runs, per) = (lessons.runs as u64, habits.lessons.cutting.unit.name());
    let suspects = suspects(habits, norm.model.rulings.get(&standard.value));
    let check = |name, is_its: &dyn Fn(Kind, Shape) -> bool| {
        let own = suspects.iter().filter(|it| is_its(it.kind, it.fact.shape));
        ReadinessRow::new(name, own.map(|it| it.keys.len() as u64).sum(), runs, per)
            .silent_if(!standard.counts, "too little has been learned of this value yet")
    };
    let of_kind = |name, kind| check(name, &|own, shape| own == kind && shape != Shape::Set);
    let of_ends = |row: ReadinessRow| row.silent_if(!lessons.has_ends, NO_ENDS);
    let mut rare = of_kind("rare", Kind::Rare);
    if rare_below > 0 {
        let (steps, all) = steps_on(&norm.model, |transition| (2..=rare_below).contains(&transition.count));
        let more = steps as f64 / all.max(1) as f64 * habits.length;
        rare.false_alarm_rate = rare.false_alarm_rate.map(|rate| (rate + more).min(1.0));
    }
    let is_tight = habits.paces.all.iter().any(|pace| pace.is_set() || pace.uses > 0);
    let tight = check("fast", &|kind, _| matches!(kind, Kind::Slow | Kind::Fast))
        .silent_if(!options.timed, NO_TIMES)
        .silent_if(
            !is_tight,
            format!("no step has been timed {LEAST_TIGHT_GAPS} times and takes a regular time"),
        );
    let silent = ReadinessRow { name: "silent", per: "event", ..ReadinessRow::default() }
        .silent_if(!options.timed, NO_TIMES)
        .silent_if(standard.silence == Time::MAX, "the keys were not seen to keep talking: set silent_after");
    let loose = [&standard.slow, &standard.stalled].map(|row| if row.is_silent { 0.0 } else { row.rate() });
    let mut all = check("all", &|_, _| true);
    let timing = loose[0].max(loose[1]) * habits.length;
    all.false_alarm_rate = all.false_alarm_rate.map(|rate| (rate + timing).min(1.0));
    let (summary, has_little_to_say) = summary(habits);
    let mut all = all.silent_if(has_little_to_say, &summary);
    all.note.get_or_insert(summary);
    let mut rows = vec![
        of_kind("unexpected", Kind::Unexpected),
        rare,
        standard.slow.clone(),
        standard.stalled.clone(),
        of_ends(of_kind("ending", Kind::Incomplete)),
        of_ends(check("symbol_set", &|_, shape| shape == Shape::Set)),
        of_kind("order", Kind::Order),
        of_ends(of_kind("count", Kind::Count)),
        tight,
        silent,
        all,
    ];
    rows.extend(suspects.into_iter().take(MOST_REASONS).map(
        |Suspects { fact, reason, gap, mut keys, .. }| {
            let row = ReadinessRow::new("suspect", keys.len() as u64, runs, per);
            keys.dedup();
            keys.truncate(MOST_KEYS);
            ReadinessRow { note: Some(reason), facts: vec![fact], gap: gap.map(f64::from), keys, ..row }
        },
    ));
    rows
}

/// What is judged as one, and how much can be found in it; and whether that is little.
fn summary(habits: &Habits) -> (String, bool) {
    let (cutting, runs) = (&habits.lessons.cutting, grouped(habits.lessons.runs));
    let markers =
        cutting.markers.iter().map(|marker| habits.name(marker.into()).to_string()).collect::<Vec<_>>();
    let basis = match cutting.unit {
        Unit::Run => format!("{runs} runs"),
        Unit::Cycle => format!("{runs} cycles that end with {}", markers.join(" or ")),
        Unit::Window => format!("{runs} windows of {} events", cutting.longest),
    };
    let Some(found) = sensitivity(habits) else { return (format!("it is based on {basis}"), false) };
    let share = if found > 0.0 { percentage((found * 1e4) as u64, 10_000) } else { "none".into() };
    let trial = format!("with a step dropped, repeated or swapped, {share} of them were flagged");
    if found >= LEAST_SENSITIVITY {
        return (format!("it is based on {basis}; {trial}"), false);
    }
    let advice = "Use coarser symbols, `by`, or more history";
    (
        format!(
            "the checks have little to say, since the {basis} are too varied or too few: {trial}. {advice}"
        ),
        true,
    )
}
