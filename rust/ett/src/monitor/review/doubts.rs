//! Adds up a run's doubts into findings.

use super::case::Case;
use crate::{
    model::{Fact, Name, Ruling, Shape},
    monitor::{finding::Finding, habits::Doubt, notice::Place, standard::Standard, trail::EDGE, wording},
};

impl Case<'_> {
    /// Takes out the doubts that are muted or accepted, or follow from such.
    fn excuse(&mut self, doubts: &mut Vec<Doubt>) {
        let event = self.subject.events;
        if let Some(step) = doubts.iter().find_map(Doubt::step_to_new).filter(|step| self.is_misplaced(step))
        {
            doubts
                .iter_mut()
                .filter(|doubt| doubt.fact.shape == Shape::New)
                .for_each(|doubt| doubt.fact = step.clone());
        }
        let mut may_stop_short = false;
        // Twice, since a fact joins a change only in a run that has shown it.
        for _ in 0..2 {
            doubts.retain(|Doubt { fact, .. }| {
                let is_excused = self.ruling(fact) == Some(Ruling::Normal) || self.mutes(fact, None);
                if is_excused {
                    self.dossier.excuse.add(fact, event);
                    may_stop_short |= fact.shape == Shape::Without;
                }
                !is_excused
            });
        }
        doubts.retain(|Doubt { fact, .. }| {
            // A run that may lack a symbol may end where that would have come. What else it lacks is still odd.
            let is_effect = may_stop_short && fact.shape == Shape::Step;
            !(is_effect || self.dossier.excuses(fact)) || self.ruling(fact) == Some(Ruling::Rejected)
        });
    }

    pub fn odd(&mut self, mut doubts: Vec<Doubt>, place: &Place) {
        let (event, habits) = (self.subject.events, &self.standard.habits);
        self.excuse(&mut doubts);
        doubts.iter().for_each(|doubt| self.dossier.meet(&doubt.fact));
        let (mut blamed, fresh): (Vec<_>, Vec<_>) = doubts
            .into_iter()
            .partition(|doubt| self.dossier.explains(&doubt.fact, event) || self.is_hole(&doubt.fact));
        fresh.into_iter().for_each(|doubt| self.dossier.doubt(doubt));
        let steps = blamed.iter().filter(|doubt| doubt.fact.shape.is_of_step());
        steps.for_each(|doubt| self.dossier.add_fault(&doubt.fact, event));
        self.dossier.has_fault |= !blamed.is_empty();
        let score = habits.score(&self.dossier.pending);
        let mut finding = None;
        if score > habits.calibration.limit {
            let pending = std::mem::take(&mut self.dossier.pending);
            let headline =
                wording::headline(&pending).filter(|headline| !self.is_pardoned(headline, &pending));
            finding = headline.map(|headline| self.finding(headline, place, score));
            pending.iter().for_each(|doubt| self.dossier.add_fault(&doubt.fact, event));
            (self.dossier.fault.at, self.dossier.has_fault) = (Some(event), true);
            let is_rejected = |doubt: &Doubt| self.ruling(&doubt.fact) == Some(Ruling::Rejected);
            self.dossier.is_ruled = finding.is_none() || pending.iter().any(is_rejected);
            blamed.extend(pending);
        }
        if self.dossier.is_ruled || !self.begins_change(blamed) {
            self.findings.extend(finding);
        }
    }

    /// Whether this step leads to a new symbol that is muted or accepted only in other places.
    fn is_misplaced(&self, step: &Fact) -> bool {
        let is_accepted = |ruling: &Ruling| matches!(ruling, Ruling::Normal | Ruling::Pardoned);
        let rulings = self
            .own_rulings
            .into_iter()
            .chain(self.rulings)
            .flatten()
            .filter(|(_, ruling)| is_accepted(ruling));
        let accepted = rulings.map(|(fact, _)| fact).filter(|fact| fact.is_step_to(step.last()));
        let mut places =
            accepted.chain(self.group.changes.places_of(step.last(), &self.subject.key)).peekable();
        // It may come before one symbol as well as after one, whatever the way there.
        let habits = &self.standard.habits;
        let next = |step: &Fact| habits.expectation(habits.number(&step.symbols[0])).symbols.first().cloned();
        places.peek().is_some() && places.all(|place| next(place) != next(step))
    }

    /// Whether it is the step past the usual place of a symbol that came out of place.
    fn is_hole(&self, fact: &Fact) -> bool {
        let (Shape::Step, [.., after, _]) = (fact.shape, &fact.symbols[..]) else { return false };
        let (habits, faulted) = (&self.standard.habits, &self.dossier.fault.symbols);
        let is_usual = |name: &Name| {
            habits.expectation(habits.number(after)).symbols.first().is_some_and(|usual| **usual == **name)
        };
        faulted.iter().any(is_usual)
    }

    /// Counts the run for what it is blamed for, and returns whether some of that is now muted.
    fn begins_change(&mut self, blamed: Vec<Doubt>) -> bool {
        let mut recurring = Vec::new();
        for doubt in blamed {
            doubt.step_to_new().iter().for_each(|step| _ = self.blame(step, 0));
            recurring.extend(self.blame(&doubt.fact, doubt.rarity.alike).map(|is_own| (doubt, is_own)));
        }
        let is_own = recurring.iter().all(|&(_, is_own)| is_own);
        let recurring: Vec<_> = recurring.into_iter().filter(|it| it.1 == is_own).map(|it| it.0).collect();
        wording::headline(&recurring).is_some_and(|doubt| {
            self.announce(&doubt.fact, wording::statement(doubt, &self.standard.habits), None, is_own)
        })
    }

    /// Whether a finding that was accepted said the same, or about as much.
    fn is_pardoned(&self, headline: &Doubt, pending: &[Doubt]) -> bool {
        let is_alike = |doubt: &&Doubt| doubt.rarity.bits + 1.0 >= headline.rarity.bits;
        pending.iter().filter(is_alike).any(|doubt| self.ruling(&doubt.fact) == Some(Ruling::Pardoned))
    }

    fn finding(&self, headline: &Doubt, place: &Place, score: f32) -> Finding {
        let (Standard { habits, value, .. }, fact) = (self.standard, &headline.fact);
        // The step may lie some events back, if it took more to pass the limit.
        let (after, symbol) = match (fact.shape, &fact.symbols[..]) {
            (Shape::Step, [.., after, symbol]) if !symbol.is_empty() => (Some(after), symbol),
            (Shape::New, [symbol]) => (headline.witness.as_ref().or(place.after.as_ref()), symbol),
            _ => (place.after.as_ref(), &place.symbol),
        };
        let after = after.filter(|after| !after.is_empty());
        let is_here = (after, symbol) == (place.after.as_ref(), &place.symbol);
        let (kind, message) = (wording::kind_of(headline), wording::sentence(headline, habits));
        Finding {
            symbol: symbol.to_string(),
            row: self.subject.when.row.filter(|_| is_here),
            state: place.state.filter(|_| is_here),
            after: after.map(ToString::to_string),
            expected: habits.expectation(after.map_or(EDGE, |after| habits.number(after))),
            score: score.into(),
            seen: place.seen.iter().map(|symbol| habits.name(symbol.into()).to_string()).collect(),
            facts: std::iter::once(fact.clone()).chain(headline.step_to_new()).collect(),
            ..Finding::new(self.subject.key.text(), self.subject.when, kind, value, &message)
        }
    }
}
