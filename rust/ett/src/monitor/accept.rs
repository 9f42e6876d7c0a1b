//! Teaching the model that a finding was normal.

use super::{finding::Kind, norm::Norm};
use crate::{
    error::Error,
    events::Time,
    ids::{MachineId, StateId, SymbolId, TransitionId},
    learn::check_room,
    model::{Exit, Machine, Model, SymbolSet},
    transducer::Transducer,
};

/// The parts of a [`super::Finding`] that say what happened.
#[derive(Clone, Debug)]
pub struct Acceptance {
    pub kind: Kind,
    pub symbol: String,
    pub state: Option<u32>,
    pub after: Option<String>,
    pub gap: Option<Time>,
    pub seen: Vec<String>,
}

impl Transducer {
    /// After it, the same behaviour gives no such finding.
    pub fn accept(&mut self, finding: &Acceptance) -> Result<(), Error> {
        let norm = self.with_norm(Norm::clone);
        let merged = source_of(finding, &norm, &self.model)?;
        let source = merged.through(|state| norm.oldest_state[state]);
        let exits: Vec<Exit> = norm.model.ways_out(merged);
        let symbol = self.model.symbol(&finding.symbol);
        let taken = exits.iter().filter(|exit| exit.symbol == symbol);
        let mut taken: Vec<_> = taken.map(|exit| norm.oldest_transition[exit.transition]).collect();
        match finding.kind {
            Kind::Unexpected | Kind::Rare | Kind::Slow => {
                if taken.is_empty() {
                    check_room(&self.model, &self.options, 1 + 2 * exits.len(), &finding.symbol)?;
                    self.begin_change();
                    taken.push(add_step(&mut self.model, &norm, source, &finding.symbol, &exits));
                }
                for transition in taken {
                    let transition = &mut self.model.transitions[transition];
                    if finding.kind == Kind::Slow {
                        transition.accepted_gap = transition.accepted_gap.max(finding.gap.unwrap_or(0));
                    } else {
                        transition.accepted = true;
                    }
                }
            }
            Kind::Stalled | Kind::Incomplete if !source.is_state() => {
                return Err(Error::Argument("the finding does not say which symbol it came `after`".into()));
            }
            Kind::Stalled => self.model.states[source].endings_mut().may_rest = true,
            Kind::Incomplete => {
                self.model.states[source].endings_mut().may_end = true;
                let seen: SymbolSet = finding
                    .seen
                    .iter()
                    .filter_map(|name| self.model.symbols.find(name))
                    .map(SymbolId)
                    .collect();
                if seen != SymbolSet::default() {
                    self.model.symbol_sets.add(&seen, 0);
                }
            }
        }
        self.outdate_norm();
        Ok(())
    }
}

/// The merged state that the run was in. Ids change when a model is reshaped, so the symbol has the last word.
fn source_of(finding: &Acceptance, norm: &Norm, model: &Model) -> Result<StateId, Error> {
    let Some(after) = &finding.after else { return Ok(StateId::ENTRY) };
    let symbol = model.symbol(after);
    let by_id = finding
        .state
        .map(StateId)
        .filter(|id| model.states.get(id.index()).is_some_and(|state| state.symbol == symbol));
    by_id.map(|id| norm.merged_state[id]).or_else(|| norm.state_with(symbol, None)).ok_or_else(|| {
        Error::Argument(format!("the finding is not of this model, which has no state {after:?}"))
    })
}

/// Adds the transition that an unexpected event lacked. `exits` are those of its source in the norm.
fn add_step(model: &mut Model, norm: &Norm, source: StateId, name: &str, exits: &[Exit]) -> TransitionId {
    let symbol = SymbolId(model.symbols.intern(name));
    let known = norm.state_with(symbol, None).map(|state| norm.oldest_state[state]);
    let anchor = if source.is_state() { Some(source) } else { known };
    let machine = anchor
        .map(|state| model.states[state].machine)
        .unwrap_or_else(|| model.add_machine(Machine::default()));
    let step = link(model, machine, source, symbol);
    model.transitions[step].count = 1;
    // A state that was only accepted stands for the run staying where it was, so the step may follow it too.
    for exit in exits.iter().filter(|exit| norm.model.states[exit.target].count == 0) {
        let detour = norm.oldest_state[exit.target];
        link(model, model.states[detour].machine, detour, symbol);
    }
    if known.is_none() {
        // The run stayed where it was, so what was expected then may follow the new state.
        let target = model.transitions[step].target;
        exits.iter().for_each(|exit| _ = link(model, machine, target, exit.symbol));
    }
    step
}

fn link(model: &mut Model, machine: MachineId, source: StateId, symbol: SymbolId) -> TransitionId {
    let target = model.oldest_state(machine, symbol).unwrap_or_else(|| model.add_state(machine, symbol));
    let transition =
        model.transition_between(source, target).unwrap_or_else(|| model.add_transition(source, target));
    model.transitions[transition].accepted = true;
    transition
}
