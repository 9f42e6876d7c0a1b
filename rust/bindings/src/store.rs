//! Files of named sections, inside the envelope.

use pyo3::{prelude::*, pybacked::PyBackedBytes, types::PyBytes};
use serde_bytes::{ByteBuf, Bytes};

use crate::errors::unreadable;

#[pyfunction]
fn seal<'py>(py: Python<'py>, sections: Vec<(String, PyBackedBytes)>) -> PyResult<Bound<'py, PyBytes>> {
    let sections: Vec<_> = sections.iter().map(|(name, bytes)| (name, Bytes::new(bytes))).collect();
    let payload = ettflow_store::encode(&sections).map_err(unreadable)?;
    Ok(PyBytes::new(py, &ettflow_store::seal(&payload)))
}

#[pyfunction]
fn unseal<'py>(py: Python<'py>, file: &[u8]) -> PyResult<Vec<(String, Bound<'py, PyBytes>)>> {
    let sections: Vec<(String, ByteBuf)> =
        ettflow_store::open(file).and_then(ettflow_store::decode).map_err(unreadable)?;
    Ok(sections.into_iter().map(|(name, bytes)| (name, PyBytes::new(py, &bytes))).collect())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("FORMAT_VERSION", ettflow_store::FORMAT_VERSION)?;
    module.add_function(wrap_pyfunction!(seal, module)?)?;
    module.add_function(wrap_pyfunction!(unseal, module)?)
}
