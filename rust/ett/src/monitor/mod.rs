//! Monitoring: each key's run is held against what was learned, and departures from it are findings.

mod accept;
mod alarms;
mod finding;
mod inspector;
mod norm;
mod readiness;
mod timing;
mod walker;

use ettflow_values::shift::Shift;

pub use self::{
    accept::Acceptance,
    finding::{EndedRun, Finding, Kind, Verdict},
    inspector::MonitoredRun,
    readiness::Check,
};
use self::{alarms::Alarms, inspector::Inspector, norm::Norm, walker::Inspecting};
use crate::{
    error::Error,
    events::{Events, Slice, Time},
    keys::{Lane, Router},
    report::Report,
    run::RunRules,
    transducer::Transducer,
};

#[derive(Clone, Copy, Debug, Default)]
pub struct Monitoring {
    /// Every run ends with these events.
    pub complete: bool,
    /// A key's first event begins its run, rather than joining one in mid-cycle.
    pub from_start: bool,
    pub rare_below: u64,
    /// How far time has come, where rows that never became events show that it is past the last one.
    pub until: Option<Time>,
}

/// The norm, and the alarms that were set by it.
#[derive(Clone)]
pub struct Watch {
    norm: Norm,
    alarms: Alarms,
}

impl Transducer {
    pub fn monitor(&mut self, events: Events, how: Monitoring) -> Result<Report, Error> {
        let rules = &RunRules::new(&self.options, &self.model);
        let (slice, mut report) = Slice::admit(events, &self.monitoring, rules.decay, self.options.late)?;
        let may_fail = self.monitoring.may_outgrow(&slice, self.options.max_keys);
        self.all_or_nothing(slice.len(), may_fail, |this| {
            this.is_learning = false;
            this.monitoring.add_lags(&slice.lags);
            let mut watch = this.take_watch(rules);
            let Watch { norm, alarms } = &mut watch;
            let Self { model, monitoring: lane, options, .. } = this;
            let mut router = Router::new(&slice, options, may_fail);
            let inspector = || Inspector::new(norm, rules, Some(&slice));
            for round in router.rounds() {
                if router.door.is_some_and(|limit| lane.is_worth_sweeping(&rules.decay, limit)) {
                    drop_ended(lane);
                }
                let new_walker = || Inspecting::new(inspector(), &slice, how);
                let mut of_round = inspector();
                let mut notes = Vec::new();
                for walker in router.run(lane, &norm.model, round.clone(), &mut report, new_walker)? {
                    let (its_notes, tally, observed) = walker.finish();
                    tally.add_to(model, |merged| norm.oldest_transition[merged]);
                    notes.push(its_notes);
                    of_round.observed.absorb(observed);
                }
                report.collect(notes, &slice, model);
                lane.clock.pass(&slice, round.end, round.len());
                alarms.ring(lane, of_round, round.len(), &mut report);
                if lane.len() > options.fatal_keys() {
                    drop_ended(lane);
                }
                lane.check_size(options.fatal_keys())?;
            }
            this.watch = Some(watch);
            if let Some(time) = how.until {
                this.advance_monitoring(time, &mut report);
            }
            if how.complete {
                this.end_monitored_runs(&mut report);
            }
            Ok(report)
        })
    }

    pub(crate) fn advance_monitoring(&mut self, time: Time, report: &mut Report) {
        self.monitoring.clock.advance(time);
        self.inspect_silent_runs(|lane, alarms, inspector| alarms.ring(lane, inspector, 0, report));
    }

    pub(crate) fn shift_monitoring(&mut self, shift: Shift) {
        self.monitoring.shift(shift, Shift::silence, |run| {
            [&mut run.progress.since, &mut run.alarm].into_iter().for_each(|time| shift.silence(time))
        });
        self.watch.iter_mut().for_each(|watch| watch.alarms = Alarms::default());
    }

    pub(crate) fn end_monitored_runs(&mut self, report: &mut Report) {
        self.inspect_silent_runs(|lane, alarms, mut inspector| {
            lane.revise(|slot| inspector.end_run(slot, slot.last_start, None));
            inspector.observed.add_to(report);
            *alarms = Alarms::default();
        });
    }

    fn inspect_silent_runs(&mut self, inspect: impl FnOnce(&mut Lane<MonitoredRun>, &mut Alarms, Inspector)) {
        if self.monitoring.len() > 0 {
            let rules = &RunRules::new(&self.options, &self.model);
            let mut watch = self.take_watch(rules);
            inspect(&mut self.monitoring, &mut watch.alarms, Inspector::new(&watch.norm, rules, None));
            self.watch = Some(watch);
        }
    }

    fn take_watch(&mut self, rules: &RunRules) -> Watch {
        self.watch.take().unwrap_or_else(|| {
            let norm = Norm::of(self);
            let alarms = Alarms::set_all(&mut self.monitoring, Inspector::new(&norm, rules, None));
            Watch { norm, alarms }
        })
    }

    fn with_norm<T>(&self, read: impl FnOnce(&Norm) -> T) -> T {
        match &self.watch {
            Some(watch) => read(&watch.norm),
            None => read(&Norm::of(self)),
        }
    }
}

/// Makes room, at the price of no longer knowing that these keys' next events begin their runs.
fn drop_ended(lane: &mut Lane<MonitoredRun>) {
    lane.revise(|slot| slot.tokens.retain(|_| !slot.run.is_between_runs()));
    lane.clock.swept = (lane.clock.now, lane.clock.handled);
}
