//! Alarms: what is wrong now. The first alert of a key and an output raises one, and it counts the rest.
//!
//! They go by event time alone. Who has acknowledged or silenced one, and who was told, is the ledger's concern.

mod board;
mod policy;

use ettflow_store::latest::checkpoint::{self as stored, Alarm, Stop};
use ettflow_values::{
    shift::Shift,
    time::SECOND,
    wording::{duration, grouped},
};
use serde_json::json;

use self::board::{Board, MOST_ALARMS, subject, subject_of};
use self::policy::STOPS;
pub use self::policy::{Policy, Severities};
use super::{
    cooldown::Cooldown,
    outputs::{Alert, Outputs},
};
use crate::spec::Json;

/// A key that is back may have begun anywhere in its cycle, which it takes this many steps to show.
const STEPS_OF_A_RETURN: u8 = 3;

/// What an alert says of its cause.
pub enum Cause {
    Passing,
    /// The key has stopped.
    Stop(Stop),
    /// A change, known by its first fact, has begun or goes on.
    Change(String),
    ChangeOver(String),
}

/// A sign of life.
#[derive(Clone, Copy)]
pub enum Sign<'a> {
    /// A row that a step has dropped.
    Heard,
    Symbol(&'a str),
    /// A symbol that the model lacks, such as an error. It shows no more than that the key talks.
    Stranger(&'a str),
    Paused,
}

/// An alert that has yet to pass the cool-down.
pub struct Arrival<'a> {
    pub key: Option<&'a str>,
    pub output: &'a str,
    pub time: i64,
    /// The key and the output that it shares a cool-down with.
    pub cools: (Option<&'a str>, Option<&'a str>),
}

pub struct Alarms {
    source: String,
    pub policy: Policy,
    cooldown: Cooldown,
    board: Board,
    reached: i64,
}

impl Alarms {
    pub fn new(source: &str, policy: Policy, earlier: stored::Alarms) -> Self {
        let (cooldown, reached) = (Cooldown::new(policy.cooldown.nanos, earlier.alerted), earlier.reached);
        let mut this = Self { source: source.to_owned(), policy, cooldown, board: Board::default(), reached };
        for alarm in earlier.alarms {
            // The configuration may say otherwise of what clears it by now.
            let ends_at =
                this.end_of(&alarm, reached).map(|end| alarm.ends_at.map_or(end, |known| known.min(end)));
            this.board.put(Alarm { ends_at, ..alarm });
        }
        this
    }

    pub fn store(&self) -> stored::Alarms {
        stored::Alarms {
            alerted: self.cooldown.store(),
            alarms: self.board.all().cloned().collect(),
            reached: self.reached,
        }
    }

    pub fn has_stops(&self) -> bool {
        !self.board.stopped.is_empty()
    }

    /// As the ledger takes them.
    pub fn active(&self) -> impl Iterator<Item = Json> {
        let active = self.board.all().filter(|alarm| !is_back(alarm));
        active.map(|alarm| self.record("repeated", alarm, alarm.latest))
    }

    pub fn shift(&mut self, shift: Shift) {
        self.cooldown.shift(shift);
        shift.silence(&mut self.reached);
        for mut alarm in self.board.take_all() {
            alarm.ends_at.iter_mut().for_each(|time| shift.silence(time));
            [&mut alarm.since, &mut alarm.latest].into_iter().for_each(|time| shift.record(time));
            self.board.put(alarm);
        }
    }

    pub fn advance(&mut self, time: i64, outputs: &mut Outputs) {
        self.reached = self.reached.max(time);
        while let Some(alarm) = self.board.take_ended(time) {
            let why = format!("no new alert for {}", duration(self.policy.clear_after.nanos as f64));
            self.clear(&alarm, alarm.ends_at.unwrap_or(time), &why, outputs);
        }
    }

    /// Whether the cool-down lets an alert through. One that it holds back still clears an alarm, or keeps one up.
    pub fn admits(&mut self, Arrival { key, output, time, cools }: Arrival, outputs: &mut Outputs) -> bool {
        let is_admitted = self.cooldown.admits(cools.0, cools.1, time);
        self.advance(time, outputs);
        for cleared in self.policy.cleared(output) {
            if let Some(alarm) = self.board.take(&subject(key, &cleared, false)) {
                self.clear(&alarm, time, &format!("{output} came"), outputs);
            }
            // Or it could come back unseen.
            self.cooldown.end(cools.0, &cleared);
        }
        if !is_admitted {
            outputs.count(&["alerts_suppressed", &self.source], 1);
            if let Some(alarm) = self.board.take(&subject(key, output, false)) {
                self.board.put(Alarm { ends_at: self.end_of(&alarm, time).max(alarm.ends_at), ..alarm });
            }
        }
        is_admitted
    }

    /// Comes before the alert of a stop. Says whether the key had stopped already, which it has now in this way too.
    pub fn adds_to_stop(&mut self, key: Option<&str>, new: &Stop) -> bool {
        let Some(mut alarm) =
            self.board.take(&subject(key, "", true)).filter(|alarm| !is_back(alarm) || is_dismissed(alarm))
        else {
            return false;
        };
        if let Some(stop) = alarm.stop.as_mut().filter(|stop| !stop.is_dismissed) {
            (stop.stuck_at, stop.is_silent) =
                (new.stuck_at.clone().or(stop.stuck_at.take()), stop.is_silent || new.is_silent);
        }
        self.board.put(alarm);
        true
    }

    pub fn begin_cooldown(&mut self, key: Option<&str>, time: i64) {
        self.cooldown.admits(key, None, time);
    }

    pub fn alert(&mut self, alert: Alert, cause: Cause, outputs: &mut Outputs) {
        let Alert { key, output, time, message, .. } = alert;
        let is_stop = matches!(cause, Cause::Stop(_));
        self.advance(time, outputs);
        let number = outputs.alert(&self.source, self.policy.severity(output, is_stop), &alert);
        if !self.policy.cleared(output).is_empty() && !self.policy.cleared_by.contains_key(output) {
            return;
        }
        // Whatever else is found of a key that has stopped, or has only just come back, follows from that.
        let may_follow = alert.kind == "anomaly" && matches!(cause, Cause::Passing);
        let earlier = may_follow.then(|| self.board.take(&subject(key, "", true))).flatten();
        let earlier = earlier.or_else(|| self.board.take(&subject(key, output, is_stop)));
        if earlier.is_none() && matches!(cause, Cause::ChangeOver(_)) {
            return;
        }
        let mut event = if earlier.is_some() { "repeated" } else { "raised" };
        let mut alarm = earlier.unwrap_or_else(|| Alarm {
            key: key.map(String::from),
            output: output.to_owned(),
            since: time,
            message: message.to_owned(),
            ..Alarm::default()
        });
        (alarm.latest, alarm.count) = (time.max(alarm.since), alarm.count + 1);
        let mut is_over = false;
        match cause {
            Cause::Passing => {}
            Cause::Stop(stop) => _ = alarm.stop.get_or_insert(stop),
            Cause::Change(fact) if alarm.changes.contains(&fact) => {}
            Cause::Change(fact) => {
                // The alarm may have stood for weeks, and this is news.
                event = if alarm.count > 1 { "renewed" } else { event };
                alarm.message = message.to_owned();
                alarm.changes.push(fact);
            }
            Cause::ChangeOver(fact) => {
                alarm.changes.retain(|other| *other != fact);
                is_over = alarm.changes.is_empty();
            }
        }
        if event == "raised" {
            outputs.count(&["alarms", &self.source], 1);
            // A machine that jams and keeps talking is odd first. Nobody should be told that this has cleared.
            let stopped_at = alarm.stop.as_ref().map(|stop| time.saturating_sub(stop.waited));
            for passing in
                stopped_at.map(|at| self.board.take_passing(key.unwrap_or_default(), at)).unwrap_or_default()
            {
                let mut record = self.record("superseded", &passing, time.max(passing.since));
                record["why"] = format!("it is now {output}").into();
                outputs.alarms.push(record.to_string());
            }
            if let Some(surplus) = self.board.take_surplus() {
                let why = format!(
                    "no longer followed, as {} has over {} alarms",
                    self.source,
                    grouped(MOST_ALARMS)
                );
                self.clear(&surplus, time, &why, outputs);
            }
        }
        let mut record = self.record(event, &alarm, time);
        record["alert"] = number.into();
        outputs.alarms.push(record.to_string());
        if is_over {
            self.clear(&alarm, time, "the change is over", outputs);
        } else {
            self.board.put(Alarm { ends_at: self.end_of(&alarm, alarm.latest), ..alarm });
        }
    }

    /// Whether its signs of life matter.
    pub fn has_stopped(&self, key: &str) -> bool {
        self.board.stopped.contains(key)
    }

    pub fn hear(&mut self, key: Option<&str>, time: i64, sign: Sign, outputs: &mut Outputs) {
        self.advance(time, outputs);
        let Some(mut alarm) = self.board.take(&subject(key, "", true)) else { return };
        let (was_back, since) = (is_back(&alarm), alarm.since);
        let Some(stop) = &mut alarm.stop else { return self.board.put(alarm) };
        let began = since.saturating_sub(stop.waited);
        let was_dismissed = std::mem::take(&mut stop.is_dismissed);
        stop.is_silent = false;
        stop.stuck_at.take_if(|stuck| match sign {
            Sign::Heard | Sign::Stranger(_) => false,
            Sign::Symbol(symbol) => symbol != stuck,
            Sign::Paused => true,
        });
        stop.steps_since += u8::from(was_back && !was_dismissed && !matches!(sign, Sign::Heard));
        if stop.steps_since >= STEPS_OF_A_RETURN {
            return;
        }
        if !was_back && is_back(&alarm) {
            let after = duration(time.saturating_sub(began).max(0) as f64);
            let why = match sign {
                Sign::Heard => format!("heard again, after {after}"),
                Sign::Symbol(symbol) | Sign::Stranger(symbol) => format!("back at {symbol}, after {after}"),
                Sign::Paused => format!("in a planned stop, after {after}"),
            };
            outputs.alarms.push(self.cleared(&alarm, time, &why));
        }
        let ends_at = alarm.ends_at.or(self.end_of(&alarm, time));
        self.board.put(Alarm { ends_at, ..alarm });
    }

    /// Clears an alarm by hand. If its key has stopped, nothing more is raised of that.
    pub fn dismiss(&mut self, key: Option<&str>, output: &str, outputs: &mut Outputs) {
        let is_stop = STOPS.contains(&output) && self.has_stopped(key.unwrap_or_default());
        let Some(mut alarm) = self.board.take(&subject(key, output, is_stop)) else { return };
        self.clear(&alarm, self.reached, "cleared by hand", outputs);
        if let Some(stop) = &mut alarm.stop {
            (stop.stuck_at, stop.is_silent, stop.is_dismissed) = (None, false, true);
            self.board.put(alarm);
        }
    }

    /// Clears the alarms that `is_over` holds for, which may first take a cause away from each.
    pub fn review(&mut self, why: &str, outputs: &mut Outputs, mut is_over: impl FnMut(&mut Alarm) -> bool) {
        for mut alarm in self.board.take_all() {
            let was_back = is_back(&alarm);
            if was_back || !(is_over(&mut alarm) || is_back(&alarm)) {
                self.board.put(alarm);
            } else {
                outputs.alarms.push(self.cleared(&alarm, self.reached, why));
            }
        }
    }

    /// When an alarm ends if nothing follows on `time`. None while its cause is known to stand.
    fn end_of(&self, alarm: &Alarm, time: i64) -> Option<i64> {
        let stands = match alarm.stop {
            Some(_) => !is_back(alarm) || is_dismissed(alarm),
            None => !alarm.changes.is_empty() || self.policy.cleared_by.contains_key(&alarm.output),
        };
        (!stands).then(|| time.saturating_add(self.policy.clear_after.nanos))
    }

    fn clear(&self, alarm: &Alarm, time: i64, why: &str, outputs: &mut Outputs) {
        outputs.alarms.extend((!is_back(alarm)).then(|| self.cleared(alarm, time, why)));
    }

    fn cleared(&self, alarm: &Alarm, time: i64, why: &str) -> String {
        let mut record = self.record("cleared", alarm, time.max(alarm.since));
        record["why"] = why.into();
        record.to_string()
    }

    fn record(&self, event: &str, alarm: &Alarm, time: i64) -> Json {
        let (Alarm { output, since, latest, count, message, stop, .. }, (key, subject)) =
            (alarm, subject_of(alarm));
        json!({
            "event": event, "time": time, "source": self.source, "key": key, "subject": subject, "output": output,
            "severity": self.policy.severity(output, stop.is_some()),
            "since": since, "latest": latest, "count": count, "message": message, "alert": null,
            "waited": stop.as_ref().map(|stop| stop.waited as f64 / SECOND as f64),
            "longest_wait": stop.as_ref().map(|stop| stop.longest_wait as f64 / SECOND as f64),
            "is_device": stop.as_ref().is_some_and(|stop| stop.is_device),
        })
    }
}

/// It has been cleared, and is only kept to count what its key's return leads to.
fn is_back(alarm: &Alarm) -> bool {
    alarm.stop.as_ref().is_some_and(|stop| stop.stuck_at.is_none() && !stop.is_silent)
}

fn is_dismissed(alarm: &Alarm) -> bool {
    alarm.stop.as_ref().is_some_and(|stop| stop.is_dismissed)
}
