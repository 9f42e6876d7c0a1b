//! Regressions and predicate windows as steps, and the expressions that they take.

use arrow_pyarrow::ToPyArrow;
use ettflow_rules::{
    RegressionOptions, Statistic, Task, Type, Value, data_type,
    signals::{self, Batch, Step},
};
use pyo3::{prelude::*, types::PyBytes};

use super::{
    arrays::{self, Object},
    raised,
};
use crate::errors::OptionError;

#[derive(FromPyObject)]
enum Constant {
    Bool(bool),
    Number(f64),
    Text(String),
}

#[pyclass(module = "ettflow._core.rules", frozen)]
pub struct Formula(signals::Formula);

#[pymethods]
impl Formula {
    #[new]
    fn new(text: &str, parameters: Vec<(String, Constant)>, is_condition: bool) -> PyResult<Self> {
        let parameters = parameters.into_iter().map(|(name, constant)| match constant {
            Constant::Bool(flag) => (name, Value::Bool(flag), Type::Bool),
            Constant::Number(number) => (name, Value::real(number), Type::Double),
            Constant::Text(text) => (name, Value::Text(text.into()), Type::String),
        });
        let result = if is_condition { Type::Bool } else { Type::Double };
        signals::Formula::new(text, parameters.collect(), result).map(Self).map_err(raised)
    }

    fn columns<'py>(&self, py: Python<'py>) -> PyResult<Vec<(&str, Option<Object<'py>>)>> {
        self.0
            .columns()
            .map(|(name, ty)| Ok((name, ty.map(|ty| data_type(ty).to_pyarrow(py)).transpose()?)))
            .collect()
    }

    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        columns: Vec<Object<'py>>,
        rows: usize,
    ) -> PyResult<Object<'py>> {
        let columns = arrays::columns(&columns)?;
        arrays::exported(py, &py.detach(|| self.0.evaluate(&columns, rows)).map_err(raised)?)
    }
}

#[pyclass(module = "ettflow._core.rules")]
pub struct Signal(Box<dyn Step>);

#[pymethods]
impl Signal {
    #[staticmethod]
    fn regression(
        kind: &str,
        regressors: usize,
        interval: u64,
        window: u64,
        confidence: f64,
        max_keys: u32,
    ) -> PyResult<Self> {
        let task = match kind {
            "regression" => Task::Regress,
            "forecast" => Task::Forecast,
            "outlier" => Task::Outlier,
            _ => return Err(OptionError::new_err(format!("there is no regression of the kind {kind:?}"))),
        };
        let options = RegressionOptions { interval, window, confidence };
        signals::regression(task, regressors, options, max_keys).map(Self).map_err(raised)
    }

    #[staticmethod]
    fn predicate_window(
        duration: i64,
        statistics: Vec<(String, u16)>,
        retimes: bool,
        max_keys: u32,
    ) -> PyResult<Self> {
        let statistics = statistics.iter().map(|(name, signal)| Ok((statistic(name)?, usize::from(*signal))));
        Ok(Self(signals::predicate_window(
            duration,
            &statistics.collect::<PyResult<Vec<_>>>()?,
            retimes,
            max_keys,
        )))
    }

    fn apply<'py>(
        &mut self,
        py: Python<'py>,
        rows: usize,
        keys: Option<Object<'py>>,
        columns: Vec<Object<'py>>,
        clock: Option<i64>,
    ) -> PyResult<(Object<'py>, Vec<Object<'py>>)> {
        let keys = keys.as_ref().map(arrays::typed).transpose()?;
        let batch = Batch { rows, keys, columns: arrays::columns(&columns)?, clock };
        let results = py.detach(|| self.0.apply(&batch)).map_err(raised)?;
        Ok((arrays::exported(py, &results.kept)?, arrays::all_exported(py, &results.columns)?))
    }

    fn undo(&mut self, py: Python<'_>) {
        py.detach(|| self.0.undo());
    }

    fn forget(&mut self, py: Python<'_>, before: i64) -> usize {
        py.detach(|| self.0.forget(before))
    }

    fn keys(&self) -> usize {
        self.0.keys()
    }

    fn snapshot<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &py.detach(|| self.0.snapshot()).map_err(raised)?))
    }

    fn restore(&mut self, py: Python<'_>, snapshot: &[u8]) -> PyResult<()> {
        py.detach(|| self.0.restore(snapshot)).map_err(raised)
    }
}

fn statistic(name: &str) -> PyResult<Statistic> {
    Ok(match name {
        "values" => Statistic::Collect,
        "count" => Statistic::Count,
        "sum" => Statistic::Sum,
        "mean" => Statistic::Mean,
        "min" => Statistic::Min,
        "max" => Statistic::Max,
        "std" => Statistic::SampleDeviation,
        "std_population" => Statistic::Deviation,
        _ => return Err(OptionError::new_err(format!("there is no statistic {name:?}"))),
    })
}
