//! The rule engine, and the result of one call.

use std::sync::Arc;

use arrow_pyarrow::ToPyArrow;
use ettflow_rules::{self as rules, Field, Journaled, Limits, Plan, Slice, Table, data_type};
use pyo3::{prelude::*, types::PyBytes};

use super::{
    arrays::{self, Object},
    raised,
};

/// A stream's name, its fields with their Arrow types, and what it is to the app.
type Stream<'py> = (String, Vec<(String, Object<'py>)>, Vec<&'static str>);

#[pyclass(module = "ettflow._core.rules")]
pub struct Engine(Journaled<rules::Engine>);

#[pymethods]
impl Engine {
    #[new]
    #[pyo3(signature = (text, partial_matches, keys, burst, sheds_load, state=None))]
    fn new(
        py: Python<'_>,
        text: &str,
        partial_matches: u32,
        keys: u32,
        burst: usize,
        sheds_load: bool,
        state: Option<&[u8]>,
    ) -> PyResult<Self> {
        let limits =
            Limits { partial_matches: partial_matches as usize, keys: keys as usize, burst, sheds_load };
        let engine = py.detach(|| {
            let plan = Arc::new(Plan::new(text)?);
            match state {
                Some(bytes) => rules::Engine::from_bytes(plan, limits, bytes),
                None => Ok(rules::Engine::new(plan, limits)),
            }
        });
        Ok(Self(Journaled::new(engine.map_err(raised)?)))
    }

    fn streams<'py>(&self, py: Python<'py>) -> PyResult<Vec<Stream<'py>>> {
        let field = |Field { name, ty }: &Field| Ok((name.clone(), data_type(ty).to_pyarrow(py)?));
        let describe = |stream: &rules::Stream| {
            let roles = [
                ("inner", stream.is_inner),
                ("input", stream.is_input()),
                ("output", stream.is_output),
                ("reported", stream.is_reported()),
            ];
            let roles = roles.into_iter().filter_map(|(role, holds)| holds.then_some(role)).collect();
            Ok((stream.name.clone(), stream.fields.iter().map(field).collect::<PyResult<_>>()?, roles))
        };
        self.0.state().plan().streams.iter().map(describe).collect()
    }

    fn queries(&self) -> Vec<String> {
        self.0.state().plan().queries.iter().map(|query| query.name.clone()).collect()
    }

    fn warnings(&self) -> Vec<String> {
        self.0.state().plan().warnings.clone()
    }

    fn time(&self) -> Option<i64> {
        self.0.state().time()
    }

    fn partial_matches(&self) -> Vec<usize> {
        self.0.state().partial_matches()
    }

    fn keys(&self) -> usize {
        self.0.state().keys()
    }

    fn process(
        &mut self,
        py: Python<'_>,
        tables: Vec<(usize, Object<'_>, Vec<Object<'_>>)>,
        until: Option<i64>,
        retimes: bool,
    ) -> PyResult<Output> {
        let tables = tables.iter().map(|(stream, times, columns)| {
            Ok(Table { stream: *stream, times: arrays::typed(times)?, columns: arrays::columns(columns)? })
        });
        let slice = Slice { tables: tables.collect::<PyResult<_>>()?, until, retimes };
        py.detach(|| self.0.apply(&slice)).map(Output).map_err(raised)
    }

    fn undo(&mut self, py: Python<'_>) {
        py.detach(|| self.0.undo());
    }

    fn forget(&mut self, py: Python<'_>, before: i64) -> PyResult<usize> {
        let (engine, freed) = py.detach(|| self.0.state().forgetting(before)).map_err(raised)?;
        self.0 = Journaled::new(engine);
        Ok(freed)
    }

    fn adopt(&mut self, py: Python<'_>, old: &Self) -> Vec<bool> {
        let (engine, kept) = py.detach(|| self.0.state().succeeding(old.0.state()));
        self.0 = Journaled::new(engine);
        kept
    }

    fn copy(&self, py: Python<'_>) -> Self {
        Self(Journaled::new(py.detach(|| self.0.state().clone())))
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &py.detach(|| self.0.state().to_bytes()).map_err(raised)?))
    }
}

#[pyclass(module = "ettflow._core.rules", frozen)]
pub struct Output(rules::Output);

impl Output {
    fn rows(&self, stream: usize) -> Option<&rules::Rows> {
        self.0.streams.get(stream)?.as_ref()
    }
}

#[pymethods]
impl Output {
    fn count(&self, stream: usize) -> usize {
        self.rows(stream).map_or(0, rules::Rows::count)
    }

    fn columns<'py>(&self, py: Python<'py>, stream: usize) -> PyResult<Option<Vec<Object<'py>>>> {
        self.rows(stream).map(|rows| arrays::all_exported(py, &rows.columns)).transpose()
    }

    fn origins<'py>(&self, py: Python<'py>, stream: usize) -> PyResult<Option<Vec<Object<'py>>>> {
        let origins = |rows: &rules::Rows| {
            Ok(vec![arrays::exported(py, &rows.keys())?, arrays::exported(py, &rows.order())?])
        };
        self.rows(stream).map(origins).transpose()
    }

    #[getter]
    fn skipped(&self) -> usize {
        self.0.skipped
    }

    #[getter]
    fn retimed(&self) -> usize {
        self.0.retimed
    }

    #[getter]
    fn dropped(&self) -> Vec<usize> {
        self.0.dropped.clone()
    }

    #[getter]
    fn turned_away(&self) -> usize {
        self.0.turned_away
    }
}
