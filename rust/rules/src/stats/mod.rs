//! Statistics over sliding windows, shared by rules and by the signal steps.

mod aggregate;
mod regression;
mod scatter;
mod sliding;
mod stored;
mod student;
mod window;

pub use aggregate::{Accumulator, Aggregates, Moments, Statistic};
pub use regression::{Model, Regression, RegressionOptions, Task};
pub use window::{Extent, Window};
