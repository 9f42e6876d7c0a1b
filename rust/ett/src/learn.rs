//! Learning: each key's run goes through one machine, which grows where it has no way on.
//!
//! Growth only fills gaps, so an event that finds its transitions takes the same ones whenever it is
//! handled. Workers therefore share out such events, and defer a key from its first event that needs growth.
//! The deferred events follow in order on one thread, and the model comes out as if all had.

use ettflow_values::interrupt;

use crate::{
    error::Error,
    events::{Event, Events, Slice, Time},
    foresight,
    ids::{MachineId, OutputId, StateId, SymbolId},
    keys::{Lane, Router, Slot, Walker},
    listen::Listener,
    model::{Bucket, Edge, Excerpt, Machine, Model, Names, add_output},
    monitor::Heard,
    options::{Options, Ties},
    passages::Passages,
    report::{Notes, Outcome, Report},
    run::{Departure, Progress, RunRules},
    stops::WorkClock,
    tape::{self, Recordings, Tape},
    token::{self, Token},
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
            let new_walker =
                || Following { lesson: Lesson::new(heard), ..Following::new(model, rules, slice, options) };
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

/// What some events showed, to be added to the model's counts. The order does not matter.
#[derive(Default)]
struct Lesson<'a> {
    passages: Passages,
    ended: Vec<Slot<LearningRun>>,
    recordings: Recordings,
    listener: Listener<'a>,
    notes: Notes,
    /// Scratch for one event.
    arrivals: Vec<Token>,
}

impl<'a> Lesson<'a> {
    fn new(heard: Option<&'a Heard>) -> Self {
        Self { listener: Listener::new(heard), ..Self::default() }
    }

    fn add_to(&mut self, model: &mut Model, clock: &WorkClock) {
        self.passages.add_to(model);
        self.ended.iter().for_each(|slot| record_fate(model, slot, Fate::Over, clock));
        self.recordings.closed.drain(..).for_each(|(group, excerpt)| model.history.add(group, excerpt));
        model.history.recorded += self.recordings.events;
        self.listener.add_to(&mut model.history);
    }

    /// Removes the tokens that are dead for `event`, and plans its departure from the others.
    fn prepare(
        &mut self,
        model: &Model,
        rules: &RunRules,
        slot: &mut Slot<LearningRun>,
        event: &Event,
    ) -> Departure {
        self.let_decay(rules, slot, event);
        Departure::plan(model, &slot.tokens, &slot.run.progress, event, rules.ties, |same| same)
    }

    fn let_decay(&mut self, rules: &RunRules, slot: &mut Slot<LearningRun>, event: &Event) {
        if !slot.tokens.is_empty() && !rules.decay.spares_any(&slot.tokens, event.start, event.sequence) {
            self.end_run(slot);
        }
        slot.tokens.retain(|token| rules.decay.spares(token, event.start, event.sequence));
    }

    /// Takes a run through the stop before an event, and returns whether the event is a step of it.
    #[cold]
    fn pass_stop(
        &mut self,
        model: &Model,
        rules: &RunRules,
        slot: &mut Slot<LearningRun>,
        event: &mut Event,
    ) -> bool {
        self.let_decay(rules, slot, event);
        let was_paused = std::mem::replace(&mut slot.run.is_paused, event.is_paused);
        let last = token::latest(&slot.tokens).next().copied();
        if let Some(last) = last {
            let clock = rules.clock.for_key(slot, was_paused, 0);
            clock.settle(&mut slot.tokens, [&mut slot.run.progress.since, &mut slot.last_start], event.start);
            event.is_untimed = slot.last_start == event.start;
            let only_resumes = was_paused && model.states[last.state].symbol == event.symbol;
            if !event.is_paused && !only_resumes {
                return true;
            }
            slot.last_start = event.start;
        } else if !event.is_paused {
            return true;
        }
        self.notes.outcome(event, Outcome::Paused);
        false
    }

    /// Takes every transition from every source, each of which has at least one.
    fn follow(
        &mut self,
        model: &Model,
        rules: &RunRules,
        slot: &mut Slot<LearningRun>,
        event: &Event,
        machine: MachineId,
        plan: &Departure,
    ) {
        for source in &plan.sources {
            for exit in model.ways(machine, source.state, event.symbol) {
                let is_first = self.arrivals.iter().all(|token| token.state != exit.target);
                self.passages.add(
                    exit.transition,
                    source.gap.and_then(|gap| rules.bucket(gap, event)),
                    is_first,
                );
                self.notes.outputs(model, event, exit, plan.started);
                self.arrivals.push(Token::placed(event, exit.target, source.state, plan.started));
            }
        }
        plan.complete(&mut slot.tokens, &mut self.arrivals, event, rules);
        if plan.outcome == Outcome::Entered {
            (slot.run.progress, slot.run.tape, slot.run.excerpt) = Default::default();
        }
        self.notes.outcome(event, plan.outcome);
        if !slot.run.tape.goes_on_with(event) {
            self.recordings.begin_piece(&model.history, slot, event);
        }
        self.finish(slot, event, plan.is_repeat);
        if rules.is_final(event.symbol) {
            self.end_run(slot);
        }
    }

    /// All that learning does with nearly every event, at a fraction of the cost: one ready token has one way on,
    /// in the middle of a piece of its run. Otherwise it changes nothing.
    #[inline(always)]
    fn follow_simply(
        &mut self,
        model: &Model,
        rules: &RunRules,
        slot: &mut Slot<LearningRun>,
        event: &Event,
    ) -> bool {
        if slot.run.deferred
            || rules.clock.interrupts(slot, slot.run.is_paused, event)
            || self.listener.has_rows()
            || !slot.run.tape.goes_on_with(event)
            || rules.is_final(event.symbol)
        {
            return false;
        }
        let ([token], run) = (&mut slot.tokens[..], &mut slot.run) else { return false };
        let [exit] = model.exits(token.state, event.symbol) else { return false };
        if !rules.decay.spares(token, event.start, event.sequence) || !rules.ties.is_ready(token, event.start)
        {
            return false;
        }
        let is_repeat = model.states[token.state].symbol == event.symbol;
        let gap = event.start.saturating_sub(if is_repeat { token.ended } else { run.progress.since });
        self.passages.add(exit.transition, rules.bucket(gap, event), true);
        self.listener.hear_next(rules, run, event);
        self.notes.outputs(model, event, exit, token.started);
        *token = Token::placed(event, exit.target, token.state, token.started);
        self.finish(slot, event, is_repeat);
        true
    }

    #[inline(always)]
    fn finish(&mut self, slot: &mut Slot<LearningRun>, event: &Event, is_repeat: bool) {
        self.recordings.record(slot, event);
        slot.last_start = event.start;
        slot.run.progress.arrive(event, is_repeat);
        slot.run.progress.seen.insert(event.symbol);
    }

    #[inline(never)]
    fn end_run(&mut self, slot: &mut Slot<LearningRun>) {
        let excerpt = slot.run.excerpt.take();
        let mut ended = slot.clone();
        ended.run.excerpt = excerpt;
        self.ended.push(ended);
        slot.run.tape = Tape::default();
        slot.tokens.clear();
    }
}

/// Handles the events for which the model has every transition.
pub struct Following<'a, 'h> {
    model: &'a Model,
    rules: &'a RunRules,
    may_fork: bool,
    lesson: Lesson<'h>,
    deferred: Vec<u32>,
}

impl Walker for Following<'_, '_> {
    type Run = LearningRun;

    fn touch(run: &LearningRun) -> i64 {
        let latest = run.excerpt.as_ref().and_then(|excerpt| excerpt.events.last());
        run.progress.since ^ run.heard ^ latest.map_or(0, |(symbol, _)| symbol.0.into())
    }

    #[inline(always)]
    fn shortcut(&mut self, slot: &mut Slot<LearningRun>, event: &Event) -> bool {
        self.lesson.follow_simply(self.model, self.rules, slot, event)
    }

    #[inline(never)]
    fn walk(&mut self, slot: &mut Slot<LearningRun>, event: &Event) {
        if !slot.run.deferred {
            self.lesson.listener.hear_event(self.rules, slot, event);
        }
        if slot.run.deferred
            || self.rules.clock.interrupts(slot, slot.run.is_paused, event)
            || !self.follow(slot, event)
        {
            slot.run.deferred = true;
            self.deferred.push(event.position);
        }
    }
}

impl<'a> Following<'a, '_> {
    pub fn new(model: &'a Model, rules: &'a RunRules, slice: &Slice, options: &Options) -> Self {
        let may_fork = slice.has_ends() || options.ties == Ties::Concurrent;
        Self { model, rules, may_fork, lesson: Lesson::default(), deferred: Vec::new() }
    }

    /// Follows an event. If the model may have to grow for it, says instead whether it needs a state.
    pub fn lacks(&mut self, slot: &mut Slot<LearningRun>, event: &Event, options: &Options) -> Option<bool> {
        (!self.follow(slot, event)).then(|| {
            let plan = self.lesson.prepare(self.model, self.rules, slot, event);
            needs_state(self.model, options, &plan, event)
        })
    }

    #[inline(never)]
    fn follow(&mut self, slot: &mut Slot<LearningRun>, event: &Event) -> bool {
        let plan = self.lesson.prepare(self.model, self.rules, slot, event);
        // An older machine may yet gain an entry on this symbol, by a fork from its entry.
        let may_change = self.may_fork && plan.outcome == Outcome::Entered;
        let Some(machine) = plan.machine.filter(|machine| !may_change || machine.0 == 0) else {
            return false;
        };
        let known = plan.is_known(self.model, machine, event);
        if known {
            self.lesson.follow(self.model, self.rules, slot, event, machine, &plan);
        }
        known
    }
}

fn reused_state(model: &Model, options: &Options, plan: &Departure, event: &Event) -> Option<StateId> {
    model.oldest_state(plan.machine.filter(|_| options.reuse_states)?, event.symbol)
}

fn needs_state(model: &Model, options: &Options, plan: &Departure, event: &Event) -> bool {
    reused_state(model, options, plan, event).is_none()
        && plan.machine.is_none_or(|machine| !plan.is_known(model, machine, event))
}

/// Handles any event, adding what the model lacks.
struct Growing<'a, 'h> {
    model: &'a mut Model,
    options: &'a Options,
    rules: &'a RunRules,
    lesson: Lesson<'h>,
    relabelled: bool,
}

impl Growing<'_, '_> {
    /// An event that needs a state for which there is no room is refused before it changes the model.
    fn walk(&mut self, slot: &mut Slot<LearningRun>, slice: &Slice, position: usize) -> Result<(), Error> {
        let Self { model, options, rules, lesson, .. } = self;
        let (name, label) = (slice.symbol(position), slice.label(position));
        let event = &mut slice.event(position, model.symbol(name), slice.start(position));
        // The first of a key's deferred events has been heard already, and the shortcut would hear it again.
        let was_heard = std::mem::take(&mut slot.run.deferred);
        if !was_heard
            && label.is_none()
            && options.takes_shortcuts
            && lesson.follow_simply(model, rules, slot, event)
        {
            return Ok(());
        }
        lesson.listener.hear_event(rules, slot, event);
        if rules.clock.interrupts(slot, slot.run.is_paused, event)
            && !lesson.pass_stop(model, rules, slot, event)
        {
            return Ok(());
        }
        let plan = lesson.prepare(model, rules, slot, event);
        let mut target = reused_state(model, options, &plan, event);
        if needs_state(model, options, &plan, event) {
            check_room(model, options, 1, name)?;
            event.symbol = SymbolId(model.symbols.intern(name));
        }
        let machine = plan.machine.unwrap_or_else(|| model.add_machine(Machine::default()));
        for source in &plan.sources {
            if model.ways(machine, source.state, event.symbol).is_empty() {
                let target = *target.get_or_insert_with(|| model.add_state(machine, event.symbol));
                model.add_transition(source.state, target);
            }
            if let Some(label) = label {
                let output = OutputId(model.outputs.intern(label));
                for exit in model.ways(machine, source.state, event.symbol).to_vec() {
                    self.relabelled |= add_output(&mut model.states[exit.target].outputs, output);
                }
            }
        }
        lesson.follow(model, rules, slot, event, machine, &plan);
        Ok(())
    }
}
