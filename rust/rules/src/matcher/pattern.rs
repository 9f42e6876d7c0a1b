//! A compiled pattern or sequence.

use std::ops::{BitAnd, BitOr, Sub};

use super::captures::{Capture, Write};
use crate::expr::{Context, Expr};

#[derive(Debug)]
pub struct Pattern {
    /// In the order written.
    pub operands: Vec<Operand>,
    /// Each stream that it reads, with the operands of that stream.
    pub streams: Vec<(usize, Operands)>,
    pub steps: Vec<PatternStep>,
    pub repeats: Vec<Repeat>,
    /// What each of a run's cells holds.
    pub captures: Vec<Capture>,
    pub is_sequence: bool,
    /// Each event is offered to a new run, so no empty run waits, and `repeats` lacks the leading `every`.
    pub begins_at_each_event: bool,
    pub within: Option<i64>,
}

/// One event, count or absence of a step.
#[derive(Debug)]
pub struct Operand {
    pub step: usize,
    /// All must hold.
    pub filter: Vec<Expr>,
    /// So many of the filter's first parts read only the event, and so say the same for every run.
    pub of_event: usize,
    /// Those parts of the filter by which waiting runs are indexed.
    pub equalities: Vec<Equality>,
    pub min: u64,
    /// 0 for an absence.
    pub max: u64,
    /// False where it makes no difference whether an event is the first.
    pub is_counted: bool,
    /// The nanoseconds of `not ... for`.
    pub silence: Option<i64>,
    /// What an event that it takes leaves in the run.
    pub writes: Vec<Write>,
}

#[derive(Debug)]
pub struct Equality {
    pub candidate: Expr,
    /// Reads only earlier steps, so it changes only when an open count takes an event.
    pub run: Expr,
}

#[derive(Debug)]
pub struct PatternStep {
    pub operands: Operands,
    pub absent: Operands,
    /// The absences with `for`.
    pub timed: Operands,
    pub counted: Operands,
    /// All but the absences without `for`.
    pub required: Operands,
    pub any: bool,
    /// A count with a minimum of 0.
    pub is_optional: bool,
    /// The repeats that cover up to this step.
    pub ends: Vec<usize>,
}

/// An `every`.
#[derive(Debug)]
pub struct Repeat {
    pub first: usize,
    pub can_match_nothing: bool,
}

impl Pattern {
    /// Whether the first event that passes one filter finishes the first step.
    pub fn opens_simply(&self) -> bool {
        let first = &self.operands[0];
        self.steps[0].operands == Operands::only(0) && first.min == 1 && first.max > 0
    }

    /// The operands of the steps before `step`.
    pub fn before(&self, step: usize) -> Operands {
        Operands::below(self.steps[step].operands.first())
    }
}

impl Operand {
    #[inline(always)]
    pub fn accepts(&self, context: &Context) -> bool {
        all_hold(&self.filter, context)
    }

    /// The first half of [`Self::accepts`].
    #[inline(always)]
    pub fn accepts_event(&self, context: &Context) -> bool {
        all_hold(&self.filter[..self.of_event], context)
    }

    /// The second half.
    #[inline(always)]
    pub fn accepts_for_run(&self, context: &Context) -> bool {
        all_hold(&self.filter[self.of_event..], context)
    }
}

#[inline(always)]
fn all_hold(conditions: &[Expr], context: &Context) -> bool {
    for condition in conditions {
        if !condition.holds(context) {
            return false;
        }
    }
    true
}

impl PatternStep {
    /// Whether no run gets past this step without an event.
    pub fn always_binds(&self) -> bool {
        !self.is_optional && if self.any { self.absent.is_empty() } else { self.absent != self.operands }
    }
}

/// A set of operands, by number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Operands(pub(super) u64);

impl Operands {
    pub const CAPACITY: usize = u64::BITS as usize;
    pub const NONE: Self = Self(0);

    pub fn only(operand: usize) -> Self {
        Self(1 << operand)
    }

    fn below(operand: usize) -> Self {
        Self((1 << operand) - 1)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn contains(self, operand: usize) -> bool {
        self.0 >> operand & 1 == 1
    }

    /// Of a set that is not empty.
    pub fn first(self) -> usize {
        self.0.trailing_zeros() as usize
    }

    /// Of a set that is not empty.
    pub fn last(self) -> usize {
        self.0.ilog2() as usize
    }

    pub fn iter(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let first = (!self.is_empty()).then(|| self.first())?;
            self.0 &= self.0 - 1;
            Some(first)
        })
    }
}

impl FromIterator<usize> for Operands {
    fn from_iter<I: IntoIterator<Item = usize>>(operands: I) -> Self {
        operands.into_iter().map(Self::only).fold(Self::NONE, BitOr::bitor)
    }
}

impl BitOr for Operands {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Operands {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Operands {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
