//! Runs, and the flat tables that hold them.

use ettflow_values::shift::Shift;

use super::{Operands, Pattern, Pick, captures::Write};
use crate::value::{Row, TIME, Value};

pub type RunId = u32;

/// A partial match, or the empty run that waits to become one.
#[derive(Debug, Clone, Copy, Default)]
// Exactly one cache line.
#[repr(align(64))]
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
    /// The operand that took its first event, if it has one, and that event's time.
    pub first_operand: Option<u8>,
    pub started: i64,
}

/// How a run stands with one operand.
#[derive(Debug, Clone, Copy, Default)]
pub struct Wait {
    /// The events taken, once the run has reached the step of an operand that is counted.
    pub count: u64,
    /// Of an absence's timer, while that runs.
    pub deadline: i64,
    pub serial: u64,
}

/// Where an operand's index lists a run, if it does. Apart from [`Wait`], since far more events touch it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Listing {
    pub bucket: u32,
    pub position: u32,
}

/// Each run has an entry in `waits` and `listings` for each operand, and one in `cells` for each capture.
#[derive(Debug, Clone)]
pub struct Runs {
    operands: usize,
    captures: usize,
    runs: Vec<Run>,
    cells: Vec<Value>,
    waits: Vec<Wait>,
    listings: Vec<Listing>,
    /// These have not begun, wait for nothing, and hold only nulls.
    free: Vec<RunId>,
    /// The cells that hold a list of all a count's values, and the items in those of all runs.
    lists: Vec<usize>,
    pub items: usize,
    /// The bytes of the long texts that all runs hold.
    pub long_text: usize,
}

/// Short texts are bounded by the number of runs.
#[inline(always)]
fn long_bytes(value: &Value) -> usize {
    match value {
        Value::Text(text) if text.len() > 128 => text.len(),
        _ => 0,
    }
}

impl Runs {
    pub fn new(pattern: &Pattern) -> Self {
        let (operands, captures) = (pattern.operands.len(), pattern.captures.len());
        Self {
            operands,
            captures,
            runs: Vec::new(),
            cells: Vec::new(),
            waits: Vec::new(),
            listings: Vec::new(),
            free: Vec::new(),
            lists: (0..captures).filter(|&cell| pattern.captures[cell].pick == Pick::All).collect(),
            items: 0,
            long_text: 0,
        }
    }

    #[inline(always)]
    pub fn add(&mut self, run: Run) -> RunId {
        let id = self.free.pop().unwrap_or_else(|| self.grow());
        self[id] = run;
        id
    }

    #[cold]
    fn grow(&mut self) -> RunId {
        self.runs.push(Run::default());
        self.cells.resize(self.runs.len() * self.captures, Value::Null);
        self.waits.resize(self.runs.len() * self.operands, Wait::default());
        self.listings.resize(self.waits.len(), Listing::default());
        (self.runs.len() - 1) as RunId
    }

    /// Of a run that has been retired.
    #[inline(always)]
    pub fn remove(&mut self, id: RunId) {
        self.items = self.items.saturating_sub(self.items_of(id));
        if self.long_text > 0 {
            self.long_text = self.long_text.saturating_sub(self.long_text_of(id));
        }
        self.cells_mut(id).iter_mut().for_each(|cell| cell.set(Value::Null));
        self.free.push(id);
    }

    /// Takes an event into a run's cells.
    #[inline(always)]
    pub fn capture(&mut self, id: RunId, writes: &[Write], event: &Row, earlier: u64) {
        if self.long_text > 0 || event.iter().any(|value| long_bytes(value) > 0) {
            self.weigh(id, writes, event, earlier);
        }
        let (cells, mut appended) = (self.cells_mut(id), 0);
        for write in writes {
            write.apply(cells, event, earlier);
            appended += usize::from(matches!(write, Write::Append { .. }));
        }
        self.items += appended;
    }

    /// Counts the long texts that these writes are about to add and replace.
    #[cold]
    fn weigh(&mut self, id: RunId, writes: &[Write], event: &Row, earlier: u64) {
        for &write in writes {
            let cells = self.cells(id);
            let (added, replaced) = match write {
                Write::After { count, .. } if count != earlier => continue,
                Write::Always { cell, field } | Write::After { cell, field, .. } => {
                    (&event[field], &cells[cell])
                }
                Write::Shift { cell, from } => (&cells[from], &cells[cell]),
                Write::Append { field, .. } => (&event[field], &Value::Null),
            };
            self.long_text = (self.long_text + long_bytes(added)).saturating_sub(long_bytes(replaced));
        }
    }

    /// Counts what a run's cells have been filled with in any other way.
    pub fn count_cells(&mut self, id: RunId) {
        self.items += self.items_of(id);
        self.long_text += self.long_text_of(id);
    }

    fn long_text_of(&self, id: RunId) -> usize {
        let cells = self.cells(id);
        let items = |&cell: &usize| if let Value::List(items) = &cells[cell] { &items[..] } else { &[] };
        self.lists.iter().flat_map(items).chain(cells).map(long_bytes).sum()
    }

    #[inline(always)]
    fn items_of(&self, id: RunId) -> usize {
        let length =
            |&cell: &usize| if let Value::List(items) = &self.cells(id)[cell] { items.len() } else { 0 };
        self.lists.iter().map(length).sum()
    }

    /// What a copy costs. A list is shared at first, and copied when it next grows.
    pub fn size(&self) -> usize {
        self.runs.len() + self.items
    }

    pub fn shift(&mut self, pattern: &Pattern, shift: Shift) {
        self.runs.iter_mut().for_each(|run| shift.span(&mut run.started));
        self.waits.iter_mut().for_each(|wait| shift.silence(&mut wait.deadline));
        for (cell, capture) in self.cells.iter_mut().zip(pattern.captures.iter().cycle()) {
            if let (Value::Integer(time), TIME) = (cell, capture.field) {
                shift.record(time);
            }
        }
    }

    /// Between events, every run waits for something.
    pub fn waiting(&self) -> impl Iterator<Item = (RunId, &Run)> {
        (0..).zip(&self.runs).filter(|(_, run)| !run.pending.is_empty())
    }

    #[inline]
    pub fn cells(&self, id: RunId) -> &[Value] {
        &self.cells[id as usize * self.captures..][..self.captures]
    }

    #[inline]
    pub fn cells_mut(&mut self, id: RunId) -> &mut [Value] {
        &mut self.cells[id as usize * self.captures..][..self.captures]
    }

    #[inline]
    pub fn listing(&mut self, id: RunId, operand: usize) -> &mut Listing {
        &mut self.listings[id as usize * self.operands + operand]
    }

    #[inline]
    pub fn wait(&self, id: RunId, operand: usize) -> &Wait {
        &self.waits[id as usize * self.operands + operand]
    }

    #[inline]
    pub fn wait_mut(&mut self, id: RunId, operand: usize) -> &mut Wait {
        &mut self.waits[id as usize * self.operands + operand]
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
