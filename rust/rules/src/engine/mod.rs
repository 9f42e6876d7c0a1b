//! Runs a plan: orders events and timers, and passes rows from query to query.

mod holds;
mod input;
mod output;
mod parts;
mod pass;
mod query;
mod room;
mod stored;

use std::sync::Arc;

use ettflow_values::shift::Shift;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::{error::Error, journal::Machine, matcher::Clock, plan::Plan, value::Value};
pub use input::{Slice, Table};
pub use output::{Output, Rows};
use pass::Pass;
use query::QueryState;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// For each query, over all its keys.
    pub partial_matches: usize,
    /// The keys of each partition, and the `group by` groups of each query.
    pub keys: usize,
    /// The rows and timers that may follow from one event, or from one gap between events.
    pub burst: usize,
    /// At the first two limits, drop the oldest match or skip the new key's event, instead of failing.
    pub sheds_load: bool,
    /// None: one for each core.
    pub threads: Option<usize>,
    /// The most values that one query's counts may hold in lists. Few runs can hold very many.
    collected: usize,
}

impl Limits {
    pub fn new(
        partial_matches: usize,
        keys: usize,
        burst: usize,
        sheds_load: bool,
        threads: Option<usize>,
    ) -> Self {
        let collected = partial_matches.saturating_mul(10).max(10_000_000);
        Self { partial_matches, keys, burst, sheds_load, threads, collected }
    }

    /// Where load is shed, the most bytes of long texts that one query's runs may hold.
    fn long_text(&self) -> usize {
        if self.sheds_load { self.partial_matches.saturating_mul(256).max(64 << 20) } else { usize::MAX }
    }

    #[inline(always)]
    fn are_exceeded_by(&self, state: &QueryState) -> bool {
        state.matcher.as_ref().is_some_and(|matcher| {
            let partial = matcher.partial_matches();
            let is_heavy = matcher.collected() > self.collected || matcher.long_text() > self.long_text();
            partial > self.partial_matches || is_heavy && partial > 0
        })
    }
}

/// A partition's keys in the order first seen, which numbers them, with the time that each was last seen.
type Keys = IndexMap<Value, i64, RandomState>;

#[derive(Debug, Clone)]
pub struct Engine {
    plan: Arc<Plan>,
    limits: Limits,
    /// False until the first time is given. Until then no query has any run.
    started: bool,
    clock: Clock,
    /// No timer of any query is due before this.
    earliest_timer: i64,
    partitions: Vec<Keys>,
    queries: Vec<QueryState>,
}

impl Engine {
    pub fn new(plan: Arc<Plan>, limits: Limits) -> Self {
        Self {
            limits,
            started: false,
            clock: Clock { now: i64::MIN, serial: 0 },
            earliest_timer: i64::MIN,
            partitions: vec![Keys::default(); plan.partitions.len()],
            queries: plan.queries.iter().map(|query| QueryState::new(query, limits.keys)).collect(),
            plan,
        }
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// The time reached, in nanoseconds.
    pub fn time(&self) -> Option<i64> {
        self.started.then_some(self.clock.now)
    }

    /// Moves the times of all runs, timers, windows and keys.
    pub fn shift(&mut self, shift: Shift) {
        shift.span(&mut self.clock.now);
        // The next event works it out anew.
        self.earliest_timer = i64::MIN;
        self.partitions.iter_mut().flat_map(Keys::values_mut).for_each(|last_seen| shift.silence(last_seen));
        self.queries.iter_mut().zip(&self.plan.queries).for_each(|(state, query)| state.shift(query, shift));
    }

    /// For each query.
    pub fn partial_matches(&self) -> Vec<usize> {
        self.queries.iter().map(QueryState::partial_matches).collect()
    }

    /// The keys of all partitions, and the `group by` groups of all queries.
    pub fn keys(&self) -> usize {
        let groups = self.queries.iter().map(|state| state.census.held);
        self.partitions.iter().map(Keys::len).chain(groups).sum()
    }
}

impl Machine for Engine {
    type Input = Slice;
    type Output = Output;

    fn check(&self, slice: &Slice) -> Result<(), Error> {
        slice.check(&self.plan, self.clock.now)?;
        self.check_room(slice, Self::rows(slice))
    }

    fn apply(&mut self, slice: &Slice) -> Result<Output, Error> {
        let output = match self.apply_in_parts(slice)? {
            Some(output) => output,
            None => Pass::new(&Arc::clone(&self.plan), self).run(slice)?,
        };
        Ok(Output { skipped: output.skipped + slice.untimed(), ..output })
    }

    fn size(&self) -> usize {
        self.keys() + self.queries.iter().map(QueryState::size).sum::<usize>()
    }

    fn rows(slice: &Slice) -> usize {
        // Long texts count as further rows, since an input may be kept.
        let texts =
            slice.tables.iter().flat_map(|table| &table.columns).map(|column| column.text_bytes() / 256);
        slice.events_at_most() + texts.sum::<usize>()
    }

    fn detached(slice: &Slice) -> Slice {
        Slice { tables: slice.tables.iter().map(Table::detached).collect(), ..*slice }
    }
}
