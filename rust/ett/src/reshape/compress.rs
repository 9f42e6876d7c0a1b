//! Compression: parts that several machines have alike are stored and listed once, as children.
//!
//! Counts, hits and timing are kept for each caller, so every caller has rows of its own in the model
//! whatever is shared. A child records which of those rows are copies of each other. The engines never look
//! at it, which is why compression can change no result and costs detection nothing.

use foldhash::{HashMap, HashSet};

use super::isomorphism::{Found, Search};
use crate::{
    ids::{MachineId, StateId, TransitionId, numbered},
    model::{Model, Role},
    transducer::Transducer,
};

#[derive(Clone, Default)]
pub struct Sharing {
    /// No state or transition is in two of them.
    pub children: Vec<Child>,
}

#[derive(Clone)]
pub struct Child {
    /// Two or more. Those made through another child are adjacent, in the order of that child's calls.
    pub calls: Vec<Call>,
}

/// One copy of a child. At each position, the calls of a child have rows that are alike.
#[derive(Clone)]
pub struct Call {
    pub machine: MachineId,
    /// The child that makes the call, unless the machine does itself.
    pub through: Option<usize>,
    /// Its own states: not those of the children that it calls.
    pub states: Vec<StateId>,
    /// Among its own states and those of the children that it calls, but not within one of those.
    pub transitions: Vec<TransitionId>,
}

/// What has states of its own, and so may share some.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    Machine(MachineId),
    Child(usize),
}

impl Transducer {
    /// Shares connected parts of two states or more that make up at least `ratio` of each owner's states.
    pub fn compress(&mut self, ratio: f64) {
        loop {
            let (own_states, own_transitions) = self.sharing.own_rows(&self.model);
            let found = Search::new(&self.model, own_states, own_transitions, ratio).run();
            if found.is_empty() {
                break;
            }
            found.iter().for_each(|part| self.sharing.extract(part));
            self.sharing.drop_unshared();
        }
    }
}

impl Sharing {
    /// The owner of each state that may be shared, with a child's first call standing for all,
    /// and whether each transition may be.
    fn own_rows(&self, model: &Model) -> (Vec<Option<Owner>>, Vec<bool>) {
        let projected = model.transitions.iter().filter(|transition| transition.role != Role::Parent);
        let projected: HashSet<_> =
            projected.map(|transition| model.states[transition.target].machine).collect();
        let by_machine = |machine| (!projected.contains(&machine)).then_some(Owner::Machine(machine));
        let mut owners: Vec<_> = model.states.iter().map(|state| by_machine(state.machine)).collect();
        for (index, child) in self.children.iter().enumerate() {
            for (number, call) in child.calls.iter().enumerate() {
                call.states
                    .iter()
                    .for_each(|&state| owners[state] = (number == 0).then_some(Owner::Child(index)));
            }
        }
        // A transition that a machine has learned between a child's states is not the child's.
        let is_machines =
            |state: StateId| state.is_state() && matches!(owners[state], Some(Owner::Machine(_)));
        let mut usable: Vec<_> =
            model.transitions.iter().map(|row| is_machines(row.source) && is_machines(row.target)).collect();
        for (index, child) in self.children.iter().enumerate() {
            for &id in &child.calls[0].transitions {
                let ends = [model.transitions[id].source, model.transitions[id].target];
                usable[id] = ends.iter().all(|&state| owners[state] == Some(Owner::Child(index)));
            }
        }
        (owners, usable)
    }

    /// Moves a part out of each of its owners into a new child.
    fn extract(&mut self, part: &[Found]) {
        let mut calls = Vec::new();
        for Found { owner, states, transitions } in part {
            match *owner {
                Owner::Machine(machine) => {
                    calls.push(Call {
                        machine,
                        through: None,
                        states: states.clone(),
                        transitions: transitions.clone(),
                    });
                }
                Owner::Child(index) => {
                    let outer = &mut self.children[index].calls;
                    let (state_at, transition_at) =
                        (positions(&outer[0].states, states), positions(&outer[0].transitions, transitions));
                    // A child that gives up all its rows is replaced, not left as an empty shell.
                    let is_whole = outer[0].states.len() == states.len()
                        && outer[0].transitions.len() == transitions.len();
                    calls.extend(outer.iter_mut().map(|call| Call {
                        machine: call.machine,
                        through: if is_whole { call.through } else { Some(index) },
                        states: take_out(&mut call.states, &state_at),
                        transitions: take_out(&mut call.transitions, &transition_at),
                    }));
                    if is_whole {
                        outer.clear();
                    }
                }
            }
        }
        self.children.push(Child { calls });
    }

    /// Gives a machine its own copy of all that it calls, if its outputs there differ from the other callers'.
    pub fn release_changed(&mut self, model: &Model) {
        let mut changed = HashSet::default();
        for child in &self.children {
            let outputs = |call: &Call| -> Vec<_> {
                let of_states = call.states.iter().map(|&state| &model.states[state].outputs);
                of_states
                    .chain(call.transitions.iter().map(|&transition| &model.transitions[transition].outputs))
                    .collect()
            };
            let mut callers: HashMap<_, Vec<MachineId>> = HashMap::default();
            child.calls.iter().for_each(|call| callers.entry(outputs(call)).or_default().push(call.machine));
            let mut groups: Vec<_> = callers.into_iter().collect();
            groups.sort_unstable_by(|a, b| b.1.len().cmp(&a.1.len()).then(a.0.cmp(&b.0)));
            changed.extend(groups.into_iter().skip(1).flat_map(|(_, machines)| machines));
        }
        self.children
            .iter_mut()
            .for_each(|child| child.calls.retain(|call| !changed.contains(&call.machine)));
        self.drop_unshared();
    }

    /// A child left with one call goes back to its caller: the machine, since a child that is called
    /// through another has at least as many calls as that one.
    fn drop_unshared(&mut self) {
        let mut kept = 0..;
        let new_index: Vec<_> = self
            .children
            .iter()
            .map(|child| if child.calls.len() > 1 { kept.next() } else { None })
            .collect();
        self.children.retain(|child| child.calls.len() > 1);
        for call in self.children.iter_mut().flat_map(|child| &mut child.calls) {
            call.through = call.through.and_then(|index| new_index[index]);
        }
    }

    /// Where each of the model's states is held: the child, the call and the position.
    pub fn locate_states(&self, model: &Model) -> Vec<Option<(usize, usize, usize)>> {
        let mut located = vec![None; model.states.len()];
        for (index, child) in self.children.iter().enumerate() {
            for (number, call) in numbered::<usize, _>(&child.calls) {
                call.states
                    .iter()
                    .enumerate()
                    .for_each(|(position, &state)| located[state] = Some((index, number, position)));
            }
        }
        located
    }
}

fn positions<T: Copy + Eq + std::hash::Hash>(all: &[T], chosen: &[T]) -> Vec<usize> {
    let position: HashMap<T, usize> = all.iter().copied().zip(0..).collect();
    chosen.iter().filter_map(|row| position.get(row).copied()).collect()
}

/// Removes the rows at `positions`, and returns them in that order.
fn take_out<T: Copy>(rows: &mut Vec<T>, positions: &[usize]) -> Vec<T> {
    let taken = positions.iter().map(|&at| rows[at]).collect();
    let mut stays = vec![true; rows.len()];
    positions.iter().for_each(|&at| stays[at] = false);
    let mut stays = stays.into_iter();
    rows.retain(|_| stays.next() == Some(true));
    taken
}
