//! What users say of a finding: that it was normal, or that it must never be muted.

use super::{finding::Kind, norm::Norm, timing::leeway};
use crate::{
    error::Error,
    events::Time,
    ids::{MachineId, StateId, SymbolId, TransitionId},
    learn::check_room,
    model::{Exit, Fact, Machine, Model, Ruling, Shape, SymbolSet},
    run::RunRules,
    transducer::Transducer,
};

/// The parts of a [`super::Finding`] that say what happened.
#[derive(Clone, Debug)]
pub struct Acceptance {
    /// `None` for a row of `readiness` or of `changes`, which has only facts.
    pub kind: Option<Kind>,
    pub facts: Vec<Fact>,
    pub value: String,
    /// It is of a change, as against one run.
    pub is_change: bool,
    pub symbol: String,
    pub state: Option<u32>,
    pub after: Option<String>,
    pub gap: Option<Time>,
    pub seen: Vec<String>,
    /// If it holds for one key alone.
    pub key: Option<String>,
}

impl Acceptance {
    /// Its own, or for a finding that was stored without them, those that it must have had.
    fn facts(&self) -> Vec<Fact> {
        let (after, symbol) = (self.after.as_deref().unwrap_or_default(), &*self.symbol);
        match self.kind.filter(|_| self.facts.is_empty()) {
            Some(Kind::Unexpected | Kind::Rare) => vec![Fact::new(Shape::Step, [after, symbol])],
            Some(Kind::Incomplete) => vec![Fact::new(Shape::Step, [after, ""])],
            Some(Kind::Slow) => vec![Fact::new(Shape::Late, [after, symbol])],
            Some(Kind::Stalled) => vec![Fact::new(Shape::Stalled, [after])],
            _ => self.facts.clone(),
        }
    }
}

impl Transducer {
    /// After it, the same behaviour gives no such finding, unless a limit of the user's or a device's silence does.
    pub fn accept(&mut self, finding: &Acceptance) -> Result<(), Error> {
        let mut facts = require_facts(finding)?;
        let norm = self.take_watch(&RunRules::new(&self.options, &self.model)).norm;
        if facts[0].shape == Shape::Silent && facts[0].last().is_empty() {
            return Err(Error::Argument("to allow a longer silence, set silent_after".into()));
        }
        // A new value of `by` may have symbols that the graph has not.
        let is_in_graph = self.options.by.is_none() || source_of(finding, &norm, &self.model).is_ok();
        if let Some(kind) = finding.kind.filter(|_| is_in_graph && finding.key.is_none()) {
            self.accept_in_graph(finding, kind, &norm)?;
        }
        // A tight step may have been timed from further back than the state that would stall.
        let state = finding.after.as_deref().filter(|_| facts[0].shape == Shape::Late);
        facts.extend(state.map(|state| Fact::new(Shape::Late, [state, &finding.symbol])));
        if finding.is_change {
            self.review.settle_drifts(&finding.value, &facts[0], &norm.standards);
            facts.extend(self.review.settle(&finding.value, &facts[0]));
        }
        let rulings = match &finding.key {
            Some(key) => self.model.key_rulings.entry(key.as_str().into()).or_default(),
            None => self.model.rulings.entry(finding.value.as_str().into()).or_default(),
        };
        for fact in facts {
            let ruling = match (fact.shape, finding.gap, rulings.get(&fact)) {
                (Shape::Late, Some(gap), Some(&Ruling::Bound(known))) => {
                    Ruling::Bound(known.max(leeway(gap)))
                }
                (Shape::Late, Some(gap), _) => Ruling::Bound(leeway(gap)),
                (Shape::Early, Some(gap), Some(&Ruling::Bound(known))) => {
                    Ruling::Bound(known.min(gap / 3 * 2))
                }
                (Shape::Early, Some(gap), _) => Ruling::Bound(gap / 3 * 2),
                (Shape::Late | Shape::Early, None, _) => continue,
                (_, _, Some(Ruling::Normal)) => Ruling::Normal,
                _ if finding.is_change => Ruling::Normal,
                _ => Ruling::Pardoned,
            };
            rulings.insert(fact, ruling);
        }
        self.outdate_norm();
        Ok(())
    }

    /// After it, the same behaviour is a finding every time, however often it comes.
    pub fn reject(&mut self, finding: &Acceptance) -> Result<(), Error> {
        let mut facts = require_facts(finding)?;
        if facts[0].shape == Shape::Value {
            return Err(Error::Argument("a new value is never muted: it is learned, and then judged".into()));
        }
        facts.extend(self.review.settle(&finding.value, &facts[0]));
        let rulings = self.model.rulings.entry(finding.value.as_str().into()).or_default();
        rulings.extend(facts.into_iter().map(|fact| (fact, Ruling::Rejected)));
        self.outdate_norm();
        Ok(())
    }

    fn accept_in_graph(&mut self, finding: &Acceptance, kind: Kind, norm: &Norm) -> Result<(), Error> {
        let merged = source_of(finding, norm, &self.model)?;
        let source = merged.through(|state| norm.oldest_state[state]);
        let exits: Vec<Exit> = norm.model.ways_out(merged);
        let symbol = self.model.symbol(&finding.symbol);
        let taken = exits.iter().filter(|exit| exit.symbol == symbol);
        let mut taken: Vec<_> = taken.map(|exit| norm.oldest_transition[exit.transition]).collect();
        match kind {
            Kind::Unexpected | Kind::Rare => {
                if taken.is_empty() {
                    check_room(&self.model, &self.options, 1 + 2 * exits.len(), &finding.symbol)?;
                    self.begin_change();
                    taken.push(add_step(&mut self.model, norm, source, &finding.symbol, &exits));
                }
                taken.into_iter().for_each(|transition| self.model.transitions[transition].accepted = true);
            }
            Kind::Incomplete if !source.is_state() && !finding.facts.is_empty() => {}
            Kind::Stalled | Kind::Incomplete if !source.is_state() => {
                return Err(Error::Argument("the finding does not say which symbol it came `after`".into()));
            }
            Kind::Incomplete => {
                self.model.states[source].endings_mut().may_end = true;
                let sets = finding.facts.iter().filter(|fact| fact.shape == Shape::Set);
                let names = sets
                    .flat_map(|set| &set.symbols)
                    .map(|name| &**name)
                    .chain(finding.seen.iter().map(String::as_str));
                let seen: SymbolSet =
                    names.filter_map(|name| self.model.symbols.find(name)).map(SymbolId).collect();
                if seen != SymbolSet::default() {
                    self.model.symbol_sets.add(&seen, 0);
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn require_facts(finding: &Acceptance) -> Result<Vec<Fact>, Error> {
    let lacks =
        "it has no `fact`: give a whole row of `anomalies` or `changes()`, or a suspect of `readiness()`";
    Some(finding.facts()).filter(|facts| !facts.is_empty()).ok_or_else(|| Error::Argument(lacks.into()))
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
