//! Runs a large call on all cores, where the plan divides by a key.
//!
//! Each part is an engine of its own, with the state and the events of some keys. Afterwards their rows and states
//! are joined in the order that one engine would have given. A part has only its share of each limit, and if that
//! is too little, the call is run on one engine after all. So errors, too, are those of one engine.

mod dealing;
mod joining;
mod trace;

use std::sync::Arc;

use ettflow_store::latest::rules as stored;
use ettflow_values::{
    crew::{self, Crew},
    interrupt::Interrupted,
};

use self::dealing::{Dealt, PARTS, deal, part_of};
pub use self::trace::Trace;
use super::{Engine, Limits, Output, Slice, holds::MOST_HOLDS, pass::Pass, stored::keep_keys};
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
        let (plan, events) = (Arc::clone(&self.plan), slice.events_at_most());
        let is_large =
            (LEAST_EVENTS..trace::MOST_EVENTS).contains(&events) && events / EVENTS_PER_THING > self.size();
        let Some(division) = plan.division.as_ref().filter(|_| is_large && !self.limits.sheds_load) else {
            return Ok(None);
        };
        let threads @ 2.. = crew::threads(self.limits.threads).min(PARTS) else { return Ok(None) };
        let (order, crew) = (slice.order()?, Crew::new(threads));
        let (stretches, until) = (deal(slice, &order, division, &crew)?, slice.until.max(order.last_time()));
        let run = |number: usize| {
            let (mut engine, trace) = self.part(division, |key| part_of(key) == number)?;
            let events =
                stretches.iter().flat_map(|hands| &hands[number]).map(|&Dealt { position, table, row }| {
                    (position as usize, &slice.tables[table as usize], row as usize)
                });
            let (output, trace) = Pass::new(&plan, &mut engine).run_part(slice, events, until, trace)?;
            Ok(Part { state: engine.store(), output, trace })
        };
        let parts = crew.map(0..PARTS, |number| match run(number) {
            Err(Error::Interrupted) => Err(Interrupted),
            part => Ok(part.ok()),
        })?;
        let Some(mut parts) = parts.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
        // A late event is handled at the time reached, and so after any timer that is due by then.
        let events_before = |due| if due > self.clock.now { order.before(due).sum() } else { 0 };
        trace::align(parts.iter_mut().map(|part| &mut part.trace).collect(), events_before);
        let Some(output) = joining::outputs(&plan, &parts, &crew)? else { return Ok(None) };
        *self = Self::restore(Arc::clone(&plan), self.limits, joining::states(&plan, parts))?;
        Ok(Some(output))
    }

    /// An engine with what this one holds of some keys.
    fn part(&self, division: &Division, is_own: impl Fn(&Value) -> bool) -> Result<(Self, Trace), Error> {
        let (mut state, mut trace) = (self.store(), Trace::after(self.clock.serial));
        for (partition, keys) in self.partitions.iter().enumerate() {
            let stays = Vec::from_iter(keys.keys().map(&is_own));
            keep_keys(&mut state, &self.plan, partition, &stays);
            trace.keys.push((0..).zip(stays).filter_map(|(number, stays)| stays.then_some(number)).collect());
        }
        for (query, cell) in state.queries.iter_mut().zip(&division.cells) {
            query.matcher.runs.retain(|run| cell.is_none_or(|cell| is_own(&run.cells[cell].clone().into())));
        }
        let holds_back = self.plan.queries.iter().any(|query| query.select.hold_off.is_some());
        let limits = Limits {
            partial_matches: self.limits.partial_matches / PARTS,
            collected: self.limits.collected / PARTS,
            keys: self.limits.keys.min(if holds_back { MOST_HOLDS } else { usize::MAX }) / PARTS,
            burst: self.limits.burst.min(trace::LONGEST_BURST) / PARTS,
            ..self.limits
        };
        Ok((Self::restore(Arc::clone(&self.plan), limits, state)?, trace))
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
