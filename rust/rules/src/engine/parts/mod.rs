//! Runs a large call on all cores, where the plan divides by a key.
//!
//! Each part is an engine of its own, with the state and the events of some keys. Afterwards their rows and states
//! are joined in the order that one engine would have given. A part has only its share of each limit, and if that
//! is too little, the call is run on one engine after all. So errors, too, are those of one engine.

mod dealing;
mod joining;
mod trace;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use ettflow_store::latest::rules as stored;
use ettflow_values::{
    crew::{self, Crew},
    interrupt::Interrupted,
};

use self::dealing::{Dealt, PARTS, deal, part_of};
pub use self::trace::Trace;
use super::{Engine, Keys, Limits, Output, Slice, holds::MOST_HOLDS, pass::Pass, stored::keep_keys};
use crate::{error::Error, journal::Machine, plan::Division, value::Value};

/// Fewer events do not repay the threads.
const LEAST_EVENTS: usize = 1 << 15;
/// Nor do fewer for each thing in the state, which every part copies.
const EVENTS_PER_THING: usize = 32;

/// What became of one part.
struct Part {
    state: stored::Engine,
    output: Output,
    trace: Trace,
}

impl Engine {
    /// None if the call is left to one engine. This one is then as it was.
    pub(super) fn apply_in_parts(&mut self, slice: &Slice) -> Result<Option<Output>, Error> {
        let plan = Arc::clone(&self.plan);
        let Some(division) = &plan.division else { return Ok(None) };
        let Some(crew) = self.crew_for(slice) else { return Ok(None) };
        let order = slice.order()?;
        let stretches = deal(slice, &order, division, &crew)?;
        let (until, has_failed) = (slice.until.max(order.last_time()), AtomicBool::new(false));
        let parts = crew.map((0..PARTS).take_while(|_| !has_failed.load(Relaxed)), |number| {
            let events = stretches.iter().flat_map(|hands| &hands[number]);
            match self.run_part(division, number, slice, events, until) {
                Err(Error::Interrupted) => Err(Interrupted),
                part => Ok(part.inspect_err(|_| has_failed.store(true, Relaxed)).ok()),
            }
        })?;
        let Some(mut parts) = parts.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
        // A late event is handled at the time reached, and so after any timer that is due by then.
        let events_before = |due| if due > self.clock.now { order.before(due).sum() } else { 0 };
        trace::align(parts.iter_mut().map(|part| &mut part.trace).collect(), events_before);
        let output = joining::outputs(&plan, &parts, &crew)?;
        *self = Self::restore(Arc::clone(&plan), self.limits, joining::states(&plan, parts))?;
        Ok(Some(output))
    }

    /// None unless dividing the call pays. Shedding load needs the oldest run of all keys.
    fn crew_for(&self, slice: &Slice) -> Option<Crew> {
        let events = slice.events_at_most();
        let pays =
            (LEAST_EVENTS..trace::MOST_EVENTS).contains(&events) && events / EVENTS_PER_THING > self.size();
        let threads = (pays && !self.limits.sheds_load).then(|| crew::threads(self.limits.threads))?;
        (threads > 1).then(|| Crew::new(threads.min(PARTS)))
    }

    fn run_part<'a>(
        &self,
        division: &Division,
        number: usize,
        slice: &Slice,
        events: impl Iterator<Item = &'a Dealt>,
        until: Option<i64>,
    ) -> Result<Part, Error> {
        let (state, trace) = self.state_of(division, |key| part_of(key) == number);
        let mut engine = Self::restore(Arc::clone(&self.plan), self.share_of_limits(), state)?;
        if !engine.is_within_limits() {
            return Err(Error::Limit("a part begins with more than its share".into()));
        }
        let events = events
            .map(|dealt| (dealt.position as usize, &slice.tables[dealt.table as usize], dealt.row as usize));
        let (output, trace) = Pass::new(&self.plan, &mut engine).run_part(slice, events, until, trace)?;
        Ok(Part { state: engine.store_as_it_is(), output, trace })
    }

    /// What it holds of some keys.
    fn state_of(&self, division: &Division, is_own: impl Fn(&Value) -> bool) -> (stored::Engine, Trace) {
        let (mut state, mut trace) = (self.store_as_it_is(), Trace::after(self.clock.serial));
        for (partition, keys) in self.partitions.iter().enumerate() {
            let stays = Vec::from_iter(keys.keys().map(&is_own));
            keep_keys(&mut state, &self.plan, partition, &stays);
            trace.keys.push((0..).zip(stays).filter_map(|(number, stays)| stays.then_some(number)).collect());
        }
        for (query, cell) in state.queries.iter_mut().zip(&division.cells) {
            query.matcher.runs.retain(|run| cell.is_none_or(|cell| is_own(&run.cells[cell].clone().into())));
        }
        (state, trace)
    }

    fn share_of_limits(&self) -> Limits {
        // A key has one hold at most, so the limit on keys can stand for that on holds.
        let holds_back = self.plan.queries.iter().any(|query| query.select.hold_off.is_some());
        Limits {
            partial_matches: self.limits.partial_matches / PARTS,
            collected: self.limits.collected / PARTS,
            keys: self.limits.keys.min(if holds_back { MOST_HOLDS } else { usize::MAX }) / PARTS,
            burst: self.limits.burst.min(trace::LONGEST_BURST) / PARTS,
            ..self.limits
        }
    }

    fn is_within_limits(&self) -> bool {
        let groups = self.queries.iter().map(|query| query.census.held);
        self.partitions.iter().map(Keys::len).chain(groups).all(|held| held <= self.limits.keys)
            && !self.queries.iter().any(|query| self.limits.are_exceeded_by(query))
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::Int64Array;

    use super::*;
    use crate::{Plan, Table, columns::Column};

    /// That it changes no row is tested from Python, which cannot tell whether a call was divided.
    #[test]
    fn a_large_call_is_divided_where_its_keys_allow() {
        let is_divided = |queries: &str| {
            let plan =
                Plan::new(&format!("define stream A (k long, v long); {queries}")).expect("it is sound");
            let times = Int64Array::from_iter_values((0..LEAST_EVENTS as i64).map(|row| row * 1_000_000));
            let column =
                |modulus| Column::Long((0..LEAST_EVENTS as i64).map(|row| Some(row % modulus)).collect());
            let table = Table { stream: 0, times, columns: vec![column(50), column(7)] };
            let mut engine = Engine::new(Arc::new(plan), Limits::new(9999, 9999, 9999, false, Some(2)));
            engine
                .apply_in_parts(&Slice { tables: vec![table], until: None, retimes: false })
                .map(|it| it.is_some())
        };
        for (queries, expected) in [
            ("partition with (k of A) begin from A select sum(v) as total insert into O; end;", true),
            ("from every a=A -> b=A[k == a.k] -> A[k == b.k] within 1 sec select a.v insert into O;", true),
            ("from every a=A -> not A[k == a.k and v > 5] for 1 sec select a.v insert into O;", true),
            ("from every a=A -> b=A[k == a.k] -> A[v == b.v] within 1 sec select a.v insert into O;", false),
            ("from A select sum(v) as total insert into O;", false),
        ] {
            assert_eq!(is_divided(queries), Ok(expected), "{queries}");
        }
    }
}
