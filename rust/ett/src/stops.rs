//! Planned stops. Outside working hours, and while a key is paused, the clock that times it stands still.
//!
//! A key's times stay real until its next event. They are then moved on by what did not count, so that all
//! which follows may simply subtract them.

use std::sync::Arc;

use ettflow_values::{
    shift::{Cause, Shift},
    time::{Calendar, SECOND},
};

use crate::{
    events::{Event, Time},
    keys::Slot,
    options::Options,
    token::Tokens,
};

/// A machine may do afresh the step that a stop interrupted, so this much of its wait before is not counted.
pub const GRACE: Time = 15 * 60 * SECOND;

/// The gap in a sample of a step that lay within a stop. It adds up as no time, and its sign tells it apart.
pub const UNTIMED: f32 = -0.0;

pub fn is_timed(gap: f32) -> bool {
    gap.is_sign_positive()
}

#[derive(Clone)]
pub struct WorkClock {
    /// False where times are row numbers.
    pub is_timed: bool,
    hours: Option<Arc<Calendar>>,
}

/// The clock of one key.
#[derive(Clone, Copy)]
pub struct KeyClock<'a> {
    hours: Option<&'a Calendar>,
    /// The start of its latest event. No stop is left in the time before.
    settled: Time,
    is_paused: bool,
    grace: Time,
}

impl WorkClock {
    pub fn of(options: &Options) -> Self {
        Self { is_timed: options.timed, hours: options.hours.clone() }
    }

    #[inline]
    pub fn for_key<R>(&self, slot: &Slot<R>, is_paused: bool, grace: Time) -> KeyClock<'_> {
        KeyClock { hours: self.hours.as_deref(), settled: slot.last_start, is_paused, grace }
    }

    /// Whether a stop lies between a key's latest event and this one, or begins with it.
    #[inline]
    pub fn interrupts<R>(&self, slot: &Slot<R>, is_paused: bool, event: &Event) -> bool {
        let stood_still = |hours: &Arc<Calendar>| {
            !slot.tokens.is_empty()
                && hours.waited(slot.last_start, 0, event.start, 0)
                    < event.start.saturating_sub(slot.last_start)
        };
        is_paused || event.is_paused || self.hours.as_ref().is_some_and(stood_still)
    }

    /// An outage from `now` on moves every time by its length, though only its working time should count for
    /// nobody. This gives how much further than that a time must move.
    pub fn beyond(&self, shift: Shift, now: Time) -> Option<impl Fn(Time) -> Time> {
        let hours = self.hours.as_ref().filter(|_| shift.cause != Cause::Stepped && now > Time::MIN)?;
        let lost = hours.waited(now, 0, now.saturating_add(shift.by), 0);
        Some(move |time: Time| {
            let moved = if lost > 0 { hours.due(time, 0, lost - 1, 0).saturating_add(1) } else { time };
            moved.saturating_sub(time).saturating_sub(shift.by)
        })
    }
}

impl KeyClock<'_> {
    /// How much of the time between the two counts.
    #[inline]
    pub fn waited(self, from: Time, to: Time) -> Time {
        let real = from.max(self.settled);
        match self.hours {
            _ if to <= real || to == Time::MAX => to.saturating_sub(from),
            _ if self.is_paused => real.saturating_sub(from),
            Some(hours) => hours.waited(real, real.saturating_sub(from), to, self.grace),
            None => to.saturating_sub(from),
        }
    }

    /// The last moment at which a wait is within its limit. The greatest limit means never.
    #[inline]
    pub fn due(self, from: Time, limit: Time) -> Time {
        let (real, plain) = (from.max(self.settled), from.saturating_add(limit));
        match self.hours {
            _ if limit == Time::MAX || self.is_paused => Time::MAX,
            Some(hours) if plain >= real => hours.due(real, real - from, limit, self.grace),
            _ => plain,
        }
    }

    /// Takes the stops out of a key's times, up to `now`.
    pub fn settle(self, tokens: &mut Tokens, others: [&mut Time; 2], now: Time) {
        let times = tokens.iter_mut().map(|token| &mut token.ended).chain(others);
        times
            .filter(|time| **time < now)
            .for_each(|time| *time = now.saturating_sub(self.waited(*time, now)));
    }
}

/// Moves the times that a key's waits are measured from.
pub fn move_on<R>(slot: &mut Slot<R>, by: Time) {
    let times = slot.tokens.iter_mut().map(|token| &mut token.ended).chain([&mut slot.last_start]);
    times.for_each(|time| *time = time.saturating_add(by));
}
