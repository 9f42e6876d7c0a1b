//! A detector's sequences and findings as alerts, each with the path that led to it.

use ettflow_ett::{self as ett, Fact, Finding, Heard, Kind, Outcome, Transducer};
use ettflow_store::latest::checkpoint::{self as stored, Stop};
use ettflow_values::{shift::Shift, time::iso};
use hashbrown::HashSet;
use serde_json::json;

use super::{
    alarms::{Alarms, Arrival, Cause, Sign},
    outputs::{Alert, Outputs},
    trails::Trails,
};
use crate::{
    detector::{Handled, Presenter},
    spec::{Json, Object},
};

pub struct Alerting {
    presenter: Presenter,
    pub trails: Trails,
    pub alarms: Alarms,
}

/// What an alarm knows a change by. A time that is back to normal lies on either side, so the side is left out.
pub fn name_of(change: &Fact) -> String {
    let mut words = change.words();
    if words[0] == "early" {
        words[0] = "late".into();
    }
    json!(words).to_string()
}

impl Alerting {
    pub fn new(presenter: Presenter, trails: stored::Trails, alarms: Alarms) -> Self {
        Self { presenter, trails: Trails::restore(trails), alarms }
    }

    pub fn shift(&mut self, shift: Shift) {
        self.trails.shift(shift);
        self.alarms.shift(shift);
    }

    /// Alerts on what a call found, and shows the alarms which keys have moved. `heard` has rows that steps dropped.
    pub fn take(
        &mut self,
        handled: &Handled,
        (heard, model): (Option<&Heard>, &Transducer),
        is_detecting: bool,
        outputs: &mut Outputs,
    ) {
        let Handled { events, report } = handled;
        let mut times = events.starts.values().to_vec();
        report.retimed.iter().for_each(|&(row, time)| times[row as usize] = time);
        let numbers = self.follow(handled, &times);
        if is_detecting {
            self.sequences(handled, &numbers, outputs);
        }
        let mut signs = self.signs(handled, &times, heard, model).into_iter().peekable();
        let table = (!report.findings.is_empty()).then(|| self.presenter.findings(&report.findings));
        for (at, finding) in report.findings.iter().enumerate() {
            while let Some((time, key, sign)) = signs.next_if(|&(time, ..)| time <= finding.time) {
                self.alarms.hear(self.shown(key), time, sign, outputs);
            }
            self.finding(
                finding,
                || table.as_ref().map(|table| table.json_row(at)).unwrap_or_default(),
                &numbers,
                outputs,
            );
        }
        signs.for_each(|(time, key, sign)| self.alarms.hear(self.shown(key), time, sign, outputs));
    }

    fn shown<'a>(&self, key: &'a str) -> Option<&'a str> {
        self.presenter.has_keys.then_some(key)
    }

    /// Adds the events to the trails, and gives each one's number there.
    fn follow(&mut self, Handled { events, report }: &Handled, times: &[i64]) -> Vec<Option<u64>> {
        self.trails.make_room(report.outcomes.len());
        let number = |(row, outcome): (usize, &Outcome)| {
            let (key, symbol) =
                events.key(row).zip(events.symbols.get(row)).filter(|_| *outcome != Outcome::Skipped)?;
            Some(self.trails.push(key, symbol, times[row]))
        };
        report.outcomes.iter().enumerate().map(number).collect()
    }

    /// The signs of life of the keys that have stopped, before these events or among them. They are in order.
    fn signs<'a>(
        &self,
        Handled { events, report }: &'a Handled,
        times: &[i64],
        heard: Option<&'a Heard>,
        model: &Transducer,
    ) -> Vec<(i64, &'a str, Sign<'a>)> {
        if !self.alarms.has_stops() && report.findings.is_empty() {
            return Vec::new();
        }
        let found =
            report.findings.iter().filter(|finding| matches!(finding.kind, Kind::Stalled | Kind::Silent));
        let found: HashSet<&str> = found.map(|finding| &*finding.key).collect();
        let matters = |key: &&str| found.contains(key) || self.alarms.has_stopped(key);
        let mut signs = Vec::new();
        for (row, &time) in times.iter().enumerate() {
            let Some(key) = events.key(row).filter(matters) else { continue };
            let sign = match events.symbols.get(row) {
                _ if events.is_paused(row) => Sign::Paused,
                Some(symbol) if model.has_symbol(symbol) => Sign::Symbol(symbol),
                Some(symbol) => Sign::Stranger(symbol),
                None => Sign::Heard,
            };
            signs.push((time, key, sign));
        }
        let heard = heard.into_iter().flatten().filter(|(key, _)| matters(&key.as_str()));
        signs.extend(
            heard.flat_map(|(key, times)| times.iter().map(|&time| (time, key.as_str(), Sign::Heard))),
        );
        signs.sort_by_key(|&(time, key, _)| (time, key));
        signs
    }

    fn sequences(
        &mut self,
        Handled { events, report }: &Handled,
        numbers: &[Option<u64>],
        outputs: &mut Outputs,
    ) {
        for found in &report.alerts {
            let (row, output, time) = (found.row as usize, &*found.output, found.time);
            let (key, symbol) = (
                events.key(row).and_then(|key| self.shown(key)),
                events.symbols.get(row).unwrap_or_default(),
            );
            if self.alarms.admits(Arrival { key, output, time, cools: (key, Some(output)) }, outputs) {
                let path = self.path(numbers[row], found.started, i64::MAX);
                let stops: Vec<_> = path.iter().filter_map(|stop| stop["symbol"].as_str()).collect();
                let message = format!(
                    "{output}, after {}",
                    if stops.is_empty() { symbol.to_owned() } else { stops.join(" → ") }
                );
                let message = &key.map_or(message.clone(), |key| format!("{key}: {message}"));
                let data = json!({"symbol": symbol, "started": iso(found.started), "path": path});
                self.alarms.alert(
                    Alert { kind: "sequence", key, time, output, message, data },
                    Cause::Passing,
                    outputs,
                );
            }
        }
    }

    /// A finding that no event caused has the path up to its key's latest.
    fn finding(
        &mut self,
        finding: &Finding,
        columns: impl Fn() -> Object,
        numbers: &[Option<u64>],
        outputs: &mut Outputs,
    ) {
        let (Finding { time, kind, message, row, .. }, key) = (finding, self.shown(&finding.key));
        let (time, output) = (*time, kind.name());
        let cause = self.cause_of(finding);
        // What a change mutes would go unsaid, and a stop is found only once. So neither waits for a cool-down.
        match cause {
            _ if *kind == Kind::Changed => {}
            // The key's next event may still be on its way.
            Cause::Stop(_) if outputs.is_ahead => return,
            Cause::Stop(ref stop) if !self.alarms.adds_to_stop(key, stop) => {
                self.alarms.begin_cooldown(key, time)
            }
            _ if self.alarms.admits(Arrival { key, output, time, cools: (key, None) }, outputs) => {}
            _ => return,
        }
        let last = row.map_or_else(|| self.trails.latest(&finding.key), |row| *numbers.get(row as usize)?);
        let mut data = columns();
        data.retain(|name, _| !["key", "time", "kind", "message", "row"].contains(&name.as_str()));
        data.insert("path".into(), self.path(last, i64::MIN, time).into());
        self.alarms.alert(
            Alert { kind: "anomaly", key, time, output, message, data: data.into() },
            cause,
            outputs,
        );
    }

    fn cause_of(&self, finding: &Finding) -> Cause {
        let stop = |stuck_at: Option<&str>| {
            let (is_silent, waited) = (stuck_at.is_none(), finding.gap.unwrap_or(0));
            let (stuck_at, is_device) = (stuck_at.map(String::from), finding.is_of_device || is_silent);
            let longest_wait = finding.longest_wait.max(waited);
            Cause::Stop(Stop {
                stuck_at,
                is_silent,
                waited,
                longest_wait,
                is_device,
                steps_since: 0,
                is_dismissed: false,
            })
        };
        match finding.cause() {
            Some(ett::Cause::Stall(state)) => stop(Some(state)),
            Some(ett::Cause::Silence) => stop(None),
            Some(ett::Cause::Change(fact)) if finding.is_over => Cause::ChangeOver(name_of(fact)),
            // A line that starts again looks like a step that has come to take far longer. If it has, it is recalled.
            Some(ett::Cause::Change(fact)) if fact.is_delay() && self.alarms.has_stopped(&finding.key) => {
                Cause::Passing
            }
            Some(ett::Cause::Change(fact)) => Cause::Change(name_of(fact)),
            None => Cause::Passing,
        }
    }

    pub fn path(&self, last: Option<u64>, since: i64, until: i64) -> Vec<Json> {
        let stops = last.map(|last| self.trails.path(last, since, until)).unwrap_or_default();
        stops
            .iter()
            .map(|stop| json!({"symbol": stop.symbol, "time": iso(stop.time), "count": stop.count}))
            .collect()
    }
}
