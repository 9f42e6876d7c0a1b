//! The life of a run: how it starts, takes events, passes steps and ends.

use super::{
    Clock, Matcher, Operands, Pattern, Timer,
    runs::{Run, RunId},
};
use crate::{
    expr::{Context, Place},
    value::Row,
};

/// Every public move ends with its run settled, complete or gone. A sequence's run is out of its seat
/// while it moves.
pub struct Mover<'a> {
    matcher: &'a mut Matcher,
    pattern: &'a Pattern,
    clock: &'a mut Clock,
}

impl<'a> Mover<'a> {
    #[inline]
    pub fn new(matcher: &'a mut Matcher, pattern: &'a Pattern, clock: &'a mut Clock) -> Self {
        Self { matcher, pattern, clock }
    }

    #[inline]
    pub fn run(&mut self, id: RunId) -> &mut Run {
        &mut self.matcher.runs[id]
    }

    pub fn start_empty(&mut self, key: u32) {
        let is_replaced = self.pattern.repeats.iter().any(|repeat| repeat.first == 0);
        let id = self.matcher.runs.add(Run { key, is_replaced, ..Run::default() });
        self.enter(id, 0);
    }

    /// Offers the event to a new run, which is kept only if it binds it.
    #[inline(always)]
    pub fn begin_with(&mut self, key: u32, of_stream: Operands, event: &Row) {
        let id = self.matcher.runs.add(Run { key, ..Run::default() });
        let first = &self.pattern.operands[0];
        // What follows comes to this for the most common kind of query.
        if self.pattern.opens_simply() && !first.is_counted {
            if !of_stream.contains(0)
                || !first.accepts(&Context::of(event).with(Place::Run, self.matcher.runs.cells(id)))
            {
                return self.matcher.runs.remove(id);
            }
            self.run(id).arrived = self.clock.next_serial();
            self.bind(id, 0, event);
            return self.enter(id, 1);
        }
        if self.arrive(id, 0) == self.pattern.steps.len() {
            return self.complete(id);
        }
        let hits = self.hits(id, of_stream, event);
        let at = usize::from(self.run(id).step);
        if (hits - self.pattern.steps[at].absent).is_empty() {
            self.discard(id);
        } else {
            self.take(id, hits, event);
        }
    }

    /// Those of the operands that the run is open to whose filter accepts the event.
    #[inline(always)]
    pub fn hits(&self, id: RunId, of_stream: Operands, event: &Row) -> Operands {
        let run = &self.matcher.runs[id];
        let context = Context::of(event).with(Place::Run, self.matcher.runs.cells(id));
        let offered = (run.pending | run.open) & of_stream;
        let mut hits = Operands::NONE;
        for operand in offered.iter() {
            if self.pattern.operands[operand].accepts(&context) {
                hits = hits | Operands::only(operand);
            }
        }
        hits
    }

    /// Gives a run an event that the operands in `hits` accept.
    #[inline(always)]
    pub fn take(&mut self, id: RunId, hits: Operands, event: &Row) {
        let step = &self.pattern.steps[usize::from(self.run(id).step)];
        let (forbidden, wanted) = (hits & step.absent, (hits & step.operands) - step.absent);
        if forbidden.is_empty() && wanted.is_empty() {
            // Of several open counts, the latest takes it.
            self.bind(id, hits.last(), event);
            // Later operands may be indexed by what it has just captured, so they are listed afresh.
            let unaffected = self.run(id).listed & Operands::only(hits.last());
            self.list(id, unaffected);
            return self.settle(id);
        }
        if step.any && !wanted.is_empty() {
            self.bind(id, wanted.first(), event);
            return self.finish_step(id);
        }
        if !forbidden.is_empty() && !self.survives(id, forbidden) {
            return self.kill(id);
        }
        wanted.iter().for_each(|operand| self.bind(id, operand, event));
        if (self.run(id).pending & step.required).is_empty() { self.finish_step(id) } else { self.settle(id) }
    }

    /// Applies an event that some absences forbid.
    fn survives(&mut self, id: RunId, forbidden: Operands) -> bool {
        let (pattern, run) = (self.pattern, self.run(id));
        let step = &pattern.steps[usize::from(run.step)];
        if run.step == 0 && (forbidden - step.timed).is_empty() {
            if pattern.is_sequence && pattern.repeats.is_empty() && step.operands == Operands::only(0) {
                return false;
            }
            forbidden.iter().for_each(|operand| self.start_silence(id, operand));
            return true;
        }
        run.pending = run.pending - forbidden;
        step.any && !pattern.is_sequence && !run.pending.is_empty()
    }

    #[inline(always)]
    fn bind(&mut self, id: RunId, number: usize, event: &Row) {
        let (pattern, now) = (self.pattern, self.clock.now);
        let operand = &pattern.operands[number];
        let mut count = 1;
        if operand.is_counted {
            let wait = self.matcher.runs.wait_mut(id, number);
            wait.count = wait.count.saturating_add(1);
            count = wait.count;
        }
        let this = Operands::only(number);
        self.matcher.runs.capture(id, &operand.writes, event, count - 1);
        let run = self.run(id);
        run.open = run.open - pattern.before(operand.step) - this;
        if count >= operand.min {
            run.pending = run.pending - this;
            if count < operand.max {
                run.open = run.open | this;
            }
        }
        if run.first_operand.is_none() {
            (run.first_operand, run.started) = (Some(number as u8), now);
            self.begin(id);
            self.start_expiry(id);
        }
        if self.run(id).owed != 0 {
            self.start_owed(id, operand.step);
        }
    }

    /// Starts the next run of each `every` that matched nothing, now that `step` has an event.
    #[cold]
    fn start_owed(&mut self, id: RunId, step: usize) {
        for (number, repeat) in self.pattern.repeats.iter().enumerate() {
            if self.run(id).owed >> number & 1 == 1 && repeat.first <= step {
                self.run(id).owed &= !(1 << number);
                self.repeat(id, repeat.first);
            }
        }
    }

    /// An absence has lasted its time.
    pub fn end_silence(&mut self, id: RunId, operand: usize) {
        let step = &self.pattern.steps[self.pattern.operands[operand].step];
        let run = self.run(id);
        run.pending = run.pending - Operands::only(operand);
        if step.any || (run.pending & step.required).is_empty() {
            self.begin(id);
            self.finish_step(id);
        } else {
            self.settle(id);
        }
    }

    #[inline(always)]
    fn begin(&mut self, id: RunId) {
        if self.run(id).begun == 0 {
            self.run(id).begun = self.clock.next_serial();
            self.matcher.partial += 1;
        }
    }

    #[inline(always)]
    fn finish_step(&mut self, id: RunId) {
        let at = usize::from(self.run(id).step);
        self.move_on(id, at, at + 1);
    }

    /// Starts the next run of each `every` that ends at the step.
    #[inline(always)]
    fn leave(&mut self, id: RunId, step: usize) {
        for &number in &self.pattern.steps[step].ends {
            let repeat = &self.pattern.repeats[number];
            if repeat.can_match_nothing {
                self.run(id).owed |= 1 << number;
            } else {
                self.repeat(id, repeat.first);
            }
        }
    }

    /// Starts a run at step `first`, with what the given run bound before that step.
    #[inline(never)]
    fn repeat(&mut self, id: RunId, first: usize) {
        if first == 0 {
            let run = self.run(id);
            run.is_replaced = false;
            let key = run.key;
            return self.start_empty(key);
        }
        let earlier = self.pattern.before(first);
        let Run { key, open, first_operand, started, .. } = *self.run(id);
        let first_operand = first_operand.filter(|&operand| earlier.contains(operand.into()));
        let runs = &mut self.matcher.runs;
        let next = runs.add(Run { key, open: open & earlier, first_operand, started, ..Run::default() });
        for operand in earlier.iter() {
            runs.wait_mut(next, operand).count = runs.wait(id, operand).count;
        }
        for (cell, _) in
            self.pattern.captures.iter().enumerate().filter(|(_, capture)| earlier.contains(capture.operand))
        {
            runs.cells_mut(next)[cell] = runs.cells(id)[cell].clone();
        }
        runs.count_cells(next);
        self.begin(next);
        self.start_expiry(next);
        self.enter(next, first);
    }

    #[inline(always)]
    fn enter(&mut self, id: RunId, step: usize) {
        self.move_on(id, step, step);
    }

    /// Takes a run to step `next` or beyond, and leaves the steps from `left` on that it gets past.
    #[inline(always)]
    fn move_on(&mut self, id: RunId, left: usize, next: usize) {
        // Its timers start before those of the runs that it leaves behind, so on a tie the older run goes first.
        let reached = self.arrive(id, next);
        (left..reached).for_each(|step| self.leave(id, step));
        if reached < self.pattern.steps.len() { self.settle(id) } else { self.complete(id) }
    }

    /// Moves a run to the first step from `from` on that it must wait at, and gives that step, or the end.
    #[inline(always)]
    fn arrive(&mut self, id: RunId, from: usize) -> usize {
        for (at, step) in self.pattern.steps.iter().enumerate().skip(from) {
            step.counted.iter().for_each(|operand| self.matcher.runs.wait_mut(id, operand).count = 0);
            let arrived = self.clock.next_serial();
            let run = self.run(id);
            (run.step, run.arrived) = (at as u8, arrived);
            if !step.is_optional {
                run.pending = step.operands;
                step.timed.iter().for_each(|operand| self.start_silence(id, operand));
                return at;
            }
            run.open = run.open | step.operands;
        }
        self.pattern.steps.len()
    }

    fn start_silence(&mut self, id: RunId, operand: usize) {
        let silence = self.pattern.operands[operand].silence.unwrap_or_default();
        let wait = self.matcher.runs.wait_mut(id, operand);
        (wait.deadline, wait.serial) = (self.clock.now.saturating_add(silence), self.clock.next_serial());
        self.schedule_silence(id, operand);
    }

    pub fn schedule_silence(&mut self, id: RunId, operand: usize) {
        let wait = self.matcher.runs.wait(id, operand);
        self.schedule(Timer {
            due: wait.deadline,
            is_absence: true,
            serial: wait.serial,
            run: id,
            operand: operand as u8,
        });
    }

    #[inline(always)]
    pub fn start_expiry(&mut self, id: RunId) {
        if let (Some(within), Run { first_operand: Some(_), started, begun, .. }) =
            (self.pattern.within, *self.run(id))
        {
            let due = started.saturating_add(within).saturating_add(1);
            self.schedule(Timer { due, is_absence: false, serial: begun, run: id, operand: 0 });
        }
    }

    #[inline(always)]
    fn schedule(&mut self, timer: Timer) {
        // A deadline past the end of time never comes.
        if timer.due < i64::MAX {
            self.matcher.timers.start(timer, &self.matcher.runs);
        }
    }

    /// Puts a run where the events that it waits for will find it.
    #[inline(always)]
    pub fn settle(&mut self, id: RunId) {
        let Run { pending, open, begun, .. } = *self.run(id);
        if !self.pattern.is_sequence {
            return self.list(id, pending | open);
        }
        let seat = self.seat(id);
        match self.matcher.seats[seat] {
            Some(holder) if self.matcher.runs[holder].begun <= begun => self.discard(id),
            holder => {
                self.matcher.seats[seat] = Some(id);
                holder.into_iter().for_each(|holder| self.discard(holder));
            }
        }
    }

    #[inline]
    fn seat(&self, id: RunId) -> usize {
        let run = &self.matcher.runs[id];
        run.key as usize * self.pattern.steps.len() + usize::from(run.step)
    }

    pub fn unseat(&mut self, id: RunId) {
        if self.pattern.is_sequence {
            let seat = self.seat(id);
            self.matcher.seats[seat] = None;
        }
    }

    #[inline(always)]
    fn list(&mut self, id: RunId, operands: Operands) {
        if self.run(id).listed != operands {
            self.relist(id, operands);
        }
    }

    fn relist(&mut self, id: RunId, operands: Operands) {
        let Matcher { runs, indexes, .. } = &mut *self.matcher;
        let listed = std::mem::replace(&mut runs[id].listed, operands);
        for number in (listed - operands).iter() {
            indexes[number].remove(runs, id, number);
        }
        for number in (operands - listed).iter() {
            indexes[number].insert(runs, id, number, &self.pattern.operands[number]);
        }
    }

    pub fn kill(&mut self, id: RunId) {
        let Run { key, is_replaced, .. } = *self.run(id);
        self.discard(id);
        if is_replaced {
            self.start_empty(key);
        }
    }

    #[inline(always)]
    pub fn discard(&mut self, id: RunId) {
        self.retire(id);
        self.matcher.runs.remove(id);
    }

    #[inline]
    fn complete(&mut self, id: RunId) {
        self.retire(id);
        self.matcher.complete.push(id);
    }

    /// Cuts a run off from events and timers.
    #[inline(always)]
    fn retire(&mut self, id: RunId) {
        if !self.pattern.is_sequence {
            self.list(id, Operands::NONE);
        }
        let run = self.run(id);
        run.pending = Operands::NONE;
        let had_begun = std::mem::take(&mut run.begun) > 0;
        self.matcher.partial -= usize::from(had_begun);
    }
}
