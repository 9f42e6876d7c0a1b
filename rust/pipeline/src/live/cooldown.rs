//! Holds back alerts that follow too soon on one about the same subject.

use std::collections::VecDeque;

use ettflow_store::latest::checkpoint as stored;
use ettflow_values::shift::Shift;
use hashbrown::HashMap;

/// A key, and unless it is of a finding, its output.
pub type Subject = (Option<String>, Option<String>);

pub struct Cooldown {
    span: i64,
    alerted_at: HashMap<Subject, i64>,
    /// The same, oldest first, and some that a later alert has replaced.
    alerted: VecDeque<(Subject, i64)>,
}

impl Cooldown {
    pub fn new(span: i64, alerted: Vec<stored::Alerted>) -> Self {
        let alerted: VecDeque<_> =
            alerted.into_iter().map(|stored::Alerted { key, output, time }| ((key, output), time)).collect();
        Self { span, alerted_at: alerted.iter().cloned().collect(), alerted }
    }

    pub fn store(&self) -> Vec<stored::Alerted> {
        let current =
            self.alerted.iter().filter(|(subject, time)| self.alerted_at.get(subject) == Some(time));
        current.cloned().map(|((key, output), time)| stored::Alerted { key, output, time }).collect()
    }

    pub fn shift(&mut self, shift: Shift) {
        let times = self.alerted.iter_mut().map(|(_, time)| time).chain(self.alerted_at.values_mut());
        times.for_each(|time| shift.span(time));
    }

    /// Whether the cool-down since the last alert on this subject is over. If so, the next begins.
    pub fn admits(&mut self, key: Option<&str>, output: Option<&str>, time: i64) -> bool {
        if self.span == 0 {
            return true;
        }
        let subject = (key.map(String::from), output.map(String::from));
        let is_over = |then: i64| time.saturating_sub(then) >= self.span;
        if self.alerted_at.get(&subject).is_some_and(|&then| !is_over(then)) {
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

    pub fn end(&mut self, key: Option<&str>, output: &str) {
        self.alerted_at.remove(&(key.map(String::from), Some(output.to_owned())));
    }
}
