//! Monitoring: each key's run is held against what was learned, and departures from it are findings.

mod accept;
mod finding;
mod inspector;
mod norm;
mod readiness;
mod timing;
mod walker;

use std::{cmp::Reverse, collections::BinaryHeap};

pub use self::{
    accept::Acceptance,
    finding::{EndedRun, Finding, Kind, Verdict},
    inspector::MonitoredRun,
    readiness::Check,
};
use self::{
    inspector::{Inspector, Observed},
    norm::Norm,
    walker::Inspecting,
};
use crate::{
    error::Error,
    events::{Events, Slice, Time},
    keys::{Key, Lane, Router},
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
}

/// The norm, and the alarms that were set by it.
#[derive(Clone)]
pub struct Watch {
    norm: Norm,
    alarms: Alarms,
}

/// When to look at each key again if it stays silent. An alarm may be early, and is then set anew;
/// one whose time is not its run's `alarm` is stale.
#[derive(Clone, Default)]
struct Alarms(BinaryHeap<Reverse<(Time, Key)>>);

impl Alarms {
    fn set_all(lane: &mut Lane<MonitoredRun>, mut inspector: Inspector) -> Self {
        lane.revise(|slot| {
            slot.run.alarm = Time::MAX;
            inspector.set_alarm(slot);
        });
        Self(inspector.observed.alarms.into_iter().map(Reverse).collect())
    }

    /// Notices the stalls and decays that are due by the lane's clock, and reports them with `observed`.
    fn ring(
        &mut self,
        lane: &mut Lane<MonitoredRun>,
        mut inspector: Inspector,
        mut observed: Observed,
        report: &mut Report,
    ) {
        let clock = lane.clock;
        self.0.extend(observed.alarms.drain(..).map(Reverse));
        inspector.observed = observed;
        while self.0.peek().is_some_and(|Reverse((time, _))| *time < clock.now) {
            let Some(Reverse((time, key))) = self.0.pop() else { break };
            lane.visit(&key.text(), |slot| {
                if slot.run.alarm == time {
                    slot.run.alarm = Time::MAX;
                    inspector.look_at(slot, &clock);
                }
            });
        }
        // Counting events sets no alarm, but it does bound the number of keys.
        if clock.handled > inspector.rules.decay.stream_events {
            lane.revise(|slot| inspector.look_at(slot, &clock));
        }
        self.0.extend(inspector.observed.alarms.drain(..).map(Reverse));
        let (norm, rules) = (inspector.norm, inspector.rules);
        inspector.observed.add_to(report);
        if self.0.len() > 2 * lane.len() + 1024 {
            *self = Self::set_all(lane, Inspector::new(norm, rules, None));
        }
    }
}

impl Transducer {
    pub fn monitor(&mut self, events: Events, how: Monitoring) -> Result<Report, Error> {
        let rules = &RunRules::new(&self.options, &self.model);
        let (slice, mut report) = Slice::admit(events, &self.monitoring, rules.decay, self.options.late)?;
        let may_fail = self.monitoring.len() + slice.len() > self.options.max_keys;
        self.all_or_nothing(may_fail, |this| {
            this.is_learning = false;
            let mut watch = this.take_watch(rules);
            let Watch { norm, alarms } = &mut watch;
            let Self { model, monitoring: lane, options, .. } = this;
            let mut router = Router::new(&slice, options.threads);
            let inspector = || Inspector::new(norm, rules, Some(&slice));
            for round in router.rounds() {
                let new_walker = || Inspecting::new(inspector(), &slice, how);
                let mut observed = Observed::default();
                let mut notes = Vec::new();
                for walker in router.run(lane, &norm.model, round.clone(), new_walker) {
                    let (its_notes, tally, its_observed) = walker.finish();
                    tally.add_to(model, |merged| norm.oldest_transition[merged]);
                    notes.push(its_notes);
                    observed.absorb(its_observed);
                }
                report.collect(notes, &slice, model);
                lane.clock.pass(&slice, round.end, round.len());
                alarms.ring(lane, inspector(), observed, &mut report);
                lane.check_size(options.max_keys)?;
            }
            this.watch = Some(watch);
            if how.complete {
                this.end_monitored_runs(&mut report);
            }
            Ok(report)
        })
    }

    pub(crate) fn advance_monitoring(&mut self, time: Time) -> Report {
        let mut report = Report::default();
        self.monitoring.clock.advance(time);
        self.inspect_silent_runs(|lane, alarms, inspector| {
            alarms.ring(lane, inspector, Observed::default(), &mut report)
        });
        report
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
