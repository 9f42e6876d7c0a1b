//! `ettflow._core.rules`: the rule engine and the signal functions.

mod arrays;
mod engine;
mod signals;

use ettflow_rules::Error;
use pyo3::prelude::*;

use crate::errors::{DataError, LateError, LimitError, ModelFileError, OptionError, RuleError};

fn raised(error: Error) -> PyErr {
    match error {
        Error::Text(message) => RuleError::new_err(message),
        Error::Option(message) => OptionError::new_err(message),
        Error::Data(message) => DataError::new_err(message),
        // Python words it, since it has the names of streams and can spell times.
        Error::Late { table, row, time, reached } => LateError::new_err((table, row, time, reached)),
        Error::Limit(message) => LimitError::new_err(message),
        Error::Stored(message) => ModelFileError::new_err(message),
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<engine::Engine>()?;
    module.add_class::<engine::Output>()?;
    module.add_class::<signals::Formula>()?;
    module.add_class::<signals::Signal>()
}
