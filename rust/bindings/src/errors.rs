//! The pipeline's errors as the exceptions of `ettflow.errors`, and Python's as the pipeline's.

use std::{ffi::CString, fmt};

use ettflow_pipeline::{BadCell, Error as Fault};
use pyo3::{exceptions::PyKeyboardInterrupt, import_exception, prelude::*, type_object::PyTypeInfo};

import_exception!(ettflow.errors, CellError);
import_exception!(ettflow.errors, DataError);
import_exception!(ettflow.errors, Error);
import_exception!(ettflow.errors, LateError);
import_exception!(ettflow.errors, LimitError);
import_exception!(ettflow.errors, ModelFileError);
import_exception!(ettflow.errors, OptionError);
import_exception!(ettflow.errors, RuleError);
import_exception!(ettflow.errors, SkippedRowsWarning);

/// What `?` turns the errors of both sides into.
pub struct Failure(PyErr);

pub type Outcome<T> = Result<T, Failure>;

impl From<Failure> for PyErr {
    fn from(Failure(error): Failure) -> Self {
        error
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<ettflow_store::Error> for Failure {
    fn from(error: ettflow_store::Error) -> Self {
        Fault::from(error).into()
    }
}

impl From<ettflow_ett::Error> for Failure {
    fn from(error: ettflow_ett::Error) -> Self {
        Fault::from(error).into()
    }
}

impl From<Fault> for Failure {
    fn from(error: Fault) -> Self {
        let message = error.to_string();
        let of_cell = |BadCell { stream, column, row, is_traced, value, problem }| {
            CellError::new_err((column, row, value, problem, stream, is_traced))
        };
        Self(match error {
            Fault::Option(_) => OptionError::new_err(message),
            Fault::Rule(_) => RuleError::new_err(message),
            Fault::Data(_) | Fault::Apart(_) => DataError::new_err(message),
            Fault::Cell(cell) => of_cell(*cell),
            Fault::Late(cell) => Python::attach(|py| {
                let late = LateError::new_err(message);
                late.set_cause(py, Some(of_cell(*cell)));
                late
            }),
            Fault::Behind(_) => LateError::new_err(message),
            Fault::Limit(_) => LimitError::new_err(message),
            Fault::Stored(_) => ModelFileError::new_err(message),
            Fault::Interrupted => PyKeyboardInterrupt::new_err(()),
            Fault::Foreign(foreign) => foreign
                .downcast::<Raised>()
                .map_or_else(|_| DataError::new_err(message), |raised| raised.error),
        })
    }
}

/// An exception on its way through the pipeline.
#[derive(Debug)]
struct Raised {
    error: PyErr,
    message: String,
}

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Raised {}

/// Runs Python code for the pipeline, so that what it raises comes back as itself.
pub fn in_python<T>(run: impl FnOnce(Python) -> Outcome<T>) -> ettflow_pipeline::Result<T> {
    Python::attach(|py| {
        run(py).map_err(|Failure(error)| {
            Fault::Foreign(Box::new(Raised { message: error.value(py).to_string(), error }))
        })
    })
}

/// As [`in_python`], for code whose `OptionError` is one of the spec, and is to say where in it.
pub fn for_spec<T>(run: impl FnOnce(Python) -> Outcome<T>) -> ettflow_pipeline::Result<T> {
    in_python(|py| match run(py) {
        Err(Failure(error)) if error.is_instance_of::<OptionError>(py) => {
            Ok(Err(Fault::Option(error.value(py).to_string())))
        }
        other => other.map(Ok),
    })?
}

/// Warns of skipped rows at the user's line, which is so many frames up.
pub fn warn_at(frames: i32) -> impl Fn(&str) -> ettflow_pipeline::Result<()> + Sync {
    move |message| {
        let message = CString::new(message).unwrap_or_default();
        in_python(|py| Ok(PyErr::warn(py, &SkippedRowsWarning::type_object(py), &message, frames)?))
    }
}
