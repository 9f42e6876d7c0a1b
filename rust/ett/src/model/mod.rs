//! The machines, as flat tables of states and transitions, with what has been learned about each.

mod durations;
mod history;
mod names;
mod rulings;
mod symbol_sets;

use foldhash::HashMap;
use smallvec::SmallVec;

pub use self::{
    durations::{Bucket, Durations},
    history::{Edge, Excerpt, History, LONGEST_EXCERPT, Sample, Talk},
    names::Names,
    rulings::{Fact, Name, Ruling, Rulings, Shape},
    symbol_sets::{SymbolSet, SymbolSets},
};
use crate::{
    events::Time,
    ids::{MachineId, OutputId, StateId, SymbolId, TransitionId},
};

/// Distinct, in order of id.
pub type Outputs = Vec<OutputId>;

/// Returns whether `output` is new to them.
pub fn add_output(outputs: &mut Outputs, output: OutputId) -> bool {
    outputs.binary_search(&output).map_err(|at| outputs.insert(at, output)).is_err()
}

#[derive(Clone, Copy, Default)]
pub struct Machine {
    /// It began as one taught sequence, and so stands for no other model's machine in `combine`.
    pub taught: bool,
}

#[derive(Clone)]
pub struct State {
    pub symbol: SymbolId,
    pub machine: MachineId,
    /// How many transitions lead here. Only where there are several can two tokens arrive together.
    pub ways_in: u32,
    pub outputs: Outputs,
    pub count: u64,
    pub endings: Option<Box<Endings>>,
}

/// What is known of the runs that did not leave a state.
#[derive(Clone, Default)]
pub struct Endings {
    /// How many ended here.
    pub count: u64,
    /// How long each, ended or not, was seen to stay here, and to be silent.
    pub stays: Durations,
    pub silences: Durations,
    /// An operator has accepted that runs end here, or that they stop here for any length of time.
    pub may_end: bool,
    pub may_rest: bool,
}

#[derive(Clone)]
pub struct Transition {
    /// A state of the target's machine, or `ENTRY`.
    pub source: StateId,
    pub target: StateId,
    pub outputs: Outputs,
    pub role: Role,
    pub count: u64,
    pub hits: u64,
    /// For a repeat of a symbol, the time since the previous event; otherwise the time spent in the source.
    pub gaps: Durations,
    /// An operator has accepted it, so it is never rare.
    pub accepted: bool,
    /// The longest gap that an operator accepted in version 1. Later ones are rulings.
    pub accepted_gap: Time,
}

/// A transition's part in a machine that has been projected onto a child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Only runs of the whole machine take it. So it is everywhere else, too.
    Parent,
    /// In the regular part: the child's own runs take it as well.
    Regular,
    /// An entry that only the child has. These are the last transitions of the model.
    Gained,
}

/// A transition as the index holds it.
#[derive(Clone, Copy)]
pub struct Exit {
    pub symbol: SymbolId,
    pub target: StateId,
    pub transition: TransitionId,
}

#[derive(Clone, Default)]
pub struct Model {
    pub symbols: Names,
    pub outputs: Names,
    pub machines: Vec<Machine>,
    /// Rows are added only by [`Self::add_state`] and [`Self::add_transition`], which keep the indexes.
    pub states: Vec<State>,
    pub transitions: Vec<Transition>,
    pub symbol_sets: SymbolSets,
    pub history: History,
    /// By the value of `by`, and by key.
    pub rulings: Rulings,
    pub key_rulings: Rulings,
    /// Its rare transitions were dropped on purpose, so a step that it lacks is always a finding.
    pub pruned: bool,
    /// Some machine has a projected child.
    pub projected: bool,
    /// It has been merged, and has gained no machine since.
    pub merged: bool,
    /// By source, sorted by symbol.
    exits: Vec<SmallVec<[Exit; 2]>>,
    /// By symbol, sorted by machine.
    entries: Vec<Vec<Exit>>,
    oldest_state: HashMap<(MachineId, SymbolId), StateId>,
}

impl Model {
    /// A model with the same names and knowledge of runs, and no machine.
    pub fn emptied(&self) -> Self {
        Self {
            symbols: self.symbols.clone(),
            outputs: self.outputs.clone(),
            symbol_sets: self.symbol_sets.clone(),
            history: self.history.clone(),
            rulings: self.rulings.clone(),
            key_rulings: self.key_rulings.clone(),
            pruned: self.pruned,
            ..Self::default()
        }
    }

    #[inline]
    pub fn symbol(&self, name: &str) -> SymbolId {
        self.symbols.find(name).map_or(SymbolId::UNKNOWN, SymbolId)
    }

    /// What users have said of a fact, for one value of `by`.
    pub fn ruling(&self, value: &str, fact: &Fact) -> Option<Ruling> {
        self.rulings.get(value)?.get(fact).copied()
    }

    pub fn symbol_name(&self, symbol: SymbolId) -> &str {
        self.symbols.name(symbol.0)
    }

    pub fn state_name(&self, state: StateId) -> Option<&str> {
        state.is_state().then(|| self.symbol_name(self.states[state].symbol))
    }

    pub fn all_exits(&self, state: StateId) -> &[Exit] {
        &self.exits[state]
    }

    #[inline(always)]
    pub fn exits(&self, state: StateId, symbol: SymbolId) -> &[Exit] {
        let exits = self.all_exits(state);
        // The usual few are told apart without a branch to mispredict.
        match exits {
            [only] => &exits[..usize::from(only.symbol == symbol)],
            [first, second] => {
                &exits[usize::from(first.symbol < symbol) + usize::from(second.symbol < symbol)
                    ..usize::from(first.symbol <= symbol) + usize::from(second.symbol <= symbol)]
            }
            _ => equal_range(exits, |exit| exit.symbol, symbol),
        }
    }

    /// The entry transitions on `symbol`, oldest machine first.
    #[inline]
    pub fn entries(&self, symbol: SymbolId) -> &[Exit] {
        self.entries.get(symbol.index()).map_or(&[], Vec::as_slice)
    }

    /// Every transition from a state, or from any machine's entry, sorted by symbol.
    pub fn ways_out(&self, source: StateId) -> Vec<Exit> {
        if source.is_state() { self.all_exits(source).to_vec() } else { self.entries.concat() }
    }

    /// The transitions on `symbol` from `source`, which is a state of `machine` or its entry.
    #[inline]
    pub fn ways(&self, machine: MachineId, source: StateId, symbol: SymbolId) -> &[Exit] {
        if source == StateId::ENTRY {
            equal_range(self.entries(symbol), |entry| self.states[entry.target].machine, machine)
        } else {
            self.exits(source, symbol)
        }
    }

    /// Of the transition and of its target.
    #[inline]
    pub fn outputs_of(&self, exit: &Exit) -> impl Iterator<Item = OutputId> {
        self.states[exit.target].outputs.iter().chain(&self.transitions[exit.transition].outputs).copied()
    }

    /// The count that a detection threshold is held against.
    #[inline]
    pub fn support(&self, exit: &Exit) -> u64 {
        let transition = &self.transitions[exit.transition];
        if transition.source == StateId::ENTRY { self.states[exit.target].count } else { transition.count }
    }

    pub fn oldest_state(&self, machine: MachineId, symbol: SymbolId) -> Option<StateId> {
        self.oldest_state.get(&(machine, symbol)).copied()
    }

    pub fn transition_between(&self, source: StateId, target: StateId) -> Option<TransitionId> {
        let State { machine, symbol, .. } = self.states[target];
        self.ways(machine, source, symbol)
            .iter()
            .find(|exit| exit.target == target)
            .map(|exit| exit.transition)
    }

    pub fn add_machine(&mut self, machine: Machine) -> MachineId {
        self.merged = false;
        self.machines.push(machine);
        MachineId::from(self.machines.len() - 1)
    }

    pub fn add_state(&mut self, machine: MachineId, symbol: SymbolId) -> StateId {
        let state = StateId::from(self.states.len());
        self.states.push(State {
            symbol,
            machine,
            ways_in: 0,
            outputs: Outputs::new(),
            count: 0,
            endings: None,
        });
        self.exits.push(SmallVec::new());
        self.oldest_state.entry((machine, symbol)).or_insert(state);
        state
    }

    pub fn add_transition(&mut self, source: StateId, target: StateId) -> TransitionId {
        let transition = TransitionId::from(self.transitions.len());
        self.transitions.push(Transition {
            source,
            target,
            outputs: Outputs::new(),
            role: Role::Parent,
            count: 0,
            hits: 0,
            gaps: Durations::default(),
            accepted: false,
            accepted_gap: 0,
        });
        self.states[target].ways_in += 1;
        let State { machine, symbol, .. } = self.states[target];
        let exit = Exit { symbol, target, transition };
        if source == StateId::ENTRY {
            if self.entries.len() <= symbol.index() {
                self.entries.resize(symbol.index() + 1, Vec::new());
            }
            let entries = &mut self.entries[symbol];
            entries
                .insert(entries.partition_point(|other| self.states[other.target].machine <= machine), exit);
        } else {
            let exits = &mut self.exits[source];
            exits.insert(exits.partition_point(|other| other.symbol <= symbol), exit);
        }
        transition
    }

    /// Folds every projected child back into its parent.
    pub fn unproject(&mut self) {
        while let Some(gained) = self.transitions.pop_if(|transition| transition.role == Role::Gained) {
            self.states[gained.target].ways_in -= 1;
        }
        for entries in &mut self.entries {
            entries.retain(|entry| entry.transition.index() < self.transitions.len());
        }
        self.transitions.iter_mut().for_each(|transition| transition.role = Role::Parent);
        self.projected = false;
    }
}

fn equal_range<K: Ord>(exits: &[Exit], key: impl Fn(&Exit) -> K, wanted: K) -> &[Exit] {
    let from = &exits[exits.partition_point(|exit| key(exit) < wanted)..];
    &from[..from.iter().take_while(|exit| key(exit) == wanted).count()]
}

impl State {
    pub fn endings_mut(&mut self) -> &mut Endings {
        self.endings.get_or_insert_default()
    }

    pub fn ends(&self) -> u64 {
        self.endings.as_ref().map_or(0, |endings| endings.count)
    }

    /// Takes on the outputs of `other`, and all that was learned about it.
    pub fn absorb(&mut self, other: &Self) {
        other.outputs.iter().for_each(|&output| _ = add_output(&mut self.outputs, output));
        self.count += other.count;
        if let Some(other) = &other.endings {
            let endings = self.endings_mut();
            endings.count += other.count;
            endings.stays.absorb(&other.stays);
            endings.silences.absorb(&other.silences);
            endings.may_end |= other.may_end;
            endings.may_rest |= other.may_rest;
        }
    }
}

impl Transition {
    /// Takes on the outputs of `other`, and all that was learned about it.
    pub fn absorb(&mut self, other: &Self) {
        other.outputs.iter().for_each(|&output| _ = add_output(&mut self.outputs, output));
        self.count += other.count;
        self.hits += other.hits;
        self.gaps.absorb(&other.gaps);
        self.accepted |= other.accepted;
        self.accepted_gap = self.accepted_gap.max(other.accepted_gap);
    }
}
