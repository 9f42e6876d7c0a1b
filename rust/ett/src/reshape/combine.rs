//! One model from several that learned different keys.

use foldhash::HashMap;

use super::Grouping;
use crate::{
    error::Error,
    groups::MOST_STORED_GROUPS,
    ids::{MachineId, OutputId, StateId, SymbolId, numbered},
    keys::Lane,
    learn::check_room,
    model::{Model, Outputs, SymbolSet},
    tape,
    token::Token,
    transducer::Transducer,
};

impl Transducer {
    /// What this one and `others` would have learned as one, under this one's options.
    pub fn combine(&self, others: &[&Self]) -> Result<Self, Error> {
        let merged = self.model.merged && others.iter().all(|other| other.model.merged);
        let mut whole = self.clone();
        whole.begin_change();
        whole.outdate_habits();
        whole.sweep();
        for &other in others {
            let mut other = other.clone();
            other.begin_change();
            other.sweep();
            whole.append(other);
        }
        if (2 * whole.model.history.values.all().len()).max(whole.review.values.all().len())
            > MOST_STORED_GROUPS
        {
            return Err(Error::TooManyGroups {
                value: whole.model.history.values.all().last().map(ToString::to_string).unwrap_or_default(),
            });
        }
        tape::trim(&mut whole.model.history, &mut whole.learning);
        // A merged machine may hold several states of one symbol, which only merging tells apart rightly.
        if !(merged && whole.options.reuse_states) {
            whole.regroup(as_learned_together(&whole.model, whole.options.reuse_states));
        }
        if merged {
            whole.merge();
        }
        let newest = whole.model.states.last().map_or("", |state| whole.model.symbol_name(state.symbol));
        check_room(&whole.model, &whole.options, 0, newest)?;
        Ok(whole)
    }

    /// Adds the machines and keys of `other`, keeping the machines apart.
    fn append(&mut self, other: Self) {
        let (model, theirs) = (&mut self.model, other.model);
        let symbols: Vec<_> =
            theirs.symbols.all().iter().map(|name| SymbolId(model.symbols.intern(name))).collect();
        let outputs: Vec<_> =
            theirs.outputs.all().iter().map(|name| OutputId(model.outputs.intern(name))).collect();
        let rename_outputs = |of: &mut Outputs| of.iter_mut().for_each(|output| *output = outputs[*output]);
        let rename_set = |set: &mut SymbolSet| *set = set.iter().map(|symbol| symbols[symbol]).collect();
        let machines: Vec<MachineId> =
            theirs.machines.iter().map(|&machine| model.add_machine(machine)).collect();
        let first_state = model.states.len() as u32;
        let moved = |state: StateId| state.through(|state| StateId(first_state + state.0));
        for mut state in theirs.states {
            rename_outputs(&mut state.outputs);
            let id = model.add_state(machines[state.machine], symbols[state.symbol]);
            model.states[id].absorb(&state);
        }
        for mut transition in theirs.transitions {
            rename_outputs(&mut transition.outputs);
            let id = model.add_transition(moved(transition.source), moved(transition.target));
            model.transitions[id].absorb(&transition);
        }
        if theirs.symbol_sets.given_up {
            model.symbol_sets.give_up();
        }
        for (mut set, runs) in theirs.symbol_sets.runs {
            rename_set(&mut set);
            model.symbol_sets.add(&set, runs);
        }
        model.pruned |= theirs.pruned;
        for (ours, theirs) in
            [(&mut model.rulings, theirs.rulings), (&mut model.key_rulings, theirs.key_rulings)]
        {
            theirs.into_iter().for_each(|(whom, rulings)| ours.entry(whom).or_default().extend(rulings));
        }
        let groups = model.history.absorb(&theirs.history, &symbols);
        append_lane(&mut self.learning, &other.learning, moved, |run| {
            rename_set(&mut run.progress.seen);
            run.tape.group = groups[usize::from(run.tape.group)];
            let events = run.excerpt.iter_mut().flat_map(|excerpt| &mut excerpt.events);
            events.for_each(|(symbol, _)| *symbol = symbols[*symbol]);
        });
        append_lane(&mut self.detection, &other.detection, moved, |_| ());
        let groups = self.review.absorb(other.review);
        append_lane(&mut self.monitoring, &other.monitoring, moved, |run| {
            rename_set(&mut run.progress.seen);
            // Its trail was in the numbers of another norm.
            (run.group, run.trail) = (groups[usize::from(run.group)], Default::default());
        });
    }
}

/// The events of `other` count as having come after those of `lane`. A key in both keeps its later run.
fn append_lane<R: Clone + Default>(
    lane: &mut Lane<R>,
    other: &Lane<R>,
    moved: impl Fn(StateId) -> StateId,
    rename: impl Fn(&mut R),
) {
    let handled = lane.clock.handled;
    for theirs in other.slots() {
        lane.visit(&theirs.key.text(), |slot| {
            if theirs.last_start >= slot.last_start {
                *slot = theirs.clone();
                rename(&mut slot.run);
                for token in &mut slot.tokens {
                    *token = Token {
                        state: moved(token.state),
                        origin: moved(token.origin),
                        sequence: token.sequence + handled,
                        ..*token
                    };
                }
            }
        });
    }
    lane.clock.handled += other.clock.handled;
    lane.clock.last_event = lane.clock.last_event.max(other.clock.last_event);
    lane.clock.advance(other.clock.now);
    lane.clock.reached = lane.clock.reached.max(other.clock.reached);
}

/// One learner has one machine for each first symbol, and in it one state for each symbol or, without
/// reuse, for each way there.
fn as_learned_together(model: &Model, reuse_states: bool) -> Grouping {
    let mut grouping = Grouping::of(model);
    let is_learned = |state: StateId| !model.machines[model.states[state].machine].taught;
    for same_symbol in model.ways_out(StateId::ENTRY).chunk_by(|a, b| a.symbol == b.symbol) {
        let mut targets = same_symbol.iter().map(|entry| entry.target).filter(|&state| is_learned(state));
        if let Some(first) = targets.next() {
            targets.for_each(|target| grouping.join(model, first, target));
        }
    }
    // The transition that made a state comes from an older one, so its group is settled by then.
    let mut made_from = vec![None; model.states.len()];
    for transition in &model.transitions {
        made_from[transition.target].get_or_insert(transition.source);
    }
    let mut oldest = HashMap::default();
    for (id, state) in numbered::<StateId, _>(&model.states).filter(|&(id, _)| is_learned(id)) {
        let way = made_from[id].filter(|_| !reuse_states).map(|source| grouping.leader(source));
        let first =
            *oldest.entry((grouping.machines.leader(state.machine.0), way, state.symbol)).or_insert(id);
        grouping.join(model, first, id);
    }
    grouping
}
