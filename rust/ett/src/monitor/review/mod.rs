//! Reads what the workers noticed, in order, and decides what to report. It alone sees across keys.

mod case;
mod changes;
mod delays;
mod dossier;
mod doubts;
mod drift;
mod hearing;
mod newcomer;
mod stored;

use std::collections::BTreeMap;

use ettflow_values::shift::Shift;
use foldhash::HashMap;

pub use self::{
    changes::{ChangeRow, LEAST_QUIET},
    newcomer::Newcomer,
};
use self::{
    changes::{Changes, Clocks},
    dossier::Dossier,
    drift::Drifts,
    hearing::Hearing,
};
use super::{
    inspector::MonitoredRun,
    norm::Norm,
    notice::{Mark, Observed, When},
    standard::Standard,
};
use crate::{
    events::Slice,
    groups::{self, Group},
    keys::{Key, Lane},
    model::{Fact, Name, Names},
    options::Options,
    report::Report,
};

#[derive(Clone)]
pub struct Review {
    /// The values of `by`, in the order that monitoring met them, and what it knows of each.
    pub values: Names,
    pub groups: Vec<Followed>,
    /// Only a key with something on it has one.
    dossiers: HashMap<Key, Dossier>,
}

impl Default for Review {
    fn default() -> Self {
        Self {
            values: groups::first_values(),
            groups: vec![Followed::default()],
            dossiers: HashMap::default(),
        }
    }
}

#[derive(Clone, Default)]
pub struct Followed {
    edition: Edition,
    clocks: Clocks,
    changes: Changes,
    drifts: Drifts,
    pub newcomer: Option<Newcomer>,
}

/// What the numbers in a group's trails and drifts stand for.
#[derive(Clone, Default, PartialEq)]
struct Edition {
    symbols: Vec<Name>,
    /// Digests.
    cutting: u64,
    paces: u64,
}

/// The events that the notices came from.
pub struct Round<'a> {
    pub slice: &'a Slice<'a>,
    pub positions: std::ops::Range<usize>,
}

impl Review {
    pub fn add_value(&mut self, value: &str) -> Group {
        let group = self.values.intern(value) as Group;
        self.groups.resize_with(self.values.all().len(), Followed::default);
        group
    }

    pub fn read(
        &mut self,
        observed: Observed,
        round: Option<Round>,
        (norm, options): (&Norm, &Options),
        lane: &mut Lane<MonitoredRun>,
        report: &mut Report,
    ) {
        let mut marks = Vec::new();
        if let Some(Round { positions, .. }) = round.as_ref().filter(|_| norm.is_wary) {
            marks.resize(positions.len(), None::<Mark>);
            for &mark in observed.marks.iter().flatten() {
                marks[mark.position as usize - positions.start] = Some(mark);
            }
        }
        let mut marks = marks.into_iter().flatten().peekable();
        let mut hearing = Hearing { review: self, norm, options, report, counted: BTreeMap::new() };
        let mut read_marks = |hearing: &mut Hearing, until: When| {
            let Some(Round { slice, .. }) = round else { return };
            let when = |mark: &Mark| {
                When::before_event(
                    slice.start(mark.position as usize),
                    slice.sequence(mark.position as usize),
                )
            };
            while let Some(mark) = marks.next_if(|mark| when(mark) < until) {
                hearing.mark(&mark, slice);
            }
        };
        for (subject, notice) in observed.notices {
            read_marks(&mut hearing, subject.when);
            hearing.notice(&subject, notice);
        }
        read_marks(&mut hearing, When::by_clock(i64::MAX));
        for (key, findings) in hearing.counted {
            key.with_text(|key| {
                lane.visit(key, |slot| {
                    slot.run.findings =
                        slot.run.findings.saturating_add(findings.try_into().unwrap_or(u16::MAX))
                })
            });
        }
    }

    /// Has the trails and drifts of each group mean the same by its standard as they did by the one before.
    pub fn renew(&mut self, standards: &[Standard], lane: &mut Lane<MonitoredRun>) {
        let renewed = self.groups.iter_mut().zip(standards).map(|(group, standard)| group.renew(standard));
        let old_editions: Vec<_> = renewed.collect();
        if old_editions.iter().all(Option::is_none) {
            return;
        }
        lane.revise(|slot| {
            let group = usize::from(slot.run.group);
            let Some(old) = &old_editions[group] else { return };
            let (trail, standard) = (&mut slot.run.trail, &standards[group]);
            trail.renumber(|symbol| standard.number_of(old.symbols.get(usize::from(symbol))));
            trail.is_whole &= old.cutting == self.groups[group].edition.cutting;
        });
    }

    /// Frees what it holds on keys that are gone.
    pub fn retain_keys(&mut self, lane: &Lane<MonitoredRun>) {
        let is_live = |key: &Key| key.with_text(|key| lane.get(key).is_some());
        self.dossiers.retain(|key, _| is_live(key));
        for group in &mut self.groups {
            group.changes.retain_keys(is_live);
            group.drifts.retain_keys(is_live);
        }
    }

    /// Forgets all but what it has learned of new values.
    pub fn reset(&mut self) {
        self.dossiers.clear();
        for group in &mut self.groups {
            *group = Followed { newcomer: group.newcomer.take(), ..Followed::default() };
        }
    }

    pub fn shift(&mut self, shift: Shift) {
        self.dossiers
            .values_mut()
            .flat_map(|dossier| &mut dossier.mistimed_at)
            .for_each(|time| shift.silence(time));
        for group in &mut self.groups {
            group.changes.shift(shift);
            group.drifts.shift(shift);
        }
    }

    /// Takes on what another holds, and gives the new id of each of its groups.
    pub fn absorb(&mut self, other: Self) -> Vec<Group> {
        let groups: Vec<_> = other.values.all().iter().map(|value| self.add_value(value)).collect();
        for (&group, theirs) in groups.iter().zip(other.groups) {
            let ours = &mut self.groups[usize::from(group)];
            ours.changes.absorb(theirs.changes, &ours.clocks);
            ours.newcomer =
                ours.newcomer.take().into_iter().chain(theirs.newcomer).max_by_key(Newcomer::events);
        }
        groups
    }

    pub fn has_changes(&self) -> bool {
        self.groups.iter().any(|group| !group.changes.all.is_empty() || !group.drifts.0.is_empty())
    }

    /// What is muted now.
    pub fn changes(&self, standards: &[Standard]) -> Vec<ChangeRow> {
        let of_group = |(group, standard): (&Followed, &Standard)| {
            let mut rows: Vec<_> = group.changes.rows(&standard.value).collect();
            rows.extend(group.drifts.rows(standard));
            rows
        };
        let mut rows: Vec<_> = self.groups.iter().zip(standards).flat_map(of_group).collect();
        rows.sort_by(|a, b| (a.since, &a.key).cmp(&(b.since, &b.key)));
        rows
    }

    pub fn settle_drifts(&mut self, value: &str, fact: &Fact, standards: &[Standard]) {
        if let Some(group) = self.values.find(value).map(|group| group as usize) {
            self.groups[group].drifts.settle(fact, &standards[group].habits);
        }
    }

    /// Stops following the changes that began with this fact, and gives all their facts.
    pub fn settle(&mut self, value: &str, fact: &Fact) -> Vec<Fact> {
        let group = self.values.find(value).map(|group| &mut self.groups[group as usize]);
        group.map(|group| group.changes.settle(fact)).unwrap_or_default()
    }
}

impl Followed {
    /// How many symbols its trails number.
    pub fn symbols(&self) -> usize {
        self.edition.symbols.len()
    }

    /// Gives the old edition, if trails must be brought from it.
    fn renew(&mut self, standard: &Standard) -> Option<Edition> {
        let habits = &standard.habits;
        let (cutting, paces) = habits.digests();
        let edition = match standard.has_trails {
            true => Edition { symbols: habits.symbols().all().to_vec(), cutting, paces },
            false => Edition::default(),
        };
        let old = std::mem::replace(&mut self.edition, edition);
        if old.paces != self.edition.paces {
            self.drifts = Drifts::default();
        }
        self.drifts.make_room(habits.paces.all.len());
        Some(old).filter(|old| (&old.symbols, old.cutting) != (&self.edition.symbols, self.edition.cutting))
    }
}
