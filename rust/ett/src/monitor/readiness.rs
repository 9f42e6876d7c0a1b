//! Whether enough has been learned: each check's false alarms, estimated by leaving each case out.

use super::timing::{LEAST_GAPS, Timing, Trial};
use crate::{
    model::{Model, State, Transition},
    transducer::Transducer,
};

/// A check that can be silenced is silent above its rate of false alarms here. A run has many events.
const HIGHEST_FOR_RUNS: f64 = 0.01;
const HIGHEST_FOR_EVENTS: f64 = 0.005;
/// With fewer ended runs than this, their symbol sets are not judged.
const LEAST_RUNS: u64 = 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub name: &'static str,
    /// `None` where nothing was learned to estimate it from.
    pub false_alarm_rate: Option<f64>,
    /// What the rate is a share of: "event" or "run".
    pub per: &'static str,
    /// Why it is silent, if it is.
    pub silent: Option<String>,
}

impl Check {
    fn new(name: &'static str, flagged: u64, cases: u64, per: &'static str) -> Self {
        let false_alarm_rate = (cases > 0).then(|| (flagged as f64 / cases as f64).min(1.0));
        Self { name, false_alarm_rate, per, silent: None }
    }

    fn silent_if(mut self, condition: bool, reason: impl Into<String>) -> Self {
        if condition {
            self.silent.get_or_insert(reason.into());
        }
        self
    }

    fn silent_above(self, highest: f64) -> Self {
        let rate = self.false_alarm_rate.unwrap_or(0.0);
        let reason = format!("it would flag about {:.1}% of normal {}s", 100.0 * rate, self.per);
        self.silent_if(rate > highest, reason)
    }

    pub fn is_active(&self) -> bool {
        self.silent.is_none()
    }
}

/// The checks that do not depend on a call's arguments.
#[derive(Clone)]
pub struct Evidence {
    pub slow: Check,
    pub stalled: Check,
    pub ending: Check,
    pub symbol_set: Check,
    pub ended_runs: u64,
}

impl Evidence {
    pub fn of(model: &Model, timing: &Timing, timed: bool) -> Self {
        let timing_check = |name, trial: Trial, subject| {
            Check::new(name, trial.flagged, trial.gaps, "event")
                .silent_if(!timed, "the detector has no time column")
                .silent_if(trial.gaps == 0, format!("no {subject} has been timed {LEAST_GAPS} times"))
                .silent_above(HIGHEST_FOR_EVENTS)
        };
        let no_ends = "no learned run has ended: learn with complete=True, final symbols or a decay";
        let ended_runs = model.states.iter().map(State::ends).sum();
        let lone_endings = model.states.iter().filter(|state| state.ends() == 1).count() as u64;
        let sets = &model.symbol_sets;
        let (runs, lone_sets) =
            (sets.runs.values().sum(), sets.runs.values().filter(|&&runs| runs == 1).count() as u64);
        Self {
            slow: timing_check("slow", timing.slow_trial, "step"),
            stalled: timing_check("stalled", timing.stall_trial, "state that runs always leave"),
            ending: Check::new("ending", lone_endings, ended_runs, "run").silent_if(ended_runs == 0, no_ends),
            symbol_set: Check::new("symbol_set", lone_sets, runs, "run")
                .silent_if(sets.given_up, "the runs' sets of symbols are too varied to keep")
                .silent_if(runs == 0, no_ends)
                .silent_if(runs < LEAST_RUNS, format!("fewer than {LEAST_RUNS} learned runs have ended"))
                .silent_above(HIGHEST_FOR_RUNS),
            ended_runs,
        }
    }
}

impl Transducer {
    pub fn readiness(&self, rare_below: u64) -> Vec<Check> {
        self.with_norm(|norm| {
            let steps_on = |chosen: &dyn Fn(&Transition) -> bool| -> u64 {
                norm.model
                    .transitions
                    .iter()
                    .filter(|transition| chosen(transition))
                    .map(|transition| transition.count)
                    .sum()
            };
            let steps = steps_on(&|_| true);
            let lone = steps_on(&|transition| transition.count == 1 && !transition.accepted);
            let rare =
                steps_on(&|transition| (2..=rare_below).contains(&transition.count) && !transition.accepted);
            let Evidence { slow, stalled, ending, symbol_set, .. } = norm.evidence.clone();
            vec![
                Check::new("unexpected", lone, steps, "event"),
                Check::new("rare", rare, steps, "event").silent_if(rare_below == 0, "rare_below is 0"),
                slow,
                stalled,
                ending,
                symbol_set,
            ]
        })
    }
}
