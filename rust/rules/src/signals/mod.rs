//! The windows and regressions of rules over whole columns, with a state for each key.

mod formula;
mod keyed;
mod regression;
mod window;

use arrow_array::{ArrayRef, BooleanArray, LargeStringArray};

pub use self::{
    formula::{Formula, Parameter},
    keyed::{PerKey, Signal},
    window::PredicateWindow,
};
use crate::columns::Column;
pub use crate::stats::Regression;

/// Rows to handle in the order given.
#[derive(Debug)]
pub struct Batch {
    pub rows: usize,
    /// None where all rows share one state. A row whose key is null joins nothing.
    pub keys: Option<LargeStringArray>,
    pub columns: Vec<Column>,
    /// Noted for each key that has a row here, for [`PerKey::forget`].
    pub clock: Option<i64>,
}

#[derive(Debug)]
pub struct Results {
    /// The rows that give a result.
    pub kept: BooleanArray,
    /// A value for each of those.
    pub columns: Vec<ArrayRef>,
}
