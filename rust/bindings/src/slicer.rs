//! The slicer, for tables whose times are one of their columns.

use ettflow_pipeline::{Error, Pass, slicer};
use ettflow_values::wording::listed;
use indexmap::IndexSet;
use pyo3::prelude::*;

use crate::{
    columns::TimeReader,
    errors::Outcome,
    spec,
    tables::{Batch, Given},
};

#[pyclass(module = "ettflow._core")]
pub struct Slicer(slicer::Slicer);

fn given(slices: slicer::Slices) -> Vec<(String, Given)> {
    slices.into_iter().map(|(stream, rows)| (stream, Given(rows.table))).collect()
}

#[pymethods]
impl Slicer {
    #[new]
    fn new(streams: &str) -> Outcome<Self> {
        Ok(Self(slicer::Slicer::new(spec::read(streams, "streams")?)))
    }

    #[getter]
    fn watermark(&self) -> Option<i64> {
        self.0.watermark()
    }

    #[getter]
    fn buffered(&self) -> usize {
        self.0.buffered()
    }

    #[getter]
    fn needs_clock(&self) -> bool {
        self.0.needs_clock()
    }

    fn push(
        &mut self,
        py: Python,
        stream: &str,
        rows: Batch,
        time: &str,
        reader: &TimeReader,
        now: i64,
    ) -> Outcome<Given> {
        let Batch(table) = rows;
        if table.names().collect::<IndexSet<_>>().len() < table.columns.len() {
            return Err(
                Error::Data(format!("two columns have one name, among {}", listed(table.names()))).into()
            );
        }
        let push = || {
            let times = table.column(time)?.times(&reader.reader, &mut Pass::plain())?;
            self.0.push(stream, table, &times, now)
        };
        Ok(Given(py.detach(push)?.table))
    }

    fn promise(&mut self, stream: &str, time: i64, now: i64) -> Outcome<()> {
        Ok(self.0.promise(stream, time, now)?)
    }

    fn hold(&mut self, stream: &str, now: i64) -> Outcome<()> {
        Ok(self.0.hold(stream, now)?)
    }

    fn release(&mut self, py: Python, now: i64) -> Outcome<Vec<(String, Given)>> {
        Ok(given(py.detach(|| self.0.release(now))?))
    }

    fn flush(&mut self, py: Python) -> Outcome<Vec<(String, Given)>> {
        Ok(given(py.detach(|| self.0.flush())?))
    }

    fn snapshot(&self, py: Python) -> Outcome<Vec<u8>> {
        Ok(py.detach(self.0.save())?)
    }

    fn restore(&mut self, py: Python, snapshot: &[u8]) -> Outcome<()> {
        Ok(py.detach(|| self.0.restore(snapshot))?)
    }
}
