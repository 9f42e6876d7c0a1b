//! The slicer, for tables whose times are one of their columns.

use ettflow_pipeline::{Error, Pass, slicer};
use ettflow_values::{interrupt, wording::listed};
use indexmap::IndexSet;
use pyo3::prelude::*;

use crate::{
    columns::TimeReader,
    errors::Outcome,
    held::Held,
    spec,
    tables::{Batch, Given},
};

#[pyclass(frozen, module = "ettflow._core")]
pub struct Slicer(Held<slicer::Slicer>);

fn given(slices: slicer::Slices) -> Vec<(String, Given)> {
    slices.into_iter().map(|(stream, rows)| (stream, Given(rows.table))).collect()
}

#[pymethods]
impl Slicer {
    #[new]
    fn new(streams: &str) -> Outcome<Self> {
        Ok(Self(Held::new(slicer::Slicer::new(spec::read(streams, "streams")?))))
    }

    #[getter]
    fn watermark(&self) -> Outcome<Option<i64>> {
        Ok(self.0.get()?.watermark())
    }

    #[getter]
    fn buffered(&self) -> Outcome<usize> {
        Ok(self.0.get()?.buffered())
    }

    #[getter]
    fn needs_clock(&self) -> Outcome<bool> {
        Ok(self.0.get()?.needs_clock())
    }

    fn push(
        &self,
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
        let push = |slicer: &mut slicer::Slicer| {
            let times = table.column(time)?.times(&reader.reader, &mut Pass::plain())?;
            interrupt::asking(None, || slicer.push(stream, table, &times, now))
        };
        Ok(Given(self.0.attempt(py, push)?.table))
    }

    fn promise(&self, stream: &str, time: i64, now: i64) -> Outcome<()> {
        Ok(self.0.get_mut()?.promise(stream, time, now)?)
    }

    fn hold(&self, stream: &str, now: i64) -> Outcome<()> {
        Ok(self.0.get_mut()?.hold(stream, now)?)
    }

    fn release(&self, py: Python, now: i64) -> Outcome<Vec<(String, Given)>> {
        Ok(given(self.0.change(py, |slicer| slicer.release(now))??))
    }

    fn flush(&self, py: Python) -> Outcome<Vec<(String, Given)>> {
        Ok(given(self.0.change(py, |slicer| slicer.flush())??))
    }

    fn snapshot(&self, py: Python) -> Outcome<Vec<u8>> {
        Ok(self.0.read(py, |slicer| slicer.save()())??)
    }

    fn restore(&self, py: Python, snapshot: &[u8]) -> Outcome<()> {
        Ok(self.0.change(py, |slicer| slicer.restore(snapshot))??)
    }
}
