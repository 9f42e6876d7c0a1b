//! Options, which cross as JSON text.

use ettflow_pipeline::{
    Error,
    spec::{Duration, Json, Object, Setting, object},
};
use pyo3::prelude::*;

use crate::errors::Outcome;

pub fn read<T: Setting>(json: &str, name: &str) -> Outcome<T> {
    let given: Json = serde_json::from_str(json)
        .map_err(|error| Error::Option(format!("{name} cannot be read: {error}")))?;
    Ok(T::read(&given, name)?)
}

pub fn options(json: &str) -> Outcome<Object> {
    Ok(object(&read(json, "the options")?, "the options")?.clone())
}

#[pyfunction]
pub fn duration_nanos(json: &str, name: &str) -> Outcome<i64> {
    Ok(read::<Duration>(json, name)?.nanos)
}
