//! The alarms of one source, in the order in which they would go.

use std::collections::{BTreeMap, BTreeSet};

use ettflow_store::latest::checkpoint::Alarm;

use hashbrown::HashSet;

/// Past so many, one makes room for each new one.
pub const MOST_ALARMS: usize = 10_000;

/// A key and an output. The empty key stands for none, and the empty output for a stop, however it was found.
pub type Subject = (String, String);

pub fn subject(key: Option<&str>, output: &str, is_stop: bool) -> Subject {
    (key.unwrap_or_default().to_owned(), if is_stop { "" } else { output }.to_owned())
}

pub fn subject_of(alarm: &Alarm) -> Subject {
    subject(alarm.key.as_deref(), &alarm.output, alarm.stop.is_some())
}

#[derive(Default)]
pub struct Board {
    alarms: BTreeMap<Subject, Alarm>,
    /// By when they end.
    timed: BTreeSet<(i64, Subject)>,
    /// The others, by when they began.
    standing: BTreeSet<(i64, Subject)>,
    /// The keys of those that tell of a stop.
    pub stopped: HashSet<String>,
}

impl Board {
    pub fn all(&self) -> impl Iterator<Item = &Alarm> {
        self.alarms.values()
    }

    pub fn put(&mut self, alarm: Alarm) {
        let subject = subject_of(&alarm);
        self.stopped.extend(alarm.stop.is_some().then(|| subject.0.clone()));
        match alarm.ends_at {
            Some(time) => self.timed.insert((time, subject.clone())),
            None => self.standing.insert((alarm.since, subject.clone())),
        };
        self.alarms.insert(subject, alarm);
    }

    pub fn take(&mut self, subject: &Subject) -> Option<Alarm> {
        let (subject, alarm) = self.alarms.remove_entry(subject)?;
        if alarm.stop.is_some() {
            self.stopped.remove(&subject.0);
        }
        match alarm.ends_at {
            Some(time) => self.timed.remove(&(time, subject)),
            None => self.standing.remove(&(alarm.since, subject)),
        };
        Some(alarm)
    }

    /// One that has ended by this time.
    pub fn take_ended(&mut self, time: i64) -> Option<Alarm> {
        let (_, subject) = self.timed.first().filter(|(end, _)| *end <= time)?.clone();
        self.take(&subject)
    }

    /// If it is full, the oldest of the commoner sort. So a flood of either sort leaves half the room to the other.
    pub fn take_surplus(&mut self) -> Option<Alarm> {
        let commoner = if self.timed.len() >= self.standing.len() { &self.timed } else { &self.standing };
        let (_, subject) = commoner.first().filter(|_| self.alarms.len() >= MOST_ALARMS)?.clone();
        self.take(&subject)
    }

    /// Those of a key that will pass by themselves, and began at this time or later.
    pub fn take_passing(&mut self, key: &str, since: i64) -> Vec<Alarm> {
        let own = self.alarms.range((key.to_owned(), String::new())..).take_while(|((its, _), _)| its == key);
        let passing =
            own.filter(|(_, alarm)| alarm.ends_at.is_some() && alarm.stop.is_none() && alarm.since >= since);
        let subjects: Vec<_> = passing.map(|(subject, _)| subject.clone()).collect();
        subjects.iter().filter_map(|subject| self.take(subject)).collect()
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Alarm> + use<> {
        std::mem::take(self).alarms.into_values()
    }
}
