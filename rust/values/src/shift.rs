//! A leap of the time at hand that is not time passing, and what moves along with it.

/// Why time leaps. Each moves all that the one before it does, and more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// Nobody was listening, though the events around the gap know how long it was.
    Unheard,
    /// Nobody was listening, and what came meanwhile has no time of its own. So time stood still.
    Paused,
    /// The clock was set.
    Stepped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shift {
    /// In nanoseconds. Only a step goes back.
    pub by: i64,
    pub cause: Cause,
}

impl Shift {
    /// Moves a time from which a silence is measured, or at which one is long enough.
    pub fn silence(self, time: &mut i64) {
        // The two ends stand for never.
        if !matches!(*time, i64::MIN | i64::MAX) {
            *time = time.saturating_add(self.by);
        }
    }

    /// Moves a time that bounds how far apart events may be.
    pub fn span(self, time: &mut i64) {
        if self.cause >= Cause::Paused {
            self.silence(time);
        }
    }

    /// Moves a time that only says when something happened.
    pub fn record(self, time: &mut i64) {
        if self.cause == Cause::Stepped {
            self.silence(time);
        }
    }
}
