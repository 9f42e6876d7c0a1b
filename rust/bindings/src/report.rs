//! What one call of a detector found. Each table is built when it is asked for.

use std::sync::Arc;

use arrow_array::{Int8Array, Int64Array, StringArray, UInt32Array};
use ettflow_pipeline::{
    detector::{Handled, Presenter},
    table::{Column, Origins, Table},
};
use pyo3::prelude::*;

use crate::{
    errors::Outcome,
    tables::{Given, Values},
};

#[pyclass(frozen, module = "ettflow._core")]
pub struct Report {
    pub handled: Handled,
    pub presenter: Presenter,
}

#[pymethods]
impl Report {
    /// The columns that the call was given, after `preprocess`.
    fn table(&self) -> Given {
        Given(self.handled.events.table.clone())
    }

    /// The row of the input that each of its rows came from, unless they are the input's, or a hook's.
    fn origins(&self) -> Option<Values> {
        let Origins::Listed(rows) = &self.handled.events.table.origins else { return None };
        Some(Values(Arc::new(UInt32Array::from(rows.to_vec()))))
    }

    /// Each one's `key`, `symbol`, `time`, `outcome` as an index into `OUTCOMES`, and `end`.
    fn events(&self) -> Outcome<Given> {
        let Handled { events, report } = &self.handled;
        let (mut starts, rows) = (events.starts.clone(), events.starts.len());
        if !report.retimed.is_empty() {
            let mut times = starts.values().to_vec();
            report.retimed.iter().for_each(|&(row, time)| times[row as usize] = time);
            starts = Int64Array::new(times.into(), arrow_array::Array::nulls(&starts).cloned());
        }
        let keys = events
            .keys
            .as_ref()
            .map_or_else(|| Ok(Arc::new(StringArray::new_null(rows)) as _), |keys| keys.plain())?;
        let outcomes = Int8Array::from_iter_values(report.outcomes.iter().map(|&outcome| outcome as i8));
        Ok(Given(Table::of([
            Column::new("key", keys),
            Column::new("symbol", events.symbols.plain()?),
            self.presenter.time_column("time", starts.clone()),
            Column::new("outcome", Arc::new(outcomes)),
            self.presenter.time_column("end", events.ends.clone().unwrap_or(starts)),
        ])))
    }

    fn alerts(&self) -> Given {
        Given(self.presenter.alerts(&self.handled.report.alerts, &self.handled.events))
    }

    fn findings(&self) -> Given {
        Given(self.presenter.findings(&self.handled.report.findings))
    }

    fn runs(&self) -> Given {
        Given(self.presenter.runs(&self.handled.report.runs))
    }

    #[getter]
    fn rows(&self) -> usize {
        self.handled.events.table.len()
    }

    #[getter]
    fn skipped(&self) -> usize {
        self.handled.events.skipped.len()
    }

    #[getter]
    fn retimed(&self) -> Vec<u32> {
        self.handled.report.retimed.iter().map(|&(row, _)| row).collect()
    }
}
