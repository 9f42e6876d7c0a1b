//! The rules for values, for the readers of files and frames. A column comes as a batch of one.

use std::sync::Arc;

use ettflow_pipeline::{Pass, decode, spec::time_reader, table};
use ettflow_values::{field, time};
use pyo3::{prelude::*, pybacked::PyBackedStr};

use crate::{
    errors::Outcome,
    tables::{Batch, Given, Values},
};

/// The key that all the columns make together.
#[pyfunction]
pub fn names(py: Python, columns: Batch) -> Outcome<Option<Values>> {
    let all: Vec<_> = columns.0.names().map(String::from).collect();
    Ok(py.detach(|| {
        columns.0.keys(&all, &mut Pass::plain())?.map(|keys| keys.plain().map(Values)).transpose()
    })?)
}

#[pyfunction]
pub fn tidy(py: Python, column: Batch) -> Outcome<Values> {
    Ok(Values(py.detach(|| column.column()?.tidied(&mut Pass::plain())?.plain())?))
}

#[pyfunction]
pub fn stack(py: Python, tables: Vec<Batch>) -> Outcome<Given> {
    Ok(Given(py.detach(|| table::stack(tables.into_iter().map(|Batch(table)| table).collect()))?))
}

#[pyfunction]
pub fn folded(name: &str) -> String {
    field::folded(name)
}

#[pyfunction]
pub fn find_column(name: &str, present: Vec<PyBackedStr>) -> Vec<usize> {
    field::find(name, present.iter().map(AsRef::as_ref))
}

#[pyfunction]
pub fn no_such_column(missing: Vec<PyBackedStr>, present: Vec<PyBackedStr>) -> String {
    table::no_such_column(
        &missing.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
        present.iter().map(AsRef::as_ref).collect(),
    )
}

#[pyclass(frozen, module = "ettflow._core")]
pub struct TimeReader {
    pub reader: time::TimeReader,
    options: (String, Option<String>, String),
}

#[pymethods]
impl TimeReader {
    #[new]
    #[pyo3(signature = (time_unit, time_format, timezone))]
    pub fn new(time_unit: String, time_format: Option<String>, timezone: String) -> Outcome<Self> {
        Ok(Self {
            reader: time_reader(&time_unit, &time_format, &timezone)?,
            options: (time_unit, time_format, timezone),
        })
    }

    fn __getnewargs__(&self) -> (String, Option<String>, String) {
        self.options.clone()
    }

    fn nanos(&self, py: Python, column: Batch) -> Outcome<Values> {
        Ok(Values(Arc::new(py.detach(|| column.column()?.times(&self.reader, &mut Pass::plain()))?)))
    }
}

#[pyclass(module = "ettflow._core")]
pub struct Survey(time::Survey);

#[pymethods]
impl Survey {
    #[new]
    fn new(reader: &TimeReader) -> Self {
        Self(time::Survey::of_file(reader.reader.clone()))
    }

    fn narrow(&mut self, py: Python, piece: Batch) -> Outcome<()> {
        Ok(py.detach(|| piece.column()?.narrow(&mut self.0))?)
    }

    #[staticmethod]
    fn agree(mut surveys: Vec<PyRefMut<Self>>) {
        time::Survey::agree(&mut surveys.iter_mut().map(|survey| &mut survey.0).collect::<Vec<_>>());
    }

    fn ends_unsettled(&self, piece: Batch) -> Outcome<bool> {
        Ok(piece.column()?.ends_unsettled(&self.0)?)
    }

    fn nanos(&self, py: Python, piece: Batch) -> Outcome<Values> {
        Ok(Values(Arc::new(py.detach(|| piece.column()?.surveyed_times(&self.0, &mut Pass::plain()))?)))
    }
}

#[pyclass(module = "ettflow._core")]
pub struct Inference(table::Inference);

#[pymethods]
impl Inference {
    #[new]
    #[pyo3(signature = (decimal, keeps_names))]
    fn new(decimal: Option<char>, keeps_names: bool) -> Self {
        Self(table::Inference::new(decimal, keeps_names))
    }

    fn survey(&mut self, py: Python, piece: Batch) -> Outcome<()> {
        Ok(py.detach(|| self.0.survey(&piece.column()?))?)
    }

    #[staticmethod]
    fn agree(mut columns: Vec<PyRefMut<Self>>, is_point_usual: bool) {
        table::Inference::agree(
            &mut columns.iter_mut().map(|column| &mut column.0).collect::<Vec<_>>(),
            is_point_usual,
        );
    }

    fn convert(&self, py: Python, piece: Batch, is_needed: bool) -> Outcome<Values> {
        Ok(Values(py.detach(|| self.0.convert(&piece.column()?, is_needed))?))
    }
}

#[pyclass(module = "ettflow._core")]
pub struct Records(decode::Records);

#[pymethods]
impl Records {
    #[new]
    fn new(named: Vec<String>, times: Vec<String>, takes_all: bool) -> Self {
        Self(decode::Records::new(named, &times, takes_all))
    }

    /// `place` is a word such as "line", and the number of each record in it.
    fn read(
        &mut self,
        py: Python,
        records: Vec<PyBackedStr>,
        unit: &str,
        places: Vec<u64>,
    ) -> Outcome<Given> {
        let table = py.detach(|| self.0.read(records.iter().map(AsRef::as_ref)));
        let placed = |(at, problem): (usize, String)| {
            ettflow_pipeline::Error::Data(format!("{unit} {} {problem}", places.get(at).unwrap_or(&0)))
        };
        Ok(Given(table.map_err(placed)?))
    }

    fn present(&self) -> Vec<&str> {
        self.0.met().chain(self.0.others.iter().map(String::as_str)).collect()
    }
}
