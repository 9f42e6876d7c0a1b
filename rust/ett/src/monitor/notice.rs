//! What workers see, each of its own keys. The review then reads it all in order, and decides what to report.

use super::{
    alarms::Alarm,
    creep::Creep,
    finding::{EndedRun, Finding},
    habits::Doubt,
    mask::Mask,
};
use crate::{
    events::Time,
    groups::Group,
    keys::Key,
    model::{Edge, Name},
};

/// Its order does not depend on the workers, or on how the events were sliced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct When {
    pub time: Time,
    /// Among those of one time.
    pub order: u64,
    /// That of the event, if one caused it.
    pub row: Option<u32>,
}

impl When {
    pub fn of_event(time: Time, sequence: u64, row: u32) -> Self {
        Self { time, order: 2 * sequence + 1, row: Some(row) }
    }

    /// Between the event of this number and the one before it.
    #[inline]
    pub fn before_event(time: Time, sequence: u64) -> Self {
        Self { time, order: sequence.saturating_mul(2), row: None }
    }

    /// The number of the event that caused it.
    pub fn sequence(self) -> Option<u64> {
        self.row.map(|_| self.order / 2)
    }

    /// After all events of this time.
    pub fn by_clock(time: Time) -> Self {
        Self::before_event(time, u64::MAX)
    }
}

/// Whom a notice is about, and how far that key had come.
pub struct Subject {
    pub when: When,
    pub key: Key,
    pub group: Group,
    /// When its run began.
    pub started: Time,
    /// The number of its latest event, in the lane and in its run.
    pub sequence: u64,
    pub events: u64,
    /// The runs or cycles that it has had before.
    pub runs: u32,
}

pub enum Notice {
    /// A finding of the model's graph, or of the clock.
    Found(Box<Finding>),
    /// The stall that was found before has lasted far longer.
    StillStalled(Box<Finding>),
    Mistimed(Box<Finding>, Beat),
    Odd(Vec<Doubt>, Box<Place>),
    /// The time of a step has moved, for this key at least: the evidence, and the latest time.
    Moved(Creep, Beat),
    /// An event of a value of `by` that is being learned. It may begin an excerpt.
    Lesson {
        symbol: Name,
        gap: f32,
        opening: Option<Edge>,
    },
    /// The key goes on, but what it did so far is judged no further.
    Break,
    End(EndedRun),
}

/// Where a run was when something was odd.
pub struct Place {
    pub symbol: Name,
    pub after: Option<Name>,
    pub state: Option<u32>,
    /// At the end of a run.
    pub seen: Mask,
}

/// The time of a tight step.
#[derive(Clone, Copy)]
pub struct Beat {
    pub pace: u16,
    pub lateness: f32,
    /// Something odd came in that time, such as a new step.
    pub is_disturbed: bool,
}

/// The little that the review needs of every event.
#[derive(Clone, Copy)]
pub struct Mark {
    pub position: u32,
    pub beat: Option<Beat>,
    /// Its symbol, if that is new to its run.
    pub first: Option<u8>,
    pub begins: bool,
    pub ends_cycle: bool,
}

#[derive(Default)]
pub struct Observed {
    pub notices: Vec<(Subject, Notice)>,
    /// By worker.
    pub marks: Vec<Vec<Mark>>,
    pub alarms: Vec<Alarm>,
}

impl Observed {
    pub fn absorb(&mut self, mut other: Self) {
        self.notices.append(&mut other.notices);
        self.marks.append(&mut other.marks);
        self.alarms.append(&mut other.alarms);
    }

    /// Puts the notices in order, and those that tie by key. Within a key they stay as they are.
    pub fn sorted_by<T: Ord>(mut self, rank: impl Fn(&Subject) -> T) -> Self {
        self.notices.sort_by(|(a, _), (b, _)| {
            rank(a).cmp(&rank(b)).then_with(|| a.key.with_text(|a| b.key.with_text(|b| a.cmp(b))))
        });
        self
    }
}
