//! The daemon's decoder, its memory of ids, and the paths that it shows.

use std::collections::BTreeMap;

use arrow_array::{Array, ArrayRef, BooleanArray, Int64Array, RecordBatch, cast::AsArray, types::Int64Type};
use arrow_array::{StringArray, UInt64Array};
use arrow_pyarrow::PyArrowType;
use ettflow_edge::{self as edge, Wanted};
use pyo3::{prelude::*, pybacked::PyBackedBytes};

use crate::errors::{DataError, LimitError, unreadable};

type Batch = PyArrowType<RecordBatch>;
type Reject = (String, String, Vec<u8>, &'static str, String);

fn batch<Name: AsRef<str>>(columns: impl IntoIterator<Item = (Name, ArrayRef)>) -> PyResult<Batch> {
    let nullable = columns.into_iter().map(|(name, column)| (name, column, true));
    let batch = RecordBatch::try_from_iter_with_nullable(nullable);
    batch.map(PyArrowType).map_err(|error| DataError::new_err(error.to_string()))
}

fn one_column(column: impl Array + 'static) -> PyResult<Batch> {
    batch([("", std::sync::Arc::new(column) as ArrayRef)])
}

fn text(batch: &RecordBatch, index: usize) -> PyResult<&StringArray> {
    let column = batch.columns().get(index).and_then(|column| column.as_string_opt());
    column.ok_or_else(|| DataError::new_err(format!("column {index} must hold strings")))
}

#[pyfunction]
fn decode(
    py: Python<'_>,
    entries: Vec<(i64, PyBackedBytes)>,
    wanted: BTreeMap<String, (Vec<String>, usize)>,
) -> PyResult<(BTreeMap<String, Batch>, Vec<Reject>)> {
    let entries: Vec<_> = entries.iter().map(|(arrival, bytes)| (*arrival, &**bytes)).collect();
    let wanted = wanted.into_iter().map(|(name, (fields, room))| (name, Wanted { fields, room })).collect();
    let decoded = py.detach(|| edge::decode(&entries, &wanted)).map_err(unreadable)?;
    let streams = decoded.streams.into_iter().map(|(name, columns)| Ok((name, batch(columns)?)));
    let rejects = decoded.rejects.into_iter().map(|reject| {
        let (reason, detail) = match reject.fault {
            None => ("unknown_stream", "its stream is no longer in the configuration".into()),
            Some(fault) if fault.is_limit() => ("too_large", fault.to_string()),
            Some(fault) => ("bad_payload", fault.to_string()),
        };
        (reject.stream, reject.topic, reject.payload, reason, detail)
    });
    Ok((streams.collect::<PyResult<_>>()?, rejects.collect()))
}

#[pyfunction]
fn count_events(py: Python<'_>, payload: &[u8]) -> PyResult<(usize, usize)> {
    py.detach(|| edge::count_events(payload)).map_err(|fault| {
        if fault.is_limit() {
            LimitError::new_err(fault.to_string())
        } else {
            DataError::new_err(fault.to_string())
        }
    })
}

#[pyfunction]
fn read_times(times: Batch, unit: i64) -> PyResult<Batch> {
    one_column(text(&times.0, 0)?.iter().map(|time| edge::read_time(time?, unit)).collect::<Int64Array>())
}

#[pyclass]
struct Seen(edge::Seen);

#[pymethods]
impl Seen {
    #[new]
    #[pyo3(signature = (snapshot=None))]
    fn new(snapshot: Option<&[u8]>) -> PyResult<Self> {
        Ok(Self(snapshot.map(edge::Seen::from_bytes).transpose().map_err(unreadable)?.unwrap_or_default()))
    }

    fn admit(&mut self, ids: Batch, now: i64) -> PyResult<Batch> {
        let parts: Vec<_> =
            (0..ids.0.num_columns()).map(|index| text(&ids.0, index)).collect::<PyResult<_>>()?;
        let is_new = |row| {
            parts.iter().any(|part| part.is_null(row))
                || self.0.admit(parts.iter().map(|part| part.value(row)), now)
        };
        one_column(BooleanArray::from((0..ids.0.num_rows()).map(is_new).collect::<Vec<_>>()))
    }

    fn trim(&mut self, before: i64, limit: usize) {
        self.0.trim(before, limit);
    }

    fn snapshot(&self) -> PyResult<Vec<u8>> {
        self.0.to_bytes().map_err(unreadable)
    }
}

#[pyclass]
struct Trails(edge::Trails);

#[pymethods]
impl Trails {
    #[new]
    #[pyo3(signature = (snapshot=None))]
    fn new(snapshot: Option<&[u8]>) -> PyResult<Self> {
        Ok(Self(snapshot.map(edge::Trails::from_bytes).transpose().map_err(unreadable)?.unwrap_or_default()))
    }

    fn extend(&mut self, events: Batch) -> PyResult<Batch> {
        let (keys, symbols) = (text(&events.0, 0)?, text(&events.0, 1)?);
        let times = events.0.columns().get(2).and_then(|times| times.as_primitive_opt::<Int64Type>());
        let times = times.ok_or_else(|| DataError::new_err("column 2 must hold nanoseconds"))?;
        self.0.trim();
        let rows = keys.iter().zip(symbols).zip(times);
        one_column(
            rows.map(|((key, symbol), time)| Some(self.0.push(key?, symbol?, time?)))
                .collect::<UInt64Array>(),
        )
    }

    fn latest(&self, key: &str) -> Option<u64> {
        self.0.latest(key)
    }

    #[pyo3(signature = (last, since=i64::MIN, until=i64::MAX))]
    fn path(&self, last: u64, since: i64, until: i64) -> Vec<(&str, i64, u32)> {
        self.0.path(last, since, until).into_iter().map(|stop| (stop.symbol, stop.time, stop.count)).collect()
    }

    fn snapshot(&self) -> PyResult<Vec<u8>> {
        self.0.to_bytes().map_err(unreadable)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Seen>()?;
    module.add_class::<Trails>()?;
    module.add_function(wrap_pyfunction!(count_events, module)?)?;
    module.add_function(wrap_pyfunction!(decode, module)?)?;
    module.add_function(wrap_pyfunction!(read_times, module)?)
}
