//! Moves a key's tokens by one event, in any model.

use crate::{
    events::{Event, Time},
    ids::{MachineId, StateId, TransitionId},
    keys::{Slot, Walker},
    model::{Exit, Model, Role},
    options::{Decay, Ties},
    report::{Notes, Outcome},
    tally::Tally,
    token::{self, Token},
};

use super::trie::{ROOT, Recent, Trie};

pub struct Detecting<'a> {
    model: &'a Model,
    decay: Decay,
    ties: Ties,
    threshold: u64,
    trie: Option<&'a Trie>,
    /// By node of the trie.
    visits: Vec<u32>,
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
    type Run = Recent;

    fn would_enter(&self, event: &Event) -> bool {
        self.model.entries(event.symbol).iter().any(|entry| self.model.support(entry) >= self.threshold)
    }

    fn touch(recent: &Recent) -> i64 {
        recent.as_deref().map_or(0, |recent| recent[0] ^ recent[recent.len() - 1])
    }

    #[inline(always)]
    fn shortcut(&mut self, slot: &mut Slot<Recent>, event: &Event) -> bool {
        let (Some(trie), [token], Some(recent)) = (self.trie, &mut slot.tokens[..], &mut slot.run) else {
            return false;
        };
        let to = trie.next(token.state.index(), event.symbol);
        let goes_on = to != ROOT
            && self.decay.spares(token, event.start, event.sequence)
            && self.ties.is_ready(token, event.start);
        if goes_on {
            (*token, slot.last_start) =
                (trie.arrive(self.model, to, recent, event, &mut self.notes, &mut self.visits), event.start);
        }
        goes_on
    }

    #[inline(never)]
    fn walk(&mut self, slot: &mut Slot<Recent>, event: &Event) {
        slot.last_start = event.start;
        if let Some(trie) = self.trie {
            // With no noise allowed, a key's tokens are all from one event.
            if slot.tokens.first().is_some_and(|token| !self.decay.spares(token, event.start, event.sequence))
            {
                slot.tokens.clear();
            }
            let is_ready = slot.tokens.first().is_none_or(|token| self.ties.is_ready(token, event.start));
            if is_ready && trie.step(self.model, slot, event, &mut self.notes, &mut self.visits) {
                return;
            }
            trie.unfold(self.model, slot);
        }
        self.step(slot, event);
    }
}

impl<'a> Detecting<'a> {
    pub fn new(model: &'a Model, decay: Decay, ties: Ties, threshold: u64, trie: Option<&'a Trie>) -> Self {
        Self {
            model,
            decay,
            ties,
            threshold,
            trie,
            visits: trie.map(Trie::no_visits).unwrap_or_default(),
            notes: Notes::default(),
            tally: Tally::new(model),
            arrivals: Vec::new(),
            may_meet: false,
            running: Vec::new(),
            taken: Vec::new(),
        }
    }

    pub fn finish(mut self) -> (Notes, Tally) {
        if let Some(trie) = self.trie {
            trie.count_hits(self.visits, &mut self.tally);
        }
        (self.notes, self.tally)
    }

    #[inline(never)]
    fn step(&mut self, slot: &mut Slot<Recent>, event: &Event) {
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
        slot.tokens.truncate(staying);
        self.place(slot);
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
            let closed = if in_child { Role::Parent } else { Role::Gained };
            if self.model.support(exit) < self.threshold || transition.role == closed {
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
    fn place(&mut self, slot: &mut Slot<Recent>) {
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
