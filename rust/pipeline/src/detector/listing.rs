//! The transducer's answers as tables.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, LargeStringArray, ListArray, StringArray,
    builder::{Int64Builder, ListBuilder},
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::Field;
use ettflow_ett::{Alert, EndedRun, Fact, Finding};

use super::{Detector, Events, ruling::write_facts};
use crate::table::{Column, Table};

/// Past this many bytes, text needs 64-bit offsets.
const MOST_SHORT_TEXT: usize = i32::MAX as usize;

/// How a detector's keys and times are shown.
#[derive(Clone, Copy)]
pub struct Presenter {
    /// If not, keys are null.
    pub(crate) has_keys: bool,
    /// If not, times are row numbers.
    has_times: bool,
}

fn integers<T, N: Into<Option<i64>>>(name: &str, rows: &[T], cell: impl Fn(&T) -> N) -> Column {
    Column::new(name, Arc::new(rows.iter().map(|row| cell(row).into()).collect::<Int64Array>()))
}

pub(super) fn floats<T, N: Into<Option<f64>>>(name: &str, rows: &[T], cell: impl Fn(&T) -> N) -> Column {
    Column::new(name, Arc::new(rows.iter().map(|row| cell(row).into()).collect::<Float64Array>()))
}

pub(super) fn texts<'a, T, S: Into<Option<&'a str>>>(
    name: &str,
    rows: &'a [T],
    cell: impl Fn(&'a T) -> S,
) -> Column {
    let cells = || rows.iter().map(|row| cell(row).into());
    let values: ArrayRef = if cells().flatten().map(str::len).sum::<usize>() <= MOST_SHORT_TEXT {
        Arc::new(cells().collect::<StringArray>())
    } else {
        Arc::new(cells().collect::<LargeStringArray>())
    };
    Column::new(name, values)
}

fn text_lists<'a, T, S: AsRef<str> + 'a>(
    name: &str,
    rows: &'a [T],
    cell: impl Fn(&'a T) -> &'a [S],
) -> Column {
    let items: Vec<&str> = rows.iter().flat_map(&cell).map(S::as_ref).collect();
    let items = texts(name, &items, |&item| item).values;
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths(rows.iter().map(|row| cell(row).len()));
    Column::new(name, Arc::new(ListArray::new(field, offsets, items, None)))
}

fn seconds<T>(name: &str, rows: &[T], nanos: impl Fn(&T) -> Option<f64>) -> Column {
    floats(name, rows, |row| nanos(row).map(|nanos| nanos / 1e9))
}

fn facts<T>(rows: &[T], cell: impl Fn(&T) -> &[Fact]) -> Column {
    let written: Vec<_> = rows.iter().map(|row| write_facts(cell(row))).collect();
    texts("fact", &written, Option::as_deref)
}

/// The values of `by`.
fn values<'a, T>(rows: &'a [T], cell: impl Fn(&'a T) -> &'a str) -> Column {
    texts("by", rows, |row| Some(cell(row)).filter(|value| !value.is_empty()))
}

impl Presenter {
    fn keys<'a, T>(self, rows: &'a [T], key: impl Fn(&'a T) -> &'a str) -> Column {
        texts("key", rows, |row| self.has_keys.then(|| key(row)))
    }

    pub fn time_column(self, name: &str, times: Int64Array) -> Column {
        if self.has_times { Column::of_times(name, &times) } else { Column::new(name, Arc::new(times)) }
    }

    fn times<T>(self, name: &str, rows: &[T], time: impl Fn(&T) -> i64) -> Column {
        self.time_column(name, Int64Array::from_iter_values(rows.iter().map(time)))
    }

    pub fn alerts(self, rows: &[Alert], events: &Events) -> Table {
        Table::of([
            self.keys(rows, |row| events.key(row.row as usize).unwrap_or_default()),
            self.times("time", rows, |row| row.time),
            texts("output", rows, |row| &*row.output),
            texts("symbol", rows, |row| events.symbols.get(row.row as usize)),
            self.times("started", rows, |row| row.started),
            integers("row", rows, |row| i64::from(row.row)),
        ])
    }

    pub fn findings(self, rows: &[Finding]) -> Table {
        Table::of([
            self.keys(rows, |row| &row.key),
            self.times("time", rows, |row| row.time),
            texts("kind", rows, |row| row.kind.name()),
            texts("symbol", rows, |row| row.symbol.as_str()),
            text_lists("expected", rows, |row| &row.expected.symbols),
            floats("score", rows, |row| row.score),
            texts("message", rows, |row| row.message.as_str()),
            texts("after", rows, |row| row.after.as_deref()),
            integers("state", rows, |row| row.state.map(i64::from)),
            seconds("gap", rows, |row| row.gap.map(|gap| gap as f64)),
            text_lists("seen", rows, |row| &row.seen),
            integers("row", rows, |row| row.row.map(i64::from)),
            values(rows, |row| &row.value),
            facts(rows, |row| &row.facts),
        ])
    }

    pub fn runs(self, rows: &[EndedRun]) -> Table {
        Table::of([
            self.keys(rows, |row| &row.key),
            self.times("start", rows, |row| row.start),
            self.times("end", rows, |row| row.end),
            integers("events", rows, |row| row.events as i64),
            texts("verdict", rows, |row| row.verdict.name()),
            integers("anomalies", rows, |row| i64::from(row.findings)),
        ])
    }
}

impl Detector {
    pub fn presenter(&self) -> Presenter {
        Presenter { has_keys: !self.options.key.is_empty(), has_times: self.options.time.is_some() }
    }

    pub fn machines(&self) -> Table {
        let (rows, mut parents) = (&self.transducer.machines(), ListBuilder::new(Int64Builder::new()));
        rows.iter().for_each(|row| parents.append_value(row.parents.iter().map(|&id| Some(i64::from(id)))));
        Table::of([
            Column::new("id", Arc::new(Int64Array::from_iter_values(0..rows.len() as i64))),
            texts("kind", rows, |row| row.kind),
            Column::new("parents", Arc::new(parents.finish())),
            integers("states", rows, |row| i64::from(row.states)),
            integers("transitions", rows, |row| i64::from(row.transitions)),
        ])
    }

    pub fn states(&self) -> Table {
        let rows = &self.transducer.states();
        Table::of([
            integers("id", rows, |row| i64::from(row.id)),
            integers("machine", rows, |row| i64::from(row.machine)),
            texts("symbol", rows, |row| row.symbol),
            integers("count", rows, |row| row.count as i64),
            integers("ends", rows, |row| row.ends as i64),
            text_lists("outputs", rows, |row| &row.outputs),
            integers("tokens", rows, |row| row.tokens as i64),
        ])
    }

    pub fn transitions(&self) -> Table {
        let rows = &self.transducer.transitions();
        Table::of([
            integers("id", rows, |row| i64::from(row.id)),
            integers("machine", rows, |row| i64::from(row.machine)),
            texts("source", rows, |row| row.source),
            texts("symbol", rows, |row| row.symbol),
            integers("count", rows, |row| row.count as i64),
            integers("hits", rows, |row| row.hits as i64),
            text_lists("outputs", rows, |row| &row.outputs),
            integers("source_state", rows, |row| row.source_state.map(i64::from)),
            integers("target_state", rows, |row| i64::from(row.target_state)),
        ])
    }

    /// The live tokens of one key, or of all.
    pub fn tokens(&self, key: Option<&str>) -> Table {
        let (rows, presenter) = (&self.transducer.tokens(key), self.presenter());
        Table::of([
            presenter.keys(rows, |row| &row.key),
            texts("mode", rows, |row| row.mode),
            integers("machine", rows, |row| i64::from(row.machine)),
            integers("state", rows, |row| i64::from(row.state)),
            texts("symbol", rows, |row| row.symbol),
            presenter.times("started", rows, |row| row.started),
            presenter.times("time", rows, |row| row.time),
        ])
    }

    pub fn readiness(&self, rare_below: u64) -> Table {
        let rows = &self.transducer.readiness(rare_below);
        Table::of([
            texts("check", rows, |row| row.name),
            floats("false_alarm_rate", rows, |row| row.false_alarm_rate),
            texts("per", rows, |row| row.per),
            Column::new(
                "active",
                Arc::new(rows.iter().map(|row| Some(row.is_active())).collect::<BooleanArray>()),
            ),
            texts("note", rows, |row| row.note.as_deref()),
            values(rows, |row| &row.value),
            text_lists("keys", rows, |row| &row.keys),
            seconds("gap", rows, |row| row.gap),
            facts(rows, |row| &row.facts),
        ])
    }

    pub fn timings(&self) -> Table {
        let rows = &self.transducer.timings();
        Table::of([
            texts("after", rows, |row| &*row.after),
            texts("symbol", rows, |row| &*row.symbol),
            integers("count", rows, |row| row.count as i64),
            seconds("median", rows, |row| Some(row.median)),
            seconds("limit", rows, |row| row.limit),
            seconds("least", rows, |row| row.least),
            integers("occurrence", rows, |row| row.occurrence.map(i64::from)),
            values(rows, |row| &row.value),
        ])
    }

    pub fn changes(&self) -> Table {
        let (rows, presenter) = (&self.transducer.changes(), self.presenter());
        Table::of([
            texts("key", rows, |row| row.key.as_deref().filter(|_| presenter.has_keys)),
            presenter.times("since", rows, |row| row.since),
            integers("runs", rows, |row| row.runs as i64),
            texts("message", rows, |row| row.message.as_str()),
            seconds("gap", rows, |row| row.gap.map(|gap| gap as f64)),
            values(rows, |row| &row.value),
            facts(rows, |row| &row.facts),
        ])
    }
}
