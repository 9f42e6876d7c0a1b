//! What learning and monitoring share: a key has one run, which an event takes on from one set of places.

use smallvec::SmallVec;

use crate::{
    events::{Event, Time},
    ids::{MachineId, StateId, SymbolId},
    model::{Bucket, Model, SymbolSet},
    options::{Decay, Options, Ties},
    report::Outcome,
    stops::WorkClock,
    token::{self, Token, Tokens},
};

/// The options as they bear on a run.
pub struct RunRules {
    pub decay: Decay,
    pub ties: Ties,
    pub clock: WorkClock,
    final_symbols: Vec<SymbolId>,
}

impl RunRules {
    /// The model has a name for every final symbol: see `Transducer::configured`.
    pub fn new(options: &Options, model: &Model) -> Self {
        let final_symbols = options.final_symbols.iter().map(|name| model.symbol(name)).collect();
        Self { decay: options.run_decay(), ties: options.ties, clock: WorkClock::of(options), final_symbols }
    }

    pub fn has_final_symbols(&self) -> bool {
        !self.final_symbols.is_empty()
    }

    /// That of the time which a step took, if that says anything.
    #[inline]
    pub fn bucket(&self, gap: Time, event: &Event) -> Option<Bucket> {
        (self.clock.is_timed && (gap > 0 || !event.is_untimed)).then(|| Bucket::of(gap))
    }

    #[inline]
    pub fn is_final(&self, symbol: SymbolId) -> bool {
        self.has_final_symbols() && self.final_symbols.contains(&symbol)
    }
}

#[derive(Clone, Default)]
pub struct Progress {
    /// When the run came to its latest symbol. Repeats of the symbol leave this as it is.
    pub since: Time,
    pub seen: SymbolSet,
}

impl Progress {
    #[inline]
    pub fn arrive(&mut self, event: &Event, is_repeat: bool) {
        if !is_repeat {
            self.since = event.end;
        }
    }

    /// When the run came to the state of `token`, given the number of its newest token's event.
    #[inline]
    pub fn arrival(&self, token: &Token, newest: u64) -> Time {
        if token.sequence == newest { self.since } else { token.ended }
    }
}

/// A place that an event leaves from.
#[derive(Clone, Copy)]
pub struct Source {
    pub state: StateId,
    /// As [`crate::model::Transition::gaps`] has it. A fork or an entry has none.
    pub gap: Option<Time>,
}

/// Where an event leaves from.
pub struct Departure {
    pub outcome: Outcome,
    /// `None` if the event starts a run and no machine has an entry on its symbol.
    pub machine: Option<MachineId>,
    /// Distinct, and never empty.
    pub sources: SmallVec<[Source; 2]>,
    pub started: Time,
    /// The event has the symbol of the run's previous one.
    pub is_repeat: bool,
}

impl Departure {
    /// `tokens` are all alive. `locate` finds a token's state in `model`.
    #[inline]
    pub fn plan(
        model: &Model,
        tokens: &[Token],
        progress: &Progress,
        event: &Event,
        ties: Ties,
        locate: impl Fn(StateId) -> StateId,
    ) -> Self {
        let mut plan = Self {
            outcome: Outcome::Advanced,
            machine: None,
            sources: SmallVec::new(),
            started: event.start,
            is_repeat: false,
        };
        let newest = token::newest(tokens);
        let placed = token::distinct(tokens).filter(|token| token.state.is_state());
        for token in placed.filter(|token| ties.is_ready(token, event.start)) {
            let state = locate(token.state);
            let is_repeat = model.states[state].symbol == event.symbol;
            let from = if is_repeat { token.ended } else { progress.arrival(token, newest) };
            plan.is_repeat |= is_repeat;
            plan.leave(
                model.states[state].machine,
                state,
                Some(event.start.saturating_sub(from)),
                token.started,
            );
        }
        if plan.sources.is_empty() {
            plan.outcome = Outcome::Forked;
            for token in token::latest(tokens)
                .filter(|token| token.state.is_state() && token.origin != StateId::DROPPED)
            {
                plan.leave(
                    model.states[locate(token.state)].machine,
                    token.origin.through(&locate),
                    None,
                    token.started,
                );
            }
        }
        if plan.sources.is_empty() {
            plan.outcome = Outcome::Entered;
            plan.machine =
                model.entries(event.symbol).first().map(|entry| model.states[entry.target].machine);
            plan.sources.push(Source { state: StateId::ENTRY, gap: None });
        }
        plan
    }

    /// Whether the machine has a transition for the event from every source.
    pub fn is_known(&self, model: &Model, machine: MachineId, event: &Event) -> bool {
        self.sources.iter().all(|source| !model.ways(machine, source.state, event.symbol).is_empty())
    }

    #[inline]
    fn leave(&mut self, machine: MachineId, state: StateId, gap: Option<Time>, started: Time) {
        self.machine = Some(machine);
        self.started = self.started.min(started);
        if self.sources.iter().all(|source| source.state != state) {
            self.sources.push(Source { state, gap });
        }
    }

    /// Consumes the tokens that the event left from, and places `arrivals`, which it empties.
    #[inline]
    pub fn complete(&self, tokens: &mut Tokens, arrivals: &mut Vec<Token>, event: &Event, rules: &RunRules) {
        if self.outcome != Outcome::Entered {
            for mut running in tokens.iter().copied().filter(|token| !rules.ties.is_ready(token, event.start))
            {
                if running.outlasts_event(&rules.decay) {
                    arrivals.push(running);
                }
            }
        }
        if arrivals.len() > 1 {
            token::unite(arrivals);
        }
        tokens.clear();
        tokens.extend(arrivals.drain(..));
    }
}
