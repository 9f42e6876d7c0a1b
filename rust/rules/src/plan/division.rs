//! Finds out whether an app's events can be divided by a key, so that no part bears on another.

use super::{Input, Keying, Plan, Query, Route};
use crate::{
    expr::{Expr, Place},
    matcher::{Capture, Equality, Pattern, Pick},
    value::FIRST_FIELD,
};

#[derive(Debug)]
pub struct Division {
    /// For each stream, the column that has its key. With none, no query remembers its events.
    pub columns: Vec<Option<usize>>,
    /// For each pattern that equalities tie together, the cell in which a run has its key.
    pub cells: Vec<Option<usize>>,
}

impl Division {
    pub fn of(plan: &Plan) -> Option<Self> {
        // Holds have a limit for the whole query. Only those of keys are bounded by a limit that parts can share.
        if plan
            .queries
            .iter()
            .any(|query| query.select.hold_off.is_some() && !query.select.group_by.is_empty())
        {
            return None;
        }
        let mut division =
            Self { columns: vec![None; plan.streams.len()], cells: vec![None; plan.queries.len()] };
        for (number, stream) in plan.streams.iter().enumerate() {
            for Route { keying, .. } in &stream.routes {
                match keying {
                    Keying::Computed { key, .. } => division.key_by(number, field_in(key)?)?,
                    Keying::All { .. } => return None,
                    Keying::Single | Keying::Inherited => {}
                }
            }
        }
        for number in plan.outside_partitions() {
            let query @ Query { input, select, .. } = &plan.queries[number];
            if query.has_scopes() || select.hold_off.is_some() {
                return None;
            }
            if let Input::Pattern(pattern) = input {
                division.cells[number] = Some(division.tie(pattern)?);
            }
        }
        // A row that a query makes may have the key of another part.
        let mut keyed =
            plan.streams.iter().zip(&division.columns).filter(|(_, column)| column.is_some()).peekable();
        (keyed.peek().is_some() && keyed.all(|(stream, _)| !stream.is_inserted_into)).then_some(division)
    }

    /// None if the stream has another key already.
    fn key_by(&mut self, stream: usize, field: usize) -> Option<()> {
        let column = field.checked_sub(FIRST_FIELD)?;
        (*self.columns[stream].get_or_insert(column) == column).then_some(())
    }

    /// Each run must begin with one event of its own, and every later operand be equated with a key that it holds.
    fn tie(&mut self, pattern: &Pattern) -> Option<usize> {
        let opens_with_one =
            pattern.begins_at_each_event && pattern.opens_simply() && pattern.operands[0].max == 1;
        let second = pattern.operands.get(1).filter(|_| opens_with_one)?;
        let stream_of =
            |operand| pattern.streams.iter().find(|(_, read)| read.contains(operand)).map(|&(id, _)| id);
        let is_filled =
            |cell: usize| matches!(pattern.captures[cell].pick, Pick::FromFirst(0) | Pick::FromLast(0));
        let (_, cell) = second.equalities.iter().filter_map(plain).find(|&(_, cell)| is_filled(cell))?;
        self.key_by(stream_of(0)?, pattern.captures[cell].field)?;
        for (number, operand) in pattern.operands.iter().enumerate().skip(1) {
            let has_key = |&(_, cell): &(usize, usize)| {
                let Capture { operand, field, .. } = pattern.captures[cell];
                stream_of(operand)
                    .and_then(|stream| self.columns[stream])
                    .is_some_and(|at| FIRST_FIELD + at == field)
            };
            let (field, _) = operand.equalities.iter().filter_map(plain).find(has_key)?;
            self.key_by(stream_of(number)?, field)?;
        }
        Some(cell)
    }
}

fn field_in(expr: &Expr) -> Option<usize> {
    if let Expr::Read(Place::Event, field) = *expr { Some(field) } else { None }
}

/// The event's field and the run's cell, if that is all that it compares.
fn plain(Equality { candidate, run }: &Equality) -> Option<(usize, usize)> {
    if let Expr::Read(Place::Run, cell) = *run { Some((field_in(candidate)?, cell)) } else { None }
}
