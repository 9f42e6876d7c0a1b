//! One call's pass over its events and the timers between them.

use ettflow_values::interrupt;

use super::{Engine, Output, Slice, Table, output::RowsBuilder, parts::Trace, room};
use crate::{
    error::Error,
    expr::Context,
    matcher::Matcher,
    plan::{Keying, Plan, Query},
    value::{FIRST_FIELD, Row, TIME, Value},
};

/// Bounds the recursion from a row to the rows that it causes.
const LONGEST_CHAIN: usize = 200;

/// Few, since interruptions are checked for between them, and one event may meet every partial match.
const READ_AT_ONCE: usize = 128;

/// Boxed, to keep the result of the hot path to one word.
type Outcome<T = ()> = Result<T, Box<Error>>;

pub struct Pass<'a> {
    plan: &'a Plan,
    engine: &'a mut Engine,
    output: Output,
    builders: Vec<Option<RowsBuilder>>,
    reported: i64,
    /// Rows and timers since the last event.
    burst: usize,
    depth: usize,
    /// If the engine is a part of a larger one.
    trace: Option<Trace>,
}

impl<'a> Pass<'a> {
    pub fn new(plan: &'a Plan, engine: &'a mut Engine) -> Self {
        let builders = plan.streams.iter().map(|_| None).collect();
        Self {
            plan,
            engine,
            output: Output::of(plan),
            builders,
            reported: 0,
            burst: 0,
            depth: 0,
            trace: None,
        }
    }

    pub fn run(mut self, slice: &Slice) -> Result<Output, Error> {
        let order = slice.order()?;
        let events =
            order.events().enumerate().map(|(position, (_, table, at))| (position, &slice.tables[table], at));
        self.handle_all(slice, events, slice.until).map_err(|error| *error)?;
        Ok(self.finish())
    }

    /// Handles some of the events, each given by its position among all, its table and its row.
    pub fn run_part<'s>(
        mut self,
        slice: &Slice,
        events: impl Iterator<Item = (usize, &'s Table, usize)>,
        until: Option<i64>,
        trace: Trace,
    ) -> Result<(Output, Trace), Error> {
        (self.engine.clock.serial, self.trace) = (trace.block(0), Some(trace));
        self.handle_all(slice, events, until).map_err(|error| *error)?;
        let trace = self.trace.take().unwrap_or_default();
        Ok((self.finish(), trace))
    }

    fn finish(self) -> Output {
        let streams = self.builders.into_iter().map(|builder| builder.map(RowsBuilder::finish)).collect();
        Output { streams, ..self.output }
    }

    fn handle_all<'s>(
        &mut self,
        slice: &Slice,
        mut events: impl Iterator<Item = (usize, &'s Table, usize)>,
        until: Option<i64>,
    ) -> Outcome {
        let width = FIRST_FIELD + slice.tables.iter().map(|table| table.columns.len()).max().unwrap_or(0);
        let mut values = vec![Value::Null; width * slice.events_at_most().min(READ_AT_ONCE)];
        let mut batch = Vec::new();
        loop {
            // In a loop of their own, the reads of several events wait for memory together.
            batch.clear();
            for (row, (position, table, at)) in values.chunks_exact_mut(width).zip(&mut events) {
                row[FIRST_FIELD..]
                    .iter_mut()
                    .zip(&table.columns)
                    .for_each(|(value, column)| column.read(at, value));
                batch.push((position, table, table.times.value(at)));
            }
            for (row, &(position, table, time)) in values.chunks_exact_mut(width).zip(&batch) {
                self.handle(position, table.stream, time, &mut row[..FIRST_FIELD + table.columns.len()])?;
            }
            if batch.len() < READ_AT_ONCE {
                break;
            }
            interrupt::check().map_err(Error::from)?;
        }
        until.map_or(Ok(()), |time| self.advance(time))
    }

    #[inline(always)]
    fn handle(&mut self, position: usize, stream: usize, time: i64, row: &mut Row) -> Outcome {
        self.output.retimed += usize::from(time < self.engine.clock.now);
        self.advance(time)?;
        self.burst = 0;
        if let Some(trace) = &self.trace {
            self.engine.clock.serial = trace.block(position + 1);
        }
        row[TIME].set(Value::Integer(self.engine.clock.now));
        if self.plan.streams[stream].is_output {
            self.report(stream, row, None)?;
        }
        self.deliver(stream, 0, row)
    }

    #[inline(always)]
    fn advance(&mut self, time: i64) -> Outcome {
        let time = time.max(self.engine.clock.now);
        // Before the start, `earliest_timer` is the least time there is.
        if time >= self.engine.earliest_timer {
            self.fire_timers(time)?;
        }
        self.engine.clock.now = time;
        Ok(())
    }

    fn fire_timers(&mut self, time: i64) -> Outcome {
        let plan = self.plan;
        if !self.engine.started {
            (self.engine.started, self.engine.clock.now) = (true, time);
            self.open(&plan.outside_partitions(), 0)?;
        }
        loop {
            let Engine { queries, clock, earliest_timer, .. } = &mut *self.engine;
            let due = queries
                .iter_mut()
                .zip(0..)
                .filter_map(|(state, number)| Some((state.matcher.as_mut()?.first_timer_due(time)?, number)));
            let Some((timer, number)): Option<(_, usize)> = due.min() else {
                let matchers = queries.iter().filter_map(|state| state.matcher.as_ref());
                *earliest_timer = matchers.map(Matcher::earliest_timer).min().unwrap_or(i64::MAX);
                return Ok(());
            };
            let before = clock.serial;
            queries[number].with_matcher(&plan.queries[number], clock, Matcher::fire);
            self.count_in_burst(&plan.queries[number])?;
            self.follow_up(number)?;
            if let Some(trace) = &mut self.trace {
                trace.fired(timer, before + 1..self.engine.clock.serial + 1);
            }
        }
    }

    /// Gives the queries a new key. All have it before any row of one can reach another.
    fn open(&mut self, queries: &[usize], key: u32) -> Outcome {
        for &number in queries {
            self.engine.queries[number].open(&self.plan.queries[number], &mut self.engine.clock, key);
        }
        queries.iter().try_for_each(|&number| self.follow_up(number))
    }

    /// Gives a row to the readers of its stream. `inner_key` matters only if that is an inner stream.
    #[inline(always)]
    fn deliver(&mut self, stream: usize, inner_key: u32, row: &Row) -> Outcome {
        let mut has_no_key = false;
        for route in &self.plan.streams[stream].routes {
            let keys = match &route.keying {
                Keying::Single => 0..1,
                Keying::Inherited => inner_key..inner_key + 1,
                Keying::All { partition } => 0..self.engine.partitions[*partition].len() as u32,
                Keying::Computed { partition, key } => {
                    let found = key.with(
                        &Context::of(row),
                        #[inline(always)]
                        |key| {
                            has_no_key |= key.is_null();
                            self.find_key(*partition, key)
                        },
                    );
                    let Some(key) = found? else { continue };
                    key..key + 1
                }
            };
            for &number in &route.queries {
                let Engine { queries, clock, .. } = &mut *self.engine;
                queries[number].handle(&self.plan.queries[number], clock, stream, keys.clone(), row);
                self.follow_up(number)?;
            }
        }
        self.output.skipped += usize::from(has_no_key);
        Ok(())
    }

    /// The number of a key, which is opened if it is new. None if its event is to be left out.
    #[inline(always)]
    fn find_key(&mut self, partition: usize, key: &Value) -> Outcome<Option<u32>> {
        let Some((number, _, last_seen)) = self.engine.partitions[partition].get_full_mut(key) else {
            return self.add_key(partition, key);
        };
        *last_seen = self.engine.clock.now;
        Ok(Some(number as u32))
    }

    #[cold]
    fn add_key(&mut self, partition: usize, key: &Value) -> Outcome<Option<u32>> {
        let Engine { partitions, clock, limits, .. } = &mut *self.engine;
        let keys = &mut partitions[partition];
        let (number, queries) = (keys.len(), &self.plan.partitions[partition]);
        if key.is_null() {
            Ok(None)
        } else if number < limits.keys {
            keys.insert(key.clone(), clock.now);
            if let Some(trace) = &mut self.trace {
                trace.keys[partition].push(clock.next_serial());
            }
            self.open(queries, number as u32).map(|()| Some(number as u32))
        } else if limits.sheds_load {
            self.output.turned_away += 1;
            Ok(None)
        } else {
            Err(room::too_many_keys(&self.plan.queries[queries[0]], limits.keys).into())
        }
    }

    /// All that must follow any change to a query: its limits, its timers and its rows.
    #[inline(always)]
    fn follow_up(&mut self, number: usize) -> Outcome {
        if self.engine.limits.are_exceeded_by(&self.engine.queries[number]) {
            self.shed(number)?;
        }
        if self.engine.queries[number].census.turned_away > 0 {
            self.turn_away_groups(number)?;
        }
        let state = &self.engine.queries[number];
        if let Some(matcher) = &state.matcher {
            self.engine.earliest_timer = self.engine.earliest_timer.min(matcher.earliest_timer());
        }
        if state.made.keys.is_empty() { Ok(()) } else { self.insert_rows(number) }
    }

    #[cold]
    fn turn_away_groups(&mut self, number: usize) -> Outcome {
        let Engine { queries, limits, .. } = &mut *self.engine;
        if !limits.sheds_load {
            return Err(room::too_many_groups(&self.plan.queries[number], limits.keys).into());
        }
        self.output.turned_away += std::mem::take(&mut queries[number].census.turned_away);
        Ok(())
    }

    #[cold]
    fn shed(&mut self, number: usize) -> Outcome {
        let (query, Engine { queries, clock, limits, .. }) = (&self.plan.queries[number], &mut *self.engine);
        if !limits.sheds_load {
            let excess = if queries[number].partial_matches() > limits.partial_matches {
                format!("max_partial_matches={} partial matches", limits.partial_matches)
            } else {
                format!(
                    "{} values in its counts' lists, the most for its max_partial_matches",
                    limits.collected
                )
            };
            let advice = "end its pattern with `within`, or raise the limit";
            return Err(limit(format!("{} has more than {excess}: {advice}", query.description)));
        }
        while limits.are_exceeded_by(&queries[number]) {
            queries[number].with_matcher(query, clock, Matcher::drop_oldest);
            self.output.dropped[number] += 1;
        }
        Ok(())
    }

    #[inline(never)]
    fn insert_rows(&mut self, number: usize) -> Outcome {
        let query = &self.plan.queries[number];
        let target = &self.plan.streams[query.target];
        if self.depth == LONGEST_CHAIN {
            let name = &query.description;
            return Err(limit(format!(
                "{name} ends a chain of over {LONGEST_CHAIN} queries that feed one another"
            )));
        }
        let made = &mut self.engine.queries[number].made;
        let (mut keys, mut values) = (std::mem::take(&mut made.keys), std::mem::take(&mut made.values));
        self.depth += 1;
        for (&key, row) in keys.iter().zip(values.chunks_exact(FIRST_FIELD + target.fields.len())) {
            self.count_in_burst(query)?;
            if target.is_reported() {
                self.report(query.target, row, query.partition.map(|partition| (partition, key)))?;
            }
            if !target.routes.is_empty() {
                self.deliver(query.target, key, row)?;
            }
        }
        self.depth -= 1;
        keys.clear();
        values.clear();
        let made = &mut self.engine.queries[number].made;
        (made.keys, made.values) = (keys, values);
        Ok(())
    }

    #[inline]
    fn report(&mut self, stream: usize, row: &Row, key: Option<(usize, u32)>) -> Outcome {
        let key = key.and_then(|(partition, key)| self.engine.partitions[partition].get_index(key as usize));
        let builder =
            self.builders[stream].get_or_insert_with(|| RowsBuilder::new(&self.plan.streams[stream]));
        builder.push(row, self.engine.clock.now, self.reported, key.map(|(key, _)| key))?;
        self.reported += 1;
        if let Some(trace) = &mut self.trace
            && !trace.reported(stream, row, self.engine.clock.next_serial())
        {
            return Err(limit("a part has more than its share of the result".into()));
        }
        Ok(())
    }

    #[inline]
    fn count_in_burst(&mut self, query: &Query) -> Outcome {
        self.burst += 1;
        interrupt::check_at(self.burst).map_err(Error::from)?;
        if self.burst <= self.engine.limits.burst {
            return Ok(());
        }
        Err(limit(format!(
            "more than max_burst={} timers and rows follow one another with no event between, \
             the last in {}: check the times for a jump, advance in smaller steps, or raise the limit",
            self.engine.limits.burst, query.description
        )))
    }
}

#[cold]
fn limit(message: String) -> Box<Error> {
    Box::new(Error::Limit(message))
}
