//! A fact that findings keep blaming becomes a change, for all keys of a group or for one.

use std::collections::{BTreeMap, BTreeSet};

use ettflow_values::shift::Shift;

use crate::{
    events::Time,
    keys::Key,
    model::{Fact, Name, Shape},
    monitor::notice::Subject,
};

/// A fact recurs while it is in more than one run of this many.
const RARE: f32 = 12.0;
/// It must be blamed this often, and what the history knew as rare up to `PATIENCE` times as often.
const LEAST_RUNS: u32 = 10;
const PATIENCE: u32 = 10;
/// With this much evidence, a fact that comes with a change is part of it.
const ENOUGH_TO_JOIN: f32 = 3.0;
/// And with this much, one that was over is back.
const ENOUGH_TO_RETURN: f32 = 4.0;
/// It is over once it has fallen `MISSED` runs short of one run in this many.
const FADED: f32 = 16.0;
/// A change is also over after this many runs without it, or after as many as would have had it `MISSED` times.
pub const LEAST_QUIET: u64 = 50;
const MISSED: u64 = 12;

const MOST_RECURRENCES: usize = 8192;
const MOST_CHANGES: usize = 256;
const MOST_FACTS: usize = 512;

/// How many runs a group has had. Runs overlap, so that depends on where they are counted.
#[derive(Clone, Default)]
pub struct Clocks {
    pub begun: u64,
    pub ended: u64,
    /// At whichever symbol they are passing just now, as when a whole batch of cases moves in step.
    pub passed: u64,
    pub passed_by_symbol: Vec<u64>,
}

impl Clocks {
    /// A symbol that lags by more is brought up. A shorter lag is mere interleaving.
    const LAG: u64 = 16;

    #[inline]
    pub fn pass(&mut self, symbol: u8) {
        if self.passed_by_symbol.len() <= symbol.into() {
            self.passed_by_symbol.resize(usize::from(symbol) + 1, 0);
        }
        let own = &mut self.passed_by_symbol[usize::from(symbol)];
        *own = (*own).max(self.passed.saturating_sub(Self::LAG)) + 1;
        self.passed = self.passed.max(*own);
    }

    /// The runs that have had the chance to show this fact.
    fn chances(&self, fact: &Fact) -> u64 {
        if fact.is_of_ending() { self.ended } else { self.passed }
    }

    /// The runs that would have shown it by now, or soon will.
    fn absences(&self, fact: &Fact) -> u64 {
        if fact.is_of_ending() { self.ended } else { self.begun }
    }
}

/// The evidence that a fact recurs: one for each run that has it, less a little for every run.
#[derive(Clone, Default)]
pub struct Recurrence {
    pub level: f32,
    pub runs: u32,
    /// By its clock.
    pub first: u64,
    pub last: u64,
    /// The events of the lane at which it was first and last blamed.
    pub began: u64,
    pub latest: u64,
}

#[derive(Clone)]
pub struct Change {
    /// The event of the lane at which it was announced.
    pub id: u64,
    /// The key that it was announced with. It may be of that key alone.
    pub key: Key,
    pub is_own: bool,
    pub headline: Fact,
    pub facts: BTreeSet<Fact>,
    /// Such as "the new symbol scan".
    pub statement: String,
    /// The longest that a step has taken with it, if it is of time.
    pub gap: Option<Time>,
    pub since: Time,
    pub runs: u64,
    /// How many runs it takes for one to have it, and its clock when one last did.
    pub one_in: u64,
    pub last: u64,
    /// The runs by which it had then fallen short.
    pub shortfall: f32,
    /// It then mutes only in the runs that had shown it.
    pub is_over: bool,
}

/// A change as users see it.
pub struct ChangeRow {
    /// None if it is of all keys.
    pub key: Option<String>,
    pub value: Name,
    pub since: Time,
    pub runs: u64,
    pub message: String,
    pub facts: Vec<Fact>,
    /// What a step takes now.
    pub gap: Option<Time>,
}

impl Change {
    /// The headline first.
    pub fn all_facts(&self) -> Vec<Fact> {
        let others = self.facts.iter().filter(|&fact| *fact != self.headline);
        std::iter::once(&self.headline).chain(others).cloned().collect()
    }

    fn is_of(&self, key: &Key, shown: &[u64]) -> bool {
        (!self.is_own || self.key == *key) && (!self.is_over || shown.contains(&self.id))
    }

    fn clock(&self, clocks: &Clocks, subject: &Subject) -> u64 {
        if self.is_own { subject.runs.into() } else { clocks.absences(&self.headline) }
    }

    /// One more run has it.
    pub fn count(&mut self, clocks: &Clocks, subject: &Subject) {
        let now = self.clock(clocks, subject);
        (self.runs, self.shortfall, self.last) =
            (self.runs + 1, (self.shortfall_at(now) - 1.0).max(0.0), now);
    }

    fn shortfall_at(&self, now: u64) -> f32 {
        self.shortfall + now.saturating_sub(self.last) as f32 / FADED
    }
}

#[derive(Clone, Default)]
pub struct Changes {
    pub all: Vec<Change>,
    /// For all keys, and for each.
    pub recurrences: BTreeMap<(Option<Key>, Fact), Recurrence>,
}

impl Changes {
    /// The change that mutes a fact of this key, whose run has `shown` some already.
    pub fn covering(&mut self, fact: &Fact, key: &Key, shown: &[u64]) -> Option<&mut Change> {
        let applies = |change: &Change| change.is_of(key, shown);
        let known = self.all.iter().position(|change| applies(change) && change.facts.contains(fact));
        let joined = || {
            let is_with_run = |change: &Change| shown.contains(&change.id) && fact.shape != Shape::Set;
            self.all.iter().position(|change| is_with_run(change) && self.belongs(fact, change))
        };
        let at = known.or_else(joined)?;
        let change = &mut self.all[at];
        if known.is_none() {
            change.facts.insert(fact.clone());
        }
        Some(change)
    }

    /// Facts that were already coming when a change was announced belong to it. Later ones never do.
    fn belongs(&self, fact: &Fact, change: &Change) -> bool {
        let recurrence = self.recurrences.get(&(change.is_own.then(|| change.key.clone()), fact.clone()));
        change.facts.len() < MOST_FACTS
            && recurrence.is_some_and(|it| it.level >= ENOUGH_TO_JOIN && it.began <= change.id)
    }

    /// The steps that lead to a new symbol, if it has kept to some.
    pub fn places_of(&self, symbol: &str, key: &Key) -> impl Iterator<Item = &Fact> {
        let own = self
            .all
            .iter()
            .filter(move |change| change.is_of(key, &[]) && change.headline.shape == Shape::New);
        own.flat_map(|change| &change.facts).filter(move |fact| fact.is_step_to(symbol))
    }

    /// Forgets the changes of the keys that are gone.
    pub fn retain_keys(&mut self, is_live: impl Fn(&Key) -> bool) {
        self.all.retain(|change| !change.is_own || is_live(&change.key));
    }

    /// Whether a change has made some step out of this state take longer.
    pub fn delays(&self, state: &str, key: &Key) -> bool {
        let is_delay = |fact: &Fact| fact.shape == Shape::Late && *fact.symbols[0] == *state;
        self.all.iter().any(|change| change.is_of(key, &[]) && change.facts.iter().any(is_delay))
    }

    /// Counts a run in which a fact was blamed, that so many learned runs had. If it now recurs, says whether it
    /// does so for that key alone.
    pub fn blame(&mut self, fact: &Fact, alike: u32, subject: &Subject, clocks: &Clocks) -> Option<bool> {
        if self.recurrences.len() >= MOST_RECURRENCES {
            let mut latest: Vec<_> = self.recurrences.values().map(|recurrence| recurrence.latest).collect();
            let (_, &mut middle, _) = latest.select_nth_unstable(MOST_RECURRENCES / 2);
            self.recurrences.retain(|_, recurrence| recurrence.latest > middle);
        }
        let needed = LEAST_RUNS * alike.saturating_add(1).min(PATIENCE);
        let has_been = self.all.iter().any(|change| change.is_over && change.headline == *fact);
        let mut recurs = |key: Option<Key>, now: u64| {
            let it = self.recurrences.entry((key, fact.clone())).or_default();
            it.level -= now.saturating_sub(it.last) as f32 / RARE;
            if it.level <= 0.0 {
                *it = Recurrence { first: now, began: subject.sequence, ..Recurrence::default() };
            }
            (it.level, it.runs, it.last, it.latest) =
                (it.level + 1.0, it.runs.saturating_add(1), now, subject.sequence);
            (it.runs >= needed && it.level >= (LEAST_RUNS - 2).max(needed / 2) as f32)
                || (has_been && it.level >= ENOUGH_TO_RETURN)
        };
        let for_all = recurs(None, clocks.chances(fact));
        let for_key = subject.runs > 0 && recurs(Some(subject.key.clone()), subject.runs.into());
        (for_all || for_key).then_some(!for_all)
    }

    /// Begins a change with a fact that recurs, and with those `blamed` beside it that nearly do.
    /// Past the limit on changes it gives none, and findings go on.
    pub fn begin(
        &mut self,
        (headline, statement): (&Fact, String),
        is_own: bool,
        blamed: &[Fact],
        (subject, clocks): (&Subject, &Clocks),
    ) -> Option<&mut Change> {
        if self.all.len() >= MOST_CHANGES {
            self.all.remove(self.all.iter().position(|change| change.is_over)?);
        }
        let key = subject.key.clone();
        let recurrence = self.recurrences.get(&(is_own.then(|| key.clone()), headline.clone()))?;
        let mut change = Change {
            id: self.all.iter().map(|change| change.id + 1).fold(subject.sequence, u64::max),
            key,
            is_own,
            headline: headline.clone(),
            facts: [headline.clone()].into(),
            statement,
            gap: None,
            since: subject.when.time,
            runs: recurrence.runs.into(),
            one_in: (recurrence.last.saturating_sub(recurrence.first) + 1)
                .div_ceil(recurrence.runs.max(1).into()),
            last: 0,
            shortfall: 0.0,
            is_over: false,
        };
        change.last = change.clock(clocks, subject);
        let joining: Vec<_> = blamed.iter().filter(|fact| self.belongs(fact, &change)).cloned().collect();
        change.facts.extend(joining);
        // A new symbol that keeps to one place is muted only there.
        let is_its_place = |fact: &Fact| {
            let own = self.recurrences.get(&(is_own.then(|| subject.key.clone()), fact.clone()));
            own.is_some_and(|own| 5 * u64::from(own.runs) >= 4 * u64::from(recurrence.runs))
        };
        change.facts.retain(|fact| {
            headline.shape != Shape::New || !fact.is_step_to(headline.last()) || is_its_place(fact)
        });
        let earlier = self.all.iter().rfind(|earlier| earlier.is_over && earlier.headline == *headline);
        change.facts.extend(earlier.into_iter().flat_map(|earlier| earlier.facts.iter().cloned()));
        self.all.push(change);
        self.all.last_mut()
    }

    /// A run that was `blamed` for part of a change came before its announcement, and so this fact of it is
    /// part of that change too. Returns its id.
    pub fn adopt(&mut self, fact: &Fact, blamed: &[Fact], key: &Key) -> Option<u64> {
        let is_it = |change: &&mut Change| {
            (!change.is_own || change.key == *key)
                && change.facts.len() < MOST_FACTS
                && fact.is_of_ending()
                && blamed.iter().any(|other| !other.is_of_ending() && change.facts.contains(other))
        };
        let change = self.all.iter_mut().rfind(is_it)?;
        change.facts.insert(fact.clone());
        Some(change.id)
    }

    /// A change of one key that turns out to be of all has been announced already. Returns its id.
    pub fn widen(&mut self, fact: &Fact, clocks: &Clocks) -> Option<u64> {
        let is_it = |change: &Change| change.is_own && !change.is_over && change.facts.contains(fact);
        let at = self.all.iter().position(is_it)?;
        (self.all[at].is_own, self.all[at].last) = (false, clocks.absences(&self.all[at].headline));
        let id = self.all[at].id;
        self.all.retain(|change| !is_it(change));
        Some(id)
    }

    /// Those that are over by the clocks of the group, or by that of the `subject`.
    pub fn end(&mut self, clocks: &Clocks, subject: Option<&Subject>) -> Vec<Change> {
        let mut ended = Vec::new();
        for change in self.all.iter_mut().filter(|change| !change.is_over) {
            let now = match subject {
                _ if !change.is_own => clocks.absences(&change.headline),
                Some(subject) if subject.key == change.key => subject.runs.into(),
                _ => continue,
            };
            let is_gone =
                now.saturating_sub(change.last) >= LEAST_QUIET.max(MISSED.saturating_mul(change.one_in));
            if is_gone || change.shortfall_at(now) >= MISSED as f32 {
                change.is_over = true;
                self.recurrences.retain(|(_, fact), _| !change.facts.contains(fact));
                ended.push(change.clone());
            }
        }
        ended
    }

    pub fn settle(&mut self, fact: &Fact) -> Vec<Fact> {
        let settled = self.all.extract_if(.., |change| change.facts.contains(fact));
        settled.flat_map(|change| change.facts).collect()
    }

    pub fn absorb(&mut self, other: Self, clocks: &Clocks) {
        for change in other.all.into_iter().filter(|change| !change.is_over) {
            let is_known = self.covering(&change.headline, &change.key, &[]).is_some();
            if !is_known && self.all.len() < MOST_CHANGES {
                let id = self.all.iter().map(|change| change.id + 1).fold(change.id, u64::max);
                let last = if change.is_own { change.last } else { clocks.absences(&change.headline) };
                self.all.push(Change { id, last, ..change });
            }
        }
    }

    pub fn shift(&mut self, shift: Shift) {
        self.all.iter_mut().for_each(|change| shift.record(&mut change.since));
    }

    pub fn rows(&self, value: &Name) -> impl Iterator<Item = ChangeRow> {
        self.all.iter().filter(|change| !change.is_over).map(|change| ChangeRow {
            key: change.is_own.then(|| change.key.text()),
            value: value.clone(),
            since: change.since,
            runs: change.runs,
            message: change.statement.clone(),
            facts: change.all_facts(),
            gap: change.gap,
        })
    }
}

/// At 100 runs, 1,000 and so on.
pub fn is_due_for_recall(runs: u64) -> bool {
    runs >= 100 && runs == 10_u64.pow(runs.ilog10())
}
