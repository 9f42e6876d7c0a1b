//! The transducer's answers as Arrow batches. Times are plain integers, which may be row numbers.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int8Array, Int64Array, LargeStringArray, ListArray, RecordBatch,
    StringArray,
    builder::{Int64Builder, ListBuilder},
};
use arrow_buffer::OffsetBuffer;
use arrow_pyarrow::PyArrowType;
use arrow_schema::Field;
use ettflow_ett::{self as ett, Check, MachineRow, StateRow, Texts, TokenRow, TransitionRow};
use pyo3::{exceptions::PyRuntimeError, prelude::*};

use super::input::NoText;

pub type Batch = PyArrowType<RecordBatch>;

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> PyResult<Batch> {
    let nullable = columns.into_iter().map(|(name, column)| (name, column, true));
    let batch = RecordBatch::try_from_iter_with_nullable(nullable);
    batch.map(PyArrowType).map_err(|error| PyRuntimeError::new_err(error.to_string()))
}

fn integers<T, N: Into<Option<i64>>>(rows: &[T], cell: impl Fn(&T) -> N) -> ArrayRef {
    Arc::new(rows.iter().map(|row| cell(row).into()).collect::<Int64Array>())
}

fn floats<T, N: Into<Option<f64>>>(rows: &[T], cell: impl Fn(&T) -> N) -> ArrayRef {
    Arc::new(rows.iter().map(|row| cell(row).into()).collect::<Float64Array>())
}

/// Past this many bytes, text needs 64-bit offsets.
const MOST_SHORT_TEXT: usize = i32::MAX as usize;

fn texts<'a, T, S: Into<Option<&'a str>>>(rows: &'a [T], cell: impl Fn(&'a T) -> S) -> ArrayRef {
    let cells = || rows.iter().map(|row| cell(row).into());
    if cells().flatten().map(str::len).sum::<usize>() <= MOST_SHORT_TEXT {
        Arc::new(cells().collect::<StringArray>())
    } else {
        Arc::new(cells().collect::<LargeStringArray>())
    }
}

fn text_lists<'a, T, S: AsRef<str> + 'a>(rows: &'a [T], cell: impl Fn(&'a T) -> &'a [S]) -> ArrayRef {
    let items: Vec<&str> = rows.iter().flat_map(&cell).map(S::as_ref).collect();
    let items = texts(&items, |&item| item);
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Arc::new(ListArray::new(
        field,
        OffsetBuffer::from_lengths(rows.iter().map(|row| cell(row).len())),
        items,
        None,
    ))
}

pub fn machines(rows: &[MachineRow]) -> PyResult<Batch> {
    let mut parents = ListBuilder::new(Int64Builder::new());
    rows.iter().for_each(|row| parents.append_value(row.parents.iter().map(|&id| Some(i64::from(id)))));
    batch([
        ("id", Arc::new(Int64Array::from_iter_values(0..rows.len() as i64))),
        ("kind", texts(rows, |row| row.kind)),
        ("parents", Arc::new(parents.finish())),
        ("states", integers(rows, |row| i64::from(row.states))),
        ("transitions", integers(rows, |row| i64::from(row.transitions))),
    ])
}

pub fn states(rows: &[StateRow]) -> PyResult<Batch> {
    batch([
        ("id", integers(rows, |row| i64::from(row.id))),
        ("machine", integers(rows, |row| i64::from(row.machine))),
        ("symbol", texts(rows, |row| row.symbol)),
        ("count", integers(rows, |row| row.count as i64)),
        ("ends", integers(rows, |row| row.ends as i64)),
        ("outputs", text_lists(rows, |row| &row.outputs)),
        ("tokens", integers(rows, |row| row.tokens as i64)),
    ])
}

pub fn transitions(rows: &[TransitionRow]) -> PyResult<Batch> {
    batch([
        ("id", integers(rows, |row| i64::from(row.id))),
        ("machine", integers(rows, |row| i64::from(row.machine))),
        ("source", texts(rows, |row| row.source)),
        ("symbol", texts(rows, |row| row.symbol)),
        ("count", integers(rows, |row| row.count as i64)),
        ("hits", integers(rows, |row| row.hits as i64)),
        ("outputs", text_lists(rows, |row| &row.outputs)),
        ("source_state", integers(rows, |row| row.source_state.map(i64::from))),
        ("target_state", integers(rows, |row| i64::from(row.target_state))),
    ])
}

pub fn tokens(rows: &[TokenRow]) -> PyResult<Batch> {
    batch([
        ("key", texts(rows, |row| row.key.as_str())),
        ("mode", texts(rows, |row| row.mode)),
        ("machine", integers(rows, |row| i64::from(row.machine))),
        ("state", integers(rows, |row| i64::from(row.state))),
        ("symbol", texts(rows, |row| row.symbol)),
        ("started", integers(rows, |row| row.started)),
        ("time", integers(rows, |row| row.time)),
    ])
}

pub fn checks(rows: &[Check]) -> PyResult<Batch> {
    batch([
        ("check", texts(rows, |row| row.name)),
        ("false_alarm_rate", floats(rows, |row| row.false_alarm_rate)),
        ("per", texts(rows, |row| row.per)),
        ("active", Arc::new(rows.iter().map(|row| Some(row.is_active())).collect::<BooleanArray>())),
        ("note", texts(rows, |row| row.silent.as_deref())),
    ])
}

/// Each table is built when it is asked for.
#[pyclass(frozen, module = "ettflow._core.ett")]
pub struct Report {
    pub found: ett::Report,
    pub keys: Box<dyn Texts>,
    pub symbols: Box<dyn Texts>,
}

impl Report {
    pub fn of_no_events(found: ett::Report) -> Self {
        Self { found, keys: Box::new(NoText), symbols: Box::new(NoText) }
    }
}

#[pymethods]
impl Report {
    /// Indexes into `OUTCOMES`.
    fn outcomes(&self) -> PyResult<Batch> {
        batch([(
            "outcome",
            Arc::new(Int8Array::from_iter_values(self.found.outcomes.iter().map(|&outcome| outcome as i8))),
        )])
    }

    #[getter]
    fn alert_count(&self) -> usize {
        self.found.alerts.len()
    }

    fn alerts(&self) -> PyResult<Batch> {
        let rows = &self.found.alerts;
        batch([
            ("key", texts(rows, |row| self.keys.get(row.row as usize))),
            ("time", integers(rows, |row| row.time)),
            ("output", texts(rows, |row| &*row.output)),
            ("symbol", texts(rows, |row| self.symbols.get(row.row as usize))),
            ("started", integers(rows, |row| row.started)),
            ("row", integers(rows, |row| i64::from(row.row))),
        ])
    }

    fn findings(&self) -> PyResult<Batch> {
        let rows = &self.found.findings;
        batch([
            ("key", texts(rows, |row| row.key.as_str())),
            ("time", integers(rows, |row| row.time)),
            ("kind", texts(rows, |row| row.kind.name())),
            ("symbol", texts(rows, |row| row.symbol.as_str())),
            ("expected", text_lists(rows, |row| &row.expected.symbols)),
            ("score", floats(rows, |row| row.score)),
            ("message", texts(rows, |row| row.message.as_str())),
            ("after", texts(rows, |row| row.after.as_deref())),
            ("state", integers(rows, |row| row.state.map(i64::from))),
            ("gap", floats(rows, |row| row.gap.map(|gap| gap as f64 / 1e9))),
            ("seen", text_lists(rows, |row| &row.seen)),
            ("row", integers(rows, |row| row.row.map(i64::from))),
        ])
    }

    fn runs(&self) -> PyResult<Batch> {
        let rows = &self.found.runs;
        batch([
            ("key", texts(rows, |row| row.key.as_str())),
            ("start", integers(rows, |row| row.start)),
            ("end", integers(rows, |row| row.end)),
            ("events", integers(rows, |row| row.events as i64)),
            ("verdict", texts(rows, |row| row.verdict.name())),
            ("anomalies", integers(rows, |row| i64::from(row.findings))),
        ])
    }

    /// The late rows that were given another time, with that time.
    #[getter]
    fn retimed(&self) -> Vec<(u32, ett::Time)> {
        self.found.retimed.clone()
    }
}
