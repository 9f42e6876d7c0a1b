//! The model as users see it, with a child's rows listed once.
//!
//! Rows that are not shared have the model's own ids. A child and its rows have ids that follow those,
//! so an id taken before `compress` still means one machine's row afterwards.

use std::collections::BTreeSet;

use crate::{
    error::Error,
    events::Time,
    ids::{MachineId, OutputId, StateId, TransitionId, numbered},
    keys::{Lane, Slot},
    model::{Fact, Model, Outputs, Role, Ruling, add_output},
    options::Decay,
    token::{self, Token},
    transducer::Transducer,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MachineRow {
    /// "machine"; or for a child, "regular" if `project` made it and "shared" if `compress` did.
    pub kind: &'static str,
    pub parents: Vec<u32>,
    pub states: u32,
    pub transitions: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateRow<'a> {
    pub id: u32,
    pub machine: u32,
    pub symbol: &'a str,
    pub count: u64,
    pub ends: u64,
    pub outputs: Vec<&'a str>,
    pub tokens: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransitionRow<'a> {
    pub id: u32,
    pub machine: u32,
    pub source: Option<&'a str>,
    pub symbol: &'a str,
    pub count: u64,
    pub hits: u64,
    pub outputs: Vec<&'a str>,
    pub source_state: Option<u32>,
    pub target_state: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TokenRow<'a> {
    pub key: String,
    /// "learn", "detect" or "monitor".
    pub mode: &'static str,
    pub machine: u32,
    pub state: u32,
    pub symbol: &'a str,
    pub started: Time,
    pub time: Time,
}

#[derive(Clone, Copy, Debug)]
pub enum Selection<'a> {
    Symbol(&'a str),
    State(u32),
    Transition(u32),
}

/// How a row of the model is listed.
#[derive(Clone, Copy)]
struct Listed {
    id: u32,
    machine: u32,
}

struct Layout {
    machines: Vec<MachineRow>,
    states: Vec<Listed>,
    transitions: Vec<Listed>,
}

impl Layout {
    fn of(Transducer { model, sharing, .. }: &Transducer) -> Self {
        let machine_row = |kind, parents| MachineRow { kind, parents, states: 0, transitions: 0 };
        let mut machines = vec![machine_row("machine", Vec::new()); model.machines.len()];
        let own = |id, state: StateId| Listed { id, machine: model.states[state].machine.0 };
        let mut states: Vec<_> = (0..model.states.len() as u32).map(|id| own(id, StateId(id))).collect();
        let mut transitions: Vec<_> =
            (0..).zip(&model.transitions).map(|(id, row)| own(id, row.target)).collect();

        let (mut next_state, mut next_transition) = (states.len() as u32, transitions.len() as u32);
        for child in &sharing.children {
            let machine = machines.len() as u32;
            let caller = |through: Option<usize>, machine: MachineId| {
                through.map_or(machine.0, |child| (model.machines.len() + child) as u32)
            };
            let parents: BTreeSet<_> =
                child.calls.iter().map(|call| caller(call.through, call.machine)).collect();
            machines.push(machine_row("shared", parents.into_iter().collect()));
            for call in &child.calls {
                (next_state..).zip(&call.states).for_each(|(id, &row)| states[row] = Listed { id, machine });
                (next_transition..)
                    .zip(&call.transitions)
                    .for_each(|(id, &row)| transitions[row] = Listed { id, machine });
            }
            next_state += child.calls[0].states.len() as u32;
            next_transition += child.calls[0].transitions.len() as u32;
        }

        let mut regular_child = vec![None; model.machines.len()];
        for (id, transition) in
            numbered::<TransitionId, _>(&model.transitions).filter(|(_, row)| row.role != Role::Parent)
        {
            let parent = model.states[transition.target].machine;
            let machine = *regular_child[parent].get_or_insert_with(|| {
                machines.push(machine_row("regular", vec![parent.0]));
                machines.len() as u32 - 1
            });
            transitions[id].machine = machine;
            for end in [transition.source, transition.target].into_iter().filter(|end| end.is_state()) {
                states[end].machine = machine;
            }
        }
        Self { machines, states, transitions }
    }
}

/// The model's rows in groups that are listed as one, in order of listed id.
fn copies(listed: &[Listed]) -> Vec<(Listed, Vec<usize>)> {
    let mut rows: Vec<_> = (0..listed.len()).collect();
    rows.sort_by_key(|&row| listed[row].id);
    rows.chunk_by(|&a, &b| listed[a].id == listed[b].id)
        .map(|rows| (listed[rows[0]], rows.to_vec()))
        .collect()
}

fn output_names<'a>(model: &'a Model, outputs: &Outputs) -> Vec<&'a str> {
    let mut names: Vec<&str> = outputs.iter().map(|output| &**model.outputs.name(output.0)).collect();
    names.sort_unstable();
    names
}

impl Transducer {
    /// By id.
    pub fn machines(&self) -> Vec<MachineRow> {
        let Layout { mut machines, states, transitions } = Layout::of(self);
        copies(&states).iter().for_each(|(listed, _)| machines[listed.machine as usize].states += 1);
        copies(&transitions)
            .iter()
            .for_each(|(listed, _)| machines[listed.machine as usize].transitions += 1);
        machines
    }

    pub fn states(&self) -> Vec<StateRow<'_>> {
        let model = &self.model;
        let mut tokens = vec![0; model.states.len()];
        self.visit_tokens(None, |_, _, token| tokens[token.state] += 1);
        let rows = copies(&Layout::of(self).states).into_iter().map(|(Listed { id, machine }, copies)| {
            let first = &model.states[copies[0]];
            StateRow {
                id,
                machine,
                symbol: model.symbol_name(first.symbol),
                count: copies.iter().map(|&row| model.states[row].count).sum(),
                ends: copies.iter().map(|&row| model.states[row].ends()).sum(),
                outputs: output_names(model, &first.outputs),
                tokens: copies.iter().map(|&row| tokens[row]).sum(),
            }
        });
        rows.collect()
    }

    pub fn transitions(&self) -> Vec<TransitionRow<'_>> {
        let (model, layout) = (&self.model, Layout::of(self));
        let rows = copies(&layout.transitions).into_iter().map(|(Listed { id, machine }, copies)| {
            let first = &model.transitions[copies[0]];
            TransitionRow {
                id,
                machine,
                source: model.state_name(first.source),
                symbol: model.symbol_name(model.states[first.target].symbol),
                count: copies.iter().map(|&row| model.transitions[row].count).sum(),
                hits: copies.iter().map(|&row| model.transitions[row].hits).sum(),
                outputs: output_names(model, &first.outputs),
                source_state: first.source.is_state().then(|| layout.states[first.source].id),
                target_state: layout.states[first.target].id,
            }
        });
        rows.collect()
    }

    /// The live tokens of one key or of all, sorted.
    pub fn tokens(&self, key: Option<&str>) -> Vec<TokenRow<'_>> {
        let (model, layout) = (&self.model, Layout::of(self));
        let mut rows = Vec::new();
        self.visit_tokens(key, |mode, key, token| {
            let (state, listed) = (&model.states[token.state], layout.states[token.state]);
            rows.push(TokenRow {
                key: key(),
                mode,
                machine: if token.in_child { listed.machine } else { state.machine.0 },
                state: listed.id,
                symbol: model.symbol_name(state.symbol),
                started: token.started,
                time: token.ended,
            });
        });
        rows.sort_unstable();
        rows
    }

    fn visit_tokens(
        &self,
        key: Option<&str>,
        mut visit: impl FnMut(&'static str, &dyn Fn() -> String, &Token),
    ) {
        fn in_lane<R: Clone>(
            lane: &Lane<R>,
            decay: Decay,
            key: Option<&str>,
            mut visit: impl FnMut(&dyn Fn() -> String, &Token),
        ) {
            let clocks = lane.clocks();
            let in_slot = |slot: &Slot<R>| {
                let clock = clocks.of(slot);
                let alive = token::distinct(&slot.tokens)
                    .filter(|token| decay.spares(token, clock.now, clock.handled + 1));
                alive
                    .filter(|token| token.state.is_state())
                    .for_each(|token| visit(&|| slot.key.text(), token));
            };
            match key {
                Some(key) => lane.get(key).into_iter().for_each(in_slot),
                None => lane.slots().for_each(in_slot),
            }
        }
        let options = &self.options;
        in_lane(&self.learning, options.run_decay(), key, |key, token| visit("learn", key, token));
        in_lane(&self.detection, options.detection_decay(), key, |key, token| visit("detect", key, token));
        in_lane(&self.monitoring, options.run_decay(), key, |key, token| visit("monitor", key, token));
    }

    /// Adds `output` to the selected rows. `machine` narrows them to those of a machine, with what it calls,
    /// or to a child's own.
    pub fn set_output(
        &mut self,
        output: &str,
        selection: Selection,
        machine: Option<u32>,
    ) -> Result<(), Error> {
        let (layout, model) = (Layout::of(self), &mut self.model);
        let is_in = |listed: Listed, state: StateId| {
            machine.is_none_or(|id| id == listed.machine || id == model.states[state].machine.0)
        };
        let (rows, what): (Vec<usize>, _) = match selection {
            Selection::Transition(id) => {
                let chosen = |&row: &usize| row == id as usize || layout.transitions[row].id == id;
                let rows = (0..model.transitions.len()).filter(chosen);
                (
                    rows.filter(|&row| is_in(layout.transitions[row], model.transitions[row].target))
                        .collect(),
                    format!("transition {id}"),
                )
            }
            Selection::State(id) => {
                let rows =
                    (0..model.states.len()).filter(|&row| row == id as usize || layout.states[row].id == id);
                (rows.filter(|&row| is_in(layout.states[row], row.into())).collect(), format!("state {id}"))
            }
            Selection::Symbol(name) => {
                let symbol = model.symbol(name);
                let rows = (0..model.states.len()).filter(|&row| model.states[row].symbol == symbol);
                (
                    rows.filter(|&row| is_in(layout.states[row], row.into())).collect(),
                    format!("state with the symbol {name:?}"),
                )
            }
        };
        if rows.is_empty() {
            let scope = machine.map_or("the model".into(), |id| format!("machine {id}"));
            return Err(Error::Argument(format!("{scope} has no {what}")));
        }
        let output = OutputId(model.outputs.intern(output));
        for row in rows {
            let is_transition = matches!(selection, Selection::Transition(_));
            add_output(
                if is_transition {
                    &mut model.transitions[row].outputs
                } else {
                    &mut model.states[row].outputs
                },
                output,
            );
        }
        self.sharing.release_changed(&self.model);
        self.outdate_norm();
        Ok(())
    }
}

/// What a user has said of a fact.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RulingRow<'a> {
    /// The value of `by`, or the empty one.
    pub value: &'a str,
    pub key: Option<&'a str>,
    pub fact: &'a Fact,
    pub is_accepted: bool,
    /// How long a step may take.
    pub bound: Option<Time>,
}

impl Transducer {
    pub fn rulings(&self) -> Vec<RulingRow<'_>> {
        let for_all = self.model.rulings.iter().map(|(value, rulings)| (&**value, None, rulings));
        let for_one = self.model.key_rulings.iter().map(|(key, rulings)| ("", Some(&**key), rulings));
        let rows = for_all.chain(for_one).flat_map(|(value, key, rulings)| {
            rulings.iter().map(move |(fact, &ruling)| {
                let bound = if let Ruling::Bound(bound) = ruling { Some(bound) } else { None };
                RulingRow { value, key, fact, is_accepted: ruling != Ruling::Rejected, bound }
            })
        });
        rows.collect()
    }
}
