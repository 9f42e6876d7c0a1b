//! A matcher's runs as they are saved. Its indexes and timers are rebuilt from them.

use serde::{Deserialize, Serialize};

use super::{Capture, Clock, Matcher, Operands, Pattern, Run, moves::Mover};
use crate::{
    error::{Error, ensure_stored},
    value::Value,
};

#[derive(Default, Serialize, Deserialize)]
pub struct StoredMatcher {
    /// What the cells of the runs hold, so that a later planner is free to order them otherwise.
    captures: Vec<Capture>,
    pub runs: Vec<StoredRun>,
}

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
    cells: Vec<Value>,
    /// For each operand up to and including those of `step`, the events taken if it is counted.
    counts: Vec<u64>,
    /// The deadline and serial number of each pending absence with `for`.
    timers: Vec<(i64, u64)>,
}

impl Matcher {
    pub fn store(&self, pattern: &Pattern) -> StoredMatcher {
        let store = |(id, run): (_, &Run)| {
            let Run { key, step, is_replaced, pending, open, owed, begun, arrived, .. } = *run;
            let first_event = run.first_operand.map(|operand| (operand, run.started));
            let (at, wait) = (&pattern.steps[usize::from(step)], |operand| self.runs.wait(id, operand));
            let cells = self.runs.cells(id).to_vec();
            let counts = (0..=at.operands.last()).map(|operand| wait(operand).count).collect();
            let timers =
                (pending & at.timed).iter().map(wait).map(|wait| (wait.deadline, wait.serial)).collect();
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
                cells,
                counts,
                timers,
            }
        };
        StoredMatcher { captures: pattern.captures.clone(), runs: self.runs.waiting().map(store).collect() }
    }

    pub fn restore(
        pattern: &Pattern,
        mut clock: Clock,
        keys: usize,
        stored: StoredMatcher,
    ) -> Result<Self, Error> {
        ensure_stored(stored.captures == pattern.captures, "its partial matches are of another query")?;
        let mut matcher = Matcher::new(pattern);
        matcher.add_seats(pattern, keys);
        for mut stored in stored.runs {
            ensure_stored(stored.fits(pattern, clock, keys), "a partial match does not fit its query")?;
            let StoredRun {
                key, step, is_replaced, pending, open, owed, begun, arrived, first_event, ..
            } = stored;
            let (first_operand, started) = first_event.unzip();
            let (started, listed) = (started.unwrap_or_default(), Operands::NONE);
            let run = Run {
                key,
                step,
                is_replaced,
                pending,
                open,
                listed,
                owed,
                begun,
                arrived,
                first_operand,
                started,
            };
            let id = matcher.runs.add(run);
            matcher.partial += usize::from(begun > 0);
            matcher.runs.cells_mut(id).swap_with_slice(&mut stored.cells);
            matcher.runs.items += matcher.runs.items_of(id);
            for (operand, count) in stored.counts.into_iter().enumerate() {
                matcher.runs.wait_mut(id, operand).count = count;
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
        let mut serials = self.timers.iter().map(|&(_, serial)| serial).chain([self.begun, self.arrived]);
        (self.key as usize) < keys
            && !self.pending.is_empty()
            && (self.pending - step.operands).is_empty()
            && (self.open - pattern.before(self.step.into())).is_empty()
            && self
                .first_event
                .is_none_or(|(operand, _)| usize::from(operand) < self.counts.len() && self.begun > 0)
            && self.cells.len() == pattern.captures.len()
            && self.counts.len() == step.operands.last() + 1
            && self.timers.len() == (self.pending & step.timed).iter().count()
            && serials.all(|serial| serial <= clock.serial)
    }
}
