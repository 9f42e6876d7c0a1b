//! One notice of one key, held against the user's rulings and the changes that are under way.

use std::collections::BTreeMap;

use ettflow_values::wording::grouped;

use super::{
    Followed,
    changes::{Change, is_due_for_recall},
    dossier::{Dossier, add_new},
};
use crate::{
    events::Time,
    keys::Key,
    model::{Fact, Ruling, Shape},
    monitor::{
        finding::{self, Finding, Kind},
        notice::{Subject, When},
        standard::Standard,
    },
};

/// All that bears on one notice.
pub struct Case<'a> {
    pub subject: &'a Subject,
    pub dossier: &'a mut Dossier,
    pub group: &'a mut Followed,
    pub standard: &'a Standard,
    pub rulings: Option<&'a BTreeMap<Fact, Ruling>>,
    /// Those for this key alone, which come first.
    pub own_rulings: Option<&'a BTreeMap<Fact, Ruling>>,
    pub follows_changes: bool,
    pub findings: &'a mut Vec<Finding>,
}

/// Such as "1,000 cycles".
pub fn runs(count: u64, standard: &Standard) -> String {
    format!("{} {}s", grouped(count), standard.habits.lessons.cutting.unit.name())
}

/// All that is told of a change has the key that it was announced with.
pub fn of_change(change: &Change, when: When, standard: &Standard, message: &str) -> Finding {
    Finding { gap: change.gap, ..changed(&change.key, when, standard, message, change.all_facts()) }
}

pub fn changed(key: &Key, when: When, standard: &Standard, message: &str, facts: Vec<Fact>) -> Finding {
    let named = facts
        .first()
        .and_then(|fact| fact.subjects().iter().chain(&fact.symbols).find(|name| !name.is_empty()));
    Finding {
        symbol: named.map(ToString::to_string).unwrap_or_default(),
        score: finding::surprise_at_new(standard.habits.lessons.runs as u64),
        facts,
        ..Finding::new(key.text(), when, Kind::Changed, &standard.value, message)
    }
}

impl Case<'_> {
    pub fn ruling(&self, fact: &Fact) -> Option<Ruling> {
        self.own_rulings.into_iter().chain(self.rulings).find_map(|rulings| rulings.get(fact)).copied()
    }

    pub fn is_bounded(&self, fact: &Fact, gap: Option<Time>) -> bool {
        let mut rulings = self.own_rulings.into_iter().chain(self.rulings).filter_map(|all| all.get(fact));
        gap.is_some_and(|gap| rulings.any(|ruling| ruling.allows(fact, gap)))
    }

    pub fn may_mute(&self, fact: &Fact) -> bool {
        self.follows_changes && self.ruling(fact) != Some(Ruling::Rejected)
    }

    /// Whether a change covers the fact. The run then counts for that change.
    pub fn mutes(&mut self, fact: &Fact, gap: Option<Time>) -> bool {
        if !self.may_mute(fact) {
            return false;
        }
        let (Followed { changes, clocks, .. }, subject) = (&mut *self.group, self.subject);
        let Some(change) = changes.covering(fact, &subject.key, &self.dossier.changes) else { return false };
        change.gap = change.gap.max(gap);
        add_new(&mut self.dossier.changes, &change.id);
        if add_new(&mut self.dossier.counted, &change.id) && !change.is_over {
            change.count(clocks, subject);
            if is_due_for_recall(change.runs) {
                let message =
                    format!("still: {}, in {} so far", change.statement, runs(change.runs, self.standard));
                let row = subject.when.row.filter(|_| change.key == subject.key);
                self.findings.push(of_change(change, When { row, ..subject.when }, self.standard, &message));
            }
        }
        true
    }

    /// Counts the run for a fact that so many learned runs had. If it now recurs, says whether for this key alone.
    pub fn blame(&mut self, fact: &Fact, alike: u32) -> Option<bool> {
        let is_new = self.may_mute(fact) && add_new(&mut self.dossier.blamed, fact);
        is_new.then(|| self.group.changes.blame(fact, alike, self.subject, &self.group.clocks))?
    }

    /// Returns whether the fact is now muted.
    pub fn announce(&mut self, fact: &Fact, statement: String, gap: Option<Time>, is_own: bool) -> bool {
        let Followed { changes, clocks, .. } = &mut *self.group;
        let widened = if is_own { None } else { changes.widen(fact, clocks) };
        let id =
            widened.or_else(|| changes.adopt(fact, &self.dossier.blamed, &self.subject.key)).or_else(|| {
                let change =
                    changes.begin((fact, statement), is_own, &self.dossier.blamed, (self.subject, clocks))?;
                change.gap = gap;
                let whose = if is_own { " of its own" } else { "" };
                let times = runs(change.runs, self.standard);
                let message =
                    format!("changed: {}, in {times}{whose} of late; it is now muted", change.statement);
                self.findings.push(of_change(change, self.subject.when, self.standard, &message));
                Some(change.id)
            });
        let Dossier { changes: shown, counted, .. } = &mut *self.dossier;
        id.inspect(|id| _ = [shown, counted].map(|ids| add_new(ids, id))).is_some()
    }

    pub fn announce_value(&mut self, by: &str, symbol: &str) {
        let value = &self.standard.value;
        let message = match &**value {
            "" => format!("changed: events with no {by} are new, and are being learned"),
            _ => format!("changed: {by} {value} is new, and is being learned"),
        };
        let facts = vec![Fact::new(Shape::Value, [value.clone()])];
        let finding = changed(&self.subject.key, self.subject.when, self.standard, &message, facts);
        self.findings.push(Finding { symbol: symbol.into(), ..finding });
    }
}
