//! The daemon's pipeline. Nothing here touches pyarrow, unless a hook does.

use std::{
    fs::File,
    io,
    path::PathBuf,
    sync::{Mutex, OnceLock, PoisonError},
};

use ettflow_pipeline::{
    Error, Later, decode,
    detector::differences,
    live::{self, DeadLetter, Lapses, Moment, Spec},
    spec::{Json, Name},
};
use ettflow_store::{latest::checkpoint, open};
use pyo3::{PyTraverseError, PyVisit, exceptions::PyOSError, prelude::*, pybacked::PyBackedBytes};

use crate::{errors::Outcome, hooks::Loaded, spec};

/// A stream, a topic, a payload, a reason, a detail and a source.
type Letter = (String, String, Vec<u8>, String, String, Option<String>);

fn lapses_of((stepped, away, cut_off): (i64, i64, i64)) -> Lapses {
    Lapses { stepped, away, cut_off }
}

/// The spec with every default filled in.
#[pyfunction]
pub fn check_spec(spec: &str) -> Outcome<String> {
    Ok(Json::from(Spec::configured(&spec::options(spec)?)?.written()).to_string())
}

/// What differs between two model files, as a JSON list of rows.
#[pyfunction]
pub fn differences_json(py: Python, old: &[u8], new: &[u8]) -> Outcome<String> {
    Ok(py.detach(|| differences(old, new))?.json_rows().to_string())
}

/// A JSON value as the key or output that it stands for. None if it is blank.
#[pyfunction]
pub fn plain_name(value: &str, name: &str) -> Outcome<Option<String>> {
    Ok(spec::read::<Name>(value, name)?.plain())
}

#[pyclass(frozen, module = "ettflow._core")]
pub struct Topic(decode::Topic);

#[pymethods]
impl Topic {
    #[new]
    fn new(text: &str) -> Outcome<Self> {
        Ok(Self(decode::Topic::new(text)?))
    }

    #[getter]
    fn filter(&self) -> String {
        self.0.filter()
    }

    fn matches(&self, topic: &str) -> bool {
        self.0.matches(topic)
    }
}

#[pyclass(frozen, get_all, module = "ettflow._core")]
pub struct Outputs {
    alerts: Vec<(String, &'static str, String)>,
    alarms: Vec<String>,
    replaced: Vec<(String, String, Vec<u8>)>,
    dead_letters: Vec<Letter>,
    replayed: Vec<u64>,
    notes: Vec<(bool, &'static str, String, String)>,
    requests: Vec<(String, Vec<u8>)>,
    /// Whether there is anything to commit.
    is_due: bool,
}

impl From<live::Outputs> for Outputs {
    fn from(
        live::Outputs { alerts, alarms, replaced, dead_letters, replayed, notes, requests, .. }: live::Outputs,
    ) -> Self {
        let letter = |DeadLetter { stream, topic, payload, reason, detail, source }| {
            (stream, topic, payload, reason, detail, source)
        };
        Self {
            is_due: !(alerts.is_empty()
                && alarms.is_empty()
                && replaced.is_empty()
                && dead_letters.is_empty()
                && replayed.is_empty()),
            alerts,
            alarms,
            replaced,
            dead_letters: dead_letters.into_iter().map(letter).collect(),
            replayed,
            requests,
            notes: notes
                .into_iter()
                .map(|note| (note.is_warning, note.kind, note.subject, note.text))
                .collect(),
        }
    }
}

/// The state of a pipeline at one time, which any thread may turn into a file.
#[pyclass(frozen, module = "ettflow._core")]
pub struct Checkpoint {
    later: Mutex<Option<Later<checkpoint::Checkpoint>>>,
    stored: OnceLock<checkpoint::Checkpoint>,
}

impl Checkpoint {
    fn stored(&self) -> Outcome<&checkpoint::Checkpoint> {
        if let Some(later) = self.later.lock().unwrap_or_else(PoisonError::into_inner).take() {
            _ = self.stored.set(later()?);
        }
        Ok(self.stored.get().ok_or_else(|| Error::Stored("the checkpoint could not be made".into()))?)
    }
}

#[pymethods]
impl Checkpoint {
    fn to_bytes(&self, py: Python) -> Outcome<Vec<u8>> {
        py.detach(|| Ok(self.stored()?.to_bytes()?))
    }

    /// Unlike `to_bytes`, this holds no second copy of the state.
    fn write(&self, py: Python, path: PathBuf) -> PyResult<()> {
        // PyO3 would leave out the number, by which a full disk is known.
        let numbered = |error: io::Error| PyOSError::new_err((error.raw_os_error(), error.to_string()));
        py.detach(|| {
            let stored = self.stored()?;
            File::create(path).and_then(|file| stored.write(file)).map_err(numbered)
        })
    }
}

#[pyclass(module = "ettflow._core")]
pub struct Pipeline {
    pipeline: live::Pipeline,
    hooks: Loaded,
    /// What there was to say of building it.
    #[pyo3(get)]
    built: Py<Outputs>,
}

impl Pipeline {
    fn of(
        py: Python,
        host: &Py<PyAny>,
        build: impl FnOnce(&dyn live::Host, &mut live::Outputs) -> ettflow_pipeline::Result<live::Pipeline> + Send,
    ) -> Outcome<Self> {
        let mut outputs = live::Outputs::default();
        let (pipeline, hooks) = py.detach(|| Loaded::with(host, |host| build(host, &mut outputs)))?;
        Ok(Self { pipeline, hooks, built: Py::new(py, Outputs::from(outputs))? })
    }

    fn change(
        &mut self,
        py: Python,
        change: impl FnOnce(&mut live::Pipeline, &mut live::Outputs) -> ettflow_pipeline::Result<()> + Send,
    ) -> Outcome<Outputs> {
        let mut outputs = live::Outputs::default();
        py.detach(|| change(&mut self.pipeline, &mut outputs))?;
        Ok(outputs.into())
    }
}

#[pymethods]
impl Pipeline {
    #[new]
    #[pyo3(signature = (spec, host, earlier=None))]
    fn new(py: Python, spec: &str, host: Py<PyAny>, earlier: Option<&[u8]>) -> Outcome<Self> {
        let spec = Spec::configured(&spec::options(spec)?)?;
        Self::of(py, &host, |host, outputs| {
            live::Pipeline::new(spec, host, earlier.map(open::checkpoint).transpose()?, outputs)
        })
    }

    #[staticmethod]
    fn resume(py: Python, checkpoint: &[u8], host: Py<PyAny>) -> Outcome<Self> {
        Self::of(py, &host, |host, _| live::Pipeline::resume(open::checkpoint(checkpoint)?, host))
    }

    fn turn(
        &mut self,
        py: Python,
        entries: Vec<(i64, PyBackedBytes)>,
        now: i64,
        unheard: Vec<String>,
        is_catching_up: bool,
        lapses: (i64, i64, i64),
    ) -> Outcome<Outputs> {
        let entries: Vec<_> = entries.iter().map(|(arrival, messages)| (*arrival, &**messages)).collect();
        let moment = Moment { now, unheard, is_catching_up, lapses: lapses_of(lapses), ..Moment::default() };
        Ok(py.detach(|| self.pipeline.turn(&entries, moment))?.into())
    }

    /// A last turn, which hands on the events that still wait.
    fn finish(&mut self, py: Python, now: i64, lapses: (i64, i64, i64)) -> Outcome<Outputs> {
        let moment = Moment { now, lapses: lapses_of(lapses), is_last: true, ..Moment::default() };
        Ok(py.detach(|| self.pipeline.turn(&[], moment))?.into())
    }

    fn needs(&self, stream: &str) -> (Vec<(String, bool)>, bool) {
        self.pipeline.needs(stream)
    }

    fn replay(
        &mut self,
        py: Python,
        letters: Vec<(u64, Letter)>,
        now: i64,
        lapses: (i64, i64, i64),
    ) -> Outcome<Outputs> {
        let letter = |(number, (stream, topic, payload, reason, detail, source))| {
            (number, DeadLetter { stream, topic, payload, reason, detail, source })
        };
        let letters: Vec<_> = letters.into_iter().map(letter).collect();
        Ok(py.detach(|| self.pipeline.replay(&letters, now, lapses_of(lapses)))?.into())
    }

    fn checkpoint(&self, py: Python) -> Outcome<Checkpoint> {
        Ok(Checkpoint {
            later: Mutex::new(Some(py.detach(|| self.pipeline.save())?)),
            stored: OnceLock::new(),
        })
    }

    fn dead_ends(&self) -> Vec<String> {
        self.pipeline.dead_ends()
    }

    fn missing_fields(&self) -> String {
        self.pipeline.missing_fields().to_string()
    }

    fn alarms(&self) -> Vec<String> {
        self.pipeline.alarms()
    }

    fn clear_alarm(&mut self, py: Python, source: &str, key: Option<&str>, output: &str) -> Outcome<Outputs> {
        self.change(py, |pipeline, outputs| pipeline.clear_alarm(source, key, output, outputs))
    }

    fn warnings(&self) -> Vec<String> {
        self.pipeline.warnings()
    }

    fn counters(&self) -> Vec<Vec<String>> {
        self.pipeline.counters()
    }

    fn figures(&self) -> Vec<(Vec<String>, f64)> {
        self.pipeline.figures()
    }

    fn count_tokens(&mut self, py: Python) {
        py.detach(|| self.pipeline.count_tokens());
    }

    fn summaries(&self) -> String {
        self.pipeline.summaries().to_string()
    }

    fn rule(
        &mut self,
        py: Python,
        detector: &str,
        alert: &str,
        is_accepted: bool,
        is_for_key: bool,
    ) -> Outcome<Outputs> {
        let alert = spec::options(alert)?.into();
        self.change(py, |pipeline, outputs| {
            pipeline.watcher(detector)?.rule(&alert, is_accepted, is_for_key, outputs)
        })
    }

    fn undo(&mut self, py: Python, detector: &str, alert: &str) -> Outcome<Outputs> {
        self.change(py, |pipeline, _| pipeline.watcher(detector)?.undo(alert))
    }

    fn relearn(&mut self, py: Python, detector: &str, span: Option<i64>) -> Outcome<Outputs> {
        self.change(py, |pipeline, _| pipeline.watcher(detector)?.relearn(span))
    }

    fn stop_relearning(&mut self, py: Python, detector: &str) -> Outcome<Outputs> {
        self.change(py, |pipeline, _| pipeline.watcher(detector)?.stop_relearning())
    }

    fn restore(&mut self, py: Python, detector: &str, file: &[u8]) -> Outcome<Outputs> {
        self.change(py, |pipeline, outputs| pipeline.watcher(detector)?.restore(file, outputs))
    }

    fn next_model(&mut self, py: Python, detector: &str) -> Outcome<Vec<u8>> {
        Ok(py.detach(|| self.pipeline.watcher(detector)?.next_model())?)
    }

    fn model(&mut self, py: Python, detector: &str) -> Outcome<Vec<u8>> {
        Ok(py.detach(|| self.pipeline.watcher(detector)?.model())?)
    }

    fn look_up(&mut self, detector: &str, key: &str) -> Outcome<String> {
        Ok(self.pipeline.watcher(detector)?.look_up(key).to_string())
    }

    /// Its machines, states and transitions, each as a JSON list of rows.
    fn listings(&mut self, py: Python, detector: &str) -> Outcome<String> {
        py.detach(|| {
            let detector = &self.pipeline.watcher(detector)?.detector;
            let listed = |table: ettflow_pipeline::table::Table| {
                (0..table.len())
                    .map(|row| Json::from(table.json_row(row)).to_string())
                    .collect::<Vec<_>>()
                    .join(",")
            };
            Ok(format!(
                "[[{}],[{}],[{}]]",
                listed(detector.machines()),
                listed(detector.states()),
                listed(detector.transitions())
            ))
        })
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.hooks.traverse(&visit)
    }
}
