//! Tables and arrays to and from pyarrow, uncopied.

use arrow_array::{Array, ArrayRef, GenericStringArray, OffsetSizeTrait, RecordBatch, cast::AsArray};
use arrow_pyarrow::{FromPyArrowUnchecked, ToPyArrow};
use arrow_schema::ArrowError;
use ettflow_pipeline::{
    Error,
    table::{Column, Streams, Table},
};
use ettflow_values::interrupt::ROWS_BETWEEN_CHECKS;
use pyo3::prelude::*;

use crate::errors::{DataError, Failure};

/// A table that comes as a record batch.
pub struct Batch(pub Table);

impl FromPyObject<'_, '_> for Batch {
    type Error = PyErr;

    fn extract(batch: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let unreadable = |why: String| DataError::new_err(format!("this table cannot be read: {why}"));
        // SAFETY: no value is read until every column has been validated, just below. Arrow's own way to do
        // that holds the GIL, and takes a twelfth of the time of learning from two columns of text.
        #[allow(unsafe_code)]
        let imported = unsafe { RecordBatch::from_pyarrow_bound_unchecked(&batch) };
        let imported = imported.map_err(|error| unreadable(error.value(batch.py()).to_string()))?;
        let validate_all = || imported.columns().iter().try_for_each(validate);
        let is_small = imported.num_rows() < ROWS_BETWEEN_CHECKS;
        if is_small { validate_all() } else { batch.py().detach(validate_all) }
            .map_err(|error| unreadable(error.to_string()))?;
        Ok(Self(Table::from(&imported)))
    }
}

/// As `validate_full`, with a short cut for ASCII, in which every offset lies between two characters.
fn validate(column: &ArrayRef) -> Result<(), ArrowError> {
    fn is_ascii<O: OffsetSizeTrait>(texts: &GenericStringArray<O>) -> bool {
        let offsets = texts.value_offsets();
        let rises =
            offsets.iter().zip(&offsets[1..]).fold(true, |rises, (start, end)| rises & (start <= end));
        rises && texts.value_data()[offsets[0].as_usize()..offsets[texts.len()].as_usize()].is_ascii()
    }
    let data = column.to_data();
    // This much covers the lengths of the buffers, and the first and the last offset.
    data.validate()?;
    if column.as_string_opt::<i32>().is_some_and(is_ascii)
        || column.as_string_opt::<i64>().is_some_and(is_ascii)
    {
        return data.validate_nulls();
    }
    data.validate_full()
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
