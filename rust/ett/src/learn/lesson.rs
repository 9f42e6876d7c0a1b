//! Takes a learning run on by one event, along transitions that the model has, and notes what that showed.

use super::{Fate, LearningRun, passages::Passages, record_fate};
use crate::{
    events::Event,
    ids::MachineId,
    keys::Slot,
    listen::Listener,
    model::Model,
    monitor::Heard,
    report::{Notes, Outcome},
    run::{Departure, RunRules},
    stops::WorkClock,
    tape::{Recordings, Tape},
    token::{self, Token},
};

/// What some events showed, to be added to the model's counts. The order does not matter.
#[derive(Default)]
pub struct Lesson<'a> {
    passages: Passages,
    ended: Vec<Slot<LearningRun>>,
    recordings: Recordings,
    pub listener: Listener<'a>,
    pub notes: Notes,
    /// Scratch for one event.
    arrivals: Vec<Token>,
}

impl<'a> Lesson<'a> {
    pub fn new(heard: Option<&'a Heard>) -> Self {
        Self { listener: Listener::new(heard), ..Self::default() }
    }

    pub fn add_to(&mut self, model: &mut Model, clock: &WorkClock) {
        self.passages.add_to(model);
        self.ended.iter().for_each(|slot| record_fate(model, slot, Fate::Over, clock));
        self.recordings.closed.drain(..).for_each(|(group, excerpt)| model.history.add(group, excerpt));
        model.history.recorded += self.recordings.events;
        self.listener.add_to(&mut model.history);
    }

    /// Removes the tokens that are dead for `event`, and plans its departure from the others.
    pub fn prepare(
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
    pub fn pass_stop(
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
    pub fn follow(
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
    pub fn follow_simply(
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
