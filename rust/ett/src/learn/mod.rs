//! Learning: each key's run goes through one machine, which grows where it has no way on.
//!
//! Growth only fills gaps, so an event that finds its transitions takes the same ones whenever it is
//! handled. Workers therefore share out such events, and defer a key from its first event that needs growth.
//! The deferred events follow in order on one thread, and the model comes out as if all had.

mod lesson;
mod passages;
mod walkers;

use ettflow_values::interrupt;

pub use self::walkers::Following;
use self::{lesson::Lesson, walkers::Growing};
use crate::{
    error::Error,
    events::{Events, Slice, Time},
    foresight,
    ids::{OutputId, StateId, SymbolId},
    keys::{Lane, Router, Slot},
    listen::Listener,
    model::{Bucket, Edge, Excerpt, Machine, Model, Names, add_output},
    monitor::Heard,
    options::Options,
    report::Report,
    run::{Progress, RunRules},
    stops::WorkClock,
    tape::{self, Tape},
    token,
    transducer::Transducer,
};

#[derive(Clone, Default)]
pub struct LearningRun {
    pub progress: Progress,
    pub tape: Tape,
    /// None if this piece of the run was not drawn for the sample.
    pub excerpt: Option<Box<Excerpt>>,
    /// The time of its latest row, which may not have become an event.
    pub heard: Time,
    pub is_paused: bool,
    /// An earlier event of this round waits for the model to grow.
    pub deferred: bool,
}

impl Transducer {
    /// With `complete`, every run ends with these events. `heard` is as for [`Self::monitor`].
    pub fn learn(&mut self, events: Events, complete: bool, heard: Option<&Heard>) -> Result<Report, Error> {
        let (mut slice, mut report) =
            Slice::admit(events, &self.learning, self.options.run_decay(), self.options.late)?;
        let earlier = |key: &str| Some(self.learning.get(key)?.run.tape.group);
        let new_values =
            slice.group(&self.model.history.values, &Names::default(), earlier, !self.options.sheds_load)?;
        let may_outgrow = self.learning.may_outgrow(&slice, self.options.max_keys);
        let may_fail =
            may_outgrow || foresight::may_outgrow(&self.model, &self.learning, &self.options, &slice)?;
        self.all_or_nothing(slice.len(), may_fail, |this| {
            this.begin_change();
            this.outdate_habits();
            this.is_learning = true;
            new_values.all().iter().for_each(|value| _ = this.model.history.group(value));
            this.learning.add_lags(&slice.lags);
            let router = Router::new(&slice, &this.options, may_outgrow);
            if learn_slice(&mut this.model, &mut this.learning, &this.options, router, heard, &mut report)? {
                this.sharing.release_changed(&this.model);
            }
            heard.into_iter().for_each(|heard| this.overhear(heard));
            if complete {
                this.end_learning_runs();
            }
            Ok(report)
        })
    }

    /// Adds a machine that gives `output` for this one sequence.
    pub fn teach(&mut self, symbols: &[&str], output: &str) -> Result<(), Error> {
        let Some(&last) = symbols.last() else {
            return Err(Error::Argument("the sequence to teach is empty".into()));
        };
        check_room(&self.model, &self.options, symbols.len(), last)?;
        self.begin_change();
        let model = &mut self.model;
        let machine = model.add_machine(Machine { taught: true });
        let mut previous = StateId::ENTRY;
        for name in symbols {
            let symbol = SymbolId(model.symbols.intern(name));
            let state = model.add_state(machine, symbol);
            let transition = model.add_transition(previous, state);
            (model.states[state].count, model.transitions[transition].count) = (1, 1);
            previous = state;
        }
        let output = OutputId(model.outputs.intern(output));
        add_output(&mut model.states[previous].outputs, output);
        Ok(())
    }

    pub(crate) fn end_learning_runs(&mut self) {
        self.drop_learning_runs(Fate::Ended, |_| true);
    }

    /// Frees the chosen keys, keeping what their runs show of how long a run may stay in a state.
    pub(crate) fn drop_learning_runs(
        &mut self,
        fate: fn(Time) -> Fate,
        mut chosen: impl FnMut(Time) -> bool,
    ) {
        let (clocks, decay) = (self.learning.clocks(), self.options.run_decay());
        let work = WorkClock::of(&self.options);
        let mut any = false;
        self.learning.revise(|slot| {
            if chosen(slot.last_start) {
                let clock = clocks.of(slot);
                let fate = if clock.spares(slot, &decay) { fate(clock.last_event) } else { Fate::Over };
                record_fate(&mut self.model, slot, fate, &work);
                slot.tokens.clear();
                any = true;
            }
        });
        if any {
            tape::trim(&mut self.model.history, &mut self.learning);
            self.outdate_habits();
        }
    }
}

/// What became of a learning run.
#[derive(Clone, Copy)]
pub enum Fate {
    /// It ended by decay or with a final symbol.
    Over,
    /// It ended with the data, whose last event is at this time.
    Ended(Time),
    /// It had not ended by this time, and no more is known.
    Unfinished(Time),
}

pub fn record_fate(model: &mut Model, slot: &Slot<LearningRun>, fate: Fate, clock: &WorkClock) {
    let (until, ended) = match fate {
        Fate::Over => (Time::MAX, true),
        Fate::Ended(time) => (time, true),
        Fate::Unfinished(time) => (time, false),
    };
    let (progress, own) = (&slot.run.progress, clock.for_key(slot, slot.run.is_paused, 0));
    let newest = token::newest(&slot.tokens);
    for token in token::distinct(&slot.tokens).filter(|token| token.sequence == newest) {
        let endings = model.states[token.state].endings_mut();
        endings.count += u64::from(ended);
        if clock.is_timed {
            endings.stays.add(Bucket::of(own.waited(progress.since, until)), 1);
            endings.silences.add(Bucket::of(own.waited(token.ended, until)), 1);
        }
    }
    if ended {
        model.symbol_sets.add(&progress.seen, 1);
    }
    let idle = if until == Time::MAX { until } else { own.waited(slot.run.heard, until).max(0) };
    if let Some(excerpt) = tape::closed(slot, if ended { Edge::Run } else { Edge::Open }, idle) {
        model.history.add(slot.run.tape.group, excerpt);
    }
}

/// Returns whether a state gained an output.
fn learn_slice(
    model: &mut Model,
    lane: &mut Lane<LearningRun>,
    options: &Options,
    mut router: Router,
    heard: Option<&Heard>,
    report: &mut Report,
) -> Result<bool, Error> {
    let (rules, slice) = (&RunRules::new(options, model), router.slice);
    let (mut relabelled, mut of_swept) = (false, Listener::new(heard));
    let mut end = |model: &mut Model, slot: &Slot<LearningRun>| {
        of_swept.hear_rows(rules, slot, Time::MAX, token::newest(&slot.tokens) + 1);
        record_fate(model, slot, Fate::Over, &rules.clock);
    };
    for round in router.rounds() {
        if router.door.is_some_and(|limit| lane.is_worth_sweeping(&rules.decay, limit)) {
            lane.sweep(&rules.decay, |slot| end(model, slot));
        }
        // A label changes the outputs of the events after it, so those cannot be handled ahead.
        let labelled = slice.has_labels() && round.clone().any(|position| slice.label(position).is_some());
        let mut lessons = Vec::new();
        let mut deferred = Vec::new();
        if router.is_parallel() && !labelled {
            let new_walker = || Following::new(model, rules, slice, options, heard);
            for mut walker in router.run(lane, model, round.clone(), report, new_walker)? {
                lessons.push(walker.lesson);
                deferred.append(&mut walker.deferred);
            }
            deferred.sort_unstable();
        } else {
            deferred.extend(round.start as u32..round.end as u32);
        }
        let mut growing = Growing { model, options, rules, lesson: Lesson::new(heard), relabelled: false };
        for (done, position) in deferred.into_iter().map(|position| position as usize).enumerate() {
            interrupt::check_at(done)?;
            let key = slice.key(position);
            let refusal = router.door.and_then(|limit| lane.refusal(key, limit));
            match refusal.or_else(|| lane.visit(key, |slot| growing.walk(slot, slice, position)).err()) {
                Some(refusal) if options.sheds_load => report.turn_away(slice.row(position), refusal),
                Some(refusal) => return Err(refusal),
                None => {}
            }
        }
        relabelled |= growing.relabelled;
        lessons.push(growing.lesson);
        lessons.iter_mut().for_each(|lesson| lesson.add_to(model, &rules.clock));
        if model.history.is_due(lane.len()) {
            let stop_tape = tape::cut_down(&mut model.history, lane);
            router.revise(lane, stop_tape)?;
        }
        report.collect(lessons.into_iter().map(|lesson| lesson.notes), slice, model);
        lane.clock.pass(slice, round.end, round.len());
        lane.tidy(&rules.decay, options.fatal_keys(), |slot| end(model, slot))?;
    }
    of_swept.add_to(&mut model.history);
    Ok(relabelled)
}

pub fn check_room(model: &Model, options: &Options, more_states: usize, symbol: &str) -> Result<(), Error> {
    let limit = options.max_states.min(i32::MAX as usize);
    if model.states.len() + more_states > limit {
        return Err(Error::TooManyStates { limit, symbol: symbol.into() });
    }
    Ok(())
}
