//! Monitoring: each key's run is held against what was learned, and departures from it are findings.

mod accept;
mod alarms;
mod checks;
mod counting;
mod creep;
mod finding;
mod habits;
mod inspector;
mod mask;
mod norm;
mod notice;
mod pauses;
mod readiness;
mod review;
mod silence;
mod standard;
mod stored;
mod succession;
mod suspects;
mod timing;
mod timings;
mod trail;
mod walker;
mod wording;

use std::ops::Range;

use ettflow_values::shift::Shift;

pub use self::{
    accept::Acceptance,
    finding::{Cause, EndedRun, Finding, Kind, Verdict},
    inspector::MonitoredRun,
    notice::When,
    readiness::ReadinessRow,
    review::{ChangeRow, Review},
    silence::Heard,
    standard::Fitted,
    timings::TimingRow,
};
use self::{
    alarms::Alarms,
    inspector::Inspector,
    norm::Norm,
    notice::Observed,
    review::{Newcomer, Round},
    standard::Standard,
    trail::{RECENT, STRANGER},
    walker::Inspecting,
};
use crate::{
    error::Error,
    events::{Events, Slice, Time},
    keys::{Lane, Router},
    model::Ruling,
    report::Report,
    run::RunRules,
    stops::{self, WorkClock},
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
    /// A clock runs between events, so a stall is noticed though no other event has shown that time has passed.
    pub is_clocked: bool,
}

/// The norm, and the alarms that were set by it.
#[derive(Clone)]
pub struct Watch {
    norm: Norm,
    alarms: Alarms,
}

impl Transducer {
    /// `heard` has the rows that came with these events, if some never became one.
    pub fn monitor(
        &mut self,
        events: Events,
        how: Monitoring,
        heard: Option<&Heard>,
    ) -> Result<Report, Error> {
        let rules = &RunRules::new(&self.options, &self.model);
        let (mut slice, mut report) = Slice::admit(events, &self.monitoring, rules.decay, self.options.late)?;
        let earlier = |key: &str| Some(self.monitoring.get(key)?.run.group);
        let new_values = slice.group(
            &self.review.values,
            &self.model.history.values,
            earlier,
            !self.options.sheds_load,
        )?;
        let may_fail = self.monitoring.may_outgrow(&slice, self.options.max_keys);
        self.all_or_nothing(slice.len(), may_fail, |this| {
            this.is_learning = false;
            this.monitoring.add_lags(&slice.lags);
            new_values.all().iter().for_each(|value| _ = this.review.add_value(value));
            let mut watch = this.take_watch(rules);
            let mut router = Router::new(&slice, &this.options, may_fail);
            for mut rest in router.rounds() {
                while !rest.is_empty() {
                    let round = this.until_refit(&watch.norm, &slice, rest.clone());
                    rest.start = round.end;
                    this.monitor_round(&mut watch, &mut router, round, (how, heard), &mut report)?;
                    this.update_standards(&mut watch, rules);
                }
            }
            this.watch = Some(watch);
            if let Some(time) = how.until.max(heard.and_then(latest)) {
                this.advance_monitoring(time, heard, &mut report);
            }
            if how.complete {
                this.end_monitored_runs(&mut report);
            }
            Ok(report)
        })
    }

    /// The first of these events, up to one after which a new value is learned anew.
    fn until_refit(&self, norm: &Norm, slice: &Slice, events: Range<usize>) -> Range<usize> {
        if !norm.standards.iter().any(|standard| standard.is_recorded) {
            return events;
        }
        let lacks = self.review.groups.iter().zip(&norm.standards).map(|(group, standard)| {
            let lacks = group.newcomer.as_ref().map_or_else(|| Newcomer::default().lacks(), Newcomer::lacks);
            if standard.is_recorded { lacks } else { usize::MAX }
        });
        let mut lacks: Vec<_> = lacks.collect();
        let last = events.clone().find(|&position| {
            let lacks = &mut lacks[usize::from(slice.group_of(position))];
            *lacks -= 1;
            *lacks == 0
        });
        events.start..last.map_or(events.end, |last| last + 1)
    }

    fn monitor_round(
        &mut self,
        Watch { norm, alarms }: &mut Watch,
        router: &mut Router,
        round: Range<usize>,
        (how, heard): (Monitoring, Option<&Heard>),
        report: &mut Report,
    ) -> Result<(), Error> {
        let Self { model, monitoring: lane, options, review, .. } = self;
        let (rules, slice) = (&RunRules::new(options, model), router.slice);
        if router.door.is_some_and(|limit| lane.is_worth_sweeping(&rules.decay, limit)) {
            drop_ended(lane);
        }
        let inspector = || Inspector::new(norm, rules, Some(slice), heard);
        let (mut of_round, mut notes) = (inspector(), Vec::new());
        let new_walker = || Inspecting::new(inspector(), slice, how);
        for walker in router.run(lane, &norm.model, round.clone(), report, new_walker)? {
            let (its_notes, tally, observed) = walker.finish();
            tally.add_to(model, |merged| norm.oldest_transition[merged]);
            notes.push(its_notes);
            of_round.observed.absorb(observed);
        }
        report.collect(notes, slice, model);
        lane.clock.pass(slice, round.end, round.len());
        let observed = alarms.ring(lane, of_round, round.len());
        review.read(observed, Some(Round { slice, positions: round }), (norm, options), lane, report);
        if lane.len() > options.fatal_keys() {
            drop_ended(lane);
        }
        lane.check_size(options.fatal_keys())
    }

    /// Takes note of rows of which none became an event.
    pub fn hear(&mut self, heard: &Heard) -> Report {
        let mut report = Report::default();
        latest(heard).into_iter().for_each(|time| self.advance_monitoring(time, Some(heard), &mut report));
        report
    }

    pub(crate) fn advance_monitoring(&mut self, time: Time, heard: Option<&Heard>, report: &mut Report) {
        self.monitoring.clock.advance(time);
        self.inspect_silent_runs(heard, report, |lane, alarms, mut inspector| {
            let clocks = lane.clocks();
            for key in heard.into_iter().flat_map(Heard::keys) {
                lane.visit(key, |slot| inspector.hear_out(slot, &clocks));
            }
            alarms.ring(lane, inspector, 0)
        });
    }

    pub(crate) fn shift_monitoring(&mut self, shift: Shift) {
        if let Some(beyond) = WorkClock::of(&self.options).beyond(shift, self.monitoring.clock.now) {
            self.monitoring.revise(|slot| {
                let (by, run) = (beyond(slot.last_start), &mut slot.run);
                run.progress.since = run.progress.since.saturating_add(by);
                // An early alarm is only set anew.
                (run.heard, run.alarm) = (run.heard.saturating_add(beyond(run.heard)), Time::MIN);
                stops::move_on(slot, by);
            });
        }
        self.monitoring.shift(shift, Shift::silence, |run| {
            [&mut run.progress.since, &mut run.alarm, &mut run.heard]
                .into_iter()
                .for_each(|time| shift.silence(time));
            // No time across the shift is known closely, and a backlog may follow it.
            (run.trail.recent, run.trail.is_hurried) = ([STRANGER; RECENT], true);
        });
        self.review.shift(shift);
        self.watch.iter_mut().for_each(|watch| watch.alarms = Alarms::default());
    }

    pub(crate) fn end_monitored_runs(&mut self, report: &mut Report) {
        let (findings, runs) = (report.findings.len(), report.runs.len());
        self.inspect_silent_runs(None, report, |lane, alarms, mut inspector| {
            lane.revise(|slot| inspector.end_run(slot, When::by_clock(slot.last_start)));
            *alarms = Alarms::default();
            // Runs that stopped short would otherwise come in a row, as if that were a change.
            inspector.finish().sorted_by(|subject| subject.started)
        });
        report.findings[findings..].sort_by(|a, b| (a.time, &a.key).cmp(&(b.time, &b.key)));
        report.runs[runs..].sort_by(|a, b| (a.end, &a.key).cmp(&(b.end, &b.key)));
        self.review.retain_keys(&self.monitoring);
        self.review.groups.iter_mut().flat_map(|group| &mut group.newcomer).for_each(Newcomer::refit);
    }

    fn inspect_silent_runs(
        &mut self,
        heard: Option<&Heard>,
        report: &mut Report,
        inspect: impl FnOnce(&mut Lane<MonitoredRun>, &mut Alarms, Inspector) -> Observed,
    ) {
        if self.monitoring.len() > 0 {
            let rules = &RunRules::new(&self.options, &self.model);
            let mut watch = self.take_watch(rules);
            let inspector = Inspector::new(&watch.norm, rules, None, heard);
            let observed = inspect(&mut self.monitoring, &mut watch.alarms, inspector);
            self.review.read(observed, None, (&watch.norm, &self.options), &mut self.monitoring, report);
            self.watch = Some(watch);
        }
    }

    fn take_watch(&mut self, rules: &RunRules) -> Watch {
        let watch = self.watch.take();
        let mut watch = watch.unwrap_or_else(|| Watch { norm: Norm::of(self), alarms: Alarms::default() });
        self.update_standards(&mut watch, rules);
        watch
    }

    /// Gives each group a standard that is up to date.
    fn update_standards(&mut self, Watch { norm, alarms }: &mut Watch, rules: &RunRules) {
        let mut any = false;
        for (at, (value, group)) in self.review.values.all().iter().zip(&mut self.review.groups).enumerate() {
            if at >= norm.standards.len() || group.newcomer.as_ref().is_some_and(Newcomer::is_outdated) {
                group.newcomer.take_if(|_| norm.habits_of(value, &self.options).is_some());
                let standard = Standard::of(norm, &self.options, value.clone(), group.newcomer.as_ref());
                norm.standards.splice(at..norm.standards.len().min(at + 1), [standard]);
                any = true;
            }
        }
        if any {
            self.review.renew(&norm.standards, &mut self.monitoring);
            *alarms = Alarms::set_all(&mut self.monitoring, Inspector::new(norm, rules, None, None));
        }
    }

    fn with_norm<T>(&self, read: impl FnOnce(&Norm) -> T) -> T {
        match &self.watch {
            Some(watch) => read(&watch.norm),
            None => read(&Norm::of(self)),
        }
    }

    /// Shows `read` the standard of each value that was learned or met. There is one at least.
    fn with_standards<T>(&self, read: impl FnOnce(&Norm, &[Standard]) -> T) -> T {
        self.with_norm(|norm| {
            let mut values: Vec<_> =
                norm.model.history.values.all().iter().chain(self.review.values.all()).collect();
            values.sort_unstable();
            values.dedup();
            let is_known = |value: &str| {
                norm.habits_of(value, &self.options).is_some() || self.newcomer(value).is_some()
            };
            values.retain(|value| self.options.by.is_some() && is_known(value));
            if values.is_empty() {
                values.push(self.review.values.name(0));
            }
            let standard =
                |value: &_| Standard::of(norm, &self.options, Clone::clone(value), self.newcomer(value));
            read(norm, &values.into_iter().map(standard).collect::<Vec<_>>())
        })
    }

    fn newcomer(&self, value: &str) -> Option<&Newcomer> {
        self.review.groups[self.review.values.find(value)? as usize].newcomer.as_ref()
    }

    /// The changes that are muted now.
    pub fn changes(&self) -> Vec<ChangeRow> {
        match &self.watch {
            Some(watch) => {
                let mut rows = self.review.changes(&watch.norm.standards);
                rows.retain(|row| self.model.ruling(&row.value, &row.facts[0]) != Some(Ruling::Rejected));
                rows
            }
            None if self.review.has_changes() => {
                let mut copy = self.clone();
                copy.watch = Some(copy.take_watch(&RunRules::new(&self.options, &self.model)));
                copy.changes()
            }
            None => Vec::new(),
        }
    }
}

fn latest(heard: &Heard) -> Option<Time> {
    heard.values().filter_map(|times| times.last().copied()).max()
}

/// Makes room, at the price of no longer knowing that these keys' next events begin their runs.
fn drop_ended(lane: &mut Lane<MonitoredRun>) {
    lane.revise(|slot| slot.tokens.retain(|_| !slot.run.is_between_runs()));
    lane.clock.swept = (lane.clock.now, lane.clock.handled);
}
