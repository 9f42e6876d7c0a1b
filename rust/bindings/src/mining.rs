//! Mining, and what it found.

use std::collections::BTreeMap;

use ettflow_pipeline::{
    Pass,
    detector::Detector,
    mining::{self, LabelTable, Shaping},
};
use pyo3::prelude::*;

use crate::{
    errors::{Outcome, in_python, warn_at},
    spec,
    tables::{Batch, Given, streams},
};

#[pyclass(frozen, module = "ettflow._core")]
pub struct Found(mining::Found);

#[pymethods]
impl Found {
    #[getter]
    fn text(&self) -> &str {
        &self.0.text
    }

    #[getter]
    fn notes(&self) -> Vec<String> {
        self.0.notes.clone()
    }

    /// What the rules call the key, if they have one, and the symbol.
    #[getter]
    fn fields(&self) -> BTreeMap<&str, &str> {
        let Shaping { key, symbol, .. } = &self.0.shaping;
        key.iter().map(|key| ("key", &**key)).chain([("symbol", &**symbol)]).collect()
    }

    /// The detector's steps as JSON, with the templates that the patterns name.
    #[getter]
    fn steps(&self) -> String {
        self.0.shaping.learned.to_string()
    }

    fn patterns(&self) -> Given {
        Given(self.0.patterns.clone())
    }
}

/// Checks the options, so that a mistake is told before any file is read.
#[pyfunction]
pub fn check_mining(
    detector: &crate::detector::Detector,
    options: &str,
    has_label_table: bool,
) -> Outcome<()> {
    Ok(spec::read::<mining::Options>(options, "the options")?
        .check(&*detector.held.get()?, has_label_table)?)
}

/// `labels` is a table with the names of its key and its time. `progress` is told the share that is done.
#[pyfunction]
pub fn mine(
    py: Python,
    detector: &crate::detector::Detector,
    given: Vec<(String, Batch)>,
    labels: Option<(Batch, Vec<String>, Option<String>)>,
    options: &str,
    progress: Py<PyAny>,
) -> Outcome<Found> {
    let (options, warn) = (spec::read(options, "the options")?, warn_at(2));
    let labels = labels.map(|(Batch(table), key, time)| LabelTable { table, key, time, is_apart: true });
    let work = |detector: &mut Detector| {
        let tell = &mut |share: f64| in_python(|py| Ok(progress.call1(py, (share,)).map(drop)?));
        mining::mine(detector, streams(given), labels, &options, (&mut Pass::strict(&warn), tell))
    };
    detector.held.attempt(py, work).map(Found)
}
