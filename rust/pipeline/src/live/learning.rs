//! When a detector's `learn_for` is over.

use std::sync::Arc;

use ettflow_ett::Transducer;
use ettflow_store::latest::checkpoint as stored;
use ettflow_values::{shift::Shift, time::Calendar};

/// It goes on until this part of its span was working time, or a weekend would leave it with nothing.
const LEAST_WORKED: i64 = 8;

#[derive(Clone)]
pub struct Learning {
    /// `learn_for`, if it is set.
    span: Option<i64>,
    hours: Option<Arc<Calendar>>,
    /// The time of its first event.
    since: Option<i64>,
    /// When the first event of a live device's clock arrived.
    first_heard: Option<i64>,
    reached: Option<i64>,
    pub is_over: bool,
}

impl Learning {
    pub fn new(
        span: Option<i64>,
        model: &Transducer,
        stored::Learning { since, first_heard, reached, is_over }: stored::Learning,
    ) -> Self {
        Self { span, hours: model.working_hours(), since, first_heard, reached, is_over }
    }

    pub fn store(&self) -> stored::Learning {
        stored::Learning {
            since: self.since,
            first_heard: self.first_heard,
            reached: self.reached,
            is_over: self.is_over,
        }
    }

    pub fn is_under_way(&self) -> bool {
        self.span.is_some() && !self.is_over
    }

    pub fn until(&self) -> Option<i64> {
        let (since, span) = self.since.zip(self.span).filter(|_| !self.is_over)?;
        let worked = self.hours.as_ref().map_or(since, |hours| hours.due(since, 0, span / LEAST_WORKED, 0));
        Some(since.saturating_add(span).max(worked))
    }

    pub fn hear(&mut self, now: i64) {
        self.first_heard.get_or_insert(now);
    }

    pub fn follow_clock(&mut self, step: i64) {
        self.first_heard = self.first_heard.map(|heard| heard.saturating_add(step));
    }

    /// Time in which nothing could be learned does not count.
    pub fn shift(&mut self, shift: Shift) {
        [&mut self.since, &mut self.reached].into_iter().flatten().for_each(|time| shift.silence(time));
    }

    /// It begins again with the next event.
    pub fn restart(&mut self) {
        (self.since, self.reached) = (None, None);
    }

    pub fn begin(&mut self, time: i64) {
        self.since.get_or_insert(time);
    }

    /// Whether learning is due to end by this time. If live time leaps over much of `learn_for`, the first
    /// times were stale, and it counts from their arrival.
    pub fn ends_by(&mut self, time: i64) -> bool {
        if let (Some(span), Some(since), Some(first_heard)) = (self.span, self.since, self.first_heard) {
            let reached = self.reached.map_or(since, |reached| reached.max(since));
            if time.abs_diff(reached) > span as u64 / 2 {
                self.since = Some(since.max(first_heard));
            }
            self.reached = Some(reached.max(time));
        }
        self.until().is_some_and(|until| time >= until)
    }
}
