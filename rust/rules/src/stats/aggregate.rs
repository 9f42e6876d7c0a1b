//! Counts, sums, means, deviations, extremes and lists of the values in a window.

use std::{cmp::Ordering, collections::VecDeque};

use super::sliding::{Sliding, Summary};
use crate::value::{Type, Value};

/// All but `Collect` skip nulls.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Statistic {
    Count,
    Sum,
    Mean,
    Min,
    Max,
    Deviation,
    SampleDeviation,
    Collect,
}

impl Statistic {
    pub(crate) fn takes_any_type(self) -> bool {
        matches!(self, Self::Count | Self::Collect)
    }

    pub(crate) fn result_type(self, input: &Type) -> Type {
        match self {
            Self::Count => Type::Long,
            Self::Sum if input.is_integer() => Type::Long,
            Self::Min | Self::Max => input.clone(),
            Self::Collect => Type::List(Box::new(input.clone())),
            _ => Type::Double,
        }
    }

    fn accumulator(self, input: &Type) -> Accumulator {
        match self {
            Self::Count => Accumulator::Tally(Sliding::default()),
            Self::Sum if input.is_integer() => Accumulator::Tally(Sliding::default()),
            Self::Min => Accumulator::Least(Sliding::default()),
            Self::Max => Accumulator::Greatest(Sliding::default()),
            Self::Collect => Accumulator::Items(VecDeque::new()),
            _ => Accumulator::Moments(Sliding::default()),
        }
    }
}

/// Statistics of some inputs. Those that can, such as a mean and a deviation, share an accumulator.
#[derive(Debug)]
pub struct Aggregates<Input> {
    /// Each with an empty accumulator of the kind that it needs.
    pub inputs: Vec<(Input, Accumulator)>,
    /// Each with its place in `inputs`.
    pub statistics: Vec<(Statistic, usize)>,
}

impl<Input> Default for Aggregates<Input> {
    fn default() -> Self {
        Self { inputs: Vec::new(), statistics: Vec::new() }
    }
}

impl<Input: PartialEq> Aggregates<Input> {
    /// Gives its place in `statistics`.
    pub fn add(&mut self, statistic: Statistic, input: Input, ty: &Type) -> usize {
        let accumulator = statistic.accumulator(ty);
        let shared =
            self.inputs.iter().position(|(known, kind)| *known == input && kind.is_like(&accumulator));
        self.statistics.push((statistic, shared.unwrap_or(self.inputs.len())));
        if shared.is_none() {
            self.inputs.push((input, accumulator));
        }
        self.statistics.len() - 1
    }

    pub fn accumulators(&self) -> Vec<Accumulator> {
        self.inputs.iter().map(|(_, empty)| empty.clone()).collect()
    }

    pub fn fit(&self, accumulators: &[Accumulator]) -> bool {
        accumulators.len() == self.inputs.len()
            && accumulators.iter().zip(&self.inputs).all(|(accumulator, (_, kind))| accumulator.is_like(kind))
    }
}

#[derive(Debug, Clone)]
pub enum Accumulator {
    Tally(Sliding<Tally>),
    Moments(Sliding<Moments>),
    Least(Sliding<Extreme<false>>),
    Greatest(Sliding<Extreme<true>>),
    Items(VecDeque<Value>),
}

impl Accumulator {
    fn is_like(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }

    /// `will_leave` is false where there is no window, so that nothing need be stored.
    #[inline]
    pub fn push(&mut self, value: &Value, will_leave: bool) {
        #[inline]
        fn add<S: Summary>(sliding: &mut Sliding<S>, item: S, will_leave: bool) {
            if will_leave { sliding.push(item) } else { sliding.push_for_good(&item) }
        }
        match self {
            Self::Tally(sliding) => add(sliding, Tally::of(value), will_leave),
            Self::Moments(sliding) => {
                add(sliding, value.number().map(Moments::of).unwrap_or_default(), will_leave)
            }
            Self::Least(sliding) => add(sliding, Extreme(value.clone()), will_leave),
            Self::Greatest(sliding) => add(sliding, Extreme(value.clone()), will_leave),
            Self::Items(items) => items.push_back(value.clone()),
        }
    }

    #[inline]
    pub fn pop(&mut self) {
        match self {
            Self::Tally(sliding) => sliding.pop(),
            Self::Moments(sliding) => sliding.pop(),
            Self::Least(sliding) => sliding.pop(),
            Self::Greatest(sliding) => sliding.pop(),
            Self::Items(items) => drop(items.pop_front()),
        }
    }

    #[inline]
    pub fn read(&self, statistic: Statistic) -> Value {
        match self {
            Self::Tally(sliding) => sliding.total().read(statistic),
            Self::Moments(sliding) => Value::real(sliding.total().read(statistic)),
            Self::Least(sliding) => sliding.total().0,
            Self::Greatest(sliding) => sliding.total().0,
            Self::Items(items) => Value::list(items.iter().cloned()),
        }
    }

    /// What a copy costs.
    pub fn size(&self) -> usize {
        1 + match self {
            Self::Tally(sliding) => sliding.len(),
            Self::Moments(sliding) => sliding.len(),
            Self::Least(sliding) => sliding.len(),
            Self::Greatest(sliding) => sliding.len(),
            Self::Items(items) => items.len(),
        }
    }
}

/// How many values are not null, and their exact sum if they are whole numbers.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    pub(super) count: i64,
    pub(super) sum: i128,
}

impl Tally {
    fn of(value: &Value) -> Self {
        let sum = if let Value::Integer(number) = *value { number.into() } else { 0 };
        Self { count: (!value.is_null()).into(), sum }
    }

    fn read(&self, statistic: Statistic) -> Value {
        match (statistic, i64::try_from(self.sum)) {
            (Statistic::Count, _) => Value::Integer(self.count),
            (_, Ok(sum)) if self.count > 0 => Value::Integer(sum),
            _ => Value::Null,
        }
    }
}

impl Summary for Tally {
    fn absorb(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.sum = self.sum.saturating_add(other.sum);
    }
}

/// Deviations are summed around one of the values, so that a large common offset costs no precision.
#[derive(Debug, Clone, Copy, Default)]
pub struct Moments {
    pub(super) count: f64,
    pub(super) sum: f64,
    pub(super) pivot: f64,
    pub(super) deviations: f64,
    pub(super) squares: f64,
}

impl Moments {
    #[inline]
    pub fn of(number: f64) -> Self {
        Self { count: 1.0, sum: number, pivot: number, deviations: 0.0, squares: 0.0 }
    }

    /// NaN where there are too few values.
    #[inline]
    pub fn read(&self, statistic: Statistic) -> f64 {
        // n times the sum of squares about the mean. Rounding can take it just below 0.
        let spread =
            || (self.count * self.squares - self.deviations * self.deviations).clamp(0.0, f64::INFINITY);
        match statistic {
            _ if self.count == 0.0 => f64::NAN,
            Statistic::Sum => self.sum,
            Statistic::Deviation => (spread() / (self.count * self.count)).sqrt(),
            Statistic::SampleDeviation => (spread() / (self.count * (self.count - 1.0))).sqrt(),
            _ => self.sum / self.count,
        }
    }
}

impl Summary for Moments {
    #[inline]
    fn absorb(&mut self, other: &Self) {
        if self.count == 0.0 {
            *self = *other;
        } else if other.count > 0.0 {
            let shift = other.pivot - self.pivot;
            let deviations = other.deviations + other.count * shift;
            self.squares += other.squares + shift * (other.deviations + deviations);
            self.deviations += deviations;
            self.count += other.count;
            self.sum += other.sum;
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Extreme<const GREATEST: bool>(pub(super) Value);

impl<const GREATEST: bool> Summary for Extreme<GREATEST> {
    fn absorb(&mut self, other: &Self) {
        self.0.keep_extreme(&other.0, if GREATEST { Ordering::Greater } else { Ordering::Less });
    }
}
