//! Rules, and the result of one call.

use std::sync::Arc;

use arrow_pyarrow::ToPyArrow;
use ettflow_pipeline::{
    Pass,
    rules::{self, TIME_COLUMN, decoded, table_of},
    spec::Setting,
    table::{Column, Table},
};
use ettflow_rules::{self as engine, Field, Plan, data_type};
use pyo3::prelude::*;

use crate::{
    errors::{Outcome, warn_at},
    held::Held,
    spec,
    steps::{Needs, needs},
    tables::{Batch, Given},
};

/// A stream's name, its fields with their Arrow types, and what it is to the app.
type Described<'py> = (String, Vec<(String, Bound<'py, PyAny>)>, Vec<&'static str>);

#[pyclass(frozen, module = "ettflow._core")]
pub struct Rules {
    held: Held<rules::Rules>,
    plan: Arc<Plan>,
    #[pyo3(get)]
    text: String,
}

impl From<rules::Rules> for Rules {
    fn from(rules: rules::Rules) -> Self {
        Self { plan: Arc::clone(rules.engine().plan()), text: rules.text.to_string(), held: Held::new(rules) }
    }
}

impl Rules {
    fn output(&self, output: engine::Output) -> Output {
        Output { output, plan: Arc::clone(&self.plan) }
    }
}

#[pymethods]
impl Rules {
    #[new]
    fn new(py: Python, text: &str, options: &str) -> Outcome<Self> {
        let options = spec::read(options, "the options")?;
        Ok(py.detach(|| rules::Rules::new(text, options))?.into())
    }

    #[staticmethod]
    fn decoded(file: &[u8]) -> Outcome<&str> {
        Ok(decoded(file)?)
    }

    #[staticmethod]
    fn from_bytes(py: Python, file: &[u8], overrides: &str) -> Outcome<Self> {
        let overrides = spec::options(overrides)?;
        Ok(py.detach(|| rules::Rules::load(file, &overrides))?.into())
    }

    fn to_bytes(&self, py: Python) -> Outcome<Vec<u8>> {
        Ok(self.held.read(py, |rules| rules.save()?())??)
    }

    fn copy(&self, py: Python) -> Outcome<Self> {
        Ok(self.held.read(py, |rules| rules.copy())??.into())
    }

    #[getter]
    fn options(&self) -> Outcome<String> {
        Ok(self.held.get()?.options.write().to_string())
    }

    fn streams<'py>(&self, py: Python<'py>) -> PyResult<Vec<Described<'py>>> {
        let field = |Field { name, ty }: &Field| Ok((name.clone(), data_type(ty).to_pyarrow(py)?));
        let describe = |(_, stream): (_, &engine::Stream)| {
            let roles = [("input", stream.is_input()), ("output", stream.is_output)];
            let roles = roles.into_iter().filter_map(|(role, holds)| holds.then_some(role)).collect();
            Ok((stream.name.clone(), stream.fields.iter().map(field).collect::<PyResult<_>>()?, roles))
        };
        self.held.get()?.streams().map(describe).collect()
    }

    fn queries(&self) -> Vec<String> {
        self.plan.queries.iter().map(|query| query.name.clone()).collect()
    }

    fn warnings(&self) -> Vec<String> {
        self.plan.warnings.clone()
    }

    #[getter]
    fn reached(&self) -> Outcome<Option<i64>> {
        Ok(self.held.get()?.engine().time())
    }

    fn partial_matches(&self) -> Outcome<Vec<usize>> {
        Ok(self.held.get()?.engine().partial_matches())
    }

    #[getter]
    fn live_keys(&self) -> Outcome<usize> {
        Ok(self.held.get()?.engine().keys())
    }

    /// Each of `given` is a stream's name, its events, and the name of their time.
    fn process(&self, py: Python, given: Vec<(String, Batch, String)>, is_shaped: bool) -> Outcome<Output> {
        let given = given
            .into_iter()
            .map(|(stream, Batch(table), time)| rules::Given { stream, table, time })
            .collect();
        let warn = warn_at(2);
        let process = if is_shaped { rules::Rules::process_shaped } else { rules::Rules::process };
        let output = self.held.attempt(py, |rules| process(rules, given, &mut Pass::strict(&warn)))?;
        Ok(self.output(output))
    }

    /// A stream's steps as JSON, the columns that its events must bring, and those that the steps write.
    fn steps(&self, stream: &str) -> Outcome<(String, Needs, Vec<String>)> {
        let rules = self.held.get()?;
        let (steps, read) = (&rules.steps, rules.stream(stream)?.1);
        Ok((steps.spec(stream).steps.write().to_string(), needs(steps.needs(read)), steps.writes(stream)))
    }

    /// A stream's events after its steps, in its declared types, with their times last.
    fn shape(&self, py: Python, stream: String, events: Batch, time: String) -> Outcome<Given> {
        let warn = warn_at(2);
        let typed = self.held.attempt(py, |rules| {
            let pass = &mut Pass::strict(&warn);
            let shaped = rules.shape(rules::Given { stream, table: events.0, time }, pass)?;
            rules.typed(shaped, pass)
        })?;
        let fields = &self.plan.streams[typed.stream].fields;
        let columns = fields
            .iter()
            .zip(&typed.columns)
            .map(|(field, column)| Column::new(&*field.name, column.array()));
        Ok(Given(Table::new(
            columns.chain([Column::of_times(TIME_COLUMN, &typed.times)]).collect(),
            typed.times.len(),
        )))
    }

    fn advance(&self, py: Python, time: i64) -> Outcome<Output> {
        let output = self.held.attempt(py, |rules| rules.advance(time))?;
        Ok(self.output(output))
    }

    fn forget(&self, py: Python, before: i64) -> Outcome<usize> {
        Ok(self.held.change(py, |rules| rules.forget(before))??)
    }

    fn adopt(&self, py: Python, old: &Self) -> Outcome<Vec<String>> {
        let old = &*old.held.get()?;
        Ok(self.held.change(py, |rules| rules.adopt(old))??)
    }
}

#[pyclass(frozen, module = "ettflow._core")]
pub struct Output {
    output: engine::Output,
    plan: Arc<Plan>,
}

impl Output {
    /// The streams whose rows are handed back, with any that they got.
    fn reported(&self) -> impl Iterator<Item = (&engine::Stream, Option<&engine::Rows>)> {
        let streams = self.plan.streams.iter().enumerate().filter(|(_, stream)| stream.is_reported());
        streams.map(|(number, stream)| (stream, self.output.streams.get(number).and_then(Option::as_ref)))
    }

    fn of<T>(&self, name: &str, read: impl FnOnce(&engine::Stream, &engine::Rows) -> T) -> Option<T> {
        let (stream, rows) = self.reported().find(|(stream, _)| stream.name == name)?;
        Some(if let Some(rows) = rows {
            read(stream, rows)
        } else {
            read(stream, &engine::Rows::none(stream))
        })
    }
}

#[pymethods]
impl Output {
    fn counts(&self) -> Vec<(&str, usize)> {
        self.reported().map(|(stream, rows)| (&*stream.name, rows.map_or(0, engine::Rows::count))).collect()
    }

    fn table(&self, stream: &str) -> Option<Given> {
        self.of(stream, table_of).map(Given)
    }

    fn origins(&self, stream: &str) -> Option<Given> {
        self.of(stream, |_, rows| {
            Given(Table::of([
                Column::new("key", Arc::new(rows.keys())),
                Column::new("order", Arc::new(rows.order())),
            ]))
        })
    }

    #[getter]
    fn skipped(&self) -> usize {
        self.output.skipped
    }

    #[getter]
    fn retimed(&self) -> usize {
        self.output.retimed
    }

    fn dropped(&self) -> Vec<(&str, usize)> {
        let counts =
            self.plan.queries.iter().map(|query| &*query.name).zip(self.output.dropped.iter().copied());
        counts.filter(|&(_, count)| count > 0).collect()
    }

    #[getter]
    fn turned_away(&self) -> usize {
        self.output.turned_away
    }
}
