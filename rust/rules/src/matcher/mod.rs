//! Matches one pattern or sequence, for all the keys of its partition.
//!
//! An event is handled in two passes: first every filter is tried, then the runs that it hit are moved.
//! So a run moves by one step at most, and a run that the event starts does not see it.

mod captures;
mod index;
mod moves;
mod pattern;
mod runs;
mod stored;
mod timers;

use std::{cmp::Reverse, ops::Range};

use ettflow_values::shift::Shift;

use crate::{
    expr::{Context, Place},
    value::{Row, Value},
};
pub use captures::{Capture, Pick};
use index::Index;
use moves::Mover;
pub use pattern::{Equality, Operand, Operands, Pattern, PatternStep, Repeat};
use runs::{Run, RunId, Runs};
use timers::Timers;
pub use timers::{Clock, Timer};

#[derive(Debug, Clone)]
pub struct Matcher {
    runs: Runs,
    /// A pattern's waiting runs, for each operand.
    indexes: Vec<Index>,
    /// A sequence's waiting runs: at most one for each key and step.
    seats: Vec<Option<RunId>>,
    timers: Timers,
    /// The number of runs that have begun.
    partial: usize,
    /// Runs that have passed the last step, until [`Matcher::drain_matches`].
    complete: Vec<RunId>,
    /// The runs that had begun when this was last empty, with their `begun`, oldest last.
    by_age: Vec<(u64, RunId)>,
    /// Empty between events, and kept only for their memory.
    hits: Vec<Hit>,
    unseated: Vec<RunId>,
}

/// An operand of a run that accepts the event at hand.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Hit {
    /// Later steps move first, so that runs stay in their order when one event moves several.
    step: Reverse<u8>,
    arrived: u64,
    run: RunId,
    operand: u8,
}

impl Matcher {
    pub fn new(pattern: &Pattern) -> Self {
        Self {
            runs: Runs::new(pattern),
            indexes: pattern.operands.iter().map(Index::new).collect(),
            seats: Vec::new(),
            timers: Timers::default(),
            partial: 0,
            complete: Vec::new(),
            by_age: Vec::new(),
            hits: Vec::new(),
            unseated: Vec::new(),
        }
    }

    pub fn partial_matches(&self) -> usize {
        self.partial
    }

    /// The values in the lists that counts have collected.
    pub fn collected(&self) -> usize {
        self.runs.items
    }

    /// The bytes of the long texts that its runs hold.
    pub fn long_text(&self) -> usize {
        self.runs.long_text
    }

    pub fn size(&self) -> usize {
        self.runs.size() + self.seats.len()
    }

    /// Starts the first run of a key. Keys are opened in order, from 0.
    pub fn open(&mut self, pattern: &Pattern, clock: &mut Clock, key: u32) {
        self.add_seats(pattern, key as usize + 1);
        if !pattern.begins_at_each_event {
            Mover::new(self, pattern, clock).start_empty(key);
        }
    }

    fn add_seats(&mut self, pattern: &Pattern, keys: usize) {
        if pattern.is_sequence {
            self.seats.resize(keys * pattern.steps.len(), None);
        }
    }

    #[inline]
    pub fn handle(
        &mut self,
        pattern: &Pattern,
        clock: &mut Clock,
        stream: usize,
        keys: Range<u32>,
        event: &Row,
    ) {
        let Some(&(_, of_stream)) = pattern.streams.iter().find(|(read, _)| *read == stream) else { return };
        if pattern.is_sequence {
            keys.for_each(|key| self.handle_in_sequence(pattern, clock, of_stream, key, event));
        } else {
            self.handle_in_pattern(pattern, clock, of_stream, keys, event);
        }
    }

    fn handle_in_pattern(
        &mut self,
        pattern: &Pattern,
        clock: &mut Clock,
        of_stream: Operands,
        keys: Range<u32>,
        event: &Row,
    ) {
        let opening =
            if pattern.begins_at_each_event { of_stream & pattern.steps[0].operands } else { Operands::NONE };
        // No run is listed under an opening operand, unless that is a count which goes on collecting.
        if opening != of_stream || pattern.operands[0].max > 1 {
            self.advance_waiting(pattern, clock, of_stream, keys.clone(), event);
        }
        if !opening.is_empty() {
            keys.for_each(|key| Mover::new(self, pattern, clock).begin_with(key, opening, event));
        }
    }

    fn advance_waiting(
        &mut self,
        pattern: &Pattern,
        clock: &mut Clock,
        operands: Operands,
        keys: Range<u32>,
        event: &Row,
    ) {
        let mut hits = std::mem::take(&mut self.hits);
        for number in operands.iter() {
            let operand = &pattern.operands[number];
            if !operand.accepts_event(&Context::of(event)) {
                continue;
            }
            for key in keys.clone() {
                for &id in self.indexes[number].candidates(operand, key, event) {
                    let context = Context::of(event).with(Place::Run, self.runs.cells(id));
                    if operand.accepts_for_run(&context)
                        && let run = &self.runs[id]
                        && run.key == key
                    {
                        hits.push(Hit {
                            step: Reverse(run.step),
                            arrived: run.arrived,
                            run: id,
                            operand: number as u8,
                        });
                    }
                }
            }
        }
        if hits.len() > 1 {
            hits.sort_unstable();
        }
        let mut mover = Mover::new(self, pattern, clock);
        for of_run in hits.chunk_by(|a, b| a.run == b.run) {
            mover.take(of_run[0].run, of_run.iter().map(|hit| usize::from(hit.operand)).collect(), event);
        }
        hits.clear();
        self.hits = hits;
    }

    fn handle_in_sequence(
        &mut self,
        pattern: &Pattern,
        clock: &mut Clock,
        of_stream: Operands,
        key: u32,
        event: &Row,
    ) {
        let steps = pattern.steps.len();
        let seats = &mut self.seats[key as usize * steps..][..steps];
        let mut unseated = std::mem::take(&mut self.unseated);
        unseated.extend(seats.iter_mut().rev().filter_map(Option::take));
        let mut mover = Mover::new(self, pattern, clock);
        let mut for_new_run = of_stream;
        for id in unseated.drain(..) {
            let hits = mover.hits(id, of_stream, event);
            let at = usize::from(mover.run(id).step);
            let step = &pattern.steps[at];
            if !hits.is_empty() {
                // Behind counts that can be empty, a new run would wait at this same step, and be the later one.
                // So it can begin only with those counts.
                let shares_step = at > 0 && pattern.steps[..at].iter().all(|step| step.is_optional);
                if shares_step && !(hits & step.operands).is_empty() {
                    for_new_run = for_new_run - step.operands;
                }
                mover.take(id, hits, event);
            } else if !(step.absent & of_stream).is_empty() || at == 0 && !step.timed.is_empty() {
                mover.settle(id);
            } else {
                mover.discard(id);
            }
        }
        if pattern.begins_at_each_event {
            mover.begin_with(key, for_new_run, event);
        }
        self.unseated = unseated;
    }

    pub fn shift(&mut self, pattern: &Pattern, shift: Shift) {
        self.runs.shift(pattern, shift);
        self.timers.shift(shift);
    }

    /// No timer is due before this.
    #[inline]
    pub fn earliest_timer(&self) -> i64 {
        self.timers.earliest()
    }

    pub fn first_timer_due(&mut self, time: i64) -> Option<Timer> {
        self.timers.first_due(time, &self.runs)
    }

    /// Fires the timer that [`Matcher::first_timer_due`] gave, and sets the clock to its time.
    pub fn fire(&mut self, pattern: &Pattern, clock: &mut Clock) {
        let Some(timer) = self.timers.pop() else { return };
        clock.now = clock.now.max(if timer.is_absence { timer.due } else { timer.due - 1 });
        let mut mover = Mover::new(self, pattern, clock);
        mover.unseat(timer.run);
        if timer.is_absence {
            mover.end_silence(timer.run, timer.operand.into());
        } else {
            mover.kill(timer.run);
        }
    }

    /// Kills the partial match that began first, if there is any.
    pub fn drop_oldest(&mut self, pattern: &Pattern, clock: &mut Clock) {
        while self.partial > 0 {
            match self.by_age.pop() {
                Some((begun, id)) if self.runs[id].begun == begun => {
                    let mut mover = Mover::new(self, pattern, clock);
                    mover.unseat(id);
                    return mover.kill(id);
                }
                Some(_) => {}
                None => {
                    let begun = self.runs.waiting().filter(|(_, run)| run.begun > 0);
                    self.by_age = begun.map(|(id, run)| (run.begun, id)).collect();
                    self.by_age.sort_unstable_by(|a, b| b.cmp(a));
                }
            }
        }
    }

    /// Hands over the key and cells of each finished match, in the order that they reached the last step.
    #[inline]
    pub fn drain_matches(&mut self, mut visit: impl FnMut(u32, &[Value])) {
        if self.complete.len() > 1 {
            self.complete.sort_unstable_by_key(|&id| self.runs[id].arrived);
        }
        for id in self.complete.drain(..) {
            visit(self.runs[id].key, self.runs.cells(id));
            self.runs.remove(id);
        }
    }
}
