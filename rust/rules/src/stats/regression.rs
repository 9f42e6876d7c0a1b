//! Least squares over the latest events: coefficients, forecasts and outliers.

use super::{
    scatter::{Scatter, Vector},
    sliding::{Sliding, Summary},
    student::StudentTest,
};
use crate::{
    error::Error,
    value::{Field, Type, Value},
};

const MAX_REGRESSORS: usize = 32;
/// A larger one counts as null. The squares of any number of values up to this have a finite sum.
const LARGEST_VALUE: f64 = 1e140;
/// A window up to this long keeps each event, and so has an exact edge.
const LONGEST_EXACT_WINDOW: u64 = 10_000_000;
/// A longer one keeps so many blocks of events, each as one summary, and lets a whole block go at once.
const BLOCKS: u64 = 10_000;

/// What an event is asked, and so what its arguments are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Task {
    /// y, then the regressors.
    Regress,
    /// The next value of each regressor, y, then the regressors.
    Forecast,
    /// The range, y, then the regressors.
    Outlier,
}

#[derive(Debug, Clone, Copy)]
pub struct RegressionOptions {
    /// A fit is made at every so many events.
    pub interval: u64,
    /// In events.
    pub window: u64,
    pub confidence: f64,
}

impl Default for RegressionOptions {
    fn default() -> Self {
        Self { interval: 1, window: 1_000_000_000, confidence: 0.95 }
    }
}

#[derive(Debug)]
pub struct Regression {
    task: Task,
    regressors: usize,
    options: RegressionOptions,
    /// The number of events in a block.
    block: u64,
    test: StudentTest,
}

/// The state of a regression for one key.
#[derive(Debug, Clone, Default)]
pub struct Model {
    pub(super) blocks: Sliding<Scatter>,
    /// The newest events, until they fill a block.
    pub(super) filling: Scatter,
    pub(super) since_fit: u64,
    pub(super) fit: Option<Fit>,
}

#[derive(Debug, Clone)]
pub(super) struct Fit {
    pub(super) points: Scatter,
    pub(super) slopes: Vector,
    pub(super) stderr: f64,
    /// The intercept and the slopes, each 0 if it is not significant.
    pub(super) betas: Vector,
}

impl Regression {
    pub fn new(task: Task, regressors: usize, options: RegressionOptions) -> Result<Self, Error> {
        let RegressionOptions { interval, window, confidence } = options;
        let complaint = if !(1..=MAX_REGRESSORS).contains(&regressors) {
            format!("a regression takes 1 to {MAX_REGRESSORS} values of x, not {regressors}")
        } else if interval == 0 {
            "interval must be at least 1".to_owned()
        } else if window < regressors as u64 + 2 {
            format!(
                "window must be at least {}, or there could never be a fit; it is {window}",
                regressors + 2
            )
        } else if !(confidence > 0.0 && confidence < 1.0) {
            format!("confidence must be between 0 and 1, not {confidence}")
        } else {
            let block = if window <= LONGEST_EXACT_WINDOW { 1 } else { window.div_ceil(BLOCKS) };
            return Ok(Self { task, regressors, options, block, test: StudentTest::new(confidence) });
        };
        Err(Error::Option(complaint))
    }

    pub fn arguments(&self) -> usize {
        let leading = match self.task {
            Task::Regress => 0,
            Task::Forecast => self.regressors,
            Task::Outlier => 1,
        };
        leading + 1 + self.regressors
    }

    pub fn results(&self) -> Vec<Field> {
        let numbers =
            ["stderr".to_owned()].into_iter().chain((0..=self.regressors).map(|at| format!("beta{at}")));
        let answer = match self.task {
            Task::Regress => None,
            Task::Forecast => Some(("forecastY".to_owned(), Type::Double)),
            Task::Outlier => Some(("outlier".to_owned(), Type::Bool)),
        };
        numbers.map(|name| (name, Type::Double)).chain(answer).map(|(name, ty)| Field { name, ty }).collect()
    }

    /// Takes an event's arguments, with NaN for null. If it gives a row, appends the results to `row`.
    pub fn observe(&self, model: &mut Model, arguments: &[f64], row: &mut Vec<Value>) -> bool {
        let (leading, point) = arguments.split_at(arguments.len() - self.regressors - 1);
        let (y, x) = (point[0], &point[1..]);
        let coefficients = self.regressors + 2;
        // A square that overflows would spoil every fit for as long as its event is in the window.
        if !point.iter().all(|number| number.abs() <= LARGEST_VALUE) {
            row.resize(row.len() + coefficients + usize::from(self.task != Task::Regress), Value::Null);
            return true;
        }
        let is_outlier =
            self.task == Task::Outlier && model.fit.as_ref().is_some_and(|fit| fit.is_far(x, y, leading[0]));
        if !self.add(model, x, y) && self.task == Task::Regress {
            return false;
        }
        match &model.fit {
            Some(fit) => row.extend([fit.stderr].iter().chain(&fit.betas).map(|&number| Value::real(number))),
            None => row.resize(row.len() + coefficients, Value::Null),
        }
        row.extend(match self.task {
            Task::Regress => None,
            Task::Forecast => {
                Some(model.fit.as_ref().map_or(Value::Null, |fit| Value::real(fit.value_at(leading))))
            }
            Task::Outlier => Some(Value::Bool(is_outlier)),
        });
        true
    }

    /// Whether it was time for a new fit.
    fn add(&self, model: &mut Model, x: &[f64], y: f64) -> bool {
        if model.blocks.len() as u64 * self.block + model.filling.count() >= self.options.window {
            model.blocks.pop();
        }
        model.filling.absorb(&Scatter::of(x, y));
        if model.filling.count() >= self.block {
            model.blocks.push(std::mem::take(&mut model.filling));
        }
        model.since_fit = (model.since_fit + 1) % self.options.interval;
        if model.since_fit == 0 {
            let mut points = model.blocks.total();
            points.absorb(&model.filling);
            model.fit = self.fit(points);
        }
        model.since_fit == 0
    }

    fn fit(&self, points: Scatter) -> Option<Fit> {
        let freedom =
            points.count().checked_sub(self.regressors as u64 + 1).filter(|&freedom| freedom > 0)?;
        let stderr = points.residual() / (freedom as f64).sqrt();
        let mut fit = Fit { slopes: points.slopes()?, points, stderr, betas: Vector::new() };
        let reported = |beta: f64, variance: f64| {
            if self.test.is_significant(beta / (stderr * variance.sqrt()), freedom) { beta } else { 0.0 }
        };
        let points = &fit.points;
        let origin = points.variance_along(|at| points.centered(at, 0.0)) + 1.0 / points.count() as f64;
        let mut betas = Vector::from_elem(reported(fit.value_at(&[0.0; MAX_REGRESSORS]), origin), 1);
        for (at, &slope) in fit.slopes.iter().enumerate() {
            betas.push(reported(slope, points.variance_along(|other| f64::from(other == at))));
        }
        fit.betas = betas;
        stderr.is_finite().then_some(fit)
    }

    /// Whether a model that was read from a file has the shape of this regression.
    pub fn owns(&self, model: &Model) -> bool {
        let count = self.regressors;
        let fits = |fit: &Fit| {
            fit.points.count() > 0
                && fit.points.has_regressors(count)
                && (fit.slopes.len(), fit.betas.len()) == (count, count + 1)
        };
        model.blocks.summaries().chain([&model.filling]).all(|points| points.has_regressors(count))
            && model.fit.as_ref().is_none_or(fits)
    }
}

impl Model {
    /// What a copy costs.
    pub fn size(&self) -> usize {
        1 + self.blocks.len()
    }
}

impl Fit {
    /// How far `y` lies above the fit at `x`.
    fn residual(&self, x: &[f64], y: f64) -> f64 {
        let rises = self
            .slopes
            .iter()
            .zip(x)
            .enumerate()
            .map(|(at, (slope, &x))| slope * self.points.centered(at, x));
        self.points.centered(self.slopes.len(), y) - rises.sum::<f64>()
    }

    fn value_at(&self, x: &[f64]) -> f64 {
        0.0 - self.residual(x, 0.0)
    }

    fn is_far(&self, x: &[f64], y: f64, range: f64) -> bool {
        // On an exact line both the residual and stderr are rounding errors, and neither means anything.
        let terms = self.slopes.iter().zip(x).map(|(slope, x)| (slope * x).abs()).sum::<f64>();
        let of_values = 32.0 * (y.abs() + terms + self.points.centered(x.len(), 0.0).abs());
        // Each point that joined the fit can have moved it by a rounding of its own.
        let count = self.points.count() as f64;
        let of_fit =
            count * (self.points.centered(x.len(), y).abs() + self.points.spread(x.len()) / count.sqrt());
        let rounding = f64::EPSILON * (of_values + of_fit);
        let distance = self.residual(x, y).abs();
        distance > range * self.stderr && distance > rounding
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_window_lets_a_whole_block_go_at_once() {
        let regression = |window| {
            Regression::new(Task::Regress, 1, RegressionOptions { window, ..Default::default() }).unwrap()
        };
        let last_stderr = |regression: &Regression, events: u32| {
            let (mut model, mut row) = (Model::default(), Vec::new());
            for x in (0..events).map(f64::from) {
                row.clear();
                regression.observe(&mut model, &[x.sin(), x], &mut row);
            }
            row[0].number().unwrap()
        };
        let in_blocks = Regression { block: 4, ..regression(12) };
        for (events, covered) in [(12, 12), (13, 9), (15, 11), (16, 12), (101, 9)] {
            let exact = last_stderr(&regression(covered), events);
            assert!((last_stderr(&in_blocks, events) - exact).abs() < 1e-12, "after {events} events");
        }
    }
}
