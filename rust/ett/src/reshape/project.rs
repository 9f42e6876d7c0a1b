//! Projection: a machine's regular part is its transitions counted often enough, and the states they touch.

use super::Grouping;
use crate::{
    ids::{StateId, TransitionId, numbered},
    model::{Model, Role},
    reshape::Sharing,
    transducer::Transducer,
};

impl Transducer {
    /// With `isolate`, only the regular parts stay. Otherwise each becomes a child that also runs by itself.
    pub fn project(&mut self, threshold: u64, isolate: bool) {
        self.begin_change();
        self.sharing = Sharing::default();
        let mut part = RegularPart::of(&self.model, threshold);
        if isolate {
            part.add_entries(&mut self.model);
            self.model.pruned |= part.transitions.contains(&false);
            let grouping = Grouping::keeping(&self.model, part.states, part.transitions);
            self.regroup(grouping);
        } else {
            part.leave_out_whole_machines(&self.model, threshold);
            let known = self.model.transitions.len();
            part.add_entries(&mut self.model);
            for (index, transition) in
                self.model.transitions.iter_mut().enumerate().filter(|&(index, _)| part.transitions[index])
            {
                transition.role = if index < known { Role::Regular } else { Role::Gained };
                self.model.projected = true;
            }
        }
    }
}

/// Whether each row is in it.
struct RegularPart {
    states: Vec<bool>,
    transitions: Vec<bool>,
}

impl RegularPart {
    fn of(model: &Model, threshold: u64) -> Self {
        let mut states = vec![false; model.states.len()];
        for transition in model.transitions.iter().filter(|transition| transition.count >= threshold) {
            for end in [transition.source, transition.target].into_iter().filter(|end| end.is_state()) {
                states[end] = true;
            }
        }
        // A regular state keeps its own entry, however rare.
        let transitions = model.transitions.iter().map(|transition| {
            transition.count >= threshold
                || (transition.source == StateId::ENTRY && states[transition.target])
        });
        Self { transitions: transitions.collect(), states }
    }

    /// A machine with nothing rare needs no child.
    fn leave_out_whole_machines(&mut self, model: &Model, threshold: u64) {
        let mut has_rare = vec![false; model.machines.len()];
        for transition in model.transitions.iter().filter(|transition| transition.count < threshold) {
            has_rare[model.states[transition.target].machine] = true;
        }
        for (id, state) in numbered::<StateId, _>(&model.states) {
            self.states[id] &= has_rare[state.machine];
        }
        for (id, transition) in numbered::<TransitionId, _>(&model.transitions) {
            self.transitions[id] &= self.states[transition.target];
        }
    }

    /// Gives an entry to each regular state that a state outside the part leads to.
    fn add_entries(&mut self, model: &mut Model) {
        for id in (0..model.transitions.len()).map(TransitionId::from) {
            let (source, target) = (model.transitions[id].source, model.transitions[id].target);
            let leads_in = source.is_state() && !self.states[source] && self.states[target];
            if leads_in && model.transition_between(StateId::ENTRY, target).is_none() {
                model.add_transition(StateId::ENTRY, target);
                self.transitions.push(true);
            }
        }
    }
}
