//! The exceptions of `ettflow.errors`, to raise from Rust.

pyo3::import_exception!(ettflow.errors, DataError);
pyo3::import_exception!(ettflow.errors, LateError);
pyo3::import_exception!(ettflow.errors, LimitError);
pyo3::import_exception!(ettflow.errors, ModelFileError);
pyo3::import_exception!(ettflow.errors, OptionError);
pyo3::import_exception!(ettflow.errors, RuleError);

pub fn unreadable(error: ettflow_store::Error) -> pyo3::PyErr {
    ModelFileError::new_err(error.to_string())
}
