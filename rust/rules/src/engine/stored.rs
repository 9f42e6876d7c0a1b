//! An engine's state apart from the engine: to save it, thin it out, or hand it to edited rules.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Engine, Keys, Limits, QueryState,
    query::{Made, Scope},
};
use crate::{
    error::{Error, ensure_stored},
    matcher::{Clock, Matcher, StoredMatcher},
    plan::{Plan, Query},
    value::Value,
};

/// A new layout is a new variant, so that old files stay readable.
#[derive(Serialize, Deserialize)]
enum Versioned {
    V1(Stored),
}

#[derive(Serialize, Deserialize)]
struct Stored {
    time: Option<i64>,
    serial: u64,
    partitions: Vec<Vec<(Value, i64)>>,
    queries: Vec<StoredQuery>,
}

#[derive(Serialize, Deserialize)]
struct StoredQuery {
    matcher: StoredMatcher,
    scopes: Vec<Scope>,
}

impl Engine {
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        Ok(ettflow_store::encode(&Versioned::V1(self.store()))?)
    }

    pub fn from_bytes(plan: Arc<Plan>, limits: Limits, bytes: &[u8]) -> Result<Self, Error> {
        let Versioned::V1(stored) = ettflow_store::decode(bytes)?;
        Self::restore(plan, limits, stored)
    }

    fn store(&self) -> Stored {
        let query = |(state, query): (&QueryState, &Query)| {
            let matcher =
                state.matcher.as_ref().zip(query.pattern()).map(|(matcher, pattern)| matcher.store(pattern));
            StoredQuery { matcher: matcher.unwrap_or_default(), scopes: state.scopes.clone() }
        };
        Stored {
            time: self.time(),
            serial: self.clock.serial,
            partitions: self.partitions.iter().map(|keys| keys.clone().into_iter().collect()).collect(),
            queries: self.queries.iter().zip(&self.plan.queries).map(query).collect(),
        }
    }

    fn restore(plan: Arc<Plan>, limits: Limits, stored: Stored) -> Result<Self, Error> {
        let mut engine = Self::new(Arc::clone(&plan), limits);
        let shape = (stored.partitions.len(), stored.queries.len());
        ensure_stored(shape == (plan.partitions.len(), plan.queries.len()), "its state is of other rules")?;
        ensure_stored(stored.serial < u64::MAX / 2, "its counter is out of range")?;
        let Some(now) = stored.time else { return Ok(engine) };
        (engine.started, engine.clock) = (true, Clock { now, serial: stored.serial });
        engine.partitions = stored.partitions.into_iter().map(Keys::from_iter).collect();
        for (number, (query, StoredQuery { matcher, scopes })) in
            plan.queries.iter().zip(stored.queries).enumerate()
        {
            let keys = engine.key_count(query.partition);
            let expected = if query.has_scopes() { keys } else { 0 };
            let fits = scopes.len() == expected && scopes.iter().all(|scope| scope.fits(query));
            ensure_stored(fits, "a window or a model does not fit its query")?;
            let matcher =
                query.pattern().map(|pattern| Matcher::restore(pattern, engine.clock, keys, matcher));
            engine.queries[number] = QueryState::holding(query, matcher.transpose()?, scopes, limits.keys);
        }
        Ok(engine)
    }

    fn key_count(&self, partition: Option<usize>) -> usize {
        partition.map_or(1, |partition| self.partitions[partition].len())
    }

    /// An engine without the keys and groups last seen before a time, and their number. A key stays if
    /// it has a partial match or a timer.
    pub fn forgetting(&self, before: i64) -> Result<(Self, usize), Error> {
        let mut stored = self.store();
        let mut freed = 0;
        for (keys, queries) in stored.partitions.iter_mut().zip(&self.plan.partitions) {
            let mut stays: Vec<bool> = keys.iter().map(|&(_, last_seen)| last_seen >= before).collect();
            for run in queries.iter().flat_map(|&number| &stored.queries[number].matcher.runs) {
                stays[run.key as usize] |= run.is_under_way();
            }
            let count_before =
                |kept: &mut u32, &stays| Some(std::mem::replace(kept, *kept + u32::from(stays)));
            let renumbered: Vec<u32> = stays.iter().scan(0, count_before).collect();
            for &number in queries {
                let StoredQuery { matcher, scopes } = &mut stored.queries[number];
                matcher.runs.retain(|run| stays[run.key as usize]);
                matcher.runs.iter_mut().for_each(|run| run.key = renumbered[run.key as usize]);
                keep(scopes, &stays);
            }
            keep(keys, &stays);
            freed += stays.len() - keys.len();
        }
        for (StoredQuery { scopes, .. }, query) in stored.queries.iter_mut().zip(&self.plan.queries) {
            freed += scopes.iter_mut().map(|scope| scope.forget(query, before)).sum::<usize>();
        }
        Ok((Self::restore(Arc::clone(&self.plan), self.limits, stored)?, freed))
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
