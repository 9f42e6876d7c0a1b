//! The review to and from its stored form.

use ettflow_store::latest::review as stored;

use super::{
    Edition, Followed, Newcomer, Review,
    changes::{Change, Changes, Clocks, Recurrence},
    dossier::{Dossier, Trace},
    drift::{Drift, Drifts},
    newcomer::Entry,
};
use crate::{
    error::Error,
    groups::MOST_STORED_GROUPS,
    keys::Key,
    model::{Fact, Name},
    monitor::{checks::Rarity, habits::Doubt},
    snapshot::{
        check::{Result, count, id, names, require},
        gap, texts,
    },
};

fn shared(texts: &[String]) -> Vec<Name> {
    texts.iter().map(|text| text.as_str().into()).collect()
}

fn words(facts: &[Fact]) -> Vec<stored::Fact> {
    facts.iter().map(Fact::words).collect()
}

fn facts(stored: &[stored::Fact]) -> Result<Vec<Fact>> {
    stored.iter().map(Fact::restore).collect()
}

impl Review {
    pub(crate) fn store(&self) -> stored::Review {
        let mut dossiers: Vec<_> = self.dossiers.iter().map(|(key, dossier)| dossier.store(key)).collect();
        dossiers.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        let groups = self.values.all().iter().zip(&self.groups).map(|(value, group)| group.store(value));
        stored::Review { groups: groups.collect(), dossiers }
    }

    pub(crate) fn restore(stored: &stored::Review) -> Result<Self> {
        require(stored.groups.len() <= MOST_STORED_GROUPS, "it has too many groups")?;
        let mut review = Self::default();
        for (at, group) in stored.groups.iter().enumerate() {
            require(usize::from(review.add_value(&group.value)) == at, "a value is listed twice")?;
            review.groups[at] = Followed::restore(group)?;
        }
        let dossiers =
            stored.dossiers.iter().map(|dossier| Ok((Key::of(&dossier.key), Dossier::restore(dossier)?)));
        Ok(Self { dossiers: dossiers.collect::<Result<_>>()?, ..review })
    }
}

impl Followed {
    fn store(&self, value: &str) -> stored::Group {
        let Clocks { begun, ended, passed, passed_by_symbol } = self.clocks.clone();
        let recurrences = self.changes.recurrences.iter().map(|((key, fact), recurrence)| {
            let Recurrence { level, runs, first, last, began, latest } = *recurrence;
            let (key, fact) = (key.as_ref().map(Key::text), fact.words());
            stored::Recurrence { key, fact, level, runs, first, last, began, latest }
        });
        stored::Group {
            value: value.into(),
            symbols: texts(&self.edition.symbols),
            cutting: self.edition.cutting,
            paces: self.edition.paces,
            clocks: stored::Clocks { begun, ended, passed, passed_by_symbol },
            changes: self.changes.all.iter().map(Change::store).collect(),
            recurrences: sorted(recurrences.collect(), |row| (row.key.clone(), row.fact.clone())),
            drifts: sorted(self.drifts.store(), |row| (row.pace, row.key.clone())),
            newcomer: self.newcomer.as_ref().map(Newcomer::store),
        }
    }

    fn restore(stored: &stored::Group) -> Result<Self> {
        let stored::Clocks { begun, ended, passed, passed_by_symbol } = stored.clocks.clone();
        [begun, ended, passed].iter().chain(&passed_by_symbol).try_for_each(|&runs| count(runs).map(drop))?;
        let recurrences = stored.recurrences.iter().map(|row| {
            let stored::Recurrence { level, runs, first, last, began, latest, .. } = *row;
            let recurrence = Recurrence { level, runs, first, last: count(last)?, began, latest };
            Ok(((row.key.as_deref().map(Key::of), Fact::restore(&row.fact)?), recurrence))
        });
        Ok(Self {
            edition: Edition {
                symbols: shared(&stored.symbols),
                cutting: stored.cutting,
                paces: stored.paces,
            },
            clocks: Clocks { begun, ended, passed, passed_by_symbol },
            changes: Changes {
                all: stored.changes.iter().map(Change::restore).collect::<Result<_>>()?,
                recurrences: recurrences.collect::<Result<_>>()?,
            },
            drifts: Drifts::restore(&stored.drifts)?,
            newcomer: stored.newcomer.as_ref().map(Newcomer::restore).transpose()?,
        })
    }
}

/// A long key's own order depends on a seed.
fn sorted<T, K: Ord>(mut rows: Vec<T>, key: impl Fn(&T) -> K) -> Vec<T> {
    rows.sort_by_cached_key(key);
    rows
}

impl Change {
    fn store(&self) -> stored::Change {
        let Self { id, is_own, since, runs, one_in, last, shortfall, is_over, .. } = *self;
        let (key, facts) = (self.key.text(), words(&self.all_facts()));
        stored::Change {
            id,
            key,
            is_own,
            facts,
            statement: self.statement.clone(),
            gap: self.gap,
            since,
            runs,
            one_in,
            last,
            shortfall,
            is_over,
        }
    }

    fn restore(stored: &stored::Change) -> Result<Self> {
        let (stored::Change { id, is_own, since, runs, one_in, last, shortfall, is_over, .. }, facts) =
            (stored, facts(&stored.facts)?);
        Ok(Self {
            id: count(*id)?,
            key: Key::of(&stored.key),
            is_own: *is_own,
            headline: facts.first().cloned().ok_or(Error::Corrupted("a change has no fact"))?,
            facts: facts.into_iter().collect(),
            statement: stored.statement.clone(),
            gap: stored.gap,
            since: *since,
            runs: count(*runs)?,
            one_in: *one_in,
            last: *last,
            shortfall: *shortfall,
            is_over: *is_over,
        })
    }
}

impl Drifts {
    fn store(&self) -> Vec<stored::Drift> {
        let rows = self.all().filter(|(.., drift)| drift.creep.evidence != 0.0).map(|(pace, key, drift)| {
            stored::Drift {
                pace,
                key: key.map(Key::text),
                creep: drift.creep.into(),
                level: drift.level,
                told_level: drift.told_level,
                disturbance: drift.disturbance,
                times: drift.times,
                told: drift.told.as_ref().map(|(key, time)| (key.text(), *time)),
            }
        });
        rows.collect()
    }

    fn restore(stored: &[stored::Drift]) -> Result<Self> {
        let mut drifts = Self::default();
        drifts.make_room(stored.iter().map(|row| usize::from(row.pace) + 1).max().unwrap_or(0));
        for row in stored {
            let told = row.told.as_ref().map(|(key, time)| (Key::of(key), *time));
            let drift = Drift {
                creep: (&row.creep).into(),
                level: row.level,
                told_level: row.told_level,
                disturbance: row.disturbance,
                times: count(row.times)?,
                told,
            };
            let step = &mut drifts.0[usize::from(row.pace)];
            match &row.key {
                Some(key) => _ = step.own.insert(Key::of(key), drift),
                None => step.all = drift,
            }
        }
        Ok(drifts)
    }
}

impl Newcomer {
    fn store(&self) -> stored::Newcomer {
        let log = self.log.iter().map(|&entry| match entry {
            Entry::Event { key, symbol, gap, opening } => {
                stored::Entry { key, event: Some((symbol, gap, opening.map(Into::into))) }
            }
            Entry::End { key } => stored::Entry { key, event: None },
        });
        let (keys, symbols) = (texts(self.keys.all()), texts(self.symbols.all()));
        stored::Newcomer { keys, symbols, log: log.collect(), fitted: self.fitted as u64 }
    }

    fn restore(stored: &stored::Newcomer) -> Result<Self> {
        let log = stored.log.iter().map(|&stored::Entry { key, event }| {
            id::<usize>(key, stored.keys.len())?;
            let Some((symbol, its_gap, opening)) = event else { return Ok(Entry::End { key }) };
            id::<usize>(symbol, stored.symbols.len())?;
            Ok(Entry::Event { key, symbol, gap: gap(its_gap)?, opening: opening.map(Into::into) })
        });
        let fitted = id(stored.fitted, stored.log.len() + 1)?;
        Ok(Self::restored(names(&stored.keys)?, names(&stored.symbols)?, log.collect::<Result<_>>()?, fitted))
    }
}

impl Dossier {
    fn store(&self, key: &Key) -> stored::Dossier {
        let Self { has_fault, is_ruled, mistimed_at, is_stall_muted, .. } = *self;
        let trace = |Trace { symbols, at }: &Trace| stored::Trace { symbols: texts(symbols), at: *at };
        let pending = self.pending.iter().map(|Doubt { fact, rarity, witness }| stored::Doubt {
            fact: fact.words(),
            rarity: rarity.store(),
            witness: witness.as_deref().map(String::from),
        });
        stored::Dossier {
            key: key.text(),
            pending: pending.collect(),
            fault: trace(&self.fault),
            excuse: trace(&self.excuse),
            has_fault,
            is_ruled,
            mistimed_at,
            blamed: words(&self.blamed),
            changes: self.changes.clone(),
            counted: self.counted.clone(),
            delayed: texts(&self.delayed),
            steps: words(&self.steps),
            steps_before: words(&self.steps_before),
            is_stall_muted,
        }
    }

    fn restore(stored: &stored::Dossier) -> Result<Self> {
        let stored::Dossier { has_fault, is_ruled, mistimed_at, is_stall_muted, .. } = *stored;
        let trace =
            |stored::Trace { symbols, at }: &stored::Trace| Trace { symbols: shared(symbols), at: *at };
        let pending = stored.pending.iter().map(|row| {
            let rarity = Rarity::restore(&row.rarity)?;
            Ok(Doubt {
                fact: Fact::restore(&row.fact)?,
                rarity,
                witness: row.witness.as_deref().map(Name::from),
            })
        });
        Ok(Self {
            pending: pending.collect::<Result<_>>()?,
            fault: trace(&stored.fault),
            excuse: trace(&stored.excuse),
            has_fault,
            is_ruled,
            mistimed_at,
            blamed: facts(&stored.blamed)?,
            changes: stored.changes.clone(),
            counted: stored.counted.clone(),
            delayed: shared(&stored.delayed),
            steps: facts(&stored.steps)?,
            steps_before: facts(&stored.steps_before)?,
            is_stall_muted,
        })
    }
}
