//! Takes a symbol out of a model, as if its events had been skipped in learning.

use foldhash::HashSet;

use super::Grouping;
use crate::{
    ids::StateId,
    keys::Lane,
    model::{Model, State, SymbolSet, Transition},
    transducer::Transducer,
};

impl Transducer {
    /// Each way through a state of this symbol becomes a transition past it, and what ended in such a state,
    /// or rests there, does so in the state before.
    pub fn bypass(&mut self, name: &str) {
        let symbol = self.model.symbol(name);
        if !self.model.states.iter().any(|state| state.symbol == symbol) {
            return;
        }
        self.begin_change();
        let model = &mut self.model;
        let stays: Vec<bool> = model.states.iter().map(|state| state.symbol != symbol).collect();
        let is_kept = |state: StateId| !state.is_state() || stays[state];
        let mut before = vec![StateId::DROPPED; stays.len()];
        for way_in in model.transitions.clone().iter().filter(|way| is_kept(way.source) && !stays[way.target])
        {
            lead_past(model, way_in, &stays).into_iter().for_each(|passed| before[passed] = way_in.source);
        }
        let without = |set: &SymbolSet| set.iter().filter(|&other| other != symbol).collect();
        for (set, runs) in std::mem::take(&mut model.symbol_sets.runs) {
            model.symbol_sets.add(&without(&set), runs);
        }
        step_back(&mut self.learning, &stays, &before, |run| run.progress.seen = without(&run.progress.seen));
        step_back(&mut self.detection, &stays, &before, |_| ());
        step_back(&mut self.monitoring, &stays, &before, |run| {
            run.progress.seen = without(&run.progress.seen)
        });
        let transitions =
            self.model.transitions.iter().map(|way| is_kept(way.source) && stays[way.target]).collect();
        self.regroup(Grouping::keeping(&self.model, stays, transitions));
    }
}

/// Joins the source of `way_in` to every state that lies just beyond its target, and gives the states passed.
fn lead_past(model: &mut Model, way_in: &Transition, stays: &[bool]) -> HashSet<StateId> {
    let (mut passed, mut waiting) = (HashSet::from_iter([way_in.target]), vec![way_in.target]);
    while let Some(state) = waiting.pop() {
        if way_in.source.is_state() {
            let gone = State { count: 0, ..model.states[state].clone() };
            model.states[way_in.source].absorb(&gone);
        }
        for exit in model.ways_out(state) {
            if stays[exit.target.index()] {
                let mut way_out = model.transitions[exit.transition].clone();
                way_out.count = way_out.count.min(way_in.count);
                way_out.gaps.absorb(&way_in.gaps);
                let known = model.transition_between(way_in.source, exit.target);
                let past = known.unwrap_or_else(|| model.add_transition(way_in.source, exit.target));
                model.transitions[past].absorb(&way_out);
            } else if passed.insert(exit.target) {
                waiting.push(exit.target);
            }
        }
    }
    passed
}

/// Moves each token on a state that goes to where it came from.
fn step_back<R: Clone>(lane: &mut Lane<R>, stays: &[bool], before: &[StateId], revise: impl Fn(&mut R)) {
    let is_kept = |state: StateId| state.is_state() && stays[state.index()];
    lane.revise(|slot| {
        revise(&mut slot.run);
        for token in slot.tokens.iter_mut().filter(|token| token.state.is_state() && !is_kept(token.state)) {
            let earlier =
                [token.origin, before[token.state.index()]].into_iter().find(|&state| is_kept(state));
            (token.state, token.origin) = (earlier.unwrap_or(token.state), StateId::DROPPED);
        }
    });
}
