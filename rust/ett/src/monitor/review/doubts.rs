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
        for doubt in doubts.iter_mut() {
            let is_misplaced = |step: &Fact| self.group.changes.has_elsewhere(step, &self.subject.key);
            doubt.fact = doubt.step_to_new().filter(is_misplaced).unwrap_or_else(|| doubt.fact.clone());
        }
        let mut may_stop_short = false;
        // Twice, since a fact joins a change only in a run that has shown it.
        for _ in 0..2 {
            doubts.retain(|Doubt { fact, .. }| {
                let is_excused = self.ruling(fact) == Some(Ruling::Normal) || self.mutes(fact);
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
        let (mut blamed, fresh): (Vec<_>, Vec<_>) = doubts
            .into_iter()
            .partition(|doubt| self.dossier.explains(&doubt.fact, event) || self.is_hole(&doubt.fact));
        fresh.into_iter().for_each(|doubt| self.dossier.doubt(doubt));
        let steps = blamed.iter().filter(|doubt| doubt.fact.shape.is_of_step());
        steps.for_each(|doubt| self.dossier.fault.add(&doubt.fact, event));
        self.dossier.has_fault |= !blamed.is_empty();
        let score = habits.score(&self.dossier.pending);
        let mut finding = None;
        if score > habits.calibration.limit {
            let pending = std::mem::take(&mut self.dossier.pending);
            let headline =
                wording::headline(&pending).filter(|headline| !self.is_pardoned(headline, &pending));
            finding = headline.map(|headline| self.finding(headline, place, score));
            pending.iter().for_each(|doubt| self.dossier.fault.add(&doubt.fact, event));
            (self.dossier.fault.at, self.dossier.has_fault) = (Some(event), true);
            let is_rejected = |doubt: &Doubt| self.ruling(&doubt.fact) == Some(Ruling::Rejected);
            self.dossier.is_ruled = finding.is_none() || pending.iter().any(is_rejected);
            blamed.extend(pending);
        }
        if self.dossier.is_ruled || !self.begins_change(blamed) {
            self.findings.extend(finding);
        }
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
            self.announce(&doubt.fact, wording::statement(doubt, &self.standard.habits), is_own)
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
        let (kind, message) = (wording::kind_of(headline), wording::sentence(headline, habits));
        Finding {
            symbol: symbol.to_string(),
            state: place.state.filter(|_| after == place.after.as_ref()),
            after: after.map(ToString::to_string),
            expected: habits.expectation(after.map_or(EDGE, |after| habits.number(after))),
            score: score.into(),
            seen: place.seen.iter().map(|symbol| habits.name(symbol.into()).to_string()).collect(),
            facts: vec![fact.clone()],
            ..Finding::new(self.subject.key.text(), self.subject.when, kind, value, &message)
        }
    }
}
