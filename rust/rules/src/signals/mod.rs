//! The windows and regressions of rules as table-to-table steps, with a state for each key.

mod formula;
mod keyed;
mod regression;
mod window;

use arrow_array::{ArrayRef, BooleanArray, LargeStringArray};

use crate::{
    columns::Column,
    error::Error,
    journal::Journaled,
    stats::{Regression, RegressionOptions, Statistic, Task},
};
pub use formula::{Formula, Parameter};
use keyed::Keyed;

/// Rows to handle in the order given.
#[derive(Debug)]
pub struct Batch {
    pub rows: usize,
    /// None where all rows share one state. A row whose key is null joins nothing.
    pub keys: Option<LargeStringArray>,
    pub columns: Vec<Column>,
    /// Noted for each key that has a row here, for [`Step::forget`].
    pub clock: Option<i64>,
}

#[derive(Debug)]
pub struct Results {
    /// The rows that give a result.
    pub kept: BooleanArray,
    /// A value for each of those.
    pub columns: Vec<ArrayRef>,
}

pub trait Step: Send + Sync {
    /// After an error, the state is as it was.
    fn apply(&mut self, batch: &Batch) -> Result<Results, Error>;
    /// Takes back the latest `apply`.
    fn undo(&mut self);
    /// Frees the keys last seen when the clock was before a time, and gives their number.
    fn forget(&mut self, before: i64) -> usize;
    fn keys(&self) -> usize;
    fn snapshot(&self) -> Result<Vec<u8>, Error>;
    fn restore(&mut self, snapshot: &[u8]) -> Result<(), Error>;
}

/// Takes a column of doubles for each of the task's arguments. Gives the stderr, the betas and the answer.
pub fn regression(
    task: Task,
    regressors: usize,
    options: RegressionOptions,
    max_keys: u32,
) -> Result<Box<dyn Step>, Error> {
    Ok(Box::new(Journaled::new(Keyed::new(Regression::new(task, regressors, options)?, max_keys))))
}

/// Takes the times, the condition, and a column of doubles for each signal. Gives each statistic of the
/// signal whose number goes with it. With `retimes`, a row that is late for its key takes the key's time.
pub fn predicate_window(
    duration: i64,
    statistics: &[(Statistic, usize)],
    retimes: bool,
    max_keys: u32,
) -> Box<dyn Step> {
    Box::new(Journaled::new(Keyed::new(
        window::PredicateWindow::new(duration, statistics, retimes),
        max_keys,
    )))
}
