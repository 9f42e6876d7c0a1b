//! A detector, fed and read through Arrow.

use ettflow_ett::{Monitoring, Selection};
use ettflow_pipeline::{
    Error, Pass,
    detector::{self, Call, Decay, Handled, Mode, Options},
    spec::{Name, Setting},
};
use ettflow_store::{latest, open};
use ettflow_values::joined::Shape;
use pyo3::{PyTraverseError, PyVisit, prelude::*};

use crate::{
    errors::{Outcome, warn_at},
    hooks::Loaded,
    report::Report,
    spec,
    steps::{Needs, needs},
    tables::{Batch, Given, streams},
};

#[pyfunction]
pub fn decay_limits(decay: &str) -> Outcome<(u32, u64, i64)> {
    let limits = spec::read::<Decay>(decay, "decay")?.limits();
    Ok((limits.key_events, limits.stream_events, limits.time))
}

#[pyclass(module = "ettflow._core")]
pub struct Detector {
    detector: detector::Detector,
    hooks: Loaded,
}

impl Detector {
    fn of(options: Options, hooks: &Py<PyAny>) -> Outcome<Self> {
        let (detector, hooks) = Loaded::with(hooks, |hooks| detector::Detector::new(options, hooks, false))?;
        Ok(Self { detector, hooks })
    }

    fn restored(py: Python, stored: latest::Detector, overrides: &str, hooks: &Py<PyAny>) -> Outcome<Self> {
        let mut this = Self::of(Options::loaded(&stored.header.options, &spec::options(overrides)?)?, hooks)?;
        py.detach(|| this.detector.restore(stored))?;
        Ok(this)
    }

    fn call(&mut self, py: Python, call: Call, given: Vec<(String, Batch)>) -> Outcome<Report> {
        let warn = warn_at(3);
        let handled = py.detach(|| self.detector.call(call, streams(given), &mut Pass::strict(&warn)))?;
        Ok(self.report(handled))
    }

    fn report(&self, handled: impl Into<Handled>) -> Report {
        Report { handled: handled.into(), presenter: self.detector.presenter() }
    }
}

#[pymethods]
impl Detector {
    #[new]
    fn new(options: &str, hooks: Py<PyAny>) -> Outcome<Self> {
        Self::of(spec::read(options, "the options")?, &hooks)
    }

    #[staticmethod]
    fn from_bytes(py: Python, file: &[u8], overrides: &str, hooks: Py<PyAny>) -> Outcome<Self> {
        Self::restored(py, py.detach(|| open::detector(file))?, overrides, &hooks)
    }

    #[staticmethod]
    fn from_json(py: Python, json: &str, overrides: &str, hooks: Py<PyAny>) -> Outcome<Self> {
        Self::restored(py, py.detach(|| open::detector_json(json))?, overrides, &hooks)
    }

    fn to_bytes(&self, py: Python) -> Outcome<Vec<u8>> {
        py.detach(|| Ok(self.detector.to_bytes()?))
    }

    /// Dead keys are left out, so that equal events give equal text however they were sliced.
    fn to_json(&self, py: Python) -> Outcome<String> {
        let stored = py.detach(|| self.detector.save_swept())?.into_json();
        Ok(serde_json::to_string(&stored).map_err(|error| Error::Stored(error.to_string()))?)
    }

    fn take_over(&mut self, py: Python, other: &Self) -> Outcome<()> {
        Ok(py.detach(|| self.detector.take_over(&other.detector))?)
    }

    /// Goes on from a file, if its tokens mean the same in this detector, and says whether they do.
    fn resume(&mut self, py: Python, file: &[u8]) -> Outcome<bool> {
        py.detach(|| {
            let stored = open::detector(file)?;
            Ok(self.detector.continues(&stored)? && self.detector.restore(stored).map(|()| true)?)
        })
    }

    fn combine(&mut self, py: Python, first: &Self, others: Vec<PyRef<Self>>) -> Outcome<()> {
        let others: Vec<_> = others.iter().map(|other| &other.detector).collect();
        Ok(py.detach(|| self.detector.combine(&first.detector, &others))?)
    }

    #[getter]
    fn options(&self) -> String {
        self.detector.options.write().to_string()
    }

    /// Whether its steps have a hook that may make any column, and whether it has any that may read any.
    #[getter]
    fn hooks(&self) -> (bool, bool) {
        (self.detector.chain(Mode::Learn).reshapes(), self.detector.has_hook())
    }

    fn needs(&self, learning: bool) -> Needs {
        needs(self.detector.needs(if learning { Mode::Learn } else { Mode::Detect }, true))
    }

    #[getter]
    fn writes(&self) -> Vec<String> {
        self.detector.chain(Mode::Learn).writes()
    }

    fn learn(&mut self, py: Python, given: Vec<(String, Batch)>, complete: bool) -> Outcome<Report> {
        self.call(py, Call::Learn { complete }, given)
    }

    fn detect(&mut self, py: Python, given: Vec<(String, Batch)>, threshold: u64) -> Outcome<Report> {
        self.call(py, Call::Detect { threshold }, given)
    }

    fn monitor(
        &mut self,
        py: Python,
        given: Vec<(String, Batch)>,
        complete: bool,
        from_start: bool,
        rare_below: u64,
    ) -> Outcome<Report> {
        self.call(py, Call::Monitor(Monitoring { complete, from_start, rare_below, until: None }), given)
    }

    fn advance(&mut self, py: Python, time: i64) -> Outcome<Report> {
        let report = py.detach(|| self.detector.transducer.advance(time))?;
        Ok(self.report(report))
    }

    fn end_runs(&mut self, py: Python) -> Report {
        let report = py.detach(|| self.detector.end_runs());
        self.report(report)
    }

    fn forget(&mut self, py: Python, before: i64) -> usize {
        py.detach(|| self.detector.forget(before))
    }

    fn reset_tokens(&mut self) {
        self.detector.reset_tokens();
    }

    fn teach(&mut self, sequence: &str, output: &str) -> Outcome<()> {
        Ok(self
            .detector
            .teach(&spec::read::<Vec<_>>(sequence, "sequence")?, &spec::read(output, "output")?)?)
    }

    fn accept(&mut self, finding: &str) -> Outcome<()> {
        Ok(self.detector.accept(&spec::options(finding)?)?)
    }

    #[pyo3(signature = (output, symbol, state, transition, machine))]
    fn set_output(
        &mut self,
        output: &str,
        symbol: &str,
        state: Option<u32>,
        transition: Option<u32>,
        machine: Option<u32>,
    ) -> Outcome<()> {
        let symbol = spec::read::<Option<Name>>(symbol, "symbol")?
            .map(|name| self.detector.symbol(&name, "symbol"))
            .transpose()?;
        let selection = match (&symbol, state, transition) {
            (Some(symbol), None, None) => Selection::Symbol(symbol),
            (None, Some(state), None) => Selection::State(state),
            (None, None, Some(transition)) => Selection::Transition(transition),
            _ => {
                return Err(
                    Error::Option("set_output takes one of symbol, state and transition".into()).into()
                );
            }
        };
        let output = spec::read::<Name>(output, "output")?.shaped(&Shape::Single, "output")?;
        Ok(self.detector.transducer.set_output(&output, selection, machine)?)
    }

    fn merge(&mut self, py: Python) {
        py.detach(|| self.detector.transducer.merge());
    }

    fn project(&mut self, py: Python, threshold: u64, isolate: bool) {
        py.detach(|| self.detector.transducer.project(threshold, isolate));
    }

    fn compress(&mut self, py: Python, ratio: f64) {
        py.detach(|| self.detector.transducer.compress(ratio));
    }

    #[getter]
    fn live_keys(&self) -> usize {
        self.detector.transducer.live_keys()
    }

    fn machines(&self, py: Python) -> Given {
        Given(py.detach(|| self.detector.machines()))
    }

    fn states(&self, py: Python) -> Given {
        Given(py.detach(|| self.detector.states()))
    }

    fn transitions(&self, py: Python) -> Given {
        Given(py.detach(|| self.detector.transitions()))
    }

    fn tokens(&self, py: Python, key: &str) -> Outcome<Given> {
        let key = spec::read::<Option<Name>>(key, "key")?.map(|key| self.detector.key(&key));
        Ok(Given(py.detach(|| self.detector.tokens(key.as_deref()))))
    }

    fn readiness(&self, py: Python, rare_below: u64) -> Given {
        Given(py.detach(|| self.detector.readiness(rare_below)))
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.hooks.traverse(&visit)
    }
}
