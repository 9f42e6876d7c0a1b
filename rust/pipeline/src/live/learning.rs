//! When a detector's `learn_for` is over.

use ettflow_store::latest::checkpoint as stored;
use ettflow_values::shift::Shift;

#[derive(Clone, Copy)]
pub struct Learning {
    /// `learn_for`, if it is set.
    span: Option<i64>,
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
        stored::Learning { since, first_heard, reached, is_over }: stored::Learning,
    ) -> Self {
        Self { span, since, first_heard, reached, is_over }
    }

    pub fn store(self) -> stored::Learning {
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
        Some(self.since?.saturating_add(self.span?)).filter(|_| !self.is_over)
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
