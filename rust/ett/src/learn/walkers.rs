//! The two ways to learn from an event: on any thread with the model as it is, or in order while it grows.

use super::{LearningRun, check_room, lesson::Lesson};
use crate::{
    error::Error,
    events::{Event, Slice},
    ids::{OutputId, StateId, SymbolId},
    keys::{Slot, Walker},
    model::{Machine, Model, add_output},
    monitor::Heard,
    options::{Options, Ties},
    report::Outcome,
    run::{Departure, RunRules},
};

/// Handles the events for which the model has every transition.
pub struct Following<'a, 'h> {
    model: &'a Model,
    rules: &'a RunRules,
    may_fork: bool,
    pub(super) lesson: Lesson<'h>,
    pub(super) deferred: Vec<u32>,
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

impl<'a, 'h> Following<'a, 'h> {
    pub fn new(
        model: &'a Model,
        rules: &'a RunRules,
        slice: &Slice,
        options: &Options,
        heard: Option<&'h Heard>,
    ) -> Self {
        let may_fork = slice.has_ends() || options.ties == Ties::Concurrent;
        Self { model, rules, may_fork, lesson: Lesson::new(heard), deferred: Vec::new() }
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
pub struct Growing<'a, 'h> {
    pub model: &'a mut Model,
    pub options: &'a Options,
    pub rules: &'a RunRules,
    pub lesson: Lesson<'h>,
    pub relabelled: bool,
}

impl Growing<'_, '_> {
    /// An event that needs a state for which there is no room is refused before it changes the model.
    pub fn walk(
        &mut self,
        slot: &mut Slot<LearningRun>,
        slice: &Slice,
        position: usize,
    ) -> Result<(), Error> {
        let Self { model, options, rules, lesson, .. } = self;
        let (name, label) = (slice.symbol(position), slice.label(position));
        let event = &mut slice.event(position, model.symbol(name), slice.start(position));
        if label.is_none() && options.takes_shortcuts && lesson.follow_simply(model, rules, slot, event) {
            return Ok(());
        }
        slot.run.deferred = false;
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
