//! The model as monitoring reads it: merged, with its limits worked out.

use std::sync::{Arc, OnceLock};

use super::{
    finding::Expectation,
    habits::Habits,
    inspector::RunSlot,
    readiness::Evidence,
    standard::{self, Standard},
};
use crate::{
    ids::{MachineId, StateId, SymbolId, TransitionId, numbered},
    learn::{Fate, record_fate},
    model::Model,
    options::Options,
    reshape::Grouping,
    stops::WorkClock,
    transducer::Transducer,
};

/// Tokens and hits belong to the real model, so each merged row stands for its oldest member there.
#[derive(Clone)]
pub struct Norm {
    pub model: Model,
    /// By the real model's state.
    pub merged_state: Vec<StateId>,
    /// By merged id.
    pub oldest_state: Vec<StateId>,
    pub oldest_transition: Vec<TransitionId>,
    /// By symbol, the oldest merged state that has it.
    state_of_symbol: Vec<Option<StateId>>,
    /// By merged state, and last for the entry. Worded when first needed.
    expectations: Vec<OnceLock<Arc<Expectation>>>,
    pub evidence: Evidence,
    /// By the history's group.
    pub fitted: Vec<Option<Arc<Habits>>>,
    /// By monitoring's own group.
    pub standards: Vec<Standard>,
    /// The checks that count take the place of the graph's own checks of structure.
    pub counts: bool,
    /// And the history may hold faults, and what recurs is a change.
    pub is_wary: bool,
    pub is_silence_set: bool,
}

impl Norm {
    /// It has no standard yet.
    pub fn of(transducer: &Transducer) -> Self {
        let Transducer { learning, options, .. } = transducer;
        let mut learned = transducer.model.clone();
        learned.unproject();
        let (clocks, work) = (learning.clocks(), WorkClock::of(options));
        for slot in learning.slots() {
            let clock = clocks.of(slot);
            let is_alive = clock.spares(slot, &options.run_decay());
            let fate = if is_alive { Fate::Unfinished(clock.last_event) } else { Fate::Over };
            record_fate(&mut learned, slot, fate, &work);
        }
        learned.history.trim(std::iter::empty());
        let fitted = transducer.fitted.get_or_init(|| standard::fit(&learned, options)).clone();
        let has_sample = learned.history.samples.iter().any(|sample| !sample.excerpts.is_empty());
        let counts = options.by.is_some() || (has_sample && !options.vetted);
        let (model, renumbered) = Grouping::for_merge(&learned).apply(&learned);
        let mut state_of_symbol = vec![None; model.symbols.all().len()];
        for (id, state) in numbered::<StateId, _>(&model.states) {
            state_of_symbol[state.symbol].get_or_insert(id);
        }
        Self {
            oldest_state: renumbered.oldest_states,
            oldest_transition: renumbered.oldest_transitions,
            merged_state: renumbered.states,
            state_of_symbol,
            expectations: vec![OnceLock::new(); model.states.len() + 1],
            evidence: Evidence::of(&model),
            fitted,
            standards: Vec::new(),
            counts,
            is_wary: counts && !options.vetted,
            is_silence_set: options.silent_after.is_some(),
            model,
        }
    }

    /// Those that were learned for a value of `by`.
    pub fn habits_of(&self, value: &str, options: &Options) -> Option<&Arc<Habits>> {
        let group = if options.by.is_some() { self.model.history.values.find(value)? } else { 0 };
        self.fitted.get(group as usize)?.as_ref()
    }

    #[inline]
    pub fn standard(&self, slot: &RunSlot) -> &Standard {
        &self.standards[usize::from(slot.run.group)]
    }

    /// The id that users know a merged state by.
    pub fn real_state(&self, state: StateId) -> Option<u32> {
        state.is_state().then(|| self.oldest_state[state].0)
    }

    /// Where a run goes on `symbol` when it has no transition: within its machine, if it can.
    pub fn state_with(&self, symbol: SymbolId, machine: Option<MachineId>) -> Option<StateId> {
        let nearby = machine.and_then(|machine| self.model.oldest_state(machine, symbol));
        nearby.or_else(|| *self.state_of_symbol.get(symbol.index())?)
    }

    pub fn expectation(&self, source: StateId) -> &Arc<Expectation> {
        let slot = &self.expectations[source.index().min(self.model.states.len())];
        slot.get_or_init(|| Arc::new(Expectation::at(&self.model, source)))
    }
}
