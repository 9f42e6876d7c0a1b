//! A detector, fed and read through Arrow.

use ettflow_ett::{Monitoring, Selection, Transducer};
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
    held::{Held, on_a_copy},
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

#[pyfunction]
pub fn differences(py: Python, old: &[u8], new: &[u8]) -> Outcome<Given> {
    Ok(Given(py.detach(|| detector::differences(old, new))?))
}

#[pyclass(frozen, module = "ettflow._core")]
pub struct Detector {
    pub held: Held<detector::Detector>,
    hooks: Loaded,
}

impl Detector {
    fn of(options: Options, hooks: &Py<PyAny>) -> Outcome<Self> {
        let (detector, hooks) = Loaded::with(hooks, |hooks| detector::Detector::new(options, hooks, false))?;
        Ok(Self { held: Held::new(detector), hooks })
    }

    fn restored(py: Python, stored: latest::Detector, overrides: &str, hooks: &Py<PyAny>) -> Outcome<Self> {
        let this = Self::of(Options::loaded(&stored.header.options, &spec::options(overrides)?)?, hooks)?;
        this.held.change(py, |detector| detector.restore(stored))??;
        Ok(this)
    }

    fn call(&self, py: Python, call: Call, given: Vec<(String, Batch)>) -> Outcome<Report> {
        let warn = warn_at(3);
        self.held.attempt(py, |detector| {
            let handled = detector.call(call, streams(given), &mut Pass::strict(&warn))?;
            Ok(report(handled, detector))
        })
    }

    fn reshape(&self, py: Python, work: impl FnOnce(&mut Transducer) + Send + 'static) -> Outcome<()> {
        self.held.attempt(py, |detector| on_a_copy(&mut detector.transducer, work))
    }
}

fn report(handled: impl Into<Handled>, detector: &detector::Detector) -> Report {
    Report { handled: handled.into(), presenter: detector.presenter() }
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
        Ok(self.held.read(py, |detector| detector.to_bytes())??)
    }

    /// Dead keys are left out, so that equal events give equal text however they were sliced.
    fn to_json(&self, py: Python) -> Outcome<String> {
        let stored = self.held.read(py, |detector| detector.save_swept())??.into_json();
        Ok(serde_json::to_string(&stored).map_err(|error| Error::Stored(error.to_string()))?)
    }

    fn take_over(&self, py: Python, other: &Self) -> Outcome<()> {
        let other = &*other.held.get()?;
        Ok(self.held.change(py, |detector| detector.take_over(other))??)
    }

    /// Goes on from a file, if its tokens mean the same in this detector, and says whether they do.
    fn resume(&self, py: Python, file: &[u8]) -> Outcome<bool> {
        self.held.change(py, |detector| {
            let stored = open::detector(file)?;
            Ok(detector.continues(&stored)? && detector.restore(stored).map(|()| true)?)
        })?
    }

    fn combine(&self, py: Python, first: &Self, others: Vec<Bound<Self>>) -> Outcome<()> {
        let others = others.iter().map(|other| other.get().held.get()).collect::<Outcome<Vec<_>>>()?;
        let (first, others) = (&*first.held.get()?, Vec::from_iter(others.iter().map(|other| &**other)));
        Ok(self.held.change(py, |detector| detector.combine(first, &others))??)
    }

    #[getter]
    fn options(&self) -> Outcome<String> {
        Ok(self.held.get()?.options.write().to_string())
    }

    /// Whether its steps have a hook that may make any column, and whether it has any that may read any.
    #[getter]
    fn hooks(&self) -> Outcome<(bool, bool)> {
        let detector = self.held.get()?;
        Ok((detector.chain(Mode::Learn).reshapes(), detector.has_hook()))
    }

    fn needs(&self, learning: bool) -> Outcome<Needs> {
        Ok(needs(self.held.get()?.needs(if learning { Mode::Learn } else { Mode::Detect }, true)))
    }

    #[getter]
    fn writes(&self) -> Outcome<Vec<String>> {
        Ok(self.held.get()?.chain(Mode::Learn).writes())
    }

    fn learn(&self, py: Python, given: Vec<(String, Batch)>, complete: bool) -> Outcome<Report> {
        self.call(py, Call::Learn { complete }, given)
    }

    fn detect(&self, py: Python, given: Vec<(String, Batch)>, threshold: u64) -> Outcome<Report> {
        self.call(py, Call::Detect { threshold }, given)
    }

    fn monitor(
        &self,
        py: Python,
        given: Vec<(String, Batch)>,
        complete: bool,
        from_start: bool,
        rare_below: u64,
    ) -> Outcome<Report> {
        self.call(
            py,
            Call::Monitor(Monitoring { complete, from_start, rare_below, ..Monitoring::default() }),
            given,
        )
    }

    fn advance(&self, py: Python, time: i64) -> Outcome<Report> {
        self.held.change(py, |detector| Ok(report(detector.transducer.advance(time)?, detector)))?
    }

    fn end_runs(&self, py: Python) -> Outcome<Report> {
        self.held.change(py, |detector| report(detector.end_runs(), detector))
    }

    fn forget(&self, py: Python, before: i64) -> Outcome<usize> {
        self.held.change(py, |detector| detector.forget(before))
    }

    fn reset_tokens(&self, py: Python) -> Outcome<()> {
        self.held.change(py, |detector| detector.reset_tokens())
    }

    fn teach(&self, sequence: &str, output: &str) -> Outcome<()> {
        let (sequence, output) = (spec::read::<Vec<_>>(sequence, "sequence")?, spec::read(output, "output")?);
        Ok(self.held.get_mut()?.teach(&sequence, &output)?)
    }

    fn accept(&self, py: Python, finding: &str, is_for_key: bool) -> Outcome<()> {
        let finding = spec::options(finding)?;
        Ok(self.held.change(py, |detector| detector.accept(&finding, is_for_key))??)
    }

    fn limits_with(&self, limit: &str) -> Outcome<String> {
        Ok(self.held.get()?.limits_with(spec::read(limit, "a limit")?)?.write().to_string())
    }

    fn reject(&self, finding: &str) -> Outcome<()> {
        Ok(self.held.get_mut()?.reject(&spec::options(finding)?)?)
    }

    #[pyo3(signature = (output, symbol, state, transition, machine))]
    fn set_output(
        &self,
        output: &str,
        symbol: &str,
        state: Option<u32>,
        transition: Option<u32>,
        machine: Option<u32>,
    ) -> Outcome<()> {
        let mut detector = self.held.get_mut()?;
        let symbol = spec::read::<Option<Name>>(symbol, "symbol")?
            .map(|name| detector.symbol(&name, "symbol"))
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
        Ok(detector.transducer.set_output(&output, selection, machine)?)
    }

    fn merge(&self, py: Python) -> Outcome<()> {
        self.reshape(py, Transducer::merge)
    }

    fn project(&self, py: Python, threshold: u64, isolate: bool) -> Outcome<()> {
        self.reshape(py, move |transducer| transducer.project(threshold, isolate))
    }

    fn compress(&self, py: Python, ratio: f64) -> Outcome<()> {
        self.reshape(py, move |transducer| transducer.compress(ratio))
    }

    #[getter]
    fn live_keys(&self) -> Outcome<usize> {
        Ok(self.held.get()?.transducer.live_keys())
    }

    fn machines(&self, py: Python) -> Outcome<Given> {
        self.held.read(py, |detector| Given(detector.machines()))
    }

    fn states(&self, py: Python) -> Outcome<Given> {
        self.held.read(py, |detector| Given(detector.states()))
    }

    fn transitions(&self, py: Python) -> Outcome<Given> {
        self.held.read(py, |detector| Given(detector.transitions()))
    }

    fn tokens(&self, py: Python, key: &str) -> Outcome<Given> {
        let key = spec::read::<Option<Name>>(key, "key")?;
        self.held.read(py, |detector| Given(detector.tokens(key.map(|key| detector.key(&key)).as_deref())))
    }

    fn readiness(&self, py: Python, rare_below: u64) -> Outcome<Given> {
        self.held.read(py, |detector| Given(detector.readiness(rare_below)))
    }

    fn timings(&self, py: Python) -> Outcome<Given> {
        self.held.read(py, |detector| Given(detector.timings()))
    }

    fn changes(&self, py: Python) -> Outcome<Given> {
        self.held.read(py, |detector| Given(detector.changes()))
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.hooks.traverse(&visit)
    }
}
