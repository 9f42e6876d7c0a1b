//! Builds a model in which chosen states are one, and others are gone.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use crate::{
    ids::{MachineId, OutputId, StateId, SymbolId, TransitionId, numbered},
    model::Model,
};

/// Disjoint sets of ids, each led by its oldest member.
#[derive(Clone)]
pub struct Groups(Vec<u32>);

impl Groups {
    pub fn apart(len: usize) -> Self {
        Self((0..len as u32).collect())
    }

    pub fn leader(&mut self, mut id: u32) -> u32 {
        while self.0[id as usize] != id {
            let grandparent = self.0[self.0[id as usize] as usize];
            self.0[id as usize] = grandparent;
            id = grandparent;
        }
        id
    }

    pub fn join(&mut self, a: u32, b: u32) {
        let (a, b) = (self.leader(a), self.leader(b));
        self.0[a.max(b) as usize] = a.min(b);
    }
}

pub struct Grouping {
    pub machines: Groups,
    /// The machines of a group's states are in one group too.
    states: Groups,
    keeps_state: Vec<bool>,
    /// A kept transition's ends are kept too.
    keeps_transition: Vec<bool>,
}

pub struct Renumbered {
    /// By old id: the new one, or `DROPPED`.
    pub states: Vec<StateId>,
    /// By new id: the old id of its oldest member.
    pub oldest_states: Vec<StateId>,
    pub oldest_transitions: Vec<TransitionId>,
}

impl Grouping {
    /// One that changes nothing.
    pub fn of(model: &Model) -> Self {
        Self::keeping(model, vec![true; model.states.len()], vec![true; model.transitions.len()])
    }

    pub fn keeping(model: &Model, keeps_state: Vec<bool>, keeps_transition: Vec<bool>) -> Self {
        let (machines, states) = (Groups::apart(model.machines.len()), Groups::apart(model.states.len()));
        Self { machines, states, keeps_state, keeps_transition }
    }

    /// States of different machines correspond if they have one symbol, and share an output or have none.
    pub fn for_merge(model: &Model) -> Self {
        let mut alike: HashMap<(SymbolId, Option<OutputId>), Vec<StateId>> = HashMap::default();
        for (id, state) in numbered(&model.states) {
            let outputs = state.outputs.iter().copied().map(Some);
            for output in outputs.chain(state.outputs.is_empty().then_some(None)) {
                alike.entry((state.symbol, output)).or_default().push(id);
            }
        }
        let mut grouping = Self::of(model);
        for states in alike.values() {
            // Once two machines have such states, a chain of correspondences links them all.
            if states.iter().any(|&state| model.states[state].machine != model.states[states[0]].machine) {
                states.iter().for_each(|&state| grouping.join(model, states[0], state));
            }
        }
        grouping
    }

    pub fn join(&mut self, model: &Model, a: StateId, b: StateId) {
        self.states.join(a.0, b.0);
        self.machines.join(model.states[a].machine.0, model.states[b].machine.0);
    }

    pub fn leader(&mut self, state: StateId) -> StateId {
        state.through(|state| StateId(self.states.leader(state.0)))
    }

    /// Each new row is as old as its oldest member. A machine with no state left goes.
    pub fn apply(mut self, old: &Model) -> (Model, Renumbered) {
        let mut new = old.emptied();
        let new_machine = self.add_machines(old, &mut new);
        let mut renumbered =
            Renumbered { states: Vec::new(), oldest_states: Vec::new(), oldest_transitions: Vec::new() };
        for (id, state) in numbered::<StateId, _>(&old.states) {
            let leader = self.leader(id);
            let new_id = if !self.keeps_state[id] {
                StateId::DROPPED
            } else if leader == id {
                renumbered.oldest_states.push(id);
                new.add_state(new_machine[state.machine], state.symbol)
            } else {
                renumbered.states[leader]
            };
            if new_id.is_state() {
                new.states[new_id].absorb(state);
            }
            renumbered.states.push(new_id);
        }
        let mut by_ends = HashMap::default();
        for (id, transition) in
            numbered::<TransitionId, _>(&old.transitions).filter(|&(id, _)| self.keeps_transition[id])
        {
            let [source, target] = [transition.source, transition.target]
                .map(|end| end.through(|state| renumbered.states[state]));
            let new_id = match by_ends.entry((source, target)) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(unknown) => {
                    renumbered.oldest_transitions.push(id);
                    *unknown.insert(new.add_transition(source, target))
                }
            };
            new.transitions[new_id].absorb(transition);
        }
        new.merged = old.merged;
        (new, renumbered)
    }

    /// Returns the new id of each old machine that keeps a state.
    fn add_machines(&mut self, old: &Model, new: &mut Model) -> Vec<MachineId> {
        let mut has_states = vec![false; old.machines.len()];
        for (_, state) in numbered::<StateId, _>(&old.states).filter(|&(id, _)| self.keeps_state[id]) {
            has_states[self.machines.leader(state.machine.0) as usize] = true;
        }
        let mut new_ids: Vec<MachineId> = Vec::new();
        for (id, &machine) in numbered::<MachineId, _>(&old.machines) {
            let leader = MachineId(self.machines.leader(id.0));
            new_ids.push(if leader != id {
                new_ids[leader]
            } else if has_states[id] {
                new.add_machine(machine)
            } else {
                MachineId(u32::MAX)
            });
        }
        new_ids
    }
}
