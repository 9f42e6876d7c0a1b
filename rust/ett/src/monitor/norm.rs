//! The model as monitoring reads it: merged, with its limits worked out.

use std::sync::{Arc, OnceLock};

use super::{finding::Expectation, readiness::Evidence, timing::Timing};
use crate::{
    ids::{MachineId, StateId, SymbolId, TransitionId, numbered},
    learn::{Fate, record_fate},
    model::Model,
    reshape::Grouping,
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
    pub timing: Timing,
    pub evidence: Evidence,
}

impl Norm {
    pub fn of(transducer: &Transducer) -> Self {
        let Transducer { learning, options, .. } = transducer;
        let mut learned = transducer.model.clone();
        learned.unproject();
        let clocks = learning.clocks();
        for slot in learning.slots() {
            let clock = clocks.of(slot);
            let is_alive = clock.spares(slot, &options.run_decay());
            let fate = if is_alive { Fate::Unfinished(clock.last_event) } else { Fate::Over };
            record_fate(&mut learned, slot, fate, options.timed);
        }
        let (model, renumbered) = Grouping::for_merge(&learned).apply(&learned);
        let mut state_of_symbol = vec![None; model.symbols.all().len()];
        for (id, state) in numbered::<StateId, _>(&model.states) {
            state_of_symbol[state.symbol].get_or_insert(id);
        }
        let mut timing = Timing::of(&model);
        let evidence = Evidence::of(&model, &timing, options.timed);
        if !evidence.slow.is_active() {
            timing.silence_slow();
        }
        if !evidence.stalled.is_active() {
            timing.silence_stalled();
        }
        Self {
            oldest_state: renumbered.oldest_states,
            oldest_transition: renumbered.oldest_transitions,
            merged_state: renumbered.states,
            state_of_symbol,
            expectations: vec![OnceLock::new(); model.states.len() + 1],
            timing,
            evidence,
            model,
        }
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
