//! A matcher's runs as they are saved. Its indexes and timers are rebuilt from them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Bound, Clock, Matcher, Operands, Pattern, Run, moves::Mover};
use crate::{
    error::{Error, ensure_stored},
    value::{FIRST_FIELD, Row},
};

/// See [`Run`] for the meaning of each field.
#[derive(Serialize, Deserialize)]
pub struct StoredRun {
    pub key: u32,
    step: u8,
    is_replaced: bool,
    pending: Operands,
    open: Operands,
    owed: u64,
    begun: u64,
    arrived: u64,
    first_event: Option<(u8, i64)>,
    /// For each operand, how many events it took, and those that are kept.
    bound: Vec<(u64, Vec<Arc<Row>>)>,
    /// The deadline and serial number of each pending absence with `for`.
    timers: Vec<(i64, u64)>,
}

impl Matcher {
    pub fn store(&self, pattern: &Pattern) -> Vec<StoredRun> {
        let store = |(id, run): (_, &Run)| {
            let Run { key, step, is_replaced, pending, open, owed, begun, arrived, first_event, .. } = *run;
            let bound =
                self.runs.bound(id).iter().map(|bound| (bound.count, bound.events.to_vec())).collect();
            let timed = pending & pattern.steps[usize::from(step)].timed;
            let timers = timed.iter().map(|operand| self.runs.wait(id, operand));
            let timers = timers.map(|wait| (wait.deadline, wait.serial)).collect();
            StoredRun {
                key,
                step,
                is_replaced,
                pending,
                open,
                owed,
                begun,
                arrived,
                first_event,
                bound,
                timers,
            }
        };
        self.runs.waiting().map(store).collect()
    }

    pub fn restore(
        pattern: &Pattern,
        mut clock: Clock,
        keys: usize,
        runs: Vec<StoredRun>,
    ) -> Result<Self, Error> {
        let mut matcher = Matcher::new(pattern);
        matcher.add_seats(pattern, keys);
        for stored in runs {
            ensure_stored(stored.fits(pattern, clock, keys), "a partial match does not fit its query")?;
            let StoredRun {
                key, step, is_replaced, pending, open, owed, begun, arrived, first_event, ..
            } = stored;
            let listed = Operands::NONE;
            let run =
                Run { key, step, is_replaced, pending, open, listed, owed, begun, arrived, first_event };
            let id = matcher.runs.add(run);
            matcher.partial += usize::from(begun > 0);
            for (bound, (count, events)) in matcher.runs.bound_mut(id).iter_mut().zip(stored.bound) {
                *bound = Bound { events: events.into(), count };
            }
            let timed = pending & pattern.steps[usize::from(step)].timed;
            for (operand, timer) in timed.iter().zip(stored.timers) {
                let wait = matcher.runs.wait_mut(id, operand);
                (wait.deadline, wait.serial) = timer;
            }
            let mut mover = Mover::new(&mut matcher, pattern, &mut clock);
            timed.iter().for_each(|operand| mover.schedule_silence(id, operand));
            mover.start_expiry(id);
            mover.settle(id);
        }
        Ok(matcher)
    }
}

impl StoredRun {
    /// Whether it is more than the empty run that a new key would get.
    pub fn is_under_way(&self) -> bool {
        self.begun > 0 || !self.timers.is_empty()
    }

    fn fits(&self, pattern: &Pattern, clock: Clock, keys: usize) -> bool {
        let Some(step) = pattern.steps.get(usize::from(self.step)) else { return false };
        let holds_events = self.bound.iter().zip(&pattern.operands).all(|((count, events), operand)| {
            (events.len() as u64..=operand.max).contains(count)
                && events.iter().all(|event| event.len() == FIRST_FIELD + operand.width)
        });
        let mut serials = self.timers.iter().map(|&(_, serial)| serial).chain([self.begun, self.arrived]);
        (self.key as usize) < keys
            && !self.pending.is_empty()
            && (self.pending - step.operands).is_empty()
            && (self.open - pattern.before(self.step.into())).is_empty()
            && self
                .first_event
                .is_none_or(|(operand, _)| usize::from(operand) < pattern.operands.len() && self.begun > 0)
            && self.timers.len() == (self.pending & step.timed).iter().count()
            && serials.all(|serial| serial <= clock.serial)
            && self.bound.len() == pattern.operands.len()
            && holds_events
    }
}
