//! What is known against a key's present run or cycle, so that one fault gives one finding.

use crate::{
    events::Time,
    model::{Fact, Name, Shape},
    monitor::{
        finding::{Finding, Kind},
        habits::Doubt,
    },
};

/// Bounds each list.
const MOST: usize = 64;

#[derive(Clone, Default, PartialEq)]
pub struct Dossier {
    /// They have not yet added up to a finding.
    pub pending: Vec<Doubt>,
    /// Of its faults, and of what was muted or accepted.
    pub fault: Trace,
    pub excuse: Trace,
    pub has_fault: bool,
    /// The odd steps of its faults, and those of the cycle before.
    pub steps: Vec<Fact>,
    pub steps_before: Vec<Fact>,
    /// Its latest fault was one that the user has accepted or rejected, so it leads to no change.
    pub is_ruled: bool,
    /// When a step was last reported as late or early.
    pub mistimed_at: Option<Time>,
    /// The states whose time was reported.
    pub delayed: Vec<Name>,
    /// A run counts once for each.
    pub blamed: Vec<Fact>,
    /// The ids of the changes that it has shown, and of those that it has counted for. It may have shown one at
    /// the very end of the cycle before.
    pub changes: Vec<u64>,
    pub counted: Vec<u64>,
    pub is_stall_muted: bool,
}

/// The symbols that were out of place, and the run's event at which the latest was.
#[derive(Clone, Default, PartialEq)]
pub struct Trace {
    pub symbols: Vec<Name>,
    pub at: Option<u64>,
}

impl Trace {
    pub fn add(&mut self, fact: &Fact, event: u64) {
        for name in fact.subjects().iter().filter(|name| !name.is_empty()) {
            add_new(&mut self.symbols, name);
        }
        // What a run lacks is odd again at each later step, which is itself in order.
        if fact.shape.is_of_step() || self.at.is_none() {
            self.at = Some(event);
        }
    }

    /// Whether the latest was this event, or the one before.
    pub fn reaches(&self, event: u64) -> bool {
        self.at.is_some_and(|at| event.saturating_sub(at) <= 1)
    }

    fn involves(&self, fact: &Fact) -> bool {
        fact.subjects().iter().any(|name| self.symbols.contains(name))
    }
}

impl Dossier {
    /// Whether a fault that was reported would have this effect too.
    pub fn explains(&self, fact: &Fact, event: u64) -> bool {
        let follows_from_fault = match fact.shape {
            // It may have ended early as well, unless it ended with what was out of place.
            Shape::Step => {
                fact.is_of_ending() && fact.symbols.iter().any(|name| self.fault.symbols.contains(name))
            }
            Shape::Often | Shape::Seldom | Shape::More | Shape::Same
                if fact.symbols.iter().any(|name| self.delayed.contains(name)) =>
            {
                true
            }
            _ => fact.is_of_ending() && self.has_fault,
        };
        follows_from_fault || self.fault.reaches(event) || self.fault.involves(fact)
    }

    /// Whether what is muted or accepted would have.
    pub fn excuses(&self, fact: &Fact) -> bool {
        match fact.shape {
            Shape::Set => self.excuse.at.is_some(),
            Shape::Step | Shape::New => false,
            _ => self.excuse.involves(fact),
        }
    }

    pub fn add_fault(&mut self, fact: &Fact, event: u64) {
        self.fault.add(fact, event);
        if fact.shape == Shape::Step {
            add_new(&mut self.steps, fact);
        }
    }

    /// A state that lasts too long or too short is reported more or less often, too.
    pub fn note_delay(&mut self, finding: &Finding) {
        if matches!(finding.kind, Kind::Stalled | Kind::Slow | Kind::Fast) {
            finding.after.iter().for_each(|state| _ = add_new(&mut self.delayed, &state.as_str().into()));
        }
    }

    /// A step that was odd in the cycle before is no effect of that fault, but the same fault again.
    pub fn meet(&mut self, fact: &Fact) {
        if self.steps_before.contains(fact) {
            (self.fault, self.has_fault, self.steps_before) = Default::default();
        }
    }

    pub fn doubt(&mut self, doubt: Doubt) {
        let is_known =
            |known: &Doubt| known.fact == doubt.fact && known.rarity.measure == doubt.rarity.measure;
        if !self.pending.iter().any(is_known) {
            self.pending.push(doubt);
        }
        if self.pending.len() > MOST {
            self.pending.sort_by(|a, b| b.rarity.bits.total_cmp(&a.rarity.bits));
            self.pending.truncate(MOST);
        }
    }

    /// Begins the next cycle. A fault at the very end of one has its effects in the next.
    pub fn turn(&mut self, event: u64) {
        let recent = |trace: &mut Trace| Some(std::mem::take(trace)).filter(|trace| trace.reaches(event));
        let (fault, excuse) =
            (recent(&mut self.fault).unwrap_or_default(), recent(&mut self.excuse).unwrap_or_default());
        let is_ruled = self.is_ruled && fault.at.is_some();
        let changes = if excuse.at.is_some() { std::mem::take(&mut self.counted) } else { Vec::new() };
        let steps_before = if fault.at.is_some() { std::mem::take(&mut self.steps) } else { Vec::new() };
        let mistimed_at = self.mistimed_at.filter(|_| !self.delayed.is_empty());
        *self = Self { mistimed_at, steps_before, fault, excuse, is_ruled, changes, ..Self::default() };
    }
}

/// Returns whether it was added.
pub fn add_new<T: Clone + PartialEq>(list: &mut Vec<T>, item: &T) -> bool {
    let is_new = list.len() < MOST && !list.contains(item);
    list.extend(is_new.then(|| item.clone()));
    is_new
}
