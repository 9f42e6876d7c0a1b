//! `ettflow._core.ett`: the transducer, fed and read through Arrow.

mod input;
mod options;
mod output;

use ettflow_ett::{self as ett, Monitoring, Selection, Time};
use pyo3::{prelude::*, types::PyBytes};

use self::{
    input::Columns,
    options::{Acceptance, Options},
    output::{Batch, Report},
};
use crate::errors::{LateError, LimitError, ModelFileError, OptionError, unreadable};

fn refused(error: ett::Error) -> PyErr {
    let message = error.to_string();
    match error {
        // The caller words this one, since it knows how the times were written.
        ett::Error::Late { row, key, previous } => LateError::new_err((row, key, previous)),
        ett::Error::TooManyStates { .. } | ett::Error::TooManyKeys { .. } => LimitError::new_err(message),
        ett::Error::Argument(_) => OptionError::new_err(message),
        ett::Error::Corrupted(_) => ModelFileError::new_err(message),
    }
}

#[pyclass(module = "ettflow._core.ett")]
struct Transducer(ett::Transducer);

#[pymethods]
impl Transducer {
    #[new]
    fn new(options: Options) -> Self {
        Self(ett::Transducer::new(options.into()))
    }

    fn copy(&self, py: Python<'_>, options: Options) -> Self {
        py.detach(|| Self(self.0.clone().configured(options.into())))
    }

    fn learn(&mut self, py: Python<'_>, events: Columns, complete: bool) -> PyResult<Report> {
        py.detach(|| events.with(|events| self.0.learn(events, complete)))
    }

    fn detect(&mut self, py: Python<'_>, events: Columns, threshold: u64) -> PyResult<Report> {
        py.detach(|| events.with(|events| self.0.detect(events, threshold)))
    }

    fn monitor(
        &mut self,
        py: Python<'_>,
        events: Columns,
        complete: bool,
        from_start: bool,
        rare_below: u64,
        until: Option<Time>,
    ) -> PyResult<Report> {
        py.detach(|| {
            events
                .with(|events| self.0.monitor(events, Monitoring { complete, from_start, rare_below, until }))
        })
    }

    fn advance(&mut self, py: Python<'_>, time: Time) -> PyResult<Report> {
        py.detach(|| self.0.advance(time)).map(Report::of_no_events).map_err(refused)
    }

    fn end_runs(&mut self, py: Python<'_>) -> Report {
        Report::of_no_events(py.detach(|| self.0.end_runs()))
    }

    fn forget(&mut self, py: Python<'_>, before: Time) -> usize {
        py.detach(|| self.0.forget(before))
    }

    fn reset_tokens(&mut self) {
        self.0.reset_tokens();
    }

    fn teach(&mut self, symbols: Vec<String>, output: &str) -> PyResult<()> {
        self.0.teach(&symbols.iter().map(String::as_str).collect::<Vec<_>>(), output).map_err(refused)
    }

    fn accept(&mut self, finding: Acceptance) -> PyResult<()> {
        self.0.accept(&finding.try_into()?).map_err(refused)
    }

    fn set_output(
        &mut self,
        output: &str,
        symbol: Option<&str>,
        state: Option<u32>,
        transition: Option<u32>,
        machine: Option<u32>,
    ) -> PyResult<()> {
        let selection = match (symbol, state, transition) {
            (Some(symbol), None, None) => Selection::Symbol(symbol),
            (None, Some(state), None) => Selection::State(state),
            (None, None, Some(transition)) => Selection::Transition(transition),
            _ => return Err(OptionError::new_err("set_output takes one of symbol, state and transition")),
        };
        self.0.set_output(output, selection, machine).map_err(refused)
    }

    fn merge(&mut self, py: Python<'_>) {
        py.detach(|| self.0.merge());
    }

    fn project(&mut self, py: Python<'_>, threshold: u64, isolate: bool) {
        py.detach(|| self.0.project(threshold, isolate));
    }

    fn compress(&mut self, py: Python<'_>, ratio: f64) {
        py.detach(|| self.0.compress(ratio));
    }

    fn combine(&self, py: Python<'_>, others: Vec<PyRef<'_, Self>>) -> PyResult<Self> {
        let others: Vec<_> = others.iter().map(|other| &other.0).collect();
        py.detach(|| self.0.combine(&others)).map(Self).map_err(refused)
    }

    #[getter]
    fn live_keys(&self) -> usize {
        self.0.live_keys()
    }

    fn machines(&self, py: Python<'_>) -> PyResult<Batch> {
        py.detach(|| output::machines(&self.0.machines()))
    }

    fn states(&self, py: Python<'_>) -> PyResult<Batch> {
        py.detach(|| output::states(&self.0.states()))
    }

    fn transitions(&self, py: Python<'_>) -> PyResult<Batch> {
        py.detach(|| output::transitions(&self.0.transitions()))
    }

    fn tokens(&self, py: Python<'_>, key: Option<&str>) -> PyResult<Batch> {
        py.detach(|| output::tokens(&self.0.tokens(key)))
    }

    fn readiness(&self, py: Python<'_>, rare_below: u64) -> PyResult<Batch> {
        py.detach(|| output::checks(&self.0.readiness(rare_below)))
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let bytes = py.detach(|| ettflow_store::encode(&self.0.snapshot())).map_err(unreadable)?;
        Ok(PyBytes::new(py, &bytes))
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8], options: Options) -> PyResult<Self> {
        py.detach(|| restore(ettflow_store::decode(bytes).map_err(unreadable)?, options))
    }

    /// Dead keys are left out, so that equal events give equal text however they were sliced.
    fn to_json(&self) -> PyResult<String> {
        let mut swept = self.0.clone();
        swept.sweep();
        serde_json::to_string(&swept.snapshot()).map_err(|error| ModelFileError::new_err(error.to_string()))
    }

    #[staticmethod]
    fn from_json(text: &str, options: Options) -> PyResult<Self> {
        let corrupted = |error| ModelFileError::new_err(format!("it is corrupted: {error}"));
        restore(serde_json::from_str(text).map_err(corrupted)?, options)
    }
}

fn restore(snapshot: ett::Snapshot, options: Options) -> PyResult<Transducer> {
    ett::Transducer::from_snapshot(snapshot, options.into()).map(Transducer).map_err(refused)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("OUTCOMES", ett::Outcome::NAMES)?;
    module.add_class::<Report>()?;
    module.add_class::<Transducer>()
}
