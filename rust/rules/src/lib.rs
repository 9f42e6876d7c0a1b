//! Siddhi patterns, windows and streaming regression.
//!
//! A text is parsed (`syntax`), checked into a [`Plan`], and run by an [`Engine`], which has no clock:
//! time comes with the events. [`signals`] offers the same statistics with no text.

mod columns;
mod engine;
mod error;
mod expr;
mod journal;
mod matcher;
mod plan;
pub mod signals;
mod stats;
mod syntax;
mod value;

pub use columns::{Column, data_type};
pub use engine::{Engine, Limits, Output, Rows, Slice, Table};
pub use error::Error;
pub use journal::{Journaled, Machine};
pub use plan::{Plan, Query, Stream};
pub use stats::{RegressionOptions, Statistic, Task};
pub use syntax::quoting;
pub use value::{Field, Type, Value};
