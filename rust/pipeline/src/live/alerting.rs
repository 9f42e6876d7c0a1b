//! A detector's sequences and findings as alerts, each with the path that led to it.

use std::collections::VecDeque;

use ettflow_ett::{Finding, Kind, Outcome};
use ettflow_store::latest::checkpoint as stored;
use ettflow_values::{shift::Shift, time::iso};
use hashbrown::HashMap;
use serde_json::json;

use super::{
    outputs::{Alert, Outputs},
    trails::Trails,
};
use crate::{
    detector::{Handled, Presenter},
    spec::Json,
};

/// A key, and for a sequence its output.
type Subject = (Option<String>, Option<String>);

pub struct Alerting {
    source: String,
    presenter: Presenter,
    pub trails: Trails,
    cooldown: i64,
    alerted_at: HashMap<Subject, i64>,
    /// The same, oldest first, and some that a later alert has replaced.
    alerted: VecDeque<(Subject, i64)>,
}

impl Alerting {
    pub fn new(
        source: &str,
        presenter: Presenter,
        cooldown: i64,
        trails: stored::Trails,
        alerted: Vec<stored::Alerted>,
    ) -> Self {
        let alerted: VecDeque<_> =
            alerted.into_iter().map(|stored::Alerted { key, output, time }| ((key, output), time)).collect();
        let (source, alerted_at) = (source.to_owned(), alerted.iter().cloned().collect());
        Self { source, presenter, trails: Trails::restore(trails), cooldown, alerted_at, alerted }
    }

    pub fn store_alerted(&self) -> Vec<stored::Alerted> {
        self.alerted
            .iter()
            .cloned()
            .map(|((key, output), time)| stored::Alerted { key, output, time })
            .collect()
    }

    pub fn shift(&mut self, shift: Shift) {
        self.trails.shift(shift);
        let times = self.alerted.iter_mut().map(|(_, time)| time).chain(self.alerted_at.values_mut());
        times.for_each(|time| shift.span(time));
    }

    /// Adds the events to the trails, and gives each one's number there.
    pub fn follow(&mut self, Handled { events, report }: &Handled) -> Vec<Option<u64>> {
        let retimed: HashMap<u32, i64> = report.retimed.iter().copied().collect();
        self.trails.make_room(report.outcomes.len());
        let number = |(row, outcome): (usize, &Outcome)| {
            let time = retimed.get(&(row as u32)).copied().unwrap_or(events.starts.values()[row]);
            let (key, symbol) =
                events.key(row).zip(events.symbols.get(row)).filter(|_| *outcome != Outcome::Skipped)?;
            Some(self.trails.push(key, symbol, time))
        };
        report.outcomes.iter().enumerate().map(number).collect()
    }

    pub fn sequences(
        &mut self,
        Handled { events, report }: &Handled,
        numbers: &[Option<u64>],
        outputs: &mut Outputs,
    ) {
        for found in &report.alerts {
            let (row, output) = (found.row as usize, &*found.output);
            let (key, symbol) = (
                events.key(row).filter(|_| self.presenter.has_keys),
                events.symbols.get(row).unwrap_or_default(),
            );
            if self.is_due(key, Some(output), found.time, outputs) {
                let path = self.path(numbers[row], found.started, i64::MAX);
                let stops: Vec<_> = path.iter().filter_map(|stop| stop["symbol"].as_str()).collect();
                let message = format!(
                    "{output}, after {}",
                    if stops.is_empty() { symbol.to_owned() } else { stops.join(" → ") }
                );
                let message = &key.map_or(message.clone(), |key| format!("{key}: {message}"));
                let data = json!({"symbol": symbol, "started": iso(found.started), "path": path});
                outputs.alert(Alert {
                    source: &self.source,
                    kind: "sequence",
                    key,
                    time: found.time,
                    output,
                    message,
                    data,
                });
            }
        }
    }

    /// A finding that no event caused has the path up to its key's latest.
    pub fn findings(&mut self, findings: &[Finding], numbers: &[Option<u64>], outputs: &mut Outputs) {
        let Some(table) = (!findings.is_empty()).then(|| self.presenter.findings(findings)) else { return };
        for (at, Finding { key, time, kind, message, row, .. }) in findings.iter().enumerate() {
            let shown = Some(&**key).filter(|_| self.presenter.has_keys);
            // What a change mutes would otherwise go unsaid.
            if *kind == Kind::Changed || self.is_due(shown, None, *time, outputs) {
                let last = row.map_or_else(|| self.trails.latest(key), |row| *numbers.get(row as usize)?);
                let mut data = table.json_row(at);
                data.retain(|name, _| !["key", "time", "kind", "message", "row"].contains(&name.as_str()));
                data.insert("path".into(), self.path(last, i64::MIN, *time).into());
                let (source, output, data) = (&self.source, kind.name(), data.into());
                outputs.alert(Alert {
                    source,
                    kind: "anomaly",
                    key: shown,
                    time: *time,
                    output,
                    message,
                    data,
                });
            }
        }
    }

    pub fn path(&self, last: Option<u64>, since: i64, until: i64) -> Vec<Json> {
        let stops = last.map(|last| self.trails.path(last, since, until)).unwrap_or_default();
        stops
            .iter()
            .map(|stop| json!({"symbol": stop.symbol, "time": iso(stop.time), "count": stop.count}))
            .collect()
    }

    /// Whether the cool-down since the last alert on this subject is over.
    fn is_due(&mut self, key: Option<&str>, output: Option<&str>, time: i64, outputs: &mut Outputs) -> bool {
        if self.cooldown == 0 {
            return true;
        }
        let (subject, is_over) = ((key.map(String::from), output.map(String::from)), |then: i64| {
            time.saturating_sub(then) >= self.cooldown
        });
        if self.alerted_at.get(&subject).is_some_and(|&then| !is_over(then)) {
            outputs.count(&["alerts_suppressed", &self.source], 1);
            return false;
        }
        while let Some((old, then)) = self.alerted.pop_front_if(|(_, then)| is_over(*then)) {
            if self.alerted_at.get(&old) == Some(&then) {
                self.alerted_at.remove(&old);
            }
        }
        self.alerted_at.insert(subject.clone(), time);
        self.alerted.push_back((subject, time));
        true
    }
}
