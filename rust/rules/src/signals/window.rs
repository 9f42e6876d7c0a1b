//! A predicate window over the rows of a table.
//!
//! It goes down one column at a time: first the times, to learn what each row pushes out of its window,
//! and then each accumulator's signal.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use ettflow_store::latest::rules as stored;
use ettflow_values::{interrupt, shift::Shift};

use super::{
    Results,
    keyed::{Signal, Slots},
};
use crate::{
    columns::{Builder, Column},
    error::Error,
    stats::{Accumulator, Aggregates, Extent, Moments, Statistic, Window},
    value::Type,
};

/// Takes the times, the condition, and a column of doubles for each signal.
pub struct PredicateWindow {
    extent: Extent,
    /// Each input is a signal's number.
    aggregates: Aggregates<usize>,
    retimes: bool,
}

#[derive(Clone)]
pub struct State {
    window: Window<()>,
    accumulators: Vec<Accumulator>,
}

/// How the rows of one batch move their windows.
struct Moves<'a> {
    slots: &'a Slots,
    /// For each row, how many older ones it pushes out, or [`LEFT_OUT`].
    leaving: Vec<u32>,
    /// The rows that give a result.
    kept: BooleanBuffer,
}

/// A row that has no time or no key.
const LEFT_OUT: u32 = u32::MAX;

impl PredicateWindow {
    /// Each statistic goes with the number of its signal. With `retimes`, a late row takes its key's time.
    pub fn new(duration: i64, statistics: &[(Statistic, usize)], retimes: bool) -> Self {
        let mut aggregates = Aggregates::default();
        for &(statistic, signal) in statistics {
            aggregates.add(statistic, signal, &Type::Double);
        }
        Self { extent: Extent::Time(duration), aggregates, retimes }
    }

    fn admit(&self, states: &mut [State], slots: &Slots, times: &Int64Array) -> Result<Vec<u32>, Error> {
        let mut leaving = vec![LEFT_OUT; slots.rows];
        for (row, (&time, leaving)) in times.values().iter().zip(&mut leaving).enumerate() {
            interrupt::check_at(row)?;
            let Some(State { window, .. }) = slots.state(states, row).filter(|_| times.is_valid(row)) else {
                continue;
            };
            let reached = window.newest().map_or(time, |&mut (newest, ())| newest);
            if time < reached && !self.retimes {
                return Err(Error::Late { table: 0, row, time, reached });
            }
            *leaving = 0;
            window.admit(self.extent, time.max(reached), (), |()| *leaving += 1);
        }
        Ok(leaving)
    }
}

impl Signal for PredicateWindow {
    type State = State;
    type Stored = stored::Window;

    fn store(State { window, accumulators }: &State) -> stored::Window {
        let times = window.events.iter().map(|&(time, ())| time).collect();
        stored::Window { times, accumulators: accumulators.iter().map(Into::into).collect() }
    }

    fn restore(stored::Window { times, accumulators }: stored::Window) -> State {
        let window = Window { events: times.into_iter().map(|time| (time, ())).collect() };
        State { window, accumulators: accumulators.into_iter().map(Into::into).collect() }
    }

    fn inputs(&self) -> Vec<Type> {
        let signals = self.aggregates.inputs.iter().map(|&(signal, _)| signal + 1).max().unwrap_or(0);
        [vec![Type::Long, Type::Bool], vec![Type::Double; signals]].concat()
    }

    fn empty(&self) -> State {
        State { window: Window::default(), accumulators: self.aggregates.accumulators() }
    }

    fn fits(&self, state: &State) -> bool {
        self.aggregates.fit(&state.accumulators)
    }

    fn size(state: &State) -> usize {
        state.window.len() + state.accumulators.iter().map(Accumulator::size).sum::<usize>()
    }

    fn shift(state: &mut State, shift: Shift) {
        state.window.shift(shift);
    }

    fn run(&self, states: &mut [State], slots: &Slots, columns: &[Column]) -> Result<Results, Error> {
        let [Column::Long(times), Column::Bool(condition), signals @ ..] = columns else {
            return Err(Error::Data("a window needs its times and its condition".to_owned()));
        };
        let leaving = self.admit(states, slots, times)?;
        let joined = BooleanBuffer::collect_bool(slots.rows, |row| leaving[row] != LEFT_OUT);
        let holds = condition
            .nulls()
            .map_or_else(|| condition.values().clone(), |known| known.inner() & condition.values());
        let moves = Moves { slots, leaving, kept: &joined & &holds };
        let mut results = Vec::new();
        for (at, (signal, kind)) in self.aggregates.inputs.iter().enumerate() {
            let wanted = self.aggregates.statistics.iter().enumerate().filter(|(_, (_, input))| *input == at);
            let (places, statistics): (Vec<usize>, Vec<Statistic>) =
                wanted.map(|(place, &(statistic, _))| (place, statistic)).unzip();
            let arrays = match (kind, &signals[*signal]) {
                (Accumulator::Moments(_), Column::Double(numbers)) => {
                    moves.moments(states, at, numbers, &statistics)?
                }
                (_, column) => moves.any(states, at, column, &statistics)?,
            };
            results.extend(places.into_iter().zip(arrays));
        }
        results.sort_by_key(|&(place, _)| place);
        Ok(Results {
            kept: BooleanArray::new(moves.kept, None),
            columns: results.into_iter().map(|(_, array)| array).collect(),
        })
    }
}

impl Moves<'_> {
    /// Visits each row that joins a window, with accumulator `at` of its key and the rows that leave.
    #[inline]
    fn visit(
        &self,
        states: &mut [State],
        at: usize,
        mut visit: impl FnMut(usize, &mut Accumulator, u32) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for (row, &leaving) in self.leaving.iter().enumerate() {
            interrupt::check_at(row)?;
            if let Some(state) = self.slots.state(states, row).filter(|_| leaving != LEFT_OUT) {
                visit(row, &mut state.accumulators[at], leaving)?;
            }
        }
        Ok(())
    }

    fn any(
        &self,
        states: &mut [State],
        at: usize,
        signal: &Column,
        statistics: &[Statistic],
    ) -> Result<Vec<ArrayRef>, Error> {
        let mut builders: Vec<Builder> =
            statistics.iter().map(|statistic| Builder::new(&statistic.result_type(&Type::Double))).collect();
        self.visit(states, at, |row, accumulator, leaving| {
            (0..leaving).for_each(|_| accumulator.pop());
            accumulator.push(&signal.value(row), true);
            let mut wanted = builders.iter_mut().zip(statistics).filter(|_| self.kept.value(row));
            wanted.try_for_each(|(builder, &statistic)| builder.push(&accumulator.read(statistic)))
        })?;
        Ok(builders.into_iter().map(Builder::finish).collect())
    }

    /// As `any`, with no detour through values, and one total for all the statistics of a row.
    fn moments(
        &self,
        states: &mut [State],
        at: usize,
        signal: &Float64Array,
        statistics: &[Statistic],
    ) -> Result<Vec<ArrayRef>, Error> {
        let kept = self.kept.count_set_bits();
        let mut results: Vec<Vec<f64>> = statistics.iter().map(|_| Vec::with_capacity(kept)).collect();
        self.visit(states, at, |row, accumulator, leaving| {
            let Accumulator::Moments(sliding) = accumulator else { return Ok(()) };
            (0..leaving).for_each(|_| sliding.pop());
            let number = Some(signal.value(row)).filter(|number| number.is_finite() && signal.is_valid(row));
            sliding.push(number.map(Moments::of).unwrap_or_default());
            if self.kept.value(row) {
                let total = sliding.total();
                results
                    .iter_mut()
                    .zip(statistics)
                    .for_each(|(result, &statistic)| result.push(total.read(statistic)));
            }
            Ok(())
        })?;
        let array = |numbers: Vec<f64>| -> ArrayRef {
            let finite =
                NullBuffer::new(BooleanBuffer::collect_bool(numbers.len(), |row| numbers[row].is_finite()));
            Arc::new(Float64Array::new(numbers.into(), Some(finite)))
        };
        Ok(results.into_iter().map(array).collect())
    }
}
