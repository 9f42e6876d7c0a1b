//! An engine's state apart from the engine: to save it, thin it out, or hand it to edited rules.

use std::sync::Arc;

use ettflow_store::latest::rules as stored;

use super::{
    Engine, Keys, Limits, QueryState,
    holds::Holds,
    query::{Group, Made, Scope},
};
use crate::{
    error::{Error, ensure_stored},
    matcher::{Clock, Matcher},
    plan::{Plan, Query},
    stats::Window,
    value::Value,
};

impl Engine {
    pub fn store(&self) -> stored::Engine {
        normalized(self.store_as_it_is())
    }

    pub(super) fn store_as_it_is(&self) -> stored::Engine {
        let query = |(state, query): (&QueryState, &Query)| {
            let matcher =
                state.matcher.as_ref().zip(query.pattern()).map(|(matcher, pattern)| matcher.store(pattern));
            stored::Query {
                matcher: matcher.unwrap_or_default(),
                scopes: state.scopes.iter().map(Into::into).collect(),
                holds: state.made.holds.store(self.clock.now),
            }
        };
        stored::Engine {
            time: self.time(),
            serial: self.clock.serial,
            partitions: self
                .partitions
                .iter()
                .map(|keys| keys.iter().map(|(key, &seen)| (key.into(), seen)).collect())
                .collect(),
            queries: self.queries.iter().zip(&self.plan.queries).map(query).collect(),
        }
    }

    pub fn restore(plan: Arc<Plan>, limits: Limits, stored: stored::Engine) -> Result<Self, Error> {
        let mut engine = Self::new(Arc::clone(&plan), limits);
        let shape = (stored.partitions.len(), stored.queries.len());
        ensure_stored(shape == (plan.partitions.len(), plan.queries.len()), "its state is of other rules")?;
        ensure_stored(stored.serial < u64::MAX / 2, "its counter is out of range")?;
        let keys = |keys: Vec<(stored::Value, i64)>| {
            keys.into_iter().map(|(key, seen)| (key.into(), seen)).collect::<Keys>()
        };
        let Some(now) = stored.time else { return Ok(engine) };
        (engine.started, engine.clock) = (true, Clock { now, serial: stored.serial });
        engine.partitions = stored.partitions.into_iter().map(keys).collect();
        for (number, (query, stored::Query { matcher, scopes, holds })) in
            plan.queries.iter().zip(stored.queries).enumerate()
        {
            let keys = engine.key_count(query.partition);
            let scopes: Vec<Scope> = scopes.into_iter().map(Into::into).collect();
            let expected = if query.has_scopes() { keys } else { 0 };
            let fits = scopes.len() == expected && scopes.iter().all(|scope| scope.fits(query));
            ensure_stored(fits, "a window or a model does not fit its query")?;
            let matcher =
                query.pattern().map(|pattern| Matcher::restore(pattern, engine.clock, keys, matcher));
            engine.queries[number] = QueryState::holding(query, matcher.transpose()?, scopes, limits.keys);
            ensure_stored(
                holds.iter().all(|hold| (hold.key as usize) < keys),
                "it holds back an unknown key",
            )?;
            engine.queries[number].made.holds = Holds::restore(holds);
        }
        Ok(engine)
    }

    fn key_count(&self, partition: Option<usize>) -> usize {
        partition.map_or(1, |partition| self.partitions[partition].len())
    }

    /// An engine without the keys and groups last seen before a time, and their number. A key stays if
    /// it has a partial match, a timer or a hold.
    pub fn forgetting(&self, before: i64) -> Result<(Self, usize), Error> {
        let mut stored = self.store_as_it_is();
        let mut freed = 0;
        for (partition, queries) in self.plan.partitions.iter().enumerate() {
            let mut stays =
                Vec::from_iter(self.partitions[partition].values().map(|&last_seen| last_seen >= before));
            for run in queries.iter().flat_map(|&number| &stored.queries[number].matcher.runs) {
                // Anything else is the empty run that a new key would get.
                stays[run.key as usize] |= run.begun > 0 || !run.timers.is_empty();
            }
            for hold in queries.iter().flat_map(|&number| &stored.queries[number].holds) {
                stays[hold.key as usize] = true;
            }
            keep_keys(&mut stored, &self.plan, partition, &stays);
            freed += stays.len() - stored.partitions[partition].len();
        }
        let mut engine = Self::restore(Arc::clone(&self.plan), self.limits, stored)?;
        for (state, query) in engine.queries.iter_mut().zip(&self.plan.queries) {
            let groups: usize = state.scopes.iter_mut().map(|scope| scope.forget(query, before)).sum();
            state.census.held -= groups;
            freed += groups;
        }
        Ok((engine, freed))
    }

    /// An engine for this one's plan that goes on from `old`, and which of its queries kept their state.
    /// The others start at the time that `old` had reached.
    pub fn succeeding(&self, old: &Engine) -> (Self, Vec<bool>) {
        let plan = &*self.plan;
        let mut engine = Self::new(Arc::clone(&self.plan), self.limits);
        (engine.started, engine.clock) = (old.started, old.clock);
        let mut pairs =
            unchanged(plan, &plan.outside_partitions(), &old.plan, &old.plan.outside_partitions());
        for (keys, queries) in engine.partitions.iter_mut().zip(&plan.partitions) {
            // Key numbers mean something only within a partition, so all come from the likest old one.
            let candidates =
                old.plan.partitions.iter().map(|earlier| unchanged(plan, queries, &old.plan, earlier));
            let likest = candidates.zip(&old.partitions).max_by_key(|(found, _)| found.len());
            if let Some((found, old_keys)) = likest.filter(|(found, _)| !found.is_empty()) {
                keys.clone_from(old_keys);
                pairs.extend(found);
            }
        }
        let mut kept = vec![false; plan.queries.len()];
        for (number, earlier) in pairs {
            (engine.queries[number], kept[number]) = (old.queries[earlier].clone(), true);
            engine.queries[number].census.limit = self.limits.keys;
        }
        for (number, query) in
            plan.queries.iter().enumerate().filter(|&(number, _)| old.started && !kept[number])
        {
            for key in 0..engine.key_count(query.partition) {
                engine.queries[number].open(query, &mut engine.clock, key as u32);
            }
            // A pattern that can match nothing has matched already, and there is no call to report it to.
            engine.queries[number].made = Made::default();
            engine.queries[number].census.turned_away = 0;
        }
        (engine, kept)
    }
}

impl From<&Scope> for stored::Scope {
    fn from(Scope { models, window, groups }: &Scope) -> Self {
        let group = |(name, &Group { members, last_seen, ref accumulators }): (&Value, &Group)| {
            (
                name.into(),
                stored::Group {
                    members,
                    last_seen,
                    accumulators: accumulators.iter().map(Into::into).collect(),
                },
            )
        };
        Self {
            models: models.iter().map(Into::into).collect(),
            window: window
                .events
                .iter()
                .map(|(time, group)| (*time, group.as_ref().map(Into::into)))
                .collect(),
            groups: groups.iter().map(group).collect(),
        }
    }
}

impl From<stored::Scope> for Scope {
    fn from(stored::Scope { models, window, groups }: stored::Scope) -> Self {
        let group = |(name, stored::Group { members, last_seen, accumulators }): (stored::Value, _)| {
            (
                name.into(),
                Group {
                    members,
                    last_seen,
                    accumulators: accumulators.into_iter().map(Into::into).collect(),
                },
            )
        };
        Self {
            models: models.into_iter().map(Into::into).collect(),
            window: Window {
                events: window.into_iter().map(|(time, group)| (time, group.map(Into::into))).collect(),
            },
            groups: groups.into_iter().map(group).collect(),
        }
    }
}

/// The one form of a state, however many threads led to it. Of serial numbers, only the order matters.
pub(super) fn normalized(mut state: stored::Engine) -> stored::Engine {
    for stored::Query { matcher, holds, .. } in &mut state.queries {
        matcher.runs.sort_unstable_by_key(|run| run.arrived);
        holds.sort_by_key(|hold| (hold.end, hold.key));
    }
    let runs = state.queries.iter_mut().flat_map(|query| &mut query.matcher.runs);
    let mut serials = Vec::from_iter(runs.flat_map(serials_of).filter(|serial| **serial > 0));
    serials.sort();
    state.serial = serials.len() as u64;
    serials.into_iter().zip(1..).for_each(|(serial, rank)| *serial = rank);
    state
}

pub(super) fn serials_of(run: &mut stored::Run) -> impl Iterator<Item = &mut u64> {
    [&mut run.begun, &mut run.arrived].into_iter().chain(run.timers.iter_mut().map(|(_, serial)| serial))
}

/// Drops some keys of a partition, with all that its queries hold for them.
pub(super) fn keep_keys(state: &mut stored::Engine, plan: &Plan, partition: usize, stays: &[bool]) {
    let count_before = |kept: &mut u32, &stays| Some(std::mem::replace(kept, *kept + u32::from(stays)));
    let renumbered: Vec<u32> = stays.iter().scan(0, count_before).collect();
    for &number in &plan.partitions[partition] {
        let query = &mut state.queries[number];
        query.matcher.runs.retain(|run| stays[run.key as usize]);
        query.holds.retain(|hold| stays[hold.key as usize]);
        keep(&mut query.scopes, stays);
        renumber(query, &renumbered);
    }
    keep(&mut state.partitions[partition], stays);
}

/// Gives a query's runs and holds the new numbers of their keys.
pub(super) fn renumber(stored::Query { matcher, holds, .. }: &mut stored::Query, renumbered: &[u32]) {
    let keys =
        matcher.runs.iter_mut().map(|run| &mut run.key).chain(holds.iter_mut().map(|hold| &mut hold.key));
    keys.for_each(|key| *key = renumbered[*key as usize]);
}

fn keep<T>(items: &mut Vec<T>, stays: &[bool]) {
    let mut stays = stays.iter();
    items.retain(|_| stays.next() == Some(&true));
}

/// Pairs each of `queries` with one of `earlier` that is the same, if there is one.
fn unchanged(plan: &Plan, queries: &[usize], old: &Plan, earlier: &[usize]) -> Vec<(usize, usize)> {
    let twin = |&number: &usize| {
        let same =
            earlier.iter().find(|&&other| old.queries[other].identity == plan.queries[number].identity);
        Some((number, *same?))
    };
    queries.iter().filter_map(twin).collect()
}
