//! A step or a classifier by itself, outside a detector.

use ettflow_pipeline::{
    Pass,
    classify::{self, Symbol},
    spec::Setting,
    steps::{self, StepSpec},
};
use ettflow_values::interrupt;
use pyo3::{PyTraverseError, PyVisit, prelude::*};

use crate::{
    errors::{Outcome, warn_at},
    held::Held,
    hooks::Loaded,
    spec,
    tables::{Batch, Given, Values},
};

/// The columns that something reads, each with whether it reads it as names.
pub type Needs = Vec<(String, bool)>;

pub fn needs(needs: Vec<steps::Need>) -> Needs {
    needs.into_iter().map(|need| (need.name, need.is_text)).collect()
}

#[pyclass(frozen, module = "ettflow._core")]
pub struct Classifier {
    classifier: Box<dyn classify::Classifier>,
    hooks: Loaded,
    #[pyo3(get)]
    spec: String,
}

#[pymethods]
impl Classifier {
    #[new]
    fn new(spec: &str, hooks: Py<PyAny>) -> Outcome<Self> {
        let symbol: Symbol = spec::read(spec, "symbol")?;
        let (classifier, hooks) = Loaded::with(&hooks, |hooks| symbol.build(hooks))?;
        Ok(Self { classifier, hooks, spec: symbol.write().to_string() })
    }

    fn needs(&self) -> Needs {
        needs(self.classifier.needs())
    }

    fn classify(&self, py: Python, table: Batch) -> Outcome<Values> {
        Ok(Values(py.detach(|| self.classifier.classify(&table.0, &mut Pass::plain())?.plain())?))
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.hooks.traverse(&visit)
    }
}

#[pyclass(frozen, module = "ettflow._core")]
pub struct Step {
    step: Held<Box<dyn steps::Step>>,
    hooks: Loaded,
    #[pyo3(get)]
    spec: String,
}

#[pymethods]
impl Step {
    #[new]
    fn new(spec: &str, hooks: Py<PyAny>) -> Outcome<Self> {
        let spec: StepSpec = spec::read(spec, "a step")?;
        let (step, hooks) = Loaded::with(&hooks, |hooks| spec.build(hooks))?;
        Ok(Self { step: Held::new(step), hooks, spec: spec.write().to_string() })
    }

    fn needs(&self) -> Outcome<Needs> {
        Ok(needs(self.step.get()?.uses().reads))
    }

    #[getter]
    fn key(&self) -> Outcome<Option<Vec<String>>> {
        Ok(self.step.get()?.uses().key)
    }

    #[pyo3(signature = (table, clock))]
    fn apply(&self, py: Python, table: Batch, clock: Option<i64>) -> Outcome<Given> {
        let warn = warn_at(2);
        self.step.attempt(py, |step| {
            let mut pass = Pass::strict(&warn);
            pass.clock = clock;
            let table = step.apply(table.0, &mut pass)?;
            interrupt::check().inspect_err(|_| step.memory_mut().map_or((), |memory| memory.undo()))?;
            Ok(Given(table))
        })
    }

    fn undo(&self, py: Python) -> Outcome<()> {
        self.step.change(py, |step| step.memory_mut().map_or((), |memory| memory.undo()))
    }

    fn forget(&self, py: Python, before: i64) -> Outcome<usize> {
        self.step.change(py, |step| step.memory_mut().map_or(0, |memory| memory.forget(before)))
    }

    #[getter]
    fn live_keys(&self) -> Outcome<usize> {
        Ok(self.step.get()?.memory().map_or(0, |memory| memory.live_keys()))
    }

    fn snapshot(&self, py: Python) -> Outcome<Vec<u8>> {
        Ok(self.step.read(py, |step| step.memory().map_or(Ok(Vec::new()), |memory| memory.save()?()))??)
    }

    fn restore(&self, py: Python, snapshot: &[u8]) -> Outcome<()> {
        Ok(self
            .step
            .change(py, |step| step.memory_mut().map_or(Ok(()), |memory| memory.restore(snapshot)))??)
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.hooks.traverse(&visit)
    }
}
