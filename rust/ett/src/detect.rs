//! Detection: every machine looks for its sequences in every key's events.

use crate::{
    error::Error,
    events::{Event, Events, Slice, Time},
    ids::{MachineId, StateId, TransitionId},
    keys::{Router, Slot, Walker},
    model::{Exit, Model, Role},
    options::{Decay, Ties},
    report::{Notes, Outcome, Report},
    tally::Tally,
    token::{self, Token},
    transducer::Transducer,
};

impl Transducer {
    /// Finds learned sequences, treating transitions counted fewer than `threshold` times as absent.
    pub fn detect(&mut self, events: Events, threshold: u64) -> Result<Report, Error> {
        let decay = self.options.detection_decay();
        let (slice, mut report) = Slice::admit(events, &self.detection, decay, self.options.late)?;
        let may_fail = self.detection.len() + slice.len() > self.options.max_keys;
        self.all_or_nothing(may_fail, |Self { model, detection, options, is_learning, .. }| {
            *is_learning = false;
            let mut router = Router::new(&slice, options.threads);
            for round in router.rounds() {
                let walkers = router.run(detection, model, round.clone(), || {
                    Detecting::new(model, decay, options.ties, threshold)
                });
                let (notes, tallies): (Vec<_>, Vec<_>) =
                    walkers.into_iter().map(|walker| (walker.notes, walker.tally)).unzip();
                tallies.iter().for_each(|tally| tally.add_to(model, |same| same));
                report.collect(notes, &slice, model);
                detection.clock.pass(&slice, round.end, round.len());
                detection.tidy(&decay, options.max_keys, |_| ())?;
            }
            Ok(report)
        })
    }
}

struct Detecting<'a> {
    model: &'a Model,
    decay: Decay,
    ties: Ties,
    threshold: u64,
    notes: Notes,
    tally: Tally,
    /// The rest is scratch for one event. First, the tokens that it places.
    arrivals: Vec<Token>,
    /// Two of those may be in one place.
    may_meet: bool,
    running: Vec<Token>,
    /// The transitions taken, where a parent's and a child's run may take the same.
    taken: Vec<TransitionId>,
}

impl Walker for Detecting<'_> {
    type Run = ();

    #[inline]
    fn walk(&mut self, slot: &mut Slot<()>, event: &Event) {
        let mut outcome = Outcome::Unmatched;
        let mut staying = 0;
        let mut previous = None;
        let mut moved = false;
        let tokens = &mut slot.tokens[..];
        for at in 0..tokens.len() {
            let mut token = tokens[at];
            if !self.decay.spares(&token, event.start, event.sequence) {
                continue;
            }
            if !self.ties.is_ready(&token, event.start) {
                self.running.push(token);
                moved = false;
            } else if previous != Some(token.place()) {
                let exits = self.model.exits(token.state, event.symbol);
                moved = self.take(exits, token.state, token.in_child, token.started, event);
            }
            previous = Some(token.place());
            if moved {
                outcome = Outcome::Advanced;
            } else if token.outlasts_event(&self.decay) {
                tokens[staying] = token;
                staying += 1;
            }
        }
        if !self.running.is_empty() && self.fork(event) {
            outcome = outcome.min(Outcome::Forked);
        }
        if self.enter(event) {
            outcome = outcome.min(Outcome::Entered);
        }
        self.notes.outcome(event, outcome);
        slot.last_start = event.start;
        slot.tokens.truncate(staying);
        self.place(slot);
    }
}

impl<'a> Detecting<'a> {
    fn new(model: &'a Model, decay: Decay, ties: Ties, threshold: u64) -> Self {
        Self {
            model,
            decay,
            ties,
            threshold,
            notes: Notes::default(),
            tally: Tally::new(model),
            arrivals: Vec::new(),
            may_meet: false,
            running: Vec::new(),
            taken: Vec::new(),
        }
    }

    /// Takes those of `exits` that are open to the run, and returns whether there were any.
    #[inline(always)]
    fn take(
        &mut self,
        exits: &[Exit],
        source: StateId,
        in_child: bool,
        started: Time,
        event: &Event,
    ) -> bool {
        let mut any = false;
        for exit in exits {
            let (transition, target) =
                (&self.model.transitions[exit.transition], &self.model.states[exit.target]);
            let count = if source == StateId::ENTRY { target.count } else { transition.count };
            let closed = if in_child { Role::Parent } else { Role::Gained };
            if count < self.threshold || transition.role == closed {
                continue;
            }
            if self.model.projected {
                self.taken.push(exit.transition);
            } else {
                self.tally.hit(exit.transition);
            }
            self.notes.outputs(self.model, event, exit, started);
            self.may_meet |= target.ways_in > 1;
            self.arrivals.push(Token { in_child, ..Token::placed(event, exit.target, source, started) });
            any = true;
        }
        any
    }

    /// In each machine where no token moved, leaves from the origins of the newest running tokens.
    #[inline(never)]
    fn fork(&mut self, event: &Event) -> bool {
        let model = self.model;
        let machine_of =
            |token: &Token| -> (MachineId, bool) { (model.states[token.state].machine, token.in_child) };
        let mut moved: Vec<_> = self.arrivals.iter().map(machine_of).collect();
        moved.sort_unstable();
        let mut running = std::mem::take(&mut self.running);
        running.retain(|token| moved.binary_search(&machine_of(token)).is_err());
        running.sort_unstable_by_key(|token| (machine_of(token), token.origin, token.started));
        let mut any = false;
        for of_machine in running.chunk_by(|a, b| machine_of(a) == machine_of(b)) {
            let mut previous = StateId::DROPPED;
            for token in token::latest(of_machine).filter(|token| token.origin != StateId::DROPPED) {
                if std::mem::replace(&mut previous, token.origin) != token.origin {
                    let ways = model.ways(machine_of(token).0, token.origin, event.symbol);
                    any |= self.take(ways, token.origin, token.in_child, token.started, event);
                    self.may_meet = true;
                }
            }
        }
        running.clear();
        self.running = running;
        any
    }

    /// Takes each entry transition on the symbol, but not into a place that the event has just reached.
    #[inline]
    fn enter(&mut self, event: &Event) -> bool {
        let (entries, reached) = (self.model.entries(event.symbol), self.arrivals.len());
        if !self.may_meet && !self.model.projected {
            let any = self.take(entries, StateId::ENTRY, false, event.start, event);
            self.may_meet = false;
            return any;
        }
        self.arrivals.sort_unstable_by_key(Token::place);
        let mut any = false;
        for entry in entries {
            for in_child in [false, true] {
                if self.arrivals[..reached]
                    .binary_search_by_key(&(entry.target, in_child), Token::place)
                    .is_err()
                {
                    any |= self.take(&[*entry], StateId::ENTRY, in_child, event.start, event);
                }
            }
        }
        any
    }

    /// Adds the arrivals to the tokens that stay, which they replace where they meet.
    #[inline]
    fn place(&mut self, slot: &mut Slot<()>) {
        if !self.taken.is_empty() {
            self.taken.sort_unstable();
            self.taken.dedup();
            self.taken.drain(..).for_each(|transition| self.tally.hit(transition));
        }
        if std::mem::take(&mut self.may_meet) || !slot.tokens.is_empty() {
            token::unite(&mut self.arrivals);
            slot.tokens.retain(|old| self.arrivals.binary_search_by_key(&old.place(), Token::place).is_err());
        }
        slot.tokens.extend_from_slice(&self.arrivals);
        self.arrivals.clear();
    }
}
