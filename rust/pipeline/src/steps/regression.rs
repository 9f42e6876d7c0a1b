//! Least squares over the latest events of each key: the fit, a forecast from it, or whether y is far from it.

use arrow_array::Float64Array;
use ettflow_rules::{Column, RegressionOptions, Task, Type, signals::Regression};
use indexmap::IndexMap;
use serde_json::json;

use super::{
    Memory, Need, Step, Uses,
    formula::Formula,
    signal::{MaxKeys, Signals},
};
use crate::{
    Error, Pass, Result,
    hook::Hooks,
    spec::{Builds, Names, Setting, Whole, wrong},
    table::Table,
};

pub const REGRESSION: &str = "regression";
pub const FORECAST: &str = "forecast";
pub const OUTLIER: &str = "outlier";

type Events = Whole<1, 1_000_000_000_000_000_000>;

/// Declares the options of a fit, with some more.
macro_rules! fit_options {
    ($name:ident { $($field:ident: $type:ty $(= $default:tt)?),* }) => {
        options! {
            pub struct $name {
                y: String,
                x: Names,
                $($field: $type $(= $default)?,)*
                key: Names = null,
                interval: Events = 1,
                window: Events = 1_000_000_000,
                confidence: f64 = 0.95,
                max_keys: MaxKeys = (crate::limits::HEAVY_KEYS),
            }
        }

        impl $name {
            fn fitting(self, kind: &'static str, task: Task, question: Question) -> Result<Box<dyn Step>> {
                let options = RegressionOptions { interval: self.interval.0, window: self.window.0, confidence: self.confidence };
                let regression = Regression::new(task, self.x.len(), options)?;
                let results = regression.results().into_iter().map(|field| field.name).collect();
                let shape = json!({"regressors": self.x.len(), "window": self.window.0});
                let signals = Signals::new(kind, regression, self.key, self.max_keys, shape, results);
                Ok(Box::new(Fitting { y: self.y, x: self.x, question, signals }))
            }
        }
    };
}

fit_options!(Regress {});
fit_options!(Forecast { ahead: Option<Vec<f64>>, next_x: Option<Vec<String>> });
fit_options!(Outlier { range: f64 = 3 });

/// What is asked of each fit.
enum Question {
    Nothing,
    /// Its value so far beyond each x.
    Ahead(Vec<f64>),
    /// Its value at these places.
    At(Vec<Formula>),
    /// Whether y is further from it than so many times the standard error.
    Range(f64),
}

struct Fitting {
    y: String,
    x: Names,
    question: Question,
    signals: Signals<Regression>,
}

impl Builds<Box<dyn Step>> for Regress {
    fn build(self, _: &dyn Hooks) -> Result<Box<dyn Step>> {
        self.fitting(REGRESSION, Task::Regress, Question::Nothing)
    }
}

impl Builds<Box<dyn Step>> for Forecast {
    fn build(self, _: &dyn Hooks) -> Result<Box<dyn Step>> {
        let place = |text: &String| Formula::new(text, &IndexMap::new(), Type::Double, "next_x");
        let (option, count, question) = match (&self.ahead, &self.next_x) {
            (Some(ahead), None) => ("ahead", ahead.len(), Question::Ahead(ahead.clone())),
            (None, Some(places)) => {
                ("next_x", places.len(), Question::At(places.iter().map(place).collect::<Result<_>>()?))
            }
            _ => return Err(Error::Option("a forecast needs either ahead or next_x".into())),
        };
        if count != self.x.len() {
            return Err(Error::Option(format!(
                "{option} needs one value for each x: {}, not {count}",
                self.x.len()
            )));
        }
        self.fitting(FORECAST, Task::Forecast, question)
    }
}

impl Builds<Box<dyn Step>> for Outlier {
    fn build(self, _: &dyn Hooks) -> Result<Box<dyn Step>> {
        match self.range {
            range @ 0.0.. => self.fitting(OUTLIER, Task::Outlier, Question::Range(range)),
            range => Err(wrong("range", "0 or more", &range.write())),
        }
    }
}

impl Step for Fitting {
    fn apply(&mut self, table: Table, pass: &mut Pass) -> Result<Table> {
        let (table, (arguments, keys)) = pass.sift(table, |table, pass| {
            let y = table.column(&self.y)?.floats(pass)?;
            let x = self.x.iter().map(|name| table.column(name)?.floats(pass)).collect::<Result<Vec<_>>>()?;
            let mut arguments = match &self.question {
                Question::Nothing => Vec::new(),
                Question::Ahead(ahead) => {
                    x.iter().zip(ahead).map(|(x, ahead)| Column::Double(x.unary(|x| x + ahead))).collect()
                }
                Question::At(places) => {
                    places.iter().map(|place| place.evaluate(table, pass)).collect::<Result<_>>()?
                }
                Question::Range(range) => vec![Column::Double(Float64Array::from_value(*range, table.len()))],
            };
            arguments.extend([y].into_iter().chain(x).map(Column::Double));
            Ok((arguments, self.signals.keys(table, pass)?))
        })?;
        self.signals.extend(table, keys, arguments, pass)
    }

    fn uses(&self) -> Uses {
        let places = if let Question::At(places) = &self.question { &places[..] } else { &[] };
        let numbers = [&self.y].into_iter().chain(self.x.iter()).map(|name| Need::any(name));
        self.signals.uses(numbers.chain(places.iter().flat_map(Formula::needs)))
    }

    fn memory(&self) -> Option<&dyn Memory> {
        Some(&self.signals)
    }

    fn memory_mut(&mut self) -> Option<&mut dyn Memory> {
        Some(&mut self.signals)
    }
}
