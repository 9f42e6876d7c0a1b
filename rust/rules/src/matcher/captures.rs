//! What a run keeps of its events: not the events, but only the values that some expression reads.

use std::sync::Arc;

use crate::value::{Row, Value};

/// What one cell of a run holds. It is null until there is such an event.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Capture {
    pub operand: usize,
    pub pick: Pick,
    pub field: usize,
}

/// Which of an operand's events.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Pick {
    FromFirst(u32),
    /// The cell for each smaller number exists too, and comes before this one.
    FromLast(u8),
    /// As a list.
    All,
}

/// How a new event changes a cell.
#[derive(Debug, Clone, Copy)]
pub enum Write {
    Always {
        cell: usize,
        field: usize,
    },
    /// If so many events came before it.
    After {
        count: u64,
        cell: usize,
        field: usize,
    },
    Shift {
        cell: usize,
        from: usize,
    },
    Append {
        cell: usize,
        field: usize,
    },
}

impl Capture {
    /// The writes of one operand. Later cells come first, so that a value is shifted before it is replaced.
    pub fn writes(captures: &[Capture], operand: usize) -> Vec<Write> {
        let write = |(cell, &capture): (usize, &Capture)| {
            let field = capture.field;
            Some(match capture.pick {
                Pick::FromLast(0) => Write::Always { cell, field },
                Pick::FromLast(back) => {
                    let newer = Capture { pick: Pick::FromLast(back - 1), ..capture };
                    Write::Shift { cell, from: captures[..cell].iter().rposition(|other| *other == newer)? }
                }
                Pick::FromFirst(count) => Write::After { count: count.into(), cell, field },
                Pick::All => Write::Append { cell, field },
            })
        };
        captures
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, capture)| capture.operand == operand)
            .filter_map(write)
            .collect()
    }
}

impl Write {
    /// `earlier` is the number of events that the operand took before this one.
    #[inline(always)]
    pub fn apply(self, cells: &mut [Value], event: &Row, earlier: u64) {
        match self {
            Write::Always { cell, field } => cells[cell].set_to(&event[field]),
            Write::After { count, cell, field } if count == earlier => cells[cell].set_to(&event[field]),
            Write::After { .. } => {}
            Write::Shift { cell, from } => cells[cell] = std::mem::take(&mut cells[from]),
            Write::Append { cell, field } => match &mut cells[cell] {
                Value::List(items) => Arc::make_mut(items).push(event[field].clone()),
                empty => *empty = Value::list([event[field].clone()]),
            },
        }
    }
}
