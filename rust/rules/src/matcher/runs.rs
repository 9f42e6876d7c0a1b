//! Runs, and the flat tables that hold them.

use std::sync::Arc;

use smallvec::SmallVec;

use super::pattern::{Kept, Operands};
use crate::{expr::Pick, value::Row};

pub type RunId = u32;

/// A partial match, or the empty run that waits to become one.
#[derive(Debug, Clone, Copy, Default)]
pub struct Run {
    pub key: u32,
    /// The first step that is not yet satisfied.
    pub step: u8,
    /// It is inside an `every` that begins the query, so an empty run takes its place if it is killed.
    pub is_replaced: bool,
    /// The operands of `step` that it waits for, or watches out for.
    pub pending: Operands,
    /// Counts before `step` that go on collecting.
    pub open: Operands,
    /// The operands under which the index lists it.
    pub listed: Operands,
    /// As bits, the repeats that matched nothing: their next run starts once this one binds an event.
    pub owed: u64,
    /// The serial number of the moment that it became a partial match; 0 before then.
    pub begun: u64,
    /// The serial number of the moment that it reached `step`.
    pub arrived: u64,
    /// The operand and time of its first event.
    pub first_event: Option<(u8, i64)>,
}

/// The events that a run holds for one operand.
#[derive(Debug, Clone, Default)]
pub struct Bound {
    /// The first and last few, as [`Kept`] says.
    pub(super) events: SmallVec<[Arc<Row>; 1]>,
    pub(super) count: u64,
}

impl Bound {
    pub fn events(&self) -> &[Arc<Row>] {
        &self.events
    }

    #[inline]
    pub fn pick<'a>(&'a self, pick: Pick, candidate: &'a Row) -> Option<&'a Row> {
        let at = match pick {
            Pick::FromLast(back) => self.events.len().checked_sub(back)?.checked_sub(1)?,
            Pick::WithCandidate(at) if at as u64 == self.count => return Some(candidate),
            Pick::FromFirst(at) | Pick::WithCandidate(at) => at,
        };
        self.events.get(at).map(|event| &**event)
    }

    #[inline]
    pub(super) fn push(&mut self, event: impl FnOnce() -> Arc<Row>, kept: Kept) {
        self.count += 1;
        if self.events.len() < kept.first.saturating_add(kept.last) {
            self.events.push(event());
        } else if kept.last > 0 {
            self.events[kept.first] = event();
            self.events[kept.first..].rotate_left(1);
        }
    }

    #[inline]
    fn clear(&mut self) {
        self.count = 0;
        // Replacing frees a long count's memory, which `clear` would keep.
        self.events = SmallVec::new();
    }
}

/// How a run waits for one operand. Meaningful only while it does.
#[derive(Debug, Clone, Copy, Default)]
pub struct Wait {
    /// Where the index lists it.
    pub bucket: u64,
    pub position: u32,
    /// Of an absence's timer.
    pub deadline: i64,
    pub serial: u64,
}

/// Each run has `width` entries in `bound` and in `waits`, one for each operand.
#[derive(Debug, Clone)]
pub struct Runs {
    width: usize,
    runs: Vec<Run>,
    bound: Vec<Bound>,
    waits: Vec<Wait>,
    /// These hold a default run and no events.
    free: Vec<RunId>,
}

impl Runs {
    pub fn new(width: usize) -> Self {
        Self { width, runs: Vec::new(), bound: Vec::new(), waits: Vec::new(), free: Vec::new() }
    }

    #[inline]
    pub fn add(&mut self, run: Run) -> RunId {
        let id = self.free.pop().unwrap_or_else(|| self.grow());
        self[id] = run;
        id
    }

    fn grow(&mut self) -> RunId {
        self.runs.push(Run::default());
        self.bound.resize_with(self.runs.len() * self.width, Bound::default);
        self.waits.resize_with(self.runs.len() * self.width, Wait::default);
        (self.runs.len() - 1) as RunId
    }

    #[inline]
    pub fn remove(&mut self, id: RunId) {
        self[id] = Run::default();
        self.bound_mut(id).iter_mut().filter(|bound| bound.count > 0).for_each(Bound::clear);
        self.free.push(id);
    }

    /// The number of cells in use or free, which is what a copy costs.
    pub fn size(&self) -> usize {
        self.bound.iter().map(|bound| bound.events.len().max(1)).sum()
    }

    /// Between events, every run waits for something.
    pub fn waiting(&self) -> impl Iterator<Item = (RunId, &Run)> {
        (0..).zip(&self.runs).filter(|(_, run)| !run.pending.is_empty())
    }

    #[inline]
    pub fn bound(&self, id: RunId) -> &[Bound] {
        &self.bound[id as usize * self.width..][..self.width]
    }

    #[inline]
    pub fn bound_mut(&mut self, id: RunId) -> &mut [Bound] {
        &mut self.bound[id as usize * self.width..][..self.width]
    }

    #[inline]
    pub fn wait(&self, id: RunId, operand: usize) -> &Wait {
        &self.waits[id as usize * self.width + operand]
    }

    #[inline]
    pub fn wait_mut(&mut self, id: RunId, operand: usize) -> &mut Wait {
        &mut self.waits[id as usize * self.width + operand]
    }
}

impl std::ops::Index<RunId> for Runs {
    type Output = Run;
    #[inline]
    fn index(&self, id: RunId) -> &Run {
        &self.runs[id as usize]
    }
}

impl std::ops::IndexMut<RunId> for Runs {
    #[inline]
    fn index_mut(&mut self, id: RunId) -> &mut Run {
        &mut self.runs[id as usize]
    }
}
