//! Tables and arrays to and from pyarrow, uncopied.

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_pyarrow::{FromPyArrow, ToPyArrow};
use ettflow_pipeline::{
    Error,
    table::{Column, Streams, Table},
};
use pyo3::prelude::*;

use crate::errors::{DataError, Failure};

/// A table that comes as a record batch.
pub struct Batch(pub Table);

impl FromPyObject<'_, '_> for Batch {
    type Error = PyErr;

    fn extract(batch: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let unreadable = |error: PyErr| {
            DataError::new_err(format!("this table cannot be read: {}", error.value(batch.py())))
        };
        Ok(Self(Table::from(&RecordBatch::from_pyarrow_bound(&batch).map_err(unreadable)?)))
    }
}

impl Batch {
    /// Its first column, which is all that it has.
    pub fn column(mut self) -> Result<Column, Error> {
        self.0.columns.drain(..).next().ok_or_else(|| Error::Data("a column is needed".into()))
    }
}

pub fn streams(batches: Vec<(String, Batch)>) -> Streams {
    batches.into_iter().map(|(name, Batch(table))| (name, table)).collect()
}

/// One that goes as a pyarrow table.
pub struct Given(pub Table);

impl<'py> IntoPyObject<'py> for Given {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let batch = self.0.to_batch().map_err(Failure::from)?.to_pyarrow(py)?;
        py.import("pyarrow")?.getattr("Table")?.call_method1("from_batches", ([batch],))
    }
}

/// A pyarrow array.
pub struct Values(pub ArrayRef);

impl<'py> IntoPyObject<'py> for Values {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        self.0.to_data().to_pyarrow(py)
    }
}
