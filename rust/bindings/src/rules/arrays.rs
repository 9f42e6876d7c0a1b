//! Arrays to and from pyarrow, uncopied.

use arrow_array::{Array, ArrayRef, make_array};
use arrow_pyarrow::{FromPyArrow, ToPyArrow};
use ettflow_rules::Column;
use pyo3::prelude::*;

use super::raised;
use crate::errors::DataError;

pub type Object<'py> = Bound<'py, PyAny>;

fn array(object: &Object<'_>) -> PyResult<ArrayRef> {
    FromPyArrow::from_pyarrow_bound(object).map(make_array)
}

pub fn typed<A: Array + Clone + 'static>(object: &Object<'_>) -> PyResult<A> {
    let array = array(object)?;
    let unexpected =
        || DataError::new_err(format!("an array of the type {} is not expected here", array.data_type()));
    array.as_any().downcast_ref().cloned().ok_or_else(unexpected)
}

pub fn columns(objects: &[Object<'_>]) -> PyResult<Vec<Column>> {
    objects.iter().map(|object| Column::new(&array(object)?).map_err(raised)).collect()
}

pub fn exported<'py>(py: Python<'py>, array: &dyn Array) -> PyResult<Object<'py>> {
    array.to_data().to_pyarrow(py)
}

pub fn all_exported<'py>(py: Python<'py>, arrays: &[ArrayRef]) -> PyResult<Vec<Object<'py>>> {
    arrays.iter().map(|array| exported(py, array)).collect()
}
